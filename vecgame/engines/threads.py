"""CPU threads for kernels and PyTorch operations, both of which release the interpreter lock.

Numba's own `prange` would double the time to compile, and its OpenMP does not survive a fork.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Result = TypeVar("Result")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads. They start lazily."""
    return ThreadPoolExecutor(1024, "vecgame")


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Let the calling thread's kernels and PyTorch operations use `count` CPU threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def in_background(work: Callable[[], Result], count: int | None = None) -> Future[Result]:
    """Start `work` on another thread, from which it may use `count` threads."""
    return _pool(os.getpid()).submit(threads(count)(work) if count else work)


def parallel_for(work: Callable[[int], Result], count: int) -> list[Result]:
    """Call `work(0)` to `work(count - 1)`, on as many threads as `torch.set_num_threads` allows."""
    pending, results = iter(range(count)), dict[int, Result]()

    def drain() -> None:
        for number in pending:
            results[number] = work(number)

    extra_threads = min(count, torch.get_num_threads()) - 1
    started = [_pool(os.getpid()).submit(drain) for _ in range(extra_threads)]
    try:
        drain()
    finally:
        for _ in pending:  # after an error or Ctrl-C, the other threads must find no more work
            pass
        wait(started)
    for future in started:
        future.result()
    return [results[number] for number in range(count)]


def parallel_map(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """Map `function` over `pieces`, one thread each, which beats splitting small operations."""
    if len(pieces) == 1:
        return [function(pieces[0])]
    on_one_thread = threads(1)(function)
    with threads(None):  # PyTorch gives a new thread the count that any thread set last
        return parallel_for(lambda number: on_one_thread(pieces[number]), len(pieces))
