"""The PPO baseline."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Range, Rate, Share, Weight
from vecgame.models.networks import fusion
from vecgame.models.networks.outputs import joined_outputs, map_values, values_of
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.rl.batch_learner import BatchLearner
from vecgame.models.rl.capacity import Headroom
from vecgame.models.rl.decisions import Decisions
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.losses import (
    Loss,
    entropy_of,
    kl_divergence,
    log_policy,
    mean,
    means,
    of_action,
    state_value,
)
from vecgame.models.rl.optimiser import Optimiser, ema_update
from vecgame.models.rl.settings import OptimiserSettings, PerRun
from vecgame.policy import Policy, View


@dataclass(frozen=True, kw_only=True)
class PPOSettings(OptimiserSettings):
    """docs/learners.md describes each."""

    lr: PerRun[Rate] = 3e-3
    batch: Count = 4096
    minibatch: Count = 2048
    epochs: Annotated[int, Range(1, 100)] = 1
    clip: PerRun[Share] = 0.2
    gae_lambda: PerRun[Share] = 0.6
    entropy: PerRun[Weight] = 0.006
    magnet: PerRun[Weight] = 0
    magnet_rate: PerRun[Share] = 0.01
    headroom: Headroom = 2


class Minibatch(NamedTuple):
    """A row for each decision."""

    observation: Tensor
    legal: Tensor
    action: Tensor
    probability: Tensor  # with which that action was chosen
    advantage: Tensor  # in stakes
    returns: Tensor


class PPO(BatchLearner):
    """Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347), with GAE.

    `magnet` adds a KL penalty towards an EMA of the policy, as in magnetic mirror descent (Sokota
    et al., 2023, arXiv:2206.05825).
    """

    Settings = PPOSettings
    settings: PPOSettings
    distributes = True

    def __init__(self, setup: Setup, **given: Any) -> None:
        each_run = self.read_settings(setup, given)
        self._has_magnet = self.has_users_loss or any(own.magnet for own in each_run)
        self.actor, self.critic = setup.network(0), setup.network(1)
        self.magnet, settings = copy.deepcopy(self.actor).eval(), self.settings
        trained = nn.ModuleList([self.actor, self.critic])
        self.optimiser = Optimiser.configured(trained, settings, max_grad_norm=0.5)
        modules = {name: vars(self)[name] for name in ("actor", "critic", "magnet", "optimiser")}
        super().__init__(setup, 3_000_000, settings.batch, settings.headroom, **modules)

    def loss(self, batch: Minibatch, log_p: Tensor, value: Tensor, log_magnet: Tensor) -> Loss:
        """For the actor's `log_p[row, action]` and the critic's `value[row]`."""
        settings = self.settings
        ratio = of_action(log_p, batch.action).exp() / batch.probability
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        surrogate = torch.minimum(ratio * batch.advantage, clipped * batch.advantage)
        entropy = entropy_of(log_p)
        value_loss = ((value - batch.returns) / self.setup.game.stake).square()
        loss = value_loss / 2 - surrogate - settings.entropy * entropy
        if self._has_magnet:
            loss = loss + settings.magnet * kl_divergence(log_p, log_magnet)
        return loss, {"loss/value": value_loss, "policy/entropy": entropy}

    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]:
        settings, values = self.settings, map_values(state_value, self.critic, played.view)
        returns = played.returns(values, settings.gae_lambda)
        advantages = (returns - values) / self.setup.game.stake
        columns = played.observation, played.legal, played.action, played.probability
        self.optimiser.anneal_lr(progress)
        for weight, *minibatch in played.minibatches(
            settings.minibatch, *columns, advantages, returns, epochs=settings.epochs
        ):
            curves = self._step(Minibatch(*minibatch), weight)
        ema_update(self.magnet, self.actor, settings.magnet_rate)
        return means(curves, weight)

    def _step(self, batch: Minibatch, weight: Tensor) -> dict[str, Tensor]:
        if self.is_built_in and not self._has_magnet and fusion.is_on(weight):
            return self._fused_step(batch, weight)
        seen, stake = (batch.observation, batch.legal), self.setup.game.stake
        log_p = log_policy(values_of(self.actor, *seen), batch.legal, stake)
        value, log_magnet = state_value(values_of(self.critic, *seen), batch.legal), log_p.detach()
        if self._has_magnet:
            with torch.no_grad():
                log_magnet = log_policy(values_of(self.magnet, *seen), batch.legal, stake)
        loss, curves = self.loss_of_each_run(batch, log_p, value, log_magnet, is_real=weight > 0)
        self.optimiser.step(mean(loss, weight))
        return curves

    def _fused_step(self, batch: Minibatch, weight: Tensor) -> dict[str, Tensor]:
        from vecgame.models.rl.update_kernels import ppo_loss

        view, one = View(batch.observation, batch.legal), torch.ones_like(weight[..., :1])
        given = weight, torch.cat([one * self.settings.clip, one * self.settings.entropy], -1)
        actor, critic = joined_outputs(self.actor, view), joined_outputs(self.critic, view)
        of_actor, of_critic, value_loss, entropy = ppo_loss(
            actor.detach(), critic.detach(), *batch[1:], *given, stake=self.setup.game.stake
        )
        self.optimiser.step(torch.addcmul(actor * of_actor, critic, of_critic).sum())
        return {"loss/value": value_loss, "policy/entropy": entropy}

    def unused_settings(self) -> dict[str, str]:
        return {} if self._has_magnet else {"learner.magnet_rate": "learner.magnet is 0"}

    def rows_at_once(self) -> int:
        return 4 * self.settings.minibatch

    def policy(self) -> Policy:
        return NetworkPolicy(self.actor, temperature=self.setup.game.stake)

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.actor, self.magnet):
            mine.load_state_dict(network.state_dict())
