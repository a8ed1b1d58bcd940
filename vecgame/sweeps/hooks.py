"""Steps in as Hydra sets up a sweep: checks its size, aims its search, and wraps its launcher.

Hydra loads launchers only from a package of its own, and users choose and configure them by name.
So these are hooks around whichever sweeper and launcher it builds, and not a further launcher.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from hydra.core.plugins import Plugins
from omegaconf import DictConfig, open_dict

from vecgame.checks import VecgameError
from vecgame.grading.solver import Metric
from vecgame.progress import say
from vecgame.sweeps.composer import Composer, unresolved
from vecgame.sweeps.launcher import Workers
from vecgame.training.compose import given_values
from vecgame.training.spec import Job

MOST_JOBS = 10_000
_TRIALS_ON_A_GPU = 4  # in one round; more would leave Optuna's twelve trials little to learn from

MakeLauncher: TypeAlias = Callable[[Callable[..., Any]], Any]
"""Builds the launcher that the user has chosen, for a task function."""


class SweepHooks:
    """`metric_of` tells what a job will return. `folder` is the sweep's, once there is one."""

    def __init__(self, config_name: str, metric_of: Callable[[Job], Metric | None]) -> None:
        self._config_name, self._metric_of = config_name, metric_of
        self.folder: Path | None = None

    def launcher(
        self, make: MakeLauncher, task: Any, config: DictConfig, composer: Composer
    ) -> Any:
        """The launcher that the sweeper is given."""
        return make(task)

    def finish(self, is_interrupted: bool) -> None:
        """Called when the command ends."""

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Have the sweeps that Hydra starts in this block pass through these hooks."""
        plugins = Plugins.instance()
        make_sweeper, make_launcher = plugins.instantiate_sweeper, plugins.instantiate_launcher

        def sweeper(*, hydra_context: Any, task_function: Any, config: DictConfig) -> Any:
            composer = Composer(hydra_context.config_loader, config, self._config_name)
            _require_small_enough(config, composer)
            if "Optuna" in config.hydra.sweeper._target_:
                _move_the_samplers_seed(config.hydra.sweeper)
                self._aim_optuna(config, composer)
            if "Joblib" in config.hydra.launcher._target_:
                from joblib import register_parallel_backend

                from vecgame.sweeps.joblib_backend import SavingBackend

                register_parallel_backend("loky", SavingBackend)  # Hydra takes no other name
            self.folder = Path(config.hydra.sweep.dir)
            launcher = self.launcher(
                lambda task: make_launcher(hydra_context, task, config),
                task_function,
                config,
                composer,
            )
            vars(plugins)["instantiate_launcher"] = lambda *_, **__: launcher
            context = replace(hydra_context, config_loader=composer)
            return make_sweeper(hydra_context=context, task_function=task_function, config=config)

        vars(plugins)["instantiate_sweeper"] = sweeper
        try:
            yield
        finally:
            for name in ("instantiate_sweeper", "instantiate_launcher"):
                vars(plugins).pop(name, None)

    def _aim_optuna(self, config: DictConfig, composer: Composer) -> None:
        """Let the direction follow the metric, and a round have a trial for each worker."""
        hydra = config.hydra
        typed = given_values(unresolved(hydra.overrides.hydra))
        if "seed" in composer.swept:
            say(
                "warning: Optuna searches the seed like any other key, and so picks a lucky one. "
                "Fix the seed, and then sweep the best settings over seeds"
            )
        if not (job := composer.first_job()):
            return
        try:
            metric = self._metric_of(job)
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
                hydra.overrides.hydra.append(f"hydra.sweeper.direction={direction}")
        if "hydra.sweeper.n_jobs" not in typed and hydra.runtime.choices.get("sweeper") == "optuna":
            workers, values = Workers.of(hydra), job.values
            can_stack = values.get("together", False) is not False
            stacks = can_stack and (
                values["together"] is True
                or workers.have_gpus(
                    values["device"], values["backend"], values["learner"]["_target_"]
                )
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


def _require_small_enough(config: DictConfig, composer: Composer) -> None:
    """Hydra would list every job, and then compose each, before it starts one."""
    if (jobs := config.hydra.sweeper.get("n_trials")) is None:
        grids = (each for each in composer.swept.values() if each.is_discrete_sweep())
        jobs = math.prod(sum(1 for _ in islice(g.sweep_iterator(), MOST_JOBS + 1)) for g in grids)
    if jobs > MOST_JOBS:
        raise VecgameError(
            f"a sweep can have up to {MOST_JOBS:,} jobs; split it by one of its keys"
        )
