"""Samples states from self-play, and labels every action there by rollouts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.engines import Redraws, Team
from vecgame.models.networks.ensemble import take_rows
from vecgame.models.rl.greedy_team import EpsilonGreedyTeam, GreedyTeam
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.opponents import Opponents, numbered_by_run


class Batch(NamedTuple):
    """A row for each game. A row with no legal action is padding: no state was sampled there.

    The batch of a stack has an axis of runs before the rows.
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

    def without_padding(self) -> "Batch":
        """On the CPU, where skipping rows is cheap. It would synchronise a GPU.

        A member of an ensemble keeps as many rows as the one that has most states.
        """
        if not self.legal.is_cpu:
            return self
        has_state = self.has_state
        rows = torch.from_numpy((~has_state).numpy().argsort(-1, kind="stable"))
        kept = rows[..., : max(int(has_state.sum(-1).max()), 1)]
        return Batch(*(take_rows(column, kept) for column in self))

    def split(self, parts: int) -> list["Batch"]:
        """Into equal parts of the rows."""
        columns = (column.tensor_split(parts, -2) for column in self)
        return [Batch(*each) for each in zip(*columns, strict=True)]

    def dealt_to(self, shape: tuple[int, ...]) -> "Batch":
        """The same rows in the same order, in equal parts along this axis, if there is one."""
        return Batch(*(column.reshape(*shape, -1, column.shape[-1]) for column in self))


class RolloutSampler:
    """Turns games of `team` into a `Batch`, with `redraws` rollouts of each action.

    All actions of a state are rolled out on the same cards (common random numbers), and the first
    card is stratified. With lookups and a kernel, nothing here synchronises a GPU. Of each
    run's players, those with the `benched` numbers get no seat.
    """

    def __init__(
        self,
        setup: Setup,
        team: GreedyTeam,
        redraws: int | None,
        epsilons: Sequence[float | None],
        benched: range = range(0),
    ) -> None:
        self._setup, self._team, self._benched, game = setup, team, benched, setup.game
        self._exploring = EpsilonGreedyTeam(team, len(game.actions), epsilons)
        # The default is lower where more seats make a rollout longer, or a network has to play it.
        # Private cards are never redrawn, as that would ignore what their holders' bets reveal.
        usual = max((64 if game.table_size else 32) // game.seats, 1)
        count = 0 if game.private_cards else redraws or usual
        self._redraws = Redraws(count, stratified=True)
        self._opponents = Opponents(setup.engine, setup.opponents) if setup.opponents else None
        self.is_in_kernel = setup.engine.plays_in_kernel(self._with_opponents(team))
        wrap = setup.graphs.wrap
        self.sample = wrap(self._sample, recheck=False) if self.is_in_kernel else self._sample

    def _with_opponents(self, team: Team) -> Team:
        return self._opponents.beside(team, self._team.players) if self._opponents else team

    def _sample(self, games: Tensor) -> Batch:
        """For each run, at most one labelled state from each of its games with these numbers."""
        setup = self._setup
        at_once = max(setup.engine.tables(setup.tables) // setup.runs, 1)
        parts = [self._play_and_label(some) for some in games.split(at_once)]
        if len(parts) == 1:
            return parts[0]
        return Batch(*(torch.cat(column, -2) for column in zip(*parts, strict=True)))

    def _lineups(self, games: Tensor) -> Tensor:
        """The players `[table, seat]`, in the order of `Setup.first_games`."""
        engine, runs = self._setup.engine, self._setup.runs
        if self._opponents:
            own = self._opponents.lineups(games)
            return numbered_by_run(own.expand(runs, -1, -1)).flatten(0, 1)
        players = self._team.players // runs
        own = games.new_zeros((len(games), engine.game.seats))
        if players > 1:
            seats, benched = engine.numbers(0, engine.game.seats), self._benched
            own = _round_robin(games, players - len(benched), seats)
            own += len(benched) * (own >= benched.start)
        return (own + players * engine.numbers(0, runs)[:, None, None]).flatten(0, 1)

    def _play_and_label(self, games: Tensor) -> Batch:
        engine = self._setup.engine
        tables, lineups = self._setup.first_games(games), self._lineups(games)
        exploring = self._with_opponents(self._exploring)
        greedy = self._with_opponents(self._team)
        # This advances `tables` in place, and leaves each game paused at its sampled state.
        state = engine.finish(tables, exploring, lineups)
        value, win = engine.action_values(tables, greedy, lineups, self._redraws)
        return Batch(state.observation, state.legal, value, win).dealt_to(self._setup.shape)


def _round_robin(games: Tensor, players: int, seats: Tensor) -> Tensor:
    """The player `[game, seat]`. Seats rotate from game to game, and everyone meets everyone."""
    games = games[:, None]
    if players <= len(seats):
        return (games + seats) % players
    distance = 1 + games // players % (players - 1)  # between the numbers of two neighbours
    return (games + distance * seats) % players
