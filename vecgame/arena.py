"""Plays matches between policies, with common random numbers and rotated seats."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch

from vecgame.checks import Count, Seed, checked
from vecgame.core import Game
from vecgame.display import as_html, margin95, new_figure, short
from vecgame.engines import Engine, Team, open_engine
from vecgame.engines.drivers import NN, SUMS, WINS, XN, XX, N, X
from vecgame.engines.kernels import shoes_in_a_launch
from vecgame.engines.shortcuts import shoe_sums
from vecgame.policy import Policy
from vecgame.teams import Opponents, Policies, seat_order

__all__ = ["Match", "Score", "match"]


@dataclass(frozen=True)
class Score:
    """The mean reward of a game. `stderr` is NaN until two shoes have been played."""

    games: int
    mean: float
    stderr: float
    win_rate: float
    shoes: int = field(default=0, kw_only=True)

    @property
    def margin(self) -> float:
        """Half of the mean's 95% interval, which is Student's over the shoes."""
        return margin95(self.stderr, self.shoes or self.games)

    def __str__(self) -> str:
        return f"{self.mean:+.5f} +- {self.stderr:.5f} (standard error)   wins {self.win_rate:.2%}"


@dataclass(frozen=True)
class Match(Score):
    """A policy's score over all seats, and in each."""

    seats: tuple[Score, ...]
    games_per_second: float  # excludes the warm-up, which compiles and tabulates

    def __str__(self) -> str:
        lines = [f"{label:8}{Score.__str__(score)}" for label, score in self._scores().items()]
        lines.append(f"{self.games:,} games at {short(self.games_per_second)} games/s")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        scores = self._scores()
        figure = new_figure(6, 0.8 + 0.35 * len(scores))
        axes = figure.subplots()
        for label, score in scores.items():
            axes.errorbar(score.mean, label, xerr=score.margin, fmt="o", color="C0")
        axes.set(xlabel="reward a game, with its 95% interval", ylim=(len(scores) - 0.5, -0.5))
        return as_html(str(self), figure)

    def _scores(self) -> dict[str, Score]:
        by_seat = {f"seat {seat}": score for seat, score in enumerate(self.seats)}
        return {"mean": self, **(by_seat if len(by_seat) > 1 else {})}


def match(
    game: Game,
    policy: Policy,
    opponents: Opponents = None,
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
    if device == "auto" and not getattr(policy, "suits_gpu", True):
        device = "cpu"
    engine = open_engine(game, device, backend)
    return Arena(engine, *seated(engine, policy, opponents), tables).play(games, seed)


def seated(engine: Engine, policy: Policy, opponents: Opponents) -> tuple[Policies, list[int]]:
    """A team of the distinct policies, and the player of each seat, starting with `policy`."""
    order = seat_order(engine.game, policy, opponents)
    distinct = {id(each): each for each in order}
    seating = [list(distinct).index(id(each)) for each in order]
    return Policies(engine, list(distinct.values())), seating


class Arena:
    """Plays matches of a team. Player `seating[0]` is scored, and the others sit to its left."""

    def __init__(
        self, engine: Engine, team: Team, seating: Sequence[int], tables: int | None = None
    ) -> None:
        self._engine, self._team = engine, team
        order = torch.tensor(seating, device=engine.device)
        self._lineups = torch.stack([order.roll(seat) for seat in range(len(seating))])
        self._tables = engine.tables(tables)
        if engine.plays_in_kernel(team) and tables is None:  # a kernel stores no tables
            self._tables = shoes_in_a_launch(engine.device)

    def play(
        self,
        games: int,
        seed: int = 0,
        progress: Callable[[int], None] | None = None,
        payoffs: Counter[int] | None = None,
        warms_up: bool = True,
    ) -> Match:
        """Play the fewest shoes, counted from 0, that hold `games` games.

        If `payoffs` is given, each payoff of the scored player is counted in it. The warm-up keeps
        compiling out of the measured speed.
        """
        games, seed = checked("games", games, Count), checked("seed", seed, Seed)
        seats = len(self._lineups)
        most = seats * self._engine.game.longest_shoe
        play_shoes = partial(self._engine.play_shoes, self._team, self._lineups, seed)
        if warms_up:
            play_shoes(range(1), games)
        began = time.perf_counter()
        shoes, sums = 0, [0] * SUMS * (seats + 1)
        while sums[N] < games:
            count = min(math.ceil((games - sums[N]) / most), self._tables)
            more = play_shoes(range(shoes, shoes + count), games, payoffs).tolist()
            shoes, sums = shoes + count, [a + b for a, b in zip(sums, more, strict=True)]
            if progress:
                progress(sums[N])
        return _match(self._engine.game, sums, shoes, sums[N] / (time.perf_counter() - began))


def play_together(
    engine: Engine, team: Team, seatings: Sequence[Sequence[int]], games: int, seed: int
) -> list[Match]:
    """What an `Arena` gives for each seating, from one batch of tables and one copy to the host."""
    seats, count = engine.game.seats, len(seatings)
    if engine.game.longest_shoe > 1:  # how many shoes a match takes then depends on its play
        return [Arena(engine, team, each).play(games, seed, warms_up=False) for each in seatings]
    order, shoes = torch.tensor(seatings, device=engine.device), math.ceil(games / seats)
    lineups = torch.stack([order.roll(seat, 1) for seat in range(seats)], 1).flatten(0, 1)
    sums, began = lineups.new_zeros((count, 1 + seats, SUMS)), time.perf_counter()
    for numbers in engine.numbers(0, shoes).split(max(engine.tables(None) // len(lineups), 1)):
        tables = engine.first_games(seed, numbers.repeat(len(lineups)))
        state = engine.finish(tables, team, lineups.repeat_interleave(len(numbers), 0))
        # [seating, seat, shoe], for the seat that the scored player has
        payoff = state.payoff.view(count, seats, -1, seats).diagonal(0, 1, 3).mT.long()
        totals = torch.stack([torch.ones_like(payoff), payoff, payoff > 0])
        sums += shoe_sums(*torch.cat([totals.sum(2, keepdim=True), totals], 2))
    on_host = sums.flatten(1).tolist()
    speed = count * seats * shoes / (time.perf_counter() - began)
    return [_match(engine.game, each, shoes, speed) for each in on_host]


def _match(game: Game, sums: list[int], shoes: int, speed: float) -> Match:
    """From the sums of `drivers.play`, in which a lone seat has only the overall ones."""
    starts = range(SUMS, len(sums), SUMS) if game.seats > 1 else [0]
    by_seat = tuple(_score(sums[start:], shoes, game.scale) for start in starts)
    return Match(**vars(_score(sums, shoes, game.scale)), seats=by_seat, games_per_second=speed)


def _score(sums: list[int], shoes: int, scale: int) -> Score:
    """A ratio estimator. Games of one shoe are correlated, so the shoe is the unit of sampling."""
    n, x = sums[N], sums[X]
    spread = sums[XX] * n * n - 2 * sums[XN] * x * n + sums[NN] * x * x
    stderr = math.sqrt(spread * shoes / (shoes - 1)) / (n * n * scale) if shoes > 1 else math.nan
    return Score(n, x / (n * scale), stderr, sums[WINS] / n, shoes=shoes)
