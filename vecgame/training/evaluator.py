"""Measures policies in training: exactly where there is a solver, and in sample games."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from statistics import fmean
from typing import Any

from vecgame.arena import Match, play_together
from vecgame.checks import VecgameError, suggestion
from vecgame.core import Game
from vecgame.engines.devices import sync_is_slow
from vecgame.grading.accuracy import ERROR
from vecgame.grading.exact import checked_figures, find_solver
from vecgame.grading.solver import NASH_CONV, REGRET, Metric, Solver
from vecgame.models import Learner, NetworkPolicy, Random, Setup
from vecgame.models.networks.precision import training_in
from vecgame.policy import Lookup, Policy, UnrepeatableError, fits_a_lookup, require_fit, tabulate
from vecgame.runs.curves import against
from vecgame.runs.names import load_policy
from vecgame.runs.objective import objective_metric
from vecgame.teams import Policies
from vecgame.training.spec import RunSpec

_SEED, _FRESH_SEED = 2**62, 2**62 + 1  # of the sample games
_GAMES, _GAMES_IF_LARGE, _MOST_RANKING_GAMES = 30_000, 12_000, 1_000_000
_RANKING_SHARE = 50  # for so many games of training, one more is played to rank the run
_LARGE_LOOKUP = 1 << 17
# A larger stack gets fewer grades and pictures, which would take as long as its training.
SMALL_STACK = 16
_GRADED_TOGETHER = 8  # on a GPU, enough that launching a solver's operations takes little time
_PICTURES = 4
_SPACING = 0.4  # grades are evenly spaced in this power of the games, as most changes come early
_EARLIEST_SHARE = 1 / 256  # of the default budget: where a longer run has its first grade


def is_due(learner: Learner, times: int, since: int, power: float = 1) -> bool:
    """Whether something that is done so many `times` in the budget is due, after `since` games.

    Its points are evenly spaced in this power of the games, and the last is the end. They do not
    depend on the clock, so a resumed run has the curves of an unbroken one.
    """
    before, now = (min(games / learner.budget, 1) ** power for games in (since, learner.games))
    return int(times * now) > int(times * before)


def ranking_metrics(spec: RunSpec) -> list[Metric]:
    """The `objective`, or else the learner's choice, opponents, the exact grade and the baselines.

    The first that has a curve ranks the run.
    """
    solver, baselines = find_solver(spec.solved_game), _strongest_first(spec.game)
    opponents = None if spec.config.opponents is None else against("opponents")
    metrics = (
        spec.learner_class.metric,
        opponents,
        solver and solver.metric,
        *map(against, baselines),
    )
    usual = [each for each in metrics if each]
    if spec.config.objective is None:
        return usual
    errors = [ERROR + name for name in (*spec.game.actions, "win") if solver]
    graded = [*(each.name for each in usual), *errors]
    chosen = objective_metric(spec.config.objective, usual)
    is_a_grade = chosen in (NASH_CONV, REGRET) or chosen.name.startswith((ERROR, "baseline/"))
    if is_a_grade and chosen.name not in graded:
        hint = suggestion(chosen.name, graded)
        raise VecgameError(f"objective: {spec.game.name} has no curve {chosen.name}. {hint}")
    return [chosen]


def _strongest_first(game: Game) -> list[str]:
    """A game lists its baselines in that order, except for `random`, which any policy beats."""
    if isinstance(game.baselines, str):
        raise VecgameError("a game's `baselines` must be a tuple of names")
    return sorted(game.baselines, key=lambda name: name == "random")


class Evaluator:
    """Says when the runs of a stack are to be graded, and grades them.

    `spec` is any of the `runs`. Its methods take the policies of up to `at_once` of them.
    """

    def __init__(self, spec: RunSpec, setup: Setup, runs: int = 1) -> None:
        self._setup, self._game, self._grades = setup, setup.game, spec.config.grades
        self._spec = spec
        solver, self.metrics = find_solver(spec.solved_game), ranking_metrics(spec)
        self.solver = solver and solver.for_curves()
        # Whether asking a policy about every observation takes long, or cannot be done.
        self._is_large = not 0 < setup.game.table_size < _LARGE_LOOKUP
        self.graded_at, self.seconds = 0, 0.0  # the games at the last grade; the time of exact ones

        # The first players are the policies to grade. The others are tabulated only once.
        self.at_once = min(runs, _GRADED_TOGETHER) if sync_is_slow(setup.device) else 1
        names, pool = _strongest_first(setup.game), setup.opponents
        baselines = [load_policy(name, setup.game, setup.device) for name in names]
        self._team = Policies(setup.engine, [*[Random()] * self.at_once, *pool, *baselines])
        first = self.at_once + len(pool)  # of the baselines
        self._rivals = {"opponents": range(self.at_once, first)} if pool else {}
        self._rivals |= {name: range(n, n + 1) for n, name in enumerate(names, first)}
        # The rivals whose sample games rank the runs, if any do.
        objective = self.metrics[0].name if self.metrics else ""
        self.ranked_against = next((n for n in self._rivals if against(n).name == objective), None)

    def is_grade_due(self, learner: Learner) -> bool:
        """Unless `grades` is set, a grade waits for the learner's next lookup, to reuse that."""
        if self._spec.is_at_rung(learner.games, learner.budget):
            return True
        # A large game's grades take long, so one at a rung stands in for those shortly before it.
        can_skip = self._is_large and not self._grades and self._spec.config.stop_at is None
        if can_skip and self._spec.is_at_rung(2 * learner.games, learner.budget):
            return False
        gap = self.solver.games_between_grades() if self.solver and not self._grades else 0
        if gap and min(learner.games - self.graded_at, learner.budget - learner.games) < gap:
            return learner.games >= learner.budget
        # A large budget has its first points late, so it is also graded as its games double.
        is_long = not self._grades and learner.budget > learner.default_games
        doubled = max(2 * self.graded_at, _EARLIEST_SHARE * learner.default_games)
        has_doubled = is_long and learner.games >= doubled
        if not (has_doubled or is_due(learner, self._count(learner), self.graded_at, _SPACING)):
            return False
        waits = not self._grades and learner.keeps_lookup and learner.games < learner.budget
        return not waits or learner.has_fresh_lookup()

    def is_picture_due(self, learner: Learner) -> bool:
        pictures = 1 if learner.setup.shape else min(_PICTURES, max(self._count(learner) // 4, 1))
        return is_due(learner, pictures, self.graded_at, _SPACING)

    def _count(self, learner: Learner) -> int:
        """At how many points a grade falls due. A longer run than the default one gets more."""
        if not self._is_large:
            usual = 36
        elif learner.keeps_lookup:  # grades wait for its lookups, and early ones merge
            usual = 20 if learner.setup.runs <= SMALL_STACK else 13
        else:  # each grade has to ask the policy itself, which takes long
            usual = 6
        scaled = round(usual * math.sqrt(learner.budget / learner.default_games))
        return self._grades or min(max(scaled, 3), 100)

    def tabulated(self, policy: Policy) -> Policy:
        """`policy` as a lookup on the device if it can be one, so that it is asked only once."""
        require_fit(policy, self._game)
        if fits_a_lookup(policy, self._game) and not isinstance(policy, Lookup):
            with suppress(UnrepeatableError):  # the sample games will warn of it
                p = tabulate(policy, self._game, self._setup.device)
                return Lookup(self._game, p, source=policy)
        return policy

    def exact_scores(self, policies: Sequence[Policy]) -> list[dict[str, float]]:
        """For each, the solver's grade, its errors and each seat's value, if it can be solved."""
        if (solver := self.solver) and not any(policy.plans for policy in policies):
            with suppress(UnrepeatableError), training_in("fp32"):  # which may take fused kernels
                return [self._curves_of(solver, grade) for grade in solver.grade_together(policies)]
        return [{} for _ in policies]

    def _curves_of(self, solver: Solver, grade: Any) -> dict[str, float]:
        """The grade never falls below the solver's own error."""
        figures, name = checked_figures(solver, self._game, grade), solver.metric.name
        errors = {key: x for key, x in figures.items() if key.startswith(ERROR)}
        values = {f"value/seat_{seat}": float(x) for seat, x in enumerate(figures["value"])}
        return {
            name: max(float(figures[name]), solver.grade_error or -math.inf),
            **errors,
            **values,
        }

    def grades_league_members(self, is_last: bool) -> bool:
        return bool(self.solver and (is_last or self._grades or not self._is_large))

    def league_scores(self, learner: Learner) -> dict[str, float]:
        """The exact grade of each member of a league."""
        name, members = self.solver.metric.name if self.solver else "", learner.league_members()
        grades = {
            key: self.exact_scores([self.tabulated(each)])[0] for key, each in members.items()
        }
        return {f"league/{key}/{name}": scores[name] for key, scores in grades.items() if scores}

    def sample_scores(
        self, policies: Sequence[Policy], games_trained: int = 0
    ) -> list[dict[str, float]]:
        """For each, every seat's results in self-play, and what it earns above the baselines.

        With several seats that is its mean reward against them. With one, it is its mean reward
        less theirs on the same deals. A last result that ranks the run deserves more games than a
        point on a curve, so it grows with `games_trained`.
        """
        players = range(len(policies))
        for player in players:
            self._team.replace(player, policies[player])
        scores: list[dict[str, float]] = [{} for _ in players]
        for own, match in zip(scores, self._play([(n, n) for n in players]), strict=True):
            for seat, score in enumerate(match.seats):
                own |= {f"value/seat_{seat}": score.mean, f"win_rate/seat_{seat}": score.win_rate}
        for name, rivals in self._rivals.items():
            ranks = name == self.ranked_against
            leads = self._leads(players, rivals, games_trained * ranks, _SEED)
            for own, lead in zip(scores, leads, strict=True):
                own[against(name).name] = lead
        return scores

    def on_fresh_deals(self, policy: Policy, games_trained: int) -> float:
        """The sampled metric of a policy, on other deals than those of the curves."""
        self._team.replace(0, self.tabulated(policy))
        rivals = self._rivals[str(self.ranked_against)]
        return self._leads(range(1), rivals, games_trained, _FRESH_SEED)[0]

    def _leads(self, players: range, rivals: range, games_trained: int, seed: int) -> list[float]:
        games = min(games_trained // _RANKING_SHARE, _MOST_RANKING_GAMES) // len(rivals)
        if self._game.seats > 1:
            means = [each.mean for each in self._play([*product(players, rivals)], games, seed)]
            return [fmean(means[n * len(rivals) :][: len(rivals)]) for n in players]
        means = [
            each.mean for each in self._play([(n, n) for n in (*players, *rivals)], games, seed)
        ]
        return [means[n] - fmean(means[len(players) :]) for n in players]

    def _play(self, pairs: list[tuple[int, int]], games: int = 0, seed: int = _SEED) -> list[Match]:
        """A match for each pair of a player and the one who has all other seats."""
        seatings = [[player] + [other] * (self._game.seats - 1) for player, other in pairs]
        games = max(games, _GAMES_IF_LARGE if self._is_large else _GAMES)
        return play_together(self._setup.engine, self._team, seatings, games, seed)

    def require_finite(self, learner: Learner) -> None:
        """No loss follows the last update to show that it diverged, and greedy play hides NaN."""
        tables = self._setup.first_games(self._setup.engine.numbers(0, 64))
        state = self._setup.engine.look(tables.words)
        for policy in (learner.policy(), *learner.league_members().values()):
            if isinstance(policy, NetworkPolicy):
                values, _ = policy.values(tables.view(state.observation, state.legal))
                numbers = values.where(state.legal, 0), *policy.network.parameters()
                if not all(each.square().isfinite().all() for each in numbers):
                    raise VecgameError(
                        f"the network's values are NaN or overflow after {learner.games:,} games; "
                        "try a lower learner.lr. The last good checkpoint is kept."
                    )

    def require_estimates(self, learner: Learner) -> None:
        """Refuse an error as the objective, if the learner has no values that could have one."""
        name = self.metrics[0].name
        if name.startswith(ERROR) and not learner.policy().gives_estimates:
            raise VecgameError(
                f"objective: {type(learner).__name__} has no curve {name}, since its policy "
                "estimates no values"
            )

    def warn_if_out_of_reach(self, goal: float) -> None:
        """Say so if the curve of the exact grade can never fall to `goal`."""
        solver = self.solver
        is_exact = solver and self.metrics[0] == solver.metric and solver.metric.floor == 0
        if solver and is_exact and (error := solver.grade_error) > goal:
            limit = f"{error:g}, the error of its solver" if error else "0, which is perfect play"
            text = f"stop_at={goal:g} cannot be met: this game's curve stops at {limit}"
            warnings.warn(text, stacklevel=2)
