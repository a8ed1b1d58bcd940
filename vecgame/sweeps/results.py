"""The results of a sweep, for Python, for `task=sweep` and for the end of the sweep itself."""

from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from vecgame.checks import VecgameError, checked
from vecgame.display import Figure, aligned, as_html, short
from vecgame.runs.folder import CHECKPOINT, user_path
from vecgame.runs.run import Run
from vecgame.sweeps import comparison
from vecgame.sweeps.figure import draw_sweep
from vecgame.sweeps.jobs import SweepJob, compared_keys, label, read_jobs, varying_keys
from vecgame.sweeps.key_figure import draw_keys
from vecgame.sweeps.ranking import Setting, ranked_settings

_COLUMN_OF_KEY = {"games": "budget", "objective": "metric"}  # runs.csv has results of those names


class Sweep:
    """All that is known of the jobs in or below `path`. docs/sweeps.md has the fields.

    The curve `objective` ranks them, or else each run's own. Each metric and each `stop_at` has its
    own ranking, and the `contenders` are the settings of the commonest. With `trust`,
    `best` may import code that came with the run.
    """

    def __init__(
        self, path: str | PathLike[str], *, trust: bool = False, objective: str | None = None
    ) -> None:
        self.root, self._trust = user_path(path), trust
        self.jobs = read_jobs(self.root, checked("objective", objective, str | None))
        self.runs = _runs(self.jobs)
        self.keys = compared_keys(self.jobs)
        self.settings = ranked_settings(self.jobs, self.keys)
        self.ranking = [setting.summary() for setting in self.settings]
        kinds = Counter((job.metric, job.goal) for job in self.jobs if job.metric)
        main = max(kinds, key=kinds.__getitem__, default=None)
        self.contenders = [each for each in self.settings if (each.metric, each.goal) == main]
        rivals = [each for each in self.contenders if each.status == self.contenders[0].status]
        self.comparisons = comparison.comparisons(rivals) if rivals else []
        # Grades after different shares of the budget would overstate what the keys do.
        is_pruned = any(each.status == "pruned" for each in self.contenders)
        self._searched = [each for each in self.contenders if not (is_pruned or each.is_retest)]
        self.importance = comparison.importance(self._searched, self.keys) if self._searched else {}

    def failures(self) -> list[dict[str, str]]:
        """The jobs that cannot be ranked."""
        keys = [*self.keys, "seed"]
        return [
            {
                "job": job.name,
                "settings": label(job, keys),
                "status": job.status,
                "error": job.error,
            }
            for job in self.jobs
            if not job.metric
        ]

    def warnings(self) -> list[dict[str, str]]:
        ranked = (job for setting in self.settings for job in setting.jobs)
        return [{"job": job.name, "warning": text} for job in ranked for text in job.warnings]

    def best_folder(self) -> Path | None:
        """That of the best job of the best setting."""
        if not self.contenders:
            return None
        winner = self.contenders[0]
        best = min if winner.ranked_by.lower_is_better else max
        return self.root / best(winner.jobs, key=winner.score).name

    @property
    def best(self) -> Run:
        """The best run of the best setting."""
        folder = self.best_folder()
        if not (folder and (folder / CHECKPOINT).exists()):
            raise VecgameError(f"{self.root} has no finished training run to open")
        return Run(folder, trust=self._trust)

    def figures(self) -> dict[str, Figure]:
        """The Matplotlib figures, by the names of their files."""
        figures = {"sweep": draw_sweep(self.settings)} if self.settings else {}
        if len(self._searched) > 1:
            figures["sweep_keys"] = draw_keys(self._searched, self.importance)
        return figures

    def as_text(self, most_rows: int | None = None) -> str:
        """The ranking, what follows from it, and what is wrong with any job."""
        lines = [_table(self.settings, most_rows) if self.settings else "no job can be ranked"]
        if any(setting.is_retest for setting in self.settings):
            lines.append("A retest has fresh seeds, so it has not gained from being picked.")
        if self.comparisons:
            lines.append(comparison.verdict(self.comparisons))
        if len(self.importance) > 1:
            listed = ", ".join(f"{key} {share:.0%}" for key, share in self.importance.items())
            lines.append(f"Share of the variance that each key explains: {listed}")
        if best := self.best_folder():
            lines.append(f"The best run is {best}")
        for failure in self.failures():
            line = "job {job} ({settings}) {status}: {error}".format(**failure)
            lines.append(line.replace(" () ", " ", 1).rstrip(": "))
        lines += ["job {job} is ranked, but {warning}".format(**each) for each in self.warnings()]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return as_html(repr(self), self.figures().get("sweep"))


def _runs(jobs: list[SweepJob]) -> list[dict[str, Any]]:
    """The rows of runs.csv."""
    columns = {_COLUMN_OF_KEY.get(key, key): key for key in varying_keys(jobs)}
    return [
        {"job": job.name, "status": job.status, "objective": job.grade}
        | {"seconds": job.seconds, "games": job.games}
        | {column: _cell(job.settings.get(key)) for column, key in columns.items()}
        for job in jobs
    ]


def _cell(value: Any) -> Any:
    return str(value) if isinstance(value, list) else value


def _table(ranked: list[Setting], most_rows: int | None) -> str:
    goals = any(setting.goal is not None for setting in ranked)
    titles = "metric", "runs", "geometric mean", "mean", "95% interval", "seconds"
    table = [["settings, best first", *["reached stop_at", "games"] * goals, *titles]]
    for setting in ranked[:most_rows]:
        row, reached = setting.summary(), f"{setting.reached} of {len(setting.jobs)}"
        progress = ["-" if setting.goal is None else reached, short(row["games"])] * goals
        interval = f"{row['low95']:.6f} to {row['high95']:.6f}" if row["runs"] > 1 else "one run"
        geometric = "-" if row["geometric_mean"] is None else f"{row['geometric_mean']:.3g}"
        numbers = str(row["runs"]), geometric, f"{row['mean']:.6f}", interval
        seconds = f"{row['seconds']:.1f}".replace("nan", "-")
        table.append([setting.title, *progress, row["metric"], *numbers, seconds])
    left_out = len(ranked) - len(table[1:])
    return aligned(table) + f"\nand {left_out} more settings" * bool(left_out)
