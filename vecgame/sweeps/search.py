"""`sweeper=optuna`: asks Optuna for a round of trials, trains them, and tells it their means."""

import shutil
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product, repeat
from pathlib import Path
from typing import Any, Literal, TypeAlias

import optuna
import yaml
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep, Transformer
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import OmegaConf
from optuna.trial import FrozenTrial, Trial, TrialState
from sqlalchemy import URL, make_url
from sqlalchemy.exc import SQLAlchemyError

from vecgame.checks import Count, VecgameError, first_line
from vecgame.runs.folder import CHECKPOINT, write_whole
from vecgame.sweeps.launcher import Workers
from vecgame.sweeps.multirun import JobFailed, Overrides, raise_first_failure
from vecgame.sweeps.selection import RUNGS, Means, Selection
from vecgame.training.spec import parse

if int(optuna.__version__.partition(".")[0]) < 5:
    raise ImportError(f"Optuna {optuna.__version__} is too old")

_Direction: TypeAlias = Literal["minimize", "maximize"]

_STUDY, _RESULTS = "study.db", "optimization_results.yaml"
_ROUND = 4  # trials; more would leave the default twelve little to learn from


@dataclass(frozen=True)
class _Config:
    """See conf/hydra/sweeper/optuna.yaml."""

    _target_: str
    sampler: dict[str, Any]
    pruner: dict[str, Any]
    n_trials: Count
    n_jobs: Count | None
    direction: _Direction | None
    storage: str | None
    study_name: str | None
    params: Any


def search(selection: Selection) -> None:
    """Finish the trials that a killed command has left, run the others, and retest the best."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = _Study(selection)
    while trials := study.next_round():
        jobs = [(*own, *seed) for own in trials.values() for seed in product(*selection.seeds)]
        means = selection.race(jobs, partial(_survivors, trials))
        for trial, setting in trials.items():
            study.tell(trial, means.get(setting))
    best = study.finish()
    raise_first_failure(each for each in selection.failures if not isinstance(each, JobFailed))
    if not best:
        raise VecgameError("every trial failed")


def _survivors(trials: Mapping[Trial, Overrides], rung: float, means: Means) -> set[Overrides]:
    """Optuna's pruner decides. Its steps are multiples of the first rung."""
    step, running = round(rung / RUNGS[0]), [each for each in trials if trials[each] in means]
    for trial in running:
        if step not in trial.study.get_trials(deepcopy=False)[trial.number].intermediate_values:
            trial.report(means[trials[trial]], step)
    return {trials[trial] for trial in running if not trial.should_prune()}


class _Study:
    """The sweep's trials. A `storage` may hold others too, from which the sampler also learns."""

    def __init__(self, selection: Selection) -> None:
        self._selection, sweep = selection, selection.sweep
        values: Any = OmegaConf.to_container(sweep.config.hydra.sweeper, resolve=True)
        self._config = config = parse(_Config, values)
        self._round = config.n_jobs or max(Workers.of(sweep.config.hydra).count, _ROUND)
        others = [each for each in sweep.composer.overrides if each.key_or_group != "seed"]
        self._searched = {
            each.get_key_element(): each for each in others if each.is_sweep_override()
        }
        self._fixed = [str(each.input_line) for each in others if not each.is_sweep_override()]
        if not self._searched:
            raise VecgameError(
                "Optuna needs a key to search, as in 'learner.lr=interval(0.001,0.01)'"
            )
        self._owner = str(sweep.folder.resolve()) if config.storage else "."
        with _optunas_errors():
            self._study = self._open()
        # In a `storage`, a command that follows a finished one adds its trials to those.
        self._earlier = self._study.user_attrs.get(f"trials of {self._owner}", 0)

    def _open(self) -> optuna.Study:
        config, sweep, metric = self._config, self._selection.sweep, self._selection.metric
        direction: _Direction = "minimize" if metric.lower_is_better else "maximize"
        if config.direction not in (None, direction):
            raise VecgameError(
                f"these jobs return {metric.name}, so hydra.sweeper.direction must be "
                f"{direction}. Leave it out, and it follows the metric"
            )
        sampler, pruner = instantiate(config.sampler), instantiate(config.pruner)
        sweep.folder.mkdir(parents=True, exist_ok=True)
        own = sweep.folder / _STUDY
        if not (config.storage or any(sweep.folder.glob(f"**/{CHECKPOINT}"))):
            own.unlink(missing_ok=True)  # of a start that has failed
        name = str(sweep.config.hydra.sweep.dir) if config.storage else "sweep"
        study = optuna.create_study(
            storage=_storage(config.storage or str(URL.create("sqlite", database=str(own)))),
            study_name=config.study_name or name,
            sampler=sampler,
            pruner=pruner,
            direction=direction,
            load_if_exists=True,
        )
        stored = study.user_attrs.get("objective", metric.name)
        if (stored, study.direction.name.lower()) != (metric.name, direction):
            raise VecgameError(
                f"the study {study.study_name} has another objective than {metric.name}; choose "
                "another hydra.sweeper.study_name"
            )
        study.set_user_attr("objective", metric.name)
        return study

    def _own_trials(self) -> list[FrozenTrial]:
        """A running one that names no sweep was killed as it was being asked for."""
        return [
            trial
            for trial in self._study.get_trials(deepcopy=False)
            if trial.user_attrs.get("sweep") == self._owner
            or (trial.state == TrialState.RUNNING and "sweep" not in trial.user_attrs)
        ]

    def next_round(self) -> dict[Trial, Overrides]:
        """Its trials with their settings, or nothing once the search is over."""
        own, trials = self._own_trials(), {}
        running = [each for each in own if each.state == TrialState.RUNNING]
        new = min(self._round, self._earlier + self._config.n_trials - len(own))
        with _optunas_errors():
            for left in running or repeat(None, new):
                self._seed_the_sampler(left.number if left else len(self._study.get_trials(False)))
                trial = Trial(self._study, left._trial_id) if left else self._study.ask()
                trial.set_user_attr("sweep", self._owner)
                for each in self._searched.values():
                    _suggest(trial, each)
                trials[trial] = self._setting(trial)
        return trials

    def _setting(self, trial: Trial | FrozenTrial) -> Overrides:
        return *self._fixed, *(f"{key}={trial.params[key]}" for key in self._searched)

    def _seed_the_sampler(self, trial: int) -> None:
        """A study is stored without its sampler, which would draw the first trials again."""
        if (seed := self._config.sampler.get("seed")) is not None:
            own_seed = zlib.crc32(f"{seed} {trial}".encode())
            self._study.sampler = instantiate(self._config.sampler, seed=own_seed)

    def tell(self, trial: Trial, mean: float | None) -> None:
        """A failed trial has the worst value, so that the sampler avoids its neighbours."""
        self._study.tell(trial, mean, TrialState.PRUNED if mean is None else TrialState.COMPLETE)
        ending = "pruned" if mean is None else f"{self._selection.metric.name} {mean:.6g}"
        if mean == self._selection.worst:
            ending = "failed"
        values = " ".join(f"{key}={value}" for key, value in _params(trial).items())
        print(f"Trial {trial.number} ({values}): {ending}")

    def finish(self) -> list[Overrides]:
        """Retest the study's best settings, and write the results. Returns its ranking."""
        selection, complete = self._selection, self._study.get_trials(states=[TrialState.COMPLETE])
        alike = (trial for trial in complete if trial.params.keys() == self._searched.keys())
        trials = {self._setting(trial): trial for trial in alike}
        means = {setting: trial.values[0] for setting, trial in trials.items()}
        if ranked := selection.best_first(means):
            best, retest = trials[ranked[0]], selection.retest(means)
            retested = [
                {"params": _params(trials[setting]), "value": retest[setting]}
                for setting in selection.best_first(retest)
            ]
            found = {"name": "optuna", "best_params": _params(best), "best_value": best.value}
            text = yaml.safe_dump(found | {"retest": retested}, sort_keys=False, allow_unicode=True)
            write_whole(selection.sweep.folder / _RESULTS, text.encode())
            print(f"The best trial is number {best.number}.")
        if self._config.storage:
            self._study.set_user_attr(f"trials of {self._owner}", len(self._own_trials()))
        return ranked


def _params(trial: Trial | FrozenTrial) -> dict[str, Any]:
    return {key.lstrip("+"): value for key, value in trial.params.items()}


def _suggest(trial: Trial, override: Override) -> None:
    """Give the trial a value of this key, unless it has one."""
    key, sweep = override.get_key_element(), override.value()
    suggest: Any
    if isinstance(sweep, IntervalSweep):
        suggest = trial.suggest_int if isinstance(sweep.start, int) else trial.suggest_float
        suggest(key, sweep.start, sweep.end, log="log" in sweep.tags)
        return
    values: list[Any] = [*override.sweep_iterator(Transformer.encode)]
    if isinstance(sweep, RangeSweep) and not sweep.shuffle:
        suggest = trial.suggest_int if isinstance(values[0], int) else trial.suggest_float
        suggest(key, min(values), max(values), step=abs(sweep.step))
    else:
        trial.suggest_categorical(key, values)


def _storage(url: str) -> optuna.storages.RDBStorage:
    """An earlier Optuna's SQLite file is upgraded, and a copy of it is kept."""
    address = make_url(url)
    file = Path(address.database or "")
    if address.get_backend_name() == "sqlite" and file.is_file() and file.stat().st_size:
        old = optuna.storages.RDBStorage(
            url, skip_compatibility_check=True, skip_table_creation=True
        )
        if (version := old.get_current_version()) in old.get_all_versions()[1:]:
            copy = shutil.copy2(file, f"{file}.{version}")
            with warnings.catch_warnings(action="ignore"):  # of the classes that it replaces
                old.upgrade()
            print(f"{file} has been upgraded for this Optuna, and {copy} is its earlier form.")
    return optuna.storages.RDBStorage(url)


@contextmanager
def _optunas_errors() -> Iterator[None]:
    try:
        yield
    except VecgameError:
        raise
    except InstantiationException as error:
        raise VecgameError(f"hydra.sweeper: {first_line(error.__cause__ or error)}") from None
    except (ValueError, RuntimeError, ImportError, SQLAlchemyError) as error:
        raise VecgameError(f"Optuna: {first_line(error)}") from None
