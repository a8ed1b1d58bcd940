"""Times work that reports how many games it finished."""

import platform
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from numba.core import event

from vecgame.engines.devices import synchronize

_LEAST_SECONDS = 0.2  # of one sample


@dataclass(frozen=True)
class Figure:
    """One row of the results: the median of some samples, and their extremes."""

    work: str
    game: str
    engine: str
    tables: int | None
    unit: str
    median: float
    low: float
    high: float
    compile_seconds: float = 0
    megabytes: float | None = None  # the growth of peak memory
    call_seconds: float = 0  # of one call of the work


def processor() -> str:
    """The name of this machine's CPU."""
    with suppress(OSError, IndexError):
        after_label = Path("/proc/cpuinfo").read_text().split("model name")[1]
        return after_label.splitlines()[0].strip("\t :")
    return platform.processor() or platform.machine()


def summed_up(samples: list[float]) -> tuple[float, float, float]:
    """The median, the lowest and the highest."""
    return statistics.median(samples), min(samples), max(samples)


def _memory(device: torch.device, reset: bool) -> float | None:
    """Peak megabytes since the last reset, on CUDA and on Linux."""
    if device.type == "cuda":
        if reset:
            torch.cuda.reset_peak_memory_stats(device)
        return torch.cuda.max_memory_allocated(device) / 1e6
    with suppress(OSError):
        if reset:
            Path("/proc/self/clear_refs").write_text("5")
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
    return None


def measure(
    label: tuple[str, str, str, int | None],
    prepare: Callable[[], Callable[[], int]],
    device: torch.device,
    samples: int,
) -> Figure:
    """Finished games a second. Set-up and one first call, which compiles, are not timed."""
    compiling, rates = event.TimingListener(), []
    before = _memory(device, reset=True)
    with event.install_listener("numba:compiler_lock", compiling):
        work = prepare()
        work()
    for _ in range(samples):
        synchronize(device)
        games, calls, began = 0, 0, time.perf_counter()
        while time.perf_counter() - began < _LEAST_SECONDS:
            games, calls = games + work(), calls + 1
        synchronize(device)
        seconds = time.perf_counter() - began
        rates.append(games / seconds)
    after = _memory(device, reset=False)
    grown = None if before is None or after is None else after - before
    compiled = compiling.duration if compiling.done else 0
    return Figure(*label, "games/s", *summed_up(rates), compiled, grown, seconds / calls)
