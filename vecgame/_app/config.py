"""The typed configs. For `game`, `model` and `learner` the schema is the target's constructor."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from torch import nn

from vecgame._checks import Count, Range, Seed, VecgameError, checked_arguments
from vecgame.core import Game
from vecgame.engines import Backend, Engine
from vecgame.models import Learner, Setup

T = TypeVar("T")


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


@dataclass(frozen=True)
class EvaluateConfig(Common):
    """See conf/evaluate.yaml."""

    task: Literal["match", "exact", "strategy", "hand", "crossplay", "histories", "sweep", "play"]
    policy: Any
    opponents: Any
    temperature: Annotated[float, Range(0)]
    hand: list[str] | None
    upcard: str | list[str] | None
    path: str | None
    hints: bool
    game: dict[str, Any] | None = None


def parse(schema: type[T], values: Mapping[str, Any]) -> T:
    """Check `values`, refusing unknown keys even if they were added with `+`."""
    return schema(**checked_arguments(schema, values))


def _named_class(group: str, values: Any, base: type[T]) -> type[T]:
    """The class that `values` names as its `_target_`.

    Only subclasses of `base` pass, since a checkpoint from anywhere may hold the name.
    """
    if not isinstance(values, Mapping) or not isinstance(name := values.get("_target_"), str):
        raise VecgameError(f"{group} needs a `_target_` that names a class")
    try:
        cls = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise VecgameError(f"cannot import {group}._target_={name}: {error}") from None
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise VecgameError(f"{group}._target_={name} is not a subclass of {base.__name__}")
    return cls


def _target(group: str, values: Any, base: type[T], supplied: int) -> "partial[T]":
    """The class that `values` names, with its settings bound."""
    cls = _named_class(group, values, base)
    settings = {key: value for key, value in values.items() if key != "_target_"}
    return partial(cls, **checked_arguments(cls, settings, f"{group}.", supplied))


def learner_class(values: Mapping[str, Any]) -> type[Learner]:
    """The class of the learner that a config describes."""
    return _named_class("learner", values, Learner)  # type: ignore[type-abstract]


def build_game(values: Mapping[str, Any]) -> Game:
    """The game that a config describes."""
    return _target("game", values, Game, 0)()  # type: ignore[type-abstract]


def build_learner(
    config: Mapping[str, Any], engine: Engine, rank: int = 0, ranks: int = 1
) -> Learner:
    """The untrained learner that a training config describes."""
    network = partial(_target("model", config["model"], nn.Module, 1), engine.game)
    seed, games, tables = config["seed"], config["games"], config["tables"]
    setup = Setup(engine, network, seed, games, tables, rank, ranks, config.get("graphs", True))
    return _target("learner", config["learner"], Learner, 1)(setup)  # type: ignore[type-abstract]


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
