"""Adds a picture and a strategy file to the solver that every small game has."""

import csv
from functools import cached_property, partial
from pathlib import Path

from vecgame.checks import naming
from vecgame.engines.devices import CPU
from vecgame.engines.listing import listing
from vecgame.games.small_poker.notation import info_states
from vecgame.games.small_poker.picture import Cell, Mix, draw, draw_thumbnail
from vecgame.games.small_poker.rules import SmallPokerRules
from vecgame.grading.solver import Sketch
from vecgame.grading.tree_solver import TreeSolver
from vecgame.policy import Policy, answers


class SmallPokerSolver(TreeSolver):
    """Its lists have an entry for each row of `game.observations()`."""

    def __init__(self, game: SmallPokerRules) -> None:
        super().__init__(game)
        self._states, self._views = info_states(game), listing(game, CPU).views
        self._rows = self.tree.rows_of(self._views)

    def sketch(self, policy: Policy, title: str) -> Sketch:
        losses = self.losses(policy)[self._rows].tolist()
        cells = map(Cell, self._states, self._mixes(policy), self._equilibrium, losses)
        return partial(draw, title, list(cells))

    def thumbnail(self, policy: Policy, title: str) -> Sketch:
        losses = self.losses(policy)[self._rows].tolist()
        return partial(draw_thumbnail, title, self._states, self._mixes(policy), losses)

    def export(self, policy: Policy, folder: Path) -> Path:
        path, mixes = folder / "strategy.csv", self._mixes(policy)
        with naming(path), path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["card", "board", "history", *self.game.actions])
            for state, mix in zip(self._states, mixes, strict=True):
                writer.writerow([*state, *(f"{chance:.12g}" for chance in mix.probabilities)])
        return path

    def _mixes(self, policy: Policy) -> list[Mix]:
        p, is_reached = answers(policy, self._views).double(), ~self.avoids(policy)[self._rows]
        return list(map(Mix, (p / p.sum(1, keepdim=True)).tolist(), is_reached.tolist()))

    @cached_property
    def _equilibrium(self) -> list[Mix]:
        return self._mixes(self.policies()["optimal"])
