"""How far a round has come, in one word. Each card adds one entry of a transition table to it.

From its lowest bits up, the word holds the player's row of the table, the dealer's row, and what
the finished hands win against each way in which the dealer can end. A later hand thus needs to
know nothing about the earlier ones.

The dealer's rows come first in the table, and end with one for each outcome. The higher of the two
rows is the one that takes the next card. A player who is done gives way by moving to row 0, or ends
the round by moving to the last outcome, if the dealer's cards cannot change the result.
"""

from collections.abc import Iterable

from vecgame.chance import Integers
from vecgame.core import jitable
from vecgame.games import cards
from vecgame.games.blackjack.kernel import Constants

PLAYER_BITS, _DEALER_BITS, _RESULT_BITS = 15, 6, 7
_RESULTS_SHIFT = PLAYER_BITS + _DEALER_BITS
_NO_RESULT = 1 << (_RESULT_BITS - 1)  # what the bits of a result hold for 0

DEALER_TOTALS = range(17, 23)  # the outcomes, of which the last stands for any bust
FIRST_PLAYER_ROW = 1 << _DEALER_BITS
FIRST_OUTCOME = FIRST_PLAYER_ROW - len(DEALER_TOTALS)
DEALERS_TURN, DEALER_NOT_NEEDED = 0, FIRST_PLAYER_ROW - 1  # the rows of a player who is done
ROW_LENGTH = len(cards.VALUES)
_ANY_SHIFT = 63

# Results count half bets. This one stands for a natural's pay, which may be any fraction.
NATURAL_WON = _NO_RESULT - 1


def with_results(results: Iterable[Integers]) -> Integers | int:
    """What adds these results, one for each of DEALER_TOTALS, to a word."""
    return sum(each * (1 << (_RESULTS_SHIFT + _RESULT_BITS * n)) for n, each in enumerate(results))


def with_dealer_row(row: Integers) -> Integers:
    """What moves the dealer so many rows on."""
    return row * (1 << PLAYER_BITS)


BEFORE_THE_DEAL = FIRST_PLAYER_ROW + with_results([_NO_RESULT] * len(DEALER_TOTALS))


@jitable
def player_row(progress: Integers) -> Integers:
    return progress & ((1 << PLAYER_BITS) - 1)


@jitable
def dealer_row(progress: Integers) -> Integers:
    return (progress >> PLAYER_BITS) & ((1 << _DEALER_BITS) - 1)


@jitable
def is_outcome(row: Integers) -> Integers:
    """Whether a round that has come to this row is over."""
    return (row >= FIRST_OUTCOME) & (row < FIRST_PLAYER_ROW)


@jitable
def result(progress: Integers, outcome_row: Integers) -> Integers:
    """What a finished round won, in half bets, or NATURAL_WON."""
    shift = _RESULTS_SHIFT + _RESULT_BITS * (outcome_row - FIRST_OUTCOME)
    shift = shift & _ANY_SHIFT  # so that an unfinished round gives some number too
    return ((progress >> shift) & ((1 << _RESULT_BITS) - 1)) - _NO_RESULT


@jitable
def payoff(r: Constants, result: Integers) -> Integers:
    """The game's own payoff for a `result`."""
    half_bet = r.bet >> 1
    return result * half_bet + (result == NATURAL_WON) * (r.natural_pays - NATURAL_WON * half_bet)
