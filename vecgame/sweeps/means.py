"""A setting as one run of TensorBoard, whose curves are the means over its seeds."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from vecgame.grading.solver import Metric
from vecgame.runs.curves import POSITION, is_number
from vecgame.runs.events import Band, EventFile, Png
from vecgame.runs.objective import (
    GAMES_NEEDED,
    drawn_name,
    objective_cards,
    on_drawn_scale,
    points_between,
)
from vecgame.sweeps.jobs import label
from vecgame.sweeps.ranking import Setting
from vecgame.sweeps.statistics import mean_over_seeds


class Logs(NamedTuple):
    """Of one run."""

    rows: list[dict[str, Any]]  # those with a grade
    pictures: list[tuple[int, str, Png]]  # with their steps and tags


class _Point(NamedTuple):
    """All that is shown at one step, by tags."""

    objective: dict[str, float]  # with the step and the seconds
    curves: dict[str, float]
    pictures: dict[str, Png]
    extra_points: int = 0  # of the objective, just before it


class MeanRun:
    """Writes the run in `folder`. `jobs` are those that it has last been given."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        # TensorBoard reads a folder's files in the order of their names.
        self._events = EventFile(folder / f"events.out.tfevents.{time.time():.6f}.board")
        self._written: list[_Point] = []
        self.title, self.jobs = "", list[str]()

    def begin(self, title: str, cells: Mapping[str, Any], with_band: Metric | None) -> None:
        """Write its row of HParams, and have Custom Scalars draw this metric `with_band`."""
        self.title = title
        self._events.add_hparams(cells or {"settings": title}, title)
        if with_band:
            name = drawn_name(with_band)
            band = Band(*(f"{part}/{name}" for part in ("Objective", "seeds/min", "seeds/max")))
            self._events.add_layout({"Over seeds": {f"{name}: the mean, and the range": band}})
        self._events.restart_from(1)  # TensorBoard's Python loader ignores a run's first

    def rename(self, name: str) -> None:
        if (folder := self._events.path.parent).name != name:
            self._events.path = folder.rename(folder.with_name(name)) / self._events.path.name

    def write(self, setting: Setting, logs: Sequence[Logs], extra_points: int) -> None:
        """A point counts the runs that have got there, so a later run changes earlier points."""
        points, same = _points(setting, logs), 0
        points[-1] = points[-1]._replace(extra_points=extra_points)
        while same < min(len(points), len(self._written)) and points[same] == self._written[same]:
            same += 1
        if same < len(self._written):
            self._events.restart_from(int(points[same - 1].objective["step"]) + 1 if same else 1)
        for at, (objective, curves, pictures, extra) in enumerate(points[same:], same):
            rows = points_between(points[at - 1].objective, objective, extra) if at else []
            self._events.add_scalars([*rows, objective | curves])
            for tag, png in pictures.items():
                self._events.add_image(int(objective["step"]), tag, png)
        self._written, self.jobs = points, [job.name for job in setting.jobs]


def _points(setting: Setting, logs: Sequence[Logs]) -> list[_Point]:
    """Wherever a run was graded. The pictures are those of the first seed that has any."""
    values: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in (row for each in logs for row in each.rows):
        for name, value in row.items():
            if is_number(value) and name != setting.metric.name:
                values[row["step"]][name].append(value)
    points = {}
    for step, cards in _objective(setting).items():
        curves = {name: fmean(each) for name, each in values[step].items()}
        position = {key: curves.pop(key) for key in POSITION if key in curves}
        points[step] = _Point(position | cards, curves, {})
    for step, tag, png in next((each.pictures for each in logs if each.pictures), []):
        if step in points:
            points[step].pictures[tag] = png
    if setting.reached == len(setting.jobs):
        points[max(points)].curves[f"Objective/{GAMES_NEEDED.name}"] = fmean(setting.values)
    return [*points.values()]


def _objective(setting: Setting) -> dict[int, dict[str, float]]:
    """Its cards by step. A run is interpolated between its grades, and keeps its last once done."""
    metric, name = setting.metric, drawn_name(setting.metric)
    steps = sorted({int(point.games) for job in setting.jobs for point in job.curve})
    grades: dict[int, dict[str, float]] = {step: {} for step in steps}
    for job in setting.jobs:
        games, _, curve = zip(*job.curve, strict=True)
        within = [
            at for at in steps if games[0] <= at and (at <= games[-1] or job.status == "done")
        ]
        seed = label(job, ["seed"])
        for step, grade in zip(within, np.interp(within, games, curve).tolist(), strict=True):
            grades[step][seed] = grade
    cards = {}
    for step, by_seed in grades.items():
        each = [*by_seed.values()]
        seeds = by_seed | {"min": min(each), "max": max(each)} if setting.jobs[1:] else {}
        cards[step] = objective_cards(metric, mean_over_seeds(each)) | {
            f"seeds/{seed}/{name}": on_drawn_scale(metric, grade) for seed, grade in seeds.items()
        }
    return cards
