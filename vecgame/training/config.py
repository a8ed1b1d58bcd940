"""The keys of a training run, with their types, and a job: the values that a user gave them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from vecgame.checks import Count, Range, Seed, VecgameError, Weight, checked, checked_arguments
from vecgame.engines import Backend
from vecgame.models.networks.precision import Precision

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """One config as Hydra has composed it, before any value is checked."""

    values: dict[str, Any]
    typed: list[str]  # the keys that the user gave; the other values are defaults or presets
    default_folder: Path  # for a job without `out`
    has_own_config: bool = False  # whether the user has replaced it all, with --config-name
    is_in_sweep: bool = False
    has_auto_learner: bool = False  # whether it has left the choice of a learner to the game

    def typed_settings(self, group: str) -> dict[str, Any]:
        """What the user gave as `game.KEY=`, `model.KEY=` or `learner.KEY=`."""
        keys = {key.split(".")[1] for key in self.typed if key.startswith(f"{group}.")}
        return {key: value for key, value in self.values[group].items() if key in keys}


def is_sweep(hydra: Any) -> bool:
    """Whether the job is one of a multirun. `hydra` is Hydra's own part of its config."""
    return bool(hydra.mode == RunMode.MULTIRUN)


def job_from_hydra(config: DictConfig, hydra: Any, folder: Path, own_config: bool = False) -> Job:
    """The job for a composed `config`. `hydra` is Hydra's own part of it."""
    typed = [override.lstrip("+~").partition("=")[0] for override in hydra.overrides.task]
    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    has_auto_learner = hydra.runtime.choices.get("learner") == "auto"
    return Job(values, typed, folder, own_config, is_sweep(hydra), has_auto_learner)


@dataclass(frozen=True)
class Common:
    """See conf/common.yaml."""

    device: str
    backend: Backend
    seed: Seed
    games: Count | None
    tables: Count | None
    threads: Annotated[int, Range(1, 1024)] | None
    out: str | None
    trust: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class TrainConfig(Common):
    """See conf/train.yaml."""

    game: dict[str, Any]
    model: dict[str, Any]
    learner: dict[str, Any]
    resume: str | None
    init_from: str | None
    if_exists: Literal["fail", "resume"]
    checkpoint_seconds: Annotated[float, Range(0)]
    grades: Annotated[int, Range(1, 10_000)] | None
    graphs: bool = True
    opponents: Any = None
    stop_at: float | None = None
    max_seconds: Weight | None = None
    keep: Annotated[int, Range(0, 1000)] | None = None
    together: Literal["auto", True, False] = "auto"
    precision: Precision = "fp32"


def preset(group: str, name: str) -> dict[str, Any]:
    """The settings of one of our presets, such as conf/learner/mirror_kuhn.yaml."""
    file = resources.files("vecgame.conf") / group / f"{name}.yaml"
    if not file.is_file():
        raise VecgameError(f"vecgame has no {group} called '{name}'")
    own: Any = OmegaConf.to_container(OmegaConf.create(file.read_text()))
    parent = own.pop("defaults", [None])[0]
    return (preset(group, parent) if parent else {}) | dict(own)


def policy_names(key: str, value: Any) -> list[str]:
    """The value of a key that takes no policy, one, or a list."""
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [checked(key, each, str) for each in values]


def parse(schema: type[T], values: Mapping[str, Any]) -> T:
    """Check `values`, refusing unknown keys even if they were added with `+`."""
    return schema(**checked_arguments(schema, values))
