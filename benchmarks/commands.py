"""What a user waits for: start-up, and default training runs, each in a process of its own."""

import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.timing import Figure, summed_up
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import read_result

ROOT = Path(__file__).parents[1]

# The keys of a run, its grade, and the grade whose time is reported.
RUNS = {
    "twenty_one": ("game=twenty_one", "nash_conv", 0.001),
    "blackjack": ("game=blackjack", "regret", 0.0002),
}

# Runs a statement and prints how long it took to finish a game, once PyTorch was imported.
_START = """
import os, sys, time, torch
began = time.perf_counter()
import vecgame

def stop(_):
    print("first game", time.perf_counter() - began, flush=True)
    os._exit(0)

{}
"""
_STARTS = {
    "Env": "env = vecgame.Env(vecgame.Blackjack(), device='{device}'); "
    "env.step(env.reset().seat).done.all().item(); stop(None)",
    "train.py": "from vecgame.cli import train; step = vecgame.Trainer.step; "
    "vecgame.Trainer.step = lambda self: stop(step(self)); "
    "sys.argv[1:] = ['device={device}', 'out={out}']; train.main()",
}


def python(*arguments: str) -> str:
    """All that a command prints. If it fails, this exits with what it said."""
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stderr + done.stdout


def seconds_to_first_game(device: torch.device, name: str = "train.py") -> float:
    """In a new process, from after `import torch`."""
    with TemporaryDirectory() as out:
        said = python("-c", _START.format(_STARTS[name].format(device=device, out=out)))
    return float(said.split()[-1])


def start_up(device: torch.device, samples: int) -> Iterator[Figure]:
    """Seconds to the first finished game. An untimed first start fills the kernel cache."""
    for name in _STARTS:
        seconds = [seconds_to_first_game(device, name) for _ in range(samples + 1)]
        game = "blackjack" if name == "Env" else "twenty_one"
        yield Figure("first game", game, name, None, "s", *summed_up(seconds[1:]))


def train(out: Path, *keys: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The result and the metrics of a run."""
    python("train.py", *keys, f"out={out}")
    return read_result(out), read_metrics(out)


def training(device: torch.device, seeds: int) -> Iterator[Figure]:
    """Default runs: the time to a stated grade, the last grade within 10 s, and the end."""
    for game, (keys, metric, goal) in RUNS.items():
        samples: dict[tuple[str, str], list[float]] = {}
        for seed in range(seeds):
            with TemporaryDirectory() as out:
                result, rows = train(Path(out), keys, f"seed={seed}", f"device={device}")
            curve = [(row["seconds"], row[metric]) for row in rows if metric in row]
            early = [grade for seconds, grade in curve if seconds <= 10] or [math.inf]
            reached = [seconds for seconds, grade in curve if grade <= goal] or [math.inf]
            for label, value in {
                (f"{metric} <= {goal}", "s"): reached[0],
                ("grade by 10 s", metric): early[-1],
                ("final grade", metric): result[metric],
                ("whole run", "s"): result["seconds"],
                ("whole run", "games/s"): result["games"] / result["seconds"],
                ("exact grading", "% of run"): 100 * result["grading_seconds"] / result["seconds"],
            }.items():
                samples.setdefault(label, []).append(value)
        for (work, unit), values in samples.items():
            yield Figure(work, game, result["backend"], None, unit, *summed_up(values))
