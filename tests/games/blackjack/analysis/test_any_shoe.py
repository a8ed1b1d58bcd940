"""Exact values from depleted shoes, and the newer rules, against outside figures."""

import pytest

from tests.games.blackjack.helpers import table
from vecgame import Blackjack, Chart, VecgameError, grade, load_policy, match, removal_effects
from vecgame.games.blackjack.charts.layout import ROWS
from vecgame.games.blackjack.counting.removal import INSURANCE_EFFECTS, correlation
from vecgame.games.blackjack.counting.systems import SYSTEMS

# In points, by Eric Farmer's analyser, for six decks and one split.
EFFECTS = [-0.0951, 0.0635, 0.0731, 0.0978, 0.1246, 0.0724, 0.0452, -0.0032, -0.0333, -0.0828]
# For betting and for insurance, as Blackjack Apprenticeship lists them.
CORRELATIONS = {
    "hilo": (0.97, 0.76),
    "ko": (0.98, 0.78),
    "hiopt1": (0.88, 0.85),
    "hiopt2": (0.91, 0.91),
    "omega2": (0.92, 0.85),
    "zen": (0.96, 0.85),
    "halves": (0.99, 0.72),
}


def value(policy="optimal", **rules):
    game = Blackjack(**rules)
    return grade(game, load_policy(policy, game))["value"][0]


@pytest.mark.slow
@pytest.mark.parametrize("row", table("depleted_shoes.csv"), ids=lambda row: row["value"])
def test_depleted_shoes_match_the_reference(row):
    *shoe, expected = map(float, row.values())
    assert value(shoe=shoe, max_split_hands=2) == pytest.approx(expected, abs=2e-5)


@pytest.mark.slow
def test_effects_of_removal_and_correlations_match_the_published_ones():
    effects = removal_effects(Blackjack(max_split_hands=2))
    assert [100 * effect for effect in effects] == pytest.approx(EFFECTS, abs=0.0002)
    for name, tags in SYSTEMS.items():
        found = correlation(tags, effects), correlation(tags, INSURANCE_EFFECTS)
        assert found == pytest.approx(CORRELATIONS[name], abs=0.015), name


@pytest.mark.slow
def test_the_newer_rules_have_their_published_effects():
    """The Wizard of Odds gives +0.24 points against a ten, and +0.39 more against an ace."""
    usual, ten, every = (value("basic", decks=8, early_surrender=r) for r in ("none", "ten", "any"))
    assert (100 * (ten - usual), 100 * (every - ten)) == pytest.approx((0.24, 0.39), abs=0.03)
    assert value("basic", decks=8, dealer_peek=False, original_bets_only=True) == pytest.approx(
        usual
    )
    assert value(double_split_aces=True) > value()


@pytest.mark.slow
def test_a_hands_values_include_a_natural_that_has_not_been_ruled_out():
    peeked = Blackjack(late_surrender=True).make_solver().hand([10, 6], 1)
    natural = 95 / 309
    expected = {action: (1 - natural) * worth - natural for action, worth in peeked.items()}
    only_the_first_bet = Blackjack(late_surrender=True, dealer_peek=False, original_bets_only=True)
    assert only_the_first_bet.make_solver().hand([10, 6], 1) == pytest.approx(expected)
    early = Blackjack(early_surrender="any").make_solver().hand([10, 6], 1)
    assert early == pytest.approx(expected | {"surrender": -0.5})
    assert "surrender" not in Blackjack(early_surrender="ten").make_solver().hand([10, 6], 1)


@pytest.mark.slow
def test_the_simulator_agrees_on_a_depleted_shoe():
    game = Blackjack(shoe=[9, 1, 0, 2, 0, 3, 8, 8, 8, 50], early_surrender="any")
    played = match(game, load_policy("optimal", game), games=1_000_000, device="cpu")
    assert value(**game.house_rules) == pytest.approx(played.mean, abs=4 * played.stderr)
    assert value("basic", **game.house_rules) < value(**game.house_rules)
    assert load_policy("basic", game) == load_policy("basic", Blackjack(early_surrender="any"))


@pytest.mark.slow
def test_a_shoe_of_tens_alone_is_all_pushes():
    assert value(decks=2, shoe=[0] * 9 + [20]) == pytest.approx(0, abs=1e-12)


def test_insurance_is_priced_by_the_tens_that_are_left():
    solver = Blackjack(decks=1).make_solver()
    assert solver.insurance() == pytest.approx((16 - 35 / 2) / 51)
    assert solver.insurance([10, 10]) == pytest.approx((14 - 35 / 2) / 49)
    assert Blackjack(decks=0).make_solver().insurance([10, 10]) == pytest.approx((4 - 9 / 2) / 13)
    assert Blackjack(naturals="none").make_solver().insurance() is None


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"shoe": [24] * 9}, "ten counts"),
        ({"shoe": [25] * 10}, "25 cards of A"),
        ({"shoe": [-1] + [24] * 9}, "at least 0"),
        ({"shoe": [1] * 10}, "could run out"),
        ({"shoe": [24] * 10, "decks": 0}, "decks above 0"),
        ({"shoe": [24] * 10, "cut_card": 50}, "cut_card"),
        ({"early_surrender": "any", "dealer_shows": "total"}, "dealer_shows=upcard"),
    ],
)
def test_impossible_shoes_and_rules_are_refused(rules, cause):
    with pytest.raises(VecgameError, match=cause):
        Blackjack(**rules)


def test_a_row_that_only_longer_hands_reach_has_their_best_play(tmp_path):
    game = Blackjack(decks=1, shoe=[4, 4, 4, 4, 4, 0, 0, 0, 4, 16], max_split_hands=1)
    solver = game.make_solver()
    chart = Chart.read(solver.export(load_policy("optimal", game), tmp_path))
    cells = dict(zip(ROWS, chart.cells, strict=True))
    assert {*cells["hard 10"][:4], *cells["hard 10"][7:]} == {"H"}  # a third card may not double
    for row, hand in ("hard 16", [10, 4, 2]), ("hard 17", [10, 5, 2]):
        for upcard in 5, 10:
            values = solver.hand(hand, upcard)
            assert cells[row][upcard - 2] == max(values, key=values.get)[0].upper()
