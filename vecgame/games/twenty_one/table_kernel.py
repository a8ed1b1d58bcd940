"""The kernel of a subclass that overrides `score`: it looks its payoffs up in a table."""

from typing import Any, NamedTuple

from vecgame.core import Row, jitable
from vecgame.games.twenty_one.kernel import (
    CODES,
    SEATS,
    WORDS,
    code_of,
    deal,
    index,
    observe,
    redraw,
    settle,
    shuffle,
    step,
)

__all__ = ["SEATS", "WORDS", "deal", "index", "observe", "redraw", "settle", "shuffle", "step"]

_LOWEST_TOTAL = 4
_TOTALS = 1 + len(range(_LOWEST_TOTAL, 22))  # with a bust


class Constants(NamedTuple):
    """The rules as integers, and the rules' `payoff_table`."""

    decks: int
    players: int
    payoffs: Any


@jitable
def _place(total: int) -> int:
    """Of a total among those that a finished hand can have, of which a bust is the first."""
    return max(total - _LOWEST_TOTAL + 1, 0)


@jitable
def payoff(r: Constants, s: Row, seat: int) -> int:
    row = 0
    for other in range(r.players):
        row = row * _TOTALS + _place(code_of(s[CODES], other))
    found: int = r.payoffs[row, seat]
    return found
