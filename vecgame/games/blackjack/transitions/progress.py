"""How far a round has come, in one word. Each card adds one entry of a transition table to it.

From its lowest bits up, the word holds the player's row of the table, the dealer's row, and what
the finished hands win against each way in which the dealer can end. A later hand thus needs to
know nothing about the earlier ones.

The dealer's rows come first in the table, and end with one for each outcome. The higher of the two
rows is the one that takes the next card. A player who is done gives way by moving to row 0, or ends
the round by moving to the last outcome, if the dealer's cards cannot change the result.
"""

from collections.abc import Iterable

from vecgame.arithmetic import Integers
from vecgame.core import jitable
from vecgame.games import cards

PLAYER_BITS, _DEALER_BITS, RESULT_BITS = 15, 6, 7
_RESULTS_SHIFT = PLAYER_BITS + _DEALER_BITS
NO_RESULT = (1 << (RESULT_BITS - 1)) - 1  # what the bits of a result hold for 0

DEALER_TOTALS = range(17, 23)  # the outcomes, of which the last stands for any bust
FIRST_PLAYER_ROW = 1 << _DEALER_BITS
_OUTCOME_BITS = 3  # the outcomes have a block of rows that agree in all higher bits
FIRST_OUTCOME = FIRST_PLAYER_ROW - (1 << _OUTCOME_BITS)
# The rows of a player who is done.
DEALERS_TURN, DEALER_NOT_NEEDED = 0, FIRST_OUTCOME + len(DEALER_TOTALS) - 1
LAST_ROW = (1 << PLAYER_BITS) - 1
ROW_LENGTH = len(cards.VALUES)
_ANY_SHIFT = 63

# Results count half bets. This one stands for a natural's pay, which may be any fraction.
NATURAL_WON = NO_RESULT + 1


def with_results(results: Iterable[Integers]) -> Integers | int:
    """What adds these results, one for each of DEALER_TOTALS, to a word."""
    return sum(each * (1 << (_RESULTS_SHIFT + RESULT_BITS * n)) for n, each in enumerate(results))


def with_dealer_row(row: Integers) -> Integers:
    """What moves the dealer so many rows on."""
    return row * (1 << PLAYER_BITS)


BEFORE_THE_DEAL = FIRST_PLAYER_ROW + with_results([NO_RESULT] * len(DEALER_TOTALS))


@jitable
def player_row(progress: Integers) -> Integers:
    return progress & ((1 << PLAYER_BITS) - 1)


@jitable
def dealer_row(progress: Integers) -> Integers:
    return (progress >> PLAYER_BITS) & ((1 << _DEALER_BITS) - 1)


@jitable
def is_outcome(row: Integers) -> Integers:
    """Whether a round that has come to this row is over."""
    return (row >> _OUTCOME_BITS) == (FIRST_OUTCOME >> _OUTCOME_BITS)


@jitable
def result_bits(progress: Integers, outcome_row: Integers) -> Integers:
    """What a finished round won, in half bets or as NATURAL_WON, plus NO_RESULT."""
    shift = _RESULTS_SHIFT + RESULT_BITS * (outcome_row - FIRST_OUTCOME)
    shift = shift & _ANY_SHIFT  # so that an unfinished round gives some number too
    return (progress >> shift) & ((1 << RESULT_BITS) - 1)
