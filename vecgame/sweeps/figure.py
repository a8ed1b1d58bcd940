"""Draws mean curves with their bands over seeds, and the figure of a sweep."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from vecgame.display import Axes, Figure, new_figure, short
from vecgame.grading.solver import Metric
from vecgame.runs.curves import Point
from vecgame.sweeps.ranking import Setting
from vecgame.sweeps.statistics import Along, estimate, mean_curve

_MOST_PLOTTED = 10  # as many as there are colours
_MARKERS = "osD^vP<X>*"  # they tell curves apart in black and white
_LEGEND_WIDTH = 72  # characters


def draw_curves(
    axes: Axes,
    settings: Mapping[str, Sequence[Sequence[Point]]],
    metric: Metric,
    along: Along = "games",
    spans_runs: bool = False,
    is_geometric: bool = False,
) -> None:
    """Draw each setting's mean curve with its 95% band, and put a legend below the axes.

    `settings` has the curves of each label's runs. A mean is dotted while some of its runs have no
    grade yet. The figure needs a constrained layout, with room for the legend. With `spans_runs`, a
    band goes from the lowest run to the highest instead.
    """
    lines, labels, means, lows = [], [], [], []
    for place, (label, curves) in enumerate(settings.items()):
        points = mean_curve(curves, metric, along, is_geometric)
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
    axes.set_ylabel(with_direction(metric), parse_math=False)
    axes.grid(alpha=0.25)
    legend = axes.legend(
        lines, labels, loc="upper left", bbox_to_anchor=(0, -0.17), fontsize=9, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _legend_entry(label: str, runs: int) -> str:
    count = {0: "no curve", 1: "one run, no band"}.get(runs, f"{runs} runs")
    return textwrap.fill(f"{label} ({count})", _LEGEND_WIDTH)


def with_direction(metric: Metric) -> str:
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


def draw_sweep(ranked: Sequence[Setting]) -> Figure:
    """For each metric, the curves and the final grades of its settings, which come best first."""
    by_metric = defaultdict(list)
    for setting in ranked:
        by_metric[setting.metric, setting.goal].append(setting)
    has_curves = any(job.curve for setting in ranked for job in setting.jobs)
    shown = (setting for settings in by_metric.values() for setting in settings[:_MOST_PLOTTED])
    legend_lines = sum(_legend_entry(f"10. {each.title}", 1).count("\n") + 1 for each in shown)
    figure = new_figure(11, 4.2 * len(by_metric) + 0.2 * legend_lines * has_curves)
    widths = (2, 1) if has_curves else (1,)
    grid = figure.subplots(len(by_metric), len(widths), squeeze=False, width_ratios=widths)
    for ((metric, _), settings), row in zip(by_metric.items(), grid, strict=True):
        best = {f"{n}. {each.title}": each for n, each in enumerate(settings[:_MOST_PLOTTED], 1)}
        if has_curves:
            curves = {label: [job.curve for job in each.jobs] for label, each in best.items()}
            values = (point.value for own in curves.values() for curve in own for point in curve)
            is_geometric = settings[0].is_geometric and min(values, default=0) > 0
            draw_curves(row[0], curves, metric, is_geometric=is_geometric)
            some = f": the best {len(best)} of {len(settings)}" * (len(best) < len(settings))
            mean = "Geometric mean" if is_geometric else "Mean"
            row[0].set_title(f"{mean} over seeds, with its 95% band{some}", fontsize=11)
        labels = [label.split()[0] if has_curves else textwrap.fill(label, 48) for label in best]
        _draw_finals(row[-1], [*best.values()], labels)
    return figure


def _draw_finals(axes: Axes, settings: list[Setting], labels: list[str]) -> None:
    for place, setting in enumerate(settings):
        grades, colour = setting.values, f"C{place}"
        final = estimate(grades, setting.ranked_by, setting.is_geometric)
        if final.runs > 1:
            axes.hlines(place, final.low, final.high, color=colour, alpha=0.4, linewidth=4)
        axes.plot(grades, [place] * len(grades), "|", color="0.2", markersize=11)
        axes.plot(final.mean, place, _MARKERS[place], color=colour)
    axes.set_yticks(range(len(settings)), labels, parse_math=False)
    axes.set_ylim(len(settings) - 0.5, -0.5)
    axes.set_xlabel(f"final {settings[0].ranked_by.name}", parse_math=False)
    axes.set_title(f"Each run (|), {settings[0].mean_name}, 95% interval", fontsize=11)
    if settings[0].is_geometric and axes.dataLim.x1 > 10 * axes.dataLim.x0:
        axes.set_xscale("log")
        axes.tick_params("x", which="minor", labelbottom=False)  # they would overlap
    else:
        axes.locator_params("x", nbins=4)
    axes.grid(axis="x", alpha=0.25)
