"""The fixed policies that a learner meets, and who sits where in each game."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vecgame.chance import below, branch
from vecgame.engines import Engine, Team
from vecgame.engines.joining import Joined
from vecgame.policy import Policy
from vecgame.teams import Policies


class Opponents:
    """A pool of policies. The learner takes one seat, and each other seat draws one of them."""

    def __init__(self, engine: Engine, pool: Sequence[Policy]) -> None:
        self._engine, self._size, self._team = engine, len(pool), Policies(engine, pool)

    def beside(self, learner: Team, players: int = 1) -> Team:
        """A team of the `players` of `learner`, followed by the pool."""
        return Joined(learner, players, self._team)

    def lineups(self, games: Tensor) -> Tensor:
        """The player `[game, seat]`. The learner moves one seat on with each game."""
        count = self._engine.game.seats
        seats = self._engine.numbers(0, count)
        drawn = 1 + below(branch(games)[:, None] + seats, self._size)
        return torch.where(seats == (games % count)[:, None], 0, drawn)
