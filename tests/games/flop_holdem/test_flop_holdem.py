"""The rules of flop hold'em: its cards, its betting and what a seat sees."""

import json
import random
from collections import Counter
from functools import cache
from itertools import combinations, permutations

import pytest
import torch

from vecgame import FlopHoldem
from vecgame.core import SEAT
from vecgame.engines import TensorEngine
from vecgame.engines.devices import CPU
from vecgame.games.flop_holdem import kernel as k
from vecgame.games.flop_holdem.deals import packed
from vecgame.games.flop_holdem.ranges import holdings
from vecgame.narrator import narrator_for

GAME = FlopHoldem()
ENGINE = TensorEngine(GAME, CPU)
CARD_WORDS = (k.CARD_0, 2), (k.CARD_1, 2), (k.BOARD, 3)


def worth(cards):
    """Of five cards, by the rule book."""
    counts = Counter(card // 4 for card in cards)
    ranks = sorted(counts, key=lambda rank: (counts[rank], rank), reverse=True)
    if ranks == [12, 3, 2, 1, 0]:
        ranks = [3, 2, 1, 0, -1]
    is_straight = len(ranks) == 5 and ranks[0] - ranks[4] == 4
    is_flush = len({card % 4 for card in cards}) == 1
    shape = sorted(counts.values(), reverse=True)
    special = [5] if is_straight and is_flush else [3, 1, 3] if is_flush else [3, 1, 2]
    return special if is_straight or is_flush else shape, ranks


def random_deals(count):
    """From all cards, from few ranks or from two suits, so that every kind of hand comes often."""
    rng, decks = random.Random(0), [range(52), [*range(20), 48, 49], range(36, 52), range(0, 52, 4)]
    return [rng.sample(decks[number % 4], 7) for number in range(count)]


def test_the_better_five_cards_win():
    deals = random_deals(8000)
    first, second, flop = map(packed, torch.tensor(deals).split([2, 2, 3], 1))
    lead = k.strength(GAME.constants, first, flop) - k.strength(GAME.constants, second, flop)
    hands = [(worth(deal[:2] + deal[4:]), worth(deal[2:])) for deal in deals]
    assert lead.sign().tolist() == [(a > b) - (a < b) for a, b in hands]
    assert len({str(kind) for (kind, _), _ in hands}) == 9


def seen(cards):
    hole, flop = map(packed, cards.split([2, 3], 1))
    return torch.stack(GAME.card_fields(hole, k.flop_fields(GAME.constants, hole, flop)), 1)


def test_neither_the_names_of_the_suits_nor_the_order_of_the_cards_show():
    cards = torch.tensor(random_deals(400))[:, 2:]
    for suits in map(torch.tensor, permutations(range(4))):
        renamed = cards // 4 * 4 + suits[cards % 4]
        assert torch.equal(seen(renamed[:, [1, 0, 4, 2, 3]]), seen(cards))


def test_all_other_hands_are_told_apart():
    """The counts are those of Waugh, 2013, A fast and optimal hand isomorphism algorithm."""
    cards = holdings(GAME, CPU)
    assert (len(cards.preflop.copies), cards.count) == (169, 1_286_792)
    fields = torch.cat([cards.flops(part).fields for part in range(cards.parts)])
    assert torch.equal(cards.find(fields, is_flop=True), torch.arange(cards.count))


@cache
def dealt():
    return ENGINE.start(torch.tensor([0]))[0]


def after(betting):
    s = dealt().clone()
    for letter in betting.replace("/", ""):
        GAME.step(s, torch.tensor(["fcr".index(letter)]))
    return ENGINE.look(s)


def test_every_line_of_betting_looks_different():
    lines, views = [""], []
    for line in lines:
        if not (state := after(line)).done:
            views.append(tuple(state.observation[0, :3].tolist()))
            lines += [line + "fcr"[action] for action in state.legal[0].nonzero()]
    assert len(views) == len({*views}) == 8 + 7 * 10


@pytest.mark.parametrize(
    ("betting", "small_blind_wins"),
    [("f", -0.5), ("rf", 1), ("crf", -1), ("rrf", -2), ("cc/rf", -1), ("rrrc/crrrrf", -7)],
)
def test_a_fold_loses_what_has_been_put_in(betting, small_blind_wins):
    assert after(betting).reward.tolist() == [[small_blind_wins, -small_blind_wins]]


@pytest.mark.parametrize(
    ("betting", "seat", "legal"),
    [("", 0, "fcr"), ("c", 1, "cr"), ("rrr", 1, "fc"), ("rc/", 1, "cr"), ("rc/rrr", 0, "fcr")],
)
def test_who_acts_and_how(betting, seat, legal):
    state = after(betting)
    assert (state.seat, state.legal[0].tolist()) == (seat, [letter in legal for letter in "fcr"])
    assert after("rrrc/rrrrc").reward.abs().max() in (0, 8)


def test_each_deal_and_each_redraw_is_as_likely_as_any_other():
    game = FlopHoldem(ranks=2)
    s = TensorEngine(game, CPU).start(torch.arange(84_000) * 99)[0]
    for deals in 28 * 15 * 4, 15 * 4:
        sets = [sum(1 << (s[w] >> 8 * i & 255) for i in range(n)) for w, n in CARD_WORDS]
        counts = (sets[0] + (sets[1] << 8) + (sets[2] << 16)).unique(return_counts=True)[1]
        chi_square = float(((counts - 84_000 / deals) ** 2).sum() / (84_000 / deals))
        assert len(counts) == deals and chi_square < deals + 4 * (2 * deals) ** 0.5
        s[k.CARD_1], s[SEAT] = packed(torch.tensor([1, 6])), 1
        game.redraw(s)


def test_the_narrator_tells_the_blinds_and_the_costs():
    narrator, words = narrator_for(GAME), [0] * GAME.words
    assert narrator.show(words, [], 0).endswith(
        "The pot is 1.5. A call costs 0.5, and a raise costs 1.5."
    )
    told = narrator.show(words, [1, 2, 1, 1, 2], 1).splitlines()
    assert told[1] == "Seat 0 calls, you raise, seat 0 calls."
    assert told[3:] == [
        "You check, seat 0 bets.",
        "The pot is 5. A call costs 1, and a raise costs 2.",
    ]


def test_histories_have_the_rewards_of_their_cards(cli):
    cli.evaluate("task=histories", "game=flop_holdem", "policy=raise", "games=60")
    for line in (cli.folder / "histories.jsonl").read_text().splitlines():
        record = json.loads(line)
        names = [f"{hole} {record['board']}".split() for hole in record["cards"]]
        a, b = (
            worth([4 * "23456789TJQKA".index(rank) + "cdhs".index(suit) for rank, suit in cards])
            for cards in names
        )
        assert (record["history"], record["rewards"][0]) == ("rrrc/rrrrc", 8 * ((a > b) - (a < b)))
        assert not any(one == other for one, other in combinations(names[0] + names[1][:2], 2))
