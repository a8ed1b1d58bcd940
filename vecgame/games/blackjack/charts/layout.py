"""The rows, columns and cells of a strategy chart, and where an observation falls among them."""

from typing import TypeAlias

import torch
from torch import Tensor

from vecgame.games.blackjack.rules import FIELDS, BlackjackRules

Cells: TypeAlias = tuple[tuple[str, ...], ...]
"""One of `CODES` for each row and column."""

LETTERS = "SHDPR"  # of each action, by its number
CODES = ("S", "H", "P", "Ds", "Dh", "Rs", "Rh", "Rp", "Ph", "Ps", "Pd")

# These split in a game with `double_after_split`. In any other they are the plain cell given here.
WITHOUT_DOUBLING = {"Ph": "H", "Ps": "S", "Pd": "Dh"}

_LOWEST_HARD, _LOWEST_SOFT, _LOWEST_CARD = 4, 12, 2
HARD = tuple(f"hard {points}" for points in range(_LOWEST_HARD, 22))
SOFT = tuple(f"soft {points}" for points in range(_LOWEST_SOFT, 22))
UPCARDS = (*map(str, range(_LOWEST_CARD, 11)), "A")
PAIRS = tuple(f"pair {card}" for card in UPCARDS)
ROWS = HARD + SOFT + PAIRS
FIRST_PAIR = len(HARD + SOFT)
TOTALS = dict(zip(PAIRS, (*HARD[::2], "soft 12"), strict=True))  # the row of each pair's total

# Only 2,2 and A,A that may not split have these totals. They hit unless a chart lists the row.
UNLISTED = ("hard 4", "soft 12")

# The columns by `dealer_shows`. A face-up 21 leaves nothing to decide.
COLUMNS = {"upcard": UPCARDS, "total": HARD[:-1] + SOFT[:-1]}


def columns_of(game: BlackjackRules) -> tuple[str, ...]:
    """The columns of a chart for `game`."""
    return COLUMNS[game.dealer_shows]


def _field(observation: Tensor, name: str) -> Tensor:
    return observation[:, FIELDS.index(name)].long()


def total_row(observation: Tensor) -> Tensor:
    """The row of each hand's total."""
    points, soft = _field(observation, "total"), _field(observation, "soft")
    return points - _LOWEST_HARD + soft * (len(HARD) + _LOWEST_HARD - _LOWEST_SOFT)


def own_row(observation: Tensor) -> Tensor:
    """The row that each hand looks up first: a pair has its own."""
    points, soft, pair = (_field(observation, name) for name in ("total", "soft", "pair"))
    card = points // 2 + 5 * soft  # two aces are a soft 12, and their row is that of an 11
    return torch.where(pair == 1, card + (FIRST_PAIR - _LOWEST_CARD), total_row(observation))


def column(shown: Tensor, soft: Tensor, columns: tuple[str, ...]) -> Tensor:
    """The column for what the dealer shows. A face-up 21, which only stands, gets the last."""
    if columns == UPCARDS:
        position = shown.long() - _LOWEST_CARD
    else:
        first_soft = columns.index(SOFT[0])
        position = shown.long() - _LOWEST_HARD + soft * (first_soft + _LOWEST_HARD - _LOWEST_SOFT)
    return position.clamp(max=len(columns) - 1)


def shown(columns: tuple[str, ...]) -> Tensor:
    """The total that the dealer shows in each column, and whether it is soft."""
    if columns == UPCARDS:
        return torch.tensor([(points, points == 11) for points in range(_LOWEST_CARD, 12)])
    return torch.tensor([(int(name.split()[1]), name in SOFT) for name in columns])
