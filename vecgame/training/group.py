"""The training loop of a group: jobs of a sweep whose learners are updated as one stack."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from functools import cache
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from vecgame import progress
from vecgame.engines.devices import sync_is_slow
from vecgame.engines.threads import threads
from vecgame.models import Learner
from vecgame.models.learners.overflow import OverflowGuard
from vecgame.models.learners.stack import Stack
from vecgame.runs.building import build_learner
from vecgame.runs.folder import read_result
from vecgame.training.config import Job
from vecgame.training.open_run import Entry, OpenRun, Shared
from vecgame.training.painter import Painter
from vecgame.training.resolve import find_folder, resolve_config
from vecgame.training.signals import Signals, caught_signals, exception_for
from vecgame.training.stack_check import STACKS

T = TypeVar("T")

Outcome: TypeAlias = float | Exception | None
"""The final value of a job's metric, if it has one, or why the job failed."""

_GRADED_TOGETHER = 8  # on a GPU, enough that launching a solver's operations takes little time
_MOST_PAINTERS = 16


def train_together(jobs: Sequence[Job]) -> list[Outcome]:
    """Train jobs that fit in one stack. A job that fails does not affect the others."""
    with ExitStack() as resources:
        signals = resources.enter_context(caught_signals())
        resources.enter_context(threads(resolve_config(jobs[0], *find_folder(jobs[0])).threads))
        helpers = min(len(jobs), torch.get_num_threads(), _MOST_PAINTERS)
        painter = resources.enter_context(closing(Painter(helpers if helpers > 1 else 0)))
        background = resources.enter_context(ThreadPoolExecutor(1, "vecgame-files"))
        resources.enter_context(progress.heartbeat("starting"))
        return _Group(Shared(len(jobs), painter, background), signals).train(jobs)


class _Group:
    """Each run has a place among the stack's rows, which it keeps when the group is resumed.

    The shape of a stack can change its rounding. So a row stays when its run ends, and after a
    resume a copy of another learner fills it. Only a stack that is over half empty is closed up.
    """

    def __init__(self, shared: Shared, signals: Signals) -> None:
        self._shared, self._signals = shared, signals
        self._runs: dict[OpenRun, int] = {}  # with the number of each one's job
        self._faults: dict[int, Exception] = {}

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        try:
            for number, job in enumerate(jobs):
                try:
                    self._runs[OpenRun(job, self._shared)] = number
                except Exception as fault:
                    self._faults[number] = fault
            self._train_open_runs()
        except BaseException as fault:
            for run in self._open_runs():
                self._fail(run, fault)
            if not isinstance(fault, Exception):
                raise
        results = {n: read_result(run.folder).get("objective") for run, n in self._runs.items()}
        return [self._faults.get(number, results.get(number)) for number in range(len(jobs))]

    def _open_runs(self) -> list[OpenRun]:
        return [run for run in self._runs if run.is_open]

    def _each(self, runs: Iterable[OpenRun], work: Callable[[OpenRun], T]) -> dict[OpenRun, T]:
        """Do `work` for each of these runs that is still open. A run for which it fails ends."""
        results = {}
        for run in runs:
            try:
                if run.is_open:
                    results[run] = work(run)
            except Exception as fault:
                self._fail(run, fault)
        return results

    def _fail(self, run: OpenRun, fault: BaseException) -> None:
        try:
            with run.guarded():
                raise fault
        except Exception as reported:
            self._faults[self._runs[run]] = reported
        except BaseException:  # a signal, which the caller raises once for all runs
            pass

    def _train_open_runs(self) -> None:
        self._signals.deferred, self._signals.before_abort = True, self._record_interruption
        # These were killed between their last checkpoint and their result.
        resumed = [run for run in self._open_runs() if run.learner.games]
        self._each([run for run in resumed if run.should_end()], OpenRun.finish)
        if not (runs := self._open_runs()):
            return
        runs[0].report.started()
        with progress.progress_bar(runs[0].learner.budget):
            while runs := self._open_runs():
                self._train_in_one_stack(runs)

    def _train_in_one_stack(self, runs: list[OpenRun]) -> None:
        """Train the runs that are furthest behind, until another stack is needed.

        A kill between the checkpoints of two runs leaves one of them behind the other.
        """
        size = self._assign_places(runs)
        now = min(run.learner.updates for run in runs)
        ahead = (run.learner.updates for run in runs if run.learner.updates > now)
        caught_up = min(ahead, default=math.inf)
        behind = {_place(run): run for run in runs if run.learner.updates == now}
        first = next(iter(behind.values()))
        rows = [behind[n].learner if n in behind else _copy_of_learner(first) for n in range(size)]
        rows[0].setup.growth.factors = first.learner.setup.growth.factors
        stack = STACKS[type(first.learner)](rows)
        overflows = OverflowGuard(rows, stack.next_update)
        with ExitStack() as clocks:
            for run in behind.values():
                clocks.enter_context(run.clock.running())
            while rows[0].updates < caught_up and _is_worth_keeping(size, self._open_runs()):
                if not (active := [run for run in behind.values() if run.is_open]):
                    return
                self._step(stack, overflows, active)
            overflows.check()

    def _assign_places(self, runs: list[OpenRun]) -> int:
        """Leave the runs in their places if those still fit. Returns the size of the stack."""
        places = {run.writer.place_in_stack for run in runs}
        sizes = {place and place[1] for place in places}
        were_in_one_stack = len(places) == len(runs) and len(sizes) == 1
        if were_in_one_stack and (size := sizes.pop()) and _is_worth_keeping(size, runs):
            return size
        for place, run in enumerate(runs):
            run.writer.place_in_stack = place, len(runs)
        self._each(runs, lambda run: run.writer.save())
        return len(runs)

    def _step(self, stack: Stack[Any], overflows: OverflowGuard[Any], runs: list[OpenRun]) -> None:
        """What `Trainer.step` does for one run."""
        curves = stack.next_update()
        if overflows.has_unchecked_updates and any(run.is_anything_due() for run in runs):
            curves = overflows.check() or curves
        by_place = cache(lambda: _on_host({**curves, **stack.diagnostics()}))
        on_gpu = sync_is_slow(runs[0].learner.setup.device)
        at_once, are_graded = _GRADED_TOGETHER if on_gpu else 1, []
        for start in range(0, len(runs), at_once):
            some = runs[start : start + at_once]
            begun = self._each(some, lambda run: run.after_update(lambda: by_place()[_place(run)]))
            entries = {run: entry for run, entry in begun.items() if entry}
            self._log(self._solved_together(entries) if on_gpu else entries)
            are_graded += [entry.policy is not None for entry in entries.values()]
        if are_graded:
            self._show_progress(runs, is_graded=any(are_graded))
        ending = [run for run in runs if run.should_end()]
        if ending or runs[0].writer.is_save_due():
            overflows.check()
            self._each([run for run in runs if run not in ending], lambda run: run.writer.save())
        self._each(ending, OpenRun.finish)
        if self._signals.number:  # Ctrl-C has waited for the update to end
            overflows.check()
            saved = self._each(self._runs, OpenRun.interrupt)
            progress.say(f"saved {len(saved)} runs at {runs[0].learner.games:,} games")
            raise exception_for(self._signals.number)

    def _log(self, entries: dict[OpenRun, Entry]) -> None:
        self._each(entries, lambda run: run.log(entries[run]))

    def _solved_together(self, entries: dict[OpenRun, Entry]) -> dict[OpenRun, Entry]:
        """The entries, with the exact scores of their policies."""
        evaluator, began = self._shared.evaluator, time.perf_counter()
        assert evaluator
        policies = {run: entry.policy for run, entry in entries.items() if entry.policy}
        if not (lookups := self._each(policies, lambda run: evaluator.tabulated(policies[run]))):
            return entries
        try:
            scores, solved = evaluator.exact_scores_together([*lookups.values()]), dict(entries)
        except Exception:  # each is now solved alone, so that a fault ends only its own run
            return entries
        for (run, lookup), exact in zip(lookups.items(), scores, strict=True):
            solved[run] = Entry(entries[run].row, lookup, exact)
            run.grader.seconds += bool(exact) * (time.perf_counter() - began) / len(lookups)
        return solved

    def _show_progress(self, runs: list[OpenRun], is_graded: bool) -> None:
        """Report the run that has the best grade."""
        best = runs[0]
        for run in runs:
            metric, grade, so_far = run.grader.metric, run.grader.objective, best.grader.objective
            if (
                metric
                and grade is not None
                and (so_far is None or metric.is_as_good(grade, so_far))
            ):
                best = run
        best.report.logged(is_graded, len(runs))

    def _record_interruption(self) -> None:
        for run in self._open_runs():
            with suppress(OSError):
                run.report.interrupted()


def _place(run: OpenRun) -> int:
    assert run.writer.place_in_stack
    return run.writer.place_in_stack[0]


def _is_worth_keeping(size: int, runs: Sequence[OpenRun]) -> bool:
    """Whether these runs fill enough of a stack of this size."""
    return 2 * len(runs) >= size


def _copy_of_learner(run: OpenRun) -> Learner:
    learner, setup = run.learner, run.learner.setup
    copy = build_learner(asdict(run.config), setup.engine, None, opponents=setup.opponents)
    copy.games, copy.updates = learner.games, learner.updates
    copy.load_state_dict(learner.state_dict())
    return copy


def _on_host(curves: Mapping[str, Tensor]) -> list[dict[str, float]]:
    """Each member's values, by one synchronisation of the device."""
    rows = torch.stack([*curves.values()], 1).tolist()
    return [dict(zip(curves, row, strict=True)) for row in rows]
