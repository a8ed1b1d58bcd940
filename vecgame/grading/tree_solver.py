"""Values, best responses and NashConv, from the tree of a small game."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from vecgame.core import Game
from vecgame.grading.accuracy import PolicyValues
from vecgame.grading.equilibrium import equilibrium, is_zero_sum
from vecgame.grading.game_tree import Tree, build_tree
from vecgame.grading.solver import NASH_CONV, Solver
from vecgame.policy import Policy, View, answers

_EPSILON = 1e-9  # of uniform exploration, so that every situation is reached and has a best action
_TIE = 1e-5  # values that are closer than this differ only because of that exploration


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(1, keepdim=True)


def _masked(values: Tensor, legal: Tensor) -> Tensor:
    return values.masked_fill(~legal, -torch.inf)


class TreeSolver(Solver):
    """Solves any game that lists its `chance_outcomes`. A strategy is `p[situation, action]`."""

    metric = NASH_CONV

    def __init__(self, game: Game) -> None:
        self.game, self.tree = game, build_tree(game)

    @property
    def assumes(self) -> str:
        first = "the first game of a shoe" if self.game.longest_shoe > 1 else super().assumes
        if not self.tree.forgets:
            return first
        return (
            f"{first}; the observation forgets some of what a seat has seen, so nash_conv is a "
            "lower bound: its best responses remember only the seat's own earlier turns"
        )

    def grade(self, policy: Policy) -> dict[str, Any]:
        strategy = self._strategy(policy)
        values, (_, best) = self._values(strategy), self._best_values(strategy)
        gains = (best - values).clamp(min=0).tolist()
        figures = {"value": values.tolist(), "best_response_gain": gains, "nash_conv": sum(gains)}
        return figures | ({"lower_bound": True} if self.tree.forgets else {})

    def lineup_values(self, lineup: Sequence[Policy]) -> list[float]:
        strategies = torch.stack([self._strategy(policy) for policy in lineup])
        return self._values(strategies[self.tree.seat, torch.arange(strategies.shape[1])]).tolist()

    def best_response(self, policy: Policy) -> Policy:
        if self.tree.is_ambiguous:
            fault = "forgets" if self.tree.forgets else "does not tell the seats apart"
            warnings.warn(
                f"the observation of {self.game.name} {fault}, so this response may gain less "
                "than the best one",
                stacklevel=2,
            )
        return self._respond_to(self._with_exploration(policy))

    def policies(self) -> dict[str, Policy]:
        return {"optimal": self._optimal} if self._optimal else {}

    def action_values(self, view: View) -> Tensor | None:
        if self._optimal is None:
            return None
        return self._optimal_values[self.tree.rows_of(view)]

    def policy_values(self, policy: Policy) -> PolicyValues:
        tree, strategy = self.tree, self._with_exploration(policy)
        rewards, wins = (
            self._counterfactual_values(strategy, amounts, follows_strategy=True)[0]
            for amounts in (tree.rewards, tree.wins)
        )
        sums = torch.column_stack([rewards, (wins * strategy).sum(1), self._others_reach(strategy)])
        totals = self._by_view(self._own_reach(strategy)[:, None] * sums)
        values, visits = totals[:, :-1] / totals[:, -1:], totals[:, -1]
        values[:, :-1] = _masked(values[:, :-1], tree.views.legal)
        return PolicyValues(tree.views, visits, values)

    def avoids(self, policy: Policy) -> Tensor:
        """Which of the tree's views a seat never meets, because of its own earlier actions."""
        return self._by_view(self._own_reach(self._strategy(policy))) < _EPSILON

    def losses(self, policy: Policy) -> Tensor:
        """What a best response gains at each of the tree's views. The sum is NashConv."""
        strategy = self._strategy(policy)
        values = self._best_values(strategy)[0]
        loss = _masked(values, self.tree.legal).amax(1) - (values * strategy).sum(1)
        return self._by_view(self._own_reach(strategy) * loss.clamp(min=0))

    def _strategy(self, policy: Policy) -> Tensor:
        return _normalised(answers(policy, self.tree.views).double())[self.tree.view]

    def _with_exploration(self, policy: Policy) -> Tensor:
        return self._strategy(policy).lerp(_normalised(self.tree.legal.double()), _EPSILON)

    def _realisation_plan(self, strategy: Tensor) -> Tensor:
        """For each sequence, the chance that its seat takes all its actions."""
        chances = strategy.new_ones(1 + strategy.numel())
        by_action = chances[1:].view_as(strategy)
        for level in self.tree.levels:
            by_action[level] = chances[self.tree.parent[level], None] * strategy[level]
        return chances

    def _values(self, strategy: Tensor) -> Tensor:
        return self._realisation_plan(strategy)[self.tree.last].prod(1) @ self.tree.rewards

    def _counterfactual_values(
        self, strategy: Tensor, amounts: Tensor, follows_strategy: bool
    ) -> tuple[Tensor, Tensor]:
        """The expected `amounts[ending, seat]` of each action, and of each seat at the root.

        The other seats follow `strategy`. The seat itself does too, or else takes its best actions.
        An action's value is weighted by the chance that the cards and the other seats lead to it.
        """
        tree, seats = self.tree, self.game.seats
        own = self._realisation_plan(strategy)[tree.last]
        others = own[:, None].masked_fill(torch.eye(seats, dtype=torch.bool), 1).prod(2)
        # The sums of the empty sequence are kept apart for each seat, after those of the others.
        size = 1 + strategy.numel()
        sums = strategy.new_zeros(size + seats)
        last = tree.last.where(tree.last > 0, size + torch.arange(seats))
        sums.index_add_(0, last.flatten(), (others * amounts).flatten())
        parents = tree.parent.where(tree.parent > 0, size + tree.seat)
        by_action = sums[1:size].view_as(strategy)
        for level in reversed(tree.levels):
            if follows_strategy:
                value = (by_action[level] * strategy[level]).sum(1)
            else:
                value = _masked(by_action[level], tree.legal[level]).amax(1)
            sums.index_add_(0, parents[level], value)
        return by_action, sums[size:]

    def _best_values(self, strategy: Tensor) -> tuple[Tensor, Tensor]:
        return self._counterfactual_values(strategy, self.tree.rewards, follows_strategy=False)

    def _own_reach(self, strategy: Tensor) -> Tensor:
        """The chance that its seat's own actions lead to each situation."""
        return self._realisation_plan(strategy)[self.tree.parent]

    def _others_reach(self, strategy: Tensor) -> Tensor:
        """The counterfactual reach: the chance that cards and other seats lead to a situation."""
        chances = self.tree.chance[:, None].expand_as(self.tree.rewards)
        by_action, _ = self._counterfactual_values(strategy, chances, follows_strategy=True)
        return (by_action * strategy).sum(1)

    def _by_view(self, by_situation: Tensor) -> Tensor:
        sums = by_situation.new_zeros((len(self.tree.views.legal), *by_situation.shape[1:]))
        return sums.index_add_(0, self.tree.view, by_situation)

    def _respond_to(self, strategy: Tensor) -> "TreePolicy":
        values = self._by_view(self._best_values(strategy)[0])
        best = _masked(values, self.tree.views.legal).argmax(1)
        return TreePolicy(self.tree, torch.eye(values.shape[1], dtype=torch.float64)[best])

    @cached_property
    def _optimal(self) -> "TreePolicy | None":
        """The optimal policy, which is well defined for one seat, or for two in a zero-sum game."""
        tree = self.tree
        if tree.is_ambiguous:
            return None
        if self.game.seats == 1:
            return self._respond_to(tree.legal.double())
        return TreePolicy(tree, self._by_view(equilibrium(tree))) if is_zero_sum(tree) else None

    @cached_property
    def _optimal_values(self) -> Tensor:
        assert self._optimal
        strategy = self._with_exploration(self._optimal)
        by_situation = self._best_values(strategy)[0] / self._others_reach(strategy)[:, None]
        values = _masked(self._by_view(by_situation), self.tree.views.legal)
        best = values.amax(1, keepdim=True)
        return values.where(values < best - _TIE, best)


class TreePolicy(Policy):
    """A tabular policy over a tree's views. It plays uniformly at any other observation."""

    def __init__(self, tree: Tree, probabilities: Tensor) -> None:
        self.made_for, self._tree, self._probabilities = tree.views.game, tree, probabilities

    def __call__(self, view: View) -> Tensor:
        rows, legal = self._tree.rows_of(view), view.legal.cpu().double()
        return self._probabilities[rows].where(rows[:, None] >= 0, _normalised(legal))
