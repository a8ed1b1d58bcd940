"""Tries vecgame on this machine's GPU, and prints a report that can be pasted into a bug report.

On the cards that our targets were set for, it runs at full size and also fails if one is missed.
On any other CUDA card and on MPS it runs at a smaller size, and fails only if a job does.
`make gpu-check` runs it.
"""

import argparse
import os
import platform
import sys
import warnings
from collections.abc import Callable, Iterable
from importlib import metadata

import torch

from benchmarks import gpu_jobs
from benchmarks.gpu_jobs import Measurement, Plan
from vecgame import VecgameError
from vecgame.checks import first_line
from vecgame.display import aligned
from vecgame.engines.devices import find_device, free_memory

_TARGET_CARDS = "H100", "H200"
_MEMORY_FOR_TARGETS = 40e9  # bytes; a MIG slice of those cards has less
_LIBRARIES = "vecgame", "triton", "numba", "numba-cuda", "numpy"
_JOBS: dict[str, Callable[[Plan], Iterable[Measurement]]] = {
    "parity": gpu_jobs.parity,
    "default": gpu_jobs.default_run,
    "precise": gpu_jobs.precise_run,
    "leduc": gpu_jobs.leduc,
    "ppo": gpu_jobs.ppo,
    "holdem": gpu_jobs.holdem,
    "flop": gpu_jobs.flop_holdem,
    "others": gpu_jobs.other_learners,
    "sweep": gpu_jobs.sweep,
    "user": gpu_jobs.user_code,
    "steps": gpu_jobs.stepping,
    "rounds": gpu_jobs.whole_rounds,
}


def plan_for(device: torch.device) -> Plan:
    """The full size and our targets on the cards that those were set for, or else a small size."""
    is_our_card = device.type == "cuda" and any(card in _name(device) for card in _TARGET_CARDS)
    return Plan(device, is_full=is_our_card and free_memory(device) >= _MEMORY_FOR_TARGETS)


def _name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()


def machine(device: torch.device) -> list[str]:
    """What a bug report has to say about the machine."""
    card = f"{_name(device)}, {free_memory(device) / 1e9:.0f} GB free"
    if device.type == "cuda":
        capability = ".".join(map(str, torch.cuda.get_device_capability(device)))
        card += f", compute capability {capability}, CUDA {torch.version.cuda}"
    installed = ((name, [*metadata.distributions(name=name)]) for name in _LIBRARIES)
    versions = ", ".join(f"{name} {found[0].version}" for name, found in installed if found)
    system = f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    return [card, system, f"torch {torch.__version__}, {versions}"]  # only that names its build


def report(plan: Plan, jobs: Iterable[str]) -> tuple[list[str], bool]:
    """Its lines, and whether all is well. A job that fails does not stop the others."""
    rows, faults, is_met = [["", "measured", *["target", ""] * plan.is_full]], [], True
    for job in jobs:
        print(f"running {job}", file=sys.stderr, flush=True)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda text, *_: plan.warnings.append(f"warning: {text}")
                for each in _JOBS[job](plan):
                    rows.append(each.row()[: len(rows[0])])
                    is_met &= each.is_met or not plan.is_full
        except SystemExit as stop:  # a command has failed, and this is what it said
            faults += [f"{job} FAILED:", *str(stop.code).splitlines()[-8:]]
        except Exception as fault:
            faults.append(f"{job} FAILED: {first_line(fault)}")
    size = "Full size." if plan.is_full else "Small size: the targets are for an H100 or H200."
    lines = [*machine(plan.device), size, "", aligned(rows), *dict.fromkeys(plan.warnings), *faults]
    return lines, is_met and not faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--device", help="cuda, cuda:N or mps; cpu tries the check itself")
    parser.add_argument("--only", nargs="+", choices=_JOBS, default=[*_JOBS])
    given = parser.parse_args()
    device = find_device(given.device or "auto")
    if device.type == "cpu" and not given.device:
        raise VecgameError(f"PyTorch {torch.__version__} finds neither CUDA nor MPS here")
    lines, is_well = report(plan_for(device), given.only)
    print("\n".join(["```text", *lines, "```"]))
    sys.exit(not is_well)


if __name__ == "__main__":
    try:
        main()
    except VecgameError as error:
        sys.exit(f"error: {error}")
