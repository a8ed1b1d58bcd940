"""Gives each job of a sweep its numbered folder. In a sweep that grows, its settings decide."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

from vecgame.checks import VecgameError
from vecgame.runs.building import build_game, dotted_keys
from vecgame.runs.folder import require_unused
from vecgame.sweeps.jobs import SweepJob, read_job, setting_text
from vecgame.training.spec import FREE_KEYS, Job, run_spec

_IDENTIFYING = "game", "model", "learner", "seed", "opponents", "init_from", "keep", "precision"


def as_new(job: Job) -> Job:
    """The job, as if its folder held no run."""
    return replace(job, values=job.values | {"if_exists": "fail"})


def settings_of(job: Job) -> dict[str, Any]:
    """By dotted keys, as this job will store them."""
    try:
        config = asdict(run_spec(job).config)
        config["game"] |= asdict(build_game(config["game"]))
    except (VecgameError, OSError):  # the job will say what is wrong
        config = job.values
    return dotted_keys(config)


def _identity(settings: Mapping[str, Any]) -> frozenset[tuple[str, str]]:
    """The settings that a run can never change."""
    return frozenset(
        (key, setting_text(value))
        for key, value in settings.items()
        if key.partition(".")[0] in _IDENTIFYING and value is not None
    )


class Folders:
    """The numbered folders of the sweep in `root`. `earlier` has the runs that it held already."""

    def __init__(self, root: Path) -> None:
        self._root = root
        numbered = (each for each in root.glob("*") if each.name.isdecimal() and _is_used(each))
        self.earlier: dict[int, SweepJob] = {int(f.name): read_job(f, f.name) for f in numbered}
        self._unclaimed: dict[frozenset[tuple[str, str]], list[int]] = defaultdict(list)
        for number, run in sorted(self.earlier.items()):
            self._unclaimed[_identity(run.settings)].append(number)
        self._free = (number for number in count() if number not in self.earlier)

    def assign(
        self, jobs: Sequence[Job], settings: Sequence[Mapping[str, Any]], first: int
    ) -> list[int]:
        """The number of each job's folder. Hydra would count them from `first`."""
        by_identity, found = defaultdict(list), dict[int, int]()
        for place, own in enumerate(settings):
            by_identity[_identity(own)].append(place)
        for identity, places in by_identity.items():
            runs = self._unclaimed[identity]
            # The only run with these settings trains on, even if its budget or device is another.
            is_unambiguous = len(runs) == len(places) == 1
            for place in places:
                same = (n for n in runs if is_unambiguous or self._agrees(jobs[place], n))
                if (number := next(same, None)) is not None:
                    found[place] = number
                    runs.remove(number)
        if not (found or any(self._unclaimed[identity] for identity in by_identity)):
            # The command may leave out settings, which a resumed run knows itself.
            found = {n: first + n for n, job in enumerate(jobs) if self._can_resume(job, first + n)}
        return [found[n] if n in found else next(self._free) for n in range(len(jobs))]

    def _agrees(self, job: Job, number: int) -> bool:
        """Whether the run also has the job's values of the keys that a resume may change."""
        stored, typed = self.earlier[number].settings, set(FREE_KEYS) & set(job.typed)
        return all(
            setting_text(stored.get(key)) == setting_text(job.values[key])
            for key in typed
            if (key, job.values[key]) != ("games", None)
        )

    def _can_resume(self, job: Job, number: int) -> bool:
        folder, run = self._root / str(number), self.earlier.get(number)
        if not run or number not in self._unclaimed[_identity(run.settings)]:
            return False
        try:
            run_spec(replace(job, values=job.values | {"resume": str(folder)}))
        except (VecgameError, OSError):
            return False
        self._unclaimed[_identity(run.settings)].remove(number)
        return True


def _is_used(folder: Path) -> bool:
    try:
        require_unused(folder)
    except VecgameError:
        return True
    return False
