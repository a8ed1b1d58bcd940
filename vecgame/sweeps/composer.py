"""Composes the jobs of a sweep: Hydra's work is done once for each combination of config groups."""

import pickle
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vecgame.checks import VecgameError
from vecgame.runs.building import unknown_settings
from vecgame.training.compose import job_from_hydra
from vecgame.training.spec import Job


class Composer:
    """Takes the place of Hydra's config loader, for the sweep with this config.

    `overrides` are those of `hydra.sweeper.params` and of the command line. The `swept` ones among
    them have several values.
    """

    def __init__(self, loader: Any, sweep: DictConfig, config_name: str) -> None:
        self._loader, self._sweep = loader, sweep
        self._has_own_config = sweep.hydra.job.config_name != config_name
        self._composed: dict[tuple[str, ...], bytes] = {}  # unpickling is quicker than a deep copy
        params = sweep.hydra.sweeper.get("params") or {}
        lines = [f"{key}={value}" for key, value in params.items()]
        parsed = OverridesParser.create(loader).parse_overrides(
            lines + unresolved(sweep.hydra.overrides.task)
        )
        self.overrides = [*{each.get_key_element(): each for each in parsed}.values()]
        self.swept = [each.key_or_group for each in self.overrides if each.is_sweep_override()]

    def load_sweep_config(self, sweep: DictConfig, lines: Sequence[str]) -> DictConfig:
        """What Hydra's own loader would return. Launchers call it by this name."""
        overrides = [*map(_parsed, lines)]
        choices = tuple(line for line in lines if not self._sets_a_value(_parsed(line)))
        if choices not in self._composed:
            self._composed[choices] = pickle.dumps(
                self._loader.load_sweep_config(sweep, [*choices])
            )
        config: DictConfig = pickle.loads(self._composed[choices])
        values = [each for each in overrides if each.input_line not in choices]
        ConfigLoaderImpl._apply_overrides_to_config(values, config)
        typed = [each for each in overrides if not each.is_hydra_override()]
        config.hydra.overrides.task = [each.input_line for each in typed]
        config.hydra.job.override_dirname = get_overrides_dirname(
            typed, **config.hydra.job.config.override_dirname
        )
        return config

    def _sets_a_value(self, override: Override) -> bool:
        """Whether it is certain to choose nothing from a config group."""
        key = override.key_or_group
        if override.package or key in self._sweep.hydra.runtime.choices:
            return isinstance(override.value(), dict)
        return "." in key or key in self._sweep.keys()  # noqa: SIM118, `in` would resolve it

    def job(self, lines: Sequence[str]) -> Job | None:
        """None if a value is known only once the job runs, as `${hydra:job.id}` is."""
        config = self.load_sweep_config(self._sweep, lines)
        try:
            folder = Path(config.hydra.sweep.dir)
            if not has_numbered_folders(config):
                folder /= str(config.hydra.sweep.subdir)
            job = job_from_hydra(config, config.hydra, folder, self._has_own_config)
        except OmegaConfBaseException:
            return None
        for group in {"learner", "model"}.intersection(self.swept, job.values):
            typed = job.typed_settings(group) | {"_target_": job.values[group].get("_target_")}
            if unknown := unknown_settings(group, typed):
                choice = f"{group}={config.hydra.runtime.choices.get(group)}"
                raise VecgameError(f"{choice} has no key '{group}.{unknown[0]}'; sweep it apart")
        return job


@cache
def _parsed(line: str) -> Override:
    return OverridesParser.create().parse_overrides([line])[0]


def unresolved(node: Any) -> Any:
    """A part of Hydra's config, with each `${...}` left as it is."""
    return OmegaConf.to_container(node, resolve=False)


def has_numbered_folders(config: DictConfig) -> bool:
    """Whether `hydra.sweep.subdir` is left at its default."""
    return bool(unresolved(config.hydra.sweep)["subdir"] == "${hydra.job.num}")
