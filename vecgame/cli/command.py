"""Runs a job under Hydra: tidies the command line, and turns faults into short messages."""

import gc
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vecgame.checks import describe
from vecgame.cli.arguments import prepared
from vecgame.cli.faults import EXPECTED, Interrupted


@dataclass(frozen=True)
class Job:
    """One composed config, the keys that the user typed, and Hydra's folder for it."""

    values: dict[str, Any]
    typed: list[str]
    folder: Path
    shared_sweep: Path | None  # the sweep's folder, if its jobs run side by side on this machine


class _Reported(Exception):
    """A job failed and has said why. Hydra lets the rest of a sweep run, then raises this."""


def _find_the_users_modules() -> None:
    """Let a `_target_` name a module in the working folder."""
    if str(Path.cwd()) not in sys.path[:1]:
        sys.path.insert(0, str(Path.cwd()))


def _shared_sweep(context: Any) -> Path | None:
    is_shared = context.mode == RunMode.MULTIRUN and "Joblib" in context.launcher._target_
    return Path(context.sweep.dir) if is_shared else None


def _run_job(work: Callable[[Job], None], config: DictConfig) -> None:
    _find_the_users_modules()  # again, as a launcher may run this in another process
    context = HydraConfig.get()
    typed = [override.lstrip("+~").partition("=")[0] for override in context.overrides.task]
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"warning: {text}", file=sys.stderr)
            folder = Path(os.path.relpath(context.runtime.output_dir))
            work(Job(values, typed, folder, _shared_sweep(context)))
    except (*EXPECTED, OmegaConfBaseException) as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        if context.mode != RunMode.MULTIRUN:
            sys.exit(1)
        raise _Reported(describe(error)) from None


def run(name: str, work: Callable[[Job], None]) -> None:
    """Run `work` for each job that the command line asks for, with the config `name`."""

    def task(config: DictConfig) -> None:
        _run_job(work, config)

    _find_the_users_modules()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # have Hydra raise, instead of printing a traceback
    gc.freeze()  # or start-up spends its time searching PyTorch's modules for garbage
    try:
        sys.argv[1:] = prepared(sys.argv[1:])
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
    finally:
        gc.unfreeze()


def _hydra_message(error: Exception) -> str:
    """Hydra's message, without its advice to add a mistyped key."""
    if unknown := re.match(r"Could not override '([^']*)'\.\s+To append", str(error)):
        return f"unknown key '{unknown[1]}'; --help lists the keys"
    return str(error).partition("Config search path")[0].strip()
