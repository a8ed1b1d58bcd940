"""Joins the rules of hold'em to their narrator and their baselines."""

from dataclasses import dataclass

from vecgame.games.holdem.narrator import HoldemNarrator
from vecgame.games.holdem.rules import HoldemRules


@dataclass(frozen=True)
class Holdem(HoldemRules):
    """No-limit Texas hold'em. Rewards are in big blinds; docs/games.md has the rules."""

    baselines = ("tight", "random")
    default_learner = "mirror_holdem"

    def make_narrator(self) -> HoldemNarrator:
        return HoldemNarrator(self)
