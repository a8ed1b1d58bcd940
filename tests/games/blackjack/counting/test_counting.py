"""Counting against a separate simulator's figures, the tensors, and plain arithmetic."""

import itertools
import math
import random
import warnings
from fractions import Fraction

import numpy as np
import pytest
import torch

from tests.games.blackjack.helpers import arbitrary_counter, best, table
from vecgame import (
    Blackjack,
    BlackjackShoe,
    Counter,
    VecgameError,
    count,
    derive_indices,
)
from vecgame.engines import open_engine
from vecgame.engines.devices import CPU
from vecgame.engines.threads import threads
from vecgame.games.blackjack.charts.index_plays import NAMED_SETS
from vecgame.games.blackjack.charts.layout import ROWS
from vecgame.games.blackjack.counting.players import FlatBets, basic_strategy
from vecgame.games.blackjack.counting.ramps import Ramp, best_ramp, mean_and_sd
from vecgame.games.blackjack.counting.simulation import GROUPS, Simulation
from vecgame.games.blackjack.counting.systems import SYSTEMS
from vecgame.games.blackjack.counting.tally import BINS, COUNTS
from vecgame.games.blackjack.shoe import kernel as k

GAME = Blackjack(cut_card=234)
RAMP = [1, 2, 4, 8, 12]


@pytest.mark.slow
def test_hilo_with_the_illustrious_18_matches_the_reference_at_every_count():
    result = count(GAME, Counter(indices="i18", ramp=RAMP, hours=0), games=40_000_000, device="cpu")
    reference = table("hilo_i18.csv")
    all_rounds = sum(int(row["rounds"]) for row in reference)
    for row in reference:
        rows = [at for at in result.by_count if min(max(at.count, -5), 8) == int(row["count"])]
        rounds = sum(at.rounds for at in rows)
        mean = sum(at.mean * at.rounds for at in rows) / rounds
        assert mean == pytest.approx(float(row["mean"]), abs=4 * float(row["sd"]) / rounds**0.5)
        assert rounds / result.games == pytest.approx(int(row["rounds"]) / all_rounds, rel=0.04)
    assert result.mean == pytest.approx(0.0178, abs=4 * result.stderr)
    assert result.sd == pytest.approx(4.057, abs=0.015)
    assert result.score == pytest.approx(1e6 * (result.mean / result.sd) ** 2)
    assert result.n0 == pytest.approx(1e6 / result.score)
    assert result.risk_of_ruin == pytest.approx(math.exp(-2000 * result.mean / result.sd**2))


def count_by_the_book(counter, decks, unseen):
    seen = [(16 if card == 9 else 4) * decks - left for card, left in enumerate(unseen)]
    running = sum(Fraction(str(tag)) * cards for tag, cards in zip(counter.tags, seen, strict=True))
    if counter.system == "ko":
        return running + 4 - 4 * decks
    step = {"exact": Fraction(1, 52), "quarter": Fraction(1, 4), "half": Fraction(1, 2), "full": 1}
    step = step[counter.deck_estimate]
    true = running / (max(math.floor(Fraction(sum(unseen), 52) / step + Fraction(1, 2)), 1) * step)
    rounded = {"floor": math.floor, "truncate": int, "nearest": lambda x: (2 * x + 1) // 2}
    return rounded[counter.rounding](true)


@pytest.mark.slow
@pytest.mark.parametrize(
    "system", [*SYSTEMS, [-0.87, 0.31, 0.56, 1, 1, 1, 0, 0, 0, -0.75]], ids=str
)
def test_every_convention_counts_by_the_book(system):
    generator = random.Random(0)
    for estimate, rounding in itertools.product(
        ("exact", "quarter", "half", "full"), ("floor", "truncate", "nearest")
    ):
        decks = generator.choice([1, 2, 6, 8])
        shoe = [min(rank, 9) for rank in range(13)] * 4 * decks
        samples = [generator.sample(shoe, generator.randint(1, len(shoe))) for _ in range(150)]
        unseen = [[cards.count(card) for card in range(10)] for cards in samples]
        counter = Counter(system, deck_estimate=estimate, rounding=rounding)
        places = counter.tally(BlackjackShoe(decks=decks, cut_card=9)).places(torch.tensor(unseen))
        expected = [min(max(count_by_the_book(counter, decks, u), -64), 63) for u in unseen]
        assert [COUNTS[place] for place in places] == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda game: Counter(indices="i18_fab4", rounding="truncate").player(game),
        arbitrary_counter,
    ],
    ids=["indices", "weights"],
)
def test_the_kernel_counts_the_rounds_of_the_tensors(make):
    game = BlackjackShoe(decks=1, cut_card=46, early_surrender="ten")
    player, engine = make(game), open_engine(game, "cpu", "torch")
    tables, payoffs = engine.all_games(FlatBets(player, CPU), 5, 0, GROUPS)
    places = player.tally.places(engine.look(tables.words).observation[:, k.UNSEEN :])
    rewards = payoffs[:, 0].double() / game.scale
    terms = torch.stack([torch.ones_like(rewards), rewards, rewards**2], 1)
    expected = torch.zeros((BINS, 3), dtype=torch.float64).index_add_(0, places, terms)
    assert np.array_equal(Simulation(game, player, 0, CPU, 0).run(1, 5).sums.sum(0), expected)


@pytest.mark.slow
def test_threads_change_nothing():
    def result(number):
        with threads(number):
            return count(
                GAME, Counter(ramp=RAMP, hours=0), games=7_000_000, seed=3, device="cpu"
            ).by_count

    np.testing.assert_array_equal(result(1), result(3))


def cards_of_a_round(shoe, chart, players):
    """Deal one round from a list by a chart, without doubles or splits. Returns the cards used."""
    before, dealer = len(shoe), [shoe.pop(), shoe.pop()]
    hands, is_contested = [[shoe.pop(), shoe.pop()] for _ in range(players)], False
    for held in hands if best(dealer) < 21 else ():
        while best(held) < 21:
            row = f"{'soft' if best(held) > sum(held) else 'hard'} {best(held)}"
            if chart.cells[ROWS.index(row)][dealer[0] - 2] == "S":
                break
            held.append(shoe.pop())
        is_contested |= best(held) < 21 or (best(held) == 21 and len(held) > 2)
    while is_contested and best(dealer) < 17:
        dealer.append(shoe.pop())
    return before - len(shoe)


@pytest.mark.slow
@pytest.mark.parametrize("others", [1, 6])
def test_other_players_take_the_cards_that_they_would_at_a_table(others):
    game = BlackjackShoe(double_on="none", max_split_hands=1)
    chart, generator, rounds = basic_strategy(game.plain), random.Random(0), []
    for _ in range(1500):
        shoe, used = [min(rank, 10) for rank in range(1, 14)] * 24, []
        generator.shuffle(shoe)
        while sum(used) < 234:
            used.append(cards_of_a_round(shoe, chart, 1 + others))
        rounds.append(len(used))
    run = Simulation(game, Counter().player(game), others, CPU, 0).run(2_000_000, 0)
    found, (mean, sd) = run.sums[..., 0].sum(), mean_and_sd(run.sums.sum(0), np.ones(BINS))
    assert found / run.shoes == pytest.approx(np.mean(rounds), abs=4 * np.std(rounds) / 1500**0.5)
    exact = Blackjack(**game.house_rules).make_solver().grade(chart)
    assert mean == pytest.approx(exact["value"][0], abs=4 * sd / found**0.5)


@pytest.mark.slow
def test_intervals_are_as_wide_as_the_spread_between_seeds():
    counter = Counter(ramp=RAMP, wong=-1, hours=0)
    results = [count(GAME, counter, games=100_000, seed=seed, device="cpu") for seed in range(100)]
    for name in "mean", "sd", "flat_mean":
        figures = [getattr(result, name) for result in results]
        widths = [np.ptp(result.intervals[name]) for result in results]
        assert np.std(figures) == pytest.approx(np.mean(widths) / 3.92, rel=0.25), name
    at_one = [next(at for at in result.by_count if at.count == 1) for result in results]
    assert np.std([at.mean for at in at_one]) == pytest.approx(at_one[0].stderr, rel=0.3)


def reference_sums():
    sums = np.zeros((BINS, 3))
    for row in table("hilo_i18.csv"):
        rounds, mean, sd = (float(row[name]) for name in ("rounds", "mean", "sd"))
        sums[COUNTS.index(int(row["count"]))] = rounds, rounds * mean, rounds * (sd**2 + mean**2)
    return sums


@pytest.mark.slow
@pytest.mark.parametrize(("spread", "wong"), [(12, None), (4, None), (4, 1), (8, -1)])
def test_no_whole_ramp_beats_the_best_one(spread, wong):
    def ratio(ramp):
        return np.divide(*mean_and_sd(reference_sums(), ramp.by_place()))

    found = best_ramp(reference_sums(), spread, wong)
    assert found.bets[0] == 1 and found.bets[-1] <= spread
    for bets in itertools.combinations_with_replacement(range(1, spread + 1), 4):
        assert ratio(Ramp((1, *bets), 0, wong)) <= ratio(found)
    assert (spread, wong) != (12, None) or 1e6 * ratio(found) ** 2 == pytest.approx(20.3, abs=0.1)


@pytest.mark.slow
def test_a_chosen_ramp_is_priced_on_other_shoes_and_can_be_given_back(monkeypatch):
    run, firsts = Simulation.run, []

    def noted(simulation, rounds, seed, first, progress):
        firsts.append(first)
        return run(simulation, rounds, seed, first, progress)

    monkeypatch.setattr(Simulation, "run", noted)
    chosen = count(GAME, Counter("ko"), games=100_000, device="cpu")
    assert firsts[0] > 10**12 and firsts[1] == 0 and chosen.ramp_from < 0
    again = Counter("ko", ramp=chosen.ramp, ramp_from=chosen.ramp_from)
    assert count(GAME, again, games=100_000, device="cpu").mean == chosen.mean


def test_a_losing_game_has_no_n0_and_sure_ruin():
    result = count(GAME, Counter(ramp=[1]), games=3_000_000, device="cpu")
    assert (result.n0, result.risk_of_ruin) == (math.inf, 1) and result.score < 0
    assert "never" in repr(result) and "<img" in result._repr_html_()


@pytest.mark.slow
def test_a_short_derivation_finds_that_insurance_pays_at_high_counts():
    game = Blackjack(decks=1, cut_card=40, max_split_hands=1)
    with pytest.warns(UserWarning, match="many indices are noise"):
        derived = derive_indices(game, Counter(ramp=[1]), games=100_000)
    (insurance,) = (play for play in derived if play.hand == "insurance")
    assert not insurance.below and 1 <= insurance.index <= 4


@pytest.mark.slow
def test_derived_indices_are_near_the_illustrious_18():
    with pytest.warns(UserWarning, match="many indices are noise"):
        derived = derive_indices(GAME, Counter(ramp=RAMP, hours=0), games=3_000_000)
    assert {play.hand for play in derived[:2]} == {"insurance", "hard 16"}
    assert derived[0].gain > derived[5].gain > 0
    found = {(play.hand, play.upcard): play for play in reversed(derived)}
    for known in NAMED_SETS["i18"][:5] + NAMED_SETS["i18"][7:11]:  # those that are met most
        play = found[known.hand, known.upcard]
        assert (play.play, play.below) == (known.play, known.below)
        assert abs(play.index - known.index) <= 1, play


@pytest.mark.slow
def test_a_running_counts_indices_are_those_that_its_authors_give():
    """Vancura and Fuchs insure from +3 with KO, and stand on 15 against a ten from +4."""
    with pytest.warns(UserWarning, match="many indices are noise"):
        derived = derive_indices(GAME, Counter("ko", ramp=[1]), games=1_000_000)
    found = {(play.hand, play.upcard, play.play): play.index for play in derived}
    assert abs(found["insurance", "A", "take"] - 3) <= 1
    assert abs(found["hard 15", "10", "S"] - 4) <= 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"system": "hilow"}, "Did you mean 'hilo'"),
        ({"system": [1, 2, 3]}, "ten tags"),
        ({"system": [0] * 10}, "count nothing"),
        ({"system": [0.001] * 9 + [-1]}, "two decimals"),
        ({"system": [99] * 9 + [-1]}, "between -10 and 10"),
        ({"ramp": [1, 4], "spread": 4}, "spread bounds"),
        ({"indices": "~nobody/x.csv"}, "neither a file"),
        ({"ramp": [1, 4, 2]}, "falls from 4 to 2 at a count of 2"),
        ({"ramp": [1, 5000]}, "at most 1 to 1000"),
        ({"ramp": [0, 0]}, "a bet above 0"),
        ({"ramp": []}, "a bet above 0"),
        ({"ramp": [-1, 1]}, "between 0"),
        ({"ramp": 5}, "must be a list"),
        ({"ramp_from": -2}, "not set"),
        ({"spread": 0.5}, "between 1"),
        ({"start": 4}, "balances"),
        ({"indices": "i81"}, "neither a file nor"),
        ({"rounding": "up"}, "one of floor"),
        ({"other_players": 7}, "between 0 and 6"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(VecgameError, match=cause):
        Counter(**settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "settings", "doubt"),
    [
        ({}, {"system": [-1, 1, 1, 1, 1, 1, 1, 1, 0, -1]}, "no true count"),
        ({}, {"system": [1, 1, 1, 1, 1, 0, 0, 0, -1, -1]}, "misplaced"),
        ({}, {"system": "Hi-Opt II", "indices": "i18"}, "are for Hi-Lo"),
        ({"late_surrender": True}, {"indices": "i18"}, "place of a surrender"),
    ],
)
def test_doubtful_settings_warn(rules, settings, doubt):
    with pytest.warns(UserWarning, match=doubt):
        count(Blackjack(cut_card=234, **rules), Counter(ramp=RAMP, **settings), games=1)


def test_the_fab_4_keep_surrender_and_change_nothing_without_it():
    with warnings.catch_warnings(action="error"):
        count(
            BlackjackShoe(late_surrender=True),
            Counter(indices="i18_fab4", ramp=RAMP, hours=0),
            games=1,
        )
    means = {
        count(GAME, Counter(indices=n, ramp=RAMP, hours=0), games=500_000).mean
        for n in ("i18", "i18_fab4")
    }
    assert len(means) == 1
