"""The tabular CFR baseline."""

from collections.abc import Mapping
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
        self._graphed_collect = setup.graphs.wrap(
            self._collect, setup.engine.illegal, recheck=False
        )

    def update(self) -> Mapping[str, Tensor]:
        setup, games = self.setup, self.games + self.batch
        collect = self._collect if setup.game.observes_shoe else self._graphed_collect
        strategy, payoffs, visits = collect(torch.full((), self.games, device=setup.device))
        values = setup.among_ranks.sum(payoffs) / setup.game.scale
        expected = (strategy * values).sum(-1, keepdim=True)
        self.regrets.add_((values - expected) * self.legal).clamp_(min=0)
        self.strategy_sum *= (self.games / games) ** 2  # so that later play counts more
        self.strategy_sum += setup.among_ranks.sum(visits)[..., None] * strategy
        self.games = games
        return {"cfr/regret": self.regrets.amax(-1).sum(-1) / games}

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
