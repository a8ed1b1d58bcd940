"""Runs any game on a device, as tensors or as a kernel. Nothing here knows a game."""

from vecgame.engines.choice import Backend, fastest_device, open_engine
from vecgame.engines.engine import Engine, Program, Redraws, Tables, Team, View
from vecgame.engines.graphs.replay import Graphs
from vecgame.engines.kernels import KernelEngine
from vecgame.engines.tensors import TensorEngine

__all__ = [
    "Backend",
    "Engine",
    "Graphs",
    "KernelEngine",
    "Program",
    "Redraws",
    "Tables",
    "Team",
    "TensorEngine",
    "View",
    "fastest_device",
    "open_engine",
]
