"""Draws mean curves with their bands over seeds, and the figure of a sweep."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from vecgame.display import Axes, Figure, new_figure, short
from vecgame.grading.solver import Metric
from vecgame.runs.curves import Point
from vecgame.sweeps.ranking import Group
from vecgame.sweeps.statistics import (
    Along,
    estimate,
    geometric_curve,
    geometric_estimate,
    mean_curve,
)

_MOST_PLOTTED = 10  # as many as there are colours
_MARKERS = "osD^vP<X>*"  # they tell curves apart in black and white
_LEGEND_WIDTH = 72  # characters


def draw_curves(
    axes: Axes,
    groups: Mapping[str, Sequence[Sequence[Point]]],
    metric: Metric,
    along: Along = "games",
    spans_runs: bool = False,
    is_geometric: bool = False,
) -> None:
    """Draw each group's mean curve with its 95% band, and put a legend below the axes.

    `groups` has the curves of each label's runs. A mean is dotted while some of its runs have no
    grade yet. The figure needs a constrained layout, with room for the legend. With `spans_runs`, a
    band goes from the lowest run to the highest instead.
    """
    lines, labels, means, lows = [], [], [], []
    for place, (label, curves) in enumerate(groups.items()):
        points = (
            geometric_curve(curves, along) if is_geometric else mean_curve(curves, metric, along)
        )
        colour = f"C{place}"
        x = np.array([getattr(point, along) for point in points])
        runs, mean, low, high, _ = np.array([point.grade for point in points]).reshape(-1, 5).T
        if spans_runs:
            each = [
                np.interp(x, [getattr(at, along) for at in curve], [at.value for at in curve])
                for curve in curves
            ]
            low, high = np.min(each, 0), np.max(each, 0)
        count = int(runs.max(initial=0))
        full = runs == count
        early = slice(int((~full).sum()) + 1)
        axes.plot(x[early], mean[early], ":", color=colour)
        marker, every = _MARKERS[place % len(_MARKERS)], max(int(full.sum()) // 8, 1)
        lines += axes.plot(x[full], mean[full], color=colour, marker=marker, ms=4, markevery=every)
        if count > 1:
            axes.fill_between(x[full], low[full], high[full], color=colour, alpha=0.18, linewidth=0)
            if full.sum() == 1:  # a band of one point has no width
                axes.vlines(x[full], low[full], high[full], color=colour, alpha=0.4, linewidth=4)
        labels.append(_legend_entry(label, count))
        means += mean.tolist()
        lows += low[full].tolist()
    if is_geometric and means and max(means) > 10 * min(means):
        axes.set_yscale("log")
        # The band of two seeds can span many decades.
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, min(means) / 10), min(high, max(means) * 3))
    else:
        _scale(axes, metric, means, lows)
    axes.set_xlim(left=0)
    if along == "games":
        axes.xaxis.set_major_formatter(lambda games, _: short(games))
    axes.set_xlabel("games played" if along == "games" else "seconds of training")
    axes.set_ylabel(_named(metric), parse_math=False)
    axes.grid(alpha=0.25)
    legend = axes.legend(
        lines, labels, loc="upper left", bbox_to_anchor=(0, -0.17), fontsize=9, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _legend_entry(label: str, runs: int) -> str:
    count = {0: "no curve", 1: "one run, no band"}.get(runs, f"{runs} runs")
    return textwrap.fill(f"{label} ({count})", _LEGEND_WIDTH)


def _named(metric: Metric) -> str:
    return f"{metric.name} ({'lower' if metric.lower_is_better else 'higher'} is better)"


def _scale(axes: Axes, metric: Metric, means: list[float], lows: list[float]) -> None:
    """Make the axis logarithmic if the curves fall far towards 0, but linear where they meet it."""
    sizes = [abs(mean) for mean in means if mean]
    if metric.floor != 0 or not sizes or max(means) < 10 * min(sizes):
        return
    lowest = float(np.nanmin(means + lows))
    if lowest >= min(sizes) / 10:
        axes.set_yscale("log")
    else:
        linear = 10 ** math.floor(math.log10(max(min(sizes), max(sizes) * 1e-5)))
        axes.set_yscale("symlog", linthresh=linear, linscale=0.5)
        axes.set_ylim(bottom=min(lowest * 1.3, 0))


def mean_name(group: Group) -> str:
    """The kind of mean that ranks the group."""
    return "geometric mean" if group.is_geometric else "mean"


def final_label(metric: Metric) -> str:
    return f"final {_named(metric)}"


def draw_sweep(ranked: Sequence[Group]) -> Figure:
    """For each metric, the curves and the final grades of its groups, which come best first."""
    totals = Counter(group.metric for group in ranked)
    shown: dict[Metric, dict[str, Group]] = {metric: {} for metric in totals}
    for group in ranked:
        if (rank := len(shown[group.metric]) + 1) <= _MOST_PLOTTED:
            shown[group.metric][f"{rank}. {group.settings}"] = group
    entries = [_legend_entry(label, 1) for groups in shown.values() for label in groups]
    if not any(job.curve for group in ranked for job in group.jobs):  # as in evaluate.py's sweeps
        figure = new_figure(11, 4.2 * len(shown))
        for groups, (axes,) in zip(
            shown.values(), figure.subplots(len(shown), squeeze=False), strict=True
        ):
            _draw_finals(axes, [*groups.values()], [textwrap.fill(label, 48) for label in groups])
        return figure
    figure = new_figure(11, 4.2 * len(shown) + 0.2 * sum(text.count("\n") + 1 for text in entries))
    grid = figure.subplots(len(shown), 2, squeeze=False, width_ratios=(2, 1))
    for (metric, groups), (curves, finals) in zip(shown.items(), grid, strict=True):
        by_label = {label: [job.curve for job in group.jobs] for label, group in groups.items()}
        values = (point.value for own in by_label.values() for curve in own for point in curve)
        is_geometric = next(iter(groups.values())).is_geometric and min(values, default=0) > 0
        draw_curves(curves, by_label, metric, is_geometric=is_geometric)
        some = f": the best {len(groups)} of {totals[metric]}" * (len(groups) < totals[metric])
        mean = "Geometric mean" if is_geometric else "Mean"
        curves.set_title(f"{mean} over seeds, with its 95% band{some}", fontsize=11)
        _draw_finals(finals, [*groups.values()], [f"{rank + 1}." for rank in range(len(groups))])
    return figure


def _draw_finals(axes: Axes, groups: list[Group], labels: list[str]) -> None:
    for place, group in enumerate(groups):
        grades, colour = group.grades, f"C{place}"
        final = geometric_estimate(grades) if group.is_geometric else estimate(grades, group.metric)
        if final.runs > 1:
            axes.hlines(place, final.low, final.high, color=colour, alpha=0.4, linewidth=4)
        axes.plot(grades, [place] * len(grades), "|", color="0.2", markersize=11)
        axes.plot(final.mean, place, _MARKERS[place], color=colour)
    axes.set_yticks(range(len(groups)), labels, parse_math=False)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.set_xlabel(f"final {groups[0].metric.name}", parse_math=False)
    axes.set_title(f"Each run (|), {mean_name(groups[0])}, 95% interval", fontsize=11)
    if groups[0].is_geometric and axes.dataLim.x1 > 10 * axes.dataLim.x0:
        axes.set_xscale("log")
    else:
        axes.locator_params("x", nbins=4)
    axes.grid(axis="x", alpha=0.25)
