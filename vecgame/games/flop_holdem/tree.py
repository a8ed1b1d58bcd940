"""Walks the betting tree with a tensor of all holdings at each node.

Tensors end in the axes `[line, holding]`. A *line* is one of the seven ways in which the betting
can reach the flop. They are walked together, since the betting on the flop is the same after each.
Before the flop there is only one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vecgame.core import LEGAL, SEAT, allows
from vecgame.engines.threads import parallel_map
from vecgame.games.flop_holdem import kernel as k
from vecgame.games.flop_holdem.ranges import Flops, Holdings, Preflop
from vecgame.games.small_poker import kernel as betting

LINES, ACTIONS = 7, 3
_RULES: Any = k.Constants(deck=0, strengths=None, shows_strength=0)  # enough for the betting


class End(NamedTuple):
    """How a round ends. Stakes are in big blinds, and on the flop they lack those before it."""

    stake: float  # what a seat loses that folds, or that has the worse hand
    has_folded: bool
    line: int


@dataclass(frozen=True, eq=False)
class Node:
    """A decision. Its `number` is the field of the observation that has its round's betting."""

    seat: int
    number: int
    children: dict[int, "Node | End"]  # by the legal actions

    def nodes(self) -> Iterator["Node"]:
        """This one, and all later ones of its round."""
        yield self
        for child in self.children.values():
            yield from child.nodes() if isinstance(child, Node) else ()


def _node(s: Any) -> Node:
    """From the game's own steps."""
    is_flop, children = s[betting.ROUND], dict[int, Node | End]()
    for action in (action for action in range(ACTIONS) if allows(s[LEGAL], action)):
        betting.step(_RULES, after := s.copy(), action)
        if after[LEGAL] and after[betting.ROUND] == is_flop:
            children[action] = _node(after)
        else:
            stake = abs(betting.winnings(_RULES, after, 1, 0)) / k.BIG_BLIND - is_flop
            children[action] = End(stake, action == betting.FOLD, k.betting_fields(after)[1] - 1)
    return Node(s[SEAT], k.betting_fields(s)[1 + is_flop] - is_flop, children)


@cache
def roots() -> tuple[Node, Node]:
    """The first decision before the flop, and the first on it."""
    s: Any = [0] * betting.WORDS
    betting.open_betting(_RULES, s, k.BIG_BLIND)
    preflop = _node(s)
    for _ in range(2):
        betting.step(_RULES, s, betting.CALL)
    return preflop, _node(s)


class Players(ABC):
    """How the two seats play in one round, with some of its holdings."""

    @abstractmethod
    def mix(self, node: Node) -> Tensor:
        """The probabilities `[legal action, ...]`."""

    def split(self, node: Node, reach: Tensor) -> Tensor:
        """The other seat's range after each legal action."""
        return reach * self.mix(node)

    @abstractmethod
    def choose(self, node: Node, values: Sequence[Tensor]) -> Tensor:
        """What this seat's decision is worth, given the value of each legal action."""


def _walk(
    node: Node, seat: int, reach: Tensor, players: Players, worth: Callable[[End, Tensor], Tensor]
) -> Tensor:
    """The counterfactual values to `seat`, where the other seat has the range `reach`.

    `worth` gives those of an end. If it is a fold, they are for the seat that has not folded.
    """
    is_mine, values = node.seat == seat, []
    ranges = [reach] * len(node.children) if is_mine else players.split(node, reach)
    for child, other in zip(node.children.values(), ranges, strict=True):
        if isinstance(child, Node):
            values.append(_walk(child, seat, other, players, worth))
        else:
            values.append(worth(child, other) * (-1 if is_mine and child.has_folded else 1))
    return players.choose(node, values) if is_mine else sum(values[1:], values[0])


def _lines(node: Node, seat: int, reach: Tensor, players: Players) -> Iterator[tuple[End, Tensor]]:
    """Each way to the flop, with the other seat's range there."""
    ranges = [reach] * len(node.children) if node.seat == seat else reach * players.mix(node)
    for child, other in zip(node.children.values(), ranges, strict=True):
        if isinstance(child, Node):
            yield from _lines(child, seat, other, players)
        elif not child.has_folded:
            yield child, other


def winnings(
    cards: Holdings,
    seats: Sequence[int],
    players_with: Callable[[Preflop | Flops], Players],
    in_parallel: bool,
) -> list[Tensor]:
    """The big blinds that each of these seats wins in a hand, with any axes of the players'."""
    (first, first_on_flop), preflop = roots(), cards.preflop
    players, ones = players_with(preflop), preflop.meets.new_ones((1, len(preflop.copies)))
    ranges = []
    for seat in seats:
        ends, by_line = zip(*sorted(_lines(first, seat, ones, players), key=_line), strict=True)
        ranges.append(torch.cat(by_line, -2))
    stakes = ones.new_tensor([[end.stake] for end in ends])

    def on_flops(number: int) -> Tensor:
        """What some flops add to the values `[seat, ..., line, holding]` before the flop."""
        flops = cards.flops(number)

        def worth(end: End, other: Tensor) -> Tensor:
            return flops.against(other, at_showdown=not end.has_folded).mul_(stakes + end.stake)

        own_players, found = players_with(flops), []
        for seat, reach in zip(seats, ranges, strict=True):
            other = reach.index_select(-1, flops.preflop)
            found.append(_walk(first_on_flop, seat, other, own_players, worth) * flops.weight)
        by_holding = torch.stack(found).movedim(-1, 0).double()
        sums = by_holding.new_zeros((len(preflop.copies), *by_holding.shape[1:]))
        return sums.index_add_(0, flops.preflop, by_holding).movedim(0, -1)

    parts = (parallel_map if in_parallel else map)(on_flops, range(cards.parts))
    later, hands = reduce(torch.add, parts).float(), preflop.copies @ preflop.meets.sum(0)

    def worth(flop_values: Tensor, end: End, other: Tensor) -> Tensor:
        return (
            end.stake * other @ preflop.meets if end.has_folded else flop_values[..., [end.line], :]
        )

    return [
        _walk(first, seat, ones, players, partial(worth, own))[..., 0, :] @ preflop.copies / hands
        for seat, own in zip(seats, later, strict=True)
    ]


def _line(way: tuple[End, Tensor]) -> int:
    return way[0].line
