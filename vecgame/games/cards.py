"""Shoes and hand totals for the games that count to 21.

A card is its value: 1 for an ace, 10 for a ten or a court card.

A shoe is stored as ten cumulative counts: how many tens it has, how many cards of nine or more, and
so on down to the aces. Each count has a 12-bit lane, five in the word LOW and five in HIGH, so that
one integer operation works on five counts (SIMD within a register).

A lane holds its count plus 2047. To find the card at a position, that position is subtracted from
all lanes, and each lane's top bit then says whether its count exceeds the position. The number of
such lanes is the card, and dealing the card lowers exactly those lanes by one.

A hand is its total with aces as 1, plus `ACE` if it holds one.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from vecgame.arithmetic import Integers, popcount, scalar_overload, wrapping_mul
from vecgame.chance import fraction, scaled
from vecgame.checks import VecgameError
from vecgame.core import COUNTER, OWN, Row, jitable

# NEXT is the random number of the next draw, `fraction(COUNTER)`. It is computed one draw ahead, so
# that it is ready when the CPU has mispredicted the branch on whether to draw.
LOW, HIGH, LEFT, NEXT, AFTER_SHOE = range(OWN, OWN + 5)
ACE = 32
VALUES, NAMES = range(1, 11), ("A", *map(str, range(2, 11)))
RANK_VALUES = [min(rank, 10) for rank in range(1, 14)]  # from the ace to the king
CARD_BITS, CARD_MASK = 4, 0b1111  # any card fits in these bits

_LANES, _LANE_BITS = 5, 12
_LANE_MASK, _TOP_BIT = (1 << _LANE_BITS) - 1, 1 << (_LANE_BITS - 1)
_LAST_LANE_SHIFT = _LANE_BITS * (_LANES - 1)
_BIAS = _TOP_BIT - 1  # what a lane holds for a count of 0
TENS_LANE, NON_ACES_LANE, ALL_CARDS_LANE = 0, 3, 4  # the first is in LOW, and the others in HIGH


def card_value(card: int | str) -> int:
    """The value of a card as people write it: 2 to 10, T, J, Q, K, or for an ace A, 1 or 11."""
    faces = {str(value): value for value in range(1, 11)} | dict.fromkeys("TJQK", 10)
    value = (faces | {"A": 1, "11": 1}).get(str(card).strip().upper())
    if value is None:
        raise VecgameError(f"'{card}' is not a card; write 2 to 10, J, Q, K or A")
    return value


def _lanes(values: Iterable[int]) -> int:
    return sum(value << (_LANE_BITS * lane) for lane, value in enumerate(values))


_ONES = _lanes([1] * _LANES)
EMPTY = _BIAS * _ONES
_LOWEST_CARDS = (10, 9, 8, 7, 6), (5, 4, 3, 2, 1)  # the lowest card that each lane counts
_LOW_DECK, _HIGH_DECK = (_lanes(4 * (14 - card) for card in word) for word in _LOWEST_CARDS)
# Adding a card to these words sets the top bit of exactly the lanes that count that card.
_LOW_RAMP, _HIGH_RAMP = (_lanes(_TOP_BIT - card for card in word) for word in _LOWEST_CARDS)


def full_counts(decks: int) -> tuple[int, ...]:
    """The cards of each value in a new shoe, aces first; one deck's if it is infinite."""
    return tuple(max(decks, 1) * (16 if value == 10 else 4) for value in VALUES)


def packed_shoe(counts: Sequence[int]) -> tuple[int, int, int]:
    """LOW, HIGH and LEFT of the shoe that has these cards of each value."""
    low, high = (_lanes(sum(counts[card - 1 :]) for card in word) for word in _LOWEST_CARDS)
    return EMPTY + low, EMPTY + high, sum(counts)


@jitable
def full_shoe(decks: int) -> tuple[int, int, int]:
    """LOW, HIGH and LEFT of a new shoe. The infinite deck is one deck that never shrinks."""
    decks = max(decks, 1)
    return EMPTY + decks * _LOW_DECK, EMPTY + decks * _HIGH_DECK, 52 * decks


@jitable
def prepare_draw(s: Any) -> None:
    """Compute NEXT after COUNTER has changed, at one table or at a tensor of them."""
    s[NEXT] = fraction(s[COUNTER])


@jitable
def shuffle(decks: int, s: Any) -> None:
    """Fill a new shoe, at one table or at a tensor of them."""
    s[LOW], s[HIGH], s[LEFT] = full_shoe(decks)
    prepare_draw(s)


@jitable
def _top_bits(word: Integers) -> Integers:
    return (word >> (_LANE_BITS - 1)) & _ONES


def _lanes_marked(first: Integers, second: Integers) -> Integers:
    """How many lanes of two words hold 1, where all others hold 0."""
    sums = wrapping_mul(first + second, _ONES)  # this adds every lane into the last one
    return (sums >> _LAST_LANE_SHIFT) & CARD_MASK


@scalar_overload(_lanes_marked)
def _bits_of_both(first: int, second: int) -> Any:
    return popcount(first | (second << 1))


@jitable
def find(low: Integers, high: Integers, position: Integers) -> tuple[Integers, Integers, Integers]:
    """The card at `position` of the sorted shoe, and what dealing it takes from each word."""
    from_low, from_high = _top_bits(low - position * _ONES), _top_bits(high - position * _ONES)
    return _lanes_marked(from_low, from_high), from_low, from_high


@jitable
def lanes_of(card: Integers) -> tuple[Integers, Integers]:
    """What one `card` adds to each word."""
    return _top_bits(card * _ONES + _LOW_RAMP), _top_bits(card * _ONES + _HIGH_RAMP)


@jitable
def cumulative_count(word: Integers, lane: int) -> Integers:
    """How many cards one lane of LOW or HIGH counts."""
    return ((word >> (_LANE_BITS * lane)) & _LANE_MASK) - _BIAS


@jitable
def write_counts(low: Any, high: Any, out: Any, start: int) -> None:
    """Write the shoe's number of cards of each value, aces first, into `out` from `start` on."""
    higher = 0
    for lane in range(2 * _LANES):
        at_least: int = cumulative_count(low if lane < _LANES else high, lane % _LANES)
        out[start + 2 * _LANES - 1 - lane] = at_least - higher
        higher = at_least


def counts_in(low: Integers, high: Integers) -> list[Integers]:
    """The shoe's number of cards of each value, aces first."""
    write_counts(low, high, counts := [low] * len(VALUES), 0)
    return counts


def lane_weights(weights: Tensor) -> Tensor:
    """Weights `[..., value]`, aces first, in the form that `weighted_sum` takes."""
    return weights.diff(prepend=0 * weights[..., :1]).flip(-1).contiguous()


@jitable
def weighted_sum(low: int, high: int, weights: Row, row: int) -> int:
    """The sum over the cards of a shoe of their weights, given as one row of `lane_weights`."""
    result = 0
    for lane in range(_LANES):
        result += cumulative_count(low, lane) * weights[row, lane]
        result += cumulative_count(high, lane) * weights[row, _LANES + lane]
    return result


@jitable
def remove_at(decks: int, s: Any, position: Any) -> Any:
    """Return the card at `position` of the shoe, and remove it unless the deck is infinite."""
    card, from_low, from_high = find(s[LOW], s[HIGH], position)
    if decks:
        s[LOW] -= from_low
        s[HIGH] -= from_high
        s[LEFT] -= 1
    return card


@jitable
def take_one(decks: int, s: Row, position: int) -> int:
    """Deal the card at `position` of one table's shoe."""
    card: int = remove_at(decks, s, position)
    s[COUNTER] += 1
    prepare_draw(s)
    return card


@jitable
def draw_one(decks: int, s: Row) -> int:
    """Deal a random card at one table."""
    return take_one(decks, s, scaled(s[NEXT], s[LEFT]))


def take(decks: int, s: Tensor, position: Tensor, where: Tensor | int = 1) -> Tensor:
    """Deal the card at `position` of the shoes that `where` marks; the others get 0."""
    card, from_low, from_high = find(s[LOW], s[HIGH], position)
    s[COUNTER] += where
    prepare_draw(s)
    if decks:
        s[LOW] -= from_low * where
        s[HIGH] -= from_high * where
        s[LEFT] -= where * 1
    return card * where


def draw(decks: int, s: Tensor, where: Tensor | int = 1) -> Tensor:
    """Deal a random card at the tables that `where` marks; the others get 0."""
    return take(decks, s, scaled(s[NEXT], s[LEFT]), where)


@jitable
def add(hand: Integers, card: Integers) -> Integers:
    """The hand with one more card."""
    return (hand + card) | ((card == 1) * ACE)


@jitable
def two_cards(first: Integers, second: Integers) -> Integers:
    """The hand of two cards, or of one if `second` is 0."""
    return add(first | ((first == 1) * ACE), second)


@jitable
def softness(hand: Integers) -> Integers:
    """1 if an ace counts 11, else 0."""
    return ((hand >= ACE) & (hand <= ACE + 11)) * 1


@jitable
def total(hand: Integers) -> Integers:
    """The best total of a hand, which is above 21 for a bust."""
    with_aces_as_one = hand & (ACE - 1)
    return with_aces_as_one + 10 * softness(hand)


def require_in_shoe(given: Iterable[int | str], counts: Sequence[int]) -> None:
    """Refuse more cards of a value than a shoe with these `counts`, aces first, holds."""
    values = [*map(card_value, given)]
    for value, name, most in zip(VALUES, NAMES, counts, strict=True):
        if values.count(value) > most:
            raise VecgameError(
                f"that takes {values.count(value)} cards of {name}, but the shoe has {most}"
            )


def hand_of(held: Iterable[int | str]) -> int:
    """The hand of cards as people write them. A bust is any total above 21."""
    hand = 0
    for card in held:
        value = card_value(card)
        hand = add(hand, value) if total(hand) <= 21 else hand
    return hand
