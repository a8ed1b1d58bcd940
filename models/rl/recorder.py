"""Plays whole games and keeps every decision, for history files and the classic learners."""

from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.core import State
from vecgame.engines import Tables, Team, View


class Moves(NamedTuple):
    """One row a decision. Those of one game stand in the order they were made."""

    game: Tensor
    observation: Tensor
    legal: Tensor
    action: Tensor


class _Recorder:
    """A team that notes what another team does."""

    program = None

    def __init__(self, team: Team, starts: Tensor) -> None:
        self._team, self._starts = team, starts.clone()
        self.parts: list[Moves] = []

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        action = self._team.act(view, player, counters)
        game = torch.searchsorted(self._starts, counters, right=True) - 1
        distinct = int((game != game[-1]).sum()) + 1  # the last table may stand several times
        decisions = game, view.observation, view.legal, action
        self.parts.append(Moves(*(column[:distinct] for column in decisions)))
        return action


def record(tables: Tables, team: Team, lineups: Tensor) -> tuple[Moves, State]:
    """Finish the games at `tables`, whose shoes are in order, and return all that was decided."""
    recorder = _Recorder(team, tables.counters)
    state = tables.engine.finish(tables, recorder, lineups)
    return Moves(*map(torch.cat, zip(*recorder.parts, strict=True))), state
