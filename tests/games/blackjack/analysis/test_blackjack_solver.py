"""The blackjack solver against outside figures, brute force and the simulator."""

import dataclasses
import math
import random
from functools import cache

import pytest
import torch
from places import REFERENCE

from tests.games.blackjack.helpers import table
from vecgame import Blackjack, Policy, VecgameError, match
from vecgame.core import LEGAL
from vecgame.engines.listing import listing
from vecgame.games.blackjack import Chart, kernel
from vecgame.games.blackjack.analysis import charting, odds
from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.blackjack.charts.layout import ROWS, UPCARDS
from vecgame.games.cards import NAMES
from vecgame.policy import tabulate

CHART = REFERENCE / "chart_6d_s17_das.csv"
HIT_OR_STAND = {"decks": 0, "double_on": "none", "max_split_hands": 1}
INSTANT_21 = HIT_OR_STAND | {"naturals": "none", "player_21_wins": True}

solver = cache(BlackjackSolver)


def rules(row, **more):
    """The game that a row of a reference file describes."""
    words = {"true": True, "false": False}
    given = {
        rule.name: row[rule.name] for rule in dataclasses.fields(Blackjack) if rule.name in row
    }
    parsed = {name: float(v) if v[0].isdigit() and "-" not in v else v for name, v in given.items()}
    return Blackjack(**{name: words.get(v, v) for name, v in parsed.items()} | more)


def card(text):
    return 1 if text == "A" else int(text)


class Arbitrary(Policy):
    """Unrelated odds for every observation and mask, with a taste for splitting."""

    def __init__(self, game, seed, hits_below=22):
        generator = torch.Generator().manual_seed(seed)
        self.game, self.hits_below = game, hits_below
        self.odds = torch.rand((game.table_size, 5), generator=generator) + 0.01
        self.odds[:, kernel.SPLIT] *= 8

    def __call__(self, view):
        odds = self.odds[self.game.index(view.observation, view.legal)] * view.legal
        odds[:, kernel.HIT] *= view.observation[:, 0] < self.hits_below
        return odds / odds.sum(1, keepdim=True)


def dealer_outcomes(game, upcard):
    """The chance of each way in which the dealer can finish, before any peek."""
    nothing_dealt = torch.zeros((1, 10), dtype=torch.int64)
    chances = odds.dealer_odds(game, nothing_dealt)[0, UPCARDS.index(NAMES[upcard - 1])]
    return dict(zip(odds.OUTCOMES, (chances / chances.sum()).tolist(), strict=True))


def test_dealer_outcomes_match_the_reference():
    for row in table("dealer_outcomes.csv"):
        found = dealer_outcomes(rules(row), card(row["upcard"]))
        expected = {str(points): float(row[f"p{points}"]) for points in range(17, 22)}
        expected |= {"natural": float(row["p_blackjack"]), "bust": float(row["p_bust"])}
        assert found == pytest.approx(expected, abs=1e-9, rel=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "row", table("hand_values.csv"), ids=lambda row: " ".join(row.values())[:24]
)
def test_hand_values_match_the_reference(row):
    cards, upcard = [card(c) for c in row["player_cards"].split()], card(row["dealer_upcard"])
    expected = {name: float(row[f"ev_{name}"]) for name in Blackjack.actions if row[f"ev_{name}"]}
    found = solver(rules(row, late_surrender=True)).hand(cards, upcard)
    assert found == pytest.approx(expected, abs=1e-6, rel=0)
    if row["ev_split_no_resplit"]:
        once = solver(rules(row, max_split_hands=2)).hand(cards, upcard)["split"]
        assert once == pytest.approx(float(row["ev_split_no_resplit"]), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [row for row in table("house_edge.csv") if row["cut_card"] == "0"],
    ids=lambda row: f"{row['rule_set']}-{row['strategy']}",
)
def test_house_edges_match_the_reference_to_its_last_digit(row):
    exact = solver(rules(row))
    (value,) = exact.grade(exact.policies()[row["strategy"]])["value"]
    assert -100 * value == pytest.approx(float(row["house_edge_percent"]), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(REFERENCE.glob("chart_*.csv")), ids=lambda path: path.stem)
def test_basic_strategy_is_the_reference_chart(path, tmp_path):
    row = next(row for row in table("house_edge.csv") if f"chart_{row['rule_set']}" == path.stem)
    exact = solver(rules(row))
    assert exact.export(exact.policies()["basic"], tmp_path).read_text() == path.read_text()
    assert exact.grade(Chart.read(path))["regret"] == 0


@pytest.mark.parametrize(
    ("game", "best"),
    [
        (Blackjack(**HIT_OR_STAND, naturals="gymnasium"), -0.0431131054),
        (Blackjack(**HIT_OR_STAND, naturals="gymnasium", sab=False, natural=True), -0.0257291828),
        (Blackjack(**HIT_OR_STAND, naturals="gymnasium", sab=False), -0.0465559771),
        (Blackjack(**HIT_OR_STAND, naturals="none"), -0.0465559771),
        (Blackjack(**INSTANT_21, dealer_shows="total"), 0.036656),
        (Blackjack(**INSTANT_21), -0.033528),
    ],
)
def test_hit_and_stand_optima(game, best):
    for policy in solver(game).policies().values():
        assert solver(game).grade(policy)["value"] == [pytest.approx(best, abs=1e-6)]


def enumerated_value(game, policy, shoe, monkeypatch):
    """The simulator's mean reward, from every order in which its kernel can deal `shoe`."""
    rows = listing(game, torch.device("cpu"))[1].tolist()
    odds = dict(zip(rows, tabulate(policy, game).double().tolist(), strict=True))
    r, script = game.constants, []
    monkeypatch.setattr(kernel, "draw", lambda r, s: script.pop())

    def mean(move, words, left, then, dealt=()):
        s, script[:] = list(words), dealt
        try:
            move(r, s)
        except IndexError:  # it wants one more card
            ways = 0
            for c in set(left):
                rest = left[: left.index(c)] + left[left.index(c) + 1 :]
                ways += left.count(c) * mean(move, words, rest, then, (c, *dealt))
            return ways / len(left)
        return then(tuple(s), left)

    @cache
    def value(s, left):
        if not s[LEGAL]:
            return mean(kernel.settle, s, left, lambda s, _: s[kernel.PAYOFF] / game.scale)
        p = odds[kernel.index(r, s)]
        return sum(
            p[a] / sum(p) * mean(lambda r, s, a=a: kernel.step(r, s, a), s, left, value)
            for a in range(5)
            if p[a]
        )

    return mean(kernel.deal, (0,) * game.words, shoe, value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shoe", "game"),
    [
        ({7: 5, 10: 35}, Blackjack(late_surrender=True)),
        ({7: 7, 10: 33}, Blackjack(max_split_hands=6, double_on="none", dealer_shows="total")),
        ({1: 5, 10: 35}, Blackjack(resplit_aces=True, hit_split_aces=True, dealer_peek=False)),
        (
            {1: 4, 6: 6, 10: 30},
            Blackjack(max_split_hands=2, early_surrender="ten", double_split_aces=True),
        ),
        (
            {1: 4, 6: 6, 10: 30},
            Blackjack(max_split_hands=2, early_surrender="any", dealer_peek=False),
        ),
        (
            {1: 4, 6: 6, 10: 30},
            Blackjack(
                max_split_hands=2,
                dealer_peek=False,
                original_bets_only=True,
                early_surrender="ten",
                late_surrender=True,
            ),
        ),
        ({1: 4, 9: 18, 10: 18}, Blackjack(max_split_hands=3, resplit_aces=True, double_on="none")),
    ],
)
def test_splits_are_exact_on_a_shoe_small_enough_to_enumerate(shoe, game, monkeypatch):
    decks = max(math.ceil(count / (16 if c == 10 else 4)) for c, count in shoe.items())
    game = dataclasses.replace(game, decks=decks, shoe=[shoe.get(c, 0) for c in range(1, 11)])
    policy = Arbitrary(game, seed=1, hits_below=18)
    cards = tuple(c for c, count in shoe.items() for _ in range(count))
    expected = enumerated_value(game, policy, cards, monkeypatch)
    assert BlackjackSolver(game).grade(policy)["value"] == [pytest.approx(expected, abs=1e-10)]


def random_rules(seed):
    choose = random.Random(seed).choice
    flags = "hit_soft17", "double_after_split", "resplit_aces", "hit_split_aces", "late_surrender"
    naturals = ("casino", "none", "gymnasium")[seed % 3]
    if naturals == "gymnasium":
        flags += "sab", "natural"
    return Blackjack(
        decks=choose([0, 1, 1, 2, 2]),
        double_on=choose(["any", "any", "9-11", "10-11", "none"]),
        max_split_hands=1 + seed % 8,
        dealer_peek=seed % 2 == 1,
        blackjack_payout=choose([1, 1.2, 1.5]),
        naturals=naturals,
        player_21_wins=choose([False, False, True]),
        dealer_shows=choose(["upcard", "upcard", "total"]),
        **{flag: choose([False, True]) for flag in flags},
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(5), 9, 10, 12, 15, 18])
def test_the_simulator_agrees_on_random_rules(seed):
    game = random_rules(seed)
    if seed >= 8:
        game = dataclasses.replace(
            game,
            dealer_shows="upcard",
            early_surrender=("ten", "any")[seed // 6 % 2],
            original_bets_only=seed % 4 == 0,
            double_split_aces=seed > 11,
        )
    exact = BlackjackSolver(game)
    for policy in exact.policies()["basic"], Arbitrary(game, seed):
        played = match(game, policy, games=4_000_000, seed=seed, device="cpu")
        assert exact.grade(policy)["value"] == [pytest.approx(played.mean, abs=4 * played.stderr)]


class Spy(Policy):
    """Plays `optimal`, and keeps the cards, views and hints of its decisions."""

    plans = True

    def __init__(self, exact):
        self.exact, self.seen = exact, []

    def __call__(self, view):
        self.seen.append((view.redraw().words, self.exact.action_values(view), view.legal))
        return self.exact.policies()["optimal"](view)


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"dealer_shows": "total", "max_split_hands": 1}])
def test_optimal_plays_by_the_values_of_its_cards(more):
    game = Blackjack(decks=1, late_surrender=True, **more)
    exact, spy = solver(game), Spy(solver(game))
    played = match(game, spy, games=50_000, device="cpu", backend="torch")
    grade = exact.grade(exact.policies()["optimal"])
    assert grade["value"] == [pytest.approx(played.mean, abs=4 * played.stderr)]
    assert grade["regret"] < 0

    for words, hints, legal in spy.seen:
        assert torch.equal(hints.isfinite(), legal)
        for s, hint in zip(words.T[:30].tolist(), hints.tolist(), strict=False):
            cards = [int(digit, 16) for digit in f"{s[kernel.CARDS]:x}"]
            dealer = [s[kernel.UPCARD], s[kernel.HOLE]]
            if sorted(dealer) == [1, 10]:
                assert hint[0] == (0 if sorted(cards) == [1, 10] else -1)
            elif sorted(cards) == [1, 10] and s[kernel.HANDS] > 1:
                assert 0.5 < hint[0] <= 1
            else:
                values = exact.hand(cards, dealer if more else dealer[0])
                offered = {a: v for a, v in zip(game.actions, hint, strict=True) if v > -9}
                assert offered == pytest.approx({a: values[a] for a in offered}, abs=1e-6)


@pytest.mark.slow
def test_optimal_refuses_other_rules():
    optimal = solver(Blackjack(decks=1)).policies()["optimal"]
    cut = Blackjack(decks=1, cut_card=26)
    assert match(cut, optimal, games=100, device="cpu", backend="torch").games >= 100
    with pytest.raises(VecgameError, match="other rules"):
        match(Blackjack(), optimal, games=100, device="cpu", backend="torch")
    with pytest.raises(VecgameError, match="only be simulated"):
        solver(Blackjack()).grade(optimal)


@pytest.mark.slow
def test_a_cut_card_is_graded_as_a_fresh_shoe_and_says_so():
    fresh, cut = solver(Blackjack(decks=1)), Blackjack(decks=1, cut_card=26).make_solver()
    assert cut.grade(Chart.read(CHART)) == fresh.grade(Chart.read(CHART))
    assert "simulation" in cut.assumes
    assert "simulation" not in fresh.assumes


@pytest.mark.parametrize(
    ("cards", "upcard", "cause"),
    [
        ([10], 5, "at least two cards"),
        ([10, 10, 5], 5, "bust, with 25"),
        ([10, 11], 5, "between 1 and 10"),
        ([10, "x"], 5, "whole number"),
        ([10, 6], 0, "upcard must be between"),
        ([10, 6], [5, 5], "one card"),
        ([1, 1, 1, 1], 1, "5 cards of A, but the shoe has 4"),
    ],
)
def test_an_impossible_hand_is_refused(cards, upcard, cause):
    with pytest.raises(VecgameError, match=cause):
        solver(Blackjack(decks=1)).hand(cards, upcard)


def test_a_hand_against_two_open_cards():
    exact = solver(Blackjack(**INSTANT_21, dealer_shows="total"))
    assert exact.hand([10, 10], [10, 9]) == pytest.approx({"stand": 1, "hit": 1 / 13 - 12 / 13})
    assert exact.hand([7, 7, 7], [10, 10]) == pytest.approx({"stand": 1})
    for upcard, cause in ((10, "two cards"), ([1, 10], "ends the round")):
        with pytest.raises(VecgameError, match=cause):
            exact.hand([10, 6], upcard)


@pytest.mark.parametrize(
    ("row", "upcard", "code"),
    [("hard 16", "10", "S"), ("hard 11", "6", "Ds"), ("pair 8", "7", "H"), ("pair 10", "6", "P")],
)
def test_one_changed_cell_costs_the_whole_regret(row, upcard, code):
    exact, at = solver(Blackjack()), (ROWS.index(row), UPCARDS.index(upcard))
    cells = [list(codes) for codes in Chart.read(CHART).cells]
    cells[at[0]][at[1]] = code
    chart = Chart(tuple(map(tuple, cells)))
    costs = charting.costs(exact._tree, exact._play(chart), exact._play(exact._basic))
    assert (costs.abs() > 1e-13).nonzero().tolist() == [list(at)]
    assert float(costs[at]) == pytest.approx(exact.grade(chart)["regret"], abs=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(
    "game",
    [
        Blackjack(hit_soft17=True, late_surrender=True),
        Blackjack(decks=0, dealer_shows="total", late_surrender=True),
    ],
)
def test_any_policy_is_exported_as_its_chart(game, tmp_path):
    exact = solver(game)
    basic = exact.policies()["basic"]

    class Blurred(Policy):
        def __call__(self, view):
            return 0.8 * basic(view) + 0.2 * view.legal / view.legal.sum(1, keepdim=True)

    for policy in Blurred(), exact.policies()["optimal"]:
        assert Chart.read(exact.export(policy, tmp_path)) == basic


def test_the_picture_frames_the_cells_that_differ(tmp_path):
    exact, other = solver(Blackjack()), REFERENCE / "chart_6d_s17_das_enhc.csv"
    for path, differences in (CHART, 0), (other, 4):
        figure = exact.sketch(Chart.read(path), r"costs $5 or $\frac{")()
        figure.savefig(tmp_path / "strategy.png")
        boxes = figure.axes[0].collections[0]
        assert sum(width > 1 for width in boxes.get_linewidths()) == differences
