"""Joins the rules of blackjack to their solver, their narrator and their baselines."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from vecgame.core import Game
from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.blackjack.narrator import BlackjackNarrator
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.blackjack.transitions.shortcut import Transitions, transitions

# Between them these switch every rule on and off. The second one's shoe can run out.
_VARIANTS: tuple[dict[str, Any], ...] = (
    {},
    {
        "decks": 1,
        "cut_card": 52,
        "hit_soft17": True,
        "max_split_hands": 8,
        "resplit_aces": True,
        "hit_split_aces": True,
        "late_surrender": True,
        "blackjack_payout": 1.2,
    },
    {
        "decks": 8,
        "dealer_peek": False,
        "double_on": "9-11",
        "double_after_split": False,
        "original_bets_only": True,
        "early_surrender": "any",
    },
    {"early_surrender": "ten", "double_split_aces": True, "shoe": (24, *[6] * 8, 48)},
    {
        "double_on": "none",
        "max_split_hands": 1,
        "naturals": "gymnasium",
        "sab": False,
        "natural": True,
    },
    {
        "decks": 0,
        "double_on": "10-11",
        "naturals": "none",
        "player_21_wins": True,
        "dealer_shows": "total",
    },
)


@dataclass(frozen=True)
class Blackjack(BlackjackRules):
    """One player against the dealer. Rewards are in initial bets; docs/games.md has the rules."""

    baselines = ("random", "threshold:17")
    default_policy = "basic"

    def variants(self) -> tuple[Game, ...]:
        return tuple(Blackjack(**rules) for rules in _VARIANTS)

    def make_shortcut(self, lookup: Tensor) -> Transitions | None:
        """See `HasShortcut`. A subclass may have rules that the table would not follow."""
        return transitions(self, lookup) if type(self) is Blackjack else None

    def make_solver(self) -> BlackjackSolver:
        return BlackjackSolver(self)

    def make_narrator(self) -> BlackjackNarrator:
        return BlackjackNarrator(self)
