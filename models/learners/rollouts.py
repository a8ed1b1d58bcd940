"""Samples states from self-play, and labels every action there by rollouts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.chance import STRIDE, Stream, origin
from vecgame.core import Game
from vecgame.engines import Redraws, Tables, Team
from vecgame.models.learners.base import Setup
from vecgame.models.learners.greedy_team import EpsilonGreedyTeam, GreedyTeam
from vecgame.models.learners.opponents import Opponents


class Batch(NamedTuple):
    """A row for each game. A row with no legal action is padding: no state was sampled there.

    The batch of a stack has an axis of members before the rows.
    """

    observation: Tensor
    legal: Tensor
    value: Tensor  # [row, action]: the mean reward of the rollouts
    win: Tensor  # [row, action]: the share of them that were won

    @property
    def has_state(self) -> Tensor:
        """The mask of the rows to learn from."""
        return self.legal.any(-1)

    def of_greedy_action(self, labels: Tensor, values: Tensor) -> Tensor:
        """The `labels[row, action]` of the legal action with the highest of these `values`."""
        action = values.masked_fill(~self.legal, -torch.inf).argmax(-1, keepdim=True)
        return labels.gather(-1, action)[..., 0]

    def take(self, rows: Tensor) -> "Batch":
        return Batch(*(column.index_select(0, rows) for column in self))

    def without_padding(self) -> "Batch":
        """On the CPU, where skipping rows is cheap. It would synchronise a GPU."""
        return self.take(self.has_state.nonzero()[:, 0]) if self.legal.is_cpu else self

    def split(self, parts: int) -> list["Batch"]:
        """Into equal parts of the rows."""
        columns = (column.tensor_split(parts, -2) for column in self)
        return [Batch(*each) for each in zip(*columns, strict=True)]

    def dealt_to(self, members: int) -> "Batch":
        """The batch of a stack, each of whose members gets an equal part of the rows."""
        return Batch(*(column.unflatten(0, (members, -1)) for column in self))


def unused_by_rollouts(game: Game) -> dict[str, str]:
    """The settings of a `RolloutSampler` that have no effect in this game, with the reasons."""
    return {"learner.redraws": "private cards are never redrawn"} if game.private_cards else {}


class RolloutSampler:
    """Turns games of `team` into a `Batch`, with `redraws` rollouts of each action.

    All actions of a state are rolled out on the same cards (common random numbers), and the first
    card is stratified. With lookups and a kernel, nothing here synchronises a GPU.
    """

    def __init__(
        self, setup: Setup, team: GreedyTeam, redraws: int | None, epsilons: Sequence[float | None]
    ) -> None:
        self._setup, self._team, game = setup, team, setup.game
        self._exploring = EpsilonGreedyTeam(team, len(game.actions), epsilons)
        # The default is lower where more seats make a rollout longer. Private cards are never
        # redrawn, as that would ignore what their holders' bets reveal.
        count = 0 if game.private_cards else redraws or max(32 // game.seats, 1)
        self._redraws = Redraws(count, stratified=True)
        self._opponents = Opponents(setup.engine, setup.opponents) if setup.opponents else None
        self.is_in_kernel = setup.engine.plays_in_kernel(self._with_opponents(team))
        wrap = setup.graphs.wrap
        self.sample = wrap(self._sample, recheck=False) if self.is_in_kernel else self._sample

    def _with_opponents(self, team: Team) -> Team:
        return self._opponents.beside(team, len(self._team.networks)) if self._opponents else team

    def _sample(self, games: Tensor) -> Batch:
        """At most one labelled state from each of the games with these numbers."""
        at_once = self._setup.engine.tables(self._setup.tables)
        parts = [self._play_and_label(some) for some in games.split(at_once)]
        return parts[0] if len(parts) == 1 else Batch(*map(torch.cat, zip(*parts, strict=True)))

    def _deal(self, games: Tensor) -> tuple[Tables, Tensor]:
        """The games' tables, and their players `[table, seat]`."""
        engine, players = self._setup.engine, len(self._team.networks)
        lineups = games.new_zeros((len(games), engine.game.seats))
        if self._opponents:
            lineups = self._opponents.lineups(games)
        elif players > 1:
            lineups = _round_robin(games, players, engine.numbers(0, engine.game.seats))
        return engine.first_games(self._setup.training_seed, games), lineups

    def _play_and_label(self, games: Tensor) -> Batch:
        engine, (tables, lineups) = self._setup.engine, self._deal(games)
        exploring = self._with_opponents(self._exploring)
        greedy = self._with_opponents(self._team)
        # This advances `tables` in place, and leaves each game paused at its sampled state.
        state = engine.finish(tables, exploring, lineups)
        value, win = engine.action_values(tables, greedy, lineups, self._redraws)
        return Batch(state.observation, state.legal, value, win)


class StackedSampler(RolloutSampler):
    """Gives each player of the team games of its own, which are those of its seed in `seeds`."""

    def __init__(
        self,
        setup: Setup,
        team: GreedyTeam,
        redraws: int | None,
        epsilons: Sequence[float | None],
        seeds: Sequence[int],
    ) -> None:
        super().__init__(setup, team, redraws, epsilons)
        origins = [[origin(seed, of) for seed in seeds] for of in (Stream.CARDS, Stream.ACTIONS)]
        self._origins = torch.tensor(origins, device=setup.device)

    def _sample(self, games: Tensor) -> Batch:
        members = self._setup.engine.numbers(0, len(self._team.networks))
        return super()._sample(torch.cartesian_prod(members, games)).dealt_to(len(members))

    def _deal(self, games: Tensor) -> tuple[Tables, Tensor]:
        """Here a game is a member and a number."""
        engine, (member, number) = self._setup.engine, games.unbind(1)
        cards, actions = number * STRIDE + self._origins[:, member]
        lineups = member[:, None].repeat(1, engine.game.seats)
        if self._opponents:
            alone = self._opponents.lineups(number)
            lineups = lineups.where(alone == 0, alone + len(self._team.networks) - 1)
        return Tables(engine, engine.start(cards)[0], actions), lineups


def _round_robin(games: Tensor, players: int, seats: Tensor) -> Tensor:
    """The player `[game, seat]`. Seats rotate from game to game, and everyone meets everyone."""
    games = games[:, None]
    if players <= len(seats):
        return (games + seats) % players
    distance = 1 + games // players % (players - 1)  # between the numbers of two neighbours
    return (games + distance * seats) % players
