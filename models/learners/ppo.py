"""The PPO baseline."""

import copy
from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from vecgame.aliases import with_old_names
from vecgame.checks import Count, Range, Rate, Share, Weight
from vecgame.engines import Work
from vecgame.models.learners.base import Setup
from vecgame.models.learners.batch_learner import BatchLearner
from vecgame.models.learners.capacity import Headroom
from vecgame.models.learners.decisions import Decisions
from vecgame.models.learners.losses import (
    entropy_of,
    kl_divergence,
    log_policy,
    mean,
    of_action,
    state_value,
)
from vecgame.models.learners.optimiser import Optimiser, ema_update
from vecgame.models.networks.outputs import map_values, values_of
from vecgame.models.policies.network import NetworkPolicy
from vecgame.policy import Policy


@with_old_names
class PPO(BatchLearner):
    """Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347), with GAE.

    `magnet` adds a KL penalty towards an EMA of the policy, as in magnetic mirror descent (Sokota
    et al., 2023, arXiv:2206.05825). docs/learners.md describes the settings.
    """

    distributes = True
    needs = Work.MATCHES
    usual_games = 3_000_000  # the default budget

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 3e-3,
        batch: Count = 4096,
        minibatch: Count = 2048,
        epochs: Annotated[int, Range(1, 100)] = 1,
        clip: Share = 0.2,
        gae_lambda: Share = 0.6,
        entropy: Weight = 0.006,
        magnet: Weight = 0,
        magnet_rate: Share = 0.01,
        *,
        headroom: Headroom = 2,
    ) -> None:
        self.actor, self.critic = setup.network(0), setup.network(1)
        self.magnet = copy.deepcopy(self.actor).eval()
        self.optimiser = Optimiser(nn.ModuleList([self.actor, self.critic]), lr, max_grad_norm=0.5)
        networks = {"actor": self.actor, "critic": self.critic, "magnet": self.magnet}
        super().__init__(
            setup, self.usual_games, batch, headroom, **networks, optimiser=self.optimiser
        )
        self.minibatch, self.epochs = minibatch, epochs
        self.clip, self.gae_lambda, self.entropy = float(clip), float(gae_lambda), float(entropy)
        self.magnet_weight, self.magnet_rate = float(magnet), float(magnet_rate)
        self.has_magnet = magnet > 0

    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]:
        values = map_values(state_value, self.critic, played.view)
        returns = played.returns(values, self.gae_lambda)
        advantages = (returns - values) / self.setup.game.stake
        columns = played.observation, played.legal, played.action, played.probability
        self.optimiser.anneal_lr(progress)
        for minibatch in played.minibatches(
            self.minibatch, *columns, advantages, returns, epochs=self.epochs
        ):
            curves = self._step(*minibatch)
        ema_update(self.magnet, self.actor, self.magnet_rate)
        return curves

    def _step(self, *minibatch: Tensor) -> dict[str, Tensor]:
        weight, observation, legal, action, old_probability, advantage, returns = minibatch
        stake = self.setup.game.stake
        log_p = log_policy(values_of(self.actor, observation, legal), legal, stake)
        ratio = of_action(log_p, action).exp() / old_probability
        clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
        surrogate = torch.minimum(ratio * advantage, clipped * advantage)
        entropy = entropy_of(log_p)
        value = state_value(values_of(self.critic, observation, legal), legal)
        value_loss = ((value - returns) / stake).square()
        loss = value_loss / 2 - surrogate - self.entropy * entropy
        if self.has_magnet:
            with torch.no_grad():
                log_magnet = log_policy(values_of(self.magnet, observation, legal), legal, stake)
            loss = loss + self.magnet_weight * kl_divergence(log_p, log_magnet)
        self.optimiser.step(mean(loss, weight))
        curves = {"loss/value": value_loss, "policy/entropy": entropy}
        return {name: mean(rows.detach(), weight) for name, rows in curves.items()}

    def unused_settings(self) -> dict[str, str]:
        return {} if self.has_magnet else {"learner.magnet_rate": "learner.magnet is 0"}

    def rows_at_once(self) -> int:
        return 4 * self.minibatch

    def policy(self) -> Policy:
        return NetworkPolicy(self.actor, temperature=self.setup.game.stake)

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.actor, self.magnet):
            mine.load_state_dict(network.state_dict())
