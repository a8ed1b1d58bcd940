"""What a ramp earns, with intervals, from the results of a flat bet at each count."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecgame.display import Z95, Figure, aligned, as_html, new_figure, short
from vecgame.games.blackjack.counting import ramps, trips
from vecgame.games.blackjack.counting.counter import Counter
from vecgame.games.blackjack.counting.ramps import REWARDS, ROUNDS, SQUARES, Ramp
from vecgame.games.blackjack.counting.simulation import FlatRun
from vecgame.games.blackjack.counting.tally import COUNTS

_RAREST_SHOWN = 0.001  # counts with a smaller share of the rounds are only in `by_count`


class AtCount(NamedTuple):
    """The rounds that began at one count. `mean`, `sd` and `stderr` are for a bet of 1."""

    count: int  # type: ignore[assignment]
    rounds: int
    mean: float
    sd: float
    stderr: float
    frequency: float
    bet: float


@dataclass(frozen=True, repr=False)
class CountResult:
    """A counter's results for each round that is dealt. docs/counting.md defines each figure."""

    games: int
    flat_mean: float
    mean: float
    stderr: float
    sd: float
    score: float
    n0: float
    risk_of_ruin: float
    intervals: dict[str, tuple[float, float]]  # 95%, of each estimate but `stderr`
    ramp: list[float]
    ramp_from: int
    by_count: list[AtCount]
    rounds_per_second: float
    mean_bet: float
    edge: float
    hourly_mean: float
    hourly_sd: float
    trip_risk: float
    money_for_risk: float
    money: float  # the bankroll in the ramp's units
    device: str
    rounds_per_hour: float
    hours: float
    risk: float

    def __repr__(self) -> str:
        forms: dict[str, tuple[str, Callable[[float], str]]] = {
            "flat_mean": ("flat bet", "{:+.3%}".format),
            "mean": ("win a round", "{:+.5f}".format),
            "sd": ("standard deviation", "{:.3f}".format),
            "score": ("SCORE", "{:.2f}".format),
            "n0": ("N0, in rounds", lambda n: f"{n:,.0f}" if n < math.inf else "never"),
            "mean_bet": ("mean bet", "{:,.3f}".format),
            "edge": ("edge on the money bet", "{:+.3%}".format),
            "hourly_mean": (f"win an hour of {self.rounds_per_hour:g} rounds", "{:+,.2f}".format),
            "hourly_sd": ("its standard deviation", "{:,.2f}".format),
            "trip_risk": (f"risk of losing {self.money:,.10g} in {self.hours:g} hours", _percent),
            "risk_of_ruin": ("risk of ruin, without an end", _percent),
            "money_for_risk": (
                f"money for a risk of ruin of {_percent(self.risk)}",
                lambda money: f"{money:,.0f}" if money < math.inf else "no sum",
            ),
        }
        figures = [["", "", "95% interval"]] + [
            [label, form(getattr(self, name)), " to ".join(map(form, self.intervals[name]))]
            for name, (label, form) in forms.items()
        ]
        counts = [["count", "frequency", "edge", "+- 95%", "bet"]] + [
            [
                *(f"{at.count:+d}", f"{at.frequency:.2%}", f"{at.mean:+.2%}"),
                *(f"{Z95 * at.stderr:.2%}", f"{at.bet:g}"),
            ]
            for at in self._usual_counts()
        ]
        ramp = ", ".join(f"{bet:g}" for bet in self.ramp)
        return "\n".join(
            [
                *(aligned(counts), "", aligned(figures), ""),
                f"ramp {ramp}, from a count of {self.ramp_from} or less",
                f"{self.games:,} rounds at {short(self.rounds_per_second)} rounds/s",
            ]
        )

    def _usual_counts(self) -> list[AtCount]:
        return [at for at in self.by_count if at.frequency >= _RAREST_SHOWN]

    def figure(self, title: str = "") -> Figure:
        """The edge, the frequency and the bet at each count."""
        figure = new_figure(8, 7)
        edges, frequencies, bets = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
        counts, _, means, _, stderrs, shares, staked = np.array(self._usual_counts()).T
        edges.axhline(0, color="0.4", linewidth=0.8)
        edges.errorbar(counts, 100 * means, 100 * Z95 * stderrs, fmt="o", ms=4)
        frequencies.bar(counts, 100 * shares, color="0.6")
        bets.bar(counts, staked, color="C2")
        labels = "edge, % of the bet (95% interval)", "% of rounds", "bet"
        for axes, label in zip((edges, frequencies, bets), labels, strict=True):
            axes.set(ylabel=label, axisbelow=True)
            axes.grid(alpha=0.25)
        bets.set_xlabel("count before the deal")
        bets.locator_params("x", integer=True, nbins=20)
        low, high = self.intervals["score"]
        score = f"SCORE {self.score:.1f} ({low:.1f} to {high:.1f})"
        # Matplotlib's own wrapping would take a $ in the title for mathematics.
        lines = (textwrap.fill(line, 100) for line in [*title.splitlines(), score])
        edges.set_title("\n".join(lines), fontsize=10, parse_math=False)
        return figure

    def _repr_html_(self) -> str:
        return as_html(repr(self), self.figure())


def _percent(risk: float) -> str:
    return f"{100 * risk:.3g}%"


def _jackknife(without_each: Any) -> Any:
    """The standard error of a figure, from its values with each group left out in turn."""
    return np.sqrt((len(without_each) - 1) * without_each.var(0))


@np.errstate(invalid="ignore", divide="ignore")  # a rare count may have its rounds in one group
def evaluate_ramp(
    run: FlatRun, ramp: Ramp, counter: Counter, losses: NDArray[np.float64] | None, device: str
) -> CountResult:
    """Rounds are correlated, so intervals come from a jackknife over groups of whole shoes.

    `losses` has the deepest loss of each trip, if trips were played.
    """
    groups, money, pace = run.sums, counter.money_with(ramp), counter.rounds_per_hour
    whole, bets = groups.sum(0), ramp.by_place()
    samples = np.concatenate([whole[None], whole - groups])
    mean, sd = ramps.mean_and_sd(samples, bets)
    flat_mean, _ = ramps.mean_and_sd(samples, np.ones_like(bets))
    in_sds = np.nan_to_num(mean / sd)
    mean_bet = samples[..., ROUNDS] @ bets / samples[..., ROUNDS].sum(-1)
    safety = np.nan_to_num(2 * mean / sd**2)  # the risk of ruin is exp(-safety * money)
    trip_risk = np.nan_to_num(trips.diffusion_risk(samples, bets, counter.trip_rounds, money))
    # Each figure is a monotonic function of an estimate that is close to normal.
    derived: dict[str, tuple[Any, Any]] = {
        "flat_mean": (flat_mean, float),
        "mean": (mean, float),
        "sd": (sd, float),
        "score": (in_sds, ramps.score_of),
        "n0": (in_sds, lambda x: 1 / x**2 if x > 0 else math.inf),
        "risk_of_ruin": (safety, lambda x: math.exp(-max(x, 0) * money)),
        "money_for_risk": (safety, lambda x: -math.log(counter.risk) / x if x > 0 else math.inf),
        "mean_bet": (mean_bet, float),
        "edge": (mean / mean_bet, float),
        "hourly_mean": (mean * pace, float),
        "hourly_sd": (sd * math.sqrt(pace), float),
        "trip_risk": (trip_risk, lambda x: min(max(x, 0), 1)),
    }
    figures, intervals = {}, {}
    for name, (estimates, function) in derived.items():
        estimate, half = float(estimates[0]), Z95 * float(_jackknife(estimates[1:]))
        low, high = sorted([function(estimate - half), function(estimate + half)])
        figures[name], intervals[name] = function(estimate), (low, high)
    if losses is not None:
        figures["trip_risk"], intervals["trip_risk"] = trips.played_risk(losses, money)

    rounds, edges = whole[:, ROUNDS], samples[..., REWARDS] / samples[..., ROUNDS]
    sds = np.sqrt((whole[:, SQUARES] / rounds - edges[0] ** 2).clip(0))
    rows = np.stack([edges[0], sds, _jackknife(edges[1:]), rounds / rounds.sum(), bets], 1).tolist()
    return CountResult(
        games=int(rounds.sum()),
        stderr=float(_jackknife(mean[1:])),
        intervals=intervals,
        ramp=list(ramp.bets),
        ramp_from=ramp.first,
        by_count=[AtCount(COUNTS[at], int(rounds[at]), *rows[at]) for at in np.flatnonzero(rounds)],
        rounds_per_second=run.rounds_per_second,
        money=money,
        device=device,
        rounds_per_hour=pace,
        hours=counter.hours,
        risk=counter.risk,
        **figures,
    )
