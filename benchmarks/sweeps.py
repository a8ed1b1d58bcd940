"""Sweeps: their jobs together and in turn, and how their cost grows with the jobs."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import torch

from benchmarks.commands import ROOT
from benchmarks.timing import Figure, summed_up

# Eight short runs of each.
_SWEEPS = {
    "twenty_one": ("games=2e5",),
    "blackjack": ("game=blackjack", "games=1e6"),
    "two seats, batch 256": ("game.players=2", "games=2e5", "learner.batch=256"),
}
_TINY = "game.players=2", "games=2e4", "grades=2"


def timed(*arguments: str) -> tuple[float, float]:
    """The seconds of a whole command, and the most megabytes that its main process held."""
    began, most = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    with psutil.Popen(
        [sys.executable, *arguments], cwd=ROOT, stdout=quiet, stderr=quiet
    ) as process:
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"error: this failed: python {' '.join(arguments)}")
    return time.perf_counter() - began, most / 1e6


def sweeps(device: torch.device, samples: int) -> Iterator[Figure]:
    """Each sweep is timed both ways in turn, so that both meet the same machine."""
    for name, keys in _SWEEPS.items():
        seconds: dict[str, list[float]] = {"together=auto": [], "together=false": []}
        for _ in range(samples):
            for way, own in seconds.items():
                with TemporaryDirectory() as out:
                    line = "-m", *keys, "seed=range(8)", way, f"device={device}", f"out={out}"
                    own.append(timed("train.py", *line)[0])
        for way, own in seconds.items():
            yield Figure("8 short runs", name, way, None, "s", *summed_up(own))
    yield from _scaling(device)


def _scaling(device: torch.device) -> Iterator[Figure]:
    """Ten times the jobs. `task=sweep` reads ten copies of each sweep."""
    for jobs in (10, 100):
        with TemporaryDirectory() as out:
            first = Path(out, "sweeps", "0")
            keys = *_TINY, f"seed=range({jobs // 2})", "learner.lr=1e-3,1e-2", f"device={device}"
            costs = {f"train.py, {jobs} jobs": timed("train.py", "-m", *keys, f"out={first}")}
            for copy in range(1, 10):
                shutil.copytree(first, first.with_name(f"copy{copy}"), symlinks=True)
            keys_to_read = "task=sweep", f"path={first.parent}", f"out={out}/read"
            costs[f"task=sweep, {10 * jobs}"] = timed("evaluate.py", *keys_to_read)
        for name, (seconds, megabytes) in costs.items():
            for unit, value in ("s", seconds), ("MB", megabytes):
                yield Figure("a sweep's cost", "twenty_one", name, None, unit, *summed_up([value]))
