"""Samples states from self-play, and labels every action there by rollouts."""

from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.engines import Redraws, Team
from vecgame.models.learners.base import Setup
from vecgame.models.learners.greedy_team import EpsilonGreedyTeam, GreedyTeam
from vecgame.models.learners.opponents import Opponents


class Batch(NamedTuple):
    """A row for each game. A row with no legal action is padding: no state was sampled there."""

    observation: Tensor
    legal: Tensor
    value: Tensor  # [row, action]: the mean reward of the rollouts
    win: Tensor  # [row, action]: the share of them that were won

    @property
    def has_state(self) -> Tensor:
        """The mask of the rows to learn from."""
        return self.legal.any(1)

    def of_greedy_action(self, labels: Tensor, values: Tensor) -> Tensor:
        """The `labels[row, action]` of the legal action with the highest of these `values`."""
        action = values.masked_fill(~self.legal, -torch.inf).argmax(1, keepdim=True)
        return labels.gather(1, action)[:, 0]

    def take(self, rows: Tensor) -> "Batch":
        return Batch(*(column.index_select(0, rows) for column in self))

    def without_padding(self) -> "Batch":
        """On the CPU, where skipping rows is cheap. It would synchronise a GPU."""
        return self.take(self.has_state.nonzero()[:, 0]) if self.legal.is_cpu else self

    def split(self, parts: int) -> list["Batch"]:
        return [Batch(*each) for each in zip(*(c.tensor_split(parts) for c in self), strict=True)]


class RolloutSampler:
    """Turns games of `team` into a `Batch`, with `redraws` rollouts of each action.

    All actions of a state are rolled out on the same cards (common random numbers), and the first
    card is stratified. With lookups and a kernel, nothing here synchronises a GPU.
    """

    def __init__(
        self, setup: Setup, team: GreedyTeam, redraws: int | None, epsilon: float | None
    ) -> None:
        self._setup, self._team, game = setup, team, setup.game
        self._exploring = EpsilonGreedyTeam(team, len(game.actions), epsilon)
        # The default is lower where more seats make a rollout longer. Private cards are never
        # redrawn, as that would ignore what their holders' bets reveal.
        count = 0 if game.private_cards else redraws or max(32 // game.seats, 1)
        self._redraws = Redraws(count, stratified=True)
        self._opponents = Opponents(setup.engine, setup.opponents) if setup.opponents else None
        self.is_in_kernel = setup.engine.plays_in_kernel(self._with_opponents(team))
        wrap = setup.graphs.wrap
        self.sample = wrap(self._sample, recheck=False) if self.is_in_kernel else self._sample

    def _with_opponents(self, team: Team) -> Team:
        return self._opponents.beside(team) if self._opponents else team

    def _sample(self, games: Tensor) -> Batch:
        """At most one labelled state from each of the games with these numbers."""
        at_once = self._setup.engine.tables(self._setup.tables)
        parts = [self._play_and_label(some) for some in games.split(at_once)]
        return parts[0] if len(parts) == 1 else Batch(*map(torch.cat, zip(*parts, strict=True)))

    def _play_and_label(self, games: Tensor) -> Batch:
        engine, players = self._setup.engine, len(self._team.networks)
        tables = engine.first_games(self._setup.training_seed, games)
        lineups = games.new_zeros((len(games), engine.game.seats))
        if self._opponents:
            lineups = self._opponents.lineups(games)
        elif players > 1:
            lineups = _round_robin(games, players, engine.numbers(0, engine.game.seats))
        exploring = self._with_opponents(self._exploring)
        greedy = self._with_opponents(self._team)
        # This advances `tables` in place, and leaves each game paused at its sampled state.
        state = engine.finish(tables, exploring, lineups)
        value, win = engine.action_values(tables, greedy, lineups, self._redraws)
        return Batch(state.observation, state.legal, value, win)


def _round_robin(games: Tensor, players: int, seats: Tensor) -> Tensor:
    """The player `[game, seat]`. Seats rotate from game to game, and everyone meets everyone."""
    games = games[:, None]
    if players <= len(seats):
        return (games + seats) % players
    distance = 1 + games // players % (players - 1)  # between the numbers of two neighbours
    return (games + distance * seats) % players
