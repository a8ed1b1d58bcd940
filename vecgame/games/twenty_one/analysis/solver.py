"""Grades policies of twenty-one on the deck that the game is played with.

`mixture` turns a real deck into infinite ones, and `induction` solves them all at once. The result
is a series in one over the number of cards. docs/games.md states its error at each order.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecgame.checks import naming
from vecgame.engines.devices import CPU, free_memory
from vecgame.engines.listing import listing, rows_in_listing
from vecgame.games.twenty_one.analysis.equilibrium import Equilibrium, affordable_order, solution
from vecgame.games.twenty_one.analysis.induction import Induction
from vecgame.games.twenty_one.analysis.picture import (
    HANDS,
    LOW,
    TO_BEAT,
    Cells,
    draw,
    draw_thumbnail,
)
from vecgame.games.twenty_one.kernel import HIT
from vecgame.games.twenty_one.rules import TwentyOneRules
from vecgame.grading import accuracy
from vecgame.grading.accuracy import PolicyValues
from vecgame.grading.solver import NASH_CONV, Sketch, Solver
from vecgame.policy import Lookup, Policy, View, tabulate

# The error of a small NashConv at order 1 with one deck, as measured against higher orders.
_ERRORS = {"share": 1e-5, "win": 1e-5, "rank": 3e-4}
_ERROR_BY_ORDER = 0.3  # the share of the error that each further order leaves
_PASSES_IN_MEMORY = 8  # leaves room for the temporary tensors of a pass
_NEVER = 1e-10  # a cell with fewer visits is reached only by trembles
_EVENLY = 1e-16  # the least that a decision weighs, so that even a cell without visits has a mean


class Evaluation(NamedTuple):
    """A policy in self-play, and each seat's best response to it. Tensors are by observation."""

    rewards: Tensor  # [policy, seat]
    visits: Tensor  # the probability that a game reaches the observation
    p_hit: Tensor
    response_hits: Tensor
    loss: Tensor  # what the response gains there; weighted by the visits, it adds up to NashConv
    values: Tensor | None  # as in `PolicyValues`, if they were asked for


class TwentyOneSolver(Solver):
    """The equilibrium, the value of any policy, and each seat's best response to it."""

    metric = NASH_CONV

    def __init__(self, game: TwentyOneRules, order: int | None = None) -> None:
        self.game, self.order = game, order or max(affordable_order(game), 2)
        if game.decks:
            error = _ERRORS[game.payoff] * _ERROR_BY_ORDER ** (self.order - 1) / game.decks**2
            lowest, highest = game.reward_range  # which a subclass's `score` may have widened
            error *= max((highest - lowest) / (10 if game.payoff == "rank" else 1), 1)
            self.grade_error = float(f"{error:.0e}")
        self._inductions: dict[torch.device, Induction] = {}
        self._latest: Evaluation | None = None  # a picture follows the grade of the same policy

    def for_curves(self) -> Solver:
        return TwentyOneSolver(self.game, order=1)

    @property
    def assumes(self) -> str:
        if not (decks := self.game.decks):
            return "the infinite deck"
        return (
            f"{decks} real deck{'s' * (decks > 1)} and seats that see only totals, by a series of "
            f"order {self.order}, which resolves a NashConv of about {self.grade_error:.0e}"
        )

    def _induction(self, device: torch.device) -> Induction:
        if device not in self._inductions:
            self._inductions[device] = Induction(self.game, self.order, device)
        return self._inductions[device]

    def _p_hit(self, policy: Policy) -> Tensor:
        p_hit = tabulate(policy, self.game)[:, HIT]
        return (p_hit.cpu() if p_hit.is_mps else p_hit).double()  # MPS has no float64

    def evaluate(self, policy: Policy, with_values: bool = False) -> Evaluation:
        """Evaluate `policy` in every seat, and find what each of its decisions loses."""
        p_hit, latest = self._p_hit(policy), self._latest
        is_same = latest and latest.p_hit.device == p_hit.device and latest.p_hit.equal(p_hit)
        if not (latest and is_same) or (with_values and latest.values is None):
            latest = self._latest = self._evaluate(p_hit, with_values)
        return latest

    def _evaluate(self, p_hit: Tensor, with_values: bool) -> Evaluation:
        induction, values = self._induction(p_hit.device), None
        play = induction.forward(p_hit)
        if with_values:
            (_, advantage), (hold, gain), (win, more_wins) = induction.responses_and_values(play)
            values = torch.stack([hold, hold + gain, win + p_hit.to(win.dtype) * more_wins]).T
        else:
            _, advantage = induction.responses(play)
        hits = induction.is_worth_hitting(advantage)
        loss = advantage * (hits.double() - p_hit)
        return Evaluation(play.rewards, play.visits, p_hit, hits, loss, values)

    def policy_values(self, policy: Policy) -> PolicyValues:
        found = self.evaluate(policy, with_values=True)
        assert found.values is not None
        return PolicyValues(
            listing(self.game, found.visits.device).views, found.visits, found.values
        )

    def _figures(self, found: Evaluation) -> list[dict[str, Any]]:
        """For each of the policies that were evaluated together."""
        turns = self._induction(found.loss.device).by_turn(found.visits * found.loss)
        gains = torch.stack([turn.view(len(found.rewards), -1).sum(1) for turn in turns], 1)
        return [
            {"value": value, "best_response_gain": own, "nash_conv": sum(own)}
            for value, own in zip(found.rewards.tolist(), gains.clamp(min=0).tolist(), strict=True)
        ]

    def grade_together(self, policies: Sequence[Policy]) -> list[dict[str, Any]]:
        if len(policies) == 1:  # one pass serves its grade, its errors and its pictures
            self.evaluate(policies[0], with_values=policies[0].gives_estimates)
            return super().grade_together(policies)
        p_hits = [*map(self._p_hit, policies)]
        induction, figures = self._induction(device := p_hits[0].device), list[dict[str, Any]]()
        at_once = max(int(free_memory(device) / (_PASSES_IN_MEMORY * induction.bytes)), 1)
        for start in range(0, len(p_hits), at_once):
            some = policies[start : start + at_once]
            p_hit = induction.side_by_side(p_hits[start : start + at_once])
            found = self._evaluate(p_hit, all(policy.gives_estimates for policy in some))
            figures += map(or_, self._figures(found), self._errors_of_each(some, found))
        return figures

    def _errors_of_each(
        self, policies: Sequence[Policy], found: Evaluation
    ) -> list[dict[str, float]]:
        if found.values is None:
            return [*map(self.errors, policies)]
        device = found.visits.device
        views, one_by_one = listing(self.game, device).views, self._induction(device).one_by_one
        each = zip(policies, one_by_one(found.visits), one_by_one(found.values.T), strict=True)
        return [
            accuracy.errors(policy, PolicyValues(views, visits, values.T))
            for policy, visits, values in each
        ]

    def grade(self, policy: Policy) -> dict[str, Any]:
        (figures,) = self._figures(found := self.evaluate(policy))
        if self.game.decks and self.order > 1:
            tabulated = Lookup(self.game, torch.stack([1 - found.p_hit, found.p_hit], 1))
            infinite = TwentyOneSolver(replace(self.game, decks=0)).grade(tabulated)
            figures |= {
                "nash_conv_error": self.grade_error,
                "nash_conv_infinite": infinite["nash_conv"],
            }
        return figures

    def lineup_values(self, lineup: Sequence[Policy]) -> list[float]:
        induction = self._induction(CPU)
        distinct = {id(policy): policy for policy in lineup}
        turns = {key: induction.by_turn(self._p_hit(each).cpu()) for key, each in distinct.items()}
        p_hit = torch.empty(induction.observations, dtype=torch.float64)
        for seat, turn in enumerate(induction.by_turn(p_hit)):
            turn.copy_(turns[id(lineup[seat])][seat])
        return induction.forward(p_hit).rewards[0].tolist()

    def best_response(self, policy: Policy) -> Policy:
        hits = self.evaluate(policy).response_hits.cpu()
        response = Lookup(self.game, torch.stack([~hits, hits], 1).float())
        response.made_for = self.game
        return response

    def policies(self) -> dict[str, Policy]:
        infinite = replace(self.game, decks=0)
        return {"optimal": Equilibrium(self.game), "optimal_infinite": Equilibrium(infinite)}

    def action_values(self, view: View) -> Tensor:
        return solution(self.game, CPU).values[rows_in_listing(self.game, view).cpu()]

    def win_chances(self, view: View) -> Tensor:
        return solution(self.game, CPU).win_chances[rows_in_listing(self.game, view).cpu()]

    def sketch(self, policy: Policy, title: str) -> Sketch:
        found, cells, (hits, cost) = self._by_cell(policy)
        device = found.visits.device
        optimum, wins = (
            solution(self.game, device),
            policy.win_chances(listing(self.game, device).views),
        )
        drawn = Cells(
            hits=hits,
            cost=cost,
            is_reached=cells.visits > _NEVER,
            optimal_hits=cells.mean(optimum.hits),
            wins=None if wins is None else cells.mean(wins),
            optimal_wins=cells.mean(optimum.win_chances),
        )
        return partial(draw, title, drawn, error=self.grade_error)

    def thumbnail(self, policy: Policy, title: str) -> Sketch:
        return partial(draw_thumbnail, title, *self._by_cell(policy)[2])

    def _by_cell(self, policy: Policy) -> tuple[Evaluation, "_CellSums", tuple[Any, Any]]:
        """Its evaluation, the picture's cells, and their `hits` and `cost`."""
        found = self.evaluate(policy)
        cells = _CellSums(listing(self.game, found.visits.device).views.observation, found.visits)
        return found, cells, (cells.mean(found.p_hit), cells.sum(found.visits * found.loss))

    def export(self, policy: Policy, folder: Path) -> Path:
        observation = listing(self.game, CPU).views.observation
        totals, soft = self.game.hands(observation)
        p_hit, path = tabulate(policy, self.game, CPU)[:, HIT], folder / "strategy.npz"
        with naming(path):
            np.savez_compressed(
                path, seat=observation[:, 0], totals=totals, soft=soft.bool(), p_hit=p_hit
            )
        return path


class _CellSums:
    """Aggregates tensors by observation into the picture's cells, on the device where they are."""

    def __init__(self, observation: Tensor, visits: Tensor) -> None:
        seat, points, soft, best = observation[:, :4].T
        self._shape = int(seat[-1]) + 1, len(HANDS), len(TO_BEAT)
        row = (points - LOW).clamp(min=0) + (21 - LOW) * soft
        column = (best - LOW).clamp(min=0) + (best > 0)
        self._cells = ((seat * len(HANDS) + row) * len(TO_BEAT) + column).long()
        self._weights = visits.clamp(min=_EVENLY)
        self.visits = self.sum(self._weights).clip(min=_EVENLY)

    def sum(self, values: Tensor) -> Any:
        sums = values.new_zeros(math.prod(self._shape)).index_add_(0, self._cells, values)
        return sums.view(self._shape).cpu().numpy()

    def mean(self, values: Tensor) -> Any:
        """Each observation counts as often as the policy's games get there."""
        return self.sum(self._weights * values) / self.visits
