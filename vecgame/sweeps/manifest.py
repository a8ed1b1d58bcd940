"""A sweep's manifest, which lists its jobs. In a sweep that grows, each finds its folder there."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

from vecgame.checks import VecgameError
from vecgame.runs.building import dotted_keys
from vecgame.runs.folder import require_unused, write_whole
from vecgame.sweeps.jobs import MANIFEST, SweepJob, read_job, read_manifest, setting_text
from vecgame.sweeps.planning import PlannedJob
from vecgame.training.spec import FREE_KEYS, Job

_Identity: TypeAlias = frozenset[tuple[str, str]]
_IDENTIFYING = (
    *("game", "model", "learner", "seed", "opponents"),
    *("init_from", "keep", "precision", "objective"),
)


class Manifest:
    """`jobs` has the settings of each job of the sweep in `root`, by the name of its folder.

    It takes in the numbered runs that it lacks, such as all those of an older sweep, and forgets
    the jobs that have left no run.
    """

    def __init__(self, root: Path) -> None:
        self._root, listed = root, read_manifest(root)
        numbered = (folder.name for folder in root.glob("*") if folder.name.isdecimal())
        self.jobs = {
            name: listed.get(name) or read_job(root / name, name).settings
            for name in sorted({*listed, *numbered}, key=lambda name: (len(name), name))
            if _is_used(root / name)
        }
        self._unclaimed: dict[_Identity, list[str]] = defaultdict(list)
        for name, settings in self.jobs.items():
            self._unclaimed[_identity(settings)].append(name)

    def add(self, jobs: Iterable[SweepJob]) -> None:
        """List these jobs too, and write the file."""
        self.jobs |= {job.name: job.settings for job in jobs}
        text = json.dumps({"format": 1, "jobs": self.jobs}, indent=2, default=str)
        write_whole(self._root / MANIFEST, text.encode() + b"\n")

    def find_folders(
        self, jobs: Sequence[Job], usual: Sequence[str], swept: Iterable[str]
    ) -> list[str]:
        """The folder of each job's run, or else a free one. A new sweep would take the `usual`."""
        by_identity, found = defaultdict(list), dict[int, str]()
        for place, job in enumerate(jobs if self._unclaimed else ()):
            as_new = replace(job, values=job.values | {"if_exists": "fail"})
            by_identity[_identity(PlannedJob(as_new).settings)].append(place)
        for identity, places in by_identity.items():
            runs = self._unclaimed[identity]
            # The only run with these settings trains on, even if its budget or device is another.
            is_unambiguous = len(runs) == len(places) == 1 and set(swept).isdisjoint(FREE_KEYS)
            for place in places:
                same = (name for name in runs if is_unambiguous or self._agrees(jobs[place], name))
                if name := next(same, None):
                    found[place] = name
                    runs.remove(name)
        if not (found or any(self._unclaimed[identity] for identity in by_identity)):
            # A resumed run knows the settings that the command leaves out, or older defaults.
            names = self._by_typed_keys(jobs, usual)
            found = {n: names[n] for n, job in enumerate(jobs) if self._claim(job, names[n])}
        numbered = (str(Path(usual[0]).with_name(str(number))) for number in count())
        free = (name for name in numbered if name not in self.jobs)
        return [found.get(place) or next(free) for place in range(len(jobs))]

    def _by_typed_keys(self, jobs: Sequence[Job], usual: Sequence[str]) -> list[str]:
        """For each job, the only run that has the values typed for it, or else its usual folder."""
        typed, runs = {key for job in jobs for key in job.typed}, defaultdict(list)

        def typed_identity(settings: Mapping[str, Any]) -> _Identity:
            return _identity({key: settings.get(key) for key in typed})

        for name, settings in self.jobs.items():
            runs[typed_identity(settings)].append(name)
        alike = (runs[typed_identity(dotted_keys(job.values))] for job in jobs)
        return [own[0] if len(own) == 1 else name for own, name in zip(alike, usual, strict=True)]

    def _agrees(self, job: Job, name: str) -> bool:
        """Whether the run also has the job's values of the keys that a resume may change.

        Only the run knows those, since it may have been resumed alone.
        """
        stored = read_job(self._root / name, name).settings
        return all(
            setting_text(stored.get(key)) == setting_text(job.values[key])
            for key in set(FREE_KEYS) & set(job.typed)
            if (key, job.values[key]) != ("games", None)
        )

    def _claim(self, job: Job, name: str) -> bool:
        """Give the job this run, if it has no other job and this one can resume it."""
        runs = self._unclaimed.get(_identity(self.jobs.get(name, {})), [])
        resuming = replace(job, values=job.values | {"resume": str(self._root / name)})
        if can_resume := name in runs and bool(PlannedJob(resuming).spec):
            runs.remove(name)
        return can_resume


def _identity(settings: Mapping[str, Any]) -> _Identity:
    """The settings that a run can never change."""
    return frozenset(
        (key, setting_text(value))
        for key, value in settings.items()
        if key.partition(".")[0] in _IDENTIFYING and value is not None
    )


def _is_used(folder: Path) -> bool:
    try:
        require_unused(folder)
    except VecgameError:
        return True
    return False
