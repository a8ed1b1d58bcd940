"""The training command."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from vecgame.checks import VecgameError, as_vecgame_errors
from vecgame.cli import command
from vecgame.engines.threads import threads
from vecgame.grading.solver import Metric
from vecgame.progress import heartbeat
from vecgame.runs.folder import read_result
from vecgame.runs.objective import GAMES_NEEDED
from vecgame.sweeps.launcher import jobs_side_by_side, take_a_gpu
from vecgame.sweeps.multirun import Outcome
from vecgame.sweeps.planning import PlannedJob, in_parts, progress
from vecgame.sweeps.training import TrainingSweep
from vecgame.training.checkpointer import record_refusal
from vecgame.training.compose import TRAINING_PATH_KEYS
from vecgame.training.evaluator import ranking_metrics
from vecgame.training.spec import Job, RunSpec, run_spec
from vecgame.training.stack import largest_stack
from vecgame.training.trainer import Trainer


def main() -> None:
    """Train as the command line says."""
    OmegaConf.register_new_resolver("jobs_side_by_side", jobs_side_by_side, replace=True)
    sweep = partial(TrainingSweep, _train_jobs)
    command.run(command.Command("train", _train, _metric_of, TRAINING_PATH_KEYS, sweep))


def _metric_of(job: Job) -> Metric | None:
    """What will rank the job's run."""
    metric = next(iter(ranking_metrics(spec := run_spec(job))), None)
    return metric if spec.config.stop_at is None else metric and GAMES_NEEDED


def _train(job: Job) -> float | None:
    take_a_gpu(HydraConfig.get(), job.values)
    try:
        spec = run_spec(job)
    except VecgameError as error:
        record_refusal(job, error)
        raise
    Trainer(spec).train_to_end()
    return read_result(spec.name).get("objective")


def _train_jobs(jobs: Sequence[PlannedJob]) -> list[Outcome]:
    """As one stack, or as several if the memory demands it, or else in turn.

    If Slurm has requeued them, some may have finished, and the others may not be equally far.
    """
    outcomes: dict[PlannedJob, Outcome] = {}
    equally_far: dict[object, dict[PlannedJob, RunSpec]] = defaultdict(dict)
    with command.as_a_job():
        take_a_gpu(HydraConfig.get(), jobs[0].job.values)
        for each in jobs:
            try:
                with as_vecgame_errors():
                    spec = each.current_spec()
            except VecgameError as error:
                record_refusal(each.job, error)
                outcomes[each] = command.failed(f"{each.job.default_folder}: {error}")
                continue
            equally_far[spec.name if spec.why_finished() else progress(spec)][each] = spec
        for specs in equally_far.values():
            largest = _largest_stack([*specs.values()])
            for part in in_parts([*specs], math.ceil(len(specs) / largest)):
                outcomes.update(zip(part, _train_stack([specs[job] for job in part]), strict=True))
                command.free_memory()
    return [outcomes[each] for each in jobs]


def _largest_stack(specs: Sequence[RunSpec]) -> int:
    if len(specs) == 1:
        return 1
    try:
        with as_vecgame_errors(), heartbeat("starting"), threads(specs[0].config.threads):
            most, reason = largest_stack(specs)
    except VecgameError:  # in turn, each job says what is wrong with it
        return 1
    if most < len(specs):
        print(f"these {len(specs)} runs train {'in turn' if most == 1 else 'in parts'}: {reason}")
    return most


def _train_stack(specs: Sequence[RunSpec]) -> list[Outcome]:
    faults: dict[Path, Exception] = {}
    try:
        trainer = Trainer(*specs)
        faults = trainer.faults
        trainer.train_to_end()
    except Exception as error:
        unfinished = (s.name for s in specs if read_result(s.name).get("status") != "done")
        faults = dict.fromkeys(unfinished, error) | faults

    def outcome(folder: Path) -> Outcome:
        if isinstance(fault := faults.get(folder), VecgameError):
            return command.failed(f"{folder}: {fault}")
        return fault or read_result(folder).get("objective")

    return [outcome(spec.name) for spec in specs]
