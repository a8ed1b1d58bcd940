"""Reads a run's curves, and knows which of them measures its strength."""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from vecgame.grading.solver import NASH_CONV, REGRET, Metric
from vecgame.runs.folder import METRICS

Row: TypeAlias = Mapping[str, float]

POSITION = "step", "games", "seconds"  # the keys of a row that are not curves


class Point(NamedTuple):
    """A value, and how long its run had trained for it. `seconds` is NaN if it was not logged."""

    games: float
    seconds: float
    value: float


def against(baseline: str) -> Metric:
    """The curve of the results against the policy of this name."""
    return Metric(f"baseline/{baseline.replace(':', '_')}", lower_is_better=False, floor=None)


def is_number(value: Any) -> TypeGuard[float]:
    """Whether a value from a JSON file is a finite number."""
    return type(value) in (int, float) and abs(value) < 1e300


def _lines(folder: Path) -> list[bytes]:
    with suppress(FileNotFoundError):
        return [line for line in (folder / METRICS).read_bytes().splitlines() if line.strip()]
    return []


def _row(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line), dict) and is_number(row.get("step")):
            return row
    return None


def read_metrics(folder: Path, having: str = "step") -> list[dict[str, Any]]:
    """The rows of metrics.jsonl, less any that are garbled or that a crash cut short.

    Only those `having` this key are parsed.
    """
    key = json.dumps(having).encode()
    return [row for line in _lines(folder) if key in line and (row := _row(line))]


def has_bad_lines(folder: Path) -> bool:
    """Whether metrics.jsonl holds anything but rows in the order of their games."""
    rows = [_row(line) for line in _lines(folder)]
    steps = [row["step"] for row in rows if row]
    return len(steps) < len(rows) or steps != sorted(steps)


def named_metric(result: Mapping[str, Any]) -> Metric | None:
    """The metric that a result names. An older one names none, but may hold an exact grade."""
    with suppress(KeyError, TypeError):
        named = Metric(**result["metric"])
        if isinstance(named.name, str) and (named.floor is None or is_number(named.floor)):
            return named
    return next((metric for metric in (NASH_CONV, REGRET) if metric.name in result), None)


def main_metric(result: Mapping[str, Any], rows: list[dict[str, Any]]) -> Metric | None:
    """The metric of a run's main curve: the one that its result names, or else a usual one."""
    candidates = named_metric(result), NASH_CONV, REGRET, against("random")
    return next((metric for metric in candidates if metric and curve(rows, metric.name)), None)


def curves_in(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names of all curves."""
    return sorted({key for row in rows for key in row}.difference(POSITION))


def curve(rows: list[dict[str, Any]], name: str) -> list[Point]:
    """The points of the curve called `name`."""
    return [
        Point(row["step"], row["seconds"] if is_number(row.get("seconds")) else math.nan, row[name])
        for row in rows
        if is_number(row.get(name))
    ]


def with_final_grade(rows: list[dict[str, Any]], result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A run that was stopped between two grades has its last one only in its result."""
    metric, games = named_metric(result), result.get("games")
    if not (metric and "stopped_by" in result and is_number(games)):
        return rows
    if any(point.games == games for point in curve(rows, metric.name)):
        return rows
    final = {"step": games, "games": games, "seconds": result.get("seconds")}
    if rows and rows[-1]["step"] == games:
        *rows, final = rows
    return [*rows, final | {metric.name: result.get("objective")}]
