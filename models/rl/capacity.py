"""The fixed shapes of a collector's batches, which follow from the lengths of random games."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import torch

from vecgame.chance import STRIDE
from vecgame.checks import Range
from vecgame.core import Game
from vecgame.engines import TensorEngine
from vecgame.engines.devices import CPU
from vecgame.engines.selftest.parity import random_legal_action

Headroom = Annotated[float, Range(1, 1000)]

SAMPLE_GAMES = 2048
# Of all tables' observations. With fewer, a turn should take a large GPU hardly longer than its
# launches do, so more turns at fewer tables would gain nothing.
_MOST_FIELDS = 1 << 20
_GROWTH = 1.25


class Lengths(NamedTuple):
    """How many decisions a game has."""

    mean: float
    longest: int


@lru_cache(maxsize=16)
def lengths_of_random_games(game: Game) -> Lengths:
    """From a fixed sample of games, so that every run and device finds the same."""
    engine, live = TensorEngine(game, CPU), list[int]()
    tables = engine.first_games(0, engine.numbers(0, SAMPLE_GAMES))
    state = engine.look(tables.words)
    while len(live) < STRIDE and len(rows := (~state.done).nonzero()[:, 0]):
        tables = tables[rows]
        action = random_legal_action(state.legal[rows], tables.counters + len(live))
        state = engine.step(tables.words, action, settle=False)
        live.append(len(rows))
    return Lengths(sum(live) / SAMPLE_GAMES, len(live))


def most_tables(game: Game) -> int:
    """How many games are worth playing at once."""
    return _MOST_FIELDS // len(game.observation_sizes)


class Growth:
    """By which `factors` a run's batches have grown: that of their rows, and that of their turns.

    A batch that lacks one of the two sets that flag of `overflow`; see `OverflowGuard`.
    """

    def __init__(self, device: torch.device) -> None:
        self.factors, self.has_fixed_batches = (1.0, 1.0), False
        self.overflow = torch.zeros(2, dtype=torch.int32, device=device)

    def note(self, lacks_rows: torch.Tensor | bool, lacks_turns: torch.Tensor) -> None:
        """Record how a batch of fixed shape has fared, without reading from the device."""
        self.has_fixed_batches = True
        self.overflow[0] |= lacks_rows
        self.overflow[1] |= lacks_turns

    def grow(self, lacks_rows: int, lacks_turns: int) -> None:
        rows, turns = self.factors
        self.factors = rows * _GROWTH ** bool(lacks_rows), turns * _GROWTH ** bool(lacks_turns)


@dataclass(frozen=True)
class Capacity:
    """Room for so many `games`, at first for ones `headroom` times as long as random games."""

    game: Game
    games: int
    headroom: float
    growth: Growth
    decisions: Lengths  # those that are kept of a random game
    turns_a_decision: int  # more than 1 if the opponents take turns of their own

    @property
    def rows(self) -> int:
        usual = self.games * self.decisions.mean + self.decisions.longest
        return math.ceil(self.headroom * self.growth.factors[0] * usual)

    @property
    def tables(self) -> int:
        """How many games are played at once."""
        return min(self.games, most_tables(self.game))

    @property
    def turns_of_a_game(self) -> int:
        """Enough for even a long one."""
        return math.ceil(self._turn_headroom * self.decisions.longest * self.turns_a_decision)

    @property
    def turns(self) -> int:
        """Enough for a table to play its earlier games, and then its last one."""
        usual = max(self.decisions.mean, 1) * self.turns_a_decision
        earlier_games = self.games / self.tables - 1
        return math.ceil(self._turn_headroom * earlier_games * usual) + self.turns_of_a_game

    @property
    def _turn_headroom(self) -> float:
        return self.headroom * self.growth.factors[1]
