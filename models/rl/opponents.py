"""The policies that a learner meets, and who sits where in each game."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from vecgame.chance import below, branch
from vecgame.engines import Engine, Team, View
from vecgame.engines.joining import AlwaysPause, Joined
from vecgame.models.policies.baselines import Random
from vecgame.models.rl.capacity import SAMPLE_GAMES, Lengths, lengths_of_random_games
from vecgame.models.rl.tabular_team import TabularTeam
from vecgame.models.rl.turns import Players, Turns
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

    @cached_property
    def decisions_of_random_play(self) -> Lengths:
        """How many a random player makes against them, in a fixed sample of games."""
        games = self._engine.numbers(0, SAMPLE_GAMES)
        team = self.beside(AlwaysPause(self._engine.device))
        players = Players(lambda view, _: Random()(view), team)
        turns = Turns(self._engine.first_games(0, games), self.lineups(games), players)
        turns.play_to_the_end()
        return Lengths(int(turns.lengths.sum()) / SAMPLE_GAMES, len(turns))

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


class OwnTeam(Opponents):
    """Each run of a stack meets its own lookup in all the other seats."""

    def __init__(self, engine: Engine, lookups: TabularTeam) -> None:
        self._engine, self._pool, self._team = engine, (), lookups
        # The lookups change, so this is a seat's share of a random game, with a margin.
        mean, longest = (
            total / engine.game.seats for total in lengths_of_random_games(engine.game)
        )
        self.decisions_of_random_play = Lengths(mean + 0.5, math.ceil(longest) + 1)

    def act_unchecked(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return self._team.act(view, player, counters)

    def _drawn(self, games: Tensor, seats: Tensor) -> Tensor:
        return self._engine.numbers(0, len(games))[:, None, None]


def numbered_by_run(lineups: Tensor) -> Tensor:
    """Renumber lineups `[run, game, seat]` for a team of all runs, followed by the pool."""
    if len(lineups) == 1:
        return lineups
    run = torch.arange(len(lineups), device=lineups.device)[:, None, None]
    return torch.where(lineups == 0, run, lineups + len(lineups) - 1)
