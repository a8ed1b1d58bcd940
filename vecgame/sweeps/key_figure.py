"""Draws a sweep's final grades against each of its keys, and a heat map of the two that matter."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vecgame.display import Axes, Figure, new_figure
from vecgame.runs.curves import is_number
from vecgame.sweeps.figure import with_direction
from vecgame.sweeps.jobs import SweepJob, label
from vecgame.sweeps.ranking import Setting

_MOST_KEYS, _COLUMNS = 8, 3
_MOST_LEVELS = 12  # a key with more values is drawn on an axis of numbers, as after a random search


def draw_keys(settings: Sequence[Setting], importance: Mapping[str, float]) -> Figure:
    """The settings share a metric, and `importance` has the most important key first."""
    keys, jobs = [*importance][:_MOST_KEYS], [job for setting in settings for job in setting.jobs]
    panels = len(keys) + (len(keys) > 1)
    columns, rows = min(panels, _COLUMNS), -(-panels // _COLUMNS)
    figure = new_figure(max(4.4 * columns, 6), 3.9 * rows)
    for number, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, number)
        _against_key(axes, jobs, key, settings[0])
        axes.set_title(f"Explains {importance[key]:.0%} of the variance", fontsize=11)
    if len(keys) > 1:
        _heat_map(figure, figure.add_subplot(rows, columns, panels), jobs, keys[:2], settings[0])
    return figure


def _positions(axis: Any, jobs: Sequence[SweepJob], key: str) -> tuple[list[float], bool]:
    """Label an axis for `key`. Returns each job's place on it, and whether those are levels."""
    values: list[Any] = [job.settings.get(key) for job in jobs]
    texts = [label(job, [key]).partition("=")[2] or "none" for job in jobs]
    axis.set_label_text(key.removesuffix("._target_"), parse_math=False)
    if all(map(is_number, values)) and len(set(texts)) > _MOST_LEVELS:
        if min(values) > 0 and max(values) > 20 * min(values):
            axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        return values, False
    order = {
        t: (0, v, "") if is_number(v) else (1, 0, t) for t, v in zip(texts, values, strict=True)
    }
    places = {text: place for place, text in enumerate(sorted(order, key=order.__getitem__))}
    names = [f"{order[text][1]:.4g}" if not order[text][0] else text[-24:] for text in places]
    is_crowded = axis.axis_name == "x" and len(names) * max(map(len, names)) > 36
    axis.set_ticks(range(len(names)), names, parse_math=False, rotation=45 * is_crowded)
    return [places[text] for text in texts], True


def _means(places: Sequence[Any], jobs: Sequence[SweepJob], setting: Setting) -> dict[Any, float]:
    """The mean grade at each place, of the kind that ranks the settings."""
    grades = defaultdict(list)
    for place, job in zip(places, jobs, strict=True):
        grades[place].append(job.value)
    mean = statistics.geometric_mean if setting.is_geometric else statistics.fmean
    return {place: mean(grades[place]) for place in sorted(grades)}


def _spans_decades(jobs: Sequence[SweepJob], setting: Setting) -> bool:
    grades = [job.value for job in jobs]
    return setting.is_geometric and max(grades) > 5 * min(grades)


def _against_key(axes: Axes, jobs: Sequence[SweepJob], key: str, setting: Setting) -> None:
    x, has_levels = _positions(axes.xaxis, jobs, key)
    axes.plot(x, [job.value for job in jobs], ".", color="0.45", alpha=0.7, label="a run")
    if has_levels:
        means = _means(x, jobs, setting)
        axes.plot([*means], [*means.values()], "o-", color="C0", label=setting.mean_name)
    axes.set_yscale("log" if _spans_decades(jobs, setting) else "linear")
    axes.set_ylabel(f"final {with_direction(setting.ranked_by)}", parse_math=False)
    axes.grid(alpha=0.25)
    axes.legend(fontsize=9)


def _heat_map(
    figure: Figure, axes: Axes, jobs: Sequence[SweepJob], keys: Sequence[str], setting: Setting
) -> None:
    """Brighter is better. Without a grid of values, each setting is a dot."""
    (x, x_has_levels), (y, y_has_levels) = (
        _positions(axis, jobs, key)
        for axis, key in zip((axes.xaxis, axes.yaxis), keys, strict=True)
    )
    means = _means([*zip(x, y, strict=True)], jobs, setting)
    colours: dict[str, Any] = {
        "cmap": "viridis_r" if setting.ranked_by.lower_is_better else "viridis",
        "norm": "log" if _spans_decades(jobs, setting) else "linear",
    }
    drawn: Any
    if x_has_levels and y_has_levels:
        cells = np.full((int(max(y)) + 1, int(max(x)) + 1), np.nan)
        for (column, row), mean in means.items():
            cells[row, column] = mean
        drawn = axes.imshow(cells, origin="lower", aspect="auto", **colours)
        for (column, row), mean in means.items() if max(cells.shape) <= 6 else ():
            ink = "black" if sum(drawn.to_rgba(mean)[:3]) > 1.4 else "white"
            axes.text(column, row, f"{mean:.2g}", ha="center", va="center", color=ink, fontsize=8)
    else:
        columns, rows = zip(*means, strict=True)
        drawn = axes.scatter(columns, rows, c=[*means.values()], s=60, **colours)
    figure.colorbar(drawn).set_label(f"final {with_direction(setting.ranked_by)}", parse_math=False)
    axes.set_title(f"The {setting.mean_name} for both keys", fontsize=11)
