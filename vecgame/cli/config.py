"""The keys of the two commands, with their types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from vecgame.checks import Count, Range, Seed, checked, checked_arguments
from vecgame.engines import Backend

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


@dataclass(frozen=True)
class EvaluateConfig(Common):
    """See conf/evaluate.yaml."""

    task: str
    policy: Any
    opponents: Any
    temperature: Annotated[float, Range(0)] | None
    hand: list[str] | None
    upcard: str | list[str] | None
    path: str | None
    hints: bool
    figures: Literal["png", "pdf", "svg"] = "png"
    responder: dict[str, Any] | None = None
    game: dict[str, Any] | None = None
    shoe: list[Annotated[int, Range(0)]] | None = None
    removed: Any = None
    counter: dict[str, Any] | None = None


@dataclass(frozen=True)
class ResponderConfig:
    """See conf/responder."""

    games: Count
    deals: Annotated[int, Range(2, 10**12)]
    model: dict[str, Any]
    learner: dict[str, Any]
    warm_start: bool = False
    run: str | None = None


def policy_names(key: str, value: Any) -> list[str]:
    """The value of a key that takes no policy, one, or a list."""
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [checked(key, each, str) for each in values]


def parse(schema: type[T], values: Mapping[str, Any]) -> T:
    """Check `values`, refusing unknown keys even if they were added with `+`."""
    return schema(**checked_arguments(schema, values))
