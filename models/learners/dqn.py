"""The DQN baseline."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Rate, Share
from vecgame.models.networks.outputs import outputs, values_of
from vecgame.models.policies.baselines import Random
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.rl.batch_learner import BatchLearner
from vecgame.models.rl.capacity import Headroom
from vecgame.models.rl.decisions import Decisions
from vecgame.models.rl.learner import Setup, warn_if_greedy_play_fails
from vecgame.models.rl.losses import Loss, mean, means, of_action, win_loss
from vecgame.models.rl.optimiser import Optimiser, ema_update
from vecgame.models.rl.replay import ReplayBuffer
from vecgame.models.rl.settings import OptimiserSettings, PerRun
from vecgame.policy import View

_WIN_WEIGHT = 0.02  # the chance of winning is only for people, so it takes little of the network


@dataclass(frozen=True, kw_only=True)
class DQNSettings(OptimiserSettings):
    """docs/learners.md describes each."""

    lr: PerRun[Rate] = 3e-3
    batch: Count = 4096
    minibatch: Count = 2048
    steps: Count = 4
    buffer_size: Count = 200_000
    epsilon: PerRun[Share] = 0.2
    tau: PerRun[Share] = 0.05
    headroom: Headroom = 2


class Minibatch(NamedTuple):
    """A row for each stored decision."""

    observation: Tensor
    legal: Tensor
    action: Tensor
    reward: Tensor  # at the end of the game
    target: Tensor  # that reward, or the target network's value of the seat's next decision


class DQN(BatchLearner):
    """Double DQN (Mnih et al., 2015, Nature 518; van Hasselt et al., 2016, arXiv:1509.06461).

    The seats learn independently: each treats the others as a part of the environment.
    """

    Settings = DQNSettings
    settings: DQNSettings
    distributes = True

    def __init__(self, setup: Setup, **given: Any) -> None:
        self.read_settings(setup, given)
        self.network, settings = setup.network(), self.settings
        setup.among_ranks.require_share("minibatch", settings.minibatch)
        self.target = copy.deepcopy(self.network).eval()
        self.replay = ReplayBuffer(setup, settings.buffer_size)
        self.optimiser = Optimiser.configured(self.network, settings)
        modules = {name: vars(self)[name] for name in ("network", "target", "replay", "optimiser")}
        super().__init__(setup, 5_000_000, settings.batch, settings.headroom, **modules)

    def loss(self, batch: Minibatch, values: Tensor, win_logit: Tensor) -> Loss:
        """For the network's `values[row, action]` and `win_logit[row]`."""
        td_error = of_action(values, batch.action) - batch.target
        td_loss = (td_error / self.setup.game.stake).square()
        win = win_loss(win_logit, (batch.reward > 0).float())
        return td_loss + _WIN_WEIGHT * win, {"loss/value": td_loss}

    def act(self, view: View) -> Tensor:
        """Epsilon-greedy."""
        epsilon: float | Tensor = self.settings.epsilon
        epsilon = epsilon[..., None] if isinstance(epsilon, Tensor) else epsilon
        return NetworkPolicy(self.network)(view).lerp(Random()(view), epsilon)

    def update(self) -> Mapping[str, Tensor]:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        return super().update()

    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]:
        self.replay.add(played)
        self.optimiser.anneal_lr(progress)
        setup, size = self.setup, self.settings.minibatch
        drawn_before = self.optimiser.steps[..., None] * size
        draws = drawn_before + setup.engine.numbers(0, self.settings.steps * size)
        for rows in self.replay.random_rows(setup.counters(draws)).split(size, -1):
            weight, curves = self._step(*self.replay.take(rows[..., setup.among_ranks.share(size)]))
        return means(curves, weight)

    def _step(self, *columns: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        observation, legal, action, reward, has_next, next_observation, next_legal = columns
        weight = legal.any(-1) * (self.setup.ranks / self.settings.minibatch)  # 0 if none is stored
        with torch.no_grad():
            online = values_of(self.network, next_observation, next_legal)
            best = online.masked_fill(~next_legal, -torch.inf).argmax(-1)
            bootstrap = of_action(values_of(self.target, next_observation, next_legal), best)
        batch = Minibatch(observation, legal, action, reward, bootstrap.where(has_next, reward))
        values, win_logit = outputs(self.network, View(observation, legal))
        loss, curves = self.loss_of_each_run(batch, values, win_logit, is_real=weight > 0)
        self.optimiser.step(mean(loss, weight))
        ema_update(self.target, self.network, self.settings.tau)
        return weight, curves

    def rows_at_once(self) -> int:
        return self.settings.minibatch

    def best_network(self) -> nn.Module:
        """The target network, which is an EMA of the other and so plays more steadily."""
        return self.target

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.network, self.target):
            mine.load_state_dict(network.state_dict())
