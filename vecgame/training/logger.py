"""A run's curves and pictures: metrics.jsonl and TensorBoard's events, with games as the step."""

import gc
import json
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from vecgame.checks import naming
from vecgame.display import as_png
from vecgame.grading.exact import find_solver
from vecgame.grading.solver import Metric, Sketch
from vecgame.models import Learner
from vecgame.runs.building import dotted_keys
from vecgame.runs.curves import POSITION, Row, read_metrics
from vecgame.runs.events import EventFile, Png
from vecgame.runs.folder import METRICS, plain, write_whole
from vecgame.runs.objective import objective_cards, points_between
from vecgame.training.spec import LAUNCH_KEYS

_NOT_HYPERPARAMETERS = {*LAUNCH_KEYS, "checkpoint_seconds", "grades"}


class Logger:
    """Appends to a run's logs, after dropping what an earlier try wrote beyond the checkpoint.

    `latest` has the last value of each curve. Nothing reaches the files before `flush`.
    """

    def __init__(
        self,
        folder: Path,
        learner: Learner,
        config: Mapping[str, Any],
        drawing: ProcessPoolExecutor | None,
    ) -> None:
        self._metrics, self._drawing, self._resumed_at = folder / METRICS, drawing, learner.games
        self.rows = [row for row in read_metrics(folder) if row["step"] <= learner.games]
        self.latest = {key: value for row in self.rows for key, value in row.items()}
        self._flushed, self._cards = len(self.rows), list[Row]()
        self._pictures: list[tuple[str, int, Sketch, Future[Png] | None]] = []
        write_whole(self._metrics, b"".join(map(_line, self.rows)))
        events = folder / f"events.out.tfevents.{time.time():.6f}.vecgame"
        self._events = EventFile(events, self.latest.get("seconds", 0))
        self._events.restart_from(learner.games + 1)
        if not learner.games:
            # A column that mixed the text "None" with numbers could not be filtered.
            given = {k: v for k, v in dotted_keys(config).items() if v is not None}
            cells = {k: given[k] for k in given.keys() - _NOT_HYPERPARAMETERS}
            self._events.add_hparams(cells, f"{folder.name} in {folder.parent}")
            self._events.add_layout(_sections(learner))

    def add_row(self, row: dict[str, float], objective: Metric | None) -> None:
        """Add a point to each curve of the row, and so perhaps to the `objective`'s cards."""
        if objective and objective.name in row:
            cards = _cards(row, objective)
            if before := next((r for r in reversed(self.rows) if objective.name in r), None):
                between = points_between(_cards(before, objective), cards)
                self._cards += [each for each in between if each["step"] > self._resumed_at]
            self._cards.append(cards)
        self.rows.append(row)

    def add_picture(self, tag: str, games: int, sketch: Sketch) -> None:
        """Have a picture drawn: by another process if there is one, or else in `flush`."""
        drawn = None
        with suppress(BrokenExecutor):
            drawn = self._drawing.submit(_drawn, sketch) if self._drawing else None
        self._pictures.append((tag, games, sketch, drawn))

    def flush(self, waits: bool = False) -> None:
        """Write the rows, and the pictures that are ready; with `waits`, all of them."""
        if rows := self.rows[self._flushed :]:
            cards, self._cards, self._flushed = self._cards, [], len(self.rows)
            with naming(self._metrics), self._metrics.open("ab") as file:
                file.write(b"".join(map(_line, rows)))
            self._events.add_scalars([*rows, *cards])
        while self._pictures:
            tag, games, sketch, drawn = self._pictures[0]
            if drawn and not (waits or drawn.done()):
                return
            del self._pictures[0]
            png = drawn.result() if drawn and not drawn.exception() else _drawn(sketch)
            self._events.add_image(games, tag, png)


def _cards(row: Row, objective: Metric) -> Row:
    position = {key: row[key] for key in POSITION if key in row}
    return position | objective_cards(objective, row[objective.name])


def _line(row: Mapping[str, Any]) -> bytes:
    return json.dumps(plain(row)).encode() + b"\n"


def _sections(learner: Learner) -> dict[str, Mapping[str, str]]:
    """The Custom Scalars tab."""
    solver = find_solver(learner.setup.game)
    grades = f"^(league/.*/)?{re.escape(solver.metric.name)}$" if solver else ""
    exact = {"distance from perfect play": grades} if solver else {}
    return {
        "Strength": exact | {"against baselines": "baseline/.*"},
        "Seats": {"value": "value/seat_.*", "win rate": "win_rate/seat_.*"},
        "Learning": learner.charts,
    }


def _drawn(sketch: Sketch) -> Png:
    figure = sketch()
    width, height = map(int, figure.bbox.size)
    return Png(as_png(figure), width, height)


def drawing_processes(count: int) -> ProcessPoolExecutor | None:
    """Matplotlib takes about as long for a run's pictures as a large GPU takes for its training.

    They are forked, since a new interpreter would import PyTorch for longer than the run takes.
    macOS can fork too, but its libraries may then crash.
    """
    if not count or sys.platform != "linux":
        return None
    gc.collect()  # the graphs of a sweep's earlier jobs
    try:
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_drawing)
        with warnings.catch_warnings(action="ignore"):  # of other threads, which they never need
            pool.submit(int)  # this forks them all
    except (OSError, AssertionError):  # no memory, or a launcher's daemon process
        return None
    return pool


def _start_drawing() -> None:
    """Prepare a drawing process, which ends when the run does, however that ends."""
    gc.freeze()  # what it inherits lives on a GPU that it cannot reach, and must never be freed
    signal.set_wakeup_fd(-1)  # its signals are not the run's
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def exit_with(parent: Any) -> None:
        parent.join()
        os._exit(0)

    threading.Thread(target=exit_with, args=[multiprocessing.parent_process()], daemon=True).start()
    import matplotlib.backends.backend_agg
    import matplotlib.figure  # noqa: F401
