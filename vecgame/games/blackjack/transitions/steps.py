"""What one card does to a shoe that is played from a transition table.

Nothing here branches, so the words `s` may be integers, a CPU's vectors or tensors.
"""

from typing import Any, NamedTuple

from vecgame.arithmetic import unless
from vecgame.chance import STRIDE, fraction_of, generator_state, next_state, scaled
from vecgame.core import jitable
from vecgame.games import cards
from vecgame.games.blackjack.kernel import Constants, discards
from vecgame.games.blackjack.transitions import progress as p
from vecgame.games.blackjack.transitions import takings

(
    SHOE,  # its number
    CHANCE,  # the generator's state, which is quicker to move on than a counter is to read
    LOW,
    HIGH,
    LEFT,
    PROGRESS,
    ROW,  # of the table, as PROGRESS has it
    TAKINGS,
    LOW_AT_DEAL,  # these three are used only if the shoe may run out
    HIGH_AT_DEAL,
    HAS_RUN_OUT,
    WORDS,
) = range(12)

# Masking with these changes no number, but lets the compiler use narrower instructions.
_MOST_CARDS, _LAST_PLACE = (1 << 10) - 1, (1 << 20) - 1


class ShoeKind(NamedTuple):
    """The rules that a kernel has compiled in. All others are in the table or in `Constants`."""

    shrinks: int
    may_run_out: int


def kind_of(r: Constants) -> ShoeKind:
    return ShoeKind(int(r.decks > 0), r.may_run_out)


@jitable
def open_shoe(r: Constants, s: Any, first_counter: int, shoe: Any, where: Any) -> None:
    """Shuffle the shoe of this number, between two rounds. `first_counter` is that of shoe 0."""
    s[SHOE] = unless(s[SHOE], shoe, where)
    s[CHANCE] = unless(s[CHANCE], generator_state(first_counter + s[SHOE] * STRIDE), where)
    s[LOW] = unless(s[LOW], r.full_low, where)
    s[HIGH] = unless(s[HIGH], r.full_high, where)
    s[LEFT] = unless(s[LEFT], r.full_size, where)
    s[TAKINGS] = unless(s[TAKINGS], 0, where)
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
    """Deal a card as the game does."""
    if kind.may_run_out:
        _refill(r, s)
    position = scaled(fraction_of(s[CHANCE]), s[LEFT] & _MOST_CARDS)
    card, from_low, from_high = cards.find(s[LOW], s[HIGH], position & _MOST_CARDS)
    s[CHANCE] = next_state(s[CHANCE])
    if kind.shrinks:
        s[LOW] -= from_low
        s[HIGH] -= from_high
        s[LEFT] -= 1
    return card


@jitable
def place_of_card(s: Any, card: Any) -> Any:
    """Where the table has the entry for the round's next card."""
    return (s[ROW] * p.ROW_LENGTH + card) & _LAST_PLACE


@jitable
def follow(s: Any, entry: Any) -> Any:
    """Add the table's entry to the round, and return whether that ends it."""
    s[PROGRESS] += entry
    player, dealer = p.player_row(s[PROGRESS]), p.dealer_row(s[PROGRESS])
    s[ROW] = unless(player, dealer, dealer > player)
    return p.is_outcome(s[ROW])


@jitable
def play_card(kind: ShoeKind, r: Constants, s: Any, table: Any) -> Any:
    """Deal a card to a player who is asked no questions, and return whether the round is over."""
    return follow(s, table[place_of_card(s, draw(kind, r, s))])


@jitable
def end_round(s: Any, where: Any) -> Any:
    """Count the finished round, and return its takings."""
    won = takings.of_round(p.result_bits(s[PROGRESS], s[ROW])) * where
    s[TAKINGS] += won
    open_round(s, where)
    return won


@jitable
def is_past_cut(kind: ShoeKind, r: Constants, s: Any) -> Any:
    left = unless(s[LEFT], 0, s[HAS_RUN_OUT]) if kind.may_run_out else s[LEFT]
    return left <= r.full_size - r.cut_card
