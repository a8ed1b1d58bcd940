"""Seats the players of two teams at one table, without leaving the kernel."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from vecgame.core import Row, jitable
from vecgame.engines.devices import marked_rows
from vecgame.engines.drivers import PAUSE, Decide, Decider
from vecgame.engines.engine import Program, Team, View


@cache
def _either(first: Decider, count: int, second: Decider) -> Decider:
    """Decides as `first` for the players below `count`, and as `second` for the others."""

    def decider(kernel: Any) -> Decide:
        decide_first, decide_second = first(kernel), second(kernel)

        @jitable
        def decide(r: Any, s: Row, parameters: Any, player: int, counter: int) -> int:
            if player < count:
                return decide_first(r, s, parameters[0], player, counter)
            return decide_second(r, s, parameters[1], player - count, counter)

        return decide

    return decider


@dataclass(frozen=True)
class Joined:
    """A team of the `count` players of `first`, followed by those of `second`."""

    first: Team
    count: int
    second: Team

    @property
    def program(self) -> Program | None:
        first, second = self.first.program, self.second.program
        if first is None or second is None:
            return None
        decider = _either(first.decider, self.count, second.decider)
        return Program(decider, (first.parameters, second.parameters))

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        action, is_first = torch.zeros_like(player), player < self.count
        for team, plays, offset in (self.first, is_first, 0), (self.second, ~is_first, self.count):
            if len(rows := marked_rows(plays)):
                action[rows] = team.act(view[rows], player[rows] - offset, counters[rows])
        return action


def _pause(kernel: Any) -> Decide:
    @jitable
    def decide(r: Any, s: Row, parameters: Any, player: int, counter: int) -> int:
        return PAUSE

    return decide


class Absent:
    """A player who pauses the game at each of its turns, so that the caller can act for it."""

    def __init__(self, device: torch.device) -> None:
        self.program = Program(_pause, torch.zeros(1, dtype=torch.int64, device=device))

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return torch.full_like(player, PAUSE)
