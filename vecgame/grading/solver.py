"""The interface of an exact solver. Solvers only grade policies, and never train them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from torch import Tensor

from vecgame.display import Figure
from vecgame.grading import accuracy
from vecgame.grading.accuracy import PolicyValues
from vecgame.policy import Policy, View

Sketch: TypeAlias = Callable[[], Figure]
"""Draws a picture from plain data. It can be pickled, and it does not use PyTorch."""


@dataclass(frozen=True)
class Metric:
    """A number that ranks policies. `floor` is its value for perfect play, if that is known."""

    name: str
    lower_is_better: bool = True
    floor: float | None = 0

    def is_as_good(self, value: float, other: float) -> bool:
        return value <= other if self.lower_is_better else value >= other


NASH_CONV, REGRET = Metric("nash_conv"), Metric("regret")


class Solver(ABC):
    """Exact answers for one set of rules. Only `grade` is needed; the rest adds features."""

    metric: ClassVar[Metric] = REGRET
    grade_error: float = 0  # of an approximate solver; a run's curve never falls below it

    @abstractmethod
    def grade(self, policy: Policy) -> dict[str, Any]:
        """JSON figures for `policy` in every seat: `value` by seat, the `metric`, and any more."""

    def grade_together(self, policies: Sequence[Policy]) -> list[dict[str, Any]]:
        """`value`, the `metric` and the `errors` of each policy. A GPU may solve them at once."""
        return [self.grade(policy) | self.errors(policy) for policy in policies]

    def policy_values(self, policy: Policy) -> PolicyValues | None:
        """What each decision is worth while every seat follows `policy`."""
        return None

    def errors(self, policy: Policy) -> dict[str, float]:
        """How far the policy's estimates are from `policy_values`, if there are both."""
        exact = self.policy_values(policy) if policy.gives_estimates else None
        return accuracy.errors(policy, exact) if exact else {}

    @property
    def assumes(self) -> str:
        """Which game is solved, and what is approximated."""
        return "the rules as they are played"

    def games_between_grades(self) -> int:
        """The fewest that a run should train on, where a grade takes as long as many games do."""
        return 0

    def for_curves(self) -> "Solver":
        """The solver for the many grades of a training run, which may be a quicker one."""
        return self

    def policies(self) -> dict[str, Policy]:
        """The policies that the solver derives: `optimal`, and perhaps `basic`."""
        return {}

    def lineup_values(self, lineup: Sequence[Policy]) -> list[float] | None:
        """Each seat's mean reward, with `lineup[seat]` playing it."""
        return None

    def best_response(self, policy: Policy) -> Policy | None:
        """The policy that wins most in any one seat while `policy` plays all the others."""
        return None

    def remarks(self, grade: dict[str, Any]) -> dict[str, str]:
        """More figures to print below a grade, by their labels."""
        return {}

    def action_values(self, view: View) -> Tensor | None:
        """The value `[table, action]` of each action under perfect play; -inf if illegal."""
        return None

    def win_chances(self, view: View) -> Tensor | None:
        """The chance `[table]` that the seat to act gets a positive reward under perfect play."""
        return None

    def sketch(self, policy: Policy, title: str) -> Sketch | None:
        """A function that draws the policy beside the optimum. It may run in another process."""
        return None

    def thumbnail(self, policy: Policy, title: str) -> Sketch | None:
        """The same for TensorBoard, which shows a picture at about 350 by 230 pixels."""
        return self.sketch(policy, title)

    def export(self, policy: Policy, folder: Path) -> Path | None:
        """Write the policy's choices as a file named `strategy.*`, and return it."""
        return None
