"""The fixed shapes of a collector's batches, which follow from the lengths of random games."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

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


@dataclass(frozen=True)
class Capacity:
    """Room for so many `games` that are `headroom` times as long as those of random play."""

    game: Game
    games: int
    headroom: float
    decisions: Lengths  # those that are kept of a random game
    turns_a_decision: int  # more than 1 if the opponents take turns of their own

    @property
    def rows(self) -> int:
        return math.ceil(
            self.headroom * (self.games * self.decisions.mean + self.decisions.longest)
        )

    @property
    def tables(self) -> int:
        """How many games are played at once."""
        return min(self.games, most_tables(self.game))

    @property
    def turns_of_a_game(self) -> int:
        """Enough for even a long one."""
        return math.ceil(self.headroom * self.decisions.longest * self.turns_a_decision)

    @property
    def turns(self) -> int:
        """Enough for a table to play its earlier games, and then its last one."""
        usual = max(self.decisions.mean, 1) * self.turns_a_decision
        earlier_games = self.games / self.tables - 1
        return math.ceil(self.headroom * earlier_games * usual) + self.turns_of_a_game
