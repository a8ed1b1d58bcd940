"""Fixed policies to measure others against."""

from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.policy import Policy, View, certainly


class Random(Policy):
    """Any legal action, each as likely as the next."""

    def __call__(self, view: View) -> Tensor:
        return view.legal / view.legal.sum(1, keepdim=True)


class Threshold(Policy):
    """Hits below `total`, and otherwise takes the first action, which is to stand."""

    def __init__(self, game: Game, total: int) -> None:
        if not self.plays(game):
            raise VecgameError(f"a threshold policy cannot play {game.name}")
        self.total, self.made_for = total, game
        self._field, self._hit = game.fields.index("total"), game.actions.index("hit")

    @staticmethod
    def plays(game: Game) -> bool:
        """Whether `game` has a total to hit on."""
        return "total" in game.fields and "hit" in game.actions[1:]

    def __call__(self, view: View) -> Tensor:
        hits = (view.observation[:, self._field] < self.total) & view.legal[:, self._hit]
        return certainly(hits * self._hit, view)
