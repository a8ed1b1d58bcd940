"""Keeps code that arrived with a run from being imported without the user's word.

A checkpoint names its classes, and importing a module runs it. Code has come with a run if it lies
in the run's folder, or in a package that holds that folder. A module right beside the folder may as
well be the user's own, so there it counts whether this machine has run that module before.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import Any

from vecgame.checks import VecgameError
from vecgame.engines.jit.disk_cache import cache_folder
from vecgame.models.rl.torch_optimiser import is_import_path
from vecgame.runs.checkpoint import Checkpoint

_GROUPS = "game", "model", "learner"


def load_trusted(run: Path, trust: bool, typed: Mapping[str, Any] | None = None) -> Checkpoint:
    """The checkpoint of `run`, unless it names code that came with it."""
    require_trusted(checkpoint := Checkpoint.load(run), run, trust, typed)
    return checkpoint


def _named_classes(config: Mapping[str, Any]) -> dict[str, str]:
    """The import paths in a config, by what they are for."""
    names = {group: str(config[group].get("_target_")) for group in _GROUPS}
    optimizer = str(config["learner"].get("optimizer"))
    return names | ({"optimizer": optimizer} if is_import_path(optimizer) else {})


def require_trusted(
    checkpoint: Checkpoint, run: Path, trust: bool, typed: Mapping[str, Any] | None
) -> None:
    """The user's word is `trust`, or the same class in the config that they have `typed`."""
    folder, own = run.parent if run.is_file() else run, _named_classes(typed) if typed else {}
    for group, name in () if trust else _named_classes(checkpoint.config).items():
        if own.get(group) != name and (place := _arrived_with(folder, name)):
            raise VecgameError(
                f"{run} needs {group} {name!r} from {place}, which seems to have come with the "
                "run. Importing it would run its code. If you have read and trust it, add "
                "trust=true, or trust=True in Python"
            )


def _arrived_with(folder: Path, name: str) -> Path | None:
    """Where the code for the class `name` is, if it seems to have come with the run."""
    module = name.partition(":")[0] if ":" in name else name.rpartition(".")[0]
    package = _package_of(name)
    if package == "vecgame" or module in sys.modules:
        return None
    for place in _places_of(package):
        for form in (os.path.abspath, os.path.realpath):  # as written, and with links followed
            code, run = Path(form(place)), Path(form(folder))
            if code.is_relative_to(run) or run.is_relative_to(code):
                return place
            if code.parent == run.parent and not _has_run_before(place):
                return place
    return None


def remember_as_own(config: Mapping[str, Any]) -> None:
    """Note the modules of a config that is about to be trained, and so has the user's word."""
    for package in map(_package_of, _named_classes(config).values()):
        for place in () if package == "vecgame" else _places_of(package):
            with suppress(OSError, RuntimeError):  # no home folder, or a read-only one
                _note_of(place).parent.mkdir(parents=True, exist_ok=True)
                _note_of(place).touch()


def _has_run_before(place: Path) -> bool:
    """By our own note, or by Python's bytecode, which holds the path that it was compiled at."""
    with suppress(OSError, RuntimeError):
        if _note_of(place).exists():
            return True
    compiled = place.rglob("*.pyc") if place.is_dir() else [Path(cache_from_source(str(place)))]
    path = os.fsencode(place.absolute())
    return any(file.is_file() and path in file.read_bytes() for file in compiled)


def _note_of(place: Path) -> Path:
    return cache_folder() / "own" / hashlib.sha256(os.fsencode(place.resolve())).hexdigest()


def _package_of(name: str) -> str:
    return re.split("[.:]", name)[0]


def _places_of(package: str) -> Iterator[Path]:
    """The file or the folders of a top-level module, found without importing it."""
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return
    if spec and spec.submodule_search_locations:
        yield from map(Path, spec.submodule_search_locations)
    elif spec and spec.has_location:
        yield Path(str(spec.origin))
