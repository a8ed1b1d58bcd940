"""What poker hands are worth, with no branch and no table, so it serves tensors and kernels.

A card is 4 * rank + suit, with rank 0 for a two and 12 for an ace. A set of cards is a word with a
16-bit lane for each suit and a bit for each rank. A set of ranks is one such lane, and two sets of
as many ranks compare as integers just as they do at a showdown.
"""

from enum import IntEnum

from vecgame.chance import Integers, wrapped
from vecgame.core import jitable

CATEGORY_SHIFT = 26  # `strength` shifted by this is 0 for a high card, up to 8 for a straight flush

_SUITS = 0x0001_0001_0001_0001
_RANKS = 0x1FFF
_JACK, _QUEEN, _ACE = 9, 10, 12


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
def count(x: Integers) -> Integers:
    """How many bits are set. Compilers turn these very lines into one instruction."""
    x = x - (x >> 1 & 0x5555555555555555)
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333)
    return wrapped(x + (x >> 4) & 0x0F0F0F0F0F0F0F0F, 0x0101010101010101) >> 56 & 255


@jitable
def _unless(x: Integers, other: Integers | int, where: Integers | bool) -> Integers:
    """`x`, unless the condition holds: then `other`."""
    return x ^ (x ^ other) * where


@jitable
def _but_lowest(ranks: Integers) -> Integers:
    return ranks & (ranks - 1)


@jitable
def _highest(ranks: Integers) -> Integers:
    ranks = ranks | ranks >> 1
    ranks = ranks | ranks >> 2
    ranks = ranks | ranks >> 4
    ranks = ranks | ranks >> 8
    return ranks ^ ranks >> 1


@jitable
def _held(cards: Integers) -> tuple[Integers, Integers, Integers, Integers]:
    """The ranks held at least once, twice, three times and four times."""
    c, d, h, s = cards & _RANKS, cards >> 16 & _RANKS, cards >> 32 & _RANKS, cards >> 48
    thrice = c & d & (h | s) | h & s & (c | d)
    return c | d | h | s, c & d | h & s | (c | d) & (h | s), thrice, c & d & h & s


@jitable
def _ranks(cards: Integers) -> Integers:
    cards = cards | cards >> 32
    return (cards | cards >> 16) & _RANKS


@jitable
def _suits_with(cards: Integers, least: int) -> Integers:
    """The whole lanes of the suits that have at least so many cards."""
    x = cards - (cards >> 1 & 0x5555 * _SUITS)
    x = (x & 0x3333 * _SUITS) + (x >> 2 & 0x3333 * _SUITS)
    x = x + (x >> 4) & 0x0F0F * _SUITS
    return ((x + (x >> 8) + (8 - least) * _SUITS) >> 3 & _SUITS) * _RANKS


@jitable
def _ace_both_ways(ranks: Integers) -> Integers:
    return ranks << 1 | ranks >> _ACE


@jitable
def _straight(ranks: Integers) -> Integers:
    """One bit, which is higher for a higher straight, or 0 for none."""
    x = _ace_both_ways(ranks)
    runs = x & x >> 1 & x >> 2 & x >> 3 & x >> 4
    return runs & ~(runs >> 1)  # in seven cards, all straights adjoin


@jitable
def _straight_outs(ranks: Integers) -> Integers:
    """A bit for each rank that has the other four of some straight beside it."""
    x = _ace_both_ways(ranks)
    two_below, two_above = x << 1 & x << 2, x >> 1 & x >> 2
    low, high = two_below & x << 3 & (x << 4 | x >> 1), two_above & x >> 3 & (x >> 4 | x << 1)
    return (low | two_below & two_above | high) & 0x3FFF


@jitable
def _value(category: int, first: Integers | int, kickers: Integers) -> Integers:
    return kickers | first << 13 | category << CATEGORY_SHIFT


@jitable
def strength(cards: Integers) -> Integers:
    """The worth of the best five of seven cards: higher wins, and equal splits the pot."""
    once, twice, thrice, quads = _held(cards)
    higher_pairs = _but_lowest(twice)
    three_pairs = _but_lowest(higher_pairs) != 0
    pairs = _unless(twice, higher_pairs, three_pairs)
    kickers = _but_lowest(once ^ pairs)
    best = _value(0, pairs, _unless(_but_lowest(kickers), kickers, three_pairs))
    best = best + ((twice != 0) * 1 + (higher_pairs != 0) + (thrice != 0) * 2 << CATEGORY_SHIFT)

    straight = _straight(once)
    best = _unless(best, _value(4, 0, straight), straight != 0)
    suited = _ranks(cards & _suits_with(cards, 5))
    spare = count(suited) - 5
    flush = _unless(suited, _but_lowest(suited), spare > 0)
    best = _unless(best, _value(5, 0, _unless(flush, _but_lowest(flush), spare > 1)), suited != 0)
    trips = _unless(thrice, _but_lowest(thrice), _but_lowest(thrice) != 0)
    house = _value(6, trips, _highest(twice ^ trips))
    best = _unless(best, house, (thrice != 0) & (higher_pairs != 0))
    best = _unless(best, _value(7, quads, _highest(once ^ quads)), quads != 0)
    straight_flush = _straight(suited)
    return _unless(best, _value(8, 0, straight_flush), straight_flush != 0)


@jitable
def points(high: Integers, low: Integers) -> Integers:
    """Bill Chen's score for two hole cards, from 0 (or less) for 7-2 to 20 for aces."""
    rank, gap = high >> 2, (high >> 2) - (low >> 2)
    halves = rank + 2 + (rank >= _JACK) * (rank - 8) + (rank == _ACE) * 2
    lost = _unless((gap - 1) + (gap == 4), 5, gap > 4) - ((gap <= 2) & (rank < _QUEEN)) * 1
    unpaired = (halves + 1 >> 1) + ((high ^ low) & 3 == 0) * 2 - lost
    return _unless(unpaired * (unpaired > 0), _unless(halves, 5, halves < 5), gap == 0)


@jitable
def made(hole: Integers, board: Integers) -> Integers:
    """The `Made` hand of two hole cards with three to five on the board."""
    cards, mine, shared = hole | board, _ranks(hole), _ranks(board)
    once, twice, thrice, quads = _held(cards)
    top, paired, pocket = _highest(shared), twice & mine, _but_lowest(mine) == 0
    best = ((mine >= 1 << _ACE) | (mine & 2 * top - 1 == 0)) * Made.HIGH_CARDS.value
    pair = (paired >= _highest(shared ^ top)) * 1 + (paired >= top) + (paired > top) * 2
    pair = pair + ((paired == top) & (mine ^ paired >= 1 << _JACK))
    best = _unless(best, Made.LOW_PAIR.value + pair, paired != 0)
    best = _unless(best, Made.TWO_PAIR.value, _but_lowest(paired) != 0)
    best = _unless(best, Made.TRIPS.value + pocket * 1, thrice & mine != 0)
    best = _unless(best, Made.STRAIGHT.value, _straight(once) > _straight(shared))
    suit = _suits_with(cards, 5)
    flush = _ranks(hole & suit)
    best = _unless(best, Made.FLUSH.value + (flush >= 1 << _QUEEN) * 1, flush != 0)
    house = (thrice != 0) & (_but_lowest(twice) != 0) & (paired != 0)
    best = _unless(best, Made.FULL_HOUSE.value, house)
    straight_flush = _straight(_ranks(cards & suit)) > _straight(_ranks(board & suit))
    return _unless(best, Made.QUADS.value, (quads & mine != 0) | straight_flush)


@jitable
def draw(hole: Integers, board: Integers) -> Integers:
    """The `Draw` of two hole cards with three or four on the board, unless it is already made."""
    cards = hole | board
    outs = _straight_outs(_ranks(cards)) & ~_straight_outs(_ranks(board))
    straight = ((outs != 0) * 1 + (_but_lowest(outs) != 0)) * (_straight(_ranks(cards)) == 0)
    flush = (hole & _suits_with(cards, 4) != 0) * Draw.FLUSH.value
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
    a, b, c, d = x >> 1, x >> 2, x >> 3, x >> 4
    three_in_five = x & (a & b | c & d | (a | b) & (c | d))
    connected = (three_in_five != 0) * 1 + (_straight_outs(once) != 0)
    paired = (twice != 0) * 1 + (thrice | _but_lowest(twice) != 0)
    return suited | connected << 2 | paired << 4
