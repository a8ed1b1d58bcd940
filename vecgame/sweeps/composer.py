"""Composes the jobs of a sweep before any of them is launched."""

from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vecgame.checks import VecgameError
from vecgame.runs.building import unknown_settings
from vecgame.training.compose import job_from_hydra
from vecgame.training.spec import Job


class Composer:
    """Hydra's config loader, which also remembers each job that the sweeper has it compose.

    `overrides` are those of `hydra.sweeper.params` and of the command line. The `swept` ones among
    them have several values.
    """

    def __init__(self, loader: Any, sweep: DictConfig, config_name: str) -> None:
        self._loader, self._sweep = loader, sweep
        self._has_own_config = sweep.hydra.job.config_name != config_name
        self._jobs: dict[tuple[str, ...], Job | None] = {}
        params = sweep.hydra.sweeper.get("params") or {}
        lines = [f"{key}={value}" for key, value in params.items()]
        parsed = OverridesParser.create(loader).parse_overrides(
            lines + unresolved(sweep.hydra.overrides.task)
        )
        self.overrides = [*{each.key_or_group: each for each in parsed}.values()]
        self.swept = {
            each.key_or_group: each for each in self.overrides if each.is_sweep_override()
        }

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        config: DictConfig = self._loader.load_sweep_config(master_config, sweep_overrides)
        self._jobs[tuple(sweep_overrides)] = job = self._as_job(config)
        for choice in sweep_overrides:
            group = choice.partition("=")[0]
            if job and group in ("learner", "model") and group in self.swept:
                typed = job.typed_settings(group) | {"_target_": job.values[group].get("_target_")}
                if unknown := unknown_settings(group, typed):
                    raise VecgameError(
                        f"{choice} has no key '{group}.{unknown[0]}'; sweep it apart"
                    )
        return config

    def job(self, overrides: list[str]) -> Job | None:
        """None if a value is known only once the job runs, as `${hydra:job.id}` is."""
        if tuple(overrides) not in self._jobs:
            self.load_sweep_config(self._sweep, overrides)
        return self._jobs[tuple(overrides)]

    def first_job(self) -> Job | None:
        """With the first of each key's choices. A range of numbers is left at its default."""
        lines = []
        for each in self.overrides:
            if not each.is_sweep_override():
                lines.append(str(each.input_line))
            elif each.is_discrete_sweep():
                lines.append(f"{each.get_key_element()}={next(each.sweep_string_iterator())}")
        return self.job(lines)

    def _as_job(self, config: DictConfig) -> Job | None:
        try:
            folder = Path(config.hydra.sweep.dir)
            if not has_numbered_folders(config):
                folder /= str(config.hydra.sweep.subdir)
            return job_from_hydra(config, config.hydra, folder, self._has_own_config)
        except OmegaConfBaseException:
            return None


def unresolved(node: Any) -> Any:
    """A part of Hydra's config, with each `${...}` left as it is."""
    return OmegaConf.to_container(node, resolve=False)


def has_numbered_folders(config: DictConfig) -> bool:
    """Whether `hydra.sweep.subdir` is left at its default."""
    return bool(unresolved(config.hydra.sweep)["subdir"] == "${hydra.job.num}")
