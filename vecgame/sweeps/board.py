"""SWEEP/board, the folder at which TensorBoard is pointed. It follows the sweep while that runs.

A job appears as `SETTINGS/seed=N`, with links to its own event files. `SETTINGS/mean` has the mean
of their grades, and the band from the lowest to the highest.
"""

import json
import os
import re
import shutil
import statistics
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from vecgame.checks import describe
from vecgame.progress import say
from vecgame.runs.curves import is_number
from vecgame.runs.events import Band, EventFile
from vecgame.runs.folder import METRICS, RESULT, read_result
from vecgame.sweeps.jobs import SweepJob, label, naming_keys, setting_text, varying_keys

_POLL_SECONDS = 3
_LONGEST_NAME = 200  # bytes; file systems allow 255
_MARK = ".vecgame.board"  # only a folder with this file is ours to replace

_BandPoint = tuple[int, float, float, float]  # the games, and then as in `Band`


class _Setting:
    """The runs that differ only in their seed, and their mean as far as it has been written."""

    def __init__(self, folder: Path, metric: str) -> None:
        self.curves: dict[str, dict[int, float]] = {}  # by job, and then by games
        self.first_jobs: dict[str, str] = {}  # by seed; as in the ranking, a repeat is left out
        self._folder, self.metric, self._written = folder / "mean", metric, list[_BandPoint]()
        self._events = _new_event_file(self._folder)
        self._band = Band(
            *(f"{part}/{metric}" for part in ("mean", "seeds/lowest", "seeds/highest"))
        )

    def write_mean(self) -> None:
        """A point counts the runs that have got there, so a later run changes earlier points."""
        points, same = self._points(), 0
        while same < min(len(points), len(self._written)) and points[same] == self._written[same]:
            same += 1
        if points and not self._folder.exists():
            self._folder.mkdir(parents=True)
            title = f"{self.metric}: the mean, and the band from the lowest seed to the highest"
            self._events.add_layout({"Over seeds": {title: self._band}})
            self._events.restart_from(1)  # TensorBoard's Python loader ignores a run's first
        if same < len(self._written):
            self._events.restart_from(points[same - 1][0] + 1 if same else 1)
        if new := points[same:]:
            self._events.add_scalars({at: dict(zip(self._band, x, strict=True)) for at, *x in new})
        self._written = points

    def _points(self) -> list[_BandPoint]:
        """Wherever a run was graded. Those that were graded before and after are interpolated."""
        steps = sorted({games for own in self.curves.values() for games in own})
        grades = defaultdict(list)
        for own in filter(None, self.curves.values()):
            within = [games for games in steps if min(own) <= games <= max(own)]
            between = np.interp(within, [*own], [*own.values()]).tolist()
            for games, grade in zip(within, between, strict=True):
                grades[games].append(grade)
        is_positive = all(min(each) > 0 for each in grades.values())
        mean = statistics.geometric_mean if is_positive else statistics.fmean
        return [(games, mean(each), min(each), max(each)) for games, each in sorted(grades.items())]


class Board:
    """Follows the sweep in `root` from a thread. Runs are named by the `swept` keys and more."""

    def __init__(self, root: Path, swept: Iterable[str]) -> None:
        self.folder, self._root, self._swept = root.absolute() / "board", root.absolute(), [*swept]
        self._jobs: dict[str, SweepJob] = {}
        # The columns of HParams with whether each is text, and the keys that name a setting.
        self._layout: tuple[dict[str, bool], list[str]] | None = None
        self._settings: dict[tuple[str, str], _Setting] = {}
        self._places: dict[str, tuple[Path, _Setting]] = {}  # each job's folder on the board
        self._changed_at: dict[str, int] = {}  # its files, when they were last read
        self._deleted: list[Path] = []  # the event files of the board that this one replaces
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._has_failed = False
        self._thread.start()

    def add(self, jobs: Iterable[SweepJob]) -> None:
        """Show these jobs too, which need not have started. Their names are their folders'."""
        with self._lock:
            self._jobs |= {job.name: job for job in jobs}
        self._refresh()

    def close(self) -> None:
        """Bring the board up to date for the last time."""
        self._is_over.set()
        self._thread.join()
        self._refresh()

    def _follow(self) -> None:
        while not self._is_over.wait(_POLL_SECONDS):
            self._refresh()

    def _refresh(self) -> None:
        with self._lock:
            try:
                if self._jobs and not self._has_failed:
                    self._place_new_jobs()
                    changed = [job for job in self._jobs.values() if self._read(job)]
                    for setting in {self._places[job.name][1] for job in changed}:
                        setting.write_mean()
                while self._deleted:  # TensorBoard's Python loader never gets past a missing file
                    with suppress(FileNotFoundError):
                        self._deleted.pop().touch()
            except OSError as error:  # the runs themselves are what matters
                self._has_failed = True
                say(f"warning: the sweep goes on without its board: {describe(error)}")

    def _place_new_jobs(self) -> None:
        if len(self._places) == len(self._jobs):
            return
        jobs = [*self._jobs.values()]
        if any(job.lacks_real_deck for job in jobs):  # two kinds of grade never share a mean
            for job in jobs:
                job.settings["graded_on"] = "infinite" if job.lacks_real_deck else "own deck"
        swept = [key for key in self._swept if any(key in job.settings for job in jobs)]
        columns = {key: _is_text(jobs, key) for key in swept + varying_keys(jobs)}
        named_by = [key for key in dict.fromkeys(swept + naming_keys(jobs)) if key != "seed"]
        if (columns, named_by) != self._layout:
            self._layout = columns, named_by
            self._start_afresh()
        for job in jobs:
            if job.name not in self._places:
                self._place(job, label(job, named_by), columns)

    def _start_afresh(self) -> None:
        """Every name changes with the keys."""
        if (self.folder / _MARK).exists():
            self._deleted = [*self.folder.rglob("events.*.board")]
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True)
        (self.folder / _MARK).touch()
        self._settings, self._places, self._changed_at = {}, {}, {}

    def _place(self, job: SweepJob, settings: str, columns: dict[str, bool]) -> None:
        parent, metric = self.folder / _folder_name(settings), job.metric.name if job.metric else ""
        metric = metric.partition("=")[0]  # a ranking adds the opponents to the curve's name
        setting = self._settings.setdefault((settings, metric), _Setting(parent, metric))
        folder = parent / _folder_name(label(job, ["seed"]) or f"job={job.name}")
        if folder.exists():
            folder = folder.with_name(f"{folder.name} job={job.name}")
        folder.mkdir(parents=True)
        # TensorBoard takes a run's hyperparameters from the first file that has any.
        row = {key: job.settings.get(key) for key in columns}
        row |= {key: setting_text(row[key]) for key, is_text in columns.items() if is_text}
        EventFile(folder / "events.out.tfevents.0.board").add_hparams(row, self._root / job.name)
        self._places[job.name] = folder, setting

    def _read(self, job: SweepJob) -> bool:
        """Link the job's new event files and read its grades. Returns whether it has changed."""
        run, (folder, setting) = self._root / job.name, self._places[job.name]
        files = (run / name for name in (METRICS, RESULT))
        changed_at = max((file.stat().st_mtime_ns for file in files if file.exists()), default=0)
        if changed_at == self._changed_at.get(job.name, 0):
            return False
        self._changed_at[job.name] = changed_at
        for events in run.glob("events.out.tfevents.*.vecgame"):
            if not (link := folder / events.with_suffix(".link").name).is_symlink():
                link.symlink_to(os.path.relpath(events, folder))
        grades, seed = _grades(run, setting.metric), label(job, ["seed"])
        if grades:
            setting.first_jobs.setdefault(seed, job.name)
        if setting.first_jobs.get(seed) == job.name:
            setting.curves[job.name] = grades
        if is_number((result := read_result(run)).get("objective")):
            # HParams shows the first five curves by name, and capitals come first.
            final = {f"Final/{setting.metric}": result["objective"]}
            _new_event_file(folder).add_scalars({result["games"]: final})
        return True


def _grades(run: Path, metric: str) -> dict[int, float]:
    """By games. Few rows have one, and parsing all would hold the GIL that training needs."""
    grades, name = {}, json.dumps(metric).encode()
    with suppress(FileNotFoundError):
        for line in (run / METRICS).read_bytes().splitlines():
            if name in line:
                with suppress(ValueError, KeyError, TypeError):  # it is cut short or garbled
                    if is_number((row := json.loads(line))[metric]):
                        grades[int(row["step"])] = row[metric]
    return grades


def _is_text(jobs: list[SweepJob], key: str) -> bool:
    """HParams can filter a column only if all its values have one type."""
    types = {type(job.settings.get(key)) for job in jobs}
    return not (types <= {int, float} or types == {bool})


def _new_event_file(folder: Path) -> EventFile:
    """TensorBoard reads a folder's files in the order of their names."""
    return EventFile(folder / f"events.out.tfevents.{time.time():.6f}.board")


def _folder_name(settings: str) -> str:
    """Long floats are rounded, and a name that is still too long is cut."""
    name = re.sub(r"\d+\.\d{7,}(e-?\d+)?", lambda number: f"{float(number[0]):.6g}", settings)
    name = re.sub(r"[/\\\0]", "_", name)
    if len(data := name.encode(errors="replace")) <= _LONGEST_NAME:
        return name
    return f"{data[:_LONGEST_NAME].decode(errors='ignore')}~{zlib.crc32(data):08x}"
