"""What one card does to a shoe that is played from a transition table.

Nothing here branches, so the words `s` may be integers, a CPU's vectors or tensors.
"""

from typing import Any, NamedTuple

from vecgame.chance import STRIDE, fraction_of, generator_state, next_state, scaled
from vecgame.core import jitable
from vecgame.games import cards
from vecgame.games.blackjack.kernel import Constants, discards
from vecgame.games.blackjack.transitions import progress as p
from vecgame.games.packing import unless

(
    SHOE,  # its number
    CHANCE,  # the generator's state, which is quicker to move on than a counter is to read
    LOW,
    HIGH,
    LEFT,
    PROGRESS,
    ROW,  # of the table, as PROGRESS has it
    GAMES,  # this word and the next two count the shoe's rounds
    PAYOFF,
    ROUNDS_WON,
    LOW_AT_DEAL,  # these three are used only if the shoe may run out
    HIGH_AT_DEAL,
    HAS_RUN_OUT,
    WORDS,
) = range(14)

_MOST_CARDS = 1023  # masking with this changes no count, but allows a narrower multiplication


class ShoeKind(NamedTuple):
    """The rules that a kernel has compiled in. All others are in the table or in `Constants`."""

    shrinks: bool
    may_run_out: bool


@jitable
def open_shoe(r: Constants, s: Any, first_counter: int, shoe: Any, where: Any) -> None:
    """Shuffle the shoe of this number, between two rounds. `first_counter` is that of shoe 0."""
    s[SHOE] = unless(s[SHOE], shoe, where)
    s[CHANCE] = unless(s[CHANCE], generator_state(first_counter + shoe * STRIDE), where)
    s[LOW] = unless(s[LOW], r.full_low, where)
    s[HIGH] = unless(s[HIGH], r.full_high, where)
    s[LEFT] = unless(s[LEFT], r.full_size, where)
    s[GAMES] = unless(s[GAMES], 0, where)
    s[PAYOFF] = unless(s[PAYOFF], 0, where)
    s[ROUNDS_WON] = unless(s[ROUNDS_WON], 0, where)
    s[HAS_RUN_OUT] = unless(s[HAS_RUN_OUT], 0, where)


@jitable
def open_round(s: Any, where: Any) -> None:
    s[PROGRESS] = unless(s[PROGRESS], p.BEFORE_THE_DEAL, where)
    s[ROW] = unless(s[ROW], p.FIRST_PLAYER_ROW, where)


@jitable
def _refill(r: Constants, s: Any) -> None:
    """Replace a shoe that has run out by its discards."""
    is_dealing, is_empty = s[ROW] == p.FIRST_PLAYER_ROW, s[LEFT] == 0
    s[LOW_AT_DEAL] = unless(s[LOW_AT_DEAL], s[LOW], is_dealing)
    s[HIGH_AT_DEAL] = unless(s[HIGH_AT_DEAL], s[HIGH], is_dealing)
    low, high, left = discards(r, s[LOW_AT_DEAL], s[HIGH_AT_DEAL])
    s[LOW], s[HIGH] = unless(s[LOW], low, is_empty), unless(s[HIGH], high, is_empty)
    s[LEFT] = unless(s[LEFT], left, is_empty)
    s[HAS_RUN_OUT] += is_empty


@jitable
def draw(kind: ShoeKind, r: Constants, s: Any) -> Any:
    """Deal a card as the game does, and return its place in the table."""
    if kind.may_run_out:
        _refill(r, s)
    position = scaled(fraction_of(s[CHANCE]), s[LEFT] & _MOST_CARDS)
    card, from_low, from_high = cards.find(s[LOW], s[HIGH], position & _MOST_CARDS)
    s[CHANCE] = next_state(s[CHANCE])
    if kind.shrinks:
        s[LOW] -= from_low
        s[HIGH] -= from_high
        s[LEFT] -= 1
    return s[ROW] * p.ROW_LENGTH + card


@jitable
def follow(s: Any, entry: Any) -> Any:
    """Add the table's entry to the round, and return whether that ends it."""
    s[PROGRESS] += entry
    player, dealer = p.player_row(s[PROGRESS]), p.dealer_row(s[PROGRESS])
    s[ROW] = unless(player, dealer, dealer > player)
    return p.is_outcome(s[ROW])


@jitable
def end_round(r: Constants, s: Any, where: Any) -> Any:
    """Count the finished round, and return its payoff."""
    result = p.result(s[PROGRESS], s[ROW]) * where
    payoff = p.payoff(r, result)
    s[GAMES] += where
    s[PAYOFF] += payoff
    s[ROUNDS_WON] += result > 0
    open_round(s, where)
    return payoff


@jitable
def is_past_cut(kind: ShoeKind, r: Constants, s: Any) -> Any:
    left = unless(s[LEFT], 0, s[HAS_RUN_OUT]) if kind.may_run_out else s[LEFT]
    return left <= r.full_size - r.cut_card
