"""The cards of flop hold'em, in branch-free arithmetic that serves both tensors and kernels.

The betting, and most words, are those of `small_poker`. A card is numbered as in `holdem.hands`.
"""

from typing import Any, NamedTuple

from vecgame.arithmetic import Integers, unless
from vecgame.chance import small_below
from vecgame.core import COUNTER, SEAT, Row, do_nothing, jitable
from vecgame.games.holdem.hands import count, rank_of, suit_of
from vecgame.games.packing import BYTE_BITS, all_below, byte, in_byte
from vecgame.games.small_poker import kernel as betting
from vecgame.games.small_poker.kernel import BOARD, CARD_0, CARD_1, ROUND, SEATS, step

__all__ = ["SEATS", "step"]

SUITS, RANKS = 4, 13
BIG_BLIND = 2
BINS = 63  # of a hand's strength
FLOP_FIELDS, STRENGTH_FIELDS = 8, 2  # the second are the last of the first

# An entry of the table of strengths has two bins in its highest bytes, and the strength below.
BIN_BYTE, TOP_BIN_BYTE = range(FLOP_FIELDS - STRENGTH_FIELDS, FLOP_FIELDS)

# For each seat, the `flop_fields` that it will see. The deal works them out only once.
FLOP_0, FLOP_1, WORDS = range(betting.WORDS, betting.WORDS + 3)

shuffle = settle = do_nothing


class Constants(NamedTuple):
    """The rules as integers, and the table of `deals.strengths`."""

    deck: int
    strengths: Any
    shows_strength: int
    rounds: int = 2
    first_raise: int = BIG_BLIND
    second_raise: int = BIG_BLIND
    most_raises: int = 3
    has_blinds: int = 1


@jitable
def _draw(r: Constants, s: Any, gone: Integers, how_many: int) -> Integers:
    """A card that is not in the set `gone`. Each pass skips those that are gone up to its guess."""
    card: Integers = small_below(s[COUNTER], r.deck - how_many)
    s[COUNTER] += 1
    place = card
    for _ in range(how_many):
        card = place + count(gone & ((2 << card) - 1))
    return card


@jitable
def _draw_some(r: Constants, s: Any, gone: Any, how_many: int, wanted: int) -> tuple[Any, Any]:
    """So many cards, one in each byte; and the set of those that are gone after them."""
    cards = 0 * gone
    for index in range(wanted):
        card = _draw(r, s, gone, how_many + index)
        cards, gone = cards | in_byte(card, index), gone | (1 << card)
    return cards, gone


@jitable
def _as_set(cards: Any, how_many: int) -> Any:
    members = 0 * cards
    for index in range(how_many):
        members = members | (1 << byte(cards, index))
    return members


@jitable
def deal(r: Constants, s: Any) -> None:
    s[CARD_0], gone = _draw_some(r, s, 0 * s[COUNTER], 0, 2)
    s[CARD_1], gone = _draw_some(r, s, gone, 2, 2)
    s[BOARD], _ = _draw_some(r, s, gone, 4, 3)
    _look_at_flop(r, s)
    betting.open_betting(r, s, BIG_BLIND)


@jitable
def _look_at_flop(r: Constants, s: Any) -> None:
    s[FLOP_0], s[FLOP_1] = flop_fields(r, s[CARD_0], s[BOARD]), flop_fields(r, s[CARD_1], s[BOARD])


@jitable
def _own_cards(s: Any) -> Any:
    return unless(s[CARD_0], s[CARD_1], s[SEAT] == 1)


@jitable
def redraw(r: Constants, s: Any) -> None:
    """A flop that is still hidden is dealt first, so that the other seat is dealt around either."""
    mine = _own_cards(s)
    flop, _ = _draw_some(r, s, _as_set(mine, 2), 2, 3)
    s[BOARD] = unless(flop, s[BOARD], s[ROUND] == 1)
    other, _ = _draw_some(r, s, _as_set(mine, 2) | _as_set(s[BOARD], 3), 5, 2)
    s[CARD_0], s[CARD_1] = unless(mine, other, s[SEAT] == 1), unless(other, mine, s[SEAT] == 1)
    _look_at_flop(r, s)


@jitable
def _high_and_low(a: Integers, b: Integers) -> tuple[Integers, Integers]:
    return unless(a, b, b > a), unless(b, a, b > a)


@jitable
def _descending(a: Integers, b: Integers, c: Integers) -> tuple[Integers, Integers, Integers]:
    a, b = _high_and_low(a, b)
    a, c = _high_and_low(a, c)
    b, c = _high_and_low(b, c)
    return a, b, c


@jitable
def _ranks_in_suit(cards: Any, how_many: int, suit: Any) -> Any:
    ranks = 0 * cards
    for index in range(how_many):
        card = byte(cards, index)
        ranks = ranks | ((suit_of(card) == suit) * (1 << rank_of(card)))
    return ranks


@jitable
def _order_of_suit(hole: Any, flop: Any, suit: Any) -> Any:
    """Suits compare by their hole cards, and then by their cards on the flop."""
    ranks = (_ranks_in_suit(hole, 2, suit) << RANKS) | _ranks_in_suit(flop, 3, suit)
    return ranks * SUITS + suit  # it does not matter which of two equal suits goes first


@jitable
def _canonical(hole: Any, flop: Any, index: int) -> Any:
    """One card of the flop, with the suits renumbered from the first in that order."""
    card = byte(flop, index)
    own, suit = _order_of_suit(hole, flop, suit_of(card)), 0 * card
    for other in range(SUITS):
        suit = suit + (_order_of_suit(hole, flop, other) > own)
    return rank_of(card) * SUITS + suit


@jitable
def place_of_strength(hole: Any, flop: Any) -> Any:
    """A hand's index in `strengths`. Of five cards, suits count only on a flop of one suit."""
    high, low = _high_and_low(byte(hole, 0), byte(hole, 1))
    a, b, c = _descending(byte(flop, 0), byte(flop, 1), byte(flop, 2))
    is_monotone = (suit_of(a) == suit_of(b)) & (suit_of(a) == suit_of(c))
    is_flush = is_monotone & (suit_of(high) == suit_of(a)) & (suit_of(low) == suit_of(a))
    place = is_monotone * 1 + is_flush
    for card in (a, b, c, high, low):
        place = place * RANKS + rank_of(card)
    return place


@jitable
def strength(r: Constants, hole: Any, flop: Any) -> Any:
    """The hands on this flop that are weaker, plus those that are no stronger."""
    return r.strengths[place_of_strength(hole, flop)] & all_below(BYTE_BITS * BIN_BYTE)


@jitable
def flop_fields(r: Constants, hole: Any, flop: Any) -> Any:
    """A byte each for the flop's ranks, its canonical suits, and two bins of the strength."""
    cards = _descending(
        _canonical(hole, flop, 0), _canonical(hole, flop, 1), _canonical(hole, flop, 2)
    )
    entry = r.strengths[place_of_strength(hole, flop)]
    fields = in_byte(byte(entry, BIN_BYTE), BIN_BYTE) | in_byte(
        byte(entry, TOP_BIN_BYTE), TOP_BIN_BYTE
    )
    for index in range(3):
        fields = fields | in_byte(1 + rank_of(cards[index]), index)
        fields = fields | in_byte(suit_of(cards[index]), 3 + index)
    return fields


@jitable
def hole_fields(hole: Any) -> tuple[Any, Any, Any]:
    """The higher rank, the lower, and whether they are suited."""
    high, low = _high_and_low(byte(hole, 0), byte(hole, 1))
    return rank_of(high), rank_of(low), (suit_of(high) == suit_of(low)) * 1


@jitable
def seen_cards(s: Any) -> tuple[Any, Any]:
    """The hole cards of the seat to act, and its `flop_fields`, which are 0 before the flop."""
    return _own_cards(s), unless(s[FLOP_0], s[FLOP_1], s[SEAT] == 1) * s[ROUND]


@jitable
def _line(checked: Integers, raises: Integers) -> Integers:
    """A number for the betting of one round."""
    return checked + 2 * raises


@jitable
def betting_fields(s: Any) -> tuple[Any, Any, Any]:
    """The seat, the betting before the flop, and 1 more than the betting on it."""
    now, is_flop = _line(s[betting.CHECKED], s[betting.RAISES]), s[ROUND] == 1
    before = _line(s[betting.FIRST_CHECKED], s[betting.FIRST_RAISES])
    return s[SEAT], unless(now, before, is_flop), (now + 1) * is_flop


@jitable
def observe(r: Constants, s: Row, out: Row) -> None:
    hole, flop = seen_cards(s)
    out[0], out[1], out[2] = betting_fields(s)
    out[3], out[4], out[5] = hole_fields(hole)
    for field in range(FLOP_FIELDS - STRENGTH_FIELDS * (1 - r.shows_strength)):
        out[6 + field] = byte(flop, field)


@jitable
def lead(r: Constants, s: Any) -> Any:
    """Positive if seat 0 has the better hand, and negative if seat 1 has."""
    return strength(r, s[CARD_0], s[BOARD]) - strength(r, s[CARD_1], s[BOARD])


@jitable
def payoff(r: Constants, s: Row, seat: int) -> int:
    return betting.winnings(r, s, lead(r, s), seat)
