"""Decides when a run is graded and drawn, and knows the metric that ranks it."""

import math
import warnings

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.grading.solver import Metric, Solver
from vecgame.models import Learner, NetworkPolicy
from vecgame.policy import Lookup, Policy
from vecgame.runs.curves import against
from vecgame.training.clock import Stopwatch, has_passed_a_mark
from vecgame.training.evaluator import Evaluator
from vecgame.training.logs import Logs
from vecgame.training.sample_games import is_large, strongest_first

_PICTURES = 4
_SMALL_GROUP = 16  # a larger one gets fewer grades, which would take as long as its training
_RANKING_SHARE = 50  # for so many games of training, one more is played to rank the run
_SPACING = 0.4  # grades are evenly spaced in this power of the games, as most changes come early
_EARLIEST_SHARE = 1 / 256  # of the default budget: where a longer run has its first grade
_GRADED = "win_rate/seat_0"  # a curve that every grade adds to


def ranking_metrics(
    learner: Learner | type[Learner], has_opponents: bool, solver: Solver | None, game: Game
) -> list[Metric]:
    """The learner's choice, opponents, the exact grade, baselines. The first with a curve ranks."""
    opponents, exact = against("opponents") if has_opponents else None, solver and solver.metric
    baselines = map(against, strongest_first(game.baselines))
    return [each for each in (learner.metric, opponents, exact, *baselines) if each]


class Grader:
    """Says when a grade is due, and works it out.

    `grades` is that key of the config. In a group, `together` runs wait for each grade and picture.
    """

    def __init__(
        self,
        learner: Learner,
        evaluator: Evaluator,
        grades: int | None,
        logs: Logs,
        clock: Stopwatch,
        together: int,
    ) -> None:
        self._learner, self._evaluator, self._logs, self._clock = learner, evaluator, logs, clock
        self._game, self._engine = learner.setup.game, learner.setup.engine
        self._grades, self._may_wait = grades or self._usual_grades(together), not grades
        self._pictures = 1 if together > 1 else min(_PICTURES, max(self._grades // 4, 1))
        self.solver, self.solved_game = evaluator.solver, evaluator.solved_game
        self._solved_policy: Policy | None = None  # of the latest grade, if that was exact
        self._drawn_at = -1
        self.graded_at = logs.last_step_with(_GRADED)  # in games
        self.seconds = 0.0  # spent on exact grades

    def is_due(self) -> bool:
        """A large budget has its first marks late, so it is also graded as its games double."""
        learner = self._learner
        is_long = self._may_wait and learner.budget > learner.default_games
        doubled = max(2 * self.graded_at, _EARLIEST_SHARE * learner.default_games)
        has_doubled = is_long and learner.games >= doubled
        return has_doubled or has_passed_a_mark(learner, self._grades, self.graded_at, _SPACING)

    def policy_if_due(self) -> Policy | None:
        """The policy, if a grade is due. Unless `grades` is set, that waits for a fresh lookup."""
        learner = self._learner
        if not self.is_due():
            return None
        if learner.keeps_lookup and learner.games < learner.budget:
            lookup = learner.fresh_lookup()
            if lookup or self._may_wait:
                return lookup
        return learner.policy()

    def grade(
        self, policy: Policy, is_last: bool = False, exact_scores: dict[str, float] | None = None
    ) -> dict[str, float]:
        """A point for each curve of the policy's strength. Some grades also draw its pictures."""
        learner, began = self._learner, self._clock.seconds
        is_last = is_last or learner.games >= learner.budget
        for player in (learner.policy(), *learner.league_members().values()) if is_last else ():
            self._require_finite(player)
        grades_members = is_last or not (self._may_wait and is_large(self._engine))
        members = self._member_grades() if grades_members else {}
        policy = self._evaluator.tabulated(policy)
        if exact := exact_scores or self._evaluator.exact_scores(policy):
            self.seconds += self._clock.seconds - began
        self._solved_policy = policy if exact else None
        if is_last or has_passed_a_mark(learner, self._pictures, self.graded_at, _SPACING):
            self.draw()
        self.graded_at = learner.games
        # A last, sampled result that ranks the run deserves more games than a point on a curve.
        ranking_games = learner.games // _RANKING_SHARE if self.is_sampled and is_last else 0
        return self._evaluator.sample_games.scores(policy, ranking_games) | exact | members

    @property
    def is_sampled(self) -> bool:
        """Whether sample games rank the run."""
        learner = self._learner
        return not learner.metric and bool(learner.setup.opponents or not self.solver)

    def on_fresh_deals(self, policy: Policy) -> float:
        """The sampled metric of a policy, on other deals than those of the curves."""
        policy, games = self._evaluator.tabulated(policy), self._learner.games // _RANKING_SHARE
        return self._evaluator.sample_games.fresh_score(policy, games)

    def _require_finite(self, policy: Policy) -> None:
        """No loss follows the last update to show that it diverged, and greedy play hides NaN."""
        if not isinstance(policy, NetworkPolicy):
            return
        tables = self._learner.setup.first_games(self._engine.numbers(0, 64))
        state = self._engine.look(tables.words)
        values, _ = policy.values(tables.view(state.observation, state.legal))
        numbers = values.where(state.legal, 0), *policy.network.parameters()
        if not all(each.square().isfinite().all() for each in numbers):
            raise VecgameError(
                f"the network's values are NaN or overflow after {self._learner.games:,} games; "
                "try a lower learner.lr. The last good checkpoint is kept."
            )

    def draw(self) -> None:
        """Add the pictures of the policy that has just been graded, unless they are there."""
        learner, policy = self._learner, self._solved_policy
        if self._drawn_at == learner.games:
            return
        self._drawn_at = learner.games
        if isinstance(policy, Lookup):
            policy = Lookup(self._game, policy.probabilities, source=learner.policy())
        title = f"{learner.games:,} games"
        if self.solver and policy and (sketch := self.solver.sketch(policy, title)):
            self._logs.add_picture("strategy", sketch)
        for tag, own_sketch in learner.sketches().items():
            self._logs.add_picture(tag, own_sketch)

    @property
    def metric(self) -> Metric | None:
        """What ranks the run."""
        has_opponents = bool(self._learner.setup.opponents)
        metrics = ranking_metrics(self._learner, has_opponents, self.solver, self._game)
        return next((each for each in metrics if each.name in self._logs.latest), None)

    def latest_exact_grade(self) -> dict[str, float]:
        """By its name; empty if there is none."""
        name = self.solver.metric.name if self.solver else ""
        return {name: self._logs.latest[name]} if name in self._logs.latest else {}

    @property
    def objective(self) -> float | None:
        """The latest value of the run's metric."""
        return self._logs.latest[self.metric.name] if self.metric else None

    def as_text(self) -> str:
        """The run's metric and its latest value."""
        return f"{self.metric.name} {self.objective:.6f}" if self.metric else ""

    def warn_if_out_of_reach(self, goal: float) -> None:
        """Say so if the curve of the exact grade can never fall to `goal`."""
        is_ranked_exactly = not (self._learner.metric or self._learner.setup.opponents)
        if not (is_ranked_exactly and self.solver and self.solver.metric.floor == 0):
            return
        if (error := self.solver.grade_error) > goal:
            limit = f"{error:g}, the error of its solver" if error else "0, which is perfect play"
            text = f"stop_at={goal:g} cannot be met: this game's curve stops at {limit}"
            warnings.warn(text, stacklevel=2)

    def _usual_grades(self, together: int) -> int:
        """At how many points a grade falls due. A longer run than the default one gets more."""
        learner = self._learner
        if not is_large(self._engine):
            usual = 36
        elif learner.keeps_lookup:  # grades wait for its lookups, and early ones merge
            usual = 26 if together <= _SMALL_GROUP else 13
        else:  # each grade has to ask the policy itself, which takes long
            usual = 6
        return min(max(round(usual * math.sqrt(learner.budget / learner.default_games)), 3), 100)

    def _member_grades(self) -> dict[str, float]:
        """The exact grade of each member of a league."""
        if not self.solver:
            return {}
        metric, grades = self.solver.metric.name, {}
        for name, member in self._learner.league_members().items():
            if scores := self._evaluator.exact_scores(self._evaluator.tabulated(member)):
                grades[f"league/{name}/{metric}"] = scores[metric]
        return grades
