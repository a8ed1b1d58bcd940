"""What is recorded of each decision, and where the decisions of each game go in a batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.models.networks.ensemble import flat_rows


class Steps(NamedTuple):
    """A row for each decision."""

    game: Tensor  # its place among the dealt games
    observation: Tensor
    legal: Tensor
    seat: Tensor
    action: Tensor
    probability: Tensor
    words: Tensor  # `[row, word]` before the action, if they are kept
    counters: Tensor

    def take(self, rows: Tensor) -> "Steps":
        return Steps(*(column.index_select(0, rows) for column in self))


class Layout:
    """Puts each run's decisions game by game into so many `rows`, or into as many as they need.

    `lengths[run, game]` counts them. A game is left out whole if it has not `ended`, or does
    not fit, and the update is then made again. A fixed number of rows needs no host read.
    """

    def __init__(self, lengths: Tensor, ended: Tensor, rows: int | None) -> None:
        lengths = lengths * ended
        ends = lengths.cumsum(1)
        rows = rows or max(int(ends.max()), 1)
        self.is_kept = ended & (ends <= rows)  # [run, game]
        self.lacks_rows = (ends[:, -1] > rows).any()
        self.starts = flat_rows(ends - lengths, rows)  # [game]: the row of its first decision
        self.size = len(lengths) * rows

        row, count = torch.arange(rows, device=ends.device), (lengths * self.is_kept).sum(1)
        self.mask = (row < count[:, None]).flatten()
        self.shown = flat_rows(row % count[:, None].clamp(min=1), rows)  # padding repeats real rows
