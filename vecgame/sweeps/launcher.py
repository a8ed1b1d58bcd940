"""What a job needs from Hydra's launchers and sweepers, and what they need from it.

`hydra` below is Hydra's own part of a job's config.
"""

import math
import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf

from vecgame.checks import VecgameError
from vecgame.engines.jit import cuda
from vecgame.runs.folder import CHECKPOINT, RESULT, read_result, require_unused, try_lock, user_path
from vecgame.runs.targets import named_class
from vecgame.training.compose import is_sweep

_ONE_JOB_A_CORE = -1  # as Joblib writes it
_ANY_GPU = "auto", "cuda"


def require_free_sweep(folder: str, resumes: bool) -> None:
    """Refuse a used folder early: Hydra writes multirun.yaml before any job can refuse its own."""
    root = user_path(folder)
    require_unused(root)
    if resumes or not (root / "multirun.yaml").exists():
        return
    results = (read_result(file.parent) for file in root.glob(f"*/{RESULT}"))
    if any(root.glob(f"*/{CHECKPOINT}")) or any(each.get("status") == "done" for each in results):
        raise VecgameError(f"{folder} already holds a sweep; choose another `out`")


def require_submitted(hydra: Any) -> None:
    """Hydra uses a launcher only in a multirun, and would train on a cluster's login node."""
    if not is_sweep(hydra) and "Slurm" in hydra.launcher._target_:
        raise VecgameError("launcher=slurm submits jobs only with -m; add it, even for one run")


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


def worst_objective(hydra: Any) -> float | None:
    """What a failed job tells a sweeper that optimises, so that its search goes on."""
    direction = hydra.sweeper.get("direction") or hydra.sweeper.get("optim", {}).get("maximize")
    if direction is None:
        return None
    return -math.inf if direction is True or "maximize" in str(direction) else math.inf


def name_the_best_trial(sweep: Path) -> None:
    """Optuna prints the best settings, but not which run has them, nor that every run failed."""
    if not (summary := sweep / "optimization_results.yaml").exists():
        return
    if (best := OmegaConf.select(OmegaConf.load(summary), "best_value")) is None:
        return
    if not math.isfinite(best):
        raise VecgameError("every trial failed")
    for result in sorted(sweep.glob(f"*/{RESULT}")):
        if read_result(result.parent).get("objective") == best:
            print(f"The best trial is {os.path.relpath(result.parent)}")
            return
