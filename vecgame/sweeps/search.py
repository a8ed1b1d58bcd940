"""`sweeper=optuna`: Hydra's plugin chooses the trials, and `Multirun.launch` runs each round."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, open_dict

from vecgame.checks import VecgameError
from vecgame.grading.solver import Metric
from vecgame.progress import say
from vecgame.runs.folder import RESULT, read_result
from vecgame.sweeps.composer import Composer, unresolved
from vecgame.sweeps.launcher import Workers
from vecgame.sweeps.multirun import JobFailed, Multirun
from vecgame.training.compose import given_values
from vecgame.training.spec import Job

_TRIALS_ON_A_GPU = 4  # in one round; more would leave Optuna's twelve trials little to learn from


def search(sweep: Multirun, metric_of: Callable[[Job], Metric | None]) -> None:
    """Run the study. `metric_of` tells what a job will return."""
    config = sweep.config
    if "Optuna" not in config.hydra.sweeper._target_:
        raise VecgameError("a sweep takes Hydra's basic sweeper, or sweeper=optuna")
    if "seed" in sweep.composer.swept:
        say(
            "warning: Optuna searches the seed like any other key, and so picks a lucky one. "
            "Fix the seed, and then sweep the best settings over seeds"
        )
    _move_the_samplers_seed(config.hydra.sweeper)
    if job := _first_job(sweep.composer):
        _aim(config.hydra, job, metric_of)
    plugin: Any = Plugins.instance().instantiate_sweeper(
        hydra_context=sweep.context, task_function=sweep.task, config=config
    )
    plugin.sweeper.launcher = _Rounds(sweep)
    plugin.sweep(unresolved(config.hydra.overrides.task))
    _name_the_best_trial(sweep.folder)


class _Rounds:
    """The plugin's launcher. A failed trial gets the worst value, so that the study goes on."""

    def __init__(self, sweep: Multirun) -> None:
        self._sweep = sweep
        self._worst = -math.inf if "max" in str(sweep.config.hydra.sweeper.direction) else math.inf

    def launch(self, overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        values = [self._worst if type(x) is JobFailed else x for x in self._sweep.launch(overrides)]
        return [
            JobReturn(
                status=JobStatus.FAILED if isinstance(value, Exception) else JobStatus.COMPLETED,
                _return_value=value,
            )
            for value in values
        ]


def _first_job(composer: Composer) -> Job | None:
    """With the first of each key's choices. A range of numbers is left at its default."""
    lines = []
    for each in composer.overrides:
        if not each.is_sweep_override():
            lines.append(str(each.input_line))
        elif each.is_discrete_sweep():
            lines.append(f"{each.get_key_element()}={next(each.sweep_string_iterator())}")
    return composer.job(lines)


def _aim(hydra: DictConfig, job: Job, metric_of: Callable[[Job], Metric | None]) -> None:
    """Let the direction follow the metric, and a round have a trial for each worker."""
    typed = given_values(unresolved(hydra.overrides.hydra))
    try:
        metric = metric_of(job)
    except (VecgameError, OSError):  # the trials will say what is wrong
        metric = None
    if metric:
        direction = "minimize" if metric.lower_is_better else "maximize"
        if "hydra.sweeper.direction" in typed and direction not in str(hydra.sweeper.direction):
            raise VecgameError(
                f"these jobs return {metric.name}, so hydra.sweeper.direction must be "
                f"{direction}. Leave it out, and it follows the metric"
            )
        with open_dict(hydra):
            hydra.sweeper.direction = direction
    if "hydra.sweeper.n_jobs" not in typed and hydra.runtime.choices.get("sweeper") == "optuna":
        workers, values = Workers.of(hydra), job.values
        can_stack = values.get("together", False) is not False
        stacks = can_stack and (
            values["together"] is True
            or workers.have_gpus(values["device"], values["backend"], values["learner"]["_target_"])
        )
        hydra.sweeper.n_jobs = max(workers.count, _TRIALS_ON_A_GPU if stacks else 1)


def _move_the_samplers_seed(sweeper: DictConfig) -> None:
    """A study is stored without its sampler, which would draw the first trials again."""
    if sweeper.storage and sweeper.sampler.get("seed") is not None:
        from optuna import get_all_study_summaries

        trials = {
            each.study_name: each.n_trials for each in get_all_study_summaries(sweeper.storage)
        }
        sweeper.sampler.seed += trials.get(sweeper.study_name, 0)


def _name_the_best_trial(sweep: Path) -> None:
    """Optuna prints the best settings, but not which run has them, nor that every run failed."""
    best = OmegaConf.select(OmegaConf.load(sweep / "optimization_results.yaml"), "best_value")
    if best is not None and not math.isfinite(best):
        raise VecgameError("every trial failed")
    for result in sorted(sweep.glob(f"*/{RESULT}")):
        if read_result(result.parent).get("objective", math.nan) == best:
            print(f"The best trial is {os.path.relpath(result.parent)}")
            return
