"""Learners whose update stays on the device, in two steps: collect a batch, and learn from it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.engines import View
from vecgame.models.networks.outputs import is_built_in
from vecgame.models.rl.attributes import holds_state
from vecgame.models.rl.collector import Collector
from vecgame.models.rl.decisions import Decisions
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.network_learner import NetworkLearner
from vecgame.models.rl.optimiser import Optimiser

_KEPT_RATIO = 4  # the network is kept as a generation after updates 1, 4, 16 and so on


class BatchLearner(NetworkLearner):
    """Learns from the `Decisions` of `batch` games in each update. A subclass writes `learn`.

    `collect` and `learn` are replayed from a CUDA graph each, and may change any tensor, module or
    optimiser that is an attribute of the learner. Under torchrun, each `Optimiser` among its
    `modules` averages its gradients over the ranks.
    """

    takes_opponents = True

    def __init__(
        self,
        setup: Setup,
        default_games: int,
        batch: int,
        headroom: float = 2,
        **modules: nn.Module,
    ) -> None:
        setup.among_ranks.require_share("batch", batch)
        super().__init__(setup, default_games, **modules)
        self.batch, self._headroom = batch, headroom
        for module in modules.values():
            if isinstance(module, Optimiser):
                module.ranks = setup.among_ranks

    def update(self) -> Mapping[str, Tensor]:
        (collect, learn), device = self._steps, self.setup.device
        played = collect(torch.full((), self.games, device=device))
        curves = learn(played, torch.full((), self.progress, device=device))
        self.games += self.batch
        self.keep_generation(self.updates + 1, _KEPT_RATIO)
        return curves

    @cached_property
    def _steps(self) -> tuple[Callable[..., Any], Callable[..., Mapping[str, Tensor]]]:
        """Several ranks learn eagerly, since they add up their gradients in each step."""
        is_ours = self.is_built_in and is_built_in(self.best_network())
        setup, state = self.setup, [*filter(holds_state, vars(self).values())]
        collect: Callable[..., Any] = self.collect
        learn: Callable[..., Mapping[str, Tensor]] = self.learn
        if self.collector.stays_on_the_device:
            collect = setup.graphs.wrap(collect, [setup.engine.illegal, *state], not is_ours)
        if setup.ranks == 1:
            learn = setup.graphs.wrap(learn, state, not is_ours)
        return collect, learn

    @cached_property
    def collector(self) -> Collector:
        return Collector(self.setup, self.act, self.batch, headroom=self._headroom)

    def act(self, view: View) -> Tensor:
        """The behaviour policy, which plays the training games. By default it is `policy`."""
        return self.policy()(view)

    def collect(self, first_game: Tensor) -> Decisions:
        """Play the games of an update."""
        return self.collector.collect(first_game, trim=True)

    @abstractmethod
    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]:
        """Improve the policy, and return scalars. `progress` goes from 0 to 1 over the budget."""

    def memory_needed(self) -> float:
        return self.collector.memory_needed() + self.memory_for(self.rows_at_once())

    def rows_at_once(self) -> int:
        """About how many decisions its networks take in one step, padding included."""
        return self.collector.capacity.rows
