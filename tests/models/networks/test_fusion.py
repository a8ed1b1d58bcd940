"""The Triton kernels beside the tensor code: on a GPU, or else in Triton's interpreter."""

import copy
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from vecgame import Blackjack, Holdem, Kuhn, Leduc, TwentyOne
from vecgame.engines import open_engine
from vecgame.models import DQN, MLP, PPO, League, Mirror, SelfPlay, Setup
from vecgame.models.networks import fusion
from vecgame.models.networks.ensemble import Ensemble
from vecgame.models.networks.outputs import check_fusion, joined_outputs
from vecgame.models.networks.precision import training_in
from vecgame.models.rl.greedy_team import GreedyTeam
from vecgame.models.rl.optimiser import Optimiser
from vecgame.policy import View

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")
DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


@contextmanager
def updating(fused, precision="fp32"):
    with patch.object(fusion, "has_triton", lambda _: fused), training_in(precision):
        yield


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


def random_views(game, *shape):
    fields = [torch.randint(size, shape) for size in game.observation_sizes]
    legal = torch.ones(*shape, len(game.actions), dtype=torch.bool)
    return View(torch.stack(fields, -1).short(), legal).to(DEVICE)


def networks(game, hidden, members, wins=False):
    torch.manual_seed(0)
    if members is None:
        return MLP(game, hidden, win_per_action=wins).to(DEVICE)
    return Ensemble.of([MLP(game, hidden).to(DEVICE) for _ in range(members)])


def outputs_and_gradient(network, view, factors, fused, precision="fp32"):
    with updating(fused, precision):
        out = joined_outputs(network, view)
    parts = torch.autograd.grad(out, [*network.parameters()], factors)
    return out.detach(), *parts


@pytest.mark.parametrize(
    ("game", "hidden", "members", "rows"),
    [
        (TwentyOne(), [64, 64], None, 130),
        (TwentyOne(), [64, 64], 3, 65),
        (Kuhn(), [5], None, 1),
        (Blackjack(), [48, 20, 33], 2, 64),
        (Leduc(), [32, 32, 32, 32], None, 70),
        (Holdem(), [128, 128], None, 70),
    ],
    ids=str,
)
def test_outputs_and_gradients_are_those_of_float32(game, hidden, members, rows):
    network, shape = networks(game, hidden, members), (members, rows)[members is None :]
    view = random_views(game, *shape)
    factors = torch.randn(*shape, len(game.actions) + 1, device=DEVICE)
    found, expected = (outputs_and_gradient(network, view, factors, way) for way in (True, False))
    assert max(errors := [*map(error, found, expected)]) < 5e-6, errors
    assert not torch.equal(found[0], expected[0]) or rows == 1


@pytest.mark.parametrize("size", [1e-12, 1e9])
def test_gradients_beyond_float16_and_rows_of_padding(size, monkeypatch):
    monkeypatch.setattr("vecgame.models.networks.mlp_kernels._BACKWARD_PROGRAMS", 2)
    network, view = networks(Leduc(), [64, 64], None), random_views(Leduc(), 1600)
    factors = size * torch.randn(1600, 4, device=DEVICE)
    factors[torch.rand(1600) < 0.8] = factors[500:1100] = 0
    found, expected = (outputs_and_gradient(network, view, factors, way) for way in (True, False))
    assert max(map(error, found, expected)) < 5e-6


def test_members_may_share_their_observations():
    network, view = networks(Leduc(), [64, 64], 3), random_views(Leduc(), 80)
    shared = View(view.observation.expand(3, -1, -1), view.legal.expand(3, -1, -1))
    factors = torch.randn(3, 80, 4, device=DEVICE)
    found, expected = (outputs_and_gradient(network, shared, factors, way) for way in (True, False))
    assert max(map(error, found, expected)) < 5e-6


def test_a_lower_precision_rounds_as_tensor_float_does():
    network, view = networks(TwentyOne(), [64, 64], None), random_views(TwentyOne(), 128)
    factors = torch.randn(128, 3, device=DEVICE)
    found = outputs_and_gradient(network, view, factors, True, "tf32")
    expected = outputs_and_gradient(network, view, factors, False)
    assert 1e-5 < error(found[0], expected[0]) < 2e-3
    assert max(map(error, found[1:], expected[1:])) < 0.1  # rounding turns a few units on or off


@pytest.mark.parametrize(
    "network",
    [MLP(Kuhn(), []), MLP(Kuhn(), [256]), MLP(Kuhn(), [8] * 5), MLP(Kuhn(), [8], "tanh")],
    ids=["linear", "wide", "deep", "tanh"],
)
def test_other_networks_are_left_to_pytorch(network):
    with updating(True):
        assert not network.is_fused() and MLP(Kuhn(), [8]).is_fused()


def test_only_an_update_is_fused():
    with patch.object(fusion, "has_triton", lambda _: True):
        assert not MLP(Kuhn(), [8]).is_fused()


def test_kernels_that_give_a_wrong_gradient_are_refused(monkeypatch):
    from vecgame.models.networks.mlp_kernels import _Network

    network, backward = networks(Leduc(), [32], None), _Network.backward
    monkeypatch.setattr(fusion, "_refused", set())
    with updating(True):
        check_fusion(network)
        assert network.is_fused()
        monkeypatch.setattr(_Network, "backward", lambda context, x: backward(context, x.flip(1)))
        with pytest.warns(UserWarning, match="other results than PyTorch"):
            check_fusion(network)
        assert not network.is_fused()


def test_kernels_that_fail_to_compile_are_refused(monkeypatch):
    monkeypatch.setattr(fusion, "_refused", set())
    monkeypatch.setattr("vecgame.models.networks.mlp_kernels._forward", None)
    network = networks(Leduc(), [32], None)
    with updating(True), pytest.warns(UserWarning, match="without Triton's kernels"):
        check_fusion(network)
        assert not network.is_fused()


@pytest.mark.parametrize("members", [None, 3])
def test_adam(members):
    rates = torch.tensor([[1e-2], [1e-3], [3e-2]], device=DEVICE) if members else 1e-2
    settings = {"max_grad_norm": 5, "momentum": 0.9 if members else 0, "weight_decay": 0.1}
    pair = [Optimiser(networks(Leduc(), [40], members), rates, **settings) for _ in range(2)]
    start = pair[0].weights.clone()
    for _ in range(5):
        gradient = torch.randn_like(start)
        for optimiser, way in zip(pair, (True, False), strict=True):
            with updating(way):
                optimiser.apply_gradient(gradient)
    assert error(pair[0].weights - start, pair[1].weights - start) < 1e-5
    assert error(pair[0].moments, pair[1].moments) < 1e-6


@pytest.mark.parametrize(("game", "members"), [(Blackjack(), None), (Leduc(), 2)], ids=str)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_lookup_is_that_of_the_network_in_float32(game, members, precision):
    setup, network = (
        Setup(open_engine(game, DEVICE), None),
        networks(game, [32], members, wins=True),
    )
    teams = [GreedyTeam(setup, network, [0.03, 0.1][: members or 1]) for _ in range(2)]
    for team, way in zip(teams, (True, False), strict=True):
        with updating(way, precision):
            team.tabulate(10**7)
    found, expected = (team.lookups.int() for team in teams)
    assert expected.unique().numel() > 10 and torch.equal(found % 8, expected % 8)
    assert (found - expected).abs().max() <= 8 and (found != expected).sum() <= 2  # a rounded tie


def learner_of(kind, game=None, wins=True, **settings):
    game = game or Leduc()
    setup = Setup(
        open_engine(game, DEVICE), partial(MLP, game, [32, 32], "relu", wins), games=10**5
    )
    return kind(setup, **settings)


@pytest.mark.filterwarnings("ignore:.*always takes its best")
@pytest.mark.parametrize(
    "make",
    [
        partial(learner_of, SelfPlay, batch=200, value_weight=0.3),
        partial(learner_of, SelfPlay, Holdem(players=2), wins=False, batch=24),
        partial(learner_of, League, batch=64, size=3, survivors=1),
        partial(learner_of, PPO, batch=32, minibatch=64),
        partial(learner_of, PPO, Holdem(players=2), batch=8, epochs=3, clip=0.01, entropy=0.1),
        partial(learner_of, Mirror, batch=32, minibatch=64),
        partial(learner_of, DQN, batch=32, minibatch=64),
    ],
    ids=["selfplay", "stakes", "league", "ppo", "clipped", "mirror", "dqn"],
)
def test_a_fused_update_equals_a_plain_one(make):
    curves, weights = [], []
    for way in (True, False):
        learner = make()
        start = copy.deepcopy(learner.state_dict())
        with patch.object(fusion, "has_triton", lambda _, way=way: way):
            curves.append({k: float(x) for _ in range(2) for k, x in learner.next_update().items()})
        state = learner.state_dict()
        moved = [key for key in start if key.endswith("weight") and key in state]
        weights.append(torch.cat([(state[key] - start[key]).flatten() for key in moved]))
    assert curves[0] == pytest.approx(curves[1], rel=1e-3, abs=1e-6)
    assert 0 < error(*weights) < 0.01


class Launches(TorchDispatchMode):
    """Counts the operations that would each launch a kernel on a GPU."""

    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        self.count += not (function.is_view or "empty" in function.__name__)
        return function(*arguments, **named or {})


def test_the_default_learning_step_makes_few_launches(monkeypatch):
    learner, launches = learner_of(SelfPlay, Blackjack(), batch=64), Launches()
    batch = learner._actor.collect(0)
    monkeypatch.setattr(type(batch), "without_padding", lambda self: self)  # as on a GPU

    def count(*arguments, **constants):
        launches.count += 1

    with updating(True):
        learner._trainer.learn(batch, 0, 0)
        for module in ("networks.mlp_kernels", "rl.update_kernels"):
            monkeypatch.setattr(f"vecgame.models.{module}.launch", count)
        with launches:
            learner._trainer._step(learner._trainer._sums(*batch))
    assert 4 < launches.count <= 30


@pytest.mark.slow
@pytest.mark.cuda_kernels
@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernels_compile_and_fit_in_shared_memory(capability):
    script = Path(__file__).with_name("compile_kernels.py")
    compiling = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    said = subprocess.check_output([sys.executable, script, str(capability)], env=compiling)
    shared = [int(line.split()[1]) for line in said.decode().splitlines()]
    # Cards of the capabilities 8.6 and 8.9 have the least, and compile as those of 8.0 do.
    assert len(shared) == 9 and max(shared) <= {80: 99, 90: 227}[capability] * 1024
