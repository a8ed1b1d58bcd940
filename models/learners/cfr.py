"""The tabular CFR baseline."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vecgame.checks import Count, VecgameError
from vecgame.core import title_of
from vecgame.models.policies.baselines import Random
from vecgame.models.rl.capacity import Headroom
from vecgame.models.rl.collector import Collector
from vecgame.models.rl.learner import Learner, Setup
from vecgame.models.rl.opponents import Opponents, OwnTeam
from vecgame.models.rl.tabular_team import TabularTeam
from vecgame.policy import Lookup, Policy

_AVERAGING_SHARE = 8  # one game in so many serves the average, and the others serve the regrets
_WORKING_COPIES = 12  # of the regrets, that an update holds at its peak


@dataclass(frozen=True, kw_only=True)
class CFRSettings:
    """docs/learners.md describes each."""

    batch: Count = 16_384
    headroom: Headroom = 2


class CFR(Learner):
    """Monte Carlo counterfactual regret minimisation (Lanctot et al., 2009, NeurIPS 22).

    It plays by regret matching, with the clipped regrets of CFR+ (Tammelin, 2014, arXiv:1407.5042).
    The average strategy is what converges, so that is the saved policy. There is no network.
    """

    Settings = CFRSettings
    distributes = True

    def __init__(self, setup: Setup, **given: Any) -> None:
        super().__init__(setup, 25_000_000)
        self.read_settings(setup, given)
        if not setup.game.table_size:
            raise VecgameError(
                f"learner=cfr cannot list the observations of {title_of(setup.game)}"
            )
        self.legal = setup.every_view().legal
        self.regrets = torch.zeros_like(self.legal, dtype=torch.float32)
        self.strategy_sum = torch.zeros_like(self.regrets)
        self.averaging_games = max(self.settings.batch // _AVERAGING_SHARE, 1)
        self.regret_games = max(self.settings.batch - self.averaging_games, 1)
        self.batch = self.regret_games + self.averaging_games
        setup.among_ranks.require_share("batch", self.averaging_games)
        self._collector = partial(Collector, headroom=self.settings.headroom)
        self._random = Opponents(setup.engine, [Random()])
        self._collect_step: Callable[..., tuple[Tensor, ...]] = self._collect
        self._learn_step: Callable[..., Mapping[str, Tensor]] = self._learn
        wrap = partial(setup.graphs.wrap, recheck=False)
        if not setup.game.observes_shoe:  # dealing from such a shoe reads on the host
            self._collect_step = wrap(self._collect, setup.engine.illegal)
        if setup.ranks == 1:  # no graph may hold the ranks' sums
            self._learn_step = wrap(self._learn, [self.regrets, self.strategy_sum])

    def update(self) -> Mapping[str, Tensor]:
        first_game = torch.full((), self.games, device=self.setup.device)
        curves = self._learn_step(first_game, *self._collect_step(first_game))
        self.games += self.batch
        return curves

    def _collect(self, first_game: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each observation: the strategy, the sums of each action's payoffs, and the visits."""
        setup, strategy = self.setup, self._normalised(self.regrets)
        current = TabularTeam(setup.game, strategy)

        # One seat plays at random, so it meets each decision as often as the others lead there.
        others = OwnTeam(setup.engine, current)
        traverser = self._collector(setup, Random(), self.regret_games, others)
        tried = traverser.collect(first_game, rollouts=current, trim=True)

        # The others play at random, so a seat meets each decision as often as it leads there.
        averager = self._collector(setup, current, self.averaging_games, self._random)
        visited = averager.collect(first_game + self.regret_games, trim=True)
        return strategy, tried.payoff_sums(), visited.visits()

    def _learn(
        self, first_game: Tensor, strategy: Tensor, payoffs: Tensor, visits: Tensor
    ) -> dict[str, Tensor]:
        """Add the batch's regrets, and add its strategy to the average."""
        ranks, games = self.setup.among_ranks, first_game + self.batch
        values = ranks.sum(payoffs) / self.setup.game.scale
        expected = (strategy * values).sum(-1, keepdim=True)
        self.regrets.add_((values - expected) * self.legal).clamp_(min=0)
        self.strategy_sum *= (first_game / games) ** 2  # so that later play counts more
        self.strategy_sum += ranks.sum(visits)[..., None] * strategy
        return {"cfr/regret": self.regrets.amax(-1).sum(-1) / games}

    def _normalised(self, weights: Tensor) -> Tensor:
        weights = weights.where(weights.sum(-1, keepdim=True) > 0, self.legal.float())
        return weights / weights.sum(-1, keepdim=True)

    def policy(self) -> Policy:
        return Lookup(self.setup.game, self._normalised(self.strategy_sum))

    def unused_settings(self) -> dict[str, str]:
        keys = "model", "model.hidden", "model.activation", "precision"
        return dict.fromkeys(keys, "CFR has no network")

    def memory_needed(self) -> float:
        collector = self._collector(self.setup, Random(), self.regret_games, self._random)
        return collector.memory_needed() + _WORKING_COPIES * self.regrets.nbytes

    def state_dict(self) -> dict[str, Tensor]:
        return {"regrets": self.regrets, "plays": self.strategy_sum}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.regrets.copy_(state["regrets"])
        self.strategy_sum.copy_(state["plays"])
