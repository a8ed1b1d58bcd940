"""Ranks the settings of a sweep by their final grades, averaged over seeds."""

import math
from collections import defaultdict
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple, cast

from vecgame.grading.solver import Metric
from vecgame.sweeps.jobs import SweepJob, label
from vecgame.sweeps.statistics import estimate


class Setting(NamedTuple):
    """The jobs that differ only in their seed."""

    label: str  # the values that tell it from the others
    metric: Metric
    jobs: list[SweepJob]
    is_geometric: bool  # whether all grades of this metric are positive, in the whole sweep

    @property
    def grades(self) -> list[float]:
        return [cast(float, job.grade) for job in self.jobs]

    @property
    def mean_name(self) -> str:
        return "geometric mean" if self.is_geometric else "mean"

    def score(self, job: SweepJob) -> float:
        """What is averaged and tested: the grade or, as grades span decades, its logarithm."""
        assert job.grade is not None
        return math.log(job.grade) if self.is_geometric else job.grade

    def summary(self) -> dict[str, Any]:
        """The mean final grade with its 95% interval, and the mean time."""
        final = estimate(self.grades, self.metric)
        seconds = [job.seconds for job in self.jobs if job.seconds is not None]
        return {
            "settings": self.label,
            "metric": self.metric.name,
            "runs": final.runs,
            "mean": final.mean,
            "geometric_mean": geometric_mean(self.grades) if min(self.grades) > 0 else None,
            "interval95": final.half_width,
            "low95": final.low,
            "high95": final.high,
            "seconds": fmean(seconds) if seconds else math.nan,
            "jobs": [job.name for job in self.jobs],
        }


def ranked_settings(jobs: list[SweepJob], keys: list[str]) -> list[Setting]:
    """The settings that these `keys` tell apart: metric by metric, and the best setting first."""
    found: dict[tuple[str, Metric], dict[str, SweepJob]] = defaultdict(dict)  # and then by seed
    for job in jobs:
        if job.metric:
            by_seed = found[label(job, keys) or "all", job.metric]
            if (first := by_seed.setdefault(label(job, ["seed"]), job)) is not job:
                first.warnings.append(f"job {job.name} repeats its seed and is left out")

    def place(setting: Setting) -> tuple[str, float]:
        mean = fmean(map(setting.score, setting.jobs))
        return setting.metric.name, mean if setting.metric.lower_is_better else -mean

    reaching_zero = {job.metric for job in jobs if (job.grade or 0) <= 0}
    settings = (
        Setting(*key, [*own.values()], key[1] not in reaching_zero) for key, own in found.items()
    )
    return sorted(settings, key=place)
