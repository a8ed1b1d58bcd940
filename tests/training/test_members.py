"""The runs of a stack end one by one, and a killed stack resumes bit for bit."""

import shutil
from pathlib import Path

import pytest
import torch
from places import FIXTURES

from vecgame import Run, Trainer
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import read_result
from vecgame.training.compose import compose

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*exploited"),
    pytest.mark.usefixtures("few_sample_games"),
]

KUHN = "game=kuhn", "model.hidden=[8]", "learner.batch=50", "games=600", "grades=3"


def trainer_of(folder, keys, own_keys):
    """A stack of runs in `folder`, with the seeds 0, 1 and so on. Finished ones are left out."""
    specs = [
        compose([*keys, *own.split(), f"seed={n}", f"out={folder}/{n}", "if_exists=resume"])
        for n, own in enumerate(own_keys)
    ]
    return Trainer(*(spec for spec in specs if not spec.why_finished()))


def assert_same_run(one, other):
    states = (Checkpoint.load(Path(run)).state for run in (one, other))
    torch.testing.assert_close(*states, rtol=0, atol=0)
    untimed = {"seconds": 0, "speed/games_per_second": 0}
    assert [row | untimed for row in Run(one).metrics] == [r | untimed for r in Run(other).metrics]


@pytest.mark.parametrize(
    "line",
    [
        "learner=selfplay",
        "learner=league learner.survivors=2 learner.optimizer=NAdam",
        "learner=ppo learner.optimizer=RMSprop",
        "learner=mirror",
        "learner=dqn learner.minibatch=32 learner.buffer_size=200",
        "learner=cfr",
    ],
)
def test_a_killed_stack_resumes_bit_for_bit_also_after_a_member_has_met_its_goal(cli, line):
    """A copy of the folders between two updates is what a kill would leave."""
    keys, own = (*KUHN, *line.split(), "checkpoint_seconds=0"), ("", "stop_at=9", "")
    with trainer_of("whole", keys, own) as trainer:
        shutil.copytree("whole", "before")
        for _ in range(7):
            trainer.step()
        shutil.copytree("whole", "after")
        trainer.train_to_end()
    results = [read_result(Path(f"whole/{n}")) for n in range(3)]
    assert [each.get("stopped_by") for each in results] == [None, "stop_at", None]
    assert read_result(Path("after/1"))["status"] == "done" and results[2]["games"] == 600
    for folder in ("before", "after"):
        trainer_of(folder, keys, own).train_to_end()
        for run in range(3):
            assert_same_run(f"whole/{run}", f"{folder}/{run}")


@pytest.mark.parametrize("line", ["learner=league", "learner=ppo", "learner=mirror", "learner=dqn"])
def test_a_member_that_diverges_on_a_gpu_ends_alone(cli, monkeypatch, line):
    monkeypatch.setattr("vecgame.training.trainer._LOGGED_POINTS", 1)  # so that it trains on NaN
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    trainer = trainer_of("runs", (*KUHN, line, "grades=1"), ("learner.lr=1e38", ""))
    trainer.train_to_end()
    assert [read_result(Path("runs", run))["status"] for run in "01"] == ["failed", "done"]
    assert [*trainer.faults] == [Path("runs/0")] and "lower learner.lr" in str(trainer.faults)
    assert Checkpoint.load(Path("runs/0")).games == 0
    assert Checkpoint.load(Path("runs/1")).batch_growth == (1, 1)


def test_a_sweep_of_format_3_opens_and_trains_on_as_a_stack(cli):
    shutil.copytree(FIXTURES / "format3-sweep", "sweep")
    before = [read_result(Path("sweep", run)) for run in "01"]
    ranking = cli.evaluate("task=sweep", "path=sweep")["ranking"]
    assert sorted(job for row in ranking for job in row["jobs"]) == ["0", "1"]
    rows, games = [Run(f"sweep/{run}").metrics for run in "01"], 2 * before[0]["games"]
    Trainer(*(compose([f"resume=sweep/{run}", f"games={games}"]) for run in "01")).train_to_end()
    for run, earlier in enumerate(rows):
        result = read_result(Path(f"sweep/{run}"))
        assert (result["status"], result["games"], result["together"]) == ("done", games, 2)
        assert Run(f"sweep/{run}").metrics[: len(earlier)] == earlier
