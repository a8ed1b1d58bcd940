"""Output folders: one writer at a time, nothing overwritten, and files that appear whole."""

import errno
import hashlib
import json
import math
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from vecgame.checks import VecgameError, describe, naming

CHECKPOINT = "checkpoint.safetensors"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
RESULT = "result.json"
_RESULT_FORMAT = 1
RESPONDER = "responder"  # the run that task=exploit trains, inside its own folder
_LOCK = ".vecgame.lock"
_NO_FLOCK = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP


def user_path(given: Any) -> Path:
    """A path as a user gave it, with `~` for a home folder that exists."""
    if not isinstance(given, str | int | os.PathLike):
        raise VecgameError(f"expected one path, not {given!r}")
    return Path(os.path.expanduser(str(given)))  # noqa: PTH111


def run_and_generation(given: Any) -> tuple[Path, str]:
    """The folder and the generation of `FOLDER:NAME`. A path that exists has no generation."""
    path = user_path(given)
    folder, _, generation = str(path).rpartition(":")
    has_generation = folder and not path.exists() and Path(folder).is_dir()
    return (Path(folder), generation) if has_generation else (path, "")


def write_aside(path: Path, data: bytes) -> Path:
    """Write the file that is to replace `path`, and return where it is for now."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with naming(path), partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    return partial


def write_whole(path: Path, data: bytes) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file."""
    partial = write_aside(path, data)
    try:
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def plain(value: Any) -> Any:
    """`value` for strict JSON, which has no NaN."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_result(folder: Path, status: str, fields: Mapping[str, Any]) -> None:
    """Write result.json."""
    text = json.dumps(plain({"status": status, **fields, "vecgame": _RESULT_FORMAT}), indent=2)
    write_whole(folder / RESULT, text.encode() + b"\n")


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    """Write config.yaml."""
    text = yaml.safe_dump(plain(config), sort_keys=False, allow_unicode=True)
    write_whole(folder / CONFIG, text.encode(errors="backslashreplace"))


def read_result(folder: Path) -> dict[str, Any]:
    """result.json, or nothing if it is missing or unreadable."""
    with suppress(OSError, ValueError):
        if isinstance(result := json.loads((folder / RESULT).read_bytes()), dict):
            return result
    return {}


def require_unused(folder: Path, writes: Iterable[str] = ()) -> None:
    """Refuse a folder that holds a run, a result, or a file that matches a pattern in `writes`.

    A failed start leaves nothing to keep, so its folder can be used again.
    """
    result = read_result(folder)
    has_failed = "vecgame" in result and result.get("status") != "done"
    names = CHECKPOINT, METRICS, *writes, *(() if has_failed else (RESULT, CONFIG))
    for found in (path for name in names for path in folder.glob(name)):
        if found.name == CHECKPOINT:
            raise VecgameError(
                f"{folder} already holds a run; choose another `out`, or continue it with resume="
            )
        raise VecgameError(f"{folder} already holds {found.name}; choose another `out`")


def try_lock(file: Path) -> ExitStack | None:
    """A lock that ends with the process, however that ends, or None if another holds it.

    Without `flock`, a file that marked the lock would outlive a killed job. So the lock is then
    a name among Linux's abstract sockets, which keeps out the processes of this machine.
    """
    lock = ExitStack()
    try:
        lock.enter_context(FileLock(file, fallback_to_soft=False).acquire(blocking=False))
    except Timeout:
        return None
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        name = b"\0vecgame" + hashlib.sha256(bytes(file.resolve())).digest()
        try:
            lock.enter_context(socket.socket(socket.AF_UNIX)).bind(name)
        except OSError as refusal:
            lock.close()
            if refusal.errno == errno.EADDRINUSE:
                return None
    return lock


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make `folder` and be its only writer."""
    if folder.exists() and not folder.is_dir():
        raise VecgameError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not (lock := try_lock(folder / _LOCK)):
        raise VecgameError(f"{folder} is in use by another process, or by an open Trainer")
    with lock:
        yield


@contextmanager
def removed_on_failure(folder: Path, writes: Iterable[str]) -> Iterator[None]:
    """If the block fails, remove what it wrote after `require_unused`, so that a retry works."""
    try:
        yield
    except Exception:
        for path in [path for pattern in writes for path in folder.glob(pattern)]:
            path.unlink()
        raise


@contextmanager
def failures_recorded(
    folder: Path, fields: Callable[[], Mapping[str, Any]] = dict
) -> Iterator[None]:
    """If the block does not finish, say so in result.json, with the `fields` of that moment."""
    try:
        yield
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        with suppress(OSError):  # a full disk must not hide the first cause
            if isinstance(error, Exception):
                write_result(folder, "failed", {**fields(), "error": describe(error)})
            else:
                write_result(folder, "interrupted", fields())
        raise
