"""With a GPU's fixed shapes, a run learns from every game that it counts, as on the CPU."""

from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from graph_stand_in import graphs_on_the_cpu

import vecgame
from vecgame import Run, Trainer
from vecgame.models import DQN, PPO, Mirror
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import read_result

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*exploited"),
    pytest.mark.usefixtures("few_sample_games"),
]

HOLDEM = "game=holdem", "game.players=2", "model.hidden=[8]", "grades=1"
TIGHT = "learner.batch=128", "learner.minibatch=256", "learner.headroom=1", "games=1536"


@pytest.fixture(autouse=True)
def _few_rows_of_metrics(monkeypatch):
    """With the usual number, each update of so short a run would be checked at once."""
    monkeypatch.setattr("vecgame.training.trainer._LOGGED_POINTS", 3)


@contextmanager
def fixed_shapes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        yield


def counting(parent):
    """A learner whose state counts the games and the decisions that it has learned from."""

    class Counted(parent):
        def __init__(self, setup, **settings):
            self.learned = torch.zeros(2, dtype=torch.int64)
            super().__init__(setup, **settings)

        def learn(self, played, progress):
            starts = played.mask & (played.view.field("pot") == 15)
            self.learned += torch.stack([starts.sum(), played.mask.sum()])
            return super().learn(played, progress)

    return Counted


def trained(*keys, **own):
    trainer = Trainer(*keys, **own)
    trainer.fit()
    return trainer.learner


@pytest.mark.parametrize("parent", [PPO, Mirror, DQN])
def test_every_game_that_is_counted_is_learned_from(cli, parent):
    keys, own = (*HOLDEM, *TIGHT, f"learner={parent.__name__.lower()}"), counting(parent)
    on_cpu = trained(*keys, learner=own)
    with fixed_shapes():
        fixed = trained(*keys, "out=fixed", learner=own)
    assert Checkpoint.load(Path("fixed")).batch_growth > (1, 1)
    assert fixed.learned[0] == fixed.games == 1536
    assert fixed.learned.tolist() == on_cpu.learned.tolist()
    networks = (each.policy().network.state_dict() for each in (fixed, on_cpu))
    torch.testing.assert_close(*networks, rtol=0, atol=1e-4)


def test_the_result_depends_on_neither_the_checks_nor_the_graphs_nor_a_resume(cli):
    keys = *HOLDEM, *TIGHT, "learner=dqn", "learner.buffer_size=4000"
    with fixed_shapes():
        vecgame.train(*keys, "out=whole")
        vecgame.train(*keys, "checkpoint_seconds=0", "out=checked")
        with Trainer(*keys, "out=resumed") as trainer:
            for _ in range(7):
                trainer.step()
        vecgame.train("resume=resumed")
    with graphs_on_the_cpu() as gpu:
        vecgame.train(*keys, "out=graphed")
    assert "replay" in gpu.launches
    whole = Checkpoint.load(Path("whole"))
    for other in ("checked", "resumed", "graphed"):
        torch.testing.assert_close(Checkpoint.load(Path(other)).state, whole.state, rtol=0, atol=0)


@pytest.mark.parametrize("line", ["learner=ppo", "learner=cfr", "learner=mirror backend=torch"])
def test_the_members_of_a_stack_learn_from_every_game_too(cli, line):
    keys = *line.split(), "game=leduc", "learner.batch=400", "learner.headroom=1", "games=4800"
    vecgame.train(*keys, "grades=1", "seed=1", "out=lone")
    with fixed_shapes():
        cli.train("-m", *keys, "grades=1", "seed=0,1", "together=true", "out=sweep")
    assert Checkpoint.load(Path("sweep/1")).batch_growth > (1, 1)
    assert read_result(Path("sweep/1"))["together"] == 2
    lone, member = (Run(folder).metrics[-1]["nash_conv"] for folder in ("lone", "sweep/1"))
    assert member == pytest.approx(lone, rel=1e-3)
