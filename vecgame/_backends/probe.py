"""The start-up check: before a GPU is trusted with a game, it has to play as the CPU does.

The games run in a subprocess, because one bad access poisons a CUDA context for good. A finished
comparison is remembered. An error is not, since a busy GPU or a missing library may be put right.
"""

import hashlib
import os
import pickle
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from vecgame._backends.devices import missing_for_kernels
from vecgame._backends.engine import Engine, KernelEngine
from vecgame._backends.launch import source_digest
from vecgame.core import Game

_TABLES = 300  # three CUDA blocks, the last one partly empty
_PATIENCE = 900  # seconds, nearly all of them for compiling on a slow machine
_LIBRARIES = ("torch", "numba", "numba-cuda", "cuda-bindings", "cuda-core", "cuda-toolkit")
_MARK = "vecgame verdict: "
_CHILD = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    "from vecgame._backends.probe import _serve; _serve()"
)


class _Outcome(NamedTuple):
    kind: Literal["compared", "error", "unreachable"]
    fault: str = ""


def verdict(game: Game, device: torch.device, backend: str) -> str | None:
    """None if `backend` plays `game` on `device` exactly as the CPU does, or else the fault."""
    if device.type == "cpu":
        return None
    if backend == "numba" and (missing := missing_for_kernels(device)):
        return missing
    return _checked(game, device, backend) or None


@cache
def _checked(game: Game, device: torch.device, backend: str) -> str:
    record = _record(game, device, backend)
    if record:
        with suppress(OSError, ValueError):
            fault = record.read_text("utf-8")
            if fault.endswith("\n"):  # or else the writer was cut short
                return fault.strip()
    print(f"Checking {game.name} on {device} (backend={backend}) before use", file=sys.stderr)
    outcome = _in_subprocess(game, device, backend)
    if outcome.kind == "unreachable":
        outcome = _compare(game, device, backend)
    if record and outcome.kind == "compared":
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(outcome.fault + "\n", "utf-8")
    return outcome.fault


def _record(game: Game, device: torch.device, backend: str) -> Path | None:
    """The file for this verdict, if there is a cache folder and the game has a source file."""
    try:
        source = source_digest(type(game), game.kernel)
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    except (OSError, RuntimeError, TypeError):
        return None
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    key = [game, source, backend, card, platform.platform(), *map(_version, _LIBRARIES)]
    return folder / "vecgame" / f"{game.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"


def _version(library: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    return None


def _in_subprocess(game: Game, device: torch.device, backend: str) -> _Outcome:
    try:
        request = pickle.dumps(sys.path) + pickle.dumps((game, device, backend))
    except (pickle.PicklingError, AttributeError, TypeError):  # a class defined in a function
        return _Outcome("unreachable")
    try:
        command = [sys.executable, "-P", "-c", _CHILD]
        child = subprocess.run(command, input=request, capture_output=True, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        return _Outcome("error", f"no answer after {_PATIENCE} s")
    except OSError:
        return _Outcome("unreachable")
    _, answered, answer = child.stdout.decode(errors="replace").rpartition(_MARK)
    if not answered:
        last = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
        return _Outcome("error", ": ".join([f"it crashed with status {child.returncode}", *last]))
    kind, _, fault = answer.splitlines()[0].partition(" ")
    return _Outcome(kind, fault)  # type: ignore[arg-type]


def _serve() -> None:
    """The subprocess. It may be unable to import the game, or to share an exclusive GPU."""
    try:
        game, device, backend = pickle.load(sys.stdin.buffer)
        torch.zeros(1, device=device)
    except Exception:
        outcome = _Outcome("unreachable")
    else:
        outcome = _compare(game, device, backend)
    print(_MARK + " ".join(outcome), flush=True)


def _compare(game: Game, device: torch.device, backend: str) -> _Outcome:
    """Rehearse on the device and as tensors on the CPU, which need no compiling."""
    rehearsal = import_module("vecgame._rehearsal")  # it stands on the layers above this one
    try:
        engine = (KernelEngine if backend == "numba" else Engine)(game, device)
        expected = rehearsal.rehearse(Engine(game, torch.device("cpu")), _TABLES)
        name = rehearsal.difference(expected, rehearsal.rehearse(engine, _TABLES))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        return _Outcome("error", f"{type(error).__name__}: {cause}"[:300])
    return _Outcome("compared", f"it differs from the CPU in {name}" if name else "")
