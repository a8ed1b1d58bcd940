"""Rewrites a command line for Hydra, which would not put its folders where `out` says."""

import os
import shlex
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from vecgame.runs.folder import user_path
from vecgame.sweeps.launcher import require_free_sweep
from vecgame.training.compose import as_overrides, given_values, quoted, single_path

_SWEEP_FOLDER = "hydra.sweep.dir"
_TAKE_TEXT = "-cd", "--config-dir", "-cp", "--config-path", "-cn", "--config-name", "-sc"


def for_hydra(arguments: list[str], path_keys: Collection[str]) -> list[str]:
    """The arguments for Hydra. The values of `path_keys` are taken as they are typed."""
    arguments = _settings_first(arguments)
    given, is_sweep = given_values(arguments), bool({"-m", "--multirun"} & set(arguments))
    if is_sweep:
        resumes = given.get("if_exists") == "resume" or given.get("launcher") == "slurm"
        arguments = [_in_sweep(argument, resumes) for argument in arguments]
    overrides = as_overrides(arguments, {*path_keys, _SWEEP_FOLDER})
    has_own_folder = given.get("out", "null") != "null" or "resume" in given
    writes_elsewhere = has_own_folder or os.environ.get("RANK", "0") != "0"
    if writes_elsewhere and not is_sweep and "hydra.run.dir" not in given:
        overrides.insert(0, "hydra.run.dir=.")  # it makes its folder even if the job has another
    return overrides


def _settings_first(arguments: list[str]) -> list[str]:
    """Hydra takes settings only if they stand together, with no option between them."""
    settings, options = list[str](), list[str]()
    for before, argument in pairwise(["", *arguments]):
        is_setting = argument[:1] == "~" or ("=" in argument and argument[0] != "-")
        (settings if is_setting and before not in _TAKE_TEXT else options).append(argument)
    return settings + options


def resuming_command(typed: list[str], folder: Path) -> str:
    """The command line that continues the sweep in `folder`, which `typed` has started."""
    program, *arguments = typed
    kept, folder_key = [], "out"
    for argument in arguments:
        key, _, text = argument.lstrip("+").partition("=")
        if key == "out" and text != "null" and not single_path(key, text):  # one for each job
            kept.append(argument)
            folder_key = _SWEEP_FOLDER
        elif key not in ("out", "if_exists", _SWEEP_FOLDER):
            kept.append(argument)
    start = ["python", program] if program.endswith(".py") else [Path(program).name]
    return shlex.join([*start, *kept, f"{folder_key}={folder}", "if_exists=resume"])


def _in_sweep(argument: str, resumes: bool) -> str:
    """In a sweep, `out` is the folder that holds those of the jobs."""
    key, equals, text = argument.lstrip("+").partition("=")
    if equals and key in ("out", _SWEEP_FOLDER) and (folder := single_path(key, text)):
        require_free_sweep(folder, resumes)
        return f"{_SWEEP_FOLDER}={quoted(user_path(folder))}"
    return argument
