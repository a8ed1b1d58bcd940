"""The processes that `torchrun` starts. Rank 0 alone writes, grades and prints."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from vecgame._backends.devices import find_device
from vecgame._checks import VecgameError


@dataclass(frozen=True)
class Ranks:
    """This process among the others."""

    device: torch.device
    rank: int = 0
    count: int = 1

    def highest(self, number: int) -> int:
        """The highest of the numbers that the ranks give."""
        if self.count == 1:
            return number
        shared = torch.tensor(number, device=self.device)
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return int(shared)


def is_writer() -> bool:
    """Whether this process owns the run folder."""
    return int(os.environ.get("WORLD_SIZE", 1)) == 1 or os.environ.get("RANK", "0") == "0"


@contextmanager
def joined(device_name: str) -> Iterator[Ranks]:
    """Join the other ranks, if there are any: over NCCL with a GPU each, or else over Gloo."""
    device, count = find_device(device_name), int(os.environ.get("WORLD_SIZE", 1))
    if count > 1 and "LOCAL_RANK" not in os.environ:
        raise VecgameError(f"WORLD_SIZE is {count}: start the ranks with torchrun, or unset it")
    if count > 1 and device.type == "cuda":
        device = find_device(f"cuda:{os.environ['LOCAL_RANK']}")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if count == 1:
        yield Ranks(device)
        return
    if device.type == "mps":
        raise VecgameError("several ranks need device=cuda or device=cpu")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(device, dist.get_rank(), count)
    finally:
        dist.destroy_process_group()
