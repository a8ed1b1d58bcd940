"""Runs grids in full and with prune=true, and shows how early their winners could be told."""

import argparse
import os
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.sweeps import timed
from vecgame import Sweep
from vecgame.sweeps.ranking import Setting

_RATES = "learner.lr=1e-3,3e-3,1e-2,3e-2"
_SAMPLING = "learner.epsilon=0.02,0.2", "learner.focus=0.03,0.3"
_GRIDS = {
    "twenty_one": ("games=1e6", _RATES, *_SAMPLING),
    "blackjack": ("game=blackjack", "games=2e6", _RATES, *_SAMPLING),
    "leduc": ("game=leduc", "games=4e6", _RATES, "learner.magnet=0.25,0.5,1,2"),
}
_SHARES = 32, 16, 8, 4, 2  # one over each


def _times(*arguments: str) -> tuple[float, float]:
    """The seconds of a whole command: by the clock, and of the processor."""
    before, (seconds, _), after = os.times(), timed(*arguments), os.times()
    return seconds, sum(after[2:4]) - sum(before[2:4])  # the children's user and system time


def _log_grade(setting: Setting, share: float) -> float:
    """The mean over its seeds, after this share of the budget."""
    curves = (np.array(job.curve) for job in setting.jobs)
    return fmean(np.interp(share * c[-1, 0], c[:, 0], np.log(c[:, 2])) for c in curves)


def _place(winner: Setting, settings: list[Setting], share: float) -> str:
    first, *_, last = winner.jobs[0].curve
    if first.games > share * last.games:
        return "-"
    return str(sum(_log_grade(each, share) <= _log_grade(winner, share) for each in settings))


def _described(setting: Setting) -> str:
    return f"{setting.label}: {' and '.join(f'{grade:.2g}' for grade in sorted(setting.grades))}"


def _report(full: Sweep, pruned: Sweep, times: list[tuple[float, float]]) -> str:
    winner, picked = full.settings[0], pruned.settings[0]
    games = [sum(job.games or 0 for job in sweep.jobs) for sweep in (full, pruned)]
    retested = sum(job.games or 0 for job in pruned.jobs if job.is_retest)
    places = (_place(winner, full.settings, 1 / part) for part in _SHARES)
    rows = {
        "games, pruned / full": f"{games[1] / games[0]:.2f}",
        "of which in the retest": f"{retested / games[0]:.2f}",
        **{
            kind: f"{short:.0f} / {long:.0f} = {short / long:.2f}"
            for kind, long, short in zip(("seconds", "processor seconds"), *times, strict=True)
        },
        "the full sweep's winner": _described(winner),
        "the pruned one's, in the full sweep": _described(
            next(each for each in full.settings if each.label == picked.label)
        ),
        "and on fresh seeds": _described(picked),
        f"the winner's place after 1/{', 1/'.join(map(str, _SHARES))}": ", ".join(places),
    }
    return "\n".join(f"  {name}: {figure}" for name, figure in rows.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pruning", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", nargs="+", choices=_GRIDS, default=_GRIDS)
    parser.add_argument("--out", type=Path, default=time.strftime("outputs/pruning-%F-%H-%M-%S"))
    options = parser.parse_args()
    for name in options.only:
        line = "train.py", "-m", *_GRIDS[name], "seed=0,1", "together=true"
        line += (f"device={options.device}",)
        full, pruned = (options.out.absolute() / name / way for way in ("full", "pruned"))
        times = [_times(*line, f"out={full}"), _times(*line, "prune=true", f"out={pruned}")]
        print(f"{name}\n{_report(Sweep(full), Sweep(pruned), times)}\n", flush=True)


if __name__ == "__main__":
    main()
