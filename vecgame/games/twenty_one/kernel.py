"""Twenty-one for one table, in plain control flow. `rules` is its twin on tensors.

A seat's hand is kept as a five-bit code: 0 for a bust, a hard total, or a soft total plus 10. The
codes of all seats, side by side, are also the index into a policy's table.
"""

from typing import NamedTuple

from vecgame.chance import Integers, fraction
from vecgame.core import COUNTER, LEGAL, SEAT, Row, jitable
from vecgame.games import cards
from vecgame.games.cards import ACE, AFTER_SHOE

HOLD, HIT = range(2)
SHARE, WIN, RANK = range(3)
CODES, WORDS = range(AFTER_SHOE, AFTER_SHOE + 2)
SEATS = 6
POT = 60  # divides among any number of winners
FIRST_HAND_FIELD = 5


class Constants(NamedTuple):
    """The rules as integers."""

    decks: int
    players: int
    payoff: int


@jitable
def encode(hand: Integers) -> Integers:
    """A hand's code."""
    points = cards.total(hand)
    return (points + 10 * cards.softness(hand)) * (points <= 21)


@jitable
def after_hit(code: Integers, card: Integers) -> Integers:
    """The code once `card` is added."""
    return encode(cards.add(code + (code > 21) * (ACE - 20), card))


@jitable
def total(code: Integers) -> Integers:
    """A code's total, which is also the code of that hand once it is finished."""
    return code - (code > 21) * 10


@jitable
def rank_points(higher: Integers) -> Integers:
    """10, 7, 4 or 0, given how many different totals are higher."""
    return (10 - 3 * higher) * (higher < 3)


@jitable
def _code(s: Row, seat: int) -> int:
    code: int = s[CODES] >> 5 * seat & 31
    return code


@jitable
def shuffle(r: Constants, s: Row) -> None:
    cards.shuffle(r.decks, s)


@jitable
def deal(r: Constants, s: Row) -> None:
    for seat in range(r.players):
        first = cards.draw_one(r.decks, s)
        s[CODES] |= encode(cards.two_cards(first, cards.draw_one(r.decks, s))) << 5 * seat
    s[LEGAL] = 1 << HOLD | 1 << HIT


@jitable
def step(r: Constants, s: Row, action: int) -> None:
    before = _code(s, s[SEAT])
    after = after_hit(before, cards.draw_one(r.decks, s)) if action == HIT else total(before)
    s[CODES] ^= (before ^ after) << 5 * s[SEAT]
    if action == HOLD or after == 0:
        if s[SEAT] == r.players - 1:
            s[LEGAL] = 0
        else:
            s[SEAT] += 1


@jitable
def settle(r: Constants, s: Row) -> None:
    pass


@jitable
def _best(s: Row, seats: int) -> tuple[int, int]:
    """The best total among the first `seats` seats, and how many have it."""
    best = ties = 0
    for seat in range(seats):
        points = _code(s, seat)
        ties = ties * (points <= best) + (points >= best)
        best = max(best, points)
    return best, ties * (best > 0)


@jitable
def payoff(r: Constants, s: Row, seat: int) -> int:
    mine = _code(s, seat)
    if r.payoff == RANK:
        seen = higher = 0
        for other in range(r.players):
            points = _code(s, other)
            higher += (points > mine) & (seen >> points & 1 == 0)
            seen |= 1 << points
        return rank_points(higher) * (mine > 0)
    best, ties = _best(s, r.players)
    # 60, 30, 20, 15, 12 and 10, a byte each: a lookup is quicker than a division.
    prize = 0x0A0C0F141E3C00 >> 8 * ties & 255 if r.payoff == SHARE else min(ties, 1)
    return prize * (mine == best)


@jitable
def observe(r: Constants, s: Row, out: Row) -> None:
    mine = _code(s, s[SEAT])
    out[0], out[1], out[2] = s[SEAT], total(mine), mine > 21
    out[3], out[4] = _best(s, s[SEAT])
    for seat in range(r.players):
        out[FIRST_HAND_FIELD + seat] = total(_code(s, seat))
        out[FIRST_HAND_FIELD + r.players + seat] = _code(s, seat) > 21


@jitable
def index(r: Constants, s: Row) -> int:
    key: int = s[SEAT] << 5 * r.players | s[CODES]
    return key


@jitable
def redraw(r: Constants, s: Row) -> None:
    s[cards.NEXT] = fraction(s[COUNTER])
