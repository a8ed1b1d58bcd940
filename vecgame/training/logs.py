"""A run's curves: metrics.jsonl and TensorBoard events, both with games as the step."""

import json
import math
import re
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from vecgame.checks import VecgameError, naming
from vecgame.grading.exact import find_solver
from vecgame.grading.solver import Sketch
from vecgame.models import Learner
from vecgame.runs.building import dotted_keys
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import METRICS, plain, write_whole
from vecgame.training.clock import Stopwatch, has_passed_a_mark
from vecgame.training.events import EventFile
from vecgame.training.files import FileQueue
from vecgame.training.painter import Painter, Png

_POINTS = 200  # on a curve of losses
_NOT_HYPERPARAMETERS = (
    "out",
    "resume",
    "if_exists",
    "checkpoint_seconds",
    "grades",
    "trust",
    "together",
)
_POSITION = "step", "games", "seconds"  # the keys of a row that are not curves


class Logs:
    """Appends to a run's logs, after dropping what an earlier try wrote beyond the checkpoint."""

    def __init__(
        self,
        folder: Path,
        learner: Learner,
        config: Mapping[str, Any],
        clock: Stopwatch,
        files: FileQueue,
        painter: Painter,
    ) -> None:
        self._files, self._painter = files, painter
        self._pictures: deque[tuple[str, int, Future[Png]]] = deque()  # with their tags and games
        self._learner, self._clock, self._metrics = learner, clock, folder / METRICS
        self._events = EventFile(folder / f"events.out.tfevents.{time.time():.6f}.vecgame")
        self._earlier_rows = [row for row in read_metrics(folder) if row["step"] <= learner.games]
        write_whole(self._metrics, b"".join(map(_line, self._earlier_rows)))
        self.latest = {key: value for row in self._earlier_rows for key, value in row.items()}
        self._last_games, self._last_seconds = learner.games, clock.seconds
        self._events.restart_from(learner.games + 1)
        if not learner.games:
            keys = dotted_keys(config)
            self._events.add_hparams(
                {k: keys[k] for k in keys if k not in _NOT_HYPERPARAMETERS}, folder
            )
            self._events.add_layout(_sections(learner))

    def last_step_with(self, curve: str) -> int:
        """Where a curve had got to when the run was resumed, or 0."""
        return max((row["step"] for row in self._earlier_rows if curve in row), default=0)

    def earlier_value(self, curve: str, games: int) -> float | None:
        """A point that the curve had when the run was resumed."""
        return next((row.get(curve) for row in self._earlier_rows if row["step"] == games), None)

    def is_due(self) -> bool:
        """Whether the losses are to be logged after the last update."""
        return has_passed_a_mark(self._learner, _POINTS, self._last_games)

    def new_row(self, losses: Mapping[str, Tensor | float]) -> dict[str, float]:
        """The losses, the learner's diagnostics and the speed. This synchronises a GPU."""
        learner, games = self._learner, self._learner.games
        try:
            values = {name: float(x) for name, x in dict(losses).items()}
        except (TypeError, ValueError):
            name = type(learner).__name__
            raise VecgameError(f"{name}.update must return a dictionary of scalars") from None
        values |= {name: float(x) for name, x in learner.diagnostics().items()}
        for name, value in values.items():
            if not math.isfinite(value):
                raise VecgameError(
                    f"{name} is {value} after {games:,} games; try a lower learner.lr. "
                    "The last good checkpoint is kept."
                )
        learner.setup.engine.check()
        seconds = self._clock.seconds
        speed = (games - self._last_games) / max(seconds - self._last_seconds, 1e-9)
        position = {"step": games, "games": games, "seconds": round(seconds, 3)}
        curves = {name: value for name, value in values.items() if name not in _POSITION}
        return {**position, **curves, "speed/games_per_second": speed}

    def append(self, row: Mapping[str, float]) -> None:
        """Add a point to each curve of the row."""
        self.latest |= row
        self._files.add(partial(self._write_row, row))
        self.write_pictures(wait=False)
        self._last_games, self._last_seconds = self._learner.games, self._clock.seconds

    def add_picture(self, tag: str, sketch: Sketch) -> None:
        """Have a picture of the present update drawn. `write_pictures` collects it."""
        self._pictures.append((tag, self._learner.games, self._painter.add(sketch)))

    def write_pictures(self, wait: bool) -> None:
        """Log the pictures that are ready; with `wait`, all of them."""
        self._painter.advance()
        while self._pictures:
            tag, games, picture = self._pictures[0]
            if picture.done():
                self._pictures.popleft()
                self._files.add(partial(self._events.add_image, games, tag, *picture.result()))
            elif wait:
                self._painter.advance(waits=True)
            else:
                return

    def _write_row(self, row: Mapping[str, float]) -> None:
        with naming(self._metrics), self._metrics.open("ab") as file:
            file.write(_line(row))
        curves = {tag: value for tag, value in row.items() if tag not in _POSITION}
        self._events.add_scalars(int(row["step"]), curves)


def _line(row: Mapping[str, Any]) -> bytes:
    return json.dumps(plain(row)).encode() + b"\n"


def _sections(learner: Learner) -> dict[str, Mapping[str, str]]:
    """The Custom Scalars tab."""
    solver = find_solver(learner.setup.game)
    exact = {"distance from perfect play": re.escape(solver.metric.name)} if solver else {}
    return {
        "Strength": exact | {"against baselines": "baseline/.*"},
        "Seats": {"value": "value/seat_.*", "win rate": "win_rate/seat_.*"},
        "Learning": learner.charts,
    }
