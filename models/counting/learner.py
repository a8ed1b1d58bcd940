"""Learns to bet, insure and play from the unseen cards, by linear regression on rollouts."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from vecgame.checks import Count, Rate, Samples, VecgameError
from vecgame.core import title_of
from vecgame.games.blackjack.counting.players import CHOICES, LinearPlayer, keys_of
from vecgame.games.blackjack.counting.ramps import best_ramp, mean_and_sd, score_of
from vecgame.games.blackjack.counting.rollouts import label_by_rollouts
from vecgame.games.blackjack.counting.tally import BINS, tally_of
from vecgame.games.blackjack.shoe.kernel import HIGHEST_BET
from vecgame.games.blackjack.shoe.rules import ShoeRules
from vecgame.grading.solver import Metric
from vecgame.models.counting.regression import Regressions
from vecgame.models.counting.report import count_hilo, final_report
from vecgame.models.rl.learner import Learner, Setup

EDGE_OF_A_COUNT = 0.0025  # the learned count is the predicted edge in these steps, rounded down
_WEIGHT_SCALE = 1 << 20  # weights times this are rounded to integers
_TAG_SCALE = 1 << 10


class Counting(Learner):
    """Approximate policy iteration by Monte Carlo rollouts, with a linear action-value function.

    Rollouts of the current policy label every action of every decision, as in Tesauro and Galperin,
    "On-line Policy Improvement using Monte-Carlo Search" (NIPS 1996). Ridge regression fits the
    labels to each card's share of the unseen cards, and the next policy is greedy in that fit. One
    more regression predicts the next round's edge, which sets the bet. No solver and no known count
    takes part in training. docs/counting.md describes the settings.
    """

    suits_gpu = False  # it fits on the CPU, in float64
    metric = Metric("score/learned", lower_is_better=False, floor=None)
    charts: ClassVar[Mapping[str, str]] = {"SCORE": "score/.*"}

    def __init__(
        self, setup: Setup, shoes: Count = 2048, redraws: Samples = 8, ridge: Rate = 0.3
    ) -> None:
        super().__init__(setup, 40_000_000)
        if not isinstance(game := setup.game, ShoeRules):
            raise VecgameError(f"learner=counting needs game=blackjack_shoe, not {title_of(game)}")
        self._game, self._redraws = game, redraws
        self._shoes = min(shoes, math.ceil(self.budget / game.longest_shoe))
        self._next_shoe = torch.tensor(0)
        self._plays = Regressions(game.shoe_counts, len(keys_of(game)), CHOICES, ridge)
        self._edge = Regressions(game.shoe_counts, 1, 1, ridge)
        self._by_count = torch.zeros((BINS, 3), dtype=torch.float64)  # as `ramps.Sums`
        self._wins = torch.zeros(3, dtype=torch.float64)  # the same sums, with the ramps' bets

    def update(self) -> Mapping[str, float]:
        player, first = self._flat_player(), int(self._next_shoe)
        shoes, setup = range(first, first + self._shoes), self.setup
        found = label_by_rollouts(setup.engine, player, setup.training_seed, shoes, self._redraws)
        unseen, rewards = found.unseen_at_bet.cpu(), found.rewards.cpu()
        # Earlier rounds were played worse, so each update counts in proportion to its number.
        decay = self.updates / (self.updates + 1)
        self._plays.add(found.rows.cpu(), found.unseen.cpu(), found.values.cpu(), decay)
        self._edge.add(torch.zeros_like(rewards).long(), unseen, rewards[:, None], decay)
        terms = torch.stack([torch.ones_like(rewards), rewards, rewards.square()], 1).double()
        # The rounds are scored with the earlier ramp, which they have not helped to choose.
        places, ramp = player.tally.places(unseen), best_ramp(self._by_count.numpy(), HIGHEST_BET)
        bets = torch.from_numpy(ramp.by_place())[places]
        self._wins.mul_(decay).add_((terms * bets[:, None] ** torch.arange(3)).sum(0))
        self._by_count.mul_(decay).index_add_(0, places, terms)
        self._next_shoe += len(shoes)
        self.games += len(rewards)
        return {}

    def _flat_player(self) -> LinearPlayer:
        counted = self._edge.weights()[0, 0] * (_TAG_SCALE / EDGE_OF_A_COUNT)
        weights = counted.round().long().tolist()
        tally = tally_of(weights, 0, lambda unseen: _TAG_SCALE * unseen, "floor")
        action_weights = (self._plays.weights() * _WEIGHT_SCALE).round().long()
        return LinearPlayer(self._game, tally, action_weights)

    def policy(self) -> LinearPlayer:
        player = self._flat_player()
        player.ramp = best_ramp(self._by_count.numpy(), HIGHEST_BET)
        return player

    def diagnostics(self) -> Mapping[str, float]:
        """Estimates from the training rounds, each of which was scored before it was fitted."""
        sums = self._by_count.numpy()
        mean, sd = mean_and_sd(self._wins.numpy()[None], np.ones(1))
        scores = {self.metric.name: score_of(float(mean / sd)), "score/hilo": self._hilo_score}
        return scores | {"counting/flat_mean": float(mean_and_sd(sums, np.ones(BINS))[0])}

    @cached_property
    def _hilo_score(self) -> float:
        return count_hilo(self._game, 5 * self.budget, seed=0).score

    def closing_report(self) -> dict[str, Any]:
        tags = -self._edge.weights()[0, 0]  # seeing a card removes its weight from the sum
        return final_report(
            self._game, self.policy(), tags.tolist(), 10 * self.budget, self.setup.seed
        )

    def memory_needed(self) -> float:
        return 12 * 8 * self._game.words * self._game.longest_shoe * self._shoes

    def state_dict(self) -> dict[str, Tensor]:
        sums = {"plays": self._plays.sums, "edge": self._edge.sums, "by_count": self._by_count}
        return sums | {"wins": self._wins, "next_shoe": self._next_shoe}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])
