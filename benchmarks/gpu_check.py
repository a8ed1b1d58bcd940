"""Measures what vecgame promises on a large GPU, prints each figure beside its target, and fails
if one is missed. `make gpu-check` runs it."""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

from benchmarks.commands import train
from vecgame import Blackjack, Env, VecgameError
from vecgame.display import aligned
from vecgame.engines.devices import find_device, synchronize

_TABLES, _STEPS, _SAMPLES = 4096, 2000, 7


class Target(NamedTuple):
    """A measured figure, and the most that it should be."""

    name: str
    measured: float
    most: float

    @property
    def is_met(self) -> bool:
        return self.measured <= self.most


def training(device: torch.device, key: str, seconds: float, grade: float) -> Iterator[Target]:
    """One run in a process of its own. Its seconds include grades and pictures."""
    began = time.perf_counter()
    with TemporaryDirectory() as out:
        result, rows = train(Path(out), key, f"device={device}", "backend=numba")
    grades = sum("nash_conv" in row for row in rows)
    print(
        f"{key}: {grades} grades, {'from' if result['graphs'] else 'WITHOUT'} graphs, "
        f"{time.perf_counter() - began:.1f} s with start-up",
        flush=True,
    )
    yield Target(f"{key}, seconds", result["seconds"], seconds)
    yield Target(f"{key}, NashConv", result["nash_conv"], grade)


def stepping(device: torch.device) -> Target:
    """The time of `Env.step` with automatic resets, until the device has finished."""
    env = Env(Blackjack(), _TABLES, device=device, backend="numba", autoreset=True)
    stand, samples = torch.zeros_like(env.reset().seat), []
    for _ in range(_SAMPLES):
        synchronize(device)
        began = time.perf_counter()
        for _ in range(_STEPS):
            env.step(stand)
        synchronize(device)
        samples.append((time.perf_counter() - began) / _STEPS)
    return Target(
        f"Env.step, {_TABLES:,} tables, microseconds", 1e6 * statistics.median(samples), 60
    )


def main() -> None:
    device = find_device("cuda")
    print(f"{torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}", flush=True)
    with TemporaryDirectory() as out:  # a first run checks the GPU and compiles the kernels
        train(Path(out), "game.decks=0", "games=2e5", f"device={device}", "backend=numba")
    targets = [
        *training(device, "game.decks=0", seconds=5, grade=6e-5),
        *training(device, "experiment=precise", seconds=15, grade=1e-5),
        stepping(device),
    ]
    rows = [
        [each.name, f"{each.measured:.3g}", f"{each.most:g}", "met" if each.is_met else "MISSED"]
        for each in targets
    ]
    print(aligned([["", "measured", "at most", ""], *rows]))
    sys.exit(not all(each.is_met for each in targets))


if __name__ == "__main__":
    try:
        main()
    except VecgameError as error:
        sys.exit(f"error: {error}")
