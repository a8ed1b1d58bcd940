"""Resolves the jobs of a sweep, divides them into stacks that train as one, and says why."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vecgame.checks import VecgameError
from vecgame.grading.solver import Metric
from vecgame.models.rl.settings import per_run_keys
from vecgame.runs.building import dotted_keys
from vecgame.runs.curves import Point, curve, named_metric, read_metrics, with_final_grade
from vecgame.runs.folder import CHECKPOINT, claim, read_result, write_result
from vecgame.runs.objective import games_needed
from vecgame.sweeps.jobs import TRAINED_ON, SweepJob, setting_text
from vecgame.sweeps.launcher import Workers
from vecgame.training.evaluator import ranking_metrics
from vecgame.training.spec import LAUNCH_KEYS, Job, RunSpec, run_spec

T = TypeVar("T")
_SharedSettings: TypeAlias = frozenset[tuple[str, str]]

_LARGEST_STACK = 256  # each run keeps a lock file open, and systems limit their number
_SHORT_RUN = 2_000_000  # games; on a CPU, a longer run gains too little from sharing its start


class PlannedJob:
    """A job as it is resolved when its sweep starts. It has no `spec` if a setting is refused.

    `settings` are by dotted keys, as the run will store them.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.settings, self.why_finished = job, dotted_keys(job.values), ""
        self.spec: RunSpec | None = None
        with suppress(VecgameError, OSError):  # the job will say what is wrong
            self._saved_at, spec = self._checkpoint_time(), run_spec(job)
            self.settings = dotted_keys(asdict(spec.config)) | dotted_keys(
                asdict(spec.game), "game."
            )
            self.spec, self.why_finished = spec, spec.why_finished()

    def current_spec(self) -> RunSpec:
        """Resolved again only if another command may have trained the run in the meantime."""
        if self.spec and self._saved_at == self._checkpoint_time():
            return self.spec
        return run_spec(self.job)

    def __getstate__(self) -> dict[str, Any]:
        """A launcher's worker always resolves its job afresh, because Slurm may requeue it."""
        return {"job": self.job, "spec": None}

    def as_sweep_job(self, name: str) -> SweepJob:
        """What the run will be, for the manifest and the board."""
        spec, shown = self.spec, SweepJob(name, settings=self.settings | {TRAINED_ON: []})
        if spec:
            with suppress(VecgameError):
                shown.metric = next(iter(ranking_metrics(spec)), None)
            shown.goal = spec.config.stop_at
        if spec and spec.saved:
            shown.settings[TRAINED_ON] = spec.saved.budgets_before(spec.config.games)
            shown.lacks_real_deck = spec.solved_game != spec.game
        return shown

    def value(self) -> float | None:
        """What ranks the run, once it has been trained to its end or to its rung."""
        spec = self.current_spec() if self.job.rung or not self.spec else self.spec
        result = read_result(spec.name)
        metric, games, grade = named_metric(result), result.get("games", 0), result.get("objective")
        if spec.rung and (graded := _ranking_curve(spec)):
            metric, (steps, _, grades) = graded[0], zip(*graded[1], strict=True)
            games = min(spec.rung * (spec.config.games or 0), steps[-1])
            grade = float(np.interp(games, steps, grades))
        if metric and grade is not None and spec.config.stop_at is not None:
            return games_needed(games, grade, metric, spec.config.stop_at)
        return grade

    def mark_pruned(self) -> None:
        """Give a run that waits at its rung the result of a pruned one."""
        if not (self.spec and self.spec.saved and (graded := _ranking_curve(self.spec))):
            return
        metric, last = graded[0], graded[1][-1]
        with claim(folder := self.spec.name):
            result = read_result(folder)
            is_waiting = result.pop("status", None) not in ("done", "failed")
            if is_waiting and last.games == self.spec.saved.games:
                result |= {"games": last.games, "pruned_at": self.job.rung}
                result |= {"metric": asdict(metric), "objective": last.value}
                write_result(folder, "pruned", result)

    def _checkpoint_time(self) -> int:
        file = self.job.folder / CHECKPOINT
        return file.stat().st_mtime_ns if file.exists() else 0


def _ranking_curve(spec: RunSpec) -> tuple[Metric, list[Point]] | None:
    rows = with_final_grade(read_metrics(spec.name), read_result(spec.name))
    curves = ((metric, curve(rows, metric.name)) for metric in ranking_metrics(spec))
    return next(((metric, points) for metric, points in curves if points), None)


def divide(
    jobs: Sequence[PlannedJob], workers: Workers, why_alone: str = ""
) -> tuple[list[list[PlannedJob]], str]:
    """The stacks of the unfinished jobs, and a line about them. A lone job is a stack of one.

    `why_alone` is a reason why none of the jobs can train together, if there is one.
    """
    alike: dict[_SharedSettings, list[PlannedJob]] = defaultdict(list)
    lone: dict[PlannedJob, str] = {}  # with the reasons
    unfinished = {job: place for place, job in enumerate(jobs) if not job.why_finished}
    for job in unfinished:
        if not job.spec:
            lone[job] = "a setting is refused"
        elif reason := why_alone or _why_alone(job.spec, workers):
            lone[job] = reason
        else:
            alike[_shared_settings(job.spec, job.settings)].append(job)
    stacks = []
    for same in alike.values():
        share_of_workers = workers.count * len(same) // (len(unfinished) - len(lone))
        stacks += in_parts(same, max(math.ceil(len(same) / _LARGEST_STACK), share_of_workers))

    parts = [_sizes(stacks) + _why_divided([*alike], len(stacks), workers)] if stacks else []
    parts += [f"{number} alone ({reason})" for reason, number in Counter(lone.values()).items()]
    if finished := len(jobs) - len(unfinished):
        parts.append(f"{finished} {'there' if jobs[0].job.rung else 'finished'} already")
    stacks += [[job] for job in lone]
    stacks.sort(key=lambda stack: unfinished[stack[0]])
    return stacks, f"{len(jobs)} jobs: {', '.join(parts)}"


def in_parts(items: Sequence[T], parts: int) -> list[list[T]]:
    """Split into at most so many parts of nearly equal size."""
    parts = min(parts, len(items))
    bounds = [len(items) * part // parts for part in range(parts + 1)]
    return [[*items[start:end]] for start, end in pairwise(bounds)]


def progress(spec: RunSpec) -> tuple[int, int]:
    """The games and the updates that a run has behind it. A stack's runs are equally far."""
    return (spec.saved.games, spec.saved.updates) if spec.saved else (0, 0)


def _shared_settings(spec: RunSpec, settings: dict[str, Any]) -> _SharedSettings:
    """What a run must share with the others of its stack."""
    learners_own = (f"learner.{key}" for key in per_run_keys(spec.learner_class.Settings))
    own, saved = {"seed", "stop_at", *LAUNCH_KEYS, *learners_own}, spec.saved
    formats = (saved.has_own_deals, saved.is_graded_on_its_deck) if saved else (True, True)
    settings = settings | {"progress": progress(spec), "format": formats}
    return frozenset((k, setting_text(v)) for k, v in settings.items() if k not in own)


def _why_alone(spec: RunSpec, workers: Workers) -> str:
    config, learner = spec.config, spec.learner_class
    if config.together is False:
        return "together=false"
    if not learner.Settings:
        return f"{learner.__name__} cannot be stacked"
    if config.together is True:
        return ""
    if config.max_seconds is not None:
        return "max_seconds would be shared; together=true accepts that"
    if workers.have_gpus(config.device, config.backend, config.learner["_target_"]):
        return ""
    is_short = (config.games or math.inf) <= _SHORT_RUN
    is_faster = (
        is_short and config.stop_at is None and workers.count == 1 and not workers.are_remote
    )
    return "" if is_faster else "a CPU is no faster together"


def _sizes(stacks: Sequence[Sequence[PlannedJob]]) -> str:
    """Such as `2 stacks of 4 and 1 alone`."""
    counts = Counter(map(len, stacks))
    ones = counts.pop(1, 0)
    parts = [
        f"{n} stacks of {size}" if n > 1 else f"a stack of {size}" for size, n in counts.items()
    ]
    return " and ".join([*parts, f"{ones} alone"] if ones else parts)


def _why_divided(settings: Sequence[_SharedSettings], stacks: int, workers: Workers) -> str:
    causes = []
    if len(settings) > 1:
        keys = {key for key, _ in frozenset.union(*settings) - frozenset.intersection(*settings)}
        classes = {key.partition(".")[0] for key in keys if key.endswith("._target_")}
        named = classes | {key for key in keys if key.partition(".")[0] not in classes}
        causes.append(f"they differ in {', '.join(sorted(named))}")
    if stacks > len(settings):
        limit = f"a stack has at most {_LARGEST_STACK} runs"
        causes.append(f"there are {workers.count} workers" if workers.count > 1 else limit)
    return f" ({' and '.join(causes)})" if causes else ""
