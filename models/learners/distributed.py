"""What the ranks of `torchrun` share while they learn. A single process shares with nobody."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from vecgame.checks import VecgameError


@dataclass(frozen=True)
class Rank:
    """This process among `count`."""

    number: int = 0
    count: int = 1

    def share(self, items: int) -> slice:
        """This rank's part of so many items. The parts differ by one item at most."""
        return slice(items * self.number // self.count, items * (self.number + 1) // self.count)

    def require_share(self, key: str, items: int) -> None:
        """Refuse a setting that would leave a rank with nothing."""
        if items < self.count:
            raise VecgameError(f"learner.{key} is too small to be shared by {self.count} ranks")

    def sum(self, tensor: Tensor) -> Tensor:
        """Add every rank's tensor to this one, in place."""
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def offset_and_total(self, amount: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the earlier ranks' amounts, and that of all."""
        if self.count == 1:
            return torch.zeros_like(amount), amount
        amounts = amount.new_zeros((self.count, *amount.shape))
        amounts[self.number] = amount
        self.sum(amounts)
        return amounts[: self.number].sum(0), amounts.sum(0)

    def gather(self, rows: Tensor) -> Tensor:
        """The rows of all ranks, each padded with zeros to the length of the longest."""
        if self.count == 1:
            return rows
        longest = torch.tensor(len(rows))  # on the CPU, so that no GPU is waited for
        dist.all_reduce(longest, dist.ReduceOp.MAX)
        parts = rows.new_zeros((self.count, int(longest), *rows.shape[1:]))
        parts[self.number, : len(rows)] = rows
        self.sum(parts.view(torch.uint8))  # as bytes, since NCCL has no 16-bit integers
        return parts.flatten(0, 1)
