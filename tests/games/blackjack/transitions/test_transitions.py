"""A transition table plays the games of the general kernel, bit for bit."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest
import torch
from places import REFERENCE

from benchmarks.parity import BLACKJACK_VARIANTS
from vecgame import Blackjack, Chart, load_policy, match
from vecgame.engines import kernels, open_engine, tensors
from vecgame.engines.selftest import parity
from vecgame.games.blackjack.transitions import shortcut, table
from vecgame.teams import Policies

ONE_SEAT, SHOES = torch.zeros((1, 1), dtype=torch.int64), range(7, 3000)
RULES = {
    "decks": [0, 1, 2, 8],
    "hit_soft17": [False, True],
    "double_on": ["any", "9-11", "none"],
    "double_after_split": [False, True],
    "max_split_hands": [1, 2, 3],
    "resplit_aces": [False, True],
    "hit_split_aces": [False, True],
    "late_surrender": [False, True],
    "dealer_peek": [False, True],
    "blackjack_payout": [1, 1.2, 1.5, 2, 1.125],
    "naturals": ["casino", "casino", "none", "gymnasium"],
    "player_21_wins": [False, False, True],
    "early_surrender": ["none", "ten", "any"],
    "original_bets_only": [False, True],
    "double_split_aces": [False, True],
}


def assert_same_sums(engine, team):
    quicker = engine.shortcut(team, torch.tensor([[0]]), is_worth_it=True)
    expected = engine.play_shoes(team, ONE_SEAT, 5, SHOES, 0)[:6].tolist()
    assert quicker.play_in_kernel(engine.device, 5, SHOES).tolist() == expected
    assert quicker.play_on_tensors(5, SHOES, None).tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("game", BLACKJACK_VARIANTS, ids=range(6))
def test_basic_strategy_under_every_rule(game):
    engine = open_engine(game, "cpu")
    assert_same_sums(engine, Policies(engine, [load_policy("basic", game)]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_an_arbitrary_chart_under_random_rules(seed):
    chance = random.Random(seed)
    rules = {rule: chance.choice(values) for rule, values in RULES.items()}
    game = Blackjack(**rules, cut_card=chance.choice([0, 3, 30, 52]) * rules["decks"])
    engine = open_engine(game, "cpu")
    assert_same_sums(engine, parity.team(engine))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_long_match_takes_the_table_and_ends_as_a_short_one_would(backend, monkeypatch):
    def played():
        return match(game, policy, games=20_000, backend=backend, device="cpu", tables=150).seats

    game, policy = Blackjack(cut_card=100), Chart.read(REFERENCE / "chart_6d_s17_das.csv")
    expected = played()
    monkeypatch.setitem(kernels.WORTH_A_SHORTCUT, "cpu", 0)
    monkeypatch.setattr(tensors, "_WORTH_A_SHORTCUT", 0)
    monkeypatch.setattr(kernels.KernelEngine, "_play_shoes", lambda *_: pytest.fail())
    monkeypatch.setattr(tensors.TensorEngine, "finish", None)
    assert played() == expected


def test_tensors_count_each_payoff():
    game, found, expected = Blackjack(cut_card=40), Counter(), Counter()
    engine = open_engine(game, "cpu", "torch")
    team = Policies(engine, [Chart.read(REFERENCE / "chart_6d_s17_das.csv")])
    engine.play_shoes(team, ONE_SEAT, 0, range(500), 10**9, found)
    engine.play_shoes(team, ONE_SEAT, 0, range(500), 0, expected)
    assert found == expected and len(found) > 6


def test_what_does_not_fit_is_left_to_the_general_kernel(monkeypatch):
    @dataclass(frozen=True)
    class Mine(Blackjack):
        pass

    def shortcut_of(game, name):
        engine = open_engine(game, "cpu")
        team = Policies(engine, [load_policy(name, game)])
        return engine.shortcut(team, torch.tensor([[0]]), is_worth_it=True)

    assert shortcut_of(Blackjack(), "random") is None
    assert shortcut_of(Mine(), "threshold:17") is None
    monkeypatch.setattr(table, "_MOST_STATES", 1000)
    monkeypatch.setattr(shortcut, "_cached_table", shortcut._cached_table.__wrapped__)
    assert shortcut_of(Blackjack(), "threshold:17") is None
