"""The start-up check: a parity test of a GPU against the CPU, before the GPU's first use.

The games run in subprocesses, because one bad memory access ruins a CUDA context for good. Each
kind of work has its own, so that their kernels compile side by side. The verdict of a finished
comparison is cached on disk. An error is not, since a busy GPU or a missing library may be put
right.
"""

import copy
import hashlib
import pickle
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from filelock import FileLock
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line
from vecgame.core import Game, State
from vecgame.engines.devices import CPU
from vecgame.engines.engine import Engine, Work
from vecgame.engines.jit import cuda
from vecgame.engines.jit.disk_cache import cache_folder
from vecgame.engines.jit.sources import file_digest, files_beside
from vecgame.engines.kernels import KernelEngine
from vecgame.engines.selftest.parity import first_difference, run_every_driver
from vecgame.engines.tensors import TensorEngine
from vecgame.engines.threads import threads

_TABLES = 300  # three CUDA blocks, the last one partly empty
_TIMEOUT = 900  # seconds, nearly all of them for compiling on a slow machine
_LOOKUP_SECONDS = 1  # a check that takes longer was not cached
_TOLERANCE = 0.05  # relative error of a network's results; it allows for half precision
_LIBRARIES = "torch", "numpy", "numba", "numba-cuda", "cuda-bindings", "cuda-core", "cuda-toolkit"
_IN_THIS_PROCESS = threading.Lock()  # held by a check that no subprocess can run
_MARK = "vecgame verdict: "
_CHILD = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    f"from {__name__} import _subprocess_main; _subprocess_main()"
)


class _Check(NamedTuple):
    """One parity test: these rule sets, played by this kind of engine on this device."""

    variants: tuple[Game, ...]
    device: torch.device
    engine: type[Engine]
    work: Work = Work.ALL


class _Verdict(NamedTuple):
    kind: Literal["compared", "error", "unreachable"]
    fault: str = ""


def game_fault(
    game: Game, device: torch.device, engine: type[Engine], work: Work = Work.ALL
) -> str | None:
    """None if `engine` does this work on `device` exactly as the CPU does, or else the fault."""
    if device.type == "cpu":
        return None
    check = _Check(variants_to_check(game), device, engine)
    if engine is not KernelEngine:  # tensors compile nothing, so one process checks it all
        return _cached_fault(check) or None
    if missing := cuda.missing(device):
        return missing
    # A card in exclusive mode has to go to this process, and not to the first subprocess.
    cuda.prepare(device)
    parts = [check._replace(work=part) for part in work | Work.STEPS]
    with ThreadPoolExecutor(len(parts)) as pool:
        faults = [pool.submit(_cached_fault, part) for part in parts]
        if wait(faults, _LOOKUP_SECONDS).not_done:
            cuda.load_compiler(device)
    return next(filter(None, (fault.result() for fault in faults)), None)


def variants_to_check(game: Game) -> tuple[Game, ...]:
    """The rule sets that stand for `game`. Inherited ones would miss what a subclass adds."""
    return game.variants() if callable(vars(type(game)).get("variants")) else (game,)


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


@cache
def _cached_fault(check: _Check) -> str:
    """The fault that `check` finds, or "". Of jobs that start together, only one runs it."""
    file = _verdict_file(check)
    with ExitStack() as stack:
        if file:
            with suppress(OSError, ValueError, NotImplementedError):
                file.parent.mkdir(parents=True, exist_ok=True)
                # A soft lock would outlive a killed job, and hold up the next.
                lock = FileLock(file.with_suffix(".lock"), _TIMEOUT, fallback_to_soft=False)
                stack.enter_context(lock)
            with suppress(OSError, ValueError):
                fault = file.read_text("utf-8")
                if fault.endswith("\n"):  # otherwise the writer was interrupted
                    return fault.strip()
        what = check.variants[0].name
        if check.work != Work.ALL:
            what = f"the {str(check.work.name).lower()} of {what}"
        where = f"{check.device} (backend={check.engine.backend})"
        sys.stderr.write(f"Checking {what} on {where} once\n")
        verdict = _in_subprocess(check)
        if verdict.kind == "unreachable":
            with _IN_THIS_PROCESS:
                verdict = _compare(check)
        if file and verdict.kind == "compared":
            with suppress(OSError):
                file.write_text(verdict.fault + "\n", "utf-8")
        return verdict.fault


def _verdict_file(check: _Check) -> Path | None:
    """The file for this verdict, if there is a cache folder and the game has a source file."""
    variants, device, engine, work = check
    game = variants[0]
    try:
        source, folder = _source_digest(type(game), game.kernel), cache_folder()
    except (OSError, RuntimeError, TypeError):
        return None
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    key = [variants, work.value, engine.backend, source, card, platform.platform(), _versions()]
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


def _in_subprocess(check: _Check) -> _Verdict:
    try:
        request = pickle.dumps(sys.path) + pickle.dumps(check)
    except (pickle.PicklingError, AttributeError, TypeError):  # a class defined in a function
        return _Verdict("unreachable")
    try:
        command = [sys.executable, "-P", "-c", _CHILD]
        child = subprocess.run(command, input=request, capture_output=True, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        return _Verdict("error", f"no answer after {_TIMEOUT} s")
    except OSError:
        return _Verdict("unreachable")
    _, answered, answer = child.stdout.decode(errors="replace").rpartition(_MARK)
    if not answered:
        last = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
        return _Verdict("error", ": ".join([f"it crashed with status {child.returncode}", *last]))
    kind, _, fault = answer.splitlines()[0].partition(" ")
    return _Verdict(kind, fault)  # type: ignore[arg-type]


def _subprocess_main() -> None:
    """Run a check, unless this process cannot import the game or open an exclusive GPU."""
    try:
        check = pickle.load(sys.stdin.buffer)
        torch.zeros(1, device=check.device)
    except Exception:
        verdict = _Verdict("unreachable")
    else:
        verdict = _compare(check)
    print(_MARK + " ".join(verdict), flush=True)


def _compare(check: _Check) -> _Verdict:
    """Run every driver on the device, and compare with CPU tensors, which need no compiling."""
    for game in check.variants:
        try:
            with threads(1):  # more threads would only be slower at this size
                expected = run_every_driver(TensorEngine(game, CPU), _TABLES, check.work)
                found = run_every_driver(check.engine(game, check.device), _TABLES, check.work)
                name = first_difference(expected, found)
        except Exception as error:
            return _Verdict("error", first_line(error))
        if name:
            return _Verdict("compared", f"it differs from the CPU in {name}")
    return _Verdict("compared")
