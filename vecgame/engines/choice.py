"""Chooses the device and the engine for a job."""

import warnings
from typing import Literal

import torch

from vecgame.checks import VecgameError, checked
from vecgame.core import Game, require_game
from vecgame.engines.devices import CPU, find_device
from vecgame.engines.engine import Engine
from vecgame.engines.kernels import KernelEngine
from vecgame.engines.selftest import device_check
from vecgame.engines.tensors import TensorEngine

Backend = Literal["auto", "torch", "numba"]


def _wants_kernel(game: Game, backend: str) -> bool:
    return game.kernel is not None and backend != "torch"


def _default_device(game: Game, backend: str) -> torch.device:
    """A CUDA GPU if there is one. MPS runs no kernels, so a game with one prefers the CPU."""
    device = find_device("auto")
    return CPU if device.type == "mps" and _wants_kernel(game, backend) else device


def _kernel_fault(game: Game, device: torch.device) -> str | None:
    fault = device_check.game_fault(game, device, KernelEngine)
    return fault and f"the {game.name} kernel failed its check on {device}: {fault}"


def fastest_device(game: Game, backend: str, suits_gpu: bool) -> torch.device:
    """Resolve a command's `device=auto`, which may leave a GPU unused."""
    device = _default_device(game, backend) if suits_gpu else CPU
    if _wants_kernel(game, backend) and (fault := _kernel_fault(game, device)):
        remedy = "Using device=cpu, because a GPU without kernels can be slower than the CPU."
        warnings.warn(f"{fault}. {remedy}", stacklevel=2)
        return CPU
    return device


def open_engine(game: Game, device: str | torch.device = "auto", backend: str = "auto") -> Engine:
    """Create the engine for `game`. A GPU first has to pass the start-up check.

    If a kernel fails it, the device stays the same, since the caller's tensors may be there.
    """
    require_game(game)
    checked("backend", backend, Backend)
    found = _default_device(game, backend) if device == "auto" else find_device(device)
    if _wants_kernel(game, backend) and found.type != "mps":
        if not (fault := _kernel_fault(game, found)):
            return KernelEngine(game, found)
        if backend == "numba":
            raise VecgameError(fault)
        remedy = "Using backend=torch, which is far slower than a kernel"
        warnings.warn(f"{fault}. {remedy}; until that is mended, try device=cpu.", stacklevel=2)
    elif backend == "numba":
        raise VecgameError(f"backend=numba has no kernel for {game.name} on {found.type}")
    if fault := device_check.game_fault(game, found, TensorEngine):
        raise VecgameError(f"{game.name} failed its check on {found}: {fault}. Try device=cpu.")
    return TensorEngine(game, found)
