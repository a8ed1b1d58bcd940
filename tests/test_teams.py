"""Policies play the same whether a kernel runs them, alone or mixed, or they are asked in turn."""

import pytest
import torch

from benchmarks.parity import BLACKJACK_VARIANTS
from vecgame import Holdem, Kuhn, Policy, TwentyOne, VecgameError, load_policy, match
from vecgame.arena import Arena, seated
from vecgame.engines import devices, open_engine
from vecgame.engines.stepwise import DECISIONS_PER_SYNC
from vecgame.models import MLP, NetworkPolicy, Random
from vecgame.policy import one_hot, simple_program

SIX, HOLDEM = TwentyOne(players=6), Holdem(players=3)


def chases(observation, legal, settings):
    return 1 if observation[1] < max(observation[3], settings[0]) else 0


class Chaser(Policy):
    """Hits below the best total so far, and below `least`."""

    def __init__(self, least, claimed=None):
        self.least, self.claimed = least, claimed or least

    def __call__(self, view):
        goal = view.field("best_total").clamp(min=self.least)
        return one_hot((view.field("total") < goal).long(), view)

    def kernel_program(self, game, device):
        return simple_program(game, chases, [self.claimed])


def network(game):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return NetworkPolicy(MLP(game, [8]), temperature=0.1)


def loaded(game, names):
    made = {"network": network, "chaser": lambda _: Chaser(15)}
    return [made[name](game) if name in made else load_policy(name, game) for name in names]


def scores(game, policies, backend, games=3000):
    first, *others = policies
    return match(game, first, others or None, games=games, device="cpu", backend=backend).seats


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "names"),
    [
        (SIX, ["threshold:17", "random", "chaser", "threshold:14", "random", "chaser"]),
        (TwentyOne(players=3), ["threshold:16", "chaser", "random"]),
        (HOLDEM, ["random", "tight", "random"]),
        *((game, ["optimal"]) for game in BLACKJACK_VARIANTS),
    ],
)
def test_players_of_all_kinds_share_a_kernel(game, names):
    policies, engine = loaded(game, names), open_engine(game, "cpu")
    assert engine.plays_in_kernel(seated(engine, policies[0], policies[1:] or None)[0])
    games = 20_000 if game.seats == 1 and not game.cut_card else 3000
    assert scores(game, policies, "numba", games) == scores(game, policies, "torch", games)


def test_a_simple_program_has_to_play_as_its_policy_does():
    with pytest.raises(VecgameError, match="kernel_program of Chaser plays other actions"):
        match(SIX, Random(), Chaser(15, claimed=18), games=10, device="cpu")


def only_wrong_against_a_bet(observation, legal, settings):
    return 0 if legal & 1 else 1


def uses_pytorch(observation, legal, settings):
    return int(torch.ones(1))


@pytest.mark.parametrize(
    ("choose", "settings", "cause"),
    [
        (only_wrong_against_a_bet, (), "Caller plays other actions"),
        (uses_pytorch, (), "Caller does not compile: .*ones"),
        (lambda observation, legal, settings: 77, (), "77, which is no legal action"),
        (lambda observation, legal, settings: settings[9], [1], "failed: .*out of bounds"),
        (lambda observation: 1, (), "failed: .*argument"),
        (chases, "x", "settings must be numbers"),
        (1, (), "needs a plain function"),
    ],
)
def test_a_bad_simple_program_is_refused_with_its_cause(choose, settings, cause):
    class Caller(Policy):
        def __call__(self, view):
            return one_hot(torch.ones(len(view.legal), dtype=torch.int64), view)

        def kernel_program(self, game, device):
            return simple_program(game, choose, settings)

    with pytest.raises(VecgameError, match=cause):
        match(Kuhn(), Caller(), Random(), games=10, device="cpu")


def test_a_subclass_that_plays_otherwise_does_not_inherit_a_program():
    class Holder(Random):
        def __call__(self, view):
            return one_hot(torch.zeros(len(view.legal), dtype=torch.int64), view)

    holds = load_policy("threshold:1", SIX)
    assert scores(SIX, [Holder()], "numba") == scores(SIX, [holds], "numba")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hidden", "temperature", "scale", "most_asked"),
    [
        ([8], 0, 1, 0.01),
        ([12, 5, 9], 0.5, 3, 0.01),
        ([16, 16], 1e-3, 1, 0.02),
        ([8], 1e-30, 1, 1),
        ([8], 0, 0, 1),  # all values are equal
    ],
)
def test_a_network_in_a_kernel_leaves_only_close_calls_to_pytorch(
    hidden, temperature, scale, most_asked, monkeypatch
):
    torch.manual_seed(1)
    policy, asked = NetworkPolicy(MLP(HOLDEM, hidden), temperature), []
    for weights in policy.network.parameters():
        weights.data *= scale
    values = NetworkPolicy.values
    monkeypatch.setattr(
        NetworkPolicy, "values", lambda p, view: asked.append(len(view.legal)) or values(p, view)
    )
    expected, decisions = scores(HOLDEM, [policy], "torch"), sum(asked)
    assert scores(HOLDEM, [policy], "numba") == expected
    assert sum(asked) - decisions <= most_asked * decisions


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    return lambda: monkeypatch.setattr(devices, "sync_is_slow", lambda device: True)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_network_beside_programs_plays_the_same_with_fewer_waits(backend, as_on_a_gpu):
    policies = loaded(HOLDEM, ["network", "tight", "random"])
    expected = scores(HOLDEM, policies, "torch", 600)
    assert scores(HOLDEM, policies, backend, 600) == expected
    as_on_a_gpu()
    assert scores(HOLDEM, policies, backend, 600) == expected


def test_a_gpu_is_waited_for_only_between_runs_of_decisions(as_on_a_gpu, monkeypatch):
    as_on_a_gpu()
    monkeypatch.setattr(NetworkPolicy, "pausing_program", lambda self: None)
    engine, events = open_engine(SIX, "cpu"), []
    arena = Arena(engine, *seated(engine, network(SIX), None))

    def note(owner, name, event):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: events.append(event) or original(*a, **k))

    note(engine, "step", "s")
    for name in ("item", "nonzero", "tolist", "__bool__", "__int__"):
        note(torch.Tensor, name, " ")
    arena.play(600)
    assert {len(run) for run in "".join(events).split()} == {DECISIONS_PER_SYNC}


def test_a_faulty_answer_is_still_named_without_waiting(as_on_a_gpu):
    policy = network(HOLDEM)
    policy.network.layers[-1].bias.data.fill_(torch.nan)
    as_on_a_gpu()
    with pytest.raises(VecgameError, match=r"NetworkPolicy gave .*NaN"):
        match(HOLDEM, policy, games=300, device="cpu")
