"""The default learner."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from vecgame.engines.threads import threads
from vecgame.models.rl.actor import Actor
from vecgame.models.rl.learner import Setup, warn_if_greedy_play_fails
from vecgame.models.rl.losses import Loss, dueling_errors, win_loss
from vecgame.models.rl.network_learner import NetworkLearner
from vecgame.models.rl.rollouts import Batch
from vecgame.models.rl.value_trainer import SelfPlaySettings, ValueTrainer
from vecgame.policy import Lookup

_GAMES_WITH_LOOKUP, _GAMES_WITHOUT_LOOKUP = 13_000_000, 2_000_000
_KEPT_RATIO = 4  # the network is kept as a generation after updates 1, 4, 16 and so on


def default_games(setup: Setup) -> int:
    return _GAMES_WITH_LOOKUP if setup.game.table_size else _GAMES_WITHOUT_LOOKUP


class RolloutLearner(NetworkLearner):
    """What self-play and the league share: an actor, and a regression on its rollouts."""

    settings: SelfPlaySettings
    _actor: Actor

    def loss(self, batch: Batch, values: Tensor, win_logit: Tensor) -> Loss:
        """The error of the network's `values[row, action]` and `win_logit[row]`.

        The advantages decide which action is taken, so by default the state value and the chance of
        winning get smaller weights.
        """
        settings = self.settings
        advantage, value = dueling_errors(values, batch.value, batch.legal, self.setup.game.stake)
        win = win_loss(win_logit, batch.of_greedy_action(batch.win, values.detach()))
        loss = settings.advantage_weight * advantage + settings.value_weight * value
        curves = {"loss/advantage": advantage, "loss/value": value, "loss/win": win}
        return loss + settings.win_weight * win, curves

    def trainer_of(
        self, setup: Setup, network: nn.Module, settings: SelfPlaySettings
    ) -> ValueTrainer:
        return ValueTrainer(setup, network, settings, self.loss_of_each_run, self.is_built_in)

    @property
    def keeps_lookup(self) -> bool:
        return bool(self.setup.game.table_size) and type(self).policy is NetworkLearner.policy

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._actor.after_loading()

    def unused_settings(self) -> dict[str, str]:
        unused = {}
        if self.setup.game.private_cards:
            unused["learner.redraws"] = "private cards are never redrawn"
        if self.settings.optimizer != "adam":
            unused["learner.betas"] = "that optimiser takes learner.optimizer_kwargs"
        return unused


class SelfPlay(RolloutLearner):
    """Monte Carlo policy iteration with rollouts (Tesauro and Galperin, 1996, NIPS 9).

    An actor plays a frozen copy of the network's EMA in every seat, samples near-tie states, and
    labels every action there by rollouts with common random numbers. The network regresses on those
    labels, and the policy is greedy in its EMA.
    """

    Settings = SelfPlaySettings
    distributes = takes_opponents = True

    def __init__(self, setup: Setup, **settings: Any) -> None:
        each_run = self.read_settings(setup, settings)
        setup.among_ranks.require_share("batch", self.settings.batch)
        self._trainer = self.trainer_of(setup, setup.network(), self.settings)
        self._actor = Actor(setup, self._trainer.ema, self.settings.batch, each_run)
        super().__init__(
            setup, default_games(setup), student=self._trainer.state, **self._actor.state
        )

    def update(self) -> Mapping[str, Tensor]:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        batch = self._actor.collect(self.updates)
        with threads(self._actor.learner_threads):
            curves = self._trainer.learn(batch, self.updates / self._total_updates, self.updates)
        self.games += self.settings.batch
        self.keep_generation(self.updates + 1, _KEPT_RATIO)
        if self.games >= self.budget:  # for the last grade
            self._actor.sync(self.updates + 1)
        self._actor.sync_if_due(self.updates + 1)  # early, so that a grade can reuse its lookup
        return curves

    @property
    def _total_updates(self) -> int:
        return math.ceil(self.budget / self.settings.batch)

    def best_network(self) -> nn.Module:
        return self._trainer.ema

    def take_weights(self, network: nn.Module) -> None:
        self._trainer.start_from(network)
        self._actor.sync(self.updates)

    def has_fresh_lookup(self) -> bool:
        return self.keeps_lookup and self._actor.is_fresh(self.updates)

    def fresh_lookup(self, run: int = 0) -> Lookup | None:
        return self._actor.lookup(run) if self.has_fresh_lookup() else None

    def diagnostics(self) -> Mapping[str, Tensor]:
        return self._trainer.diagnostics()

    def memory_needed(self) -> float:
        generations = 1 + int(math.log(self._total_updates, _KEPT_RATIO))
        rows = self.settings.batch // self.setup.ranks
        return self.memory_for(rows, generations) + self._actor.memory_needed()
