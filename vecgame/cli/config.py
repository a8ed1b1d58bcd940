"""The keys of evaluate.py, with their types."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from vecgame.checks import Count, Range
from vecgame.training.spec import Common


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
    hands: list[list[str]] | None = None
    seat: int | None = None
    objective: str | None = None


@dataclass(frozen=True)
class ResponderConfig:
    """See conf/responder."""

    games: Count
    deals: Annotated[int, Range(2, 10**12)]
    model: dict[str, Any]
    learner: dict[str, Any]
    warm_start: bool = False
    run: str | None = None
    name: str = "custom"
