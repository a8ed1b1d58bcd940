"""Learners whose update stays on the device, in two steps: collect a batch, and learn from it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.engines import View
from vecgame.models.learners.attributes import holds_state
from vecgame.models.learners.base import Learner, Setup
from vecgame.models.learners.collector import Collector
from vecgame.models.learners.decisions import Decisions
from vecgame.models.learners.network_learner import NetworkLearner
from vecgame.models.learners.optimiser import Optimiser
from vecgame.models.networks.outputs import is_built_in

_KEPT_RATIO = 4  # the network is kept as a generation after updates 1, 4, 16 and so on


class GraphedLearner(Learner):
    """Replays `collect` and `learn` from a CUDA graph each.

    Both may change any tensor, module or optimiser that is an attribute of the learner. A stack
    runs them on a copy of the learner whose attributes have an axis of members.
    """

    batch: int  # the games of an update

    @abstractmethod
    def collect(self, first_game: Tensor) -> Any:
        """Play the games of an update, and return what `learn` needs of them."""

    @abstractmethod
    def learn(self, played: Any, progress: Tensor) -> Mapping[str, Tensor]:
        """Improve the policy, and return scalars. `progress` goes from 0 to 1 over the budget."""

    @abstractmethod
    def collects_on_the_device(self) -> bool:
        """Whether `collect` never reads from a GPU."""

    def is_unmodified(self) -> bool:
        """Whether all its code is ours, so that its replays need no later checks."""
        return type(self).__module__.startswith("vecgame.")

    def update(self) -> Mapping[str, Tensor]:
        curves = self.collect_and_learn()
        self.count_games()
        return curves

    def collect_and_learn(self) -> Mapping[str, Tensor]:
        collect, learn = self._steps
        first_game = torch.full((), self.games, device=self.setup.device)
        progress = torch.full((), self.games / self.budget, device=self.setup.device)
        return learn(collect(first_game), progress)

    def count_games(self) -> None:
        """What is left of an update for the host to do."""
        self.games += self.batch

    @cached_property
    def _steps(self) -> tuple[Callable[..., Any], Callable[..., Mapping[str, Tensor]]]:
        """Several ranks learn eagerly, since they add up their gradients in each step."""
        setup, recheck = self.setup, not self.is_unmodified()
        collect: Callable[..., Any] = self.collect
        learn: Callable[..., Mapping[str, Tensor]] = self.learn
        state = [part for part in vars(self).values() if holds_state(part)]
        if self.collects_on_the_device():
            collect = setup.graphs.wrap(collect, [setup.engine.illegal, *state], recheck)
        if setup.ranks == 1:
            learn = setup.graphs.wrap(learn, state, recheck)
        return collect, learn


class BatchLearner(GraphedLearner, NetworkLearner):
    """A `NetworkLearner` that learns from the `Decisions` of `batch` games in each update.

    A subclass writes `learn`. Under torchrun, each `Optimiser` among its `modules` averages its
    gradients over the ranks.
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
        self.batch, self._new_collector = batch, partial(Collector, headroom=headroom)
        for module in modules.values():
            if isinstance(module, Optimiser):
                module.rank = setup.among_ranks

    @cached_property
    def collector(self) -> Collector:
        return self._new_collector(self.setup, self.act, self.batch)

    def act(self, view: View) -> Tensor:
        """The behaviour policy, which plays the training games. By default it is `policy`."""
        return self.policy()(view)

    def collect(self, first_game: Tensor) -> Decisions:
        return self.collector.collect(first_game, trim=True)

    @abstractmethod
    def learn(self, played: Decisions, progress: Tensor) -> Mapping[str, Tensor]: ...

    def collects_on_the_device(self) -> bool:
        return self.collector.stays_on_the_device

    def is_unmodified(self) -> bool:
        return super().is_unmodified() and is_built_in(self.best_network())

    def count_games(self) -> None:
        super().count_games()
        self.keep_generation(self.updates + 1, _KEPT_RATIO)

    def memory_needed(self) -> float:
        return self.collector.memory_needed() + self.memory_for(self.rows_at_once())

    def rows_at_once(self) -> int:
        """About how many decisions its networks take in one step, padding included."""
        return self.collector.capacity.rows
