"""Adapts a command's overrides for Hydra, which would not put its folders where `out` says."""

import os
import shlex
from collections.abc import Collection
from pathlib import Path

from vecgame.checks import VecgameError
from vecgame.runs.folder import CHECKPOINT, RESULT, read_result, require_unused, user_path
from vecgame.sweeps.multirun import HYDRAS_CONFIG
from vecgame.training.compose import as_overrides, given_values, quoted, single_path

SWEEP_FOLDER = "hydra.sweep.dir"


def for_run(settings: list[str], path_keys: Collection[str]) -> list[str]:
    """The overrides of a single job. The values of `path_keys` are taken as they are typed."""
    given, overrides = given_values(settings), as_overrides(settings, {*path_keys, SWEEP_FOLDER})
    has_own_folder = given.get("out", "null") != "null" or "resume" in given
    writes_elsewhere = has_own_folder or os.environ.get("RANK", "0") != "0"
    if writes_elsewhere and "hydra.run.dir" not in given:
        overrides.insert(0, "hydra.run.dir=.")  # it makes its folder even if the job has another
    return overrides


def for_sweep(settings: list[str], path_keys: Collection[str]) -> list[str]:
    """In a sweep, `out` is the folder that holds those of the jobs."""

    def adapted(setting: str) -> str:
        key, equals, text = setting.lstrip("+").partition("=")
        if equals and key in ("out", SWEEP_FOLDER) and (folder := single_path(key, text)):
            return f"{SWEEP_FOLDER}={quoted(user_path(folder))}"
        return setting

    return [*as_overrides([*map(adapted, settings)], path_keys), "hydra.mode=MULTIRUN"]


def require_free_sweep(root: Path, resumes: bool) -> None:
    """Refuse a used folder before the sweep writes to it, and not job by job."""
    require_unused(root)
    if resumes or not (root / HYDRAS_CONFIG).exists():
        return
    results = (read_result(file.parent) for file in root.glob(f"*/{RESULT}"))
    if any(root.glob(f"*/{CHECKPOINT}")) or any(each.get("status") == "done" for each in results):
        raise VecgameError(f"{root} already holds a sweep; choose another `out`")


def resuming_command(typed: list[str], folder: Path) -> str:
    """The command line that continues the sweep in `folder`, which `typed` has started."""
    program, *arguments = typed
    kept, folder_key = [], "out"
    for argument in arguments:
        key, _, text = argument.lstrip("+").partition("=")
        if key == "out" and text != "null" and not single_path(key, text):  # one for each job
            kept.append(argument)
            folder_key = SWEEP_FOLDER
        elif key not in ("out", "if_exists", SWEEP_FOLDER):
            kept.append(argument)
    start = ["python", program] if program.endswith(".py") else [Path(program).name]
    return shlex.join([*start, *kept, f"{folder_key}={folder}", "if_exists=resume"])
