"""The learner of mixed strategies."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vecgame.aliases import with_old_names
from vecgame.checks import Count, Rate, Share, Weight
from vecgame.engines.threads import threads
from vecgame.models.learners.base import Setup
from vecgame.models.learners.batch_learner import BatchLearner
from vecgame.models.learners.capacity import Headroom
from vecgame.models.learners.decisions import Decisions
from vecgame.models.learners.losses import entropy_of, kl_divergence, log_policy, mean, state_value
from vecgame.models.learners.optimiser import Optimiser, ema_rate, ema_update
from vecgame.models.networks.outputs import map_values, values_of
from vecgame.models.policies.network import NetworkPolicy
from vecgame.policy import Policy, View, one_hot

_MOST_GAMES_FOR_ONE_THREAD = 8192  # with lookups, waking more CPU threads costs more than it saves


@with_old_names
class Mirror(BatchLearner):
    """A regularised policy gradient, after magnetic mirror descent.

    That method is from Sokota et al., 2023, arXiv:2206.05825.

    A plain policy gradient cycles around a mixed equilibrium. A KL penalty towards the magnet, an
    EMA of the policy, damps that. A log barrier takes the place of the entropy bonus: a bad
    action's probability then falls as barrier / loss and not exponentially, so every line of play
    is still visited and learned. The saved policy is a slower EMA of the weights.
    docs/learners.md describes the settings.
    """

    distributes = True
    usual_games = 10_000_000  # the default budget

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 0.01,
        batch: Count = 2048,
        minibatch: Count = 2048,
        gae_lambda: Share = 0.8,
        magnet: Weight = 2,
        magnet_rate: Share = 0.03,
        barrier: Rate = 0.03,
        final_barrier: Rate = 0.004,
        *,
        headroom: Headroom = 2,
    ) -> None:
        self.actor, self.critic = setup.network(0), setup.network(1)
        self.magnet, self.average = (copy.deepcopy(self.actor).eval() for _ in range(2))
        # Momentum makes the actor answer its opponent late, which feeds the cycling.
        self.actor_optimiser = Optimiser(self.actor, lr, momentum=0)
        self.critic_optimiser = Optimiser(self.critic, lr)
        names = "average", "actor", "critic", "magnet", "actor_optimiser", "critic_optimiser"
        modules = {name: getattr(self, name) for name in names}
        super().__init__(setup, self.usual_games, batch, headroom, **modules)
        self.minibatch, self.gae_lambda = minibatch, float(gae_lambda)
        self.magnet_weight, self.magnet_rate = float(magnet), float(magnet_rate)
        self.first_barrier, self.final_barrier = float(barrier), float(final_barrier)

    def collect_and_learn(self) -> Mapping[str, Tensor]:
        is_small = self.collector.has_few_observations and self.batch <= _MOST_GAMES_FOR_ONE_THREAD
        with threads(1 if is_small else None):
            return super().collect_and_learn()

    def act(self, view: View) -> Tensor:
        return NetworkPolicy(self.actor, self.setup.game.stake)(view)

    def collect(self, first_game: Tensor) -> Decisions:
        """Where observations are few, every action is rolled out from a lookup."""
        rollouts = self.act if self.collector.has_few_observations else None
        return self.collector.collect(first_game, rollouts, trim=True)

    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]:
        barrier = self.first_barrier * (self.final_barrier / self.first_barrier) ** progress
        self.actor_optimiser.anneal_lr(progress)
        if played.rollouts is not None:
            return self._learn_from_rollouts(played, barrier)
        self.critic_optimiser.anneal_lr(progress)
        return self._learn_from_critic(played, barrier)

    def _learn_from_rollouts(self, played: Decisions, barrier: Tensor) -> dict[str, Tensor]:
        """One step on all observations at once."""
        setup, views = self.setup, self.setup.every_view()
        payoffs, visits = map(setup.among_ranks.sum, (played.payoff_sums(), played.visits()))
        values = payoffs / (setup.game.scale * visits.clamp(min=1)[..., None])
        # The square root gives rare states more weight, since a best response would seek them out.
        weight = visits.sqrt()
        weight = weight / weight.sum(-1, keepdim=True).clamp(min=1)
        entropy = self._step_actor(weight, views.observation, views.legal, values, barrier)
        return {"policy/entropy": entropy}

    def _learn_from_critic(self, played: Decisions, barrier: Tensor) -> dict[str, Tensor]:
        """Steps on minibatches of decisions, in which only the action that was taken is valued."""
        baseline = map_values(state_value, self.critic, played.view)
        returns = played.returns(baseline, self.gae_lambda)
        weighted_advantage = (returns - baseline) / played.probability  # importance sampling
        values = one_hot(played.action, played.view) * weighted_advantage[..., None]
        columns = played.observation, played.legal, values, returns
        for *rows, some_values, some_returns in played.minibatches(self.minibatch, *columns):
            entropy = self._step_actor(*rows, some_values, barrier)
            error = self._step_critic(*rows, some_returns)
        return {"policy/entropy": entropy, "loss/value": error}

    def _step_actor(self, *arguments: Tensor) -> Tensor:
        """Move towards the actions of higher `values[row, action]`. Returns the entropy."""
        (weight, observation, legal, values, barrier), stake = arguments, self.setup.game.stake
        log_p = log_policy(values_of(self.actor, observation, legal), legal, stake)
        with torch.no_grad():
            log_magnet = log_policy(values_of(self.magnet, observation, legal), legal, stake)
        objective = (log_p.exp() * values).sum(-1) / stake
        penalty = self.magnet_weight * kl_divergence(log_p, log_magnet)
        self.actor_optimiser.step(mean(penalty - objective - barrier * log_p.sum(-1), weight))
        ema_update(self.magnet, self.actor, self.magnet_rate)
        ema_update(self.average, self.actor, ema_rate(self.actor_optimiser.steps))
        return mean(entropy_of(log_p.detach()), weight)

    def _step_critic(self, *arguments: Tensor) -> Tensor:
        weight, observation, legal, returns = arguments
        value = state_value(values_of(self.critic, observation, legal), legal)
        error = mean(((value - returns) / self.setup.game.stake).square(), weight)
        self.critic_optimiser.step(error)
        return error.detach()

    def unused_settings(self) -> dict[str, str]:
        unused = {} if self.magnet_weight else {"learner.magnet_rate": "learner.magnet is 0"}
        if self.collector.has_few_observations:
            reason = "this game has so few observations that Mirror needs no critic"
            unused |= dict.fromkeys(["learner.gae_lambda", "learner.minibatch"], reason)
        return unused

    def rows_at_once(self) -> int:
        return self.batch if self.collector.has_few_observations else 2 * self.minibatch

    def policy(self) -> Policy:
        return NetworkPolicy(self.average, temperature=self.setup.game.stake)

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.actor, self.magnet, self.average):
            mine.load_state_dict(network.state_dict())
