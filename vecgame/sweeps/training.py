"""A sweep of train.py, which also has a manifest, stacks, a board, and a ranking at its end."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from vecgame.checks import VecgameError
from vecgame.sweeps.board import SETTINGS, Board
from vecgame.sweeps.composer import has_numbered_folders
from vecgame.sweeps.jobs import RETEST, read_job
from vecgame.sweeps.launcher import Workers
from vecgame.sweeps.manifest import Manifest
from vecgame.sweeps.multirun import Multirun, Outcome, Overrides
from vecgame.sweeps.planning import PlannedJob, divide
from vecgame.sweeps.results import Sweep
from vecgame.training.compose import quoted
from vecgame.training.spec import Job

TrainStack: TypeAlias = Callable[[Sequence[PlannedJob]], list[Outcome]]

_PRINTED_SETTINGS = 12


class TrainingSweep(Multirun):
    """The launcher sees one job for each stack, in which it calls `train_stack`."""

    def __init__(self, train_stack: TrainStack, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._train_stack, self._manifest = train_stack, Manifest(self.folder)
        self._board: Board | None = None
        self._started: dict[Overrides, Job] = {}  # each as it will be resumed
        # Hydra does these things for each job that it launches, so it has to launch them all.
        hydra, self._why_alone = self.config.hydra, ""
        if hydra.callbacks or hydra.job.chdir or hydra.output_subdir:
            self._why_alone = "Hydra has callbacks, chdir or output_subdir for each job"

    def close(self, is_interrupted: bool) -> None:
        if self._board:
            self._board.close()
        if (self.launched or self._board) and not is_interrupted:
            with suppress(VecgameError):  # the jobs have folders of their own elsewhere
                print(f"\n{Sweep(self.folder).as_text(_PRINTED_SETTINGS)}")
                path = shlex.quote(str(self.folder))
                print(f"For figures and tables: evaluate.py task=sweep path={path}")

    def launch(
        self, overrides: Sequence[Overrides], rung: float | None = None, is_retest: bool = False
    ) -> list[Outcome]:
        """Train to the end, or only to this share of the budget. A repeated job goes on."""
        new = [lines for lines in overrides if lines not in self._started]
        composed = self.compose(new)
        why_alone = "their settings depend on Hydra's own" if None in composed else self._why_alone
        if rung and why_alone:
            raise VecgameError(f"prune=true cannot stop and resume these jobs: {why_alone}")
        if None in composed:
            print(f"{len(overrides)} jobs: each alone ({why_alone})")
            return super().launch(overrides)

        placed = iter(self._place([job for job in composed if job], is_retest))
        planned = {
            PlannedJob(replace(self._started.get(lines) or next(placed), rung=rung)): lines
            for lines in overrides
        }
        first = [each for each, lines in planned.items() if lines not in self._started]
        if first and not any(_has_own_folder(each.job) for each in first):
            self._announce(first)
        stacks, line = divide([*planned], Workers.of(self.config.hydra), why_alone)
        if len(planned) > 1:
            print(line)
        self.list_jobs(map(self._name, first), new)
        for each, lines in planned.items():
            self._started[lines] = replace(
                each.job, values=each.job.values | {"if_exists": "resume"}
            )
            if each.why_finished and not rung:
                print(each.why_finished)
        failures = self._train(stacks, planned)
        self.launched += len(new)
        return [failures.get(each) or each.value() for each in planned]

    def _train(
        self, stacks: list[list[PlannedJob]], overrides: Mapping[PlannedJob, Overrides]
    ) -> dict[PlannedJob, Exception]:
        """Have the launcher run each stack as one job. Returns why any of the runs has failed."""
        by_number = dict(enumerate(stacks, self.launched))
        task = self.task if self._why_alone else partial(_run_stack, self._train_stack, by_number)
        lines = [
            (*overrides[first], f"hydra.sweep.subdir={quoted(self._name(first))}")
            for first, *_ in stacks
        ]
        failures: dict[PlannedJob, Exception] = {}
        for stack, result in zip(stacks, self.submit(task, lines), strict=True):
            outcomes = result if isinstance(result, list) else [result] * len(stack)
            pairs = zip(stack, outcomes, strict=True)
            failures |= {each: error for each, error in pairs if isinstance(error, Exception)}
        return failures

    def mark_pruned(self, overrides: Iterable[Overrides]) -> None:
        """Say in their results that these jobs end at the rung to which they were last launched."""
        for lines in overrides:
            PlannedJob(self._started[lines]).mark_pruned()

    @property
    def holds_its_runs(self) -> bool:
        """Whether it has given the runs their folders, and so could add more."""
        return bool(self._manifest.jobs)

    def _place(self, jobs: list[Job], is_retest: bool) -> list[Job]:
        """Give the jobs their folders."""
        if not (jobs and (is_retest or has_numbered_folders(self.config))):
            return jobs
        numbers = range(len(jobs))
        names = [f"{RETEST}/{n}" if is_retest else str(self.launched + n) for n in numbers]
        resumes = all(job.values.get("if_exists") == "resume" for job in jobs)
        if resumes and not any(map(_has_own_folder, jobs)):
            names = self._manifest.find_folders(jobs, names, self.composer.swept)
        folders = (self.folder / name for name in names)
        return [replace(job, default_folder=f) for job, f in zip(jobs, folders, strict=True)]

    def _announce(self, planned: list[PlannedJob]) -> None:
        # A job that does not continue the run in its folder will be refused, and that run stays.
        shown = {
            name: each.as_sweep_job(name)
            for each in planned
            if (name := self._name(each)) not in self._manifest.jobs
            or (each.spec and each.spec.saved)
        }
        self._manifest.add(shown.values())
        if not self._board:
            self._board = Board(self.folder, self.composer.swept)
            folder = shlex.quote(str(self.folder / SETTINGS))
            print(f"Watch it with: tensorboard --logdir {folder}", flush=True)
            earlier = (name for name in self._manifest.jobs if name not in shown)
            shown = {name: read_job(self.folder / name, name) for name in earlier} | shown
        self._board.add(job for job in shown.values() if job.settings)

    def _name(self, planned: PlannedJob) -> str:
        return os.path.relpath(planned.job.default_folder, self.folder)


def _has_own_folder(job: Job) -> bool:
    return bool(job.values.get("out") or job.values.get("resume"))


def _run_stack(
    train_stack: TrainStack, stacks: dict[int, list[PlannedJob]], _: DictConfig
) -> list[Outcome]:
    """The task of a worker. Every worker is given all `stacks`, and the number of its own."""
    return train_stack(stacks[HydraConfig.get().job.num])
