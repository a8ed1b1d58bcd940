"""The solver on real decks: against a full enumeration, known figures, and the simulator."""

import math
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch

from benchmarks.real_deck import simulated_gain
from vecgame import Policy, TwentyOne, View, grade, load_policy, match
from vecgame.engines import Redraws, open_engine
from vecgame.engines.devices import CPU
from vecgame.games.twenty_one.analysis import induction
from vecgame.games.twenty_one.analysis.mixture import mixture
from vecgame.games.twenty_one.analysis.solver import TwentyOneSolver
from vecgame.grading.exact import solver_for
from vecgame.policy import tabulate
from vecgame.teams import Policies

DECK = np.array([4] * 9 + [16])


class Whimsical(Policy):
    """An arbitrary mixed policy that depends on every field."""

    def __call__(self, view):
        weights = torch.arange(view.observation.shape[1], device=view.legal.device) + 1
        hit = ((view.observation * weights).sum(1) % 5) / 4 * (view.observation[:, 1] < 20)
        return torch.stack([1 - hit, hit], 1)


def total_and_softness(cards):
    is_soft = 1 in cards and sum(cards) <= 11
    return sum(cards) + 10 * is_soft, int(is_soft)


@cache
def every_hand():
    """All sorted hands of one deck that are not bust, and the chance of any two in given orders."""
    hands, level = [], [(card,) for card in range(1, 11)]
    while level:
        grown = ((*hand, card) for hand in level for card in range(hand[-1], 11))
        level = [hand for hand in grown if sum(hand) <= 21 and hand.count(hand[-1]) <= 4]
        hands += level
    counts = np.array([[hand.count(card) for card in range(1, 11)] for hand in [*hands, ()]])
    chance = np.ones((len(counts),) * 2)
    for most, own in zip([*DECK, 52], [*counts.T, counts.sum(1)], strict=True):
        ways = np.array([math.perm(most, drawn) for drawn in range(23)], float)[own[:, None] + own]
        chance = chance / ways if most == 52 else chance * ways
    return hands, chance[:-1, :-1], chance[-1, :-1]


def ways_to_hold(starts, p_hit):
    """`[case, hand]`: the orders of drawing each hand and holding it, weighted by the policy."""
    hands = every_hand()[0]
    numbers, ways = {hand: number for number, hand in enumerate(hands)}, starts.astype(float)
    for number, hand in enumerate(hands):
        hitters = ways[..., number] * p_hit(*total_and_softness(hand))
        ways[..., number] -= hitters
        for card in range(1, 11):
            if (later := numbers.get(tuple(sorted((*hand, card))))) is not None:
                ways[..., later] += hitters
    return ways


def enumerated_values(game, first, second):
    """Two seats' values with one deck, by adding up the chances of all runs of cards."""
    hands, together, alone = every_hand()
    seat, *_, total_0, total_1, soft_0, soft_1 = game.observations()[0].T.numpy()
    p_hit = np.zeros((2, 22, 2, 22, 2))
    answers = [tabulate(policy, game)[:, 1].numpy() for policy in (first, second)]
    p_hit[seat, total_0, soft_0, total_1, soft_1] = np.choose(seat, answers)

    totals, soft = np.array([*map(total_and_softness, hands)]).T
    has_total = totals[:, None] == np.arange(22)
    deals = np.array([len({*hand}) * (len(hand) == 2) for hand in hands])
    shown = sorted({total_and_softness(hand) for hand in hands if len(hand) == 2})
    # A case is what seat 1 is dealt, and for its own play also how seat 0 has ended.
    dealt = np.array([deals * (totals == total) * (soft == softness) for total, softness in shown])
    seen = np.transpose(shown)
    ones = ways_to_hold(np.tile(deals, (len(shown), 1)), lambda *own: p_hit[0, *own, *seen])
    twos = ways_to_hold(np.tile(dealt[:, None], (1, 22, 1)), lambda *own: p_hit[1, :, 0, *own])

    outcomes = np.zeros((22, 22))  # by both totals, where 0 is a bust
    for case in range(len(shown)):
        held = (has_total.T * ones[case]) @ together  # [total of seat 0, cards of seat 1]
        held[0] = alone - held.sum(0)
        both = (held * twos[case]) @ has_total
        both[:, 0] = held @ dealt[case] - both.sum(1)
        outcomes += both
    mine, other = np.indices((22, 22))
    ahead, level, behind = {"share": (1, 0.5, 0), "win": (1, 1, 0), "rank": (10, 10, 7)}[
        game.payoff
    ]
    reward = np.select([mine == 0, mine > other, mine == other], [0, ahead, level], behind)
    return [(outcomes * reward).sum(), (outcomes * reward.T).sum()]


@pytest.mark.parametrize(
    ("name", "truth", "by_order"),
    [
        ("threshold:16", 0.4795767877, [(0.479588, 0.04141), (0.479572, 0.04138)]),
        ("optimal_infinite", 0.4665617181, [(0.466561, 2.4e-5), (0.466563, 2.9e-5)]),
    ],
)
def test_two_seats_have_their_known_figures(name, truth, by_order):
    game = TwentyOne(players=2)
    policy = load_policy(name, game)
    assert enumerated_values(game, policy, policy)[0] == pytest.approx(truth, abs=1e-10)
    for order, (value, gain) in enumerate(by_order, 1):
        found = TwentyOneSolver(game, order).grade(policy)
        assert found["value"][0] == pytest.approx(value, abs=1e-6)
        last_digit = 1e-5 if gain > 0.01 else 1e-6
        assert found["best_response_gain"][0] == pytest.approx(gain, abs=last_digit)


@pytest.mark.parametrize("payoff", ["share", "win", "rank"])
def test_values_line_ups_and_best_responses_equal_a_full_enumeration(payoff):
    game, policy = TwentyOne(players=2, payoff=payoff), Whimsical()
    solver, found = solver_for(game), grade(game, policy)
    own, response = enumerated_values(game, policy, policy), solver.best_response(policy)
    assert found["value"] == pytest.approx(own, abs=2e-5)
    for seat, lineup in enumerate([(response, policy), (policy, response)]):
        values = enumerated_values(game, *lineup)
        assert solver.lineup_values(lineup) == pytest.approx(values, abs=2e-5)
        assert found["best_response_gain"][seat] == pytest.approx(
            values[seat] - own[seat], abs=2e-5
        )


@pytest.mark.parametrize(("decks", "order"), [*product([1, 3, 8], [1, 2, 3])])
def test_a_mixture_deals_a_few_cards_as_the_deck_does(decks, order):
    """The sparse grid is exact where at most `order` values' shares need more than their mean."""
    odds, weights = mixture(decks, order)
    for cards in ([], [1], [10], [1, 1], [1, 1, 1], [1, 2], [2, 3, 3])[: 4 + order]:
        left, chance = decks * DECK, 1.0
        for card in cards:
            chance *= left[card - 1] / left.sum()
            left[card - 1] -= 1
        mixed = (weights @ odds[:, np.array(cards, int) - 1].prod(1)).real
        assert mixed == pytest.approx(chance, rel=1e-8)


@pytest.mark.parametrize("all_respond", [False, True])
def test_the_kernel_equals_the_tensors(monkeypatch, all_respond):
    game, results = TwentyOne(players=3, payoff="rank"), []
    for uses_kernel in (True, False):
        monkeypatch.setattr(induction, "_is_worth_a_kernel", lambda *_, uses=uses_kernel: uses)
        passes = induction.Induction(game, 1, CPU)
        play = passes.forward(tabulate(Whimsical(), game)[:, 1].double())
        values = passes.responses(play, all_respond)[None], passes.responses_and_values(play)
        results.append((play, torch.cat(values)))
    (play, values), (precise_play, precise_values) = results
    assert play.rewards == pytest.approx(precise_play.rewards, rel=1e-5)
    assert (play.visits - precise_play.visits).abs().sum() < 1e-4
    assert (precise_play.visits.abs() * (values - precise_values).abs()).sum((1, 2)).max() < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("decks", "payoff"), [(0, "rank"), (1, "win"), (2, "share")])
def test_the_solver_and_the_simulator_agree_on_a_mixed_policy(decks, payoff):
    game = TwentyOne(players=3, decks=decks, payoff=payoff)
    exact, played = grade(game, Whimsical()), match(game, Whimsical(), games=3_000_000)
    for seat, value in zip(played.seats, exact["value"], strict=True):
        assert abs(seat.mean - value) < 4 * seat.stderr


@pytest.mark.slow
def test_a_best_response_gains_in_simulation_what_the_solver_says():
    """The infinite deck's equilibrium, which the infinite deck's solver calls perfect."""
    game = TwentyOne(players=3)
    policy = load_policy("optimal_infinite", game)
    found, response = grade(game, policy), load_policy("best_response:optimal_infinite", game)
    simulated, _ = simulated_gain(open_engine(game, "cpu"), policy, response, stderr=1e-5)
    assert abs(simulated.gain - found["nash_conv"]) < 4 * simulated.stderr < found["nash_conv"] / 3
    assert found["nash_conv_infinite"] == 0
    assert grade(game, load_policy("optimal", game))["nash_conv"] < found["nash_conv_error"]


@pytest.mark.slow
def test_four_seats_have_their_known_figures():
    game = TwentyOne()
    solver = solver_for(game).for_curves()
    infinite, real = (solver.grade(load_policy(n, game)) for n in ("optimal_infinite", "optimal"))
    assert infinite["nash_conv"] == pytest.approx(1.47e-4, abs=1e-6)
    assert real["nash_conv"] < 1e-6


def test_exact_values_and_chances_of_winning_are_those_of_rollouts():
    game = TwentyOne(players=3)
    engine, solver = open_engine(game, "cpu"), solver_for(game)
    tables = engine.first_games(0, torch.arange(20_000))
    team = Policies(engine, [load_policy("optimal", game)])
    values, wins = engine.action_values(tables, team, torch.zeros(20_000, 3).long(), Redraws(16))
    state = engine.look(tables.words)
    view = View(state.observation, state.legal)
    exact = solver.action_values(view)
    won = wins.gather(1, exact.argmax(1, keepdim=True))[:, 0]
    for errors in (*(values - exact).T, won - solver.win_chances(view)):
        assert errors.mean().abs() < 4 * errors.std() / 20_000**0.5 and errors.std() < 0.13
