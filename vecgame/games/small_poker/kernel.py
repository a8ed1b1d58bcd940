"""Kuhn and Leduc poker for one table, for Numba to compile. `rules` is the same game on tensors.

A round's betting is stored as two numbers: whether the first seat began with a check, and how many
raises followed. Any other call ends the round. Flop hold'em shares this betting. There the small
blind's call counts as a check, and the big blind as the first round's first bet.
"""

from typing import Any, NamedTuple

from vecgame.arithmetic import Integers
from vecgame.chance import small_below
from vecgame.core import COUNTER, LEGAL, OWN, SEAT, Row, do_nothing, jitable
from vecgame.games.packing import legal_if

FOLD, CALL, RAISE = range(3)
RANKS, SEATS, ANTE = 3, 2, 1

(
    CARD_0,  # a card is a number below the size of the deck, and its rank is that modulo RANKS
    CARD_1,
    BOARD,  # drawn at the deal, and shown in the second round
    ROUND,
    CHECKED,  # of this round
    RAISES,
    FIRST_CHECKED,  # of the first round, once it is over
    FIRST_RAISES,
    STAKE,  # what both seats have put in; a raise that is not yet called comes on top
    FOLDED,  # 1 if the seat in SEAT has folded
    WORDS,
) = range(OWN, OWN + 11)

shuffle = settle = do_nothing


class Constants(NamedTuple):
    """The rules as integers."""

    deck: int
    rounds: int
    first_raise: int
    most_raises: int  # in the first round
    second_raise: int = 0
    has_blinds: int = 0  # in the place of antes; seat 1 then begins the second round


@jitable
def rank(card: int) -> int:
    """0 for a jack, 1 for a queen and 2 for a king. A deck holds each at most twice."""
    return card - RANKS * (card >= RANKS)


@jitable
def raise_size(r: Any, round_number: Integers) -> Integers:
    size: Integers = r.first_raise + (r.second_raise - r.first_raise) * round_number
    return size


@jitable
def _faces_blind(r: Any, s: Any) -> Any:
    """Whether the small blind has yet to match the big one."""
    return (s[ROUND] + s[CHECKED] + s[RAISES] == 0) * r.has_blinds


@jitable
def owed(r: Any, s: Any) -> Any:
    """What a call costs."""
    return (s[RAISES] > 0) * raise_size(r, s[ROUND]) + _faces_blind(r, s) * (s[STAKE] >> 1)


@jitable
def legal(r: Any, s: Any) -> Any:
    may_raise = s[RAISES] < r.most_raises + r.has_blinds * s[ROUND]
    return legal_if(FOLD, owed(r, s) > 0) | legal_if(CALL, True) | legal_if(RAISE, may_raise)


@jitable
def open_betting(r: Any, s: Any, stake: int) -> None:
    s[STAKE] = stake
    s[LEGAL] = legal(r, s)


@jitable
def lost_by_folding(r: Any, s: Any) -> Any:
    return s[STAKE] - _faces_blind(r, s) * (s[STAKE] >> 1)


@jitable
def _draw(r: Constants, s: Row, gone: int) -> int:
    """A place among the cards that are left, after so many are `gone`."""
    s[COUNTER] += 1
    place: int = small_below(s[COUNTER] - 1, r.deck - gone)
    return place


@jitable
def _deal_around(r: Constants, s: Row, first: int) -> tuple[int, int]:
    """Two more cards, from the deck without `first`."""
    second = _draw(r, s, 1)
    second += second >= first
    return second, _card_besides(r, s, first, second)


@jitable
def _card_besides(r: Constants, s: Row, one: int, other: int) -> int:
    card = _draw(r, s, 2)
    card += card >= min(one, other)
    return card + (card >= max(one, other))


@jitable
def deal(r: Constants, s: Row) -> None:
    s[CARD_0] = _draw(r, s, 0)
    s[CARD_1], s[BOARD] = _deal_around(r, s, s[CARD_0])
    open_betting(r, s, ANTE)


@jitable
def step(r: Any, s: Row, action: int) -> None:
    if action == FOLD:
        s[FOLDED], s[LEGAL] = 1, 0
        return
    if s[RAISES]:  # both a call and a raise first match the last raise
        s[STAKE] += raise_size(r, s[ROUND])
    if action == RAISE:
        s[RAISES] += 1
        s[SEAT] = 1 - s[SEAT]
    elif s[RAISES] == 0 and not s[CHECKED]:
        s[CHECKED], s[SEAT] = 1, 1 - s[SEAT]
    elif s[ROUND] + 1 < r.rounds:
        s[FIRST_CHECKED], s[FIRST_RAISES] = s[CHECKED], s[RAISES]
        s[ROUND], s[CHECKED], s[RAISES], s[SEAT] = 1, 0, 0, r.has_blinds
    else:
        s[LEGAL] = 0
        return
    s[LEGAL] = legal(r, s)


@jitable
def _strength(r: Constants, s: Row, card: int) -> int:
    is_pair = r.rounds > 1 and rank(card) == rank(s[BOARD])
    return RANKS if is_pair else rank(card)


@jitable
def winnings(r: Any, s: Row, lead: int, seat: int) -> int:
    """Of a finished game, in which a positive `lead` means that seat 0 has the better hand."""
    if s[FOLDED]:
        lost: int = lost_by_folding(r, s)
        return -lost if seat == s[SEAT] else lost
    won: int = s[STAKE] if lead > 0 else -s[STAKE] if lead < 0 else 0
    return won if seat == 0 else -won


@jitable
def payoff(r: Constants, s: Row, seat: int) -> int:
    return winnings(r, s, _strength(r, s, s[CARD_0]) - _strength(r, s, s[CARD_1]), seat)


@jitable
def _seen(s: Row) -> tuple[int, int]:
    """The rank of the seat's card; and that of the board plus 1, or 0 while it is hidden."""
    return rank(s[CARD_1] if s[SEAT] else s[CARD_0]), (rank(s[BOARD]) + 1) * s[ROUND]


@jitable
def observe(r: Constants, s: Row, out: Row) -> None:
    card, board = _seen(s)
    out[0], out[1], out[2], out[3] = s[SEAT], card, s[CHECKED], s[RAISES]
    if r.rounds > 1:
        out[4], out[5], out[6] = board, s[FIRST_CHECKED], s[FIRST_RAISES]


@jitable
def index(r: Constants, s: Row) -> int:
    card, board = _seen(s)
    first_round = (s[FIRST_RAISES] * 2 + s[FIRST_CHECKED]) * (RANKS + 1) + board
    betting = (first_round * (r.most_raises + 1) + s[RAISES]) * 2 + s[CHECKED]
    place: int = (betting * RANKS + card) * SEATS + s[SEAT]
    return place


@jitable
def redraw(r: Constants, s: Row) -> None:
    mine = s[CARD_1] if s[SEAT] else s[CARD_0]
    if s[ROUND]:
        other = _card_besides(r, s, mine, s[BOARD])
        s[COUNTER] += 1  # as many draws as in the first round
    else:
        other, s[BOARD] = _deal_around(r, s, mine)
    s[CARD_0], s[CARD_1] = (other, mine) if s[SEAT] else (mine, other)
