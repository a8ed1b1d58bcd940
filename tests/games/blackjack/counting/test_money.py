"""A counter's figures in money and hours, against trips that are played step by step."""

import math

import numpy as np
import pytest
import torch

from vecgame import Blackjack, BlackjackShoe, Counter, Env, VecgameError, count, load_policy
from vecgame.engines.devices import CPU
from vecgame.engines.kernels import LONG_MATCH
from vecgame.games.blackjack.counting import trips
from vecgame.games.blackjack.counting.ramps import Ramp
from vecgame.games.blackjack.counting.simulation import Simulation

RULES, RAMP = {"decks": 2, "cut_card": 70}, (1, 2, 4, 8, 12)


def priced(games=100_000, unit=1, **settings):
    counter = Counter(indices="i18_fab4", ramp=[unit * bet for bet in RAMP], **settings)
    return count(Blackjack(**RULES), counter, games=games, device="cpu")


def test_the_figures_follow_from_a_round_and_scale_with_the_unit():
    found = priced(2_000_000, 25, money=5000, rounds_per_hour=64, hours=1, risk=0.1)
    assert found.mean_bet == pytest.approx(sum(at.bet * at.frequency for at in found.by_count))
    assert found.edge * found.mean_bet == pytest.approx(found.mean)
    assert (found.hourly_mean, found.hourly_sd) == (64 * found.mean, 8 * found.sd)
    in_units = priced(2_000_000, bankroll=200, rounds_per_hour=64, hours=1)
    assert found.risk_of_ruin == pytest.approx(in_units.risk_of_ruin)
    assert found.trip_risk == in_units.trip_risk
    enough = priced(2_000_000, 25, money=found.money_for_risk, hours=0)
    assert enough.risk_of_ruin == pytest.approx(0.1) and enough.trip_risk == 0
    assert all(low <= getattr(found, k) <= high for k, (low, high) in found.intervals.items())


def test_no_bankroll_is_enough_for_a_loser():
    game = Blackjack(**RULES, blackjack_payout=1)
    found = count(game, Counter(ramp=[1], hours=1e5), games=500_000, device="cpu")
    assert found.money_for_risk == math.inf and found.trip_risk == pytest.approx(1)


@pytest.mark.slow
def test_the_risk_of_a_short_trip_is_that_of_trips_played_step_by_step():
    game, rounds, tables = BlackjackShoe(**RULES), 40, 30_000
    env, hilo = Env(game, tables, seed=1, device="cpu", autoreset=True), load_policy("hilo", game)
    played, won, lowest = torch.zeros(3, tables)
    env.reset()
    while played.min() < rounds:
        state = env.step(env.act(hilo))
        won += state.reward[:, 0] * (played < rounds)
        played, lowest = played + state.done, lowest.minimum(won)
    for money in 5, 20, 50:
        found = priced(400_000, money=money, hours=0.4).trip_risk
        assert found == pytest.approx(float((lowest <= -money).double().mean()), abs=0.01)


@pytest.mark.slow
def test_the_diffusion_takes_over_where_it_agrees_with_played_trips():
    game, ramp, rounds = BlackjackShoe(**RULES), Ramp(RAMP), trips.LONGEST_PLAYED
    simulation = Simulation(game, Counter(indices="i18").player(game), 0, CPU, 0)
    sums = simulation.run(20_000_000, 0).sums.sum(0)
    losses = simulation.deepest_losses(ramp, rounds, 4096, 0)
    for money in 100, 300, 600:
        share = np.mean(losses >= money)
        error = 3 * math.sqrt(share * (1 - share) / len(losses))
        found = trips.diffusion_risk(sums, ramp.by_place(), rounds, money)
        assert found == pytest.approx(share, abs=error)


def test_a_gpu_that_cannot_compile_leaves_the_counting_to_the_cpu(monkeypatch):
    game, play = BlackjackShoe(**RULES), Simulation._play

    def too_old(simulation, *arguments):
        if simulation.device != CPU:
            raise RuntimeError("compute capability 6.1 is not supported")
        return play(simulation, *arguments)

    monkeypatch.setattr(Simulation, "_play", too_old)
    monkeypatch.setitem(LONG_MATCH, "meta", 1)
    with pytest.warns(UserWarning, match="6.1 is not supported.*Using the CPU"):
        simulation = Simulation(game, Counter().player(game), 0, torch.device("meta"), 0)
    assert simulation.device == CPU and simulation.run(1, 0).shoes


@pytest.mark.parametrize(
    "settings", [{"money": 500, "bankroll": 20}, {"money": 0}, {"risk": 0}, {"hours": -1}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(VecgameError, match=f"counter.{next(iter(settings))}"):
        Counter(**settings)
