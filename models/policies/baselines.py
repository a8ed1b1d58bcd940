"""Fixed policies to measure others against."""

from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.games.blackjack import Blackjack
from vecgame.games.twenty_one import TwentyOne
from vecgame.policy import Policy, View, certainly


class Random(Policy):
    """Any legal action, each as likely as the next."""

    def __call__(self, view: View) -> Tensor:
        return view.legal / view.legal.sum(1, keepdim=True)


class Threshold(Policy):
    """Hits below `total`, and otherwise stands."""

    def __init__(self, game: Game, total: int) -> None:
        if not self.plays(game):
            raise VecgameError(f"a threshold policy cannot play {game.name}")
        self._field, self._total = int(isinstance(game, TwentyOne)), total
        self._made_for = game

    @staticmethod
    def plays(game: Game) -> bool:
        """Whether `game` has totals to hit on."""
        return isinstance(game, Blackjack | TwentyOne)

    def __call__(self, view: View) -> Tensor:
        return certainly((view.observation[:, self._field] < self._total) & view.legal[:, 1], view)
