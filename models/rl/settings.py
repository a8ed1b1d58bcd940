"""A learner's settings are one dataclass. Those marked `PerRun` may differ within a stack.

A lone run has plain numbers. In a stack, each such setting is a column `[run, 1]`, which broadcasts
against a batch `[run, row]` and against flat weights `[run, weight]`.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

import torch

from vecgame.checks import Rate

T = TypeVar("T")

_PER_RUN = "may differ between the runs of a stack"
PerRun: TypeAlias = Annotated[T, _PER_RUN]


@dataclass(frozen=True, kw_only=True)
class OptimiserSettings:
    """What every learner of a network has."""

    lr: PerRun[Rate]
    optimizer: str = "adam"
    optimizer_kwargs: dict[str, Any] | None = None


def per_run_keys(kind: Any) -> tuple[str, ...]:
    """The fields of a class of settings that are marked `PerRun`."""
    hints = get_type_hints(kind, include_extras=True)
    return tuple(
        key for key, hint in hints.items() if _PER_RUN in getattr(hint, "__metadata__", ())
    )


def with_values(settings: T, values: Mapping[str, Any]) -> T:
    """A copy with these values, which may be tensors and so are not checked."""
    changed = copy.copy(settings)
    vars(changed).update(values)
    return changed


def as_columns(rows: Sequence[T], device: torch.device) -> T:
    """The settings of a stack whose runs have these. A limit that is None becomes infinite."""

    def column(values: Sequence[Any]) -> Any:
        if isinstance(values[0], list | tuple):
            return tuple(map(column, zip(*values, strict=True)))
        numbers = [[math.inf if value is None else value] for value in values]
        return torch.tensor(numbers, dtype=torch.float32, device=device)

    keys = per_run_keys(type(rows[0]))
    return with_values(rows[0], {key: column([getattr(row, key) for row in rows]) for key in keys})
