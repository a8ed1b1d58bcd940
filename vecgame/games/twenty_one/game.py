"""Joins the rules of twenty-one to their solver, their narrator and their baselines."""

from dataclasses import dataclass

from vecgame.games.twenty_one.analysis.solver import TwentyOneSolver
from vecgame.games.twenty_one.narrator import TwentyOneNarrator
from vecgame.games.twenty_one.rules import TwentyOneRules


@dataclass(frozen=True)
class TwentyOne(TwentyOneRules):
    """Seats draw in turn with all cards face up, and the best total of 21 or less wins."""

    baselines = ("random", "threshold:17")

    def make_solver(self) -> TwentyOneSolver | None:
        return TwentyOneSolver(self) if self.table_size else None

    def make_narrator(self) -> TwentyOneNarrator:
        return TwentyOneNarrator(self)
