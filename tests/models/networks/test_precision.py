"""`precision` rounds the networks' products in training, and nothing else."""

import shutil
from pathlib import Path

import pytest
import torch
from learning import TWO, setup_for, stacked
from places import FIXTURES
from torch.utils._python_dispatch import TorchDispatchMode

from vecgame import Kuhn
from vecgame.models import MLP, PPO, Mirror, SelfPlay
from vecgame.runs.checkpoint import Checkpoint


class Products(TorchDispatchMode):
    """Notes each matrix product's type, and whether TensorFloat-32 was allowed for it."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        if operator.overloadpacket.__name__ in ("mm", "addmm", "bmm", "baddbmm"):
            self.seen.add((result.dtype, is_tf32_allowed()))
        return result


def is_tf32_allowed():
    matmul = torch.backends.cuda.matmul
    return (
        matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
    )


class Own(torch.nn.Module):
    def __init__(self, game):
        super().__init__()
        self.layer = torch.nn.Linear(len(game.fields), len(game.actions) + 1)

    def forward(self, observation, legal):
        return self.layer(observation.float())


def small(game):
    return MLP(game, [8])


EXPECTED = {
    "fp32": (torch.float32, False),
    "tf32": (torch.float32, True),
    "bf16": (torch.bfloat16, False),
}
LEARNERS = {
    "selfplay": lambda p: SelfPlay(setup_for(TWO, network=small, precision=p), batch=2048),
    "a stack": lambda p: stacked(
        SelfPlay, setup_for(TWO, network=small, precision=p), [{}, {}], batch=64
    ),
    "mirror": lambda p: Mirror(setup_for(Kuhn(), network=small, precision=p), batch=64),
    "a user's network": lambda p: PPO(setup_for(TWO, network=Own, precision=p), batch=64),
}


@pytest.mark.parametrize("precision", EXPECTED)
@pytest.mark.parametrize("name", LEARNERS)
def test_every_product_of_an_update_has_the_precision_and_none_after_it(name, precision):
    learner = LEARNERS[name](precision)
    with Products() as products:
        scalars = learner.next_update()
    of_lookups = {EXPECTED["fp32"]} if learner.has_fresh_lookup() else set()  # they are graded
    assert products.seen == {EXPECTED[precision]} | of_lookups
    assert {each.dtype for each in scalars.values()} == {torch.float32}
    assert torch.bfloat16 not in {each.dtype for each in learner.state_dict().values()}
    with Products() as products:
        learner.policy()(learner.setup.every_view())
    assert products.seen == {EXPECTED["fp32"]}


@pytest.mark.slow
def test_a_run_keeps_its_precision_and_an_older_one_has_fp32(cli):
    keys = "game=kuhn", "learner=mirror", "games=2e4", "grades=1"
    cli.train("-m", *keys, "precision=fp32,bf16", "out=sweep")
    exact, rounded = (Checkpoint.load(Path("sweep", run)).state for run in "01")
    assert not torch.equal(exact["actor.layers.0.weight"], rounded["actor.layers.0.weight"])
    grades = [row["mean"] for row in cli.evaluate("task=sweep", "path=sweep")["ranking"]]
    assert len(grades) == 2 and grades[0] == pytest.approx(grades[1], rel=0.05)
    assert "cannot change precision" in cli.refusal("train", "resume=sweep/1", "precision=fp32")
    assert "precision must be" in cli.refusal("train", *keys, "precision=fp16")

    shutil.copytree(FIXTURES / "format2-ppo", "old")
    cli.train("resume=old", f"games={Checkpoint.load(Path('old')).games + 1}")
    assert Checkpoint.load(Path("old")).config["precision"] == "fp32"
