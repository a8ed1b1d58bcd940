"""Divides the jobs of a sweep into groups that train as one, and says why."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar

from vecgame.checks import VecgameError
from vecgame.runs.building import build_game, check_settings, dotted_keys
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.targets import named_class
from vecgame.sweeps.jobs import setting_text
from vecgame.sweeps.launcher import Workers
from vecgame.training.config import Job, TrainConfig
from vecgame.training.resolve import LAUNCH_KEYS, find_folder, resolve_config, why_finished
from vecgame.training.stack_check import STACKS

T = TypeVar("T")
_SharedSettings: TypeAlias = frozenset[tuple[str, str]]

_LARGEST_GROUP = 256  # each run keeps a lock file open, and systems limit their number
_SHORT_RUN = 2_000_000  # games; on a CPU, a longer run gains too little from sharing its start
_FINISHED, _IN_A_STACK = "finished already", "in a stack of"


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
    for shared, places in alike.items():
        share_of_workers = workers.count * len(places) // (len(jobs) - len(lone))
        was_in_a_stack = dict(shared)["progress"].startswith(_IN_A_STACK)
        for part in in_parts(
            places, max(math.ceil(len(places) / _LARGEST_GROUP), share_of_workers)
        ):
            if len(part) > 1 or was_in_a_stack:  # a stack's last run goes on with the same rounding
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
        folder, saved = find_folder(job)
        config = resolve_config(job, folder, saved)
        if saved and why_finished(job, folder, saved, config.games or 0):
            return _FINISHED
        if reason := _why_alone(config, workers):
            return reason
    except (VecgameError, OSError):  # the job will say what is wrong
        return "a setting is refused"
    stack = STACKS[named_class("learner", config.learner)]
    free = {"seed", *LAUNCH_KEYS, *(f"learner.{key}" for key in stack.may_differ)}
    settings = dotted_keys(asdict(config)) | {"format": not saved or saved.is_graded_on_its_deck}
    settings |= dotted_keys(asdict(build_game(config.game)), "game.")
    settings |= {"games": config.games or stack.default_games, "progress": _progress(saved)}
    return frozenset((k, setting_text(v)) for k, v in settings.items() if k not in free)


def _progress(saved: Checkpoint | None) -> str:
    """Runs of one stack resume together. Others would have to wait until all had caught up."""
    if saved and saved.place_in_stack:
        return f"{_IN_A_STACK} {saved.place_in_stack[1]}"
    return f"{saved.updates if saved else 0} updates"


def _why_alone(config: TrainConfig, workers: Workers) -> str:
    if config.together is False:
        return "together=false"
    learner = named_class("learner", config.learner)
    if learner not in STACKS:
        return f"{learner.__name__} cannot be stacked"
    check_settings(asdict(config))
    model = named_class("model", config.model)
    if obstacle := STACKS[learner].obstacle(build_game(config.game), model):
        return obstacle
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
