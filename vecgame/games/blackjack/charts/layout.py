"""The rows, columns and cells of a strategy chart, and where an observation falls among them."""

from typing import TypeAlias

import torch
from torch import Tensor

from vecgame.games.blackjack.rules import BlackjackRules

Cells: TypeAlias = tuple[tuple[str, ...], ...]
"""One of `CODES` for each row and column."""

CODES = ("S", "H", "P", "Ds", "Dh", "Rs", "Rh", "Rp")

HARD = tuple(f"hard {points}" for points in range(4, 22))
SOFT = tuple(f"soft {points}" for points in range(12, 22))
UPCARDS = (*map(str, range(2, 11)), "A")
PAIRS = tuple(f"pair {card}" for card in UPCARDS)
ROWS = HARD + SOFT + PAIRS
FIRST_PAIR = len(HARD + SOFT)

# Only 2,2 and A,A that may not split get here. They hit unless a chart has these rows.
UNLISTED = ("hard 4", "soft 12")

# The columns by `dealer_shows`. A face-up 21 leaves nothing to decide.
COLUMNS = {"upcard": UPCARDS, "total": HARD[:-1] + SOFT[:-1]}


def columns_of(game: BlackjackRules) -> tuple[str, ...]:
    """The columns of a chart for `game`."""
    return COLUMNS[game.dealer_shows]


def total_row(observation: Tensor) -> Tensor:
    """The row of each hand's total."""
    points, soft = observation[:, 0].long(), observation[:, 1].long()
    return points - 4 + 10 * soft


def own_row(observation: Tensor) -> Tensor:
    """The row that each hand looks up first: a pair has its own."""
    points, soft, pair = observation[:, :3].long().unbind(1)
    return torch.where(pair == 1, FIRST_PAIR + points // 2 - 2 + 5 * soft, total_row(observation))


def column(shown: Tensor, soft: Tensor, columns: tuple[str, ...]) -> Tensor:
    """The column for what the dealer shows. A face-up 21, which only stands, gets the last."""
    position = shown.long() - 2 if columns == UPCARDS else shown.long() - 4 + 9 * soft
    return position.clamp(max=len(columns) - 1)


def shown(columns: tuple[str, ...]) -> Tensor:
    """The total that the dealer shows in each column, and whether it is soft."""
    if columns == UPCARDS:
        return torch.tensor([(points, points == 11) for points in range(2, 12)])
    return torch.tensor([(int(name.split()[1]), name in SOFT) for name in columns])
