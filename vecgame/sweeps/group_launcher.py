"""Launches a sweep of training jobs group by group, through the launcher that the user chose."""

import logging
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus, filter_overrides
from omegaconf import DictConfig

from vecgame.checks import VecgameError
from vecgame.grading.solver import Metric
from vecgame.sweeps.board import Board
from vecgame.sweeps.composer import Composer, has_numbered_folders
from vecgame.sweeps.division import Division, divide
from vecgame.sweeps.folders import Folders, as_new, settings_of
from vecgame.sweeps.hooks import MakeLauncher, SweepHooks
from vecgame.sweeps.jobs import TRAINED_ON, SweepJob
from vecgame.sweeps.launcher import Workers
from vecgame.sweeps.results import Results
from vecgame.training.evaluator import ranking_metrics
from vecgame.training.spec import Job, run_spec

Outcome: TypeAlias = float | Exception | None
"""The final value of a job's metric, if it has one, or why the job failed."""
TrainGroup: TypeAlias = Callable[[Sequence[Job]], list[Outcome]]

_PRINTED_SETTINGS = 12


def metric_of(job: Job) -> Metric | None:
    """What will rank the job's run."""
    return next(iter(ranking_metrics(run_spec(job))), None)


class TrainingHooks(SweepHooks):
    """A sweep of train.py also has groups, a board, and a ranking at its end."""

    def __init__(self, train_group: TrainGroup) -> None:
        super().__init__("train", metric_of)
        self._train_group = train_group
        self._launcher: GroupLauncher | None = None

    def launcher(
        self, make: MakeLauncher, task: Any, config: DictConfig, composer: Composer
    ) -> Any:
        self._launcher = GroupLauncher(make, task, self._train_group, config, composer)
        return self._launcher

    def finish(self, is_interrupted: bool) -> None:
        if not (self._launcher and self._launcher.has_launched and self.folder):
            return
        if self._launcher.board:
            self._launcher.board.close()
        if not is_interrupted:
            try:
                print(f"\n{Results(self.folder).as_text(_PRINTED_SETTINGS)}")
            except VecgameError:  # the jobs have folders of their own elsewhere
                return
            path = shlex.quote(str(self.folder))
            print(f"For figures and tables: evaluate.py task=sweep path={path}")


class GroupLauncher:
    """Hydra's launcher sees one job for each group, and the sweeper a result for every job."""

    def __init__(
        self,
        make: MakeLauncher,
        task: Any,
        train_group: TrainGroup,
        config: DictConfig,
        composer: Composer,
    ) -> None:
        self._make, self._task, self._train_group = make, task, train_group
        self._config, self._composer, self._root = config, composer, Path(config.hydra.sweep.dir)
        self._folders: Folders | None = None
        self.board: Board | None = None
        self.has_launched = False

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        self.has_launched, overrides = True, [[*each] for each in job_overrides]
        jobs = [job for job in map(self._composer.job, overrides) if job]
        if len(jobs) < len(overrides):
            print(f"{len(overrides)} jobs: each alone (their settings depend on Hydra's own)")
            return [*self._make(self._task).launch(overrides, initial_job_idx)]
        jobs = self._with_folders(jobs, initial_job_idx)
        division = divide(jobs, Workers.of(self._config.hydra), self._obstacle())
        if len(jobs) > 1:
            print(division.line, flush=True)
        results = self._launch_divided(jobs, overrides, division, initial_job_idx)
        return [results[place] for place in range(len(jobs))]

    def _launch_divided(
        self, jobs: list[Job], overrides: list[list[str]], division: Division, first: int
    ) -> dict[int, JobReturn]:
        """Launch the first job of each group in the group's stead, and each lone job."""
        groups = {group[0]: group for group in division.groups}
        launched = sorted([*groups, *division.lone])
        by_number = {
            number: [jobs[place] for place in groups[leader]]
            for number, leader in enumerate(launched, first)
            if leader in groups
        }
        launcher = self._make(partial(_run_group, self._task, self._train_group, by_number))
        numbers = [str(first + place) for place in range(len(jobs))]
        names, lines = numbers, [overrides[place] for place in launched]
        if has_numbered_folders(self._config):
            names = [job.default_folder.name for job in jobs]
            lines = [[*overrides[p], f"hydra.sweep.subdir={names[p]}"] for p in launched]
        with _listed_here(names, overrides) if groups or names != numbers else nullcontext():
            results = dict(zip(launched, launcher.launch(lines, first), strict=True))
        return results | {
            place: _result_of_job(results[leader], number, overrides[place])
            for leader, group in groups.items()
            for number, place in enumerate(group)
        }

    def _obstacle(self) -> str:
        """Hydra does these things for each job that it launches, so it has to launch them all."""
        hydra = self._config.hydra
        has_own_steps = hydra.callbacks or hydra.job.chdir or hydra.output_subdir
        return "Hydra has callbacks, chdir or output_subdir for each job" if has_own_steps else ""

    def _with_folders(self, jobs: list[Job], first: int) -> list[Job]:
        """The jobs with their folders, which go on the board."""
        settings, earlier = [settings_of(as_new(job)) for job in jobs], dict[str, SweepJob]()
        if not self._folders:
            self._folders = Folders(self._root)
            earlier = {run.name: run for run in self._folders.earlier.values() if run.settings}
        has_own_folders = any(job.values.get("out") or job.values.get("resume") for job in jobs)
        if has_numbered_folders(self._config):
            numbers: Sequence[int] = range(first, first + len(jobs))
            if not has_own_folders and all(job.values.get("if_exists") == "resume" for job in jobs):
                numbers = self._folders.assign(jobs, settings, first)
            folders = [self._root / str(number) for number in numbers]
            jobs = [replace(job, default_folder=f) for job, f in zip(jobs, folders, strict=True)]
        if not has_own_folders:
            planned = map(partial(self._planned, earlier=earlier), jobs, settings)
            self._show_on_board([*earlier.values(), *planned])
        return jobs

    def _planned(
        self, job: Job, settings: dict[str, Any], earlier: dict[str, SweepJob]
    ) -> SweepJob:
        """What the job's run will be. If it goes on from a checkpoint, that has a say."""
        name = os.path.relpath(job.default_folder, self._root)
        planned = replace(earlier.get(name, SweepJob(name)), settings=settings | {TRAINED_ON: []})
        with suppress(VecgameError, OSError):  # the job will say what is wrong
            planned.metric, saved = metric_of(job), run_spec(job).saved
            if saved:
                planned.settings = settings_of(job)
                planned.settings[TRAINED_ON] = saved.budgets_before(planned.settings["games"])
        return planned

    def _show_on_board(self, jobs: list[SweepJob]) -> None:
        if not self.board:
            self.board = Board(self._root, self._composer.swept)
            folder = shlex.quote(str(self._root / self.board.folder.name))
            print(f"Watch it with: tensorboard --logdir {folder}", flush=True)
        self.board.add(jobs)


@contextmanager
def _listed_here(names: list[str], overrides: list[list[str]]) -> Iterator[None]:
    """List the jobs, and keep Hydra from listing what it launches under numbers of its own."""
    for name, own in zip(names, overrides, strict=True):
        print(f"  #{name}: {' '.join(filter_overrides(own))}", flush=True)
    levels = {logger: logger.level for logger in map(logging.getLogger, ("hydra", "hydra_plugins"))}
    for logger in levels:
        logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _run_group(
    task: Any, train_group: TrainGroup, groups: dict[int, list[Job]], config: DictConfig
) -> Any:
    """The task of a worker. A job that is not among the `groups` runs as Hydra has composed it."""
    group = groups.get(HydraConfig.get().job.num)
    return train_group(group) if group else task(config)


def _result_of_job(result: JobReturn, number: int, overrides: list[str]) -> JobReturn:
    """From the result of the job's group, in which it has this number."""
    if result.status != JobStatus.COMPLETED:
        return result
    outcome = result.return_value[number]
    status = JobStatus.FAILED if isinstance(outcome, Exception) else JobStatus.COMPLETED
    own = replace(result, overrides=overrides, status=status)
    own.return_value = outcome
    return own
