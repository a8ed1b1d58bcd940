"""task=sweep: a folder of training runs as a ranked table and a plot."""

import math
import statistics
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from vecgame.checks import VecgameError
from vecgame.cli.spreadsheets import write_csv
from vecgame.cli.tasks.evaluation import Evaluation, Report
from vecgame.display import aligned
from vecgame.runs.building import flattened
from vecgame.runs.curves import curve, main_metric, read_metrics
from vecgame.runs.folder import CONFIG, read_result, user_path

_INCIDENTAL = "seed", "out", "resume", "if_exists", "checkpoint_seconds", "grades", "threads"
_MOST_PLOTTED = 10


@dataclass(frozen=True)
class _Job:
    name: str
    settings: dict[str, Any]
    result: dict[str, Any]
    rows: list[dict[str, Any]]

    def curve(self, metric: str) -> list[tuple[int, float]]:
        return curve(self.rows, metric)


def _read(root: Path) -> list[_Job]:
    if not root.is_dir():
        raise VecgameError(f"the sweep folder {root} does not exist")
    jobs = []
    for file in sorted(root.rglob(CONFIG), key=lambda path: (len(str(path)), path)):
        try:
            config = yaml.safe_load(file.read_bytes())
        except yaml.YAMLError:
            config = {"learner": None}
        if isinstance(config, dict) and "learner" in config:
            folder = file.parent
            name = str(folder.relative_to(root))
            jobs.append(_Job(name, flattened(config), read_result(folder), read_metrics(folder)))
    if not jobs:
        raise VecgameError(f"{root} holds no training runs")
    return jobs


def _varied(jobs: list[_Job]) -> list[str]:
    """The keys in which jobs that have them differ."""
    values: dict[str, set[str]] = defaultdict(set)
    for job in jobs:
        for key, value in job.settings.items():
            if key not in _INCIDENTAL and (key, value) != ("games", None):
                values[key].add(_text(value))
    return [key for key, seen in values.items() if len(seen) > 1]


def _text(value: Any) -> str:
    """A setting, the same whether or not the job lived to check its type."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _label(job: _Job, keys: list[str]) -> str:
    def setting(key: str, value: Any) -> str:
        group, target, _ = key.partition("._target_")
        return f"{group}={str(value).rpartition('.')[2]}" if target else f"{key}={_text(value)}"

    return " ".join(setting(key, job.settings[key]) for key in keys if key in job.settings)


def t_quantile(freedom: int) -> float:
    """The t with 95% of Student's distribution between -t and t.

    With t = sqrt(freedom) tan(angle), the density of the angle is proportional to a power of cos.
    """
    angle = np.linspace(0, math.pi / 2, 100_001)
    density = np.cos(angle) ** (freedom - 1)
    mass = density.cumsum() - (density + density[0]) / 2
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, angle))


def _summary(label: str, jobs: list[_Job], metric: str) -> dict[str, Any]:
    finals = [job.curve(metric)[-1][1] for job in jobs]
    n, half = len(finals), math.nan
    if n > 1:
        half = t_quantile(n - 1) * statistics.stdev(finals) / math.sqrt(n)
    seconds = statistics.fmean(job.result.get("seconds", math.nan) for job in jobs)
    numbers = {"runs": n, "mean": statistics.fmean(finals), "interval95": half, "seconds": seconds}
    return {"settings": label, "metric": metric, **numbers, "jobs": [job.name for job in jobs]}


def sweep(job: Evaluation) -> Report:
    """Rank the settings by their final grade, averaged over seeds. Metrics are never mixed."""
    if job.config.path is None:
        raise VecgameError("task=sweep needs path=, the folder of a multirun")
    jobs = _read(user_path(job.config.path))
    varied = _varied(jobs)
    groups, failures, signs = defaultdict(list), [], {}
    for each in jobs:
        status = each.result.get("status", "unfinished")
        metric = main_metric(each.result, each.rows)
        if status == "done" and metric:
            label = _label(each, varied)
            groups[label or "all", metric.name].append(each)
            signs[metric.name] = 1 if metric.lower_is_better else -1
        else:
            error = each.result.get("error", "it has no metrics" if status == "done" else "")
            settings = _label(each, [*varied, "seed"])
            failures.append(
                {"job": each.name, "settings": settings, "status": status, "error": error}
            )
    ranked = [_summary(label, members, metric) for (label, metric), members in groups.items()]
    ranked.sort(key=lambda r: (r["metric"], r["mean"] * signs[r["metric"]]))

    columns = ["settings", "metric", "runs", "mean", "interval95", "seconds"]
    write_csv(job.folder / "sweep.csv", [columns, *([row[c] for c in columns] for row in ranked)])
    table = [["settings, best first", "metric", "runs", "mean", "95% interval", "seconds"]]
    for row in ranked:
        interval = f"+- {row['interval95']:.6f}" if row["runs"] > 1 else "one run"
        numbers = str(row["runs"]), f"{row['mean']:.6f}", interval, f"{row['seconds']:.1f}"
        table.append([row["settings"], row["metric"], *numbers])
    lines = [aligned(table) if ranked else "no job finished"]
    lines += ["job {job} ({settings}) {status}: {error}".format(**f).rstrip(": ") for f in failures]
    if ranked:
        _draw(job.folder / "sweep.png", ranked, groups)
        lines.append("see sweep.png")
    return {"ranking": ranked, "failures": failures}, "\n".join(lines)


def _draw(
    path: Path, ranked: list[dict[str, Any]], groups: dict[tuple[str, str], list[_Job]]
) -> None:
    """For each metric: every run's curve, and the final means with their intervals."""
    from matplotlib.figure import Figure

    metrics = list(dict.fromkeys(row["metric"] for row in ranked))
    figure = Figure(figsize=(12, 4 * len(metrics)), layout="constrained")
    grid = figure.subplots(len(metrics), 2, squeeze=False)
    for metric, (curves, finals) in zip(metrics, grid, strict=True):
        rows = [row for row in ranked if row["metric"] == metric][:_MOST_PLOTTED]
        for place, row in enumerate(rows):
            for each in groups[row["settings"], metric]:
                games, values = zip(*each.curve(metric), strict=True)
                curves.plot(games, values, ".-", color=f"C{place}", alpha=0.7)
                finals.plot(values[-1], place, "|", color=f"C{place}")
            finals.errorbar(row["mean"], place, xerr=row["interval95"], fmt="o", color=f"C{place}")
        if curves.dataLim.ymin > 0:
            curves.set_yscale("log")
        curves.set(xlabel="games", ylabel=metric, title="each run")
        labels = [textwrap.fill(row["settings"], 40) for row in rows]
        finals.set_yticks(range(len(rows)), labels, parse_math=False, fontsize=9)
        finals.set(xlabel=f"final {metric}", title="mean and 95% interval", ylim=(len(rows), -1))
        finals.locator_params("x", nbins=5)
    figure.savefig(path)
