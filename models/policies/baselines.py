"""Fixed policies to measure others against.

Where a game lists its observations, a kernel plays them from a lookup like any other policy.
"""

import math
from functools import cache

import torch
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game, Row, allows
from vecgame.engines.drivers import sampled_among_legal
from vecgame.engines.observing import Choose, observing
from vecgame.policy import Policy, Program, View, one_hot
from vecgame.teams import thresholds

_ABOVE_ANY_FIELD = 1 << 15  # an observation is int16


class Random(Policy):
    """Chooses uniformly among the legal actions."""

    def __call__(self, view: View) -> Tensor:
        return view.legal / view.legal.sum(-1, keepdim=True)

    def kernel_program(self, game: Game, device: torch.device) -> Program | None:
        if game.table_size or type(self) is not Random:  # a subclass may play otherwise
            return None
        masks = torch.ones((len(game.actions),) * 2, dtype=torch.bool).tril()  # 1, 2, ... choices
        by_choices = thresholds(self(View(masks, masks)))
        return Program(sampled_among_legal, by_choices[None].to(device))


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
        return one_hot(hits * self._hit, view)

    def kernel_program(self, game: Game, device: torch.device) -> Program | None:
        if game.table_size or type(self) is not Threshold:
            return None
        decider = observing(_hits_below(self._field, self._hit), len(game.observation_sizes))
        total = math.ceil(min(self.total, _ABOVE_ANY_FIELD))
        return Program(decider, torch.tensor([[total]], device=device))


@cache
def _hits_below(field: int, hit: int) -> Choose:
    def choose(observation: Row, legal: int, total: Row) -> int:
        return hit * allows(legal, hit) if observation[field] < total[0] else 0

    return choose
