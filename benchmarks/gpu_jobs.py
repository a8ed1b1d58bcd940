"""The jobs of `make gpu-check`. Each has a full size, for which it has targets, and a small one."""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from benchmarks.commands import python
from benchmarks.parity import differences
from benchmarks.simulator import CASINO
from vecgame import Blackjack, Env, Run, load_policy, match
from vecgame.core import title_of
from vecgame.engines import open_engine
from vecgame.engines.devices import CPU, synchronize
from vecgame.models import Collector, Setup
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import read_result

_TABLES, _SAMPLES = 4096, 7
_SWEPT_RUNS = 64
_COUNTED_GAMES = 20_000  # in which a policy's decisions are counted


class Measurement(NamedTuple):
    """A figure, and the most or the least that it should be at full size, if it has a target."""

    name: str
    value: float
    most: float | None = None
    least: float | None = None

    @property
    def is_met(self) -> bool:
        is_low_enough = self.most is None or self.value <= self.most
        return is_low_enough and (self.least is None or self.value >= self.least)

    def row(self) -> list[str]:
        bounds = {"at most": self.most, "at least": self.least}
        target = "".join(f"{word} {x:g}" for word, x in bounds.items() if x is not None)
        verdict = "met" if self.is_met else "MISSED"
        return [self.name, f"{self.value:.3g}", target, verdict if target else ""]


@dataclass(frozen=True)
class Plan:
    """Where the jobs run and at which size. It collects the warnings of their commands."""

    device: torch.device
    is_full: bool
    warnings: list[str] = field(default_factory=list)

    def keys(self, full: str, small: str) -> list[str]:
        """The keys of a job: `full`, and at the small size `small` in the place of those."""
        typed = full.split() + ([] if self.is_full else small.split())
        by_key = {each.partition("=")[0]: each for each in typed}
        return [*by_key.values(), f"device={self.device}"]

    def games(self, on_cuda: float) -> str:
        """A small budget. Without kernels, MPS plays far fewer games in the same time."""
        return f"games={on_cuda if self.device.type == 'cuda' else on_cuda / 100:g}"

    def train(self, *arguments: str) -> float:
        """Run train.py, and return the seconds of the whole command."""
        began, said = time.perf_counter(), python("train.py", *arguments)
        self.warnings.extend(line for line in said.splitlines() if line.startswith("warning"))
        return time.perf_counter() - began

    @contextmanager
    def trained(self, full: str, small: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        """The folder and the result of a run in a process of its own."""
        with TemporaryDirectory() as out:
            self.train(*self.keys(full, small), f"out={out}")
            yield Path(out), read_result(Path(out))


def _grades(run: Path) -> int:
    return sum("nash_conv" in row for row in read_metrics(run))


def _errors(run: Path, most: float) -> list[Measurement]:
    last = read_metrics(run)[-1]
    return [Measurement(f"  {key}", last[key], most) for key in last if key.startswith("error/")]


def parity(plan: Plan) -> Iterator[Measurement]:
    """Every kernel of every game beside the CPU. A difference fails the job at any size."""
    found = list(differences(plan.device))
    if faults := [f"{title_of(game)} differs in {name}" for game, name in found if name]:
        raise SystemExit("\n".join(faults))
    yield Measurement("comparisons with the CPU, all equal", len(found))


def default_run(plan: Plan) -> Iterator[Measurement]:
    """It is run twice, first with empty caches. Training includes grades and pictures."""
    with TemporaryDirectory() as out:
        caches = dict.fromkeys(["XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"], out)
        keys, run = plan.keys("", plan.games(4e6)), Path(out, "later")
        with patch.dict(os.environ, caches):
            first, later = (plan.train(*keys, f"out={out}/{name}") for name in ("first", "later"))
        result = read_result(run)
        yield Measurement("the default run, seconds of training", result["seconds"], most=2)
        yield Measurement("  of them for exact grades", result["grading_seconds"])
        yield Measurement("  the whole command", later, most=9)
        yield Measurement("  the whole command, at a first start", first, most=25)
        yield Measurement("  grades", _grades(run), least=16)
        yield Measurement("  NashConv", result["nash_conv"], most=5e-5)
        yield from _errors(run, most=0.007)


def precise_run(plan: Plan) -> Iterator[Measurement]:
    if plan.is_full:
        with plan.trained("experiment=precise", "") as (run, result):
            yield Measurement("experiment=precise, seconds", result["seconds"], most=15)
            yield Measurement("  NashConv", result["nash_conv"], most=1e-5)
            yield from _errors(run, most=0.003)


def leduc(plan: Plan) -> Iterator[Measurement]:
    small = f"{plan.games(4e6)} learner.batch=4096"
    with plan.trained("experiment=leduc_gpu", small) as (_, result):
        yield Measurement("experiment=leduc_gpu, seconds", result["seconds"], most=15)
        yield Measurement("  NashConv", result["nash_conv"], most=0.04)


def ppo(plan: Plan) -> Iterator[Measurement]:
    """The decisions are those that the final policy would have made in the run's games."""
    small = f"{plan.games(2e6)} learner.batch=4096 learner.minibatch=2048"
    with plan.trained("experiment=ppo_gpu", small) as (folder, result):
        run = Run(folder)
        setup = Setup(open_engine(run.game, CPU), torch.nn.Identity)
        decisions = len(Collector(setup, run.policy, _COUNTED_GAMES).play(0)) / _COUNTED_GAMES
    rate = decisions * result["games"] / result["seconds"]
    yield Measurement("experiment=ppo_gpu, decisions a second", rate, least=1.2e8)
    yield Measurement("  NashConv", result["nash_conv"], most=3e-4)


def holdem(plan: Plan) -> Iterator[Measurement]:
    """The heads-up run ends after a minute, even if its budget is not spent by then."""
    small = f"{plan.games(4e5)} learner.batch=2048 learner.minibatch=2048 grades=1"
    with plan.trained("experiment=holdem_heads_up_gpu max_seconds=60", small) as (_, result):
        yield Measurement("experiment=holdem_heads_up_gpu, hands", result["games"])
        yield Measurement("  seconds", result["seconds"])
        yield Measurement("  big blinds a hand from tight", result["objective"], least=0.25)
    with plan.trained("experiment=holdem_six_gpu max_seconds=20 grades=1", small) as (_, result):
        yield Measurement("experiment=holdem_six_gpu, hands a second", _rate(result))


def flop_holdem(plan: Plan) -> Iterator[Measurement]:
    small = f"{plan.games(4e5)} game.ranks=3 learner.batch=2048 learner.minibatch=2048 grades=1"
    with plan.trained("experiment=flop_holdem_gpu", small) as (run, result):
        yield Measurement("experiment=flop_holdem_gpu, seconds", result["seconds"], most=300)
        yield Measurement("  for each grade", result["grading_seconds"] / _grades(run), most=0.5)
        yield Measurement("  NashConv in mbb", 1000 * result["nash_conv"], most=37)


def other_learners(plan: Plan) -> Iterator[Measurement]:
    """A small sweep of each that can be stacked, and the league."""
    for learner in ("ppo", "mirror", "dqn", "cfr"):
        with TemporaryDirectory() as out:
            keys = f"learner={learner} game=leduc seed=0,1 together=true grades=1 games=1e6"
            plan.train("-m", *plan.keys(keys, plan.games(4e5)), f"out={out}")
            together = read_result(Path(out, "0"))["together"]
        yield Measurement(f"learner={learner}, runs in a stack", together, least=2)
    with plan.trained("learner=league grades=1", plan.games(1e6)) as (_, result):
        yield Measurement("learner=league, games a second", _rate(result))


def _rate(result: dict[str, Any]) -> float:
    return float(result["games"] / result["seconds"])


def _swept(plan: Plan, keys: str) -> tuple[float, list[dict[str, Any]]]:
    """The seconds of the whole command of a sweep that trains together, and its runs' results."""
    runs, small = _SWEPT_RUNS if plan.is_full else 4, f"{plan.games(1e6)} grades=2"
    with TemporaryDirectory() as out:
        typed = plan.keys(f"{keys} seed=range({runs}) together=true", small)
        seconds = plan.train("-m", *typed, f"out={out}")
        return seconds, [read_result(Path(out, str(run))) for run in range(runs)]


def sweep(plan: Plan) -> Iterator[Measurement]:
    seconds, results = _swept(plan, "")
    runs, training = len(results), max(result["seconds"] for result in results)
    yield Measurement(f"{runs} default runs, seconds of training", training, most=15)
    yield Measurement("  the whole command", seconds, most=25)
    yield Measurement("  in stacks of", min(result["together"] for result in results), least=runs)
    median = statistics.median(result["nash_conv"] for result in results)
    yield Measurement("  median NashConv", median, most=6e-5)


def user_code(plan: Plan) -> Iterator[Measurement]:
    """Runs in turn are reckoned from one run's training, so none is charged for a start."""
    keys = "model._target_=benchmarks.user_code.Residual ~model.hidden ~model.activation games=2e6"
    results = _swept(plan, keys)[1]
    with plan.trained(keys, f"{plan.games(1e6)} grades=2") as (_, alone):
        stacks = len(results) / min(result["together"] for result in results)
        gain = len(results) * alone["seconds"] / (stacks * max(r["seconds"] for r in results))
    name = f"{len(results)} runs of a residual network, times as fast as in turn"
    yield Measurement(name, gain, least=5)
    keys = "game._target_=benchmarks.user_code.OpenDeck games=1e7 grades=1"
    with plan.trained(keys, plan.games(4e5)) as (_, result):
        yield Measurement("self-play without a kernel, games a second", _rate(result), least=3e5)


def stepping(plan: Plan) -> Iterator[Measurement]:
    """The time of `Env.step` with automatic resets, until the device has finished."""
    env = Env(Blackjack(), _TABLES, device=plan.device, autoreset=True)
    stand, samples = torch.zeros_like(env.reset().seat), []
    steps = 2000 if env.backend == "numba" else 20
    for _ in range(_SAMPLES):
        synchronize(plan.device)
        began = time.perf_counter()
        for _ in range(steps):
            env.step(stand)
        synchronize(plan.device)
        samples.append((time.perf_counter() - began) / steps)
    name = f"Env.step, {_TABLES:,} tables, backend={env.backend}, microseconds"
    yield Measurement(name, 1e6 * statistics.median(samples), most=60)


def whole_rounds(plan: Plan) -> Iterator[Measurement]:
    """Basic strategy on six decks with a cut card, as `match` plays it."""
    games = 5 * 10**10 if plan.is_full else 10**9 if plan.device.type == "cuda" else 10**6
    policy = load_policy("basic", CASINO)
    matches = [match(CASINO, policy, games=games, seed=n, device=plan.device) for n in range(3)]
    rate = statistics.median(each.games_per_second for each in matches)
    yield Measurement("whole rounds of blackjack a second", rate, least=3.5e10)
