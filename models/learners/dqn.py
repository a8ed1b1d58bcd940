"""Deep Q-learning (Mnih et al., 2015, Nature 518), with the double estimate of van Hasselt et al.
(2016, arXiv:1509.06461). To each seat, the others are a part of the game."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Rate, Share
from vecgame.models.learners.base import Setup, warn_if_greedy_play_fails
from vecgame.models.learners.collector import Collector
from vecgame.models.learners.losses import win_loss
from vecgame.models.learners.network_learner import NetworkLearner
from vecgame.models.learners.optimiser import Optimiser, follow
from vecgame.models.learners.replay import Replay
from vecgame.models.networks.outputs import outputs, values_of
from vecgame.models.policies.baselines import Random
from vecgame.policy import View

_WIN_WEIGHT = 0.02  # the chance of winning is only for people, so it takes little of the network


class DQN(NetworkLearner):
    """Learns each action's value from stored decisions. docs/learners.md describes the settings."""

    takes_opponents = True

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 3e-3,
        batch: Count = 4096,
        minibatch: Count = 2048,
        steps: Count = 4,
        memory: Count = 200_000,
        exploration: Share = 0.2,
        target_rate: Share = 0.05,
    ) -> None:
        self.network = setup.network()
        self.target, self.replay = copy.deepcopy(self.network).eval(), Replay(setup, memory)
        self.optimiser = Optimiser(self.network, lr)
        parts = {"network": self.network, "replay": self.replay, "optimiser": self.optimiser}
        super().__init__(setup, 5_000_000, target=self.target, **parts)
        self.batch, self.minibatch, self.steps = batch, minibatch, steps
        self.exploration, self.target_rate = exploration, target_rate
        self.collector = Collector(setup, self._explore, batch)
        self.step = setup.graphs.wrap(self._step, [self.network, self.target, self.optimiser])

    def _explore(self, view: View) -> Tensor:
        return self.policy()(view).lerp(Random()(view), self.exploration)

    def update(self) -> Mapping[str, Tensor]:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        self.replay.add(self.collector.play(self.games))
        self.optimiser.slow_down(self.progress)
        generator, losses = self.setup.generator(self.updates), {}
        for _ in range(self.steps if self.replay.added else 0):
            losses["loss/value"] = self.step(*self.replay.sample(self.minibatch, generator))
        self.games += self.batch
        self.keep_generation(self.updates + 1, ratio=4)
        return losses

    def _step(self, *columns: Tensor) -> Tensor:
        observation, legal, action, reward, goes_on, next_observation, next_legal = columns
        with torch.no_grad():
            chosen = values_of(self.network, next_observation, next_legal)
            best = chosen.masked_fill(~next_legal, -torch.inf).argmax(1, keepdim=True)
            later = values_of(self.target, next_observation, next_legal).gather(1, best)[:, 0]
        values, win = outputs(self.network, View(observation, legal))
        gap = values.gather(1, action[:, None])[:, 0] - later.where(goes_on, reward)
        error = (gap / self.setup.game.stake).square().mean()
        wins = win_loss(win, (reward > 0).float(), legal.any(1)) / len(win)
        self.optimiser.minimise(error + _WIN_WEIGHT * wins)
        follow(self.target, self.network, self.target_rate)
        return error.detach()

    def memory_needed(self) -> float:
        return self.collector.memory_needed() + self.memory_for(self.minibatch)

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self.network, self.target):
            mine.load_state_dict(network.state_dict())
