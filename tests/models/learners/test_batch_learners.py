"""`mirror`, `ppo`, `dqn`, `cfr` and a user's learner: on a GPU's path and on two ranks."""

import copy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from graph_stand_in import graphs_on_the_cpu
from learning import TWO
from places import ROOT

from vecgame import Blackjack, Holdem, Kuhn, Leduc, Policy
from vecgame.engines import open_engine
from vecgame.models import (
    CFR,
    DQN,
    MLP,
    PPO,
    BatchLearner,
    League,
    Mirror,
    NetworkPolicy,
    Optimiser,
    Random,
    Setup,
)
from vecgame.models.rl import capacity

pytestmark = pytest.mark.filterwarnings(
    "error:.*cannot run from a CUDA graph", "ignore:.*exploited"
)
REAL = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda")],
)


class Reinforce(BatchLearner):
    def __init__(self, setup, batch):
        self.network = setup.network()
        self.optimiser = Optimiser(self.network, 0.01)
        super().__init__(setup, 10**5, batch, network=self.network, optimiser=self.optimiser)

    def policy(self):
        return NetworkPolicy(self.network, temperature=1)

    def learn(self, played, progress):
        self.optimiser.anneal_lr(progress)
        columns = played.observation, played.legal, played.action, played.reward
        for weight, observation, legal, action, reward in played.minibatches(64, *columns):
            logits = self.network(observation, legal)[:, :-1].masked_fill(~legal, -1e9)
            loss = -weight @ (logits.log_softmax(1).gather(1, action[:, None])[:, 0] * reward)
            self.optimiser.step(loss)
        return {"loss": loss.detach()}


# The class, its game and its settings.
LEARNERS = {
    "ppo": (PPO, Kuhn(), {"batch": 10, "minibatch": 12, "epochs": 2}),
    "ppo-lookups": (PPO, Kuhn(), {"batch": 40, "minibatch": 45}),
    "mirror": (Mirror, Kuhn(), {"batch": 10, "minibatch": 12}),
    "mirror-rollouts": (Mirror, Kuhn(), {"batch": 40}),
    "dqn": (DQN, Kuhn(), {"batch": 10, "minibatch": 16, "steps": 2, "buffer_size": 50}),
    "cfr": (CFR, Kuhn(), {"batch": 64}),
    "a user's": (Reinforce, Kuhn(), {"batch": 40}),
}


def new(name, seed=0, device="cpu", backend="auto", game=None, settings=None, **more):
    kind, usual, shared = LEARNERS[name]
    engine = open_engine(game or usual, device, backend)
    setup = Setup(engine, lambda: MLP(engine.game, [8], "tanh"), seed, games=5000, **more)
    return kind(setup, **shared | (settings or {}))


def assert_identical(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", REAL])
@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("name", LEARNERS)
def test_two_replays_equal_an_eager_update_also_after_resuming(name, backend, device):
    with graphs_on_the_cpu() if device == "cpu" else nullcontext() as gpu:
        eager, replayed = (new(name, 0, device, backend, wants_graphs=g) for g in (False, True))
        assert_identical(replayed.next_update(), eager.next_update())
        saved = copy.deepcopy(eager.state_dict())
        expected = [eager.next_update() for _ in range(5)]
        assert_identical([replayed.next_update() for _ in range(5)], expected)

        replayed.games, replayed.updates = replayed.batch, 1  # its graphs have to survive this
        replayed.load_state_dict(saved | replayed.state_dict() | saved)
        for scalars in expected:
            if gpu:
                gpu.waits.clear(), gpu.launches.clear()
            found = replayed.next_update()
            if gpu and name != "a user's":  # whose replays are checked now and then
                assert gpu.waits == [] and gpu.launches.count("replay") == 2
            assert_identical(found, scalars)
        assert_identical(replayed.state_dict(), eager.state_dict())
        assert replayed.setup.graphs.enabled


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "game", "backend", "opponent"),
    [
        ("ppo", Blackjack(), "numba", None),
        ("ppo", Holdem(2), "numba", lambda game: NetworkPolicy(MLP(game, [4]))),
        ("dqn", TWO, "numba", lambda game: Random()),
        ("cfr", TWO, "numba", None),
        ("mirror-rollouts", Kuhn(), "torch", lambda game: Random()),
        ("a user's", Leduc(), "torch", None),
    ],
)
def test_no_update_reads_on_the_host(name, game, backend, opponent, monkeypatch):
    monkeypatch.setattr(capacity, "most_tables", lambda _: 8)
    pool = [opponent(game)] if opponent else []
    learner = new(name, game=game, backend=backend, opponents=pool, wants_graphs=False)
    learner.next_update()
    with graphs_on_the_cpu() as gpu:
        learner.next_update()
    assert gpu.waits == []


def test_a_graph_learns_right_from_games_that_were_played_without_one():
    class Custom(Policy):
        plans = True

        def __call__(self, view):
            return Random()(view)

    def trained(graphs):
        settings, pool = {"batch": 2, "epochs": 1, "gae_lambda": 0.9}, [Custom()]
        learner = new("ppo", game=Leduc(), settings=settings, opponents=pool, wants_graphs=graphs)
        bounds = {learner.collect(torch.tensor(first))._info for first in range(0, 24, 2)}
        assert len(bounds) == 1  # a graph freezes all that is no tensor
        return [learner.next_update() for _ in range(7)]

    with graphs_on_the_cpu():
        assert_identical(trained(True), trained(False))


@pytest.mark.parametrize("survivors", [3, 2])
def test_a_league_ranks_and_breeds_without_reading_on_the_host(survivors):
    with graphs_on_the_cpu() as gpu:
        setup = Setup(open_engine(TWO, "cpu"), lambda: MLP(TWO, [4]), games=10**5)
        league = League(setup, generation=64, batch=32, redraws=1, survivors=survivors)
        while league._lineage.generations < 6:
            league.next_update()
        gpu.waits.clear()
        graphs = gpu.graphs
        while league._lineage.generations < 9:
            league.next_update()
    assert gpu.waits == [] and gpu.graphs == graphs


_ON_TWO_RANKS = """
import sys, torch, torch.distributed as dist
from test_batch_learners import LEARNERS, learned
dist.init_process_group("gloo")
found = {name: learned(name, rank=dist.get_rank(), ranks=2) for name in LEARNERS}
torch.save(found, f"rank{dist.get_rank()}.pt")
dist.destroy_process_group()
"""


def learned(name, **more):
    learner = new(name, settings={"batch": LEARNERS[name][2]["batch"] + 1}, **more)
    for _ in range(6):
        learner.next_update()
    return learner.state_dict()


@pytest.mark.slow
def test_two_ranks_learn_what_one_does(cli, monkeypatch):
    folders = ROOT, ROOT / "tests", Path(__file__).parent
    monkeypatch.setenv("PYTHONPATH", ":".join(map(str, folders)))
    Path("ranks.py").write_text(_ON_TWO_RANKS)
    torchrun = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    done = subprocess.run([*torchrun, "ranks.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(f"rank{rank}.pt") for rank in range(2))
    assert_identical(first, second)
    torch.testing.assert_close(first, {n: learned(n) for n in LEARNERS}, rtol=1e-4, atol=1e-5)
