"""The folders at which TensorBoard is pointed. They follow the sweep while that runs.

SWEEP/board has a run for each setting, with the means over its seeds. Its name begins with its
rank, so TensorBoard's list of runs is the ranking. SWEEP/board_runs has each job as
`SETTINGS/seed=N`, with links to its own event files.
"""

import os
import re
import shutil
import threading
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vecgame.checks import describe
from vecgame.progress import say
from vecgame.runs.curves import curve, is_number, read_metrics, with_final_grade
from vecgame.runs.events import EventFile, read_images
from vecgame.runs.folder import METRICS, RESULT, read_result
from vecgame.runs.objective import POINTS_A_SEGMENT
from vecgame.sweeps.jobs import SweepJob, label, naming_keys, setting_text, varying_keys
from vecgame.sweeps.means import Logs, MeanRun
from vecgame.sweeps.ranking import ranked_settings

SETTINGS, RUNS = "board", "board_runs"

_POLL_SECONDS = 3
_LONGEST_NAME = 200  # bytes; file systems allow 255
_MARK = ".vecgame.board"  # only a folder with this file is ours to replace
_MOST_WITH_BANDS = 40  # settings; with more runs, Custom Scalars opens empty
_MOST_EXTRA_POINTS = 2048  # TensorBoard keeps only a thousand points of a curve


class _Layout(NamedTuple):
    """What the whole board depends on."""

    columns: dict[str, bool]  # of HParams, with whether each is text
    named_by: list[str]  # the keys that name a setting
    has_bands: bool


class Board:
    """Follows the sweep in `root` from a thread. Runs are named by the `swept` keys and more."""

    def __init__(self, root: Path, swept: Iterable[str]) -> None:
        self._root, self._swept = root.absolute(), [*swept]
        self._jobs: dict[str, SweepJob] = {}
        self._layout = _Layout({}, [], False)
        self._places: dict[str, Path] = {}  # each job's folder in `RUNS`
        self._logs: dict[str, Logs] = {}  # by job
        self._changed_at: dict[str, int] = {}  # its files, when they were last read
        self._means: dict[object, MeanRun] = {}  # by setting
        self._deleted: list[Path] = []  # the event files of the board that this one replaces
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._has_failed = False
        self._thread.start()

    def add(self, jobs: Iterable[SweepJob]) -> None:
        """Show these jobs too, which need not have started. Their names are their folders'."""
        with self._lock:
            for job in jobs:
                if metric := job.metric:  # a ranking adds the opponents to the curve's name
                    job.metric = replace(metric, name=metric.name.partition("=")[0])
                self._jobs[job.name] = job
                self._changed_at.pop(job.name, None)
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
                    if changed := {name for name, job in self._jobs.items() if self._read(job)}:
                        self._write_means(changed)
                for file in self._deleted:  # TensorBoard's Python loader stops at a missing file
                    with suppress(FileNotFoundError):
                        file.touch()
                self._deleted = [file for file in self._deleted if not file.exists()]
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
        settings = len({(label(job, named_by), job.is_retest) for job in jobs})
        layout = _Layout(columns, named_by, "seed" in columns and settings <= _MOST_WITH_BANDS)
        if layout != self._layout or not self._places:
            self._layout = layout
            self._start_afresh()
        for job in jobs:
            if job.name not in self._places:
                self._place(job)

    def _start_afresh(self) -> None:
        """Every name changes with the keys."""
        for folder in self._root / SETTINGS, self._root / RUNS:
            if (folder / _MARK).exists():
                self._deleted += folder.rglob("events.*.board")
                shutil.rmtree(folder)
            folder.mkdir(parents=True)
            (folder / _MARK).touch()
        self._places, self._changed_at, self._means = {}, {}, {}

    def _place(self, job: SweepJob) -> None:
        runs, settings = self._root / RUNS, _folder_name(label(job, self._layout.named_by))
        folder = runs / settings / _folder_name(label(job, ["seed"]) or f"job={job.name}")
        if folder.exists():
            folder = folder.with_name(_folder_name(f"{folder.name} job={job.name}"))
        folder.mkdir(parents=True)
        # TensorBoard takes a run's hyperparameters from the first file that has any.
        first = EventFile(folder / "events.out.tfevents.0.board")
        first.add_hparams(self._cells(job), str(folder.relative_to(runs)))
        self._places[job.name] = folder

    def _cells(self, job: SweepJob) -> dict[str, Any]:
        """Its row in HParams."""
        return {
            key: setting_text(job.settings.get(key)) if is_text else job.settings[key]
            for key, is_text in self._layout.columns.items()
        }

    def _read(self, job: SweepJob) -> bool:
        """Link the job's new event files and read its logs. Returns whether it has changed."""
        run, folder = self._root / job.name, self._places[job.name]
        changed_at = 0
        for name in METRICS, RESULT:
            with suppress(FileNotFoundError):
                changed_at = max(changed_at, (run / name).stat().st_mtime_ns)
        if changed_at == self._changed_at.get(job.name, 0):
            return False
        self._changed_at[job.name] = changed_at
        files = sorted(run.glob("events.out.tfevents.*.vecgame"))
        for events in files:
            if not (link := folder / events.with_suffix(".link").name).is_symlink():
                link.symlink_to(os.path.relpath(events, folder))
        if job.metric:
            result = read_result(run)
            rows = with_final_grade(read_metrics(run, job.metric.name), result)
            job.note_result(result)
            job.status, job.curve = result.get("status", "unfinished"), curve(rows, job.metric.name)
            if job.curve:  # a learner may end with a better figure than its curve has
                final, last = result.get("objective"), job.curve[-1]
                job.games, job.grade = int(last.games), final if is_number(final) else last.value
            pictures = [picture for events in files for picture in read_images(events)]
            self._logs[job.name] = Logs(rows, pictures)
        return True

    def _write_means(self, changed: set[str]) -> None:
        """Rank the settings by their latest grades. One whose runs have all failed has no rank."""
        graded = [job for job in self._jobs.values() if job.curve and job.status != "failed"]
        ranked = ranked_settings(self._without_latecomers(graded), self._layout.named_by)
        # TensorBoard fits an axis to the middle 90% of all points, which would cut off the end of
        # the best curve unless that had a twentieth of them.
        points = POINTS_A_SEGMENT * sum(len(setting.jobs[0].curve) for setting in ranked)
        extra_points = min(1 << (points // 16).bit_length(), _MOST_EXTRA_POINTS)  # seldom changing
        unranked = dict(self._means)
        for rank, setting in enumerate(ranked, 1):
            key = setting.label, setting.metric, setting.goal, setting.is_retest
            name = _folder_name(f"{rank:0{len(str(len(ranked)))}} {setting.title}")
            if not (mean := unranked.pop(key, None)):
                mean = self._means[key] = MeanRun(self._root / SETTINGS / name)
                cells = {k: x for k, x in self._cells(setting.jobs[0]).items() if k != "seed"}
                title = _folder_name(setting.label + " (retest)" * setting.is_retest)
                mean.begin(title, cells, setting.metric if self._layout.has_bands else None)
            mean.rename(name)
            names = [job.name for job in setting.jobs]
            if rank == 1 or mean.jobs != names or changed.intersection(names):
                logs = [self._logs[name] for name in names]
                mean.write(setting, logs, extra_points if rank == 1 else 0)
        for mean in unranked.values():
            mean.rename(_folder_name(f"failed {mean.title}"))

    def _without_latecomers(self, jobs: list[SweepJob]) -> list[SweepJob]:
        """The early grades of a seed in training would drag down those that have finished."""
        settings = [(label(job, self._layout.named_by), job.is_retest) for job in jobs]
        pairs = [*zip(jobs, settings, strict=True)]
        finished = {setting for job, setting in pairs if job.status == "done"}
        return [
            job for job, own in pairs if job.status in ("done", "pruned") or own not in finished
        ]


def _is_text(jobs: list[SweepJob], key: str) -> bool:
    """HParams can filter a column only if all its values have one type."""
    types = {type(job.settings.get(key)) for job in jobs}
    return not (types <= {int, float} or types == {bool})


def _folder_name(settings: str) -> str:
    """TensorBoard has little room, so `learner.` is left out and long floats are rounded.

    A name that is too long for a file system is cut.
    """
    name = re.sub(r"\d+\.\d{7,}(e-?\d+)?", lambda number: f"{float(number[0]):.6g}", settings)
    name = re.sub(r"[/\\\0]", "_", re.sub(r"(?<!\S)learner\.", "", name))
    if len(data := name.encode(errors="replace")) <= _LONGEST_NAME:
        return name
    return f"{data[:_LONGEST_NAME].decode(errors='ignore')}~{zlib.crc32(data):08x}"
