"""Steps that are replayed from graphs equal plain calls, and those that would not are caught.

Each test runs on a stand-in, and also on a real GPU if there is one.
"""

import copy
import io
import pickle
import warnings
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from graph_stand_in import graphs_on_the_cpu
from torch import nn

from vecgame import Blackjack, Env, Graphs, Holdem, Leduc, TwentyOne, VecgameError
from vecgame.engines import open_engine
from vecgame.engines.graphs import capture
from vecgame.engines.graphs.capture import CapturedGraph
from vecgame.engines.selftest.parity import random_legal_action
from vecgame.models import MLP, PPO, League, Random, SelfPlay, Setup, Threshold

pytestmark = pytest.mark.filterwarnings("error:.*cannot run from a CUDA graph")
REAL = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda")],
)
THREE = TwentyOne(players=3)


@pytest.fixture(params=["cpu", REAL])
def device(request):
    with graphs_on_the_cpu() if request.param == "cpu" else nullcontext():
        yield request.param


@pytest.fixture
def gpu():
    with graphs_on_the_cpu() as stand_in:
        yield stand_in


def assert_identical(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


class Tally(nn.Module):
    """Adds up what it is given, with one of the faults that a graph cannot bear, or none."""

    def __init__(self, fault=None):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.fault, self.rate, self.calls = fault, 1.0, []

    def forward(self, x):
        self.calls.append(None)
        if self.fault == "changes a Python value":
            self.rate += 1
        if self.fault == "replaces a tensor":
            self.total = self.total + x
        elif self.fault == "waits for the GPU":
            self.total += x.sum().item()
        elif self.fault == "changes its arguments":
            self.total += x.mul_(2)
        elif self.fault == "recording it failed" and len(self.calls) > 2:
            self.total += x.sum().item() / 3
        else:
            self.total += self.rate * x
        if self.fault == "can return only tensors":
            return self.total.sum(), 1
        return {"sum": self.total.sum(), "parts": (self.total > 4, self.total.short()[None])}


def tallied(device, fault, enabled, rate=lambda call: 1.0):
    tally, graphs = Tally(fault).to(device), Graphs(device, enabled)
    step, results = graphs.wrap(tally, changes=[tally]), []
    for call in range(1, 21):
        tally.rate = rate(call)
        results.append(step(torch.full((3,), float(call), device=device)))
    return results, tally, graphs


def test_replays_equal_plain_calls_and_old_results_stay_valid(device):
    replayed, tally, graphs = tallied(device, None, enabled=True)
    assert_identical(replayed, tallied(device, None, enabled=False)[0])
    assert graphs.enabled
    assert len(tally.calls) == len([1, 2, "the recording", 3, 4, 5, 8, 16])
    torch.save(replayed, io.BytesIO())  # which refuses tensors of two types in one piece of memory


@pytest.mark.parametrize(
    "fault",
    [
        "replaces a tensor",
        "waits for the GPU",
        "changes its arguments",
        "changes a Python value",
        "recording it failed",
        "can return only tensors",
    ],
)
def test_a_step_that_cannot_be_replayed_warns_once_and_stays_right(device, fault):
    with pytest.warns(UserWarning, match=f"Tally cannot run from a CUDA graph: .*{fault}") as said:
        results, _, graphs = tallied(device, fault, enabled=True)
    assert len(said) == 1 and not graphs.enabled
    assert_identical(results, tallied(device, fault, enabled=False)[0])
    assert torch.rand(3, device=device).shape == (3,)  # a spoilt capture would forbid this
    assert tallied(device, None, enabled=True)[2].enabled


def test_a_python_number_that_changes_is_caught(device):
    def falling(call):
        return 1 / call

    with pytest.warns(UserWarning, match="at call 4 the replay differs"):
        results = tallied(device, None, enabled=True, rate=falling)[0]
    assert_identical(results, tallied(device, None, enabled=False, rate=falling)[0])
    with pytest.warns(UserWarning, match="at call 16 the replay differs"):
        tallied(device, None, enabled=True, rate=lambda call: 1.0 + (call > 10))


def test_a_recording_freezes_numbers_and_memory_and_has_no_effect(device):
    """What a GPU does, and therefore what the stand-in has to."""
    tally, one = Tally().to(device), torch.ones(3, device=device)
    recording, recorded = CapturedGraph(tally, [one], one.device), tally.total
    assert recorded.tolist() == [0, 0, 0]
    tally.rate, tally.total = 5.0, torch.zeros(3, device=device)
    recording.replay([2 * one])
    assert (recorded.tolist(), tally.total.tolist()) == ([2, 2, 2], [0, 0, 0])


def test_each_shape_gets_its_own_graph_and_bad_input_is_refused(device):
    graphs = Graphs(device)
    doubled = graphs.wrap(lambda x: 2 * x)
    for size in [0, 1, 5] * 8:
        assert doubled(torch.arange(size, device=device)).tolist() == [*range(0, 2 * size, 2)]
    with pytest.raises(VecgameError, match="only tensors"):
        doubled(3)
    with pytest.raises(VecgameError, match="`changes` takes tensors"):
        graphs.wrap(print, changes=["weights"])


def test_without_a_gpu_a_step_is_a_plain_call():
    _, tally, graphs = tallied("cpu", None, enabled=True)
    assert (len(tally.calls), graphs.enabled) == (20, False)


class Regularised(MLP):
    """Draws random numbers and keeps running statistics."""

    def __init__(self, game):
        super().__init__(game, [8])
        self.last = nn.Sequential(nn.BatchNorm1d(len(game.actions) + 1), nn.Dropout(0.2))

    def forward(self, observation, legal):
        return self.last(super().forward(observation, legal))


class Impatient(MLP):
    def __init__(self, game):
        super().__init__(game, [8])

    def forward(self, observation, legal):
        return super().forward(observation, legal) * (1 + 0 * int(observation[0, 0]))


def small(game):
    return MLP(game, [8])


def against_random(setup):
    return replace(setup, opponents=[Random()])


LEARNERS = {
    "selfplay": (THREE, small, 40, lambda setup: SelfPlay(setup, batch=2048, redraws=1)),
    "selfplay-blackjack": (Blackjack(), small, 12, lambda s: SelfPlay(s, batch=2048, redraws=1)),
    "selfplay-dropout": (Blackjack(), Regularised, 20, lambda s: SelfPlay(s, batch=64, redraws=1)),
    "selfplay-unlisted": (
        TwentyOne(players=5),
        small,
        7,
        lambda s: SelfPlay(s, batch=4, redraws=1),
    ),
    "league": (TwentyOne(players=2), small, 8, lambda s: League(s, generation=900, batch=64)),
    "ppo-opponents": (Leduc(), small, 9, lambda s: PPO(against_random(s), batch=64, minibatch=32)),
    "league-children": (
        TwentyOne(players=2),
        small,
        8,
        lambda s: League(s, generation=900, batch=64, survivors=2),
    ),
    "selfplay-opponents": (Leduc(), small, 9, lambda s: SelfPlay(against_random(s), batch=512)),
}


def new_learner(name, device, graphs, network=None):
    game, usual, _, make = LEARNERS[name]
    engine = open_engine(game, device)
    return make(Setup(engine, lambda: (network or usual)(game), games=10**5, wants_graphs=graphs))


def train(learner, updates):
    return [{**learner.next_update(), **learner.diagnostics()} for _ in range(updates)]


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_training_from_graphs_equals_plain_training_and_resumes(device, name):
    updates = LEARNERS[name][2]
    plain, replayed, resumed = (new_learner(name, device, graphs) for graphs in (False, True, True))
    assert_identical(train(replayed, updates - 1), train(plain, updates - 1))
    train(resumed, 7)  # its graphs have to survive the loading
    resumed.games, resumed.updates = replayed.games, replayed.updates
    resumed.load_state_dict(copy.deepcopy(replayed.state_dict()))
    assert_identical(train(resumed, updates), train(plain, updates))
    assert_identical(resumed.state_dict(), plain.state_dict())
    assert replayed.setup.graphs.enabled and resumed.setup.graphs.enabled


def test_a_network_that_cannot_be_captured_gives_one_warning_and_learns_the_same(device):
    plain, warned = (new_learner("selfplay-blackjack", device, g, Impatient) for g in (False, True))
    with pytest.warns(UserWarning, match="waits for the GPU.*graphs=false") as said:
        assert_identical(train(warned, 8), train(plain, 8))
    assert len(said) == 1


def test_an_update_is_a_few_replays_and_never_reads_on_the_host(gpu):
    learner = new_learner("selfplay-blackjack", "cpu", graphs=True)
    train(learner, 8)
    gpu.waits.clear()
    for _ in range(30):
        gpu.launches.clear()
        learner.next_update()
    assert gpu.waits == []
    assert gpu.launches.count("replay") == len(["collect", "learn", "tabulate"])
    assert len(gpu.launches) < 20, gpu.launches
    assert gpu.graphs > len(gpu.pools) == 1


@pytest.mark.parametrize("name", capture._END_ALLOCATING)
def test_a_failed_capture_resets_the_allocator_in_each_version_of_pytorch(gpu, monkeypatch, name):
    ended = []
    monkeypatch.delattr(torch._C, "_cuda_endAllocateToPool")
    monkeypatch.setattr(torch._C, name, lambda _, pool: ended.append(pool), raising=False)
    with pytest.warns(UserWarning, match="recording it failed"):
        tallied("cpu", "recording it failed", enabled=True)
    assert len(ended) == 1 and ended[0] in gpu.pools


def tensors_of(state):
    return {name: part for name, part in vars(state).items() if torch.is_tensor(part)}


def played(env, steps=6):
    counters = torch.arange(env.tables, device=env.device)
    states = [env.reset()]
    for step in range(steps):
        states.append(env.step(random_legal_action(states[-1].legal, counters + step)))
        if step == steps // 2:
            states.append(env.reset(states[-1].done))
    env.check()
    return [tensors_of(state) for state in states]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("autoreset", [False, True])
def test_steps_from_a_graph_equal_plain_ones_and_old_states_stay_valid(device, backend, autoreset):
    options = {"device": device, "backend": backend, "autoreset": autoreset}
    replayed, plain = (Env(Blackjack(cut_card=9), 50, graphs=g, **options) for g in (True, False))
    assert_identical(played(replayed), played(plain))
    assert_identical(played(pickle.loads(pickle.dumps(replayed))), played(copy.deepcopy(plain)))
    assert_identical(tensors_of(replayed.reset(seed=3)), tensors_of(plain.reset(seed=3)))
    assert_identical(played(replayed), played(plain))
    with pytest.raises(VecgameError, match="illegal action"):
        replayed.reset()
        replayed.step(torch.full((50,), 9))
        replayed.check()


def test_a_step_launches_three_things(gpu, monkeypatch):
    env = Env(Holdem(), 8, device="cpu", autoreset=True)
    call = env.reset().legal[:, 1].clone()
    monkeypatch.setattr(env, "check", lambda: None)  # which only the CPU does in every step
    for _ in range(20):
        gpu.launches.clear(), gpu.waits.clear()
        env.step(call)
        assert (gpu.launches, gpu.waits) == (["copy_.default", "replay", "_foreach_add.Scalar"], [])


def test_steps_can_be_part_of_a_users_graph(device, monkeypatch):
    def rewards(enabled):
        env = Env(Blackjack(), 64, device=device, autoreset=True)
        state = env.reset()
        monkeypatch.setattr(env, "check", lambda: None)

        def play(observation, legal):
            state = env.step((observation[:, 0] < 17) & legal[:, 1])
            return state.observation, state.legal, state.reward

        step = Graphs(device, enabled).wrap(play, changes=env.tensors())
        results = [(state.observation, state.legal)]
        for _ in range(12):
            results.append(step(*results[-1][:2]))
        return results, env.act(Threshold(env.game, 15))

    with warnings.catch_warnings(action="error"):
        assert_identical(rewards(True), rewards(False))
