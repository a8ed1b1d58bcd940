"""Short comparisons of a GPU with the CPU, of a game's steps and of a network, before a job starts.

They find a card or a library that does not work at all, and compile only the kernel that takes a
step. The tests and `make gpu-check` compare everything else.
"""

import copy
import hashlib
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line
from vecgame.core import Game, State
from vecgame.engines.devices import CPU
from vecgame.engines.engine import Engine
from vecgame.engines.jit import cuda
from vecgame.engines.jit.disk_cache import cache_folder
from vecgame.engines.jit.sources import file_digest, files_beside
from vecgame.engines.kernels import KernelEngine
from vecgame.engines.selftest.parity import first_difference, step_results
from vecgame.engines.tensors import TensorEngine

_TABLES = 300  # three CUDA blocks, the last one partly empty
_STEPS = 12
_TOLERANCE = 0.05  # relative error of a network's results; it allows for half precision
_LIBRARIES = "torch", "numpy", "numba", "numba-cuda", "cuda-bindings", "cuda-core", "cuda-toolkit"


def game_fault(game: Game, device: torch.device, engine: type[Engine]) -> str | None:
    """None if `engine` deals and steps on `device` exactly as the CPU does, or else the fault."""
    if device.type == "cpu":
        return None
    if engine is KernelEngine:
        if missing := cuda.missing(device):
            return missing
        cuda.prepare(device)
    return _cached_fault(game, device, engine)


@cache
def _cached_fault(game: Game, device: torch.device, engine: type[Engine]) -> str | None:
    """Only a pass is kept on disk, since a busy GPU or a missing library may be put right."""
    passed = _pass_file(game, device, engine)
    with suppress(OSError):
        if passed and passed.exists():
            return None
    sys.stderr.write(f"Checking {game.name} on {device} (backend={engine.backend}) once\n")
    fault = _compare(game, device, engine)
    if passed and not fault:
        with suppress(OSError):
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
    return fault


def _compare(game: Game, device: torch.device, engine: type[Engine]) -> str | None:
    """Step at random on the device, and compare with CPU tensors, which need no compiling."""
    try:
        expected = step_results(TensorEngine(game, CPU), _TABLES, _STEPS)
        name = first_difference(expected, step_results(engine(game, device), _TABLES, _STEPS))
    except Exception as error:  # as on a card that is too old for the compiler
        return first_line(error)
    return name and f"it differs from the CPU in {name}"


def _pass_file(game: Game, device: torch.device, engine: type[Engine]) -> Path | None:
    """The file that records a pass, if there is a cache folder and the game has a source file."""
    try:
        source, folder = _source_digest(type(game), game.kernel), cache_folder()
    except (OSError, RuntimeError, TypeError):
        return None
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    key = [game, engine.backend, source, card, platform.platform(), _versions()]
    return folder / f"{game.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"


@cache
def _source_digest(*parts: Any) -> str:
    """A hash of vecgame's files, and of those beside a game's class and kernel."""
    own = [file for part in parts if part for file in files_beside(part)]
    return file_digest([*own, *Path(__file__).parents[2].rglob("*.py")])


@cache
def _versions() -> list[str | None]:
    found = (metadata.distributions(name=library) for library in _LIBRARIES)
    return [next((each.version for each in matches), None) for matches in found]


def check_network(network: nn.Module, game: Game, device: torch.device) -> None:
    """Raise if `device` lacks an operation of `network`, or gives other results than the CPU."""
    if device.type in ("cpu", "meta"):
        return
    _, state = TensorEngine(game, CPU).start(torch.arange(_TABLES))
    try:
        expected, again = (_results(network, state, CPU) for _ in range(2))
    except Exception:  # a network that runs only on this device cannot be compared
        return
    try:
        found = _results(network, state, device)
    except (RuntimeError, TypeError) as error:
        raise VecgameError(
            f"{type(network).__name__} failed its check on {device}: {first_line(error)}. "
            "Try device=cpu."
        ) from None
    for ours, repeated, theirs in zip(expected, again, found, strict=True):
        is_random = not torch.equal(ours, repeated)  # as with dropout
        if not (is_random or (ours - theirs).norm() <= _TOLERANCE * ours.norm()):
            name = type(network).__name__
            raise VecgameError(
                f"{name} gives other results on {device} than on the CPU. Try device=cpu."
            )


@torch.inference_mode(False)
def _results(network: nn.Module, state: State, device: torch.device) -> list[Tensor]:
    """Run a copy of `network` on `device`, and return its eval-mode outputs and its gradient."""
    network = copy.deepcopy(network).to(device)
    inputs = state.observation.to(device, copy=True), state.legal.to(device, copy=True)
    with torch.no_grad():
        played = _used_outputs(network.eval(), *inputs)
    weights = [each for each in network.parameters() if each.requires_grad]
    loss = _used_outputs(network.train(), *inputs).square().mean()
    gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
    return [played.cpu(), torch.cat([part.flatten() for part in gradients]).cpu()]


def _used_outputs(network: nn.Module, observation: Tensor, legal: Tensor) -> Tensor:
    """The outputs, with 0 for illegal actions, whose values may be anything."""
    out: Tensor = network(observation, legal)
    return torch.cat([out[:, :-1].masked_fill(~legal, 0), out[:, -1:]], 1)
