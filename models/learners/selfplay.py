"""The default learner."""

import math
from collections.abc import Mapping

from torch import Tensor, nn

from vecgame.checks import Count, Rate, Samples, Share, VecgameError, Weight
from vecgame.engines.threads import threads
from vecgame.models.learners.actor import Actor
from vecgame.models.learners.base import Setup, warn_if_greedy_play_fails
from vecgame.models.learners.network_learner import NetworkLearner
from vecgame.models.learners.optimiser import Schedule
from vecgame.models.learners.value_trainer import Betas, Hyperparameters, ValueTrainer
from vecgame.policy import Lookup

_KEPT_RATIO = 4  # the network is kept as a generation after updates 1, 4, 16 and so on


class SelfPlay(NetworkLearner):
    """Monte Carlo policy iteration with rollouts (Tesauro and Galperin, 1996, NIPS 9).

    An actor plays a frozen copy of the network's EMA in every seat, samples near-tie states, and
    labels every action there by rollouts with common random numbers. The network regresses on those
    labels, and the policy is greedy in its EMA. docs/training.md describes the settings.
    """

    distributes = takes_opponents = True

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 5e-3,
        batch: Count = 4096,
        redraws: Samples | None = None,
        focus: Rate = 0.03,
        *,
        epsilon: Share | None = None,
        schedule: Schedule = "linear",
        betas: Betas = (0.9, 0.99),
        weight_decay: Weight = 0,
        max_grad_norm: Rate | None = None,
        ema_span: Share = 0.125,
        advantage_weight: Weight = 1,
        value_weight: Weight = 0.1,
        win_weight: Weight = 0.02,
    ) -> None:
        if batch < setup.ranks:
            raise VecgameError(f"learner.batch={batch} cannot be shared by {setup.ranks} ranks")
        default_games = 20_000_000 if setup.game.table_size else 2_000_000
        self._batch_games = batch
        settings = Hyperparameters(
            lr=lr,
            schedule=schedule,
            betas=betas,
            weight_decay=weight_decay,
            max_grad_norm=max_grad_norm,
            ema_span=ema_span,
            advantage_weight=advantage_weight,
            value_weight=value_weight,
            win_weight=win_weight,
        )
        self._value_trainer = ValueTrainer(setup, settings)
        self._actor = Actor(setup, [self._value_trainer.ema], batch, focus, redraws, epsilon)
        # These names are those of the tensors in a checkpoint.
        super().__init__(
            setup, default_games, student=self._value_trainer.state, **self._actor.state
        )
        self.keeps_lookup = bool(setup.game.table_size) and self.plays_best_network()

    def best_network(self) -> nn.Module:
        return self._value_trainer.ema

    def take_weights(self, network: nn.Module) -> None:
        self._value_trainer.start_from(network)
        self._actor.sync(self.updates)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._actor.after_loading()

    def fresh_lookup(self) -> Lookup | None:
        return self._actor.fresh_lookup(self.updates)

    def diagnostics(self) -> Mapping[str, Tensor]:
        return self._value_trainer.diagnostics()

    def memory_needed(self) -> float:
        generations = 1 + int(math.log(self._total_updates, _KEPT_RATIO))
        return self.memory_for(self._batch_games // self.setup.ranks, generations)

    @property
    def _total_updates(self) -> int:
        return math.ceil(self.budget / self._batch_games)

    def update(self) -> Mapping[str, Tensor]:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        batch, progress = self._actor.collect(self.updates), self.updates / self._total_updates
        with threads(self._actor.learner_threads):
            sums = self._value_trainer.backward(batch)  # the loss against the rollouts
            curves = self._value_trainer.step(sums, progress)  # Adam, then the EMA
        self.games += self._batch_games
        self.keep_generation(self.updates + 1, _KEPT_RATIO)
        self._actor.sync_if_due(self.updates + 1)  # early, so that a grade can reuse its lookup
        return curves
