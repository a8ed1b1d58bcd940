"""Writes the decisions of Kuhn and Leduc poker as people do: `K`, `Q`, `crc/r`."""

from typing import NamedTuple

from vecgame.games.small_poker.rules import SmallPokerRules

CARDS, LETTERS = "JQK", "fcr"  # by rank, and by action


class Decision(NamedTuple):
    """What a seat knows at its turn."""

    card: str
    board: str  # empty until it is dealt
    history: str  # a letter for each action so far, with `/` after the first round


def decisions(game: SmallPokerRules) -> list[Decision]:
    """The decision for each row of `game.observations()`."""
    return [_decision(*row[1:]) for row in game.observations()[0].tolist()]


def _decision(card: int, checked: int, raises: int, board: int = 0, *first_round: int) -> Decision:
    history = _betting(checked, raises)
    if not board:
        return Decision(CARDS[card], "", history)
    return Decision(CARDS[card], CARDS[board - 1], f"{_betting(*first_round)}c/{history}")


def _betting(checked: int, raises: int) -> str:
    return "c" * checked + "r" * raises
