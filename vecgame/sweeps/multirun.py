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

from vecgame.checks import VecgameError
from vecgame.sweeps.composer import Composer
from vecgame.training.spec import Job

MOST_JOBS = 10_000
HYDRAS_CONFIG = "multirun.yaml"

Task: TypeAlias = Callable[[DictConfig], Any]
Outcome: TypeAlias = float | Exception | None
"""The final value of a job's metric, if it has one, or why the job failed."""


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

    def run_grid(self) -> None:
        """Run a job for each combination of the swept values, and then raise the first failure."""
        (grid,) = BasicSweeper.split_arguments(self.composer.overrides, None)
        for outcome in self.launch(grid):
            if isinstance(outcome, Exception):
                raise outcome

    def launch(self, overrides: Sequence[Sequence[str]]) -> list[Outcome]:
        """Run a job for each list of overrides, unless Hydra refuses any of them."""
        jobs = [*map(self.composer.job, overrides)]
        self.folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(self.config, self.folder / HYDRAS_CONFIG)
        outcomes = self.run_jobs(jobs, overrides)
        self.launched += len(jobs)
        return outcomes

    def close(self, is_interrupted: bool) -> None:
        """Called when the command ends."""

    def run_jobs(
        self, jobs: Sequence[Job | None], overrides: Sequence[Sequence[str]]
    ) -> list[Outcome]:
        """A job is None if it cannot be composed before it runs."""
        self.list_jobs(range(self.launched, self.launched + len(jobs)), overrides)
        return self.submit(self.task, overrides)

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
        if (jobs := self.config.hydra.sweeper.get("n_trials")) is None:
            swept = (each for each in self.composer.overrides if each.is_discrete_sweep())
            jobs = math.prod(len([*islice(each.sweep_iterator(), MOST_JOBS + 1)]) for each in swept)
        if not jobs:
            raise VecgameError("this sweep has no jobs")
        if jobs > MOST_JOBS:
            raise VecgameError(
                f"a sweep can have up to {MOST_JOBS:,} jobs; split it by one of its keys"
            )


def _returned(result: JobReturn) -> Any:
    try:
        with redirect_stderr(StringIO()):  # Hydra would list a failed job's overrides
            return result.return_value
    except Exception as error:
        return error
