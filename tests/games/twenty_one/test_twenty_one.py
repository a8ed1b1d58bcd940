"""Twenty-one against the written rules, and its solver against known figures and the simulator."""

import json
import re

import numpy as np
import pytest
import torch

from vecgame import Run, TwentyOne, VecgameError, grade, load_policy, match
from vecgame.engines.listing import listing
from vecgame.grading.exact import solver_for
from vecgame.models import Random, Threshold


@pytest.mark.slow
@pytest.mark.parametrize("payoff", ["share", "win", "rank"])
@pytest.mark.parametrize("players", [2, 6])
def test_every_game_is_paid_by_the_book(cli, payoff, players):
    rules = f"game.payoff={payoff}", f"game.players={players}"
    cli.evaluate(*rules, "task=histories", "policy=random", "games=1500")
    for told in map(json.loads, (cli.folder / "histories.jsonl").open()):
        totals = []
        for seat in told["seats"]:
            held = seat["cards"]
            total = sum(held) + 10 * (1 in held and sum(held) <= 11)
            assert seat["actions"] == ["hit"] * (len(held) - 2) + ["hold"] * (total <= 21)
            totals.append(total if total <= 21 else 0)
        places = sorted(set(totals), reverse=True)
        prizes = {"share": [1 / totals.count(places[0])], "win": [1], "rank": [10, 7, 4]}[payoff]
        paid = dict(zip(places, prizes, strict=False)) | {0: 0}
        rewards = [seat["reward"] for seat in told["seats"]]
        assert rewards == pytest.approx([paid.get(total, 0) for total in totals])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("payoff", "values"),
    [
        ("share", [0.234751, 0.244057, 0.254464, 0.266727]),
        ("win", [0.335965, 0.349126, 0.363421, 0.376142]),
    ],
)
def test_the_equilibrium_has_its_known_values(payoff, values):
    game = TwentyOne(decks=0, payoff=payoff)
    result = grade(game, load_policy("optimal", game))
    assert result["value"] == pytest.approx(values, abs=1e-6)
    assert result["nash_conv"] < 1e-12
    assert len(listing(game, torch.device("cpu"))[1]) == 1_403_920


def test_best_responses_to_hitting_below_17():
    result = grade(TwentyOne(decks=0), Threshold(TwentyOne(), 17))
    gains = [0.030569, 0.035810, 0.042721, 0.049477]
    assert result["best_response_gain"] == pytest.approx(gains, abs=1e-6)
    assert result["assumes"] == "the infinite deck"


@pytest.mark.slow
def test_the_infinite_decks_equilibrium_has_its_known_values_on_one_deck():
    result = match(TwentyOne(), load_policy("optimal_infinite", TwentyOne()), games=8_000_000)
    for seat, known in zip(result.seats, [0.23520, 0.24423, 0.25442, 0.26615], strict=True):
        assert abs(seat.mean - known) < 4 * (seat.stderr**2 + 0.00009**2) ** 0.5


def test_five_players_have_no_solver():
    with pytest.raises(VecgameError, match="no exact solver"):
        grade(TwentyOne(players=5), Random())


@pytest.mark.slow
def test_strategy_files(cli):
    result = cli.evaluate("task=strategy", "policy=optimal_infinite")
    assert result["nash_conv"] == pytest.approx(1.46e-4, abs=1e-6)
    assert result["nash_conv_infinite"] == 0 and "series of order 2" in result["assumes"]
    assert (cli.folder / "strategy.png").read_bytes().startswith(b"\x89PNG")
    solver_for(TwentyOne(decks=0)).export(Threshold(TwentyOne(), 15), cli.folder)
    saved = np.load(cli.folder / "strategy.npz")
    seat, totals, soft = saved["seat"], saved["totals"], saved["soft"]
    assert totals.shape == soft.shape == (1_403_920, 4)
    assert np.array_equal(saved["p_hit"], totals[np.arange(len(seat)), seat] < 15)
    assert not soft[np.arange(4) < seat[:, None]].any()


@pytest.mark.slow
def test_a_hand_shows_the_exact_values_beside_a_runs(cli, monkeypatch):
    """Seat 1 has to beat 20, and holds 19. It needs an ace to tie or a two to win."""
    exact = cli.evaluate("task=hand", "game.decks=0", "hands=[[10,K],[10,9]]", "seat=1")
    assert exact["values"] == pytest.approx({"hold": 0, "hit": 1.5 / 13})
    assert (exact["best"], exact["win"]) == ("hit", pytest.approx(2 / 13))

    cli.train("game.players=2", "games=1.5e6", "learner.batch=1024", "grades=1", "out=run")
    found = cli.evaluate("task=hand", "policy=run", "hands=[[10,K],[10,9]]", "seat=1")
    run, situation = Run("run"), {"hands": [[10, 10], [10, 9]], "seat": 1}
    assert found["network"] == run.explain(**situation)
    assert found["network"]["action"] == run.ask(**situation) == "hit"
    assert found["network"]["values"] == pytest.approx(found["values"], abs=0.06)
    assert found["network"]["win"] == pytest.approx(found["win"], abs=0.06)

    monkeypatch.setattr("sys.stdin", None)
    cli.evaluate("task=play", "policy=run", "hints=true")
    assert re.search(r"it values hold .* win \d+%; exact values hold .* win \d+%", cli.printed)


def test_the_logits_of_a_mixed_strategy_are_not_shown_as_estimates(cli):
    cli.train("game.players=2", "learner=ppo", "games=500", "grades=1", "out=run")
    for keys in (), ["temperature=0"]:
        network = cli.evaluate("task=hand", "policy=run", "hands=[[10,K],[10,9]]", *keys)["network"]
        assert (network["values"], network["win"]) == (None, None)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("game=twenty_one", "takes every seat's cards"),
        ("hands=[[10,6]]", "2 to 4 seats"),
        ("hands=[[10,6],[9,9]] seat=2", "a seat counted from 0"),
        ("hands=[[10,6,9],[9,9]]", "cannot be to act"),
        ("hands=[[A,A,A],[A,A]]", "5 cards of A, but the shoe has 4"),
        ("hands=[10,6]", "hands must be a list"),
        ("hands=[]", "2 to 4 seats"),
        ("hands=[[10],[9,9]]", "at least the two cards"),
        ("hands=[[10,6],[9,9]] game.players=3", "the cards of 3 hands"),
        ("hands=[[10,6],[9,9]] game=blackjack", "are for twenty-one"),
        ("game=kuhn", "is for twenty-one and blackjack"),
    ],
)
def test_a_hand_that_cannot_be_is_refused(cli, keys, cause):
    assert cause in cli.refusal("evaluate", "task=hand", *keys.split())
