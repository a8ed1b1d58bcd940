"""Grades any policy of flop hold'em exactly, by a best response of each seat."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from vecgame.engines.devices import CPU
from vecgame.games.flop_holdem.picture import draw
from vecgame.games.flop_holdem.ranges import Flops, Preflop, holdings
from vecgame.games.flop_holdem.rules import FIRST_CARD_FIELD, FlopHoldemRules
from vecgame.games.flop_holdem.tabular import Optimal, Table, TablePolicy, empty_table
from vecgame.games.flop_holdem.tree import ACTIONS, LINES, Node, Players, roots, winnings
from vecgame.grading.solver import NASH_CONV, Sketch, Solver
from vecgame.policy import Policy, View, answers, probabilities

_HANDS_A_HOLDING = 5  # training on so many takes about four times as long as grading a holding does


def _views(game: FlopHoldemRules, node: Node, cards: Preflop | Flops) -> View:
    """What the seat sees at this node, for each line and holding."""
    is_flop, device = isinstance(cards, Flops), cards.fields.device
    shape = LINES if is_flop else 1, len(cards.fields), len(game.fields)
    seen = cards.fields.new_empty(shape)
    seen[..., FIRST_CARD_FIELD:] = cards.fields
    seen[..., 0], seen[..., 2] = node.seat, (node.number + 1) * is_flop
    seen[..., 1] = torch.arange(1, LINES + 1, device=device)[:, None] if is_flop else node.number
    legal = torch.ones((shape[0] * shape[1], ACTIONS), dtype=torch.bool, device=device)
    for action in {*range(ACTIONS)} - node.children.keys():
        legal[:, action] = False
    return View(seen.flatten(0, 1), legal, game=game)


class _Followers(Players):
    """Each seat follows its policies, and beside that responds best to the other's.

    Values have the axes `[2, policy]`, for the response and for the policy. `responses` takes the
    best actions against the first policy.
    """

    def __init__(
        self,
        game: FlopHoldemRules,
        by_seat: Sequence[Sequence[Policy]],
        responses: Table | None,
        cards: Preflop | Flops,
    ) -> None:
        self._game, self._by_seat, self._responses, self._cards = game, by_seat, responses, cards
        self._mixes: dict[Node, Tensor] = {}

    def mix(self, node: Node) -> Tensor:
        if node not in self._mixes:
            views = _views(self._game, node, self._cards)
            is_first = node is roots()[0]  # where a policy is checked for being a function
            found = [
                (answers if is_first else probabilities)(p, views) for p in self._by_seat[node.seat]
            ]
            mix = torch.stack(
                [torch.stack([p[:, action] for p in found]) for action in node.children]
            )
            shape = len(mix), 1, len(found), -1, len(self._cards.fields)
            self._mixes[node] = (mix / mix.sum(0)).float().view(shape)
        return self._mixes[node]

    def choose(self, node: Node, values: Sequence[Tensor]) -> Tensor:
        values = torch.broadcast_tensors(*values)  # an end is worth the same to both
        best = reduce(torch.maximum, (value[0] for value in values))
        if self._responses:
            is_best = torch.stack([value[0, 0] == best[0] for value in values])
            self._responses[node][..., self._cards.rows] = is_best
        followed = (value[-1] * p[0] for value, p in zip(values, self.mix(node), strict=True))
        return torch.stack([best, reduce(torch.add, followed)])


class FlopHoldemSolver(Solver):
    """The observation cannot tell suits apart, so it is enough to solve one flop of each kind."""

    metric = NASH_CONV

    def __init__(self, game: FlopHoldemRules) -> None:
        self._game, self._optimal = game, Optimal(game)

    def games_between_grades(self) -> int:
        return _HANDS_A_HOLDING * holdings(self._game, CPU).count

    def _winnings(
        self, by_seat: Sequence[Sequence[Policy]], responses: Table | None = None
    ) -> Tensor:
        """`[2, policy, seat]`: of a best response, and of the policy itself."""
        policies = [policy for own in by_seat for policy in own]
        device = policies[0].quickest_device
        in_parallel = device == CPU and all(policy.is_thread_safe for policy in policies)
        players = partial(_Followers, self._game, by_seat, responses)
        return torch.stack(winnings(holdings(self._game, device), [0, 1], players, in_parallel), -1)

    def grade(self, policy: Policy) -> dict[str, Any]:
        return self.grade_together([policy])[0]

    def grade_together(self, policies: Sequence[Policy]) -> list[dict[str, Any]]:
        best, values = self._winnings([policies] * 2)
        return [
            {"value": value, "best_response_gain": gains, "nash_conv": sum(gains)}
            for value, gains in zip(
                values.tolist(), (best - values).clamp(min=0).tolist(), strict=True
            )
        ]

    def remarks(self, grade: dict[str, Any]) -> dict[str, str]:
        return {"nash_conv in mbb": f"{1000 * grade['nash_conv']:.3f}"}

    def lineup_values(self, lineup: Sequence[Policy]) -> list[float]:
        return self._winnings([[policy] for policy in lineup])[1, 0].tolist()

    def best_response(self, policy: Policy) -> Policy:
        response = TablePolicy(self._game)
        response.table = empty_table(self._game, CPU, torch.bool)
        self._winnings([[policy]] * 2, response.table)
        return response

    def policies(self) -> dict[str, Policy]:
        return {"optimal": self._optimal}

    def sketch(self, policy: Policy, title: str) -> Sketch:
        views = _views(self._game, roots()[0], holdings(self._game, CPU).preflop)
        hands = torch.stack([views.field(name) for name in ("high", "low", "suited")], 1)
        return partial(draw, title, hands.tolist(), probabilities(policy, views).tolist())
