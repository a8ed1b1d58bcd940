"""Keeps code that arrived with a run from being imported without the user's word.

A checkpoint names its classes, and importing a module runs it. The folders on `sys.path`, such as
the working folder, are the user's own choice. A downloaded folder inside one of them is not.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vecgame.checks import VecgameError
from vecgame.runs.checkpoint import Checkpoint

_GROUPS = "game", "model", "learner"


def load_trusted(run: Path, trust: bool, typed: Mapping[str, Any] | None = None) -> Checkpoint:
    """The checkpoint of `run`, unless it names code that came with it.

    The user's word is `trust`, or the same `_target_` in the config that they have `typed`.
    """
    checkpoint, folder = Checkpoint.load(run), run.parent if run.is_file() else run
    for group in () if trust else _GROUPS:
        name = str(checkpoint.config[group].get("_target_"))
        is_typed = typed is not None and typed[group].get("_target_") == name
        if not is_typed and (place := _arrived_with(folder, name)):
            raise VecgameError(
                f"{run} needs {group} {name!r} from {place}, which seems to have come with the "
                "run. Importing it would run its code. If you have read and trust it, add "
                "trust=true, or trust=True in Python"
            )
    return checkpoint


def _arrived_with(folder: Path, name: str) -> Path | None:
    """Where the code for the class `name` is, if it lies in the run's folder or holds that."""
    module = name.partition(":")[0] if ":" in name else name.rpartition(".")[0]
    package = re.split("[.:]", name)[0]
    if package == "vecgame" or module in sys.modules:
        return None
    for place in _places_of(package):
        for form in (os.path.abspath, os.path.realpath):  # as written, and with links followed
            code, run = Path(form(place)), Path(form(folder))
            if code.is_relative_to(run) or run.is_relative_to(code):
                return place
    return None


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
