"""Runs any game on a device, as tensors or as a kernel. Nothing here knows a game."""

import warnings
from typing import Literal

import torch

from vecgame._backends.devices import find_device
from vecgame._backends.engine import Engine, KernelEngine
from vecgame._backends.probe import verdict
from vecgame._checks import VecgameError, checked
from vecgame.core import Game

__all__ = ["Backend", "Engine", "KernelEngine", "open_engine"]

Backend = Literal["auto", "torch", "numba"]


def open_engine(game: Game, device: str | torch.device = "auto", backend: str = "auto") -> Engine:
    """The engine for `game`. A GPU first has to pass the start-up check."""
    if not isinstance(game, Game):
        raise VecgameError(f"expected a game such as vecgame.Blackjack(), not {game!r}")
    checked("backend", backend, Backend)
    found = find_device(device)
    possible = game.kernel is not None and found.type != "mps"
    if backend == "numba" and not possible:
        raise VecgameError(f"backend=numba has no kernel for {game.name} on {found.type}")
    if backend != "torch" and possible:
        fault = verdict(game, found, "numba")
        if fault is None:
            return KernelEngine(game, found)
        message = f"the {game.name} kernel failed its check on {found}: {fault}"
        if backend == "numba":
            raise VecgameError(message)
        warnings.warn(f"{message}. Using backend=torch, which is slower.", stacklevel=2)
    if fault := verdict(game, found, "torch"):
        raise VecgameError(f"{game.name} failed its check on {found}: {fault}. Try device=cpu.")
    return Engine(game, found)
