"""What MPS asks of the tensor path, traced on the CPU: few shapes, and only its operators."""

import copy
from collections import defaultdict

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from vecgame import Blackjack, Holdem, Kuhn, Leduc, TwentyOne, load_policy, match
from vecgame.engines import devices, open_engine
from vecgame.models import (
    CFR,
    DQN,
    MLP,
    PPO,
    League,
    Mirror,
    OriginalLeague,
    OriginalNetwork,
    SelfPlay,
    Setup,
)

THREE = TwentyOne(players=3)

# Operators that we might reach for, and that MPS lacks in PyTorch 2.6, at least for our types.
LACKING = {"_embedding_bag", "_embedding_bag_forward_only", "index_copy", "index_copy_", "cummax"}


class Trace(TorchDispatchMode):
    """Notes the shapes that each operator gives, and the types of all results."""

    def __init__(self):
        super().__init__()
        self.shapes, self.types = defaultdict(set), set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        results = result if isinstance(result, tuple | list) else [result]
        for tensor in filter(torch.is_tensor, results):
            self.shapes[operator.overloadpacket.__name__].add(tensor.shape)
            self.types.add(tensor.dtype)
        return result


@pytest.fixture
def as_on_mps(monkeypatch):
    monkeypatch.setattr(devices, "compiles_each_shape", lambda device: True)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)


def learner(kind, game, network=lambda game: MLP(game, [8]), **settings):
    return kind(Setup(open_engine(game, "cpu", "torch"), lambda: network(game)), **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "game", "settings"),
    [
        (SelfPlay, THREE, {"batch": 64}),
        (SelfPlay, Blackjack(), {"batch": 64, "redraws": 2}),
        (SelfPlay, Holdem(players=2), {"batch": 8}),
        (League, THREE, {"generation": 200}),
        (Mirror, Leduc(), {"batch": 300}),
        (Mirror, THREE, {"batch": 64, "minibatch": 64}),
        (PPO, Blackjack(), {"batch": 64, "minibatch": 64, "magnet": 1}),
        (DQN, Blackjack(), {"batch": 64, "minibatch": 64}),
        (CFR, Kuhn(), {"batch": 64}),
    ],
)
def test_training_uses_nothing_that_mps_lacks(as_on_mps, kind, game, settings):
    student = learner(kind, game, **settings)
    with Trace() as trace:
        student.next_update(), student.next_update(), student.diagnostics()
    assert not LACKING & set(trace.shapes) and torch.float64 not in trace.types


@pytest.mark.slow
def test_training_soon_meets_no_new_shape(as_on_mps):
    student = learner(SelfPlay, TwentyOne(players=2), batch=1024)
    with Trace() as trace:
        for _ in range(20):
            student.next_update()
    assert len(trace.shapes["where"]) <= 30


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "game", "settings"),
    [
        (Mirror, Kuhn(), {"batch": 32}),
        (Mirror, Kuhn(), {"batch": 8, "minibatch": 8}),
        (PPO, Kuhn(), {"batch": 8, "minibatch": 8}),
        (DQN, Kuhn(), {"batch": 8, "minibatch": 8, "buffer_size": 50}),
        (CFR, Kuhn(), {"batch": 64}),
    ],
)
def test_the_other_learners_meet_no_new_shape_after_one_update(as_on_mps, kind, game, settings):
    student = learner(kind, game, **settings)
    with Trace() as trace:
        student.next_update()
        first = copy.deepcopy(trace.shapes)
        for _ in range(5):
            student.next_update()
    assert trace.shapes == first


@pytest.mark.gpu
@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no mps")
@pytest.mark.filterwarnings("ignore:.*exploited")
@pytest.mark.parametrize("kind", [SelfPlay, League, Mirror, PPO, DQN, CFR])
def test_an_update_on_mps_is_near_that_on_the_cpu(kind):
    game, found = Kuhn(), []
    for device in ("cpu", "mps"):
        setup = Setup(open_engine(game, device, "torch"), lambda: MLP(game, [8]))
        scalars = kind(setup, batch=512).next_update()
        found.append({name: float(value) for name, value in scalars.items()})
    assert found[1] == pytest.approx(found[0], rel=0.02, abs=1e-5)


@pytest.mark.slow
def test_padding_changes_no_result(monkeypatch):
    def results():
        policy, random = load_policy("rollout:3", THREE), load_policy("random", THREE)
        played = match(THREE, policy, random, games=90, device="cpu", backend="torch")
        selfplay = learner(SelfPlay, THREE, batch=100)
        original = learner(OriginalLeague, TwentyOne(), OriginalNetwork, epochs=2, first_games=50)
        shoes = match(Blackjack(cut_card=30), random, games=500, device="cpu", backend="torch")
        return played.seats, shoes.seats, selfplay.next_update(), original.next_update()

    usual = results()
    monkeypatch.setattr(devices, "compiles_each_shape", lambda device: True)
    assert results() == usual
