"""A run's curves: metrics.jsonl and TensorBoard events, both with games as the step."""

import json
import math
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.grading.exact import find_solver
from vecgame.grading.solver import Sketch
from vecgame.models import Learner
from vecgame.runs.building import dotted_keys
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import METRICS, naming, plain, write_whole
from vecgame.training.clock import Stopwatch, has_passed_a_mark
from vecgame.training.painter import Painter

_POINTS = 200  # on a curve of losses
_NOT_HYPERPARAMETERS = "out", "resume", "if_exists", "checkpoint_seconds", "grades", "trust"
_POSITION = "step", "games", "seconds"  # the keys of a row that are not curves


class Logs:
    """Appends to a run's logs, after dropping what an earlier try wrote beyond the checkpoint.

    Events are written directly. TensorBoard's own writer uses a thread, where a full disk would
    print a traceback and go unnoticed by the run.
    """

    def __init__(
        self, folder: Path, learner: Learner, config: Mapping[str, Any], clock: Stopwatch
    ) -> None:
        self._learner, self._clock, self._metrics = learner, clock, folder / METRICS
        self._events = folder / f"events.out.tfevents.{time.time():.6f}.vecgame"
        self._earlier_rows = [row for row in read_metrics(folder) if row["step"] <= learner.games]
        write_whole(self._metrics, b"".join(map(_line, self._earlier_rows)))
        self.latest = {key: value for row in self._earlier_rows for key, value in row.items()}
        self._last_games, self._last_seconds = learner.games, clock.seconds
        self._write(
            Event(file_version="brain.Event:2"),
            Event(step=learner.games + 1, session_log=SessionLog(status=SessionLog.START)),
        )
        if not learner.games:
            self._write(Event(summary=_hparams(config, folder)), Event(summary=_layout(learner)))
        self._painter = Painter[tuple[str, int]](with_helper=learner.setup.device.type == "cuda")

    def last_step_with(self, curve: str) -> int:
        """Where a curve had got to when the run was resumed, or 0."""
        return max((row["step"] for row in self._earlier_rows if curve in row), default=0)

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
        learner.setup.engine.check()
        for name, value in values.items():
            if not math.isfinite(value):
                raise VecgameError(
                    f"{name} is {value} after {games:,} games; try a lower learner.lr. "
                    "The last good checkpoint is kept."
                )
        seconds = self._clock.seconds
        speed = (games - self._last_games) / max(seconds - self._last_seconds, 1e-9)
        position = {"step": games, "games": games, "seconds": round(seconds, 3)}
        curves = {name: value for name, value in values.items() if name not in _POSITION}
        return {**position, **curves, "speed/games_per_second": speed}

    def append(self, row: Mapping[str, float]) -> None:
        """Add a point to each curve of the row."""
        self.latest |= row
        with naming(self._metrics), self._metrics.open("ab") as file:
            file.write(_line(row))
        points = [
            Summary.Value(tag=tag, simple_value=row[tag]) for tag in row if tag not in _POSITION
        ]
        self._write(Event(step=row["step"], summary=Summary(value=points)))
        self.write_pictures(wait=False)
        self._last_games, self._last_seconds = self._learner.games, self._clock.seconds

    def add_picture(self, tag: str, sketch: Sketch) -> None:
        """Have a picture of the present update drawn. `write_pictures` collects it."""
        self._painter.add((tag, self._learner.games), sketch)

    def write_pictures(self, wait: bool) -> None:
        """Log the pictures that are ready; with `wait`, all of them."""
        for (tag, games), png in self._painter.finished(wait):
            image = Summary.Image(
                width=png.width, height=png.height, colorspace=4, encoded_image_string=png.data
            )
            summary = Summary(value=[Summary.Value(tag=tag, image=image)])
            self._write(Event(step=games, summary=summary))

    def close(self) -> None:
        self._painter.close()

    def _write(self, *events: Any) -> None:
        with naming(self._events), self._events.open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())


def _line(row: Mapping[str, Any]) -> bytes:
    return json.dumps(plain(row)).encode() + b"\n"


def _hparams(config: Mapping[str, Any], folder: Path) -> Any:
    settings = {
        key: value if isinstance(value, int | float | str) else str(value)
        for key, value in dotted_keys(config).items()
        if key not in _NOT_HYPERPARAMETERS
    }
    return hparams_pb(settings, str(folder))


def _layout(learner: Learner) -> Any:
    """The Custom Scalars tab: sections of charts, each with the curves that a pattern matches."""
    solver = find_solver(learner.setup.game)
    exact = {"distance from perfect play": re.escape(solver.metric.name)} if solver else {}
    sections = {
        "Strength": exact | {"against baselines": "baseline/.*"},
        "Seats": {"value": "value/seat_.*", "win rate": "win_rate/seat_.*"},
        "Learning": learner.charts,
    }
    layout = layout_pb2.Layout()
    for section, charts in sections.items():
        category = layout.category.add(title=section)
        for title, pattern in charts.items():
            category.chart.add(title=title).multiline.tag.append(pattern)
    tensor = make_tensor_proto(layout.SerializeToString())
    value = Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, tensor=tensor)
    value.metadata.CopyFrom(metadata.create_summary_metadata())
    return Summary(value=[value])
