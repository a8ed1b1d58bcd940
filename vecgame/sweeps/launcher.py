"""The workers of Hydra's launchers: how many there are, and which GPU each takes.

`hydra` below is Hydra's own part of a job's config.
"""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from vecgame.checks import VecgameError
from vecgame.engines.jit import cuda
from vecgame.runs.folder import try_lock
from vecgame.runs.targets import named_class
from vecgame.training.compose import is_sweep

_ONE_JOB_A_CORE = -1  # as Joblib writes it
_ANY_GPU = "auto", "cuda"


@dataclass(frozen=True)
class Workers:
    """How many jobs a launcher runs at once on this machine, or whether it has a cluster do so."""

    count: int = 1
    are_remote: bool = False
    have_remote_gpus: bool = False

    @classmethod
    def of(cls, hydra: Any) -> "Workers":
        launcher = hydra.launcher
        if "Joblib" in launcher._target_:
            from joblib import effective_n_jobs

            return cls(effective_n_jobs(launcher.n_jobs))
        has_gpus = launcher.get("gpus_per_node") or "gpu" in str(launcher.get("gres"))
        return cls(1, "BasicLauncher" not in launcher._target_, bool(has_gpus))

    def have_gpus(self, device: str, backend: str, learner: str) -> bool:
        """Whether a job with these settings will train on a GPU."""
        if self.are_remote:
            return self.have_remote_gpus and device != "cpu"
        return device == "mps" or _uses_a_gpu(device, backend, learner)


def jobs_side_by_side(device: str, learner: str, backend: str = "auto") -> int:
    """How many jobs `launcher=joblib` starts: one a GPU if they will use GPUs, else one a core."""
    if not _uses_a_gpu(device, backend, learner):
        return _ONE_JOB_A_CORE
    return torch.cuda.device_count() if device in _ANY_GPU else 1


def take_a_gpu(hydra: Any, config: dict[str, Any]) -> None:
    """Give each of Joblib's processes its own GPU, unless the job's config has named one."""
    if not is_sweep(hydra) or "Joblib" not in hydra.launcher._target_:
        return
    device, backend, learner = config["device"], config["backend"], config["learner"]
    if device in _ANY_GPU and _uses_a_gpu(device, backend, learner.get("_target_", "")):
        place, _ = _place_in_sweep(Path(hydra.sweep.dir).resolve(), os.getpid())
        torch.cuda.set_device(place % torch.cuda.device_count())


def _uses_a_gpu(device: str, backend: str, learner: str) -> bool:
    """Whether a job will, as far as can be told without opening one."""
    if device != "auto":
        return str(device).startswith("cuda") and torch.cuda.is_available()
    suits_gpu = True
    with suppress(VecgameError):  # the job will say what is wrong with its learner
        suits_gpu = named_class("learner", {"_target_": learner}).suits_gpu
    if not (suits_gpu and torch.cuda.is_available()):
        return False
    return backend == "torch" or not cuda.missing(torch.device("cuda"))


@cache
def _place_in_sweep(sweep: Path, process: int) -> tuple[int, ExitStack]:
    """The lowest number that no other process of the sweep holds, and the lock that keeps it."""
    number = 0
    while not (lock := try_lock(sweep / f".vecgame.place{number}.lock")):
        number += 1
    return number, lock
