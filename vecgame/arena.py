"""Plays policies against each other: paired deals, rotated seats and honest standard errors."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vecgame._backends import Engine, KernelEngine, drivers, launch, open_engine
from vecgame._backends.drivers import NN, SUMS, WINS, XN, XX, N, X
from vecgame._checks import Count, Seed, VecgameError, checked
from vecgame._playouts import finish, rounds
from vecgame.chance import STRIDE, Stream, origin
from vecgame.core import Game
from vecgame.policy import Policies, Policy, Team

__all__ = ["Match", "Score", "match"]

_LONG_MATCH = 50_000_000  # games, from which a CPU kernel is compiled for the rules at hand


@dataclass(frozen=True)
class Score:
    """A mean reward a game. `stderr` is NaN until two shoes have been played."""

    games: int
    mean: float
    stderr: float
    win_rate: float


@dataclass(frozen=True)
class Match(Score):
    """A policy's score over all seats, and in each."""

    seats: tuple[Score, ...]
    games_per_second: float  # warm: without compiling kernels or tabulating policies


def match(
    game: Game,
    policy: Policy,
    opponents: Policy | Sequence[Policy] | None = None,
    *,
    games: int = 1_000_000,
    seed: int = 0,
    device: str | torch.device = "auto",
    backend: str = "auto",
    tables: int | None = None,
) -> Match:
    """Play `policy` in each seat in turn, on the same shoes, against `opponents` or itself.

    `opponents` is one policy, or one for each of the other seats, starting on the left of `policy`.
    `games` counts every rotation and is rounded up to whole shoes. The result depends on the seed
    but not on the device, the backend or `tables`.
    """
    engine = open_engine(game, device, backend)
    return Arena(engine, *seated(engine, policy, opponents), tables).play(games, seed)


def seated(
    engine: Engine, policy: Policy, opponents: Policy | Sequence[Policy] | None
) -> tuple[Policies, list[int]]:
    """A team in which each policy stands once, and who sits where, starting with `policy`."""
    others = engine.game.seats - 1
    if opponents is not None and not others:
        raise VecgameError(f"{engine.game.name} has one seat, so there are no opponents")
    if isinstance(opponents, str) or not isinstance(opponents, Sequence):
        opponents = [opponents or policy] * others
    if len(opponents) != others:
        raise VecgameError(f"give one opponent or {others}, not {len(opponents)}")
    distinct = {id(each): each for each in (policy, *opponents)}
    seating = [list(distinct).index(id(each)) for each in (policy, *opponents)]
    return Policies(engine, list(distinct.values())), seating


class Arena:
    """A team at a table. The player `seating[0]` is scored, and the others sit to its left."""

    def __init__(
        self, engine: Engine, team: Team, seating: Sequence[int], tables: int | None = None
    ) -> None:
        self._engine, self._team = engine, team
        order = torch.tensor(seating, device=engine.device)
        self._lineups = torch.stack([order.roll(seat) for seat in range(len(seating))])
        self._tables = engine.tables(tables)
        self._program = team.program if isinstance(engine, KernelEngine) else None
        if self._program and tables is None:  # whole games take no memory, so launch more at once
            self._tables *= 16 if engine.device.type == "cpu" else 64

    def play(
        self, games: int, seed: int = 0, progress: Callable[[int], None] | None = None
    ) -> Match:
        """Play the fewest shoes, counted from 0, that hold `games` games."""
        games, seed = checked("games", games, Count), checked("seed", seed, Seed)
        seats = len(self._lineups)
        most = seats * self._engine.game.longest_shoe
        fixed = games >= _LONG_MATCH or self._engine.device.type == "cuda"
        self._play_shoes(seed, 0, 1, fixed)  # compiles
        began = time.perf_counter()
        shoes, sums = 0, [0] * SUMS * (seats + 1)
        while sums[N] < games:
            count = min(-((sums[N] - games) // most), self._tables)
            more = self._play_shoes(seed, shoes, count, fixed).tolist()
            shoes, sums = shoes + count, [a + b for a, b in zip(sums, more, strict=True)]
            if progress:
                progress(sums[N])
        speed = sums[N] / (time.perf_counter() - began)
        scale = self._engine.game.scale
        overall = _score(sums[:SUMS], shoes, scale)
        if seats == 1:
            return Match(**vars(overall), seats=(overall,), games_per_second=speed)
        each = tuple(_score(sums[SUMS * (seat + 1) :], shoes, scale) for seat in range(seats))
        return Match(**vars(overall), seats=each, games_per_second=speed)

    def _play_shoes(self, seed: int, first: int, count: int, fixed: bool) -> Tensor:
        """The sums that `drivers.play` describes, for `count` shoes."""
        engine, seats = self._engine, len(self._lineups)
        if self._program and isinstance(engine, KernelEngine):
            workers, width = launch.workers(engine.device, drivers.play, count), SUMS * (seats + 1)
            if engine.device.type == "cpu":  # padded, so that threads share no cache line
                sums = self._lineups.new_zeros((workers, width + 16))
            else:  # transposed, so that neighbouring threads write neighbouring words
                sums = self._lineups.new_zeros((width, workers + 1)).T
            starts = (
                origin(seed, part) + first * STRIDE for part in (Stream.CARDS, Stream.ACTIONS)
            )
            arguments = self._program.parameters, self._lineups, *starts, sums
            decider = self._program.decider
            engine.launch(drivers.play, count, *arguments, decider=decider, fixed=fixed)
            return sums.sum(0)[:width]
        by_seat = torch.stack([self._step_shoes(seed, first, count, seat) for seat in range(seats)])
        n, x, wins = torch.cat([by_seat.sum(0, keepdim=True), by_seat]).unbind(1)
        return torch.stack([n, x, x * x, x * n, n * n, wins], 1).sum(2).flatten()

    def _step_shoes(self, seed: int, first: int, count: int, seat: int) -> Tensor:
        """The games, payoff and wins `[3, shoe]` of the scored player in `seat`."""
        totals = self._lineups.new_zeros((3, count))
        for shoes, _, tables in rounds(self._engine, seed, first, count):
            lineups = self._lineups[seat].expand(len(shoes), -1)
            payoff = finish(tables, self._team, lineups).payoff[:, seat]
            totals[:, shoes] += torch.stack([torch.ones_like(payoff), payoff, payoff > 0])
        return totals


def _score(sums: list[int], shoes: int, scale: int) -> Score:
    """A ratio estimate. Games of one shoe are correlated, so the shoe is the unit of sampling."""
    n, x = sums[N], sums[X]
    spread = sums[XX] * n * n - 2 * sums[XN] * x * n + sums[NN] * x * x
    stderr = math.sqrt(spread * shoes / (shoes - 1)) / (n * n * scale) if shoes > 1 else math.nan
    return Score(n, x / (n * scale), stderr, sums[WINS] / n)
