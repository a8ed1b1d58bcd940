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
from benchmarks.simulator import CASINO
from benchmarks.sweeps import timed
from vecgame import Blackjack, Env, VecgameError, load_policy, match
from vecgame.display import aligned
from vecgame.engines.devices import find_device, synchronize
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import read_result

_TABLES, _STEPS, _SAMPLES = 4096, 2000, 7
_SWEPT_RUNS, _LONE_RUNS = 64, 8
_ROUNDS = 50_000_000_000


class Target(NamedTuple):
    """A measured figure, and the most or the least that it should be."""

    name: str
    measured: float
    bound: float
    is_least: bool = False

    @property
    def is_met(self) -> bool:
        return self.measured >= self.bound if self.is_least else self.measured <= self.bound

    def row(self) -> list[str]:
        bound = f"{'at least' if self.is_least else 'at most'} {self.bound:g}"
        return [self.name, f"{self.measured:.3g}", bound, "met" if self.is_met else "MISSED"]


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


def sweep(device: torch.device) -> Iterator[Target]:
    """64 default runs together, beside the first eight of them in turn."""
    found, waits = {}, {}
    with TemporaryDirectory() as out:  # a run of one update, whose time is nearly all start-up
        keys = "games=1", "grades=1", f"device={device}", "backend=numba", f"out={out}"
        start_up = timed("train.py", *keys)[0] - read_result(Path(out))["seconds"]
    for way, runs in ("together=auto", _SWEPT_RUNS), ("together=false", _LONE_RUNS):
        with TemporaryDirectory() as out:
            keys = f"seed=range({runs})", way, f"device={device}", "backend=numba", f"out={out}"
            waits[way] = timed("train.py", "-m", *keys)[0] - start_up
            found[way] = results = [read_result(Path(out, str(run))) for run in range(runs)]
            grades = sum("nash_conv" in row for row in read_metrics(Path(out, "0")))
        sizes = {result["together"] for result in results}
        print(f"{way}: groups of {sizes}, after {start_up:.1f} s of start-up", flush=True)
        yield Target(f"{way}, grades of a run", grades, 10, is_least=True)
    stacked, lone = found.values()
    seconds, in_turn = waits["together=auto"], waits["together=false"] * _SWEPT_RUNS / _LONE_RUNS
    yield Target(f"{_SWEPT_RUNS} runs together, seconds", seconds, 30)
    yield Target("times as fast as in turn", in_turn / seconds, 10, is_least=True)
    median = statistics.median(result["nash_conv"] for result in stacked)
    third_quartile = statistics.quantiles([result["nash_conv"] for result in lone])[2]
    yield Target("their median NashConv, beside the lone runs' quartile", median, third_quartile)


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


def whole_rounds(device: torch.device) -> Target:
    """Basic strategy on six decks with a cut card, as `match` plays it."""
    policy = load_policy("basic", CASINO)
    matches = [
        match(CASINO, policy, games=_ROUNDS, seed=seed, device=device, backend="numba")
        for seed in range(3)
    ]
    rate = statistics.median(each.games_per_second for each in matches)
    return Target("whole rounds of blackjack a second", rate, 3.5e10, is_least=True)


def main() -> None:
    device = find_device("cuda")
    print(f"{torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}", flush=True)
    with TemporaryDirectory() as out:  # a first run checks the GPU and compiles the kernels
        train(Path(out), "game.decks=0", "games=2e5", f"device={device}", "backend=numba")
    targets = [
        *training(device, "game.decks=0", seconds=5, grade=6e-5),
        *training(device, "experiment=precise", seconds=15, grade=1e-5),
        *sweep(device),
        stepping(device),
        whole_rounds(device),
    ]
    print(aligned([["", "measured", "target", ""], *(each.row() for each in targets)]))
    sys.exit(not all(each.is_met for each in targets))


if __name__ == "__main__":
    try:
        main()
    except VecgameError as error:
        sys.exit(f"error: {error}")
