"""The policies that a learner meets, and who sits where in each game."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vecgame.chance import below, branch
from vecgame.engines import Engine, Team, View
from vecgame.engines.joining import Joined
from vecgame.models.learners.lookups import Lookups
from vecgame.policy import Policy
from vecgame.teams import Policies, needs_no_checks


class Opponents:
    """A pool of policies. The learner takes one seat, and each other seat draws one of them."""

    def __init__(self, engine: Engine, pool: Sequence[Policy]) -> None:
        self._engine, self._pool, self._policies = engine, pool, Policies(engine, pool)
        self._team: Team = self._policies

    @property
    def play_in_kernel(self) -> bool:
        return self._engine.plays_in_kernel(self._team)

    @property
    def never_synchronise(self) -> bool:
        """Whether they can play without reading from the device: in a kernel, or unchecked."""
        return self.play_in_kernel or all(map(needs_no_checks, self._pool))

    def act_unchecked(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        """The actions of the pool's players, who are numbered from 0."""
        return self._policies.ask_unchecked(range(len(self._pool)), view, player, counters)

    def beside(self, learner: Team, players: int = 1) -> Team:
        """A team of the `players` of `learner`, followed by the pool."""
        return Joined(learner, players, self._team)

    def lineups(self, games: Tensor) -> Tensor:
        """The player `[..., game, seat]`. The learner is 0, and moves a seat on with each game."""
        count = self._engine.game.seats
        seats = self._engine.numbers(0, count)
        return torch.where(seats == (games % count)[..., None], 0, 1 + self._drawn(games, seats))

    def _drawn(self, games: Tensor, seats: Tensor) -> Tensor:
        return below(branch(games)[..., None] + seats, len(self._pool))


class OwnLookups(Opponents):
    """Each member of a stack meets its own lookup in all the other seats."""

    def __init__(self, engine: Engine, lookups: Lookups) -> None:
        self._engine, self._pool, self._team = engine, (), lookups

    def act_unchecked(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return self._team.act(view, player, counters)

    def _drawn(self, games: Tensor, seats: Tensor) -> Tensor:
        return self._engine.numbers(0, len(games))[:, None, None]


def numbered_by_member(lineups: Tensor) -> Tensor:
    """Renumber lineups `[member, game, seat]` for a team of all members, followed by the pool."""
    if len(lineups) == 1:
        return lineups
    member = torch.arange(len(lineups), device=lineups.device)[:, None, None]
    return torch.where(lineups == 0, member, lineups + len(lineups) - 1)
