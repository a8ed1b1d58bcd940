"""Plays whole games of lookups in a kernel, and records their decisions there.

The games are played twice, which takes far less time than a call for each turn would. The first
pass counts each game's decisions, so that the second knows the rows to write them to.
"""

from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from vecgame.arithmetic import Integers
from vecgame.chance import low_bits
from vecgame.core import Row, jitable
from vecgame.engines import Program, Tables, Team
from vecgame.engines.drivers import Decide, Decider, not_negative
from vecgame.models.rl.layout import Layout, Steps
from vecgame.models.rl.tabular_team import TabularTeam

_PLAYER_BITS = 16
_GAME, _ACTION, _COUNTER, _WORDS = range(4)  # the columns of a record; the words come last


@jitable
def _with_game(player: Integers, game: Integers) -> Integers:
    """A kernel tells a decider only the player, so the game's number is packed into that."""
    return (game << _PLAYER_BITS) | player


@jitable
def _game_and_player(packed: int) -> tuple[int, int]:
    return not_negative(packed >> _PLAYER_BITS), low_bits(packed, _PLAYER_BITS)


@cache
def _recording(inner: Decider) -> Decider:
    """Decide as `inner`, and record the decisions of the first `runs` players.

    Each takes the game's next row. A negative row is only counted.
    """

    def decider(kernel: Any) -> Decide:
        choose = inner(kernel)

        @jitable
        def decide(r: Any, s: Row, parameters: Any, packed: int, counter: int) -> int:
            for_inner, runs, next_rows, records = parameters
            game, player = _game_and_player(packed)
            action = choose(r, s, for_inner, player, counter)
            if player < runs:
                row = next_rows[game]
                next_rows[game] = row + 1
                if row >= 0:
                    records[row, _GAME], records[row, _ACTION] = game, action
                    records[row, _COUNTER] = counter
                    for word in range(kernel.WORDS):
                        records[row, _WORDS + word] = s[word]
            return action

        return decide

    return decider


_ONLY_COUNT = -(1 << 30)  # as a game's first row


class Recording:
    """Plays the `dealt` games with `team`, whose first players are `lookups`."""

    def __init__(self, dealt: Tables, lineups: Tensor, lookups: TabularTeam, team: Team) -> None:
        self._engine, self._dealt, self._lookups, self._team = dealt.engine, dealt, lookups, team
        games = self._engine.numbers(0, len(lineups))
        self._lineups = _with_game(lineups, games[:, None])
        rows = torch.full_like(games, _ONLY_COUNT)
        self.payoffs = self._play(rows, self._empty_records(2))  # one row would have another layout
        self.lengths = rows - _ONLY_COUNT

    def steps_in(self, layout: Layout) -> Steps:
        """The decisions in the rows of `layout`."""
        records, engine = self._empty_records(layout.size), self._engine
        self._play(layout.starts.where(layout.is_kept.flatten(), _ONLY_COUNT), records)
        records = engine.select(records, layout.shown)
        words, action = engine.select(records[_WORDS:], slice(None)), records[_ACTION]
        state = engine.look(words)
        view = self._dealt.view(state.observation, state.legal)
        chosen = action, self._lookups(view).gather(1, action[:, None])[:, 0]
        seen = state.observation, state.legal, state.seat
        return Steps(records[_GAME], *seen, *chosen, words.T, records[_COUNTER].contiguous())

    def _empty_records(self, rows: int) -> Tensor:
        """They are `[column, row]`, laid out as words are. They show the first deal, since a batch
        without a decision needs a view too.
        """
        first = self._dealt.words[:, :1]
        record = torch.cat([first.new_zeros((_WORDS, 1)), first])
        return self._engine.select(record.expand(-1, rows), slice(None))

    def _play(self, next_rows: Tensor, records: Tensor) -> Tensor:
        program = self._team.program
        assert program
        parameters = program.parameters, self._lookups.runs, next_rows, records.T
        recorder: Any = SimpleNamespace(program=Program(_recording(program.decider), parameters))
        return self._engine.finish(self._dealt.copy(), recorder, self._lineups).payoff
