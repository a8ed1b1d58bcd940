"""Runs a job under Hydra: tidies the command line, and turns faults into short messages."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vecgame._app.faults import EXPECTED, Interrupted, describe
from vecgame._checks import VecgameError

_PATH_KEYS = "out", "resume", "init_from", "path", "policy", "opponents"


@dataclass(frozen=True)
class Job:
    """One composed config, the keys that the user typed, and Hydra's folder for it."""

    values: dict[str, Any]
    typed: list[str]
    folder: Path


class _Reported(Exception):
    """A job failed and has said why. Hydra lets the rest of a sweep run, then raises this."""


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Use `count` CPU threads for one job; the jobs of a sweep share a process."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _run_job(work: Callable[[Job], None], config: DictConfig) -> None:
    if str(Path.cwd()) not in sys.path[:1]:  # so that `_target_` finds the user's own modules
        sys.path.insert(0, str(Path.cwd()))
    context = HydraConfig.get()
    typed = [override.lstrip("+~").partition("=")[0] for override in context.overrides.task]
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"warning: {text}", file=sys.stderr)
            work(Job(values, typed, Path(os.path.relpath(context.runtime.output_dir))))
    except (*EXPECTED, OmegaConfBaseException) as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        if context.mode != RunMode.MULTIRUN:
            sys.exit(1)
        raise _Reported(describe(error)) from None


def _quoted(argument: str) -> str:
    """Quote a path that Hydra's grammar would refuse or misread, such as `my runs/café (1)`."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS or value in ("", "null") or value[0] in "'\"[" or "${" in value:
        return argument
    try:
        is_sweep = OverridesParser.create().parse_override(argument).is_sweep_override()
        if is_sweep and not Path(value).exists():
            return argument
    except HydraException:
        pass
    return key + "='" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), value) + "'"


def _prepared(arguments: list[str]) -> list[str]:
    """The command line as Hydra needs it."""
    arguments = [_quoted(argument) for argument in arguments]
    # The game may come from a run folder, so Hydra cannot know its rules. We check them later.
    arguments = [f"++{each}" if each.startswith("game.") else each for each in arguments]
    given = dict(each.split("=", 1) for each in arguments if "=" in each)
    out = given.get("out", "null")
    if {"-m", "--multirun"} & set(arguments):
        if not out.startswith("'"):
            return arguments
        if (Path(out[1:-1]) / "multirun.yaml").exists():
            raise VecgameError(f"{out[1:-1]} already holds a sweep; choose another `out`")
        return [f"hydra.sweep.dir={out}" if a.startswith("out=") else a for a in arguments]
    elsewhere = out != "null" or "resume" in given or os.environ.get("RANK", "0") != "0"
    if elsewhere and "hydra.run.dir" not in given:
        # Hydra makes its folder even if the job writes to another. Overrides must stand together.
        first = next((i for i, a in enumerate(arguments) if "=" in a and a[0] != "-"), 0)
        arguments.insert(first, "hydra.run.dir=.")
    return arguments


def run(name: str, work: Callable[[Job], None]) -> None:
    """Run `work` for each job that the command line asks for, with the config `name`."""

    def task(config: DictConfig) -> None:
        _run_job(work, config)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # have Hydra raise, instead of printing a traceback
    try:
        sys.argv[1:] = _prepared(sys.argv[1:])
        hydra.main("pkg://vecgame.conf", name, version_base="1.3")(task)()
    except _Reported:
        sys.exit(1)
    except Interrupted as stop:
        sys.exit(stop.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {_hydra_message(error)}")
    except EXPECTED as error:
        sys.exit(f"error: {describe(error)}")


def _hydra_message(error: Exception) -> str:
    """Hydra's message, without its advice to add a mistyped key."""
    if unknown := re.match(r"Could not override '([^']*)'\.\s+To append", str(error)):
        return f"unknown key '{unknown[1]}'; --help lists the keys"
    return str(error).partition("Config search path")[0].strip()
