"""The learner of mixed strategies."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Rate, Share, Weight
from vecgame.engines.threads import threads
from vecgame.models.networks.outputs import map_values, values_of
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
    state_value,
)
from vecgame.models.rl.optimiser import Optimiser, ema_rate, ema_update
from vecgame.models.rl.settings import OptimiserSettings, PerRun
from vecgame.policy import Policy, View, one_hot

_MOST_GAMES_FOR_ONE_THREAD = 8192  # with lookups, waking more CPU threads costs more than it saves


@dataclass(frozen=True, kw_only=True)
class MirrorSettings(OptimiserSettings):
    """docs/learners.md describes each."""

    lr: PerRun[Rate] = 0.01
    batch: Count = 2048
    minibatch: Count = 2048
    rollouts: bool = False
    gae_lambda: PerRun[Share] = 0.8
    magnet: PerRun[Weight] = 2
    magnet_rate: PerRun[Share] = 0.03
    barrier: PerRun[Rate] = 0.03
    final_barrier: PerRun[Rate] = 0.004
    headroom: Headroom = 2


class Minibatch(NamedTuple):
    """A row for each decision, or for each observation of a game that has few."""

    observation: Tensor
    legal: Tensor
    values: Tensor  # [row, action]: an estimate of what each action wins
    barrier: Tensor  # as it has fallen so far


class Mirror(BatchLearner):
    """A regularised policy gradient, after magnetic mirror descent.

    That method is from Sokota et al., 2023, arXiv:2206.05825.

    A plain policy gradient cycles around a mixed equilibrium. A KL penalty towards the magnet, an
    EMA of the policy, damps that. A log barrier takes the place of the entropy bonus: a bad
    action's probability then falls as barrier / loss and not exponentially, so every line of play
    is still visited and learned. The saved policy is a slower EMA of the weights.
    """

    Settings = MirrorSettings
    settings: MirrorSettings
    distributes = True

    def __init__(self, setup: Setup, **given: Any) -> None:
        self.read_settings(setup, given)
        self.actor, self.critic, settings = setup.network(0), setup.network(1), self.settings
        self.magnet, self.average = (copy.deepcopy(self.actor).eval() for _ in range(2))
        # Momentum makes the actor answer its opponent late, which feeds the cycling.
        self.actor_optimiser = Optimiser.configured(self.actor, settings, momentum=0)
        self.critic_optimiser = Optimiser.configured(self.critic, settings)
        names = "average", "actor", "critic", "magnet", "actor_optimiser", "critic_optimiser"
        modules = {name: vars(self)[name] for name in names}
        super().__init__(setup, 10_000_000, settings.batch, settings.headroom, **modules)

    def loss(self, batch: Minibatch, log_p: Tensor, log_magnet: Tensor) -> Loss:
        """For the actor's `log_p[row, action]`. It moves towards the actions of higher value."""
        objective = (log_p.exp() * batch.values).sum(-1) / self.setup.game.stake
        penalty = self.settings.magnet * kl_divergence(log_p, log_magnet)
        loss = penalty - objective - batch.barrier * log_p.sum(-1)
        return loss, {"policy/entropy": entropy_of(log_p.detach())}

    def update(self) -> Mapping[str, Tensor]:
        games = self.setup.runs * self.batch
        is_small = self.collector.has_few_observations and games <= _MOST_GAMES_FOR_ONE_THREAD
        with threads(1 if is_small else None):
            return super().update()

    def act(self, view: View) -> Tensor:
        return NetworkPolicy(self.actor, self.setup.game.stake)(view)

    def collect(self, first_game: Tensor) -> Decisions:
        """Where observations are few, a lookup makes rollouts cheap, so they are always used."""
        rolls_out = self.settings.rollouts or self.collector.has_few_observations
        return self.collector.collect(first_game, self.act if rolls_out else None, trim=True)

    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]:
        first, final = self.settings.barrier, self.settings.final_barrier
        barrier = first * (final / first) ** progress
        self.actor_optimiser.anneal_lr(progress)
        if self.collector.has_few_observations:
            return self._learn_from_sums(played, barrier)
        if played.rollouts is not None:
            return self._learn_from_rollouts(played, played.rollouts, barrier)
        self.critic_optimiser.anneal_lr(progress)
        return self._learn_from_critic(played, barrier)

    def _learn_from_sums(self, played: Decisions, barrier: Tensor) -> dict[str, Tensor]:
        """One step on the mean rollouts of all observations at once."""
        setup, views = self.setup, self.setup.every_view()
        payoffs, visits = map(setup.among_ranks.sum, (played.payoff_sums(), played.visits()))
        values = payoffs / (setup.game.scale * visits.clamp(min=1)[..., None])
        # The square root gives rare states more weight, since a best response would seek them out.
        weight = visits.sqrt()
        weight = weight / weight.sum(-1, keepdim=True).clamp(min=1)
        batch = Minibatch(views.observation, views.legal, values, barrier.expand_as(weight))
        return means(self._step_actor(batch, weight), weight)

    def _learn_from_rollouts(
        self, played: Decisions, rollouts: Tensor, barrier: Tensor
    ) -> dict[str, Tensor]:
        """Steps on minibatches of decisions, each with one rollout of every action."""
        for weight, observation, legal, values in played.minibatches(
            self.settings.minibatch, played.observation, played.legal, rollouts
        ):
            batch = Minibatch(observation, legal, values, barrier.expand_as(weight))
            curves = self._step_actor(batch, weight)
        return means(curves, weight)

    def _learn_from_critic(self, played: Decisions, barrier: Tensor) -> dict[str, Tensor]:
        """Steps on minibatches of decisions, in which only the action that was taken is valued."""
        baseline = map_values(state_value, self.critic, played.view)
        returns = played.returns(baseline, self.settings.gae_lambda)
        weighted_advantage = (returns - baseline) / played.probability  # importance sampling
        values = one_hot(played.action, played.view) * weighted_advantage[..., None]
        columns = played.observation, played.legal, values, returns
        for weight, observation, legal, some_values, some_returns in played.minibatches(
            self.settings.minibatch, *columns
        ):
            batch = Minibatch(observation, legal, some_values, barrier.expand_as(weight))
            curves = self._step_actor(batch, weight)
            value = state_value(values_of(self.critic, observation, legal), legal)
            curves["loss/value"] = ((value - some_returns) / self.setup.game.stake).square()
            self.critic_optimiser.step(mean(curves["loss/value"], weight))
        return means(curves, weight)

    def _step_actor(self, batch: Minibatch, weight: Tensor) -> dict[str, Tensor]:
        seen, stake = (batch.observation, batch.legal), self.setup.game.stake
        log_p = log_policy(values_of(self.actor, *seen), batch.legal, stake)
        with torch.no_grad():
            log_magnet = log_policy(values_of(self.magnet, *seen), batch.legal, stake)
        loss, curves = self.loss_of_each_run(batch, log_p, log_magnet, is_real=weight > 0)
        self.actor_optimiser.step(mean(loss, weight))
        ema_update(self.magnet, self.actor, self.settings.magnet_rate)
        ema_update(self.average, self.actor, ema_rate(self.actor_optimiser.steps))
        return curves

    def unused_settings(self) -> dict[str, str]:
        unused = {} if self.settings.magnet else {"learner.magnet_rate": "learner.magnet is 0"}
        if self.collector.has_few_observations:
            reason = "this game has so few observations that Mirror needs no critic"
            unused |= dict.fromkeys(["learner.gae_lambda", "learner.minibatch"], reason)
            unused["learner.rollouts"] = reason
        elif self.settings.rollouts:
            unused["learner.gae_lambda"] = "rollouts take the critic's place"
        return unused

    def rows_at_once(self) -> int:
        return self.batch if self.collector.has_few_observations else 2 * self.settings.minibatch

    def policy(self) -> Policy:
        return NetworkPolicy(self.average, temperature=self.setup.game.stake)

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.actor, self.magnet, self.average):
            mine.load_state_dict(network.state_dict())
