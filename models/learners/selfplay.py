"""Self-play: one network in every seat learns the value of each action under its own play."""

import math
from collections.abc import Mapping

from torch import Tensor, nn

from vecgame.checks import Count, Rate, Samples, VecgameError
from vecgame.engines.threads import threads
from vecgame.models.learners.base import Setup, warn_if_greedy_play_fails
from vecgame.models.learners.network_learner import NetworkLearner
from vecgame.models.learners.optimiser import FallingRate
from vecgame.models.learners.snapshots import Snapshot
from vecgame.models.learners.student import Student
from vecgame.models.learners.supply import Supply
from vecgame.policy import Lookup

_KEPT_RATIO = 4  # the updates whose numbers are its powers are kept as generations


class SelfPlay(NetworkLearner):
    """Approximate policy iteration. docs/training.md describes the settings."""

    distributes = takes_opponents = True

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 5e-3,
        batch: Count = 4096,
        redraws: Samples | None = None,
        focus: Rate = 0.03,
    ) -> None:
        if batch < setup.ranks:
            raise VecgameError(f"learner.batch={batch} cannot be shared by {setup.ranks} ranks")
        default_games = 20_000_000 if setup.game.table_size else 2_000_000
        self._batch, self._rate = batch, FallingRate(lr, setup.device)
        self._student = Student(setup, self._rate)
        self._snapshot = snapshot = Snapshot(setup, self._student.average, batch, focus, redraws)
        self._supply = Supply(setup, snapshot, batch)
        saved = {"snapshot": snapshot.network, "schedule": snapshot.schedule}
        super().__init__(setup, default_games, student=self._student, **saved)
        self.keeps_lookup = bool(setup.game.table_size) and self.plays_best_network()

    def update(self) -> Mapping[str, Tensor]:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        self._rate.end_after(math.ceil(self.budget / self._batch))
        self._snapshot.prepare(self.updates)
        rows = self._supply.rows(self.updates)
        with threads(self._supply.learning_threads):
            losses = self._student.learn(rows)
        self.games += self._batch
        self.keep_generation(self.updates + 1, _KEPT_RATIO)
        self._snapshot.prepare(self.updates + 1)  # now, so that a new lookup can also be graded
        return losses

    def memory_needed(self) -> float:
        generations = 1 + int(math.log(math.ceil(self.budget / self._batch), _KEPT_RATIO))
        return self.memory_for(self._batch // self.setup.ranks, generations)

    def fresh_lookup(self) -> Lookup | None:
        return self._snapshot.team.lookup(0) if self._snapshot.is_fresh(self.updates) else None

    def diagnostics(self) -> Mapping[str, Tensor]:
        return self._student.diagnostics()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._supply.discard()
        super().load_state_dict(state)
        self._snapshot.after_loading()

    def best_network(self) -> nn.Module:
        return self._student.average

    def take_weights(self, network: nn.Module) -> None:
        self._supply.discard()
        self._student.start_from(network)
        self._snapshot.renew(self.updates)
