"""A run while it trains: its folder, its learner, and all that grades, logs and saves it."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vecgame import progress
from vecgame.engines.threads import threads
from vecgame.models import Learner
from vecgame.policy import Policy
from vecgame.runs.building import build_earlier_learner
from vecgame.runs.checkpoint import BEST, Checkpoint, SavedPolicy
from vecgame.runs.folder import claim, failures_recorded
from vecgame.training.clock import Stopwatch
from vecgame.training.config import Job
from vecgame.training.errors import as_vecgame_errors
from vecgame.training.evaluator import Evaluator
from vecgame.training.files import FileQueue
from vecgame.training.grader import Grader
from vecgame.training.logs import Logs
from vecgame.training.painter import Painter
from vecgame.training.prepare import prepare_learner, solved_game
from vecgame.training.ranks import joined, lost_ranks_reported
from vecgame.training.report import Report
from vecgame.training.resolve import find_folder, resolve_config, why_finished
from vecgame.training.writer import RunWriter, new_run


@dataclass
class Shared:
    """What the `size` runs of a group use together. The first of them brings the evaluator."""

    size: int
    painter: Painter
    background: Executor  # writes their files
    evaluator: Evaluator | None = None


class Entry(NamedTuple):
    """A row of metrics that is not logged yet, and the policy whose grade is to be added to it."""

    row: dict[str, float]
    policy: Policy | None
    exact_scores: dict[str, float] | None = None  # of that policy, if they are known already


def _warn_of_unused_settings(learner: Learner, typed: list[str]) -> None:
    for key, reason in learner.unused_settings().items():
        if key in typed:
            warnings.warn(f"{key} has no effect here, because {reason}", stacklevel=1)


class OpenRun:
    """It holds its folder until it is finished or interrupted, or a `guarded` block fails.

    Under torchrun only the first rank has a `writer`, a `grader` and a `report`.
    """

    writer: RunWriter
    grader: Grader
    report: Report
    _files: FileQueue
    _logs: Logs

    def __init__(self, job: Job, shared: Shared | None = None) -> None:
        began, self._is_in_sweep = time.perf_counter(), job.is_in_sweep
        self._resources, self.is_open = ExitStack(), True
        self.stopped_by: str | None = None  # what has asked the run to end within its budget
        self._together = shared.size if shared else 1
        with self.guarded(), ExitStack() as start_up:
            self.name, saved = find_folder(job)
            self.folder = self.name.absolute()  # the caller may change its working folder
            # The ranks join first, so that the others notice any failure from here on.
            self.ranks = ranks = self._resources.enter_context(joined())
            if ranks.is_first:
                if not shared:
                    start_up.enter_context(progress.heartbeat("starting"))
                self._resources.enter_context(claim(self.name))
                if not saved:
                    start_up.enter_context(new_run(self.name, job.values, self._together))
            self.config = resolve_config(job, self.name, saved)
            start_up.enter_context(threads(self.config.threads))
            self.learner = prepare_learner(self.config, saved, ranks)
            self.clock = Stopwatch(saved.seconds if saved else 0)
            ending = ranks.is_first and why_finished(job, self.name, saved, self.learner.budget)
            if ending:
                print(ending)
            elif ranks.is_first:
                _warn_of_unused_settings(self.learner, job.typed)
                self._start_reporting(saved, shared, began)
            self.folder, self.done = ranks.from_first((self.folder, bool(ending)))
        if self.done:
            self._release()

    def _start_reporting(
        self, saved: Checkpoint | None, shared: Shared | None, began: float
    ) -> None:
        """Give the first rank what it logs, grades and saves with."""
        folder, learner, config, clock = self.folder, self.learner, self.config, self.clock
        self._files = FileQueue(shared.background if shared else None)
        self._resources.callback(self._files.wait)
        self.writer = RunWriter(folder, learner, config, clock, saved, self._files)
        if shared:
            painter = shared.painter
        else:
            self.writer.place_in_stack = None
            helpers = int(learner.setup.device.type == "cuda")
            painter = self._resources.enter_context(closing(Painter(helpers)))
        self._logs = Logs(folder, learner, self.writer.config, clock, self._files, painter)
        evaluator = shared.evaluator if shared else None
        evaluator = evaluator or Evaluator(learner.setup, solved_game(learner.setup.game, saved))
        if shared:
            shared.evaluator = evaluator
        self.grader = Grader(learner, evaluator, config.grades, self._logs, clock, self._together)
        if config.stop_at is not None:
            self.grader.warn_if_out_of_reach(config.stop_at)
        seconds = time.perf_counter() - began
        self.report = Report(self.name, learner, self.grader, clock, seconds, self._together)
        self._resources.enter_context(failures_recorded(folder, self.report.fields))
        if saved and saved.games:
            self._resume_grades(saved)

    def _resume_grades(self, saved: Checkpoint) -> None:
        """Find out whether the run has met `stop_at` already."""
        policies, metric = self.writer.keeper.policies, self.grader.metric
        if metric and (best := policies.get(BEST)):  # format 3 may have ranked by another baseline
            grade = self._logs.earlier_value(metric.name, best.games)
            policies[BEST] = best if grade is None else best._replace(grade=grade)
        if self.config.stop_at is None or self.has_spent_budget:
            return
        if self.grader.graded_at == saved.games:
            self._note_whether_goal_is_met()
        elif self.config.stop_at != saved.config.get("stop_at"):
            graded_at = self.grader.graded_at
            self._grade_off_the_curves()
            if not self.stopped_by:  # the later grades fall where they would have
                self.grader.graded_at = graded_at

    def is_anything_due(self) -> bool:
        """Whether the last update is to be logged, graded or kept."""
        return self._logs.is_due() or self.grader.is_due() or self.writer.keeper.is_due()

    def after_update(self, losses: Callable[[], Mapping[str, Tensor | float]]) -> Entry | None:
        """Keep the policy, and begin a row of metrics, as far as each is due."""
        self.writer.keeper.after_update()
        policy = self.grader.policy_if_due()
        if policy is None and not self._logs.is_due():
            return None
        return Entry(self._logs.new_row(losses()), policy)

    def log(self, entry: Entry) -> dict[str, float]:
        """Grade the entry's policy, if it has one, and log and return the whole row."""
        row, policy, exact_scores = entry
        if policy is not None:
            row = row | self.grader.grade(policy, exact_scores=exact_scores)
        self._logs.append(row)
        if policy is not None:
            self._after_grade()
        return row

    def _after_grade(self) -> None:
        """Keep the policy if it is the best so far, and end the run if it is good enough."""
        if (metric := self.grader.metric) and (grade := self.grader.objective) is not None:
            self.writer.keeper.after_grade(metric, grade)
        self._note_whether_goal_is_met()

    def _note_whether_goal_is_met(self) -> None:
        metric, grade, goal = self.grader.metric, self.grader.objective, self.config.stop_at
        if metric and grade is not None and goal is not None and metric.is_as_good(grade, goal):
            self.stopped_by = self.stopped_by or "stop_at"

    def _grade_off_the_curves(self) -> None:
        """Grade between two points of the curves, which stay unbroken if the run trains on."""
        self._logs.latest |= self.grader.grade(self.learner.policy(), is_last=True)
        self._after_grade()

    def should_stop_early(self) -> bool:
        """Whether something has asked the run to end within its budget."""
        limit = self.config.max_seconds
        if self.ranks.is_first and limit is not None and self.clock.seconds >= limit:
            self.stopped_by = self.stopped_by or "max_seconds"
        return bool(self.stopped_by)

    def should_end(self) -> bool:
        return self.has_spent_budget or self.should_stop_early()

    @property
    def has_spent_budget(self) -> bool:
        return self.learner.games >= self.learner.budget

    def finish(self) -> None:
        """End the run as done."""
        if self.ranks.is_first:
            is_early = not self.has_spent_budget
            if is_early and self.grader.graded_at < self.learner.games:
                self._grade_off_the_curves()
            elif is_early:
                self.grader.draw()
            self._final_save()
            closing_report = dict(self.learner.closing_report())
            best = self._best_policy(closing_report.get("objective"))
            self.report.finished(self.stopped_by if is_early else None, best, closing_report)
        self.ranks.highest(0)  # a barrier, after which the other ranks can open the run
        self.done = True
        self._release()

    def _best_policy(self, own_objective: float | None) -> SavedPolicy | None:
        """The best of many sampled grades is partly luck, so that policy is measured again.

        A learner that has reported its `own_objective` does that by its closing report.
        """
        best = self.writer.keeper.policies.get(BEST)
        if not best or (own_objective is None and not self.grader.is_sampled):
            return best
        if best.games == self.learner.games:
            return best if own_objective is None else best._replace(grade=own_objective)
        earlier = build_earlier_learner(self.writer.config, self.learner.setup.engine, best)
        if own_objective is None:
            return best._replace(grade=self.grader.on_fresh_deals(earlier.policy()))
        return best._replace(grade=earlier.closing_report()["objective"])

    def interrupt(self) -> None:
        """End the run so that it can be resumed."""
        if self.ranks.is_first:
            self._final_save()
            self.report.interrupted()
            if self._together == 1:
                how = "" if self._is_in_sweep else f"; continue with resume={self.name}"
                progress.say(f"saved at {self.learner.games:,} games{how}")
        self._release()

    def _final_save(self) -> None:
        self.writer.save()
        self._logs.write_pictures(wait=True)
        self._files.flush()

    def _release(self) -> None:
        self.is_open = False
        self._resources.close()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """If this block fails, record that in the run's result, and release all that it holds."""
        with as_vecgame_errors(), self._resources:
            try:
                with as_vecgame_errors(), lost_ranks_reported():
                    yield
            except BaseException:
                self.is_open = False
                raise
            self._resources = self._resources.pop_all()
