"""Keeps a run's best policy so far, and the evenly spaced ones that `keep` asks for."""

from vecgame.engines.devices import CPU, require_memory
from vecgame.grading.solver import Metric
from vecgame.models import Learner
from vecgame.runs.checkpoint import BEST, Checkpoint, SavedPolicy
from vecgame.training.clock import has_passed_a_mark

_COPIES = 3  # saving a checkpoint takes two more of each tensor


class Keeper:
    """Its `policies` go into each checkpoint. A generation is named by its update."""

    def __init__(self, learner: Learner, keep: int | None, saved: Checkpoint | None) -> None:
        self._learner, self._keep = learner, keep or 0
        self.policies = dict(saved.policies) if saved else {}
        self._games = learner.games  # after the update before
        if keep:
            size = sum(tensor.nbytes for tensor in learner.policy_state().values())
            require_memory(CPU, _COPIES * keep * size, f"keep={keep}")

    def is_due(self) -> bool:
        """Whether the policy is to be kept as a generation after the last update."""
        return has_passed_a_mark(self._learner, self._keep, self._games)

    def after_update(self) -> None:
        """Keep the policy as a generation, if one is due."""
        if self.is_due():
            self.policies[str(self._learner.updates)] = self._present_policy(None)
        self._games = self._learner.games

    def after_grade(self, metric: Metric, grade: float) -> None:
        """Keep the policy as the best, unless an earlier one was better."""
        best = self.policies.get(BEST)
        if not best or best.grade is None or metric.is_as_good(grade, best.grade):
            self.policies[BEST] = self._present_policy(grade)

    def _present_policy(self, grade: float | None) -> SavedPolicy:
        learner = self._learner
        state = {name: t.detach().to(CPU, copy=True) for name, t in learner.policy_state().items()}
        return SavedPolicy(learner.games, learner.updates, grade, state)
