"""Runs each job of a command line under Hydra, and turns faults into short messages."""

import gc
import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import _run_hydra, create_automatic_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import DictConfig

from vecgame.checks import VecgameError
from vecgame.cli import arguments
from vecgame.grading.solver import Metric
from vecgame.progress import say
from vecgame.signals import caught_signals
from vecgame.sweeps.composer import Composer
from vecgame.sweeps.multirun import JobFailed, Multirun, raise_first_failure
from vecgame.sweeps.selection import Selection, halve
from vecgame.training.compose import given_values, hydra_errors_reported, is_sweep, job_from_hydra
from vecgame.training.spec import Job

_CONFIGS = "pkg://vecgame.conf"


class Command(NamedTuple):
    """train.py or evaluate.py."""

    name: str  # of its config
    work: Callable[[Job], float | None]  # does a job, and returns its objective, if it has one
    metric_of: Callable[[Job], Metric | None]  # what that objective will be
    path_keys: Collection[str]
    make_sweep: Callable[..., Multirun] = Multirun


class _Saying(logging.Handler):
    """Shows what the library logs, such as how many plays it has read from a file."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def run(command: Command) -> None:
    """Do each job that the command line asks for."""
    _find_the_users_modules()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # have Hydra raise, instead of printing a traceback
    gc.freeze()  # or start-up spends its time searching PyTorch's modules for garbage
    try:
        with caught_signals(may_end_process=True), hydra_errors_reported():
            _dispatch(command)
    except JobFailed:
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except VecgameError as error:
        sys.exit(f"error: {error}")
    finally:
        GlobalHydra.instance().clear()
        gc.unfreeze()


def _dispatch(command: Command) -> None:
    """As `hydra.main` does, which would take only `sys.argv` and leave no say in a sweep."""
    version.setbase("1.3")
    # Hydra would check our configs against those of its plugin for Optuna 2, if that is installed.
    Plugins.instance()
    for name in "optuna.yaml", "sampler":
        ConfigStore.instance().repo["hydra"]["sweeper"].pop(name, None)
    parser = get_args_parser()
    options = parser.parse_intermixed_args()
    settings, name = options.overrides, options.config_name or command.name
    options.overrides = arguments.for_run(settings, command.path_keys)
    if options.experimental_rerun:
        raise VecgameError("--experimental-rerun is not supported; continue a run with resume=")
    shows = "help", "hydra_help", "cfg", "resolve", "info", "shell_completion"
    if any(getattr(options, option) for option in shows):
        try:
            return _run_hydra(options, parser, lambda _: None, _CONFIGS, name)
        except ValueError as error:  # options that do not go together
            raise VecgameError(str(error)) from None
    hydra = _open_hydra(command, options)
    if options.multirun or hydra.get_mode(name, options.overrides) == RunMode.MULTIRUN:
        _run_sweep(command, hydra, name, arguments.for_sweep(settings, command.path_keys))
    else:
        hydra.run(name, partial(_run_job, command), [*options.overrides, "hydra.mode=RUN"])


def _open_hydra(command: Command, options: Namespace) -> Hydra:
    places = create_automatic_config_search_path(__file__, None, options.config_path or _CONFIGS)
    if options.config_dir is not None:
        if not (folder := Path(options.config_dir).absolute()).is_dir():
            raise VecgameError(f"Additional config directory '{folder}' not found")
        places.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    return Hydra.create_main_hydra2(command.name, places)


def _run_sweep(command: Command, hydra: Hydra, name: str, overrides: list[str]) -> None:
    config = hydra.compose_config(name, overrides, RunMode.MULTIRUN, with_log_configuration=True)
    if arguments.SWEEP_FOLDER in given_values(overrides):
        resumes = config.get("if_exists") == "resume"
        arguments.require_free_sweep(Path(config.hydra.sweep.dir), resumes)
    callbacks, composer = Callbacks(config), Composer(hydra.config_loader, config, command.name)
    sweep = command.make_sweep(config, composer, callbacks, partial(_run_job, command))
    callbacks.on_multirun_start(config=config, config_name=name)
    is_interrupted = False
    try:
        if "BasicSweeper" not in config.hydra.sweeper._target_:
            _search(Selection(sweep, command.metric_of))
        elif config.get("prune") is True:
            halve(Selection(sweep, command.metric_of))
        else:
            raise_first_failure(sweep.launch(sweep.grid()))
    except (KeyboardInterrupt, SystemExit):
        is_interrupted = True
        if "if_exists" in config:  # only training can resume
            say(f"continue the sweep with: {arguments.resuming_command(sys.argv, sweep.folder)}")
        raise
    finally:
        sweep.close(is_interrupted)
    callbacks.on_multirun_end(config=config, config_name=name)


def _search(selection: Selection) -> None:
    if selection.sweep.config.hydra.sweeper._target_ != "optuna":
        raise VecgameError("a sweep takes Hydra's basic sweeper, or sweeper=optuna")
    try:
        from vecgame.sweeps.search import search
    except ImportError as error:
        raise VecgameError(f'sweeper=optuna needs `pip install -e ".[optuna]"`: {error}') from None
    search(selection)


@contextmanager
def as_a_job() -> Iterator[None]:
    """Prepare the process, which may be a launcher's worker, for a job or a stack of jobs."""
    _find_the_users_modules()
    with hydra_errors_reported(), caught_signals(may_end_process=True), warnings.catch_warnings():
        warnings.showwarning = lambda text, *_: say(f"warning: {text}")
        log = logging.getLogger("vecgame")
        log.handlers, log.propagate = [_Saying()], False
        log.setLevel(logging.INFO)
        yield


def failed(cause: str) -> JobFailed:
    """Say why a job has failed, and return its outcome."""
    say(f"error: {cause}")
    return JobFailed(cause)


def free_memory() -> None:
    """A learner refers to itself, so it would outlive its job until a collection."""
    gc.collect()


def _run_job(command: Command, config: DictConfig) -> float | None:
    hydra = HydraConfig.get()
    folder = Path(os.path.relpath(hydra.runtime.output_dir))
    try:
        with as_a_job():
            # Hydra uses a launcher only in a multirun, and would train on a cluster's login node.
            if not is_sweep(hydra) and "Slurm" in hydra.launcher._target_:
                raise VecgameError(
                    "launcher=slurm submits jobs only with -m; add it, even for one run"
                )
            has_own_config = hydra.job.config_name != command.name
            return command.work(job_from_hydra(config, hydra, folder, has_own_config))
    except VecgameError as error:
        failure = failed(str(error))
        if not is_sweep(hydra):
            sys.exit(1)  # or Hydra would add a line of its own
    finally:
        if is_sweep(hydra):
            free_memory()
    raise failure  # outside the handler, so that it keeps no frame of the job alive


def _find_the_users_modules() -> None:
    """Let a `_target_` name a module in the working folder."""
    if str(Path.cwd()) not in sys.path[:1]:
        sys.path.insert(0, str(Path.cwd()))
