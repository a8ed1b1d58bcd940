"""prune=true on a grid: who stops where, and that a pruned run is an ordinary one."""

import csv
import random
import shutil
from pathlib import Path
from statistics import geometric_mean
from types import SimpleNamespace

import pytest
import torch

import vecgame
from vecgame.grading.solver import Metric
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import read_result
from vecgame.sweeps.multirun import JobFailed
from vecgame.sweeps.selection import Selection, halve
from vecgame.sweeps.training import TrainingSweep
from vecgame.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("few_sample_games")

SMALL = "game=kuhn", "games=4096", "learner.batch=256", "grades=1"
RATES = 1e-6, 1e-5, 1e-4, 1e-3, 1e-2
GRID = "-m", *SMALL, f"learner.lr={','.join(map(str, RATES))}", "seed=0,1", "prune=true"


def grades_of(folder):
    return {
        row["step"]: row["nash_conv"] for row in vecgame.Run(folder).metrics if "nash_conv" in row
    }


def outcomes(sweep):
    return [{**run, "seconds": 0} for run in vecgame.Sweep(sweep).runs]


def test_the_worse_half_stops_at_each_rung_and_the_best_are_retested(cli):
    cli.train(*GRID, "out=sweep")
    result = cli.evaluate("task=sweep", "path=sweep")
    rows = [*csv.DictReader((cli.folder / "runs.csv").open())]
    ends = [("pruned", "512")] * 4 + [("pruned", "1024")] * 2 + [("done", "4096")] * 8
    assert [(row["status"], row["games"]) for row in rows] == ends
    assert [read_result(Path("sweep", job))["together"] for job in "046"] == [10, 6, 4]
    assert {row["seed"] for row in rows if "retest" in row["job"]} == {"1000", "1001"}
    statuses = [row["status"] for row in result["ranking"]]
    assert statuses == ["retest"] * 2 + ["done"] * 2 + ["pruned"] * 3
    winner = result["ranking"][0]
    assert (winner["settings"], winner["jobs"]) == ("learner.lr=0.01", ["retest/0", "retest/1"])
    fresh = [grades_of(f"sweep/{job}")[4096] for job in winner["jobs"]]
    assert winner["geometric_mean"] == pytest.approx(geometric_mean(fresh))

    cli.train("resume=sweep/4")
    cli.train(*SMALL, "learner.lr=1e-4", "out=alone")
    resumed, alone = (Checkpoint.load(Path(run)) for run in ("sweep/4", "alone"))
    assert read_result(Path("sweep/4"))["status"] == "done" and resumed.games == alone.games
    assert grades_of("sweep/4")[4096] == pytest.approx(grades_of("alone")[4096], rel=1e-3)


def test_rungs_change_nothing_in_a_run_that_goes_on(cli):
    cli.train(
        "-m", *SMALL, "learner.lr=1e-2,1e-3", "prune=true", "retest=0", "together=false", "out=s"
    )
    cli.train(*SMALL, "learner.lr=1e-2", "out=alone")
    raced, alone = (Checkpoint.load(Path(run)).state for run in ("s/0", "alone"))
    torch.testing.assert_close(raced, alone, rtol=0, atol=0)


def test_in_a_large_game_the_rungs_take_the_place_of_the_grades_between_them(cli, monkeypatch):
    monkeypatch.setattr("vecgame.training.evaluator._LARGE_LOOKUP", 0)
    keys = "game=kuhn", "games=256e3", "learner.batch=8000", "prune=true", "retest=0"
    cli.train("-m", *keys, "out=sweep")
    assert [games for games in grades_of("sweep/0") if 16e3 <= games <= 128e3] == [
        32e3,
        64e3,
        128e3,
    ]


@pytest.mark.slow
def test_a_sweep_that_is_stopped_again_and_again_ends_as_an_unbroken_one(cli, monkeypatch):
    cli.train(*GRID, "out=whole")
    step, steps = Trainer.step, iter(range(1000))

    def stopping(trainer):
        step(trainer)
        if next(steps) in (0, 1, 5, 20):  # before a rung, on one, between two, and in the retest
            trainer.close()
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "step", stopping)
    for _ in range(4):
        assert "continue the sweep with" in cli.refusal(
            "train", *GRID, "out=cut", "if_exists=resume"
        )
        Path("cut/0/result.json").unlink(missing_ok=True)  # as after a kill
    cli.train(*GRID, "out=cut", "if_exists=resume")
    assert outcomes("cut") == outcomes("whole") and next(steps) == 2 * 16
    shutil.rmtree("cut/board")
    cli.train(*GRID, "out=cut", "if_exists=resume")
    assert next(steps) == 33 and Path("cut/board/1 lr=0.01 (retest)").exists()


class Scripted(TrainingSweep):
    """Its jobs return `values[setting, seed, rung]`, and it notes how far each is launched."""

    holds_its_runs = False

    def __init__(self, values):
        self.values, self.reached, self.pruned = values, {}, set()
        self.config = {"prune": True}
        self.composer = SimpleNamespace(swept=[], overrides=[], job=lambda lines: "a job")

    def grid(self):
        return [*dict.fromkeys(key[:2] for key in self.values)]

    def launch(self, overrides, rung=1):
        self.reached |= dict.fromkeys(overrides, rung)
        return [self.values[*job, rung] for job in overrides]

    def mark_pruned(self, overrides):
        self.pruned |= {*overrides}


@pytest.mark.parametrize("seed", range(20))
def test_no_setting_outlasts_a_better_one_whatever_the_grades(seed):
    draw, rungs = random.Random(seed), (1 / 8, 1 / 4, 1 / 2, 1)
    names, sign = [f"a={n}" for n in range(draw.randint(2, 20))], draw.choice([1, -1])
    keys = [(name, f"seed={n}", rung) for name in names for n in (0, 1) for rung in rungs]
    values = {key: draw.uniform(-2, -1) for key in keys}
    sweep = Scripted(values | {(names[0], "seed=1", 1 / 8): JobFailed()})
    with pytest.raises(JobFailed):
        halve(Selection(sweep, lambda job: Metric("score", lower_is_better=sign > 0)))
    assert sweep.pruned == {job for job, rung in sweep.reached.items() if rung < 1}
    alive = names[1:]
    for rung in rungs[:-1]:
        alive.sort(key=lambda name: sign * sum(values[name, f"seed={n}", rung] for n in (0, 1)))
        alive = alive[: max(-(-len(alive) // 2), 2)]
        assert {job[0] for job, last in sweep.reached.items() if last > rung} == {*alive}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("game=kuhn", "needs train.py -m"),
        ("-m game=kuhn,leduc", "cannot compare runs that differ in game"),
        ("-m game=kuhn learner.lr=1,2 hydra.job.chdir=true", "cannot stop and resume these jobs"),
    ],
)
def test_what_cannot_be_pruned_is_refused_before_it_trains(cli, keys, cause):
    assert cause in cli.refusal("train", *keys.split(), "prune=true")
    assert not [*Path().rglob("*.safetensors")]
