"""Runs the jobs of a sweep through the launcher that the user has chosen."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stderr
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from vecgame.checks import Count, VecgameError, checked
from vecgame.sweeps.composer import Composer
from vecgame.training.spec import Job

MOST_JOBS = 10_000
HYDRAS_CONFIG = "multirun.yaml"

Task: TypeAlias = Callable[[DictConfig], Any]
Overrides: TypeAlias = tuple[str, ...]
Outcome: TypeAlias = float | Exception | None
"""The value that ranks a job, if it has one, or why the job failed."""


class JobFailed(Exception):
    """A job has failed and has said why. The rest of its sweep goes on."""


class Multirun:
    """The sweep with this config, in which `task` does a job. A search calls `launch` in rounds."""

    def __init__(self, config: DictConfig, composer: Composer, callbacks: Any, task: Task) -> None:
        self.config, self.composer, self.task = config, composer, task
        self.context = HydraContext(composer, callbacks)  # type: ignore[arg-type]
        self.folder = Path(config.hydra.sweep.dir)
        self.launched = 0  # jobs, in earlier rounds
        self._check_size()
        if "Joblib" in config.hydra.launcher._target_:
            from joblib import register_parallel_backend

            from vecgame.sweeps.joblib_backend import SavingBackend

            register_parallel_backend("loky", SavingBackend)  # Hydra takes no other name

    def grid(self) -> list[Overrides]:
        """A job for each combination of the swept values."""
        (grid,) = BasicSweeper.split_arguments(self.composer.overrides, None)
        return [*map(tuple, grid)]

    def launch(self, overrides: Sequence[Overrides]) -> list[Outcome]:
        """Run a job for each list of overrides, unless Hydra refuses any of them."""
        self.compose(overrides)
        self.list_jobs(range(self.launched, self.launched + len(overrides)), overrides)
        outcomes = self.submit(self.task, overrides)
        self.launched += len(overrides)
        return outcomes

    def close(self, is_interrupted: bool) -> None:
        """Called when the command ends."""

    def compose(self, overrides: Sequence[Overrides]) -> list[Job | None]:
        """A job is None if it cannot be composed before it runs."""
        jobs = [*map(self.composer.job, overrides)]
        self.folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(self.config, self.folder / HYDRAS_CONFIG)
        return jobs

    def list_jobs(self, names: Iterable[object], overrides: Sequence[Sequence[str]]) -> None:
        """Print each job's folder and its swept values."""
        for name, lines in zip(names, overrides, strict=True):
            typed = (line.lstrip("+") for line in lines)
            swept = (line for line in typed if line.partition("=")[0] in self.composer.swept)
            print(f"  #{name}:", *swept, flush=True)

    def submit(self, task: Task, overrides: Sequence[Sequence[str]]) -> list[Any]:
        """What `task` returns or raises in the launcher's worker, for each list of overrides."""
        if not overrides:  # Slurm's launcher would refuse that
            return []
        launcher = Plugins.instance().instantiate_launcher(self.context, task, self.config)
        return [*map(_returned, launcher.launch(overrides, self.launched))]

    def _check_size(self) -> None:
        """Every job is listed and composed before one starts."""
        sweeper, swept = self.config.hydra.sweeper, self.composer.overrides
        if "n_trials" in sweeper:
            swept = [each for each in swept if each.key_or_group == "seed"]
        listed = (each.sweep_iterator() for each in swept if each.is_discrete_sweep())
        jobs = math.prod(len([*islice(values, MOST_JOBS + 1)]) for values in listed)
        jobs *= checked("hydra.sweeper.n_trials", sweeper.get("n_trials", 1), Count)
        if not jobs:
            raise VecgameError("this sweep has no jobs")
        if jobs > MOST_JOBS:
            raise VecgameError(
                f"a sweep can have up to {MOST_JOBS:,} jobs; split it by one of its keys"
            )


def raise_first_failure(outcomes: Iterable[Outcome]) -> None:
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


def _returned(result: JobReturn) -> Any:
    try:
        with redirect_stderr(StringIO()):  # Hydra would list a failed job's overrides
            return result.return_value
    except Exception as error:
        return error
