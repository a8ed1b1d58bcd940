"""The rounds of one shoe, added up in one word, which takes fewer instructions than three would.

From its lowest bits up, it has the sum of the results' bits, and then counts of the rounds won, the
naturals paid and all rounds.
"""

from vecgame.arithmetic import Integers
from vecgame.core import jitable
from vecgame.games.blackjack.kernel import Constants
from vecgame.games.blackjack.transitions.progress import NATURAL_WON, NO_RESULT, RESULT_BITS

_COUNT_BITS = 7  # a shoe has at most 104 rounds
_SUM_BITS = RESULT_BITS + _COUNT_BITS
_WINS, _NATURALS, _ROUNDS = (_SUM_BITS + _COUNT_BITS * part for part in range(3))
_LARGEST_PAY = (1 << 15) - 1  # masking with it changes nothing, but narrows a multiplication


@jitable
def _win_at(result_bits: Integers, place: int) -> Integers:
    """1 at this place if the round was won, which is when the top bit of its result is set."""
    return (result_bits & (1 << (RESULT_BITS - 1))) * (1 << (place - RESULT_BITS + 1))


@jitable
def _natural_at(result_bits: Integers, place: int) -> Integers:
    """1 at this place for NATURAL_WON, the only result whose bits overflow if 1 is added."""
    return ((result_bits + 1) & (1 << RESULT_BITS)) * (1 << (place - RESULT_BITS))


@jitable
def of_round(result_bits: Integers) -> Integers:
    counts = _win_at(result_bits, _WINS) + _natural_at(result_bits, _NATURALS) + (1 << _ROUNDS)
    return result_bits + counts


@jitable
def _count(takings: Integers, place: int) -> Integers:
    return (takings >> place) & ((1 << _COUNT_BITS) - 1)


@jitable
def totals(r: Constants, takings: Integers) -> tuple[Integers, Integers, Integers]:
    """The rounds, their payoff in the game's own units, and how many were won."""
    rounds, naturals = _count(takings, _ROUNDS), _count(takings, _NATURALS)
    half_bets = (takings & ((1 << _SUM_BITS) - 1)) - NO_RESULT * rounds - NATURAL_WON * naturals
    half_bet, natural_pays = (r.bet & _LARGEST_PAY) >> 1, r.natural_pays & _LARGEST_PAY
    return rounds, half_bets * half_bet + naturals * natural_pays, _count(takings, _WINS)
