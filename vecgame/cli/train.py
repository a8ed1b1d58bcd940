"""The training command."""

import math
from collections.abc import Sequence

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from vecgame.checks import VecgameError
from vecgame.cli import command
from vecgame.engines.threads import threads
from vecgame.progress import heartbeat
from vecgame.sweeps.division import in_parts
from vecgame.sweeps.group_launcher import TrainingHooks
from vecgame.sweeps.launcher import jobs_side_by_side, take_a_gpu
from vecgame.training.config import Job
from vecgame.training.errors import as_vecgame_errors
from vecgame.training.group import Outcome, train_together
from vecgame.training.overrides import TRAINING_PATH_KEYS
from vecgame.training.resolve import find_folder, resolve_config
from vecgame.training.stack_check import most_members
from vecgame.training.trainer import Trainer


def main() -> None:
    """Train as the command line says."""
    OmegaConf.register_new_resolver("jobs_side_by_side", jobs_side_by_side, replace=True)
    command.run("train", _train, TRAINING_PATH_KEYS, TrainingHooks(_train_group))


def _train(job: Job) -> float | None:
    take_a_gpu(HydraConfig.get(), job.values)
    return Trainer(job).train_to_end()


def _train_group(jobs: Sequence[Job]) -> list[Outcome]:
    """As one stack, or as several if the memory demands it, or else in turn."""
    outcomes: list[Outcome] = []
    with command.as_a_job():
        take_a_gpu(HydraConfig.get(), jobs[0].values)
        most = _most_members(jobs)
        for part in in_parts(jobs, math.ceil(len(jobs) / most)):
            found = train_together(part) if most > 1 else [_train_alone(part[0])]
            for job, outcome in zip(part, found, strict=True):
                is_refusal = isinstance(outcome, VecgameError)
                outcomes.append(
                    command.failed(f"{job.default_folder}: {outcome}") if is_refusal else outcome
                )
            command.free_memory()
    return outcomes


def _most_members(jobs: Sequence[Job]) -> int:
    try:
        with as_vecgame_errors(), heartbeat("checking the stack"):
            configs = [resolve_config(job, *find_folder(job)) for job in (jobs[0], jobs[-1])]
            with threads(configs[0].threads):
                most = most_members(configs)
    except Exception:  # in turn, each job can say what is wrong with it
        print("the check of the stack has failed, so this group runs in turn")
        return 1
    if 1 < most < len(jobs):
        print(f"the memory has room for {most} runs at once, so this group of {len(jobs)} is split")
    return most


def _train_alone(job: Job) -> Outcome:
    try:
        return _train(job)
    except Exception as fault:
        return fault
