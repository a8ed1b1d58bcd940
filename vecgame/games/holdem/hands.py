"""Evaluates poker hands in branch-free arithmetic, which serves both tensors and kernels.

A card is 4 * rank + suit, with rank 0 for a two and 12 for an ace. A set of cards is a word with a
16-bit lane for each suit and a bit for each rank. A set of ranks is one such lane, and two sets of
as many ranks compare as integers just as they do at a showdown.
"""

from enum import IntEnum

from vecgame.arithmetic import Integers, unless, wrapping_mul
from vecgame.core import jitable
from vecgame.games.packing import has_several, without_lowest

RANK_NAMES = "23456789TJQKA"
_RANK_COUNT, LANE_BITS = 13, 16
_RANKS = (1 << _RANK_COUNT) - 1  # the set of all ranks
_RANKS_AND_LOW_ACE = 2 * _RANKS + 1
_SUITS = 0x0001_0001_0001_0001  # a number times this is that number in the lane of each suit
_TEN, _JACK, _QUEEN, _ACE = 8, 9, 10, 12

# A strength is a category, then the set of the ranks that make it, then the set of the kickers.
CATEGORY_SHIFT = 2 * _RANK_COUNT
_HIGH_CARD, _PAIR, _TWO_PAIR, _TRIPS = range(4)
_STRAIGHT, _FLUSH, _FULL_HOUSE, _QUADS, _STRAIGHT_FLUSH = range(4, 9)
TEXTURE_BITS = 2  # for each of the three numbers of a `texture`


class Made(IntEnum):
    """What the hole cards add to the board. A pair on the board alone counts as nothing."""

    NOTHING = 0
    HIGH_CARDS = 1  # an ace, or two cards above the board
    LOW_PAIR = 2
    MIDDLE_PAIR = 3  # at least the board's second rank
    TOP_PAIR = 4
    TOP_PAIR_HIGH_KICKER = 5  # a jack or better beside it
    OVERPAIR = 6
    TWO_PAIR = 7  # both hole cards pair the board
    TRIPS = 8
    SET = 9  # three of a kind from a pocket pair
    STRAIGHT = 10
    FLUSH = 11
    HIGH_FLUSH = 12  # with a hole card that is a queen or better
    FULL_HOUSE = 13
    QUADS = 14  # or a straight flush


class Draw(IntEnum):
    """What one more card could complete with the help of a hole card."""

    NONE = 0
    GUTSHOT = 1  # one rank makes a straight
    OPEN_ENDED = 2  # two ranks do
    FLUSH = 3
    FLUSH_AND_GUTSHOT = 4
    FLUSH_AND_OPEN_ENDED = 5


@jitable
def rank_of(card: Integers) -> Integers:
    return card >> 2


@jitable
def suit_of(card: Integers) -> Integers:
    return card & 3


def card_name(card: int) -> str:
    """As in `Ts` for the ten of spades."""
    return RANK_NAMES[rank_of(card)] + "cdhs"[suit_of(card)]


@jitable
def as_set(card: Integers) -> Integers:
    return 1 << (LANE_BITS * suit_of(card) + rank_of(card))


@jitable
def _count_by_byte(x: Integers) -> Integers:
    """How many bits are set in each byte. They are added up in twos, then fours, then eights."""
    x = x - ((x >> 1) & 0x5555555555555555)
    x = (x & 0x3333333333333333) + ((x >> 2) & 0x3333333333333333)
    return (x + (x >> 4)) & 0x0F0F0F0F0F0F0F0F


@jitable
def count(members: Integers) -> Integers:
    """The size of a set (population count). Compilers turn this into one instruction."""
    return (wrapping_mul(_count_by_byte(members), 0x0101010101010101) >> 56) & 0xFF


@jitable
def _highest(ranks: Integers) -> Integers:
    """The set of the highest rank alone. Every lower bit is filled in, and then taken away."""
    ranks = ranks | (ranks >> 1)
    ranks = ranks | (ranks >> 2)
    ranks = ranks | (ranks >> 4)
    ranks = ranks | (ranks >> 8)
    return ranks ^ (ranks >> 1)


@jitable
def _held(cards: Integers) -> tuple[Integers, Integers, Integers, Integers]:
    """The ranks held at least once, twice, three times and four times."""
    c, d = cards & _RANKS, (cards >> LANE_BITS) & _RANKS  # clubs and diamonds
    h, s = (cards >> (2 * LANE_BITS)) & _RANKS, cards >> (3 * LANE_BITS)  # hearts and spades
    thrice = (c & d & (h | s)) | (h & s & (c | d))
    twice = (c & d) | (h & s) | ((c | d) & (h | s))
    return c | d | h | s, twice, thrice, c & d & h & s


@jitable
def _ranks(cards: Integers) -> Integers:
    """The ranks of a set of cards: its four lanes, folded onto one."""
    cards = cards | (cards >> (2 * LANE_BITS))
    return (cards | (cards >> LANE_BITS)) & _RANKS


@jitable
def _suits_with(cards: Integers, least: int) -> Integers:
    """The whole lanes of the suits that have at least so many cards."""
    by_byte = _count_by_byte(cards)
    by_suit = by_byte + (by_byte >> 8)
    # A count of `least` or more is topped up to 8 or more, which turns on bit 3 of its lane.
    has_enough = ((by_suit + (8 - least) * _SUITS) >> 3) & _SUITS
    return has_enough * _RANKS


@jitable
def _ace_both_ways(ranks: Integers) -> Integers:
    """The ranks moved up by one, with an ace also below the two."""
    return (ranks << 1) | (ranks >> _ACE)


@jitable
def _straight(ranks: Integers) -> Integers:
    """One bit, which is higher for a higher straight, or 0 for none."""
    x = _ace_both_ways(ranks)
    starts = x & (x >> 1) & (x >> 2) & (x >> 3) & (x >> 4)  # of five ranks in a row
    return starts & ~(starts >> 1)  # the highest, since in seven cards all straights adjoin


@jitable
def _straight_outs(ranks: Integers) -> Integers:
    """A bit for each rank that has the other four of some straight beside it."""
    x = _ace_both_ways(ranks)
    two_below, two_above = (x << 1) & (x << 2), (x >> 1) & (x >> 2)
    mostly_below = two_below & (x << 3) & ((x << 4) | (x >> 1))
    mostly_above = two_above & (x >> 3) & ((x >> 4) | (x << 1))
    return (mostly_below | (two_below & two_above) | mostly_above) & _RANKS_AND_LOW_ACE


@jitable
def _value(category: int, first: Integers | int, kickers: Integers) -> Integers:
    return kickers | (first << _RANK_COUNT) | (category << CATEGORY_SHIFT)


@jitable
def strength(cards: Integers, size: int = 7) -> Integers:
    """The worth of the best five of 5 or 7 cards: higher wins, and equal splits the pot."""
    once, twice, thrice, quads = _held(cards)
    higher_pairs = without_lowest(twice)
    two_pairs, three_pairs = higher_pairs != 0, has_several(higher_pairs)
    pairs = unless(twice, higher_pairs, three_pairs)
    kickers = once ^ pairs
    if size == 7:  # two cards do not play, unless they are a third pair
        kickers = without_lowest(kickers)
        kickers = unless(without_lowest(kickers), kickers, three_pairs)
    best = _value(_HIGH_CARD, pairs, kickers)
    category = (twice != 0) * _PAIR + two_pairs + (thrice != 0) * (_TRIPS - _PAIR)
    best = best + (category << CATEGORY_SHIFT)

    straight = _straight(once)
    best = unless(best, _value(_STRAIGHT, 0, straight), straight != 0)
    suited = _ranks(cards & _suits_with(cards, 5))
    spare = count(suited) - 5
    flush = unless(suited, without_lowest(suited), spare > 0)
    flush = unless(flush, without_lowest(flush), spare > 1)
    best = unless(best, _value(_FLUSH, 0, flush), suited != 0)
    trips = unless(thrice, without_lowest(thrice), has_several(thrice))
    house = _value(_FULL_HOUSE, trips, _highest(twice ^ trips))
    best = unless(best, house, (thrice != 0) & two_pairs)
    best = unless(best, _value(_QUADS, quads, _highest(once ^ quads)), quads != 0)
    straight_flush = _straight(suited)
    return unless(best, _value(_STRAIGHT_FLUSH, 0, straight_flush), straight_flush != 0)


@jitable
def points(high: Integers, low: Integers) -> Integers:
    """Bill Chen's score for two hole cards, from 0 (or less) for 7-2 to 20 for aces."""
    rank, suited = rank_of(high), suit_of(high) == suit_of(low)
    gap = rank - rank_of(low)
    # The high card in half points: its number up to a ten, then 12, 14, 16, and 20 for an ace.
    halves = rank + 2 + (rank >= _JACK) * (rank - _TEN) + (rank == _ACE) * 2
    lost_to_gap = unless((gap - 1) + (gap == 4), 5, gap > 4)
    low_and_close = (gap <= 2) & (rank < _QUEEN)
    unpaired = ((halves + 1) >> 1) + suited * 2 - lost_to_gap + low_and_close
    return unless(unpaired * (unpaired > 0), unless(halves, 5, halves < 5), gap == 0)


@jitable
def made(hole: Integers, board: Integers) -> Integers:
    """The `Made` hand of two hole cards with three to five on the board."""
    cards, mine, shared = hole | board, _ranks(hole), _ranks(board)
    once, twice, thrice, quads = _held(cards)
    top, paired, pocket_pair = _highest(shared), twice & mine, without_lowest(mine) == 0
    up_to_top = 2 * top - 1  # the set of the ranks that do not beat the board's highest
    best = ((mine >= (1 << _ACE)) | ((mine & up_to_top) == 0)) * Made.HIGH_CARDS.value
    # How many steps lead from a low pair to this one: to a middle, a top or an overpair.
    steps = (paired >= _highest(shared ^ top)) * 1 + (paired >= top) + (paired > top) * 2
    steps = steps + ((paired == top) & ((mine ^ paired) >= (1 << _JACK)))
    best = unless(best, Made.LOW_PAIR.value + steps, paired != 0)
    best = unless(best, Made.TWO_PAIR.value, has_several(paired))
    best = unless(best, Made.TRIPS.value + pocket_pair * 1, (thrice & mine) != 0)
    best = unless(best, Made.STRAIGHT.value, _straight(once) > _straight(shared))
    suit = _suits_with(cards, 5)
    flush = _ranks(hole & suit)
    best = unless(best, Made.FLUSH.value + (flush >= (1 << _QUEEN)) * 1, flush != 0)
    house = (thrice != 0) & has_several(twice) & (paired != 0)
    best = unless(best, Made.FULL_HOUSE.value, house)
    straight_flush = _straight(_ranks(cards & suit)) > _straight(_ranks(board & suit))
    return unless(best, Made.QUADS.value, ((quads & mine) != 0) | straight_flush)


@jitable
def draw(hole: Integers, board: Integers) -> Integers:
    """The `Draw` of two hole cards with three or four on the board, unless it is already made."""
    cards = hole | board
    outs = _straight_outs(_ranks(cards)) & ~_straight_outs(_ranks(board))
    straight = ((outs != 0) * 1 + has_several(outs)) * (_straight(_ranks(cards)) == 0)
    flush = ((hole & _suits_with(cards, 4)) != 0) * Draw.FLUSH.value
    return (straight + flush) * (_suits_with(cards, 5) == 0)


@jitable
def texture(board: Integers) -> Integers:
    """Three numbers of two bits each, from the lowest bits up.

    The most cards of one suit, less one and at most 3. Whether two hole cards could make a
    straight (1), or one could (2). Whether the board has a pair (1), or more than that (2).
    """
    once, twice, thrice, _ = _held(board)
    suited = (_suits_with(board, 2) != 0) * 1 + (_suits_with(board, 3) != 0)
    suited = suited + (_suits_with(board, 4) != 0)
    x = _ace_both_ways(once)
    a, b, c, d = x >> 1, x >> 2, x >> 3, x >> 4  # the four ranks above each one
    three_in_five = x & ((a & b) | (c & d) | ((a | b) & (c | d)))
    connected = (three_in_five != 0) * 1 + (_straight_outs(once) != 0)
    paired = (twice != 0) * 1 + ((thrice | without_lowest(twice)) != 0)
    return suited | (connected << TEXTURE_BITS) | (paired << (2 * TEXTURE_BITS))
