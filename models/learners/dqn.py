"""The DQN baseline."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vecgame.aliases import with_old_names
from vecgame.checks import Count, Rate, Share
from vecgame.engines import Work
from vecgame.models.learners.base import Setup, warn_if_greedy_play_fails
from vecgame.models.learners.batch_learner import BatchLearner
from vecgame.models.learners.capacity import Headroom
from vecgame.models.learners.decisions import Decisions
from vecgame.models.learners.losses import mean, of_action, win_loss
from vecgame.models.learners.optimiser import Optimiser, ema_update
from vecgame.models.learners.replay import ReplayBuffer
from vecgame.models.networks.outputs import outputs, values_of
from vecgame.models.policies.baselines import Random
from vecgame.models.policies.network import NetworkPolicy
from vecgame.policy import View

_WIN_WEIGHT = 0.02  # the chance of winning is only for people, so it takes little of the network


@with_old_names
class DQN(BatchLearner):
    """Double DQN (Mnih et al., 2015, Nature 518; van Hasselt et al., 2016, arXiv:1509.06461).

    The seats learn independently: each treats the others as a part of the environment.
    docs/learners.md describes the settings.
    """

    distributes = True
    needs = Work.MATCHES
    usual_games = 5_000_000  # the default budget

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 3e-3,
        batch: Count = 4096,
        minibatch: Count = 2048,
        steps: Count = 4,
        buffer_size: Count = 200_000,
        epsilon: Share = 0.2,
        tau: Share = 0.05,
        *,
        headroom: Headroom = 2,
    ) -> None:
        setup.among_ranks.require_share("minibatch", minibatch)
        self.network = setup.network()
        self.target = copy.deepcopy(self.network).eval()
        self.replay = ReplayBuffer(setup, buffer_size)
        self.optimiser = Optimiser(self.network, lr)
        parts = {"network": self.network, "replay": self.replay, "optimiser": self.optimiser}
        super().__init__(setup, self.usual_games, batch, headroom, target=self.target, **parts)
        self.minibatch, self.steps = minibatch, steps
        self.epsilon, self.tau = float(epsilon), float(tau)

    def act(self, view: View) -> Tensor:
        """Epsilon-greedy."""
        epsilon = self.epsilon[..., None] if isinstance(self.epsilon, Tensor) else self.epsilon
        return NetworkPolicy(self.network)(view).lerp(Random()(view), epsilon)

    def count_games(self) -> None:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        super().count_games()

    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]:
        self.replay.add(played)
        self.optimiser.anneal_lr(progress)
        setup, rank = self.setup, self.setup.among_ranks
        draws = setup.engine.numbers(0, self.steps * self.minibatch)
        rows = self.replay.random_rows(
            setup.counters(self.optimiser.steps * self.minibatch + draws)
        )
        for minibatch in rows.split(self.minibatch, -1):
            loss = self._step(*self.replay.take(minibatch[..., rank.share(self.minibatch)]))
        return {"loss/value": loss}

    def _step(self, *columns: Tensor) -> Tensor:
        observation, legal, action, reward, has_next, next_observation, next_legal = columns
        is_stored, rows = legal.any(-1), self.minibatch / self.setup.ranks
        with torch.no_grad():
            online = values_of(self.network, next_observation, next_legal)
            best = online.masked_fill(~next_legal, -torch.inf).argmax(-1)
            bootstrap = of_action(values_of(self.target, next_observation, next_legal), best)
        values, win = outputs(self.network, View(observation, legal))
        td_error = of_action(values, action) - bootstrap.where(has_next, reward)
        td_loss = mean((td_error / self.setup.game.stake).square(), is_stored / rows)
        wins = win_loss(win, (reward > 0).float(), is_stored) / rows
        self.optimiser.step(td_loss + _WIN_WEIGHT * wins)
        ema_update(self.target, self.network, self.tau)
        return td_loss.detach()

    def rows_at_once(self) -> int:
        return self.minibatch

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.network, self.target):
            mine.load_state_dict(network.state_dict())
