"""Ranks the settings of a sweep by their final grades, or by the games that they needed."""

import math
from collections import defaultdict
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple, cast

from vecgame.grading.solver import Metric
from vecgame.runs.objective import GAMES_NEEDED
from vecgame.sweeps.jobs import SweepJob, label
from vecgame.sweeps.statistics import estimate


class Setting(NamedTuple):
    """The jobs that differ only in their seed."""

    label: str  # the values that tell it from the others
    metric: Metric
    goal: float | None  # their `stop_at`
    is_retest: bool  # whether a search has trained them on fresh seeds, after it had chosen
    jobs: list[SweepJob]
    is_geometric: bool  # whether all grades of this metric are positive, in the whole sweep

    @property
    def grades(self) -> list[float]:
        return [cast(float, job.grade) for job in self.jobs]

    @property
    def ranked_by(self) -> Metric:
        return self.metric if self.goal is None else GAMES_NEEDED

    @property
    def values(self) -> list[float]:
        """Of `ranked_by`."""
        return [job.value for job in self.jobs]

    @property
    def reached(self) -> int:
        """How many of its runs have met the goal."""
        goal = self.goal
        return 0 if goal is None else sum(self.metric.is_as_good(x, goal) for x in self.grades)

    @property
    def pruned_at(self) -> float:
        """The share of the budget that its runs were given."""
        return min(job.pruned_at or 1 for job in self.jobs)

    @property
    def status(self) -> str:
        return "retest" if self.is_retest else "pruned" if self.pruned_at < 1 else "done"

    @property
    def title(self) -> str:
        return self.label if self.status == "done" else f"{self.label} ({self.status})"

    @property
    def mean_name(self) -> str:
        return "geometric mean" if self.is_geometric else "mean"

    def score(self, job: SweepJob) -> float:
        """What is averaged and tested: the value or, as those span decades, its logarithm."""
        return math.log(job.value) if self.is_geometric else job.value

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
            "status": self.status,
            "games": fmean(job.games or 0 for job in self.jobs),
            "reached": None if self.goal is None else self.reached,
            "jobs": [job.name for job in self.jobs],
        }


def ranked_settings(jobs: list[SweepJob], keys: list[str]) -> list[Setting]:
    """The settings that these `keys` tell apart, the best first for each metric and goal.

    Retests lead, unless the sweep has since found a better setting. Pruned settings come last.
    """
    found: dict[tuple[str, Metric, float | None, bool], dict[str, SweepJob]] = defaultdict(dict)
    for job in jobs:
        if job.metric:
            by_seed = found[label(job, keys) or "all", job.metric, job.goal, job.is_retest]
            if (first := by_seed.setdefault(label(job, ["seed"]), job)) is not job:
                first.warnings.append(f"job {job.name} repeats its seed and is left out")
    reaching_zero = {job.metric for job in jobs if (job.grade or 0) <= 0}
    settings = [
        Setting(*key, [*own.values()], key[1] not in reaching_zero) for key, own in found.items()
    ]
    settings.sort(key=_merit)
    leader = next((each.label for each in settings if not each.is_retest), None)
    retests_lead = any(each.is_retest and each.label == leader for each in settings)
    return sorted(
        settings,
        key=lambda each: (each.metric.name, str(each.goal), each.is_retest != retests_lead),
    )


def _merit(setting: Setting) -> tuple[float, ...]:
    """Lower is better. Runs meet a goal only when they are graded, so the grade breaks ties."""
    score, grade = fmean(map(setting.score, setting.jobs)), fmean(setting.grades)
    return (
        -setting.pruned_at,
        -setting.reached / len(setting.jobs),
        score if setting.ranked_by.lower_is_better else -score,
        grade if setting.metric.lower_is_better else -grade,
    )
