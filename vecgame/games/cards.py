"""Shoes and hand totals for the games that count to 21.

A card is its value: 1 for an ace, 10 for a ten or a court card.

A shoe is ten running counts, from the tens down to the aces, in 12-bit lanes of two words. Each
lane holds its count plus 2047, so after subtracting a position from all lanes at once, a lane's
top bit says whether its count exceeds that position. Those lanes add up to the card, and they are
the ones that drop by one when it is dealt.

A hand is its total with aces as 1, plus `ACE` if it holds one.
"""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

from vecgame.chance import Integers, fraction, scaled, wrapped
from vecgame.checks import VecgameError
from vecgame.core import COUNTER, OWN, Row, jitable

# NEXT is `fraction(COUNTER)`, worked out a draw early. The CPU then has it at hand when it finds
# that it guessed wrong about drawing another card.
LOW, HIGH, LEFT, NEXT, AFTER_SHOE = range(OWN, OWN + 5)
ACE = 32


def card_value(card: int | str) -> int:
    """The value of a card as people write it: 2 to 10, T, J, Q, K, or for an ace A, 1 or 11."""
    faces = {str(value): value for value in range(1, 11)} | dict.fromkeys("TJQK", 10)
    value = (faces | {"A": 1, "11": 1}).get(str(card).strip().upper())
    if value is None:
        raise VecgameError(f"'{card}' is not a card; write 2 to 10, J, Q, K or A")
    return value


def _lanes(values: Iterable[int]) -> int:
    return sum(value << 12 * lane for lane, value in enumerate(values))


_ONES = _lanes([1] * 5)
EMPTY = 2047 * _ONES
_LOW_DECK, _HIGH_DECK = _lanes(range(16, 36, 4)), _lanes(range(36, 56, 4))
_LOW_RAMP, _HIGH_RAMP = _lanes(range(2038, 2043)), _lanes(range(2043, 2048))


@jitable
def full_shoe(decks: int) -> tuple[int, int, int]:
    """LOW, HIGH and LEFT of a new shoe. The infinite deck is one deck that never shrinks."""
    decks = max(decks, 1)
    return EMPTY + decks * _LOW_DECK, EMPTY + decks * _HIGH_DECK, 52 * decks


@jitable
def shuffle(decks: int, s: Any) -> None:
    """Fill a new shoe, at one table or at a tensor of them."""
    s[LOW], s[HIGH], s[LEFT] = full_shoe(decks)
    s[NEXT] = fraction(s[COUNTER])


@jitable
def _tops(word: Integers) -> Integers:
    return (word >> 11) & _ONES


@jitable
def find(low: Integers, high: Integers, position: Integers) -> tuple[Integers, Integers, Integers]:
    """The card at `position` of the sorted shoe, and what dealing it takes from each word."""
    from_low, from_high = _tops(low - position * _ONES), _tops(high - position * _ONES)
    return (wrapped(from_low + from_high, _ONES) >> 48) & 15, from_low, from_high


@jitable
def lanes_of(card: Integers) -> tuple[Integers, Integers]:
    """What one `card` adds to each word."""
    return _tops(card * _ONES + _LOW_RAMP), _tops(card * _ONES + _HIGH_RAMP)


@jitable
def running_count(word: Integers, lane: int) -> Integers:
    """The count in one lane: lane 0 of LOW is the tens, and lane 4 of HIGH is every card."""
    return ((word >> 12 * lane) & 4095) - 2047


@jitable
def take_one(decks: int, s: Row, position: int) -> int:
    """Deal the card at `position` of one table's shoe."""
    card: int
    card, from_low, from_high = find(s[LOW], s[HIGH], position)
    s[COUNTER] += 1
    s[NEXT] = fraction(s[COUNTER])
    if decks:
        s[LOW] -= from_low
        s[HIGH] -= from_high
        s[LEFT] -= 1
    return card


@jitable
def draw_one(decks: int, s: Row) -> int:
    """Deal a random card at one table."""
    return take_one(decks, s, scaled(s[NEXT], s[LEFT]))


def take(decks: int, s: Tensor, position: Tensor, where: Tensor | int = 1) -> Tensor:
    """Deal the card at `position` of the shoes that `where` marks; the others get 0."""
    card, from_low, from_high = find(s[LOW], s[HIGH], position)
    s[COUNTER] += where
    s[NEXT] = fraction(s[COUNTER])
    if decks:
        s[LOW] -= from_low * where
        s[HIGH] -= from_high * where
        s[LEFT] -= where * 1
    return card * where


def hand_of(held: Iterable[int | str]) -> int:
    """The hand of cards as people write them. A bust is any total above 21."""
    hand = 0
    for card in held:
        value = card_value(card)
        hand = add(hand, value) if total(hand) <= 21 else hand
    return hand


def draw(decks: int, s: Tensor, where: Tensor | int = 1) -> Tensor:
    """Deal a random card at the tables that `where` marks; the others get 0."""
    return take(decks, s, scaled(s[NEXT], s[LEFT]), where)


@jitable
def add(hand: Integers, card: Integers) -> Integers:
    """The hand with one more card."""
    return (hand + card) | (card == 1) * ACE


@jitable
def two_cards(first: Integers, second: Integers) -> Integers:
    """The hand of two cards, or of one if `second` is 0."""
    return add(first | (first == 1) * ACE, second)


@jitable
def softness(hand: Integers) -> Integers:
    """1 if an ace counts 11, else 0."""
    return ((hand >= ACE) & (hand <= ACE + 11)) * 1


@jitable
def total(hand: Integers) -> Integers:
    """The best total; above 21 for a bust."""
    return (hand & (ACE - 1)) + 10 * softness(hand)
