"""Runs each job of a command line under Hydra, and turns faults into short messages."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from vecgame.checks import VecgameError
from vecgame.cli.arguments import for_hydra, resuming_command
from vecgame.progress import say
from vecgame.signals import caught_signals
from vecgame.sweeps import launcher
from vecgame.sweeps.hooks import SweepHooks
from vecgame.training.compose import hydra_errors_reported, is_sweep, job_from_hydra
from vecgame.training.spec import Job

Work: TypeAlias = Callable[[Job], float | None]
"""Does a job, and returns the number that Hydra's sweepers optimise, if it has one."""


class _Reported(Exception):
    """A job failed and has said why. Hydra lets the rest of a sweep run, then raises this."""


class _Saying(logging.Handler):
    """Shows what the library logs, such as how many plays it has read from a file."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def run(name: str, work: Work, path_keys: Collection[str], hooks: SweepHooks) -> None:
    """Run `work` for each job that the command line asks for, with the config `name`."""

    def task(config: DictConfig) -> float | None:
        return _run_job(work, config, name)

    _find_the_users_modules()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # have Hydra raise, instead of printing a traceback
    gc.freeze()  # or start-up spends its time searching PyTorch's modules for garbage
    typed = sys.argv.copy()
    try:
        with (
            caught_signals(may_end_process=True),
            hydra_errors_reported(),
            _ending_sweep(hooks, typed if name == "train" else None),
        ):
            sys.argv[1:] = for_hydra(sys.argv[1:], path_keys)
            with hooks.installed():
                hydra.main("pkg://vecgame.conf", name, version_base="1.3")(task)()
            if hooks.folder:
                launcher.name_the_best_trial(hooks.folder)
    except _Reported:
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except VecgameError as error:
        sys.exit(f"error: {error}")
    finally:
        gc.unfreeze()


@contextmanager
def _ending_sweep(hooks: SweepHooks, resumable: list[str] | None) -> Iterator[None]:
    """Let the hooks finish. After a signal, say how to go on with a `resumable` command line."""
    is_interrupted = False
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        is_interrupted = True
        if resumable and hooks.folder:
            say(f"continue the sweep with: {resuming_command(resumable, hooks.folder)}")
        raise
    finally:
        hooks.finish(is_interrupted)


@contextmanager
def as_a_job() -> Iterator[None]:
    """Prepare the process, which may be a launcher's worker, for a job or a group of jobs."""
    _find_the_users_modules()
    with hydra_errors_reported(), caught_signals(may_end_process=True), warnings.catch_warnings():
        warnings.showwarning = lambda text, *_: say(f"warning: {text}")
        log = logging.getLogger("vecgame")
        log.handlers, log.propagate = [_Saying()], False
        log.setLevel(logging.INFO)
        yield


def failed(cause: str) -> float | Exception:
    """Say why a job of a sweep has failed, and return what its sweeper is to get."""
    say(f"error: {cause}")
    worst = launcher.worst_objective(HydraConfig.get())
    return _Reported(cause) if worst is None else worst


def free_memory() -> None:
    """A learner refers to itself, so it would outlive its job until a collection."""
    gc.collect()


def _run_job(work: Work, config: DictConfig, name: str) -> float | None:
    context = HydraConfig.get()
    folder = Path(os.path.relpath(context.runtime.output_dir))
    try:
        with as_a_job():
            launcher.require_submitted(context)
            outcome: float | Exception | None = work(
                job_from_hydra(config, context, folder, context.job.config_name != name)
            )
    except VecgameError as error:
        if not is_sweep(context):
            say(f"error: {error}")
            sys.exit(1)
        outcome = failed(str(error))
    if is_sweep(context):
        free_memory()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _find_the_users_modules() -> None:
    """Let a `_target_` name a module in the working folder."""
    if str(Path.cwd()) not in sys.path[:1]:
        sys.path.insert(0, str(Path.cwd()))
