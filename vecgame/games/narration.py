"""What the narrators of blackjack and twenty-one share."""

from collections.abc import Callable

from vecgame.core import COUNTER
from vecgame.games import cards


def cards_between(
    before: list[int], after: list[int], draw: Callable[[list[int]], int]
) -> list[int]:
    """The cards dealt on the way from `before` to `after`, by drawing them again."""
    s = before.copy()
    return [draw(s) for _ in range(after[COUNTER] - before[COUNTER])]


def total(held: list[int]) -> int:
    """The best total of some cards, of which only the last may bust."""
    return cards.total(sum(held) + cards.ACE * (1 in held))


def spelled(held: list[int]) -> str:
    """Cards and their total, as in `[A] [7]  soft 18`."""
    hand = cards.hand_of(held)
    kind = "bust, " if cards.total(hand) > 21 else "soft " if cards.softness(hand) else ""
    faces = " ".join("[A]" if card == 1 else f"[{card}]" for card in held)
    return f"{faces}  {kind}{cards.total(hand)}"
