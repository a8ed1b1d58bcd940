"""Measures policies in training: exactly where there is a solver, and in sample games."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vecgame.core import Game
from vecgame.grading.exact import checked_figures, find_solver
from vecgame.models import Setup
from vecgame.policy import Lookup, Policy, UnrepeatableError, fits_a_lookup, require_fit, tabulate
from vecgame.training.sample_games import SampleGames


class Evaluator:
    """It asks the solver of `solved_game`. The runs of a group share one evaluator."""

    def __init__(self, setup: Setup, solved_game: Game) -> None:
        self._game, self._device = setup.game, setup.device
        self.sample_games = SampleGames(setup.engine, setup.opponents)
        solver = find_solver(solved_game)
        self.solver, self.solved_game = solver and solver.for_curves(), solved_game

    def tabulated(self, policy: Policy) -> Policy:
        """`policy` as a lookup on the device if it can be one, so that it is asked only once."""
        require_fit(policy, self._game)
        if fits_a_lookup(policy, self._game):
            with suppress(UnrepeatableError):  # the sample games will warn of it
                return Lookup(self._game, tabulate(policy, self._game, self._device))
        return policy

    def exact_scores(self, policy: Policy) -> dict[str, float]:
        """The solver's grade, and each seat's value; nothing if the policy cannot be solved."""
        if self.solver and not policy.plans:
            with suppress(UnrepeatableError):
                return self._scores(self.solver.grade(policy))
        return {}

    def exact_scores_together(self, lookups: Sequence[Policy]) -> list[dict[str, float]]:
        """The same for several tabulated policies."""
        if not self.solver:
            return [{} for _ in lookups]
        return [*map(self._scores, self.solver.grade_together(lookups))]

    def _scores(self, found: dict[str, Any]) -> dict[str, float]:
        assert self.solver
        figures, name = checked_figures(self.solver, self._game, found), self.solver.metric.name
        grade, error = float(figures[name]), self.solver.grade_error
        values = {f"value/seat_{seat}": float(each) for seat, each in enumerate(figures["value"])}
        return {name: max(grade, error) if error else grade, **values}
