"""The runs that a `Trainer` trains: their grades, when each ends, and its result."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch

from vecgame.checks import VecgameError, as_vecgame_errors, describe, suggestion
from vecgame.grading import accuracy
from vecgame.grading.solver import Metric
from vecgame.models import Learner, NetworkPolicy
from vecgame.policy import Lookup, Policy
from vecgame.progress import Stopwatch
from vecgame.runs.building import build_earlier_learner
from vecgame.runs.checkpoint import BEST, SavedPolicy
from vecgame.runs.curves import POSITION, curves_in
from vecgame.training.checkpointer import Checkpointer
from vecgame.training.evaluator import SMALL_STACK, Evaluator
from vecgame.training.logger import Logger
from vecgame.training.spec import RunSpec
from vecgame.training.stack import Stack

T = TypeVar("T")

_DRAWN_OF_MANY = 8  # a picture takes longer than a short run does


class Member:
    """The run at `place` in `stack`. It locks its folder at once, and `begin` sets up the rest."""

    stack: Stack
    place: int
    logger: Logger

    def __init__(self, spec: RunSpec, clock: Stopwatch, together: int) -> None:
        self.spec, self._clock, self._together = spec, clock, together
        self.checkpointer, self.is_open = Checkpointer(spec), True
        self.stopped_by: str | None = None  # what has asked the run to end within its budget
        self._evaluator: Evaluator | None = None
        self._is_solved = False  # whether its latest grade was exact
        self.graded_at, self._drawn_at = 0, -1  # in games

    def begin(
        self, learner: Learner, evaluator: Evaluator, drawing: ProcessPoolExecutor | None
    ) -> None:
        """Write the first checkpoint, and take up the curves."""
        for key, reason in learner.unused_settings().items():
            if key in self.spec.typed:
                warnings.warn(f"{key} has no effect here, because {reason}", stacklevel=1)
        if self.spec.config.objective:
            evaluator.require_estimates(learner)
        if self.spec.config.stop_at is not None:
            evaluator.warn_if_out_of_reach(self.spec.config.stop_at)
        checkpointer, self._threads = self.checkpointer, torch.get_num_threads()
        checkpointer.begin(learner, self.seconds)
        self.logger = Logger(checkpointer.folder, learner, checkpointer.config, drawing)
        self._evaluator, self._setup_seconds = evaluator, self._clock.age
        self._logged_at = learner.games, self.seconds
        grades = {row["step"]: row for row in self.logger.rows if "win_rate/seat_0" in row}
        self.graded_at = max(grades, default=0)
        best = checkpointer.policies.get(BEST)
        if best and self.metric and best.games in grades:  # format 3 may rank by another baseline
            checkpointer.policies[BEST] = best._replace(grade=grades[best.games][self.metric.name])
        if self.graded_at == learner.games:
            self._note_whether_goal_is_met()

    @property
    def evaluator(self) -> Evaluator:
        assert self._evaluator
        return self._evaluator

    @property
    def seconds(self) -> float:
        """The time of training, over all its starts."""
        return self._clock.seconds + (self.spec.saved.seconds if self.spec.saved else 0)

    @property
    def metric(self) -> Metric | None:
        """The metric that ranks the run."""
        return next((m for m in self.evaluator.metrics if m.name in self.logger.latest), None)

    @property
    def objective(self) -> float | None:
        """The latest value of that metric."""
        return self.logger.latest[self.metric.name] if self.metric else None

    def new_row(self, curves: dict[str, float]) -> dict[str, float]:
        """A row of metrics for the last update, with the speed since the one before."""
        games, seconds = self.stack.learner.games, self.seconds
        for name, value in curves.items():
            if not math.isfinite(value):
                raise VecgameError(
                    f"{name} is {value} after {games:,} games; try a lower learner.lr. "
                    "The last good checkpoint is kept."
                )
        speed = (games - self._logged_at[0]) / max(seconds - self._logged_at[1], 1e-9)
        row = {"step": games, "games": games, "seconds": round(seconds, 3)}
        row |= {name: value for name, value in curves.items() if name not in POSITION}
        row["speed/games_per_second"] = speed
        self.logger.latest |= row
        return row

    def log(self, row: dict[str, float]) -> None:
        self.logger.add_row(row, self.metric)
        self._logged_at = self.stack.learner.games, self.seconds

    def policy_to_grade(self, is_last: bool) -> Policy:
        """The policy, as a lookup if it can be one."""
        if is_last:
            self.evaluator.require_finite(self.stack.alone(self.place))
        policy, fresh = self.stack.policy(self.place), self.stack.learner.fresh_lookup(self.place)
        if fresh:
            return Lookup(self.stack.learner.setup.game, fresh.probabilities, source=policy)
        return self.evaluator.tabulated(policy)

    def grade(
        self, policy: Policy, exact: dict[str, float], sampled: dict[str, float], is_last: bool
    ) -> dict[str, float]:
        """A point for each curve of the policy's strength, given its two kinds of scores."""
        evaluator, learner = self.evaluator, self.stack.learner
        self._is_solved, scores = bool(exact), sampled | exact
        if learner.has_league_members and evaluator.grades_league_members(is_last):
            scores |= evaluator.league_scores(self.stack.alone(self.place))
        self.logger.latest |= scores
        if self.spec.config.objective and not self.metric:
            name = evaluator.metrics[0].name
            hint = suggestion(name, curves_in([self.logger.latest]))
            raise VecgameError(f"objective: this run has no curve {name}. {hint}")
        self.graded_at = learner.games
        self._note_whether_goal_is_met()
        is_due = is_last or self.stopped_by or evaluator.is_picture_due(learner)
        if is_due and learner.setup.runs <= SMALL_STACK:
            self.draw(policy)
        return scores

    def keep_generation(self) -> None:
        self.checkpointer.keep_generation(self._saved_policy())

    def keep_if_best(self) -> None:
        if self.metric:
            self.checkpointer.keep_if_best(self.metric, self._saved_policy(self.objective))

    def _saved_policy(self, grade: float | None = None) -> SavedPolicy:
        learner, state = self.stack.learner, self.stack.states("policy_state")[self.place]
        return SavedPolicy(learner.games, learner.updates, grade, state)

    def draw(self, graded: Policy | None = None) -> None:
        """Add the pictures of the policy that has just been `graded`, unless they are there."""
        games, solver = self.stack.learner.games, self.evaluator.solver
        if self._drawn_at == games:
            return
        learner, self._drawn_at = self.stack.alone(self.place), games
        if solver and self._is_solved:
            policy = graded or self.evaluator.tabulated(learner.policy())
            if sketch := solver.thumbnail(policy, f"{games:,} games"):
                self.logger.add_picture("strategy", games, sketch)
            if policy.gives_estimates and (exact := solver.policy_values(policy)):
                self.logger.add_picture("values", games, accuracy.sketch(policy, exact))
        for tag, own_sketch in learner.sketches().items():
            self.logger.add_picture(tag, games, own_sketch)

    def _note_whether_goal_is_met(self) -> None:
        metric, grade, goal = self.metric, self.objective, self.spec.config.stop_at
        if metric and grade is not None and goal is not None and metric.is_as_good(grade, goal):
            self.stopped_by = self.stopped_by or "stop_at"

    def should_stop_early(self) -> bool:
        """Whether something has asked the run to end within its budget."""
        limit = self.spec.config.max_seconds
        if limit is not None and self.seconds >= limit:
            self.stopped_by = self.stopped_by or "max_seconds"
        return bool(self.stopped_by)

    def stage_checkpoint(self) -> None:
        """The curves are written first, so that a checkpoint is never ahead of them."""
        self.logger.flush()
        self.checkpointer.stage(self.stack.learner, self.stack.states()[self.place], self.seconds)

    def finish(self) -> None:
        """End a run that has been graded and saved, and print its result."""
        learner, metric, solver = self.stack.alone(self.place), self.metric, self.evaluator.solver
        result, report = self._result(), dict(learner.closing_report())
        # A learner's curve may be an estimate, which it replaces by a better one at the end.
        own_objective, summary = report.pop("objective", None), report.pop("summary", "")
        if self.spec.config.objective and metric != learner.metric:
            own_objective = None
        objective = self.objective if own_objective is None else own_objective
        line = brief = f"{metric.name} {objective:.6f}" if metric else ""
        if isinstance(policy := learner.policy(), NetworkPolicy):
            result["acting"] = policy.acting
            line += f" for {policy.acting} play"
        if solver and solver.metric.name in result:
            result["assumes"] = solver.assumes
            if self.spec.solved_game != self.spec.game:
                result["assumes"] += ", although the game is played with real decks"
            line += f"; assumes {result['assumes']}" * (metric == solver.metric)
        if metric:
            result |= {"metric": asdict(metric), "objective": objective}
        if best := self.checkpointer.policies.get(BEST):
            grade = self._unbiased_grade(best, learner, own_objective)
            result["best"] = {"games": best.games, "objective": grade}
        if learner.games < learner.budget:
            result["stopped_by"] = self.stopped_by
            line = f"stopped by {self.stopped_by}; {line}".removesuffix("; ")
        self.logger.flush(waits=True)
        self.checkpointer.write_result("done", result | report)
        self.close()
        if self._together > 1:
            return print(f"{self.spec.name}: {learner.games:,} games, {brief}".removesuffix(", "))
        times = (
            f"{learner.games:,} games in {result['seconds']:.1f} s, after "
            f"{self._setup_seconds:.1f} s to set up and "
            f"{result['compile_seconds']:.1f} s to compile or load kernels"
        )
        print("\n".join(filter(None, [times, line, summary])))

    def _unbiased_grade(
        self, best: SavedPolicy, learner: Learner, own_objective: float | None
    ) -> float | None:
        """The best of many sampled grades is partly luck, so that policy is measured again.

        A learner that has reported its `own_objective` does that by its closing report.
        """
        is_exact = own_objective is None and not self.evaluator.ranked_against
        if best.games == learner.games or is_exact:
            return best.grade if own_objective is None else own_objective
        earlier = build_earlier_learner(self.checkpointer.config, learner.setup.engine, best)
        if own_objective is None:
            return self.evaluator.on_fresh_deals(earlier.policy(), learner.games)
        return float(earlier.closing_report()["objective"])

    def record_end(self, error: BaseException | None = None) -> None:
        """Record that the run has failed, or else that it was interrupted and can be resumed."""
        if self.spec.saved and not hasattr(self, "stack"):  # it has not changed its folder yet
            return
        result = self._result() if hasattr(self, "stack") else {"together": self._together}
        with suppress(OSError):  # a full disk must not hide the first cause
            if isinstance(error, Exception):
                self.checkpointer.write_result("failed", result | {"error": describe(error)})
            else:
                self.checkpointer.write_result("interrupted", result)

    def close(self) -> None:
        self.is_open = False
        self.checkpointer.close()

    def _result(self) -> dict[str, Any]:
        """What result.json holds however the run ends."""
        learner, solver, latest = self.stack.learner, self.evaluator.solver, self.logger.latest
        setup, exact = learner.setup, dict[str, float]()
        if solver and solver.metric.name in latest:
            exact[solver.metric.name] = latest[solver.metric.name]
            exact |= {key: x for key, x in latest.items() if key.startswith(accuracy.ERROR)}
            if isinstance(decks := getattr(self.spec.solved_game, "decks", None), int):
                exact["graded_decks"] = decks
        return {
            "setup_seconds": self._setup_seconds,
            "game": setup.game.id,
            "device": setup.device.type,
            "backend": setup.engine.backend,
            "ranks": setup.ranks,
            "threads": self._threads,
            "together": self._together,
            "games": learner.games,
            "seconds": self.seconds,
            **exact,
            "graded_games": self.graded_at or None,
            "compile_seconds": self._clock.compile_seconds,
            "grading_seconds": self.evaluator.seconds,
            "graphs": setup.graphs.enabled,
        }


class Members:
    """All runs of a `Trainer`. If they are several, one that fails is closed and the rest go on."""

    def __init__(self, clock: Stopwatch, together: int) -> None:
        self._clock, self._together = clock, together
        self._runs: list[Member] = []
        self.faults: dict[Path, Exception] = {}  # by the runs' folders

    @property
    def open(self) -> list[Member]:
        """The runs that are still training."""
        return [run for run in self._runs if run.is_open]

    def lock_folders(self, specs: Sequence[RunSpec]) -> None:
        """Add a member for each of these runs."""
        for spec in specs:
            with self._keeping_fault(spec):
                self._runs.append(Member(spec, self._clock, self._together))

    def move_into(self, stack: Stack) -> None:
        """Give the open runs their places, and forget the others so that their stack is freed."""
        self._runs = self.open
        for place, run in enumerate(self._runs):
            run.stack, run.place = stack, place

    def for_each(
        self, work: Callable[[Member], T], runs: Iterable[Member] | None = None
    ) -> dict[Member, T]:
        """Do `work` for each of these runs, by default all, that is still open."""
        results = {}
        for run in self._runs if runs is None else runs:
            try:
                if run.is_open:
                    results[run] = work(run)
            except Exception as error:
                with self._keeping_fault(run.spec):
                    raise
                run.record_end(error)
                run.close()
        return results

    @contextmanager
    def _keeping_fault(self, spec: RunSpec) -> Iterator[None]:
        try:
            with as_vecgame_errors():
                yield
        except Exception as error:
            if self._together == 1:
                raise
            self.faults[spec.name] = error

    def grade(self, runs: Sequence[Member], is_last: bool) -> dict[Member, dict[str, float]]:
        """Each run's scores. A GPU grades several of their policies at once."""
        at_once = runs[0].evaluator.at_once if runs else 1
        scores: dict[Member, dict[str, float]] = {}
        for start in range(0, len(runs), at_once):
            scores |= self._grade_together(runs[start : start + at_once], is_last)
        return scores

    def _grade_together(
        self, runs: Sequence[Member], is_last: bool
    ) -> dict[Member, dict[str, float]]:
        evaluator, began = runs[0].evaluator, self._clock.seconds
        policies = self.for_each(lambda run: run.policy_to_grade(is_last), runs)
        exact = self._score_together(evaluator.exact_scores, policies)
        if any(exact.values()):
            evaluator.seconds += self._clock.seconds - began
        games = runs[0].stack.learner.games if is_last else 0
        sampled = self._score_together(lambda some: evaluator.sample_scores(some, games), policies)
        return self.for_each(
            lambda run: run.grade(policies[run], exact[run], sampled[run], is_last), runs
        )

    def _score_together(
        self, score: Callable[[list[Policy]], list[T]], policies: dict[Member, Policy]
    ) -> dict[Member, T]:
        """After a fault each is scored alone, so that the fault ends only its own run."""
        runs = [run for run in policies if run.is_open]
        if len(runs) > 1:
            with suppress(Exception):
                return dict(zip(runs, score([policies[run] for run in runs]), strict=True))
        return self.for_each(lambda run: score([policies[run]])[0], runs)

    def draw(self, runs: Sequence[Member]) -> None:
        """Give these runs their last pictures, or the best of them if they are many."""
        if len(runs) > SMALL_STACK and (metric := runs[0].metric):
            ranked = sorted(runs, key=lambda run: run.objective or 0)
            runs = (ranked if metric.lower_is_better else ranked[::-1])[:_DRAWN_OF_MANY]
        self.for_each(Member.draw, runs)

    def record_ends(self, error: BaseException | None = None) -> None:
        for run in self.open:
            run.record_end(error)

    def close(self) -> None:
        for run in self.open:
            run.close()
