"""Divides the jobs of a sweep into groups that train as one, and says why."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar

from vecgame.checks import VecgameError
from vecgame.models.rl.settings import per_run_keys
from vecgame.runs.building import dotted_keys
from vecgame.sweeps.jobs import setting_text
from vecgame.sweeps.launcher import Workers
from vecgame.training.spec import LAUNCH_KEYS, Job, RunSpec, run_spec

T = TypeVar("T")
_SharedSettings: TypeAlias = frozenset[tuple[str, str]]

_LARGEST_GROUP = 256  # each run keeps a lock file open, and systems limit their number
_SHORT_RUN = 2_000_000  # games; on a CPU, a longer run gains too little from sharing its start
_FINISHED = "finished already"


class Division(NamedTuple):
    """The places of the jobs in each group and of the lone ones, and one line about it."""

    groups: list[list[int]]
    lone: list[int]
    line: str


def divide(jobs: Sequence[Job], workers: Workers, obstacle: str = "") -> Division:
    """`obstacle` is a reason why none of the jobs can train together, if there is one."""
    alike: dict[_SharedSettings, list[int]] = defaultdict(list)
    lone: dict[int, str] = {}  # with the reasons
    for place, job in enumerate(jobs):
        if isinstance(found := obstacle or _shared_settings(job, workers), str):
            lone[place] = found
        else:
            alike[found].append(place)
    groups, singles = list[list[int]](), list[int]()
    for places in alike.values():
        share_of_workers = workers.count * len(places) // (len(jobs) - len(lone))
        for part in in_parts(
            places, max(math.ceil(len(places) / _LARGEST_GROUP), share_of_workers)
        ):
            if len(part) > 1:
                groups.append(part)
            else:
                singles += part
    causes = [f"they differ in {', '.join(_differing_keys([*alike]))}"] if len(alike) > 1 else []
    if len(groups) + len(singles) > len(alike):
        is_for_workers = workers.count > 1
        causes += [f"there are {workers.count} workers" if is_for_workers else "groups are limited"]
    sizes = [*map(len, groups), *[1] * len(singles)]
    line = _line(sizes, " and ".join(causes), Counter(lone.values()))
    return Division(groups, [*singles, *lone], line)


def in_parts(items: Sequence[T], parts: int) -> list[list[T]]:
    """Split into at most so many parts of nearly equal size."""
    parts = min(parts, len(items))
    bounds = [len(items) * part // parts for part in range(parts + 1)]
    return [[*items[start:end]] for start, end in pairwise(bounds)]


def _shared_settings(job: Job, workers: Workers) -> _SharedSettings | str:
    """What the job must share with the others of its group, or else why it has to train alone."""
    try:
        spec = run_spec(job)
        if reason := _FINISHED if spec.why_finished() else _why_alone(spec, workers):
            return reason
        rules = dotted_keys(asdict(spec.game), "game.")
    except (VecgameError, OSError):  # the job will say what is wrong
        return "a setting is refused"
    own = {
        "seed",
        "stop_at",
        *LAUNCH_KEYS,
        *(f"learner.{key}" for key in per_run_keys(spec.learner_class.Settings)),
    }
    settings, saved = dotted_keys(asdict(spec.config)) | rules, spec.saved
    settings["progress"] = (saved.games, saved.updates) if saved else (0, 0)
    settings["format"] = (
        (saved.has_own_deals, saved.is_graded_on_its_deck) if saved else (True, True)
    )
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


def _differing_keys(settings: Sequence[_SharedSettings]) -> list[str]:
    pairs = frozenset.union(*settings) - frozenset.intersection(*settings)
    keys = {key for key, _ in pairs}
    classes = {key.partition(".")[0] for key in keys if key.endswith("._target_")}
    return sorted(classes | {key for key in keys if key.partition(".")[0] not in classes})


def _line(sizes: list[int], cause: str, lone: Counter[str]) -> str:
    parts = []
    if stacks := Counter(size for size in sizes if size > 1):
        counted = (
            f"{n} groups of {size}" if n > 1 else f"a group of {size}" for size, n in stacks.items()
        )
        parts.append(f"{' and '.join(counted)} together")
    if ones := sizes.count(1):
        parts.append(f"{ones} alone")
    parts = [" and ".join(parts) + f" ({cause})" * bool(cause)] if parts else []
    for reason, number in lone.items():
        parts.append(f"{number} {reason}" if reason == _FINISHED else f"{number} alone ({reason})")
    return f"{sum(sizes) + lone.total()} jobs: {', '.join(parts)}"
