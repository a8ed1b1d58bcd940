"""What an exact solver offers. Solvers grade policies and never teach them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game, title_of
from vecgame.policy import Policy, View, require_fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Metric", "Solver"]

Sketch: TypeAlias = Callable[[], "Figure"]
"""Draws a picture from plain data. It can be pickled, and it does not use PyTorch."""


@dataclass(frozen=True)
class Metric:
    """A number that ranks policies. `floor` is its value for perfect play, if that is known."""

    name: str
    lower_is_better: bool = True
    floor: float | None = 0


NASH_CONV, REGRET = Metric("nash_conv"), Metric("regret")


class Solver(ABC):
    """Exact answers for one set of rules. Only `grade` is needed; the rest adds features."""

    metric: ClassVar[Metric] = REGRET

    @abstractmethod
    def grade(self, policy: Policy) -> dict[str, Any]:
        """With `policy` in every seat: `value` by seat, the `metric`, and any more, as JSON."""

    @property
    def assumes(self) -> str:
        """Which game is solved, and what is approximated."""
        return "the rules as they are played"

    def policies(self) -> dict[str, Policy]:
        """The policies that the solver derives: `optimal`, and perhaps `basic`."""
        return {}

    def remarks(self, grade: dict[str, Any]) -> dict[str, str]:
        """More figures to print below a grade, by their labels."""
        return {}

    def action_values(self, view: View) -> Tensor | None:
        """The value `[table, action]` of each action under perfect play; -inf if illegal."""
        return None

    def sketch(self, policy: Policy, title: str) -> Sketch | None:
        """A function that draws the policy beside the optimum. It may run in another process."""
        return None

    def export(self, policy: Policy, folder: Path) -> Path | None:
        """Write the policy's choices as a file named `strategy.*`, and return it."""
        return None


@lru_cache(maxsize=2)
def find_solver(game: Game) -> Solver | None:
    """The game's solver if it has one, kept so that what it has worked out is used again."""
    solver = game.make_solver()
    if not isinstance(solver, Solver | None):
        raise VecgameError(f"make_solver must return a Solver or None, not {solver!r}")
    if solver and not isinstance(solver.metric, Metric):
        raise VecgameError(f"a solver's metric must be a Metric, not {solver.metric!r}")
    return solver


def solver_for(game: Game) -> Solver:
    """The game's solver, which it has to have."""
    if solver := find_solver(game):
        return solver
    raise VecgameError(
        f"there is no exact solver for {title_of(game)}; measure policies with a match"
    )


def grade(game: Game, policy: Policy) -> dict[str, Any]:
    """Solve for `policy` in every seat. The keys are those that `task=exact` writes."""
    require_fit(policy, game)
    solver = solver_for(game)
    figures = {name: _plain(figure) for name, figure in solver.grade(policy).items()}
    for key in ("value", solver.metric.name):
        if key not in figures:
            raise VecgameError(f"{type(solver).__name__}.grade must return the key '{key}'")
    if not isinstance(figures["value"], list) or len(figures["value"]) != game.seats:
        raise VecgameError(f"the 'value' of {type(solver).__name__} must be a list, one a seat")
    return {**figures, "assumes": solver.assumes}


def _plain(figure: Any) -> Any:
    """`figure` with Python's numbers in the place of tensors and arrays."""
    if isinstance(figure, list | tuple):
        return [*map(_plain, figure)]
    return figure.tolist() if hasattr(figure, "tolist") else figure
