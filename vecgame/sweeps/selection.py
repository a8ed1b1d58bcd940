"""Picks the best settings of a sweep: it prunes at rungs, and retests the best on fresh seeds.

A setting is a job's overrides without the seed, and is judged by its mean over the seeds. At a rung
all runs are saved. Those that go on are resumed, as a smaller stack, so a pruned sweep needs no
state beyond its runs' curves.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import islice, product
from typing import TypeAlias

from hydra.core.override_parser.types import Override

from vecgame.checks import VecgameError
from vecgame.grading.solver import Metric
from vecgame.sweeps.multirun import Multirun, Outcome, Overrides, raise_first_failure
from vecgame.sweeps.statistics import mean_over_seeds
from vecgame.sweeps.training import TrainingSweep
from vecgame.training.compose import given_values
from vecgame.training.spec import Job

RUNGS = 1 / 8, 1 / 4, 1 / 2  # shares of the budget; docs/sweeps.md has the measurements behind them
_FEWEST_KEPT = 2
_FIRST_FRESH_SEED, _FEWEST_FRESH_SEEDS = 1000, 2
_CHANGING_THE_OBJECTIVE = "game", "experiment", "opponents", "objective", "stop_at"
_JOBS_TRIED = 20

Means: TypeAlias = dict[Overrides, float]  # by setting
Judge: TypeAlias = Callable[[float, Means], Collection[Overrides]]
"""Given a rung and the means there, it returns the settings that go on."""


class Selection:
    """For the jobs of `sweep`. `metric_of` tells what will rank a job."""

    def __init__(self, sweep: Multirun, metric_of: Callable[[Job], Metric | None]) -> None:
        self.sweep, self.failures = sweep, list[Exception]()
        self._training = sweep if isinstance(sweep, TrainingSweep) else None
        self._rungs = RUNGS if sweep.config.get("prune") is True else ()
        for key in sweep.composer.swept if self._rungs else ():
            if key.partition(".")[0] in _CHANGING_THE_OBJECTIVE:
                raise VecgameError(
                    f"prune=true cannot compare runs that differ in {key}; give each a sweep"
                )
        self.metric = self._first_metric(metric_of)
        self.worst = math.inf if self.metric.lower_is_better else -math.inf
        seeds = (each for each in sweep.composer.overrides if each.key_or_group == "seed")
        self.seeds = [*map(_lines, seeds)]  # one list, or none if the config's seed stays

    def _first_metric(self, metric_of: Callable[[Job], Metric | None]) -> Metric:
        """That of the first job which is not refused. A range of numbers is left at its default."""
        overrides, refusals = self.sweep.composer.overrides, []
        choices = (_lines(each) for each in overrides if not each.is_interval_sweep())
        for lines in islice(product(*choices), _JOBS_TRIED):
            if not (job := self.sweep.composer.job(lines)):
                direction = self.sweep.config.hydra.sweeper.get("direction")
                return Metric("objective", direction != "maximize")
            try:
                if metric := metric_of(job):
                    return metric
                raise VecgameError("these jobs have no objective by which to choose among them")
            except VecgameError as error:
                refusals.append(error)
        raise refusals[0]

    def race(self, jobs: Sequence[Overrides], judge: Judge) -> Means:
        """The final means of the settings that were not pruned. A failed one has the worst."""
        failed: Means = {}
        jobs = [*dict.fromkeys(jobs)]
        for rung in self._rungs:
            assert self._training
            means = self._means(jobs, self._training.launch(jobs, rung))
            failed |= {setting: mean for setting, mean in means.items() if mean == self.worst}
            kept = judge(rung, {setting: x for setting, x in means.items() if x != self.worst})
            print(f"Settings kept at {rung:.1%} of the budget: {len(kept)} of {len(means)}")
            self._training.mark_pruned(job for job in jobs if _setting(job) not in kept)
            if not (jobs := [job for job in jobs if _setting(job) in kept]):
                return failed
        return failed | self._means(jobs, self.sweep.launch(jobs))

    def retest(self, means: Means) -> Means:
        """The best means are partly luck, so those settings are trained again on fresh seeds."""
        best = self.best_first(means)[: self.sweep.config.get("retest", 0)]
        if not (best and self._training and self._training.holds_its_runs):
            return {}
        used = [line.partition("=")[2] for lines in self.seeds for line in lines]
        first = max([_FIRST_FRESH_SEED, *(int(seed) + 1 for seed in used if seed.isdecimal())])
        seeds = range(first, first + max(len(used), _FEWEST_FRESH_SEEDS))
        print(f"Retesting the best {len(best)} on fresh seeds.")
        jobs = [(*setting, f"seed={seed}") for setting in best for seed in seeds]
        return self._means(jobs, self._training.launch(jobs, is_retest=True))

    def best_first(self, means: Means) -> list[Overrides]:
        """The settings that have not failed."""
        sound = (setting for setting, mean in means.items() if mean != self.worst)
        return sorted(sound, key=means.__getitem__, reverse=not self.metric.lower_is_better)

    def _means(self, jobs: Sequence[Overrides], outcomes: Sequence[Outcome]) -> Means:
        values = defaultdict(list)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                self.failures.append(outcome)
            values[_setting(job)].append(
                outcome if isinstance(outcome, int | float) else self.worst
            )
        return {
            setting: self.worst if self.worst in own else mean_over_seeds(own)
            for setting, own in values.items()
        }


def halve(selection: Selection) -> None:
    """Successive halving of a grid: at each rung the better half of the settings goes on."""

    def better_half(_: float, means: Means) -> list[Overrides]:
        return selection.best_first(means)[: max(math.ceil(len(means) / 2), _FEWEST_KEPT)]

    selection.retest(selection.race(selection.sweep.grid(), better_half))
    raise_first_failure(selection.failures)


def _lines(override: Override) -> list[str]:
    """One for each of its values."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if override.is_interval_sweep():
        raise VecgameError("seed= takes a list, over which each setting is averaged")
    return [f"{override.get_key_element()}={x}" for x in override.sweep_string_iterator()]


def _setting(job: Overrides) -> Overrides:
    return tuple(line for line in job if "seed" not in given_values([line]))
