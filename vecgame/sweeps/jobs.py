"""Reads the jobs of a sweep from their files, any of which may be damaged.

Nothing that a job names is imported or built.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from vecgame.checks import VecgameError, suggestion
from vecgame.grading.solver import Metric
from vecgame.runs.building import dotted_keys
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.curves import (
    Point,
    curve,
    curves_in,
    has_bad_lines,
    is_number,
    main_metric,
    named_metric,
    read_metrics,
    with_final_grade,
)
from vecgame.runs.folder import CHECKPOINT, CONFIG, METRICS, RESPONDER, RESULT, read_result
from vecgame.runs.migrate import current_config
from vecgame.runs.objective import games_needed, objective_metric
from vecgame.sweeps import migrate

MANIFEST = "jobs.json"
RETEST = "retest"  # the folder in which a search trains its best settings on fresh seeds
# Of a run that was trained on. It counts as a setting, since its learning rate followed those.
TRAINED_ON = "earlier_budgets"
_CLASSES = "game", "model", "learner"
_TARGETS = [f"{group}._target_" for group in _CLASSES]
# With the seed, these decide what is learned.
_DECISIVE = (
    *(*_CLASSES, "games", "stop_at", "max_seconds", "init_from", "opponents"),
    *("precision", "objective", TRAINED_ON),
)
_NEVER_COMPARED = "seed", "out", "resume", "if_exists", "prune", "retest"
_TRAINING_FILES = CHECKPOINT, METRICS, "events.out.tfevents.*.vecgame"


@dataclass
class SweepJob:
    """A job of either command. It has a `metric` only if its final grade is certain."""

    name: str
    status: str = "done"
    error: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    metric: Metric | None = None
    grade: float | None = None
    seconds: float | None = None
    curve: list[Point] = field(default_factory=list)  # empty unless it is whole
    warnings: list[str] = field(default_factory=list)  # about what leaves the grade sound
    lacks_real_deck: bool = False  # it played twenty-one from real decks, but was solved without
    games: int | None = None  # that it has played
    goal: float | None = None  # its `stop_at`, if that is a value of `metric`
    pruned_at: float | None = None  # the share of its budget

    @property
    def is_retest(self) -> bool:
        return Path(self.name).parent.name == RETEST

    @property
    def value(self) -> float:
        """What ranks it: its grade or, with a goal, the games that it needed."""
        assert self.metric and self.grade is not None
        if self.goal is None:
            return self.grade
        return games_needed(self.games or 0, self.grade, self.metric, self.goal)

    def note_result(self, result: Mapping[str, Any]) -> None:
        """Take the numbers that its result.json has beside the grade."""
        self.games, self.seconds, self.pruned_at = (
            result[key] if is_number(result.get(key)) else None
            for key in ("games", "seconds", "pruned_at")
        )


class _DamageError(Exception):
    """Why a job's result cannot be known."""


def read_jobs(root: Path, objective: str | None = None) -> list[SweepJob]:
    """Every training run in or below `root`, or else every job of evaluate.py.

    The runs are graded by the curve `objective`, or else each by its own.
    """
    if not root.is_dir():
        raise VecgameError(f"the sweep folder {root} does not exist")
    folders = {root, *(path for path in root.rglob("*") if path.is_dir())}
    runs = set(filter(_is_run, folders))
    # Hydra numbers its jobs, so a numbered folder beside them is one even if its files are gone.
    sweeps = {run.parent for run in runs if run.name.isdigit() and run != root}
    numbered = (each for each in folders if each.name.isdigit() and each.parent in sweeps)
    runs |= {each for each in numbered if "task" not in read_result(each)}
    runs |= {sweep / name for sweep in folders for name in read_manifest(sweep)}
    read: Callable[[Path, str], SweepJob] = partial(read_job, objective=objective)
    if not (runs or objective):
        runs, read = set(filter(_is_evaluation, folders)), _read_evaluation
    if not runs:
        others = ", which objective= needs" if objective else ", and no jobs of evaluate.py"
        raise VecgameError(f"{root} holds no training runs{others}")
    ordered = sorted(runs, key=lambda path: (len(str(path)), path))
    jobs = [read(folder, str(folder.relative_to(root))) for folder in ordered]
    if not all(job.lacks_real_deck for job in jobs if job.metric):
        for job in jobs:
            if job.metric and job.lacks_real_deck:
                job.metric = migrate.on_the_infinite_deck(job.metric)
    return jobs


def read_manifest(root: Path) -> dict[str, dict[str, Any]]:
    """Each job's settings, by its folder. Empty if the manifest is missing or unreadable."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        jobs = json.loads((root / MANIFEST).read_bytes())["jobs"]
        return {name: dict(settings) for name, settings in jobs.items()}
    return {}


def _is_run(folder: Path) -> bool:
    if folder.name.startswith(RESPONDER) and "task" in read_result(folder.parent):
        return False
    has_training_files = any(any(folder.glob(pattern)) for pattern in _TRAINING_FILES)
    return has_training_files or "learner" in _read_config(folder)


def _is_evaluation(folder: Path) -> bool:
    task = read_result(folder).get("task") or _read_config(folder).get("task")
    return task not in (None, "sweep")


def _read_evaluation(folder: Path, name: str) -> SweepJob:
    """Only a job of a sweep has a config. The result of another tells its main settings."""
    result = read_result(folder)
    told = {
        key: result[key]
        for key in ("task", "policy", "opponents", "counter", "seed")
        if key in result
    }
    config = _read_config(folder) or told | {"game": result.get("rules")}
    status, error = str(result.get("status", "unfinished")), str(result.get("error", ""))
    job = SweepJob(name, status, error, dotted_keys(config))
    if status == "done" and is_number(result.get("objective")):
        job.metric, job.grade = named_metric(result), result["objective"]
    if status == "done" and not job.metric:
        job.error = "its result names no metric"
    job.note_result(result)
    return job


def _read_config(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, yaml.YAMLError):
        if isinstance(config := yaml.safe_load((folder / CONFIG).read_bytes()), dict):
            return config
    return {}


def read_job(folder: Path, name: str, objective: str | None = None) -> SweepJob:
    """A training run."""
    if not folder.exists():
        return SweepJob(name, "unfinished", "it has not started, or its folder was deleted")
    job, result = SweepJob(name), read_result(folder)
    try:
        saved, fault = Checkpoint.load(folder), ""
    except (VecgameError, OSError) as error:
        saved = None
        fault = str(error) if (folder / CHECKPOINT).exists() else f"{CHECKPOINT} is missing"
    config = saved.config if saved else current_config(_read_config(folder))
    job.settings = dotted_keys(config)
    if saved:
        job.games = saved.games
        job.settings |= {TRAINED_ON: saved.earlier_budgets} | migrate.implied_settings(saved)
    try:
        if not isinstance(result.get("status"), str):
            if (folder / RESULT).exists():
                raise _DamageError(f"{RESULT} is cut short or unreadable")
            if not config:
                raise _DamageError(f"{RESULT} is missing, and {fault}")
            job.status = "unfinished"
        elif result["status"] not in ("done", "pruned"):
            job.status, job.error = result["status"], str(result.get("error", ""))
        else:
            # A finished run writes `if_exists` after all that decides what it learns.
            if not saved and not {*_CLASSES, "if_exists"} <= config.keys():
                job.settings = {}
                raise _DamageError(f"{CONFIG} is missing or cut short, and {fault}")
            if saved and saved.games != result.get("games"):
                raise _DamageError(
                    f"{RESULT} is not that of the checkpoint's {saved.games:,} games"
                )
            job.status = result["status"]
            job.note_result(result)
            _read_grades(job, folder, result, objective)
            if fault and (folder / CHECKPOINT).exists():
                job.warnings.append(fault)
    except _DamageError as damage:
        job.status, job.error = "damaged", str(damage)
    return job


def _read_grades(
    job: SweepJob, folder: Path, result: dict[str, Any], objective: str | None
) -> None:
    """Fill in the final grade, which only the result or the very last row of metrics can tell."""
    try:
        rows, is_whole = with_final_grade(read_metrics(folder), result), not has_bad_lines(folder)
    except OSError:
        rows, is_whole = [], False
    metric = own = named_metric(result) or main_metric(result, rows)
    if objective:
        metric = objective_metric(objective, filter(None, [own]))
    if metric and metric != own:
        # A run that was stopped between two grades has its last values only for its own metric.
        if not (points := curve(rows, metric.name)):
            job.error = f"it has no curve {metric.name}. {suggestion(metric.name, curves_in(rows))}"
            return
        if not is_whole:
            raise _DamageError(f"{METRICS} is cut short or garbled")
        job.metric, job.grade, job.curve = metric, points[-1].value, points
        return
    job.goal = job.settings["stop_at"] if is_number(job.settings.get("stop_at")) else None
    points = curve(rows, metric.name) if metric else []
    last = points[-1].value if points and points[-1].games == result.get("games") else None
    grade = result.get(metric.name, result.get("objective", last)) if metric else None
    if not is_number(grade):
        if not metric and is_whole and rows and rows[-1]["step"] == result.get("games"):
            job.error = "it has no metrics"
            return
        raise _DamageError(f"{METRICS} lacks the final grade, and {RESULT} does not hold it")
    if metric and (pool := job.settings.get("opponents")):  # only equal opponents can be compared
        metric = replace(metric, name=f"{metric.name}={pool}".replace("'", ""))
    job.metric, job.grade = metric, grade
    job.lacks_real_deck = migrate.lacks_real_deck(job.settings, result)
    if is_whole and last is not None and (last == grade or "objective" in result):
        job.curve = points
    else:
        job.warnings.append(f"{METRICS} is missing, cut short or garbled, so its curve is left out")


def setting_text(value: Any) -> str:
    """A setting, the same whether or not the job lived to check its type."""
    if isinstance(value, list | tuple):
        return str([*map(_whole_if_it_is, value)])
    return str(_whole_if_it_is(value))


def _whole_if_it_is(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    return int(value) if is_whole else value


def _differing(jobs: Iterable[SweepJob]) -> list[str]:
    """The keys in which jobs that have them differ."""
    values: dict[str, set[str]] = defaultdict(set)
    for job in jobs:
        for key, value in job.settings.items():
            if key not in _NEVER_COMPARED and (key, value) != ("games", None):
                values[key].add(setting_text(value))
    return [key for key, seen in values.items() if len(seen) > 1]


def _added(jobs: list[SweepJob]) -> list[str]:
    """The keys that only some jobs give to the same classes, as `+model.width=7` does."""
    added: set[str] = set()
    for same in _by_classes(jobs):
        given = [{key for key, value in job.settings.items() if value is not None} for job in same]
        added |= set.union(*given) - set.intersection(*given)
    return sorted(key for key in added if key.partition(".")[0] in _CLASSES)


def _by_classes(jobs: Iterable[SweepJob]) -> Iterable[list[SweepJob]]:
    found = defaultdict(list)
    for job in jobs:
        found[label(job, _TARGETS)].append(job)
    return found.values()


def varying_keys(jobs: list[SweepJob]) -> list[str]:
    """All the keys in which the jobs differ, with the seed last."""
    seeds = {setting_text(job.settings["seed"]) for job in jobs if "seed" in job.settings}
    added = _added([job for job in jobs if job.metric])
    return [*dict.fromkeys(_differing(jobs) + added), *["seed"] * (len(seeds) > 1)]


def naming_keys(jobs: list[SweepJob]) -> list[str]:
    """The varying keys, without the seed and those that follow from the choice of a class.

    A class comes with a preset, and a learner also with a budget.
    """
    own = {*_TARGETS, *(key for same in _by_classes(jobs) for key in varying_keys(same))}
    keys = (key for key in varying_keys(jobs) if key != "seed")
    return [key for key in keys if key in own or key.partition(".")[0] not in (*_CLASSES, "games")]


def compared_keys(jobs: list[SweepJob]) -> list[str]:
    """The keys that tell the settings of a sweep apart.

    A key such as `tables` does not change what is learned. It counts only if the sweep is about
    it, which shows in runs that agree in their seed and in all that is decisive.
    """
    keys = [key for key in naming_keys(jobs) if key.partition(".")[0] in _DECISIVE]
    repeats = defaultdict(list)
    for job in jobs:
        if job.metric:
            repeats[label(job, [*keys, "seed"])].append(job)
    return list(
        dict.fromkeys(keys + [key for same in repeats.values() for key in _differing(same)])
    )


def label(job: SweepJob, keys: list[str]) -> str:
    """The job's values of these keys, as they would be typed."""

    def setting(key: str, value: Any) -> str:
        group, target, _ = key.partition("._target_")
        if not target:
            return f"{key}={setting_text(value)}"
        # A user's class keeps its module, since another may have the same name.
        is_ours = str(value).startswith("vecgame.")
        return f"{group}={str(value).rpartition('.')[2] if is_ours else value}"

    return " ".join(setting(key, job.settings[key]) for key in keys if key in job.settings)
