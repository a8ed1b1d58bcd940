"""Rewrites what people type into the overrides that Hydra needs."""

import os
import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from vecgame.checks import VecgameError
from vecgame.runs.folder import CHECKPOINT, RESULT, read_result, require_unused, user_path

_PATH_KEYS: tuple[str, ...] = "out", "resume", "init_from", "path", "policy", "opponents"
_PATH_KEYS += "counter.indices", "responder.run"
_GROUPS = "game", "model", "learner", "experiment", "launcher", "sweeper", "responder"


def _quoted(path: str) -> str:
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), path) + "'"


def _single_path(key: str, text: str) -> str | None:
    """The one path that `text` is, such as `my runs/café (1)`; None for a list, sweep or null."""
    if not text.strip("'\""):
        raise VecgameError(f"{key}= is empty")
    if text == "null" or text[0] == "[" or "${" in text:
        return None
    try:
        override = OverridesParser.create().parse_override(f"{key}={text}")
    except HydraException:
        return text
    if override.is_sweep_override():
        return text if user_path(text).exists() else None
    return str(override.value().text) if text[0] in "'\"" else text  # type: ignore[union-attr]


def _require_free_sweep(folder: str, resumes: bool) -> None:
    """Hydra writes multirun.yaml before any job can refuse its own folder."""
    root = user_path(folder)
    require_unused(root)
    done = any(
        read_result(file.parent).get("status") == "done" for file in root.glob(f"*/{RESULT}")
    )
    if (
        not resumes
        and (root / "multirun.yaml").exists()
        and (done or any(root.glob(f"*/{CHECKPOINT}")))
    ):
        raise VecgameError(f"{folder} already holds a sweep; choose another `out`")


def prepared(arguments: list[str]) -> list[str]:
    """The command line for Hydra."""
    pairs = [each.partition("=") for each in arguments]
    given = {key.lstrip("+"): text for key, equals, text in pairs if equals and key[:1] != "-"}
    sweeps = bool({"-m", "--multirun"} & set(arguments))
    resumes = given.get("if_exists") == "resume" or given.get("launcher") == "slurm"
    # These groups may come from a run folder, so Hydra cannot know their keys. We check them later.
    unknown = ("game.", "model.", "learner.") if "resume" in given else ("game.", "responder.")
    result = []
    for argument, (key, equals, text) in zip(arguments, pairs, strict=True):
        name = key.lstrip("+")
        if (
            equals
            and name in (*_PATH_KEYS, "hydra.sweep.dir")
            and (path := _single_path(name, text))
        ):
            if sweeps and name in ("out", "hydra.sweep.dir"):
                _require_free_sweep(path, resumes)
                key, path = "hydra.sweep.dir", str(user_path(path))
            result.append(f"{'++' * key.startswith(unknown)}{key}={_quoted(path)}")
        elif name in _GROUPS and text == "null":
            continue  # leaves the group at its default
        else:
            result.append(f"++{argument}" if argument.startswith(unknown) else argument)
    elsewhere = given.get("out", "null") != "null" or "resume" in given
    if (
        (elsewhere or os.environ.get("RANK", "0") != "0")
        and not sweeps
        and "hydra.run.dir" not in given
    ):
        # Hydra makes its folder even if the job writes to another. Overrides must stand together.
        first = next((i for i, each in enumerate(result) if "=" in each and each[0] != "-"), 0)
        result.insert(first, "hydra.run.dir=.")
    return result
