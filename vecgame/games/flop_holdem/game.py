"""Joins the rules of flop hold'em to their solver, their narrator and their baselines."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from vecgame.games.flop_holdem import kernel as k
from vecgame.games.flop_holdem.rules import FlopHoldemRules
from vecgame.games.flop_holdem.solver import FlopHoldemSolver
from vecgame.games.holdem.hands import card_name
from vecgame.games.packing import byte
from vecgame.games.small_poker.kernel import BOARD, CALL, RAISE
from vecgame.games.small_poker.narrator import LimitPokerNarrator
from vecgame.policy import Policy, View, one_hot


class Always(Policy):
    """Takes one action wherever that is legal, and otherwise calls."""

    is_thread_safe = True

    def __init__(self, action: int) -> None:
        self.action = action

    def __call__(self, view: View) -> Tensor:
        return one_hot(CALL + (self.action - CALL) * view.legal[:, self.action], view)


class FlopHoldemNarrator(LimitPokerNarrator):
    kernel = k

    def cards(self, s: Any, word: int) -> str:
        cards = [byte(s[word], index) for index in range(3 if word == BOARD else 2)]
        return " ".join(map(card_name, sorted(cards, reverse=True)))


@dataclass(frozen=True)
class FlopHoldem(FlopHoldemRules):
    """Heads-up limit hold'em that ends after the flop. Rewards are in big blinds."""

    baselines = ("call", "random")
    default_learner = "mirror_flop"

    def make_policies(self) -> dict[str, Policy]:
        return {"call": Always(CALL), "raise": Always(RAISE)}

    def make_solver(self) -> FlopHoldemSolver:
        return FlopHoldemSolver(self)

    def make_narrator(self) -> FlopHoldemNarrator:
        return FlopHoldemNarrator(self)
