"""The tabular CFR baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from vecgame.checks import Count, VecgameError
from vecgame.core import title_of
from vecgame.models.learners.base import Setup
from vecgame.models.learners.batch_learner import GraphedLearner
from vecgame.models.learners.capacity import Headroom
from vecgame.models.learners.collector import Collector
from vecgame.models.learners.lookups import Lookups
from vecgame.models.learners.opponents import Opponents, OwnLookups
from vecgame.models.policies.baselines import Random
from vecgame.policy import Lookup, Policy

_AVERAGING_SHARE = 8  # one game in so many serves the average, and the others serve the regrets
_WORKING_COPIES = 12  # of the regrets, that an update holds at its peak


@dataclass(frozen=True)
class _Samples:
    """What an update's games showed, with a row for each observation."""

    strategy: Tensor  # that was played
    payoffs: Tensor  # of each action's rollouts, added up
    visits: Tensor
    games: Tensor  # how many came before


class CFR(GraphedLearner):
    """Monte Carlo counterfactual regret minimisation (Lanctot et al., 2009, NeurIPS 22).

    It plays by regret matching, with the clipped regrets of CFR+ (Tammelin, 2014, arXiv:1407.5042).
    The average strategy is what converges, so that is the saved policy. There is no network.
    """

    distributes = True
    usual_games = 25_000_000  # the default budget

    def __init__(self, setup: Setup, batch: Count = 16_384, *, headroom: Headroom = 2) -> None:
        super().__init__(setup, self.usual_games)
        if not setup.game.table_size:
            raise VecgameError(
                f"learner=cfr cannot list the observations of {title_of(setup.game)}"
            )
        self.legal = setup.every_view().legal
        self.regrets = torch.zeros_like(self.legal, dtype=torch.float32)
        self.strategy_sum = torch.zeros_like(self.regrets)
        self.averaging_games = max(batch // _AVERAGING_SHARE, 1)
        self.regret_games = max(batch - self.averaging_games, 1)
        self.batch = self.regret_games + self.averaging_games
        setup.among_ranks.require_share("batch", self.averaging_games)
        self._collector = partial(Collector, headroom=headroom)
        self._random = Opponents(setup.engine, [Random()])

    def collect(self, first_game: Tensor) -> _Samples:
        setup, strategy = self.setup, self._normalised(self.regrets)
        current = Lookups(setup.game, strategy)

        # One seat plays at random, so it meets each decision as often as the others lead there.
        others = OwnLookups(setup.engine, current)
        traverser = self._collector(setup, Random(), self.regret_games, others)
        tried = traverser.collect(first_game, rollouts=current, trim=True)

        # The others play at random, so a seat meets each decision as often as it leads there.
        averager = self._collector(setup, current, self.averaging_games, self._random)
        visited = averager.collect(first_game + self.regret_games, trim=True)
        return _Samples(strategy, tried.payoff_sums(), visited.visits(), first_game)

    def learn(self, played: _Samples, progress: Tensor) -> Mapping[str, Tensor]:
        rank, strategy, games = self.setup.among_ranks, played.strategy, played.games + self.batch
        values = rank.sum(played.payoffs) / self.setup.game.scale
        expected = (strategy * values).sum(-1, keepdim=True)
        self.regrets.add_((values - expected) * self.legal).clamp_(min=0)
        self.strategy_sum *= (played.games / games) ** 2  # so that later play counts more
        self.strategy_sum += rank.sum(played.visits)[..., None] * strategy
        return {"cfr/regret": self.regrets.amax(-1).sum(-1) / games}

    def collects_on_the_device(self) -> bool:
        return not self.setup.game.observes_shoe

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
