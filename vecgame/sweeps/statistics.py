"""Means over seeds with their 95% intervals: of final grades, and of whole curves."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from vecgame.display import margin95
from vecgame.grading.solver import Metric
from vecgame.runs.curves import Point

Along: TypeAlias = Literal["games", "seconds"]


def mean_over_seeds(values: Sequence[float]) -> float:
    """Grades span decades, so it is geometric if all are positive."""
    return (statistics.geometric_mean if min(values) > 0 else statistics.fmean)(values)


def half_interval(values: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for the mean of two or more values."""
    return margin95(statistics.stdev(values) / math.sqrt(len(values)), len(values))


class Estimate(NamedTuple):
    """A mean over runs, and its 95% Student interval. One run has NaN for an interval."""

    runs: int
    mean: float
    low: float
    high: float
    half_width: float  # before the interval is cut at the metric's floor


def estimate(values: Sequence[float], metric: Metric, is_geometric: bool = False) -> Estimate:
    """The interval stops at the metric's floor, or at the lowest value if that lies below it.

    A geometric mean has the interval of the values' logarithms.
    """
    if is_geometric:
        logs = estimate([*map(math.log, values)], Metric("logarithm", floor=None))
        mean, low, high = (math.exp(min(each, 700)) for each in (logs.mean, logs.low, logs.high))
        return Estimate(logs.runs, mean, low, high, (high - low) / 2)
    runs, mean = len(values), statistics.fmean(values)
    if runs == 1:
        return Estimate(runs, mean, math.nan, math.nan, math.nan)
    half = half_interval(values)
    low, high, floor = mean - half, mean + half, metric.floor
    if floor is not None:
        if metric.lower_is_better or min(values) >= floor:
            low = max(low, min(floor, mean, *values))
        elif max(values) <= floor:  # higher is better, so perfect play bounds it from above
            high = min(high, max(floor, mean))
    return Estimate(runs, mean, low, high, half)


class MeanPoint(NamedTuple):
    """A point on the mean curve of several runs."""

    games: float
    seconds: float
    grade: Estimate


def mean_curve(
    curves: Sequence[Sequence[Point]],
    metric: Metric,
    along: Along = "games",
    is_geometric: bool = False,
) -> list[MeanPoint]:
    """The mean of finished runs at equal games or seconds, wherever one of them was graded.

    A run is interpolated between its grades. It does not count before its first, and it keeps its
    last one after its end.
    """
    axis = 0 if along == "games" else 1
    runs = [np.array(curve, dtype=float) for curve in curves if curve]
    runs = [run[np.isfinite(run[:, axis])] for run in runs]
    places = sorted({place for run in runs for place in run[:, axis].tolist()})
    filled = [
        [np.interp(places, run[:, axis], column, left=math.nan) for column in run.T]
        for run in runs
        if len(run)
    ]
    means = []
    for at, place in enumerate(places):
        begun = [Point(*(float(column[at]) for column in run)) for run in filled]
        begun = [point for point in begun if not math.isnan(point.value)]
        games = place if along == "games" else statistics.fmean(p.games for p in begun)
        seconds = place if along == "seconds" else statistics.fmean(p.seconds for p in begun)
        grade = estimate([point.value for point in begun], metric, is_geometric)
        means.append(MeanPoint(games, seconds, grade))
    return means
