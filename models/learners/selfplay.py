"""The default learner."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from torch import Tensor, nn

from vecgame.checks import Count, Rate, Samples, Share, Weight
from vecgame.core import Game
from vecgame.engines.threads import threads
from vecgame.models.learners.actor import GAMES_AT_ONCE, Actor, StackedActor
from vecgame.models.learners.base import Setup, warn_if_greedy_play_fails
from vecgame.models.learners.network_learner import NetworkLearner
from vecgame.models.learners.optimiser import Schedule
from vecgame.models.learners.rollouts import unused_by_rollouts
from vecgame.models.learners.stack import Stack
from vecgame.models.learners.value_trainer import (
    Betas,
    Hyperparameters,
    StackedValueTrainer,
    ValueTrainer,
)
from vecgame.models.networks.mlp import MLP
from vecgame.policy import Lookup

_GAMES_WITH_LOOKUP, _GAMES_WITHOUT_LOOKUP = 20_000_000, 2_000_000  # the default budgets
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
        setup.among_ranks.require_share("batch", batch)
        default_games = _GAMES_WITH_LOOKUP if setup.game.table_size else _GAMES_WITHOUT_LOOKUP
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
        self._fresh_lookup = self._actor.fresh_lookup  # or that of a stack's actor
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
        return self._fresh_lookup(self.updates)

    def diagnostics(self) -> Mapping[str, Tensor]:
        return self._value_trainer.diagnostics()

    def unused_settings(self) -> dict[str, str]:
        return unused_by_rollouts(self.setup.game)

    def memory_needed(self) -> float:
        generations = 1 + int(math.log(self._total_updates, _KEPT_RATIO))
        return self.memory_for(self._batch_games // self.setup.ranks, generations)

    @property
    def _total_updates(self) -> int:
        return math.ceil(self.budget / self._batch_games)

    def update(self) -> Mapping[str, Tensor]:
        return self._update(self._actor, self._value_trainer, [self])

    def _update(
        self, actor: Actor, trainer: ValueTrainer, members: Sequence["SelfPlay"]
    ) -> Mapping[str, Tensor]:
        """One update of this learner alone, or of all the members of its stack."""
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        batch, progress = actor.collect(self.updates), self.updates / self._total_updates
        with threads(actor.learner_threads):
            sums = trainer.backward(batch)  # the loss against the rollouts
            curves = trainer.step(sums, progress)  # Adam, then the EMA
        for member in members:
            member.games += self._batch_games
            member.keep_generation(self.updates + 1, _KEPT_RATIO)
        actor.sync_if_due(self.updates + 1)  # early, so that a grade can reuse its lookup
        return curves


class SelfPlayStack(Stack[SelfPlay]):
    """Runs of self-play that share one actor and one trainer."""

    may_differ = frozenset({"focus", "epsilon", *Hyperparameters.__annotations__} - {"schedule"})
    default_games = _GAMES_WITH_LOOKUP

    def __init__(self, members: Sequence[SelfPlay]) -> None:
        super().__init__(members)
        self._trainer = StackedValueTrainer([member._value_trainer for member in members])
        self._actor = StackedActor([member._actor for member in members], self._trainer.ema_weights)
        for place, member in enumerate(members):
            member._fresh_lookup = partial(self._actor.fresh_lookup, source=place)

    @staticmethod
    def obstacle(game: Game, model: type) -> str:
        if model is not MLP:
            return "only model=mlp can be stacked"
        return "" if game.table_size else f"this {game.name} has too many observations for a lookup"

    @staticmethod
    def bytes_of_a_member(member: SelfPlay) -> float:
        game = member.setup.game
        prefetched = GAMES_AT_ONCE * 8 * (game.words + len(game.fields) + 4 * len(game.actions))
        return member.memory_needed() + prefetched + 3 * game.table_size

    def update(self) -> Mapping[str, Tensor]:
        return self.members[0]._update(self._actor, self._trainer, self.members)

    def diagnostics(self) -> Mapping[str, Tensor]:
        return self._trainer.diagnostics()
