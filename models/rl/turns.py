"""Plays games a turn at a time, with one call of a policy for all tables, and records each turn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from vecgame.engines import Tables, Team, View
from vecgame.models.rl.layout import Layout, Steps
from vecgame.teams import sample

Act: TypeAlias = Callable[[View, Tensor, Tensor], Tensor]
"""Like `Team.act`: from views, their players and their random counters to actions."""
Kept: TypeAlias = Literal["nothing", "steps", "words"]
"""What is recorded of each turn. The words come with the steps, and let them be rolled out."""


@dataclass(frozen=True)
class Players:
    """The policy, which is player 0 of a lineup, and its opponents in one of two forms."""

    policy: Callable[[View, Tensor], Tensor]  # it is also told which game each table has
    until_its_turn: Team | None = None  # makes all the opponents' moves, and pauses for player 0
    in_their_turns: Act | None = None  # is asked in every turn, and its players count from 1


class Turns:
    """Plays the `dealt` games, and keeps for each its `payoffs` and whether it has `ended`.

    `lengths` counts the policy's decisions in each.
    """

    def __init__(
        self, dealt: Tables, lineups: Tensor, players: Players, kept: Kept = "steps"
    ) -> None:
        self._engine, self._players, self._kept = dealt.engine, players, kept
        self._tables, self._lineups = dealt, lineups
        # For each turn, a row for each table. A place counts the policy's earlier decisions in
        # that game, and is -1 if it made none in this turn.
        self._steps, self._places = list[Steps](), list[Tensor]()
        self._games = self._engine.numbers(0, len(lineups))
        self.lengths = torch.zeros_like(self._games)
        # A table without a game shows its last view, since a policy may fail on any other.
        self._state = self._engine.look(dealt.words)
        self._seen = self._state.observation, self._state.legal
        self._let_opponents_move()
        self.payoffs, self.ended = self._state.payoff.clone(), self._state.done.clone()

    def __len__(self) -> int:
        """The turns that were played."""
        return len(self._steps)

    def steps_by_turn(self) -> Steps:
        """Every game's first decision, then its second, and so on. This reads from the device."""
        return self._all_steps().take((torch.cat(self._places) >= 0).nonzero()[:, 0])

    def steps_in(self, layout: Layout) -> Steps:
        """The decisions in the rows of `layout`."""
        steps, places = self._all_steps(), torch.cat(self._places)
        is_placed = (places >= 0) & layout.is_kept.flatten().index_select(0, steps.game)
        # Each step writes its number into its row. The others go to one more row, which is unused.
        rows = (layout.starts.index_select(0, steps.game) + places).where(is_placed, layout.size)
        sources = rows.new_zeros(layout.size + 1)
        sources.scatter_(0, rows, self._engine.numbers(0, len(rows)))
        return steps.take(sources.index_select(0, layout.shown))

    def _all_steps(self) -> Steps:
        return Steps(*map(torch.cat, zip(*self._steps, strict=True)))

    def play_to_the_end(self) -> None:
        """Finish every game. This reads from the device after each turn."""
        self._turn()
        while not self._state.done.all():
            self._engine.check()
            if self._games.is_cpu:  # skipping finished games is cheap there
                self._keep((~self._state.done).nonzero()[:, 0])
                self._turn(are_all_live=True)
            else:
                self._turn()

    def play(self, turns: int) -> None:
        """Play so many turns, without reading from the device."""
        for _ in range(turns):
            self._turn()

    def play_at_fewer_tables(self, turns: int, tables: int, runs: int) -> None:
        """The same, where a table whose game ends takes the next one that is waiting.

        Each of `runs` has an equal part of the games, and so many `tables` of its own.
        """
        waiting, games = self._tables, self._games.view(runs, -1)
        self._keep(games[:, :tables].flatten())
        self._seen = self._seen[0][self._games], self._seen[1][self._games]
        latest, last = games[:, tables - 1 : tables], games[:, -1:]
        for _ in range(turns):
            is_free = self._state.done.view(runs, tables)
            offered = latest + is_free.cumsum(1)
            takes, latest = (is_free & (offered <= last)).flatten(), offered[:, -1:]
            self._games = offered.flatten().where(takes, self._games)
            new, old = waiting[self._games], self._tables
            old.words.copy_(new.words.where(takes, old.words))
            self._tables = Tables(self._engine, old.words, new.counters.where(takes, old.counters))
            self._state = self._engine.look(old.words)
            self._turn()

    def _keep(self, rows: Tensor) -> None:
        """Go on with these tables alone."""
        self._tables = self._tables[rows]
        self._state = self._engine.look(self._tables.words)
        self._games = self._games.index_select(0, rows)

    def _turn(self, are_all_live: bool = False) -> None:
        """One action at each table that has a game."""
        tables, state, players = self._tables, self._state, self._players
        is_live, (observation, legal) = ~state.done, (state.observation, state.legal)
        if not are_all_live:
            observation = observation.where(is_live[:, None], self._seen[0])
            legal = legal.where(is_live[:, None], self._seen[1])
        self._seen, view = (observation, legal), tables.view(observation, legal)

        p = players.policy(view, self._games)
        # A network that has diverged still ends its games. Its NaN is recorded, and so reported.
        played = action = sample(p.where(~p.isnan(), legal), tables.counters)
        is_decision = is_live
        if players.in_their_turns:
            player = self._lineups[self._games, state.seat]
            theirs = players.in_their_turns(view, (player - 1).clamp(min=0), tables.counters)
            played, is_decision = action.where(player == 0, theirs), is_live & (player == 0)

        if self._kept != "nothing":
            words = tables.words.T.clone() if self._kept == "words" else tables.words.T[:, :0]
            seen = observation, legal, state.seat
            chosen = action, p.gather(1, action[:, None])[:, 0].float()
            self._steps.append(Steps(self._games, *seen, *chosen, words, tables.counters))
            earlier = self.lengths.index_select(0, self._games)
            self._places.append(earlier.where(is_decision, -1))
            self.lengths.scatter_(0, self._games, earlier + is_decision)

        self._tables = Tables(self._engine, tables.words, tables.counters + is_live)
        self._state = self._engine.step(self._tables.words, played)
        self._let_opponents_move()
        self.payoffs[self._games], self.ended[self._games] = self._state.payoff, self._state.done

    def _let_opponents_move(self) -> None:
        if team := self._players.until_its_turn:
            lineups = self._lineups.index_select(0, self._games)
            self._state = self._engine.finish(self._tables, team, lineups)
