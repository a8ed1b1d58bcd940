"""The processes that `torchrun` starts, and what they share. One process shares nothing."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.engines.devices import find_device

T = TypeVar("T")

# What Gloo and NCCL say when the process at the other end has gone.
_LOST_RANK = re.compile("by peer|Broken pipe|remote process exited")


@dataclass(frozen=True)
class Ranks:
    """This process among `count`. Rank 0 alone writes, grades and prints."""

    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, items: int) -> slice:
        """This rank's part of so many items. The parts differ by one item at most."""
        return slice(items * self.rank // self.count, items * (self.rank + 1) // self.count)

    def require_share(self, key: str, items: int) -> None:
        """Refuse a setting that would leave a rank with nothing."""
        if items < self.count:
            raise VecgameError(f"learner.{key} is too small to be shared by {self.count} ranks")

    def sum(self, tensor: Tensor) -> Tensor:
        """Add every rank's tensor to this one, in place."""
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def highest(self, *numbers: int) -> list[int]:
        """For each number, the highest that any rank gives. No GPU is waited for."""
        if self.count == 1:
            return list(numbers)
        shared = torch.tensor([*map(int, numbers)])
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return shared.tolist()

    def from_first(self, value: T) -> T:
        """The value that the first rank gives."""
        shared = [value]
        if self.count > 1:
            dist.broadcast_object_list(shared, 0)
        return shared[0]

    def offset_and_total(self, amount: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the earlier ranks' amounts, and that of all."""
        if self.count == 1:
            return torch.zeros_like(amount), amount
        amounts = amount.new_zeros((self.count, *amount.shape))
        amounts[self.rank] = amount
        self.sum(amounts)
        return amounts[: self.rank].sum(0), amounts.sum(0)

    def gather(self, rows: Tensor) -> Tensor:
        """The rows of all ranks, each padded with zeros to the length of the longest."""
        if self.count == 1:
            return rows
        parts = rows.new_zeros((self.count, *self.highest(len(rows)), *rows.shape[1:]))
        parts[self.rank, : len(rows)] = rows
        self.sum(parts.view(torch.uint8))  # as bytes, since NCCL has no 16-bit integers
        return parts.flatten(0, 1)

    def own_device(self, name: str) -> torch.device:
        """The device that `name` means to one of several ranks: a GPU each, or else the CPU."""
        device = find_device(name)
        if device.type == "cuda":
            return find_device(f"cuda:{os.environ['LOCAL_RANK']}")
        if name == "mps":
            raise VecgameError("several ranks need device=cuda or device=cpu")
        return find_device("cpu")


@contextmanager
def joined() -> Iterator[Ranks]:
    """Join the other ranks, if there are any.

    Tensors on a GPU go over NCCL and all else over Gloo, which soon notices that a rank has gone.
    """
    count = int(os.environ.get("WORLD_SIZE", 1))
    if count == 1:
        yield Ranks()
        return
    if "LOCAL_RANK" not in os.environ:
        raise VecgameError(f"WORLD_SIZE is {count}: start the ranks with torchrun, or unset it")
    if dist.is_initialized():
        raise VecgameError("the program has joined its ranks already; leave that to vecgame")
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    yield Ranks(dist.get_rank(), count)
    # Only after a success: it waits for the others, who may be waiting for a rank that failed.
    dist.destroy_process_group()


@contextmanager
def lost_ranks_reported() -> Iterator[None]:
    """Turn the loss of another rank into a short error. That rank has said why it stopped."""
    try:
        yield
    except RuntimeError as error:
        if dist.is_available() and dist.is_initialized() and _LOST_RANK.search(str(error)):
            raise VecgameError("another rank has stopped") from None
        raise
