"""A sweep of train.py, which also has a manifest, stacks, a board, and a ranking at its end."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from vecgame.checks import VecgameError
from vecgame.runs.folder import read_result
from vecgame.sweeps.board import Board
from vecgame.sweeps.composer import has_numbered_folders
from vecgame.sweeps.jobs import read_job
from vecgame.sweeps.launcher import Workers
from vecgame.sweeps.manifest import Manifest
from vecgame.sweeps.multirun import Multirun, Outcome
from vecgame.sweeps.planning import PlannedJob, divide
from vecgame.sweeps.results import Sweep
from vecgame.training.spec import Job

TrainStack: TypeAlias = Callable[[Sequence[PlannedJob]], list[Outcome]]

_PRINTED_SETTINGS = 12


class TrainingSweep(Multirun):
    """The launcher sees one job for each stack, in which it calls `train_stack`."""

    def __init__(self, train_stack: TrainStack, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._train_stack, self._manifest = train_stack, Manifest(self.folder)
        self._board: Board | None = None

    def close(self, is_interrupted: bool) -> None:
        if self._board:
            self._board.close()
        if self.launched and not is_interrupted:
            with suppress(VecgameError):  # the jobs have folders of their own elsewhere
                print(f"\n{Sweep(self.folder).as_text(_PRINTED_SETTINGS)}")
                path = shlex.quote(str(self.folder))
                print(f"For figures and tables: evaluate.py task=sweep path={path}")

    def run_jobs(
        self, jobs: Sequence[Job | None], overrides: Sequence[Sequence[str]]
    ) -> list[Outcome]:
        if None in jobs:
            print(f"{len(jobs)} jobs: each alone (their settings depend on Hydra's own)")
            return super().run_jobs(jobs, overrides)
        planned, hydra = self._plan([job for job in jobs if job]), self.config.hydra
        # Hydra does these things for each job that it launches, so it has to launch them all.
        has_own_steps = hydra.callbacks or hydra.job.chdir or hydra.output_subdir
        why_alone = "Hydra has callbacks, chdir or output_subdir for each job"
        stacks, line = divide(planned, Workers.of(hydra), why_alone if has_own_steps else "")
        if len(planned) > 1:
            print(line)
        self.list_jobs(map(self._name, planned), overrides)

        outcomes: dict[PlannedJob, Outcome] = {}
        for each in planned:
            if each.spec and each.why_finished:
                print(each.why_finished)
                outcomes[each] = read_result(each.spec.name).get("objective")
        lines = {each: [*own] for each, own in zip(planned, overrides, strict=True)}
        for each in planned if has_numbered_folders(self.config) else ():
            lines[each].append(f"hydra.sweep.subdir={self._name(each)}")
        by_number = dict(enumerate(stacks, self.launched))
        task = self.task if has_own_steps else partial(_run_stack, self._train_stack, by_number)
        results = self.submit(task, [lines[stack[0]] for stack in stacks])
        for stack, result in zip(stacks, results, strict=True):
            own = result if isinstance(result, list) else [result] * len(stack)
            outcomes.update(zip(stack, own, strict=True))
        return [outcomes[each] for each in planned]

    def _plan(self, jobs: list[Job]) -> list[PlannedJob]:
        """Give the jobs their folders, and put them in the manifest and on the board."""
        has_own_folders = any(job.values.get("out") or job.values.get("resume") for job in jobs)
        if has_numbered_folders(self.config):
            names = [str(self.launched + place) for place in range(len(jobs))]
            if not has_own_folders and all(job.values.get("if_exists") == "resume" for job in jobs):
                names = self._manifest.find_folders(jobs, names)
            folders = (self.folder / name for name in names)
            jobs = [replace(job, default_folder=f) for job, f in zip(jobs, folders, strict=True)]
        planned = [*map(PlannedJob, jobs)]
        if not has_own_folders:
            self._announce(planned)
        return planned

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
            folder = shlex.quote(str(self.folder / self._board.folder.name))
            print(f"Watch it with: tensorboard --logdir {folder}", flush=True)
            earlier = (name for name in self._manifest.jobs if name not in shown)
            shown = {name: read_job(self.folder / name, name) for name in earlier} | shown
        self._board.add(job for job in shown.values() if job.settings)

    def _name(self, planned: PlannedJob) -> str:
        return os.path.relpath(planned.job.default_folder, self.folder)


def _run_stack(
    train_stack: TrainStack, stacks: dict[int, list[PlannedJob]], _: DictConfig
) -> list[Outcome]:
    """The task of a worker. Every worker is given all `stacks`, and the number of its own."""
    return train_stack(stacks[HydraConfig.get().job.num])
