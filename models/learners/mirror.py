"""A policy gradient that approaches a mixed equilibrium instead of circling it.

Three things are added to a plain actor and critic. The policy is pulled towards a magnet, a slow
copy of itself, which damps the circling (Sokota et al., 2023, arXiv:2206.05825). A logarithmic
barrier takes the place of entropy: a bad action's chance then falls as barrier / loss and not
exponentially, so every line of play is still met and learned. And what plays in the end is an
average of the latest weights. docs/learners.md has the experiments behind each.
"""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Rate, Share, Weight
from vecgame.engines.listing import listing, rows_in_listing
from vecgame.models.learners.base import Setup
from vecgame.models.learners.collector import Collector, Decisions, minibatches
from vecgame.models.learners.losses import divergence, log_policy, mean_value
from vecgame.models.learners.network_learner import NetworkLearner
from vecgame.models.learners.optimiser import Optimiser, follow
from vecgame.models.networks.outputs import map_values, values_of
from vecgame.models.policies.network import NetworkPolicy
from vecgame.policy import Policy

_AVERAGED = 8  # the average spans about the last eighth of the updates


class Mirror(NetworkLearner):
    """docs/learners.md describes the settings."""

    takes_opponents = True

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 0.01,
        batch: Count = 8192,
        minibatch: Count = 2048,
        trace: Share = 0.8,
        magnet: Weight = 2,
        magnet_rate: Share = 0.03,
        barrier: Rate = 0.03,
        final_barrier: Rate = 0.004,
    ) -> None:
        self.actor, self.critic = setup.network(0), setup.network(1)
        self.magnet, self.average = (copy.deepcopy(self.actor).eval() for _ in range(2))
        # Momentum makes the actor answer its opponent late, which feeds the circling.
        self.actor_optimiser = Optimiser(self.actor, lr, momentum=0)
        self.critic_optimiser = Optimiser(self.critic, lr)
        names = "average", "actor", "critic", "magnet", "actor_optimiser", "critic_optimiser"
        super().__init__(setup, 30_000_000, **{name: getattr(self, name) for name in names})
        self.batch, self.minibatch, self.trace = batch, minibatch, trace
        self.pull, self.magnet_rate, self.barriers = magnet, magnet_rate, (barrier, final_barrier)
        self.barrier, self.magnet_share = torch.zeros(2, device=setup.device)
        self.collector = Collector(setup, NetworkPolicy(self.actor, setup.game.stake), batch)
        self.step = setup.graphs.wrap(self._step, [getattr(self, name) for name in names])

    def update(self) -> Mapping[str, Tensor]:
        first, final = self.barriers
        self.barrier.fill_(first * (final / first) ** self.progress)
        # The magnet slows down with the actor, or it would catch up and stop pulling.
        self.magnet_share.fill_(self.magnet_rate * (1 - self.progress))
        self.actor_optimiser.slow_down(self.progress)
        self.critic_optimiser.slow_down(self.progress)
        played = self.collector.play(self.games)
        if self.collector.has_few_observations:
            losses = self.step(*self._lessons_by_observation(played))
        else:
            lessons, generator = self._lessons(played), self.setup.generator(self.updates)
            for rows in minibatches(len(played), self.minibatch, generator, self.setup.device):
                losses = self.step(*(column.index_select(0, rows) for column in lessons))
        follow(self.average, self.actor, _AVERAGED / (self.updates + _AVERAGED))
        self.games += self.batch
        self.keep_generation(self.updates + 1, ratio=4)
        return losses

    def _lessons(self, played: Decisions) -> list[Tensor]:
        """For each decision: what it sees, its weight, its return, and each action's advantage."""
        values = map_values(mean_value, self.critic, played.view)
        returns = played.returns(values, self.trace)
        surprise = (returns - values) / played.probability
        advantages = torch.zeros_like(played.legal, dtype=torch.float32)
        advantages.scatter_(1, played.action[:, None], surprise[:, None])
        return [played.observation, played.legal, torch.ones_like(values), returns, advantages]

    def _lessons_by_observation(self, played: Decisions) -> list[Tensor]:
        """The same with one row for each observation, which holds the mean of its decisions."""
        views = listing(self.setup.game, self.setup.device).views
        rows, (count, actions) = rows_in_listing(self.setup.game, played.view), views.legal.shape
        values = map_values(mean_value, self.critic, views)[rows]
        returns = played.returns(values, self.trace)
        surprise = (returns - values) / played.probability
        visits = _sums(rows, torch.ones_like(values), count)
        advantages = _sums(rows * actions + played.action, surprise, count * actions)
        share = 1 / visits.clamp(min=1)
        means = _sums(rows, returns, count) * share, advantages.view(count, -1) * share[:, None]
        return [views.observation, views.legal, visits, *means]

    def _step(self, *columns: Tensor) -> dict[str, Tensor]:
        observation, legal, weights, returns, advantages = columns
        stake, weights = self.setup.game.stake, weights / weights.sum()
        log_p = log_policy(values_of(self.actor, observation, legal), legal, stake)
        with torch.no_grad():
            log_magnet = log_policy(values_of(self.magnet, observation, legal), legal, stake)
        gain = (log_p.exp() * advantages).sum(1) / stake
        distance = divergence(log_p, log_magnet)
        self.actor_optimiser.minimise(
            weights @ (self.pull * distance - gain - self.barrier * log_p.sum(1))
        )
        follow(self.magnet, self.actor, self.magnet_share)
        value = mean_value(values_of(self.critic, observation, legal), legal)
        error = weights @ ((value - returns) / stake).square()
        self.critic_optimiser.minimise(error)
        entropy = -weights @ divergence(log_p, torch.zeros_like(log_p))
        return {"loss/value": error.detach(), "policy/entropy": entropy.detach()}

    def memory_needed(self) -> float:
        rows = self.batch if self.collector.has_few_observations else self.minibatch
        return self.collector.memory_needed() + self.memory_for(rows)

    def policy(self) -> Policy:
        return NetworkPolicy(self.average, temperature=self.setup.game.stake)

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.actor, self.magnet, self.average):
            mine.load_state_dict(network.state_dict())


def _sums(rows: Tensor, amounts: Tensor, count: int) -> Tensor:
    """The sum of the amounts for each of `count` rows. Unlike `index_add_`, it repeats on CUDA."""
    return amounts.new_zeros(count).index_put_((rows,), amounts, accumulate=True)
