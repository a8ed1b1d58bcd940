"""Tunes every learner alike, trains each for the same time, and writes a page and a figure.

A trial is one learner on one game, alone on one core. Its budget of games follows its speed, so
that its learning rate reaches 0 as its time runs out. Compiling and grading are not timed.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.commands import ROOT
from benchmarks.learners_page import GAMES, Outcome, write_page
from benchmarks.options import add_figure_format
from benchmarks.scratch import quietly, scratch_trainer
from vecgame import Trainer, grade
from vecgame.engines.threads import threads
from vecgame.models import Learner
from vecgame.runs.curves import Point

_TUNING_SEED = 100  # not one of those that are reported
_GRADED_AT = 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1  # shares of the time

# Each learner tries every combination of its values, which makes eight trials for all.
GRIDS: dict[str, dict[str, list[float]]] = {
    "selfplay": {"lr": [0.001, 0.002, 0.005, 0.01], "batch": [1024, 4096]},
    "mirror": {"magnet": [0.1, 2], "final_barrier": [0.0001, 0.004], "batch": [1024, 2048]},
    "ppo": {"entropy": [0.003, 0.01, 0.15, 0.25], "magnet": [0, 1]},
    "dqn": {"lr": [0.001, 0.003], "epsilon": [0.2, 0.6], "steps": [4, 12]},
    "cfr": {"batch": [2**power for power in (12, 13, 14, 15, 16, 18, 19, 20)]},
    "league": {"lr": [0.005, 0.01], "generation": [100_000, 400_000], "batch": [1024, 2048]},
}


@dataclass(frozen=True)
class Trial:
    """One timed training. `settings` are overrides, as train.py takes them."""

    game: str
    learner: str
    settings: tuple[str, ...]
    seed: int
    seconds: float
    graded_at: tuple[float, ...] = (1,)

    def trainer(self) -> Trainer:
        keys = [*GAMES[self.game].keys, f"learner={self.learner}", f"seed={self.seed}"]
        return scratch_trainer(*keys, *self.settings, "device=cpu", "threads=1")


def in_stages(trial: Trial) -> Iterator[tuple[float, Learner]]:
    """Train, and yield the seconds and the learner wherever it is to be graded."""
    with threads(1), quietly(), warnings.catch_warnings(action="ignore"):  # greedy play warns
        trial.trainer().step()  # compiles
        trainer, spent = trial.trainer(), 0.0
        learner = trainer.learner
        for share in trial.graded_at:
            while spent < share * trial.seconds and not trainer.done:
                began = time.perf_counter()
                trainer.step()
                spent += time.perf_counter() - began
                learner.budget = math.ceil(learner.games * max(trial.seconds / spent, 1))
            yield share * trial.seconds, learner


def run(trial: Trial) -> list[Point]:
    """The trial's exact grades."""
    points = []
    for seconds, learner in in_stages(trial):
        found = grade(learner.setup.game, learner.policy())[GAMES[trial.game].metric.name]
        points.append(Point(learner.games, seconds, found))
    print(trial.game, trial.learner, *trial.settings, f"seed={trial.seed}: {found:.6f}", flush=True)
    return points


def settings_of(learner: str) -> list[tuple[str, ...]]:
    """Every combination in the learner's grid."""
    choices = [[f"learner.{key}={v}" for v in values] for key, values in GRIDS[learner].items()]
    return list(itertools.product(*choices))


def compare(
    run_all: Callable[[Iterable[Trial]], list[list[Point]]], game: str, seconds: float, seeds: int
) -> dict[str, Outcome]:
    """Each learner's curves, with the settings that did best in tuning."""
    learners = [learner for learner in GRIDS if learner not in GAMES[game].unable]
    tuning = [
        Trial(game, learner, settings, _TUNING_SEED, seconds)
        for learner in learners
        for settings in settings_of(learner)
    ]
    finals = {trial: curve[-1].value for trial, curve in zip(tuning, run_all(tuning), strict=True)}
    best = [
        min((t for t in tuning if t.learner == name), key=finals.__getitem__) for name in learners
    ]
    trials = [replace(t, seed=seed, graded_at=_GRADED_AT) for t in best for seed in range(seeds)]
    curves = iter(run_all(trials))
    return {t.learner: Outcome(t.settings, list(itertools.islice(curves, seeds))) for t in best}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learners", description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="of each trial")
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 101), metavar="2..100")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="trials side by side")
    parser.add_argument("--out", type=Path, default=ROOT / "docs", help="the folder of the page")
    add_figure_format(parser)
    given = parser.parse_args()
    if not (0 < given.seconds < math.inf and given.jobs > 0):
        parser.error("--seconds and --jobs must be above 0")
    (given.out / "images").mkdir(parents=True, exist_ok=True)
    with multiprocessing.get_context("spawn").Pool(given.jobs) as pool:

        def run_all(trials: Iterable[Trial]) -> list[list[Point]]:
            return pool.map(run, trials, chunksize=1)

        results = {game: compare(run_all, game, given.seconds, given.seeds) for game in GAMES}
    print("wrote", write_page(results, GRIDS, given.out, given.figures))


if __name__ == "__main__":
    main()
