"""Reads a run's curves, and knows which of them measures its strength."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from vecgame.runs.folder import METRICS
from vecgame.solver import NASH_CONV, REGRET, Metric


def against(baseline: str) -> Metric:
    """The curve of the results against the policy of this name."""
    return Metric(f"baseline/{baseline.replace(':', '_')}", lower_is_better=False, floor=None)


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The rows of metrics.jsonl, less a last one that a crash cut short."""
    rows = []
    with suppress(FileNotFoundError):
        for line in (folder / METRICS).read_bytes().splitlines():
            with suppress(ValueError):
                rows.append(json.loads(line))
    return [row for row in rows if isinstance(row, dict) and "step" in row]


def main_metric(result: Mapping[str, Any], rows: list[dict[str, Any]]) -> Metric | None:
    """The metric that ranks a run: the one that its result names, or else a usual one."""
    candidates = [NASH_CONV, REGRET, against("random")]
    with suppress(KeyError, TypeError):
        candidates.insert(0, Metric(**result["metric"]))
    return next((metric for metric in candidates if curve(rows, metric.name)), None)


def curve(rows: list[dict[str, Any]], name: str) -> list[tuple[int, float]]:
    """The games and the value at each point of the curve called `name`."""
    return [(row["step"], row[name]) for row in rows if row.get(name) is not None]
