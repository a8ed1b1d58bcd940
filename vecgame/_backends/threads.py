"""CPU threads for kernels that release the interpreter lock.

Numba's own `prange` would double the time to compile, and its OpenMP does not survive a fork.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import torch


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child inherits no threads, so each process has its own. They start on demand."""
    return ThreadPoolExecutor(1024, "vecgame")


def share_out(work: Callable[[int], None], shares: int) -> None:
    """Call `work` on each share, with as many threads as `torch.set_num_threads` allows."""
    waiting = iter(range(shares))

    def drain() -> None:
        for share in waiting:
            work(share)

    helpers = min(shares, torch.get_num_threads()) - 1
    started = [_pool(os.getpid()).submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        wait(started)
    for helper in started:
        helper.result()
