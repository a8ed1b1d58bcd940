"""What an exact solver offers. Solvers grade policies and never teach them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.policy import Policy, View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Sketch: TypeAlias = Callable[[], "Figure"]
"""Draws a picture from plain data. It can be pickled, and it does not use PyTorch."""


class Solver(ABC):
    """Exact answers for one set of rules."""

    metric: ClassVar[str]  # the key of `grade` that holds the distance from perfect play

    @property
    @abstractmethod
    def assumes(self) -> str:
        """Which game is solved, and what is approximated."""

    @abstractmethod
    def policies(self) -> dict[str, Policy]:
        """The policies that the solver derives, by name. One is `optimal`."""

    @abstractmethod
    def grade(self, policy: Policy) -> dict[str, Any]:
        """With `policy` in every seat: `value` by seat, the `metric`, and any more, as JSON."""

    @abstractmethod
    def action_values(self, view: View) -> Tensor:
        """The value `[table, action]` of each action under perfect play; -inf if illegal."""

    @abstractmethod
    def sketch(self, policy: Policy, title: str) -> Sketch:
        """All that `picture` has to compute, without the drawing, which may be done elsewhere."""

    def picture(self, policy: Policy, title: str) -> "Figure":
        """The policy beside the optimum, with the cost of each mistake."""
        return self.sketch(policy, title)()

    @abstractmethod
    def export(self, policy: Policy, folder: Path) -> Path:
        """Write the policy's choices as a file named `strategy.*`, and return it."""


@lru_cache(maxsize=2)
def solver_for(game: Game) -> Solver:
    """The solver for a game, kept so that what it has worked out is used again."""
    solver: Solver | None = game.make_solver()
    if solver:
        return solver
    raise VecgameError(f"there is no exact solver for {game}; measure policies with a match")


def grade(game: Game, policy: Policy) -> dict[str, Any]:
    """Solve for `policy` in every seat. The keys are those that `task=exact` writes."""
    solver = solver_for(game)
    policy._require(game)
    return {**solver.grade(policy), "assumes": solver.assumes}
