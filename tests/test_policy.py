"""Named fields, what a policy may ask of its view, and whether it fits a game."""

import copy
import pickle
import random
from dataclasses import replace
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from places import FIXTURES

from vecgame import (
    Blackjack,
    Env,
    Holdem,
    Policy,
    TwentyOne,
    VecgameError,
    View,
    grade,
    load_policy,
    match,
)
from vecgame.engines.listing import listing
from vecgame.models import MLP, NetworkPolicy, Random, Rollout, Threshold
from vecgame.models.networks.outputs import map_values
from vecgame.policy import Needs, one_hot

GAMES = Blackjack(decks=0), TwentyOne(players=3), Holdem(players=3)


@pytest.mark.parametrize("game", GAMES, ids=lambda game: game.name)
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_every_field_has_a_name(game, backend):
    env = Env(game, 8, device="cpu", backend=backend, autoreset=True)
    env.reset()
    state = env.step(env.act(Random()))
    assert torch.equal(torch.stack([*map(state.field, game.fields)], 1), state.observation)
    assert torch.equal(copy.deepcopy(replace(state)).field(game.fields[0]), state.observation[:, 0])


def test_names_mean_what_they_say():
    state = Env(Holdem(players=3), 1, device="cpu").reset()
    names = "pot", "to_call", "min_raise", "paid_0", "paid_1", "paid_2", "in_hand_2", "board_rank_0"
    assert [int(state.field(name)) for name in names] == [15, 10, 10, 0, 5, 10, 1, 0]
    game = TwentyOne(players=3)
    view = View(*game.situation([[10, 9], [1, 6], [2, 3]], 1), game=game)
    names = "seat", "total", "soft", "best_total", "best_ties", "total_2", "soft_1"
    assert [int(view.field(name)) for name in names] == [1, 17, 1, 19, 1, 5, 1]
    with pytest.raises(VecgameError, match=r"no field 'totl'\. Did you mean 'total'"):
        view.field("totl")
    with pytest.raises(VecgameError, match="game=game"):
        View(view.observation, view.legal).field("total")


class ByName(Policy):
    def __init__(self, plans):
        self.plans = plans

    def __call__(self, view):
        return one_hot((view.field("total") < 15) & view.legal[:, 1], view)


@pytest.mark.parametrize("game", GAMES[:2], ids=lambda game: game.name)
def test_a_policy_reads_by_name_wherever_it_is_asked(game):
    known = Threshold(game, 15)
    assert grade(game, ByName(False)) == grade(game, known)
    assert match(game, ByName(True), games=300).seats == match(game, known, games=300).seats
    assert match(game, Rollout(ByName(True), 2), games=6).games == 6


def test_plans_is_true_for_every_need_and_each_names_its_own_reason():
    assert (Rollout.plans, Random.plans, Random().plans) == (True, False, False)
    pool = load_policy(f"{FIXTURES / 'format1-evolution'}:I", Holdem(players=2))
    optimal = load_policy("optimal", GAMES[0])
    assert (pool.view_needs, optimal.view_needs) == (Needs.SEAT_IDENTITY, Needs.EXACT_CARDS)
    for policy, game, need in (pool, Holdem(), "SEAT_IDENTITY"), (optimal, GAMES[0], "EXACT_CARDS"):
        state = Env(game, 2, device="cpu").reset()
        with pytest.raises(VecgameError, match=f"Needs.{need}"):
            assert policy.plans and policy(View(state.observation, state.legal))


def test_one_check_of_fit_serves_every_caller():
    policy, other = load_policy("optimal", TwentyOne(players=2)), TwentyOne(players=3)
    env = Env(other, 2, device="cpu")
    env.reset()
    for call in (lambda p: grade(other, p), lambda p: match(other, p), env.act):
        with pytest.raises(VecgameError, match="made for twenty_one-v1 players=2, not for"):
            call(policy)
        with pytest.raises(VecgameError, match="load_policy"):
            call("optimal")
        with pytest.raises(VecgameError, match="subclass it"):
            call(lambda view: view.legal)


class Vandal(ByName):
    """Edits its view, and returns the same buffer every time."""

    buffer = torch.zeros(1 << 14, 5)

    def __call__(self, view):
        answer = self.buffer[: len(view.legal), : view.legal.shape[1]]
        answer.copy_(super().__call__(view))
        view.legal[:, 2:] = False
        view.observation.zero_()
        return answer


@pytest.mark.parametrize("game", GAMES[:2], ids=lambda game: game.name)
def test_a_policy_that_edits_its_view_spoils_nothing(game):
    before = grade(game, Random())
    assert grade(game, Vandal(False)) == grade(game, ByName(False))
    assert match(game, Vandal(True), games=300).seats == match(game, ByName(True), games=300).seats
    assert grade(game, Random()) == before


def test_a_network_that_edits_its_inputs_or_a_caller_who_edits_a_state_spoils_nothing():
    game, network = GAMES[0], MLP(GAMES[0], [4])
    before = grade(game, Random())
    network.register_forward_hook(lambda _, inputs, out: out + inputs[0].zero_().sum())
    map_values(lambda values, _: values, network, listing(game, torch.device("cpu")).views)
    assert grade(game, Random()) == before
    edited, clean = (Env(game, 64, device="cpu") for _ in range(2))
    edited.reset().observation.zero_(), clean.reset()
    assert torch.equal(edited.act(ByName(False)), clean.act(ByName(False)))


class Sampling(Policy):
    """Stands, but for one decision in a hundred."""

    def __call__(self, view):
        return one_hot((torch.rand(len(view.legal)) < 0.01) & view.legal[:, 1], view)


def test_a_policy_that_samples_is_simulated_and_never_graded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        with pytest.raises(VecgameError, match="two answers to the same view"):
            grade(GAMES[0], Sampling())
        with pytest.warns(UserWarning, match="at every decision"):
            assert match(GAMES[0], Sampling(), games=100, device="cpu").games == 100


class Moody(ByName):
    def __call__(self, view):
        return Random()(view) if random.random() < 0.05 else super().__call__(view)


def test_a_rare_whim_and_batch_normalisation_are_found_out_too():
    random.seed(0)
    network = MLP(GAMES[0], [16])
    network.layers[0] = torch.nn.Sequential(network.layers[0], torch.nn.BatchNorm1d(16))

    class Learning(Policy):
        def __call__(self, view):
            values = network(view.observation, view.legal)[:, :-1]
            return values.masked_fill(~view.legal, -torch.inf).softmax(1)

    for policy in Moody(False), Learning():
        with pytest.raises(VecgameError, match="two answers"):
            grade(GAMES[0], policy)
    assert grade(GAMES[0], NetworkPolicy(network))["regret"] > 0 and network.training


@pytest.mark.parametrize("convert", [lambda p: p.numpy(), lambda p: p.tolist(), lambda p: p.bool()])
def test_an_answer_may_be_any_kind_of_array(convert):
    class Other(ByName):
        def __call__(self, view):
            return convert(super().__call__(view))

    assert grade(GAMES[0], Other(False)) == grade(GAMES[0], ByName(False))


def test_values_as_people_give_them():
    typed = Blackjack(np.int64(2), np.True_, np.str_("9-11"), blackjack_payout="6:5")
    assert repr(typed) == repr(Blackjack(2, True, "9-11", blackjack_payout=1.2))
    game, network = GAMES[0], MLP(GAMES[0], [4])
    assert grade(game, NetworkPolicy(network, 1e300)) == grade(game, Random())
    greedy = grade(game, NetworkPolicy(network))  # which also has the errors of its values
    assert grade(game, NetworkPolicy(network, 1e-300)).items() < greedy.items()
    for call in (lambda: grade("blackjack", Random()), lambda: load_policy("basic", Blackjack)):
        with pytest.raises(VecgameError, match="expected a game"):
            call()


def test_an_env_that_is_sent_to_another_process_is_a_copy():
    env = Env(GAMES[0], 64, device="cpu")
    env.reset()
    sent = pickle.loads(ForkingPickler.dumps(env))
    assert sent.step(torch.zeros(64, dtype=torch.int64)).done.all()
    assert not any(tensor.is_shared() for tensor in env.tensors())
    assert not env.step(env.act(Threshold(env.game, 22))).done.all()
