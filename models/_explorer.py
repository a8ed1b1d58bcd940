"""Collects what networks learn from: decisions from their own games, with every action played out.

A network's choice at an observation is boiled down to one byte: its best action in the low three
bits, and in the rest how likely a game is to pause there and be studied. Close decisions pause most
often, since the others are soon learned. Where a game can list its observations, the network runs
once for each, and a kernel plays from the table of those bytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vecgame._backends import drivers
from vecgame._checks import VecgameError
from vecgame._playouts import deal, finish, try_actions
from vecgame.chance import bits
from vecgame.core import LEGAL, Row, jitable
from vecgame.models._learner import Setup
from vecgame.models._networks import outputs
from vecgame.policy import Program, View, in_batches, listing

_ACTIONS = 8  # the most that three bits can name
_LEVELS = 32  # of the chance to pause
_WANDER = 16  # at one decision in this many, one of the eight actions is tried if it is legal


class Rows(NamedTuple):
    """Studied decisions. A row with no legal action is a game that ended without a pause."""

    observation: Tensor
    legal: Tensor
    value: Tensor  # [row, action]: the mean reward of the playouts
    win: Tensor  # [row, action]: the share of them that were won

    def take(self, rows: Tensor) -> "Rows":
        return Rows(*(part[rows] for part in self))

    def split(self, parts: int) -> list["Rows"]:
        return [Rows(*each) for each in zip(*(t.tensor_split(parts) for t in self), strict=True)]


def _follow(kernel: Any) -> drivers.Decide:
    @jitable
    def decide(r: Any, s: Row, table: Row, player: int, counter: int) -> int:
        action: int = table[player, kernel.index(r, s)] & _ACTIONS - 1
        return action

    return decide


def _explore(kernel: Any) -> drivers.Decide:
    @jitable
    def decide(r: Any, s: Row, table: Row, player: int, counter: int) -> int:
        # The mask makes it signed. Numba compares signed with unsigned integers in float64.
        entry: int = table[player, kernel.index(r, s)] & 255
        chance = bits(counter)
        if chance & _LEVELS - 1 < entry >> 3:
            return drivers.PAUSE
        other = chance >> 5 & _ACTIONS - 1
        if chance >> 8 & _WANDER - 1 == 0 and s[LEGAL] >> other & 1:
            return other
        return entry & _ACTIONS - 1

    return decide


@dataclass(frozen=True)
class Explorers:
    """A team of networks. `focus` is the gap in value, in stakes, at which a decision is close."""

    setup: Setup
    networks: Sequence[nn.Module]
    focus: float
    tables: Tensor | None
    explores: bool = False

    @classmethod
    def of(cls, setup: Setup, networks: Sequence[nn.Module], focus: float) -> "Explorers":
        """A team whose tables are still empty."""
        if len(setup.game.actions) > _ACTIONS:
            raise VecgameError(f"this learner takes games of at most {_ACTIONS} actions")
        shape = len(networks), setup.game.table_size
        tables = torch.zeros(shape, dtype=torch.uint8, device=setup.device)
        return cls(setup, networks, focus, tables if tables.numel() else None)

    @torch.no_grad()
    def _entries(self, network: nn.Module, view: View) -> Tensor:
        values = outputs(network, view)[0].nan_to_num(0, 1e30, -1e30)
        # Column by column, since reductions over a few values are slow on a CPU.
        columns = values.where(view.legal, -torch.inf).T.contiguous()
        best, second = columns[0], torch.full_like(columns[0], -torch.inf)
        action = torch.zeros_like(best)
        for number in range(1, len(columns)):
            action = action.maximum((columns[number] > best) * number)
            second = second.maximum(best.minimum(columns[number]))
            best = best.maximum(columns[number])
        closeness = 1 / (1 + ((best - second) / (self.focus * self.setup.game.stake)) ** 2)
        level = (1 + (_LEVELS - 1.5) * closeness).floor() * (second > -torch.inf)
        return (action + _ACTIONS * level).byte()

    def tabulate(self) -> None:
        """Bring the tables up to date with the networks."""
        if self.tables is not None:
            views, index = listing(self.setup.game, self.setup.device)
            for table, network in zip(self.tables, self.networks, strict=True):
                table[index] = in_batches(partial(self._entries, network), views)

    def tabulate_blank(self) -> None:
        """Take the first legal action and often pause: as good as untrained networks, and free."""
        if self.tables is not None:
            views, index = listing(self.setup.game, self.setup.device)
            self.tables[:, index] = views.legal.byte().argmax(1).byte() + _ACTIONS * _LEVELS // 4

    @property
    def program(self) -> Program | None:
        if self.tables is None:
            return None
        return Program(_explore if self.explores else _follow, self.tables)

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        if self.tables is None:
            each = [in_batches(partial(self._entries, network), view) for network in self.networks]
            entry = torch.stack(each).gather(0, player[None])[0].long()
        else:
            entry = self.tables[player, self.setup.game.index(view.observation, view.legal)].long()
        action = entry & _ACTIONS - 1
        if not self.explores:
            return action
        chance = bits(counters)
        other = chance >> 5 & _ACTIONS - 1
        legal = nn.functional.pad(view.legal, (0, _ACTIONS - view.legal.shape[1]))
        wanders = (chance >> 8 & _WANDER - 1 == 0) & legal.gather(1, other[:, None])[:, 0]
        pauses = chance & _LEVELS - 1 < entry >> 3
        return other.where(wanders, action).masked_fill(pauses, drivers.PAUSE)

    def collect(self, first: int | Tensor, games: int, redraws: int) -> Rows:
        """Study at most one decision from each of the games numbered from `first`.

        Seats rotate from game to game. With tables and a kernel, a GPU is never waited for.
        """
        size = self.setup.engine.tables(self.setup.tables)
        parts = [
            self._collect(first + done, min(size, games - done), redraws)
            for done in range(0, games, size)
        ]
        return Rows(*map(torch.cat, zip(*parts, strict=True)))

    def _collect(self, first: int | Tensor, games: int, redraws: int) -> Rows:
        engine, device = self.setup.engine, self.setup.device
        tables = deal(engine, self.setup.seed, first, games)
        lineups = tables.words.new_zeros((games, engine.game.seats))
        if len(self.networks) > 1:
            lineups += torch.arange(engine.game.seats, device=device) + first
            lineups = (lineups + torch.arange(games, device=device)[:, None]) % len(self.networks)
        state = finish(tables, replace(self, explores=True), lineups)
        return Rows(state.observation, state.legal, *try_actions(tables, self, lineups, redraws))
