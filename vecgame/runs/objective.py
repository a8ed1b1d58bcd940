"""The objective, the curve that ranks a run: which way is better, and its cards in TensorBoard."""

import math
from collections.abc import Iterable

from vecgame.checks import VecgameError
from vecgame.grading.solver import NASH_CONV, REGRET, Metric
from vecgame.runs.curves import Row

GAMES_NEEDED = Metric("games_needed")
_FALLING_TO_ZERO = "error/", "loss/", "calibration/"
_LOWEST_DRAWN = 1e-9  # a perfect grade has no logarithm
POINTS_A_SEGMENT = 20


def objective_metric(name: str, known: Iterable[Metric] = ()) -> Metric:
    """The metric for `objective=NAME`. Unless it is a `known` one, the name tells its kind."""
    direction, _, curve = name.partition(":")
    if curve and direction in ("min", "max"):
        return Metric(curve, direction == "min", floor=None)
    for metric in (*known, NASH_CONV, REGRET):
        if metric.name == name:
            return metric
    if name.startswith(_FALLING_TO_ZERO):
        return Metric(name)
    if name.startswith("baseline/"):
        return Metric(name, lower_is_better=False, floor=None)
    raise VecgameError(
        f"objective={name} is none of nash_conv, regret, error/*, baseline/*, loss/* and "
        f"calibration/*. For another curve, say which way is better: min:{name} or max:{name}"
    )


def games_needed(games: float, grade: float, metric: Metric, goal: float) -> float:
    """What ranks a run with `stop_at=goal`, which has this `grade` after so many `games`.

    One that has not got there counts as two to three times its games, the more the further it is.
    """
    gap = abs(grade - goal)
    return games if metric.is_as_good(grade, goal) else games * (2 + gap / (1 + gap))


def on_drawn_scale(metric: Metric, grade: float) -> float:
    """A grade that falls to 0 spans decades, and TensorBoard opens with linear axes."""
    return math.log10(max(grade, _LOWEST_DRAWN)) if _falls_to_zero(metric) else grade


def drawn_name(metric: Metric) -> str:
    return f"Log10_{metric.name}" if _falls_to_zero(metric) else metric.name


def _falls_to_zero(metric: Metric) -> bool:
    return metric.lower_is_better and metric.floor == 0


def objective_cards(metric: Metric, grade: float) -> dict[str, float]:
    """By their tags. TensorBoard orders its cards by those, and capitals come first."""
    scaled = {f"Objective/{drawn_name(metric)}": on_drawn_scale(metric, grade)}
    return scaled | {f"Objective/{metric.name}": grade}


def points_between(before: Row, after: Row, at_end: int = 0) -> list[dict[str, float]]:
    """Rows on the straight lines between two rows.

    TensorBoard smooths over a few points, so with the grades alone it would draw a run far behind.
    So many more points come `at_end`.
    """
    start, end = int(before["step"]), int(after["step"])
    spaced = (start + (end - start) * n // POINTS_A_SEGMENT for n in range(POINTS_A_SEGMENT))
    steps = {*spaced, *range(end - at_end, end)}
    slopes = {tag: (after[tag] - before[tag]) / (end - start) for tag in before if tag in after}
    return [
        {tag: before[tag] + x * (step - start) for tag, x in slopes.items()} | {"step": step}
        for step in sorted(steps)
        if step > start
    ]
