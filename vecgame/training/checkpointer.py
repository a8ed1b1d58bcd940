"""A run's folder: its lock, config.yaml, its checkpoints and result.json."""

from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from vecgame.checks import VecgameError, describe
from vecgame.engines.devices import CPU, require_memory
from vecgame.engines.threads import in_background
from vecgame.grading.solver import Metric
from vecgame.models import Learner
from vecgame.runs.checkpoint import BEST, Checkpoint, SavedPolicy
from vecgame.runs.folder import (
    CHECKPOINT,
    RESULT,
    claim,
    require_unused,
    write_aside,
    write_config,
    write_result,
)
from vecgame.training.spec import Job, RunSpec

_COPIES = 3  # saving a checkpoint takes two more of each tensor


def record_refusal(job: Job, error: Exception) -> None:
    """Say in a new run's folder why its settings were refused. The folder stays free."""
    with suppress(VecgameError, OSError), claim(folder := job.folder):
        require_unused(folder)
        write_config(folder, job.values)
        write_result(folder, "failed", {"error": describe(error)})


class Checkpointer:
    """It locks the run's folder until `close` is called. Its `policies` go into each checkpoint."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec, self.folder = spec, spec.name.absolute()  # the caller may change its own folder
        self.config = asdict(spec.config)
        self.policies = dict(spec.saved.policies) if spec.saved else {}
        self._staged: Future[Path] | None = None
        with ExitStack() as lock:
            lock.enter_context(claim(spec.name))
            if not spec.saved:
                require_unused(spec.name)
                # This result stays only if the process is killed.
                self.write_result("failed", {"error": "it stopped before its first game"})
                write_config(self.folder, self.config)
            self._lock = lock.pop_all()

    def begin(self, learner: Learner, seconds: float) -> None:
        """Save the learner before its first game, with every default filled in."""
        self.config |= {
            "game": self.config["game"] | asdict(learner.setup.game),
            "games": learner.budget,
            "trust": False,  # a run cannot vouch for itself
        }
        if keep := self._spec.config.keep:
            size = sum(tensor.nbytes for tensor in learner.policy_state().values())
            require_memory(CPU, _COPIES * keep * size, f"keep={keep}")
        self.stage(learner, learner.state_dict(), seconds)
        self.commit()
        write_config(self.folder, self.config)
        (self.folder / RESULT).unlink(missing_ok=True)

    def keep_generation(self, policy: SavedPolicy) -> None:
        self.policies[str(policy.updates)] = policy

    def keep_if_best(self, metric: Metric, policy: SavedPolicy) -> None:
        """Keep a policy that has a grade, unless an earlier one was better."""
        best, grade = self.policies.get(BEST), policy.grade
        if grade is not None and (
            not best or best.grade is None or metric.is_as_good(grade, best.grade)
        ):
            self.policies[BEST] = policy

    def stage(self, learner: Learner, state: dict[str, Tensor], seconds: float) -> None:
        """Have `state` written beside the checkpoint. `learner` may be that of the run's stack."""
        saved = self._spec.saved
        checkpoint = Checkpoint(
            config=self.config,
            game_id=learner.setup.game.id,
            games=learner.games,
            updates=learner.updates,
            seconds=seconds,
            state=state,
            has_own_deals=learner.setup.has_own_deals,
            is_graded_on_its_deck=saved.is_graded_on_its_deck if saved else True,
            policies=dict(self.policies),
            earlier_budgets=saved.budgets_before(learner.budget) if saved else [],
            batch_growth=learner.setup.growth.factors,
        )
        path = self.folder / CHECKPOINT
        self._staged = in_background(lambda: write_aside(path, checkpoint.as_bytes()))

    @property
    def is_writing(self) -> bool:
        return bool(self._staged and not self._staged.done())

    def wait_until_staged(self) -> None:
        if self._staged:
            self._staged.result()

    def commit(self) -> None:
        """Replace the checkpoint by what has been staged, which takes only an instant."""
        staged, self._staged = self._staged, None
        if staged:
            staged.result().replace(self.folder / CHECKPOINT)

    def close(self) -> None:
        """A run that fails keeps a checkpoint that was being written, which is a good one."""
        with self._lock, suppress(Exception):
            self.commit()

    def write_result(self, status: str, fields: Mapping[str, Any]) -> None:
        write_result(self.folder, status, fields)
