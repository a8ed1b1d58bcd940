"""task=sweep: a folder of jobs as a ranking, tables and figures."""

from collections.abc import Iterator
from typing import Any

from vecgame.checks import VecgameError
from vecgame.cli.spreadsheets import write_csv
from vecgame.cli.tasks.evaluation import Evaluation, Report, Task
from vecgame.runs.folder import plain
from vecgame.sweeps.ranking import Setting
from vecgame.sweeps.results import Sweep
from vecgame.sweeps.statistics import mean_curve

_COLUMNS = (
    "settings",
    "metric",
    "runs",
    "mean",
    "interval95",
    "seconds",
    "low95",
    "high95",
    "geometric_mean",
    "status",
    "games",
    "reached",
)
_CURVE_COLUMNS = "settings", "metric", "games", "seconds", "runs", "mean", "low95", "high95"
_TABLES = "sweep.csv", "sweep_curves.csv", "runs.csv"


def sweep(job: Evaluation) -> Report:
    """Rank the settings by their final grade, averaged over seeds. Metrics are never mixed."""
    if job.config.path is None:
        raise VecgameError("task=sweep needs path=, the folder of a multirun")
    results = Sweep(job.config.path, objective=job.config.objective)
    if job.config.objective and not results.settings:
        raise VecgameError(f"objective={job.config.objective}: {results.as_text().splitlines()[1]}")
    ranked, runs, best = results.ranking, results.runs, results.best_folder()
    tables: list[list[Any]] = [
        [_COLUMNS, *([row[column] for column in _COLUMNS] for row in ranked)],
        [_CURVE_COLUMNS, *(row for setting in results.settings for row in _curve_rows(setting))],
        [[*runs[0]], *([*row.values()] for row in runs)],
    ]
    for name, rows in zip(_TABLES, tables, strict=True):
        write_csv(job.folder / name, rows)
    figures = [job.add_figure(figure, name) for name, figure in results.figures().items()]
    fields = {
        "ranking": ranked,
        "best": best and str(best),
        "importance": results.importance,
        "comparisons": results.comparisons,
        "failures": results.failures(),
        "warnings": results.warnings(),
    }
    return fields, f"{results.as_text()}\nsee {', '.join([*figures, *_TABLES])}"


def _curve_rows(setting: Setting) -> Iterator[list[Any]]:
    """The rows of sweep_curves.csv. What is not known is left empty."""
    for games, seconds, grade in mean_curve([job.curve for job in setting.jobs], setting.metric):
        numbers = int(games), seconds, grade.runs, grade.mean, grade.low, grade.high
        yield [setting.title, setting.metric.name, *plain(numbers)]


SWEEP = Task(
    sweep,
    reads=("path", "objective"),
    writes=("sweep.*", "sweep_keys.*", *_TABLES),
    paths=("path",),
    usual_game=None,
)
