"""Matches: what a seed fixes, how seats rotate, and whether the standard errors are honest."""

import statistics
from dataclasses import replace

import pytest
import torch

from vecgame import (
    Blackjack,
    Env,
    Holdem,
    Kuhn,
    Leduc,
    Policy,
    TwentyOne,
    VecgameError,
    load_policy,
    match,
)
from vecgame.arena import Arena, play_together, seated
from vecgame.engines import open_engine
from vecgame.engines.threads import threads
from vecgame.models import Random, Threshold
from vecgame.teams import Policies

SHOE, THREE = Blackjack(decks=2, cut_card=70), TwentyOne(players=3)


def played(*arguments, **options):
    return replace(match(*arguments, **options), games_per_second=0)


@pytest.mark.slow
@pytest.mark.parametrize("game", [SHOE, THREE], ids=["blackjack", "twenty_one"])
@pytest.mark.parametrize("name", ["random", "threshold:15"])
def test_only_the_seed_decides_a_match(game, name):
    policy = load_policy(name, game)
    with threads(2):
        usual = played(game, policy, games=9000)
    with threads(1):
        assert played(game, policy, games=9000) == usual
    assert played(game, policy, games=9000, tables=37) == usual
    assert played(game, policy, games=9000, backend="torch") == usual
    assert played(game, policy, games=9000, seed=1) != usual
    assert 9000 <= usual.games < 9000 + game.seats * game.longest_shoe


@pytest.mark.parametrize("game", [SHOE, THREE], ids=["blackjack", "twenty_one"])
def test_a_kernel_with_its_rules_compiled_in_plays_the_same(game, monkeypatch):
    usual = played(game, Threshold(game, 15), games=90_000)
    monkeypatch.setattr("vecgame.engines.kernels.LONG_MATCH", {"cpu": 0, "cuda": 0})
    assert played(game, Threshold(game, 15), games=90_000) == usual


# Game id: the games, total payoff and wins of random play from the seed 0. A change here is a new
# version of the game.
GOLDEN = {
    "blackjack-v1": (6003, -5765, 1744),
    "twenty_one-v1": (2000, 39800, 718),
    "holdem-v1": (1000, 7535, 190),
    "kuhn-v1": (3000, 463, 1693),
    "leduc-v1": (3000, -134, 1474),
}


@pytest.mark.slow
@pytest.mark.parametrize("game", [SHOE, THREE, Holdem(), Kuhn(), Leduc()], ids=lambda game: game.id)
def test_golden_games(game):
    result = match(game, Random(), games=6000, backend="torch").seats[0]
    totals = result.mean * result.games * game.scale, result.win_rate * result.games
    assert (result.games, *map(round, totals)) == GOLDEN[game.id]


class Watched(Policy):
    """Holds, and notes the seats that it is asked about."""

    plans = True

    def __init__(self):
        self.seats = []

    def __call__(self, view):
        self.seats += view.observation[:, 0].tolist()
        return torch.tensor([1.0, 0.0], device=view.legal.device).expand(len(view.legal), 2)


def test_seats_rotate_evenly_and_opponents_keep_their_order():
    hero, left, right = Watched(), Watched(), Watched()
    result = match(THREE, hero, [left, right], games=300)
    assert [seat.games for seat in result.seats] == [100] * 3
    assert hero.seats[-300:] == [0] * 100 + [1] * 100 + [2] * 100
    assert left.seats == [(seat + 1) % 3 for seat in hero.seats]
    assert right.seats == [(seat + 2) % 3 for seat in hero.seats]


def test_paired_deals_cancel_the_luck_of_the_cards():
    result = match(THREE, Watched(), games=3000)  # nobody busts, so each deal pays exactly 1
    assert (result.mean, result.stderr) == (1 / 3, 0)
    assert all(seat.stderr > 0.01 for seat in result.seats)


@pytest.mark.parametrize("game", [SHOE, THREE], ids=["blackjack", "twenty_one"])
def test_standard_errors_match_the_spread_over_seeds(game):
    opponents = Threshold(game, 18) if game.seats > 1 else None
    engine = open_engine(game, "cpu")
    arena = Arena(engine, *seated(engine, Threshold(game, 16), opponents))  # tabulates only once
    results = [arena.play(3000, seed) for seed in range(200)]
    for scores in (results, [result.seats[-1] for result in results]):
        spread = statistics.stdev(score.mean for score in scores)
        assert spread == pytest.approx(statistics.fmean(s.stderr for s in scores), rel=0.2)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda legal: torch.full(legal.shape, 0.2), "illegal action"),
        (lambda legal: legal * torch.nan, "NaN"),
        (lambda legal: legal[:, :2].float(), "shape"),
    ],
)
def test_a_broken_policy_is_named(answer, cause):
    class Broken(Policy):
        def __call__(self, view):
            return answer(view.legal)

    with pytest.raises(VecgameError, match=f"Broken gave .*{cause}"):
        match(Blackjack(), Broken(), games=10, device="cpu")


def test_an_impossible_size_is_refused_before_it_is_allocated():
    with pytest.raises(VecgameError, match=r"tables=1000000000000 needs about .* GB"):
        Env(Blackjack(), 10**12)


def test_the_interval_of_a_few_shoes_holds_the_mean_in_95_of_100_matches():
    game = Blackjack(cut_card=234)
    engine = open_engine(game, "cpu")
    arena = Arena(engine, *seated(engine, Threshold(game, 17), None))
    truth, short = arena.play(500_000, 1000).mean, [arena.play(100, seed) for seed in range(600)]
    assert statistics.median(each.shoes for each in short) == 3
    assert 0.92 < statistics.fmean(abs(each.mean - truth) < each.margin for each in short) < 0.98


@pytest.mark.parametrize("game", [THREE, Blackjack(), SHOE])
def test_matches_that_are_played_together_equal_those_of_an_arena(monkeypatch, game):
    engine = open_engine(game, "cpu")
    team = Policies(engine, [Random(), Threshold(game, 17), Threshold(game, 14)])
    seatings = [seating[: game.seats] for seating in ([0, 1, 1], [2, 2, 2], [1, 0, 2])]
    expected = [Arena(engine, team, seating).play(1000, seed=3) for seating in seatings]
    monkeypatch.setattr(engine, "tables", lambda _: 700)  # so that it takes several batches
    for found, alone in zip(play_together(engine, team, seatings, 1000, 3), expected, strict=True):
        assert replace(found, games_per_second=0) == replace(alone, games_per_second=0)
