"""Joins the rules of blackjack to their solver, their narrator and their baselines."""

from dataclasses import dataclass

from torch import Tensor

from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.blackjack.narrator import BlackjackNarrator
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.blackjack.transitions.shortcut import Transitions, transitions


@dataclass(frozen=True)
class Blackjack(BlackjackRules):
    """One player against the dealer. Rewards are in initial bets; docs/games.md has the rules."""

    baselines = ("random", "threshold:17")
    default_policy = "basic"

    def make_shortcut(self, lookup: Tensor) -> Transitions | None:
        """See `HasShortcut`. A subclass may have rules that the table would not follow."""
        return transitions(self, lookup) if type(self) is Blackjack else None

    def make_solver(self) -> BlackjackSolver:
        return BlackjackSolver(self)

    def make_narrator(self) -> BlackjackNarrator:
        return BlackjackNarrator(self)
