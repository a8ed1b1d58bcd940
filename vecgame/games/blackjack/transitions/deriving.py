"""Builds the transition table from all points of a round. Those that agree share a row."""

from functools import cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.engines.threads import threads
from vecgame.games import cards
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.blackjack.transitions import progress as p
from vecgame.games.blackjack.transitions.exploring import Explorer, Points, dealer_row

_MOST_POINTS = 1 << 18  # beyond this many, the rows would not fit even after merging


class Table(NamedTuple):
    """What is added to the word that `progress` describes."""

    by_card: Tensor  # [row * ROW_LENGTH + card]
    by_case: Tensor  # [LAST_ROW - row, case] for the questions, and then a row of zeros


class _Node(NamedTuple):
    """A point or a row, with an entry for each card or answer."""

    leads_to: tuple[int, ...]
    adds: tuple[int, ...]
    answers: tuple[int, ...]  # of each case, if it is a question


def _explore(explorer: Explorer) -> list[_Node] | None:
    """Every point, or None if they are too many.

    They are numbered from FIRST_PLAYER_ROW on, so a lower number is the row of a finished player.
    """
    points, nodes = Points.before_the_deal(), list[_Node]()
    numbers = {int(explorer.keys(points)): p.FIRST_PLAYER_ROW}
    while len(points.size):
        if len(numbers) > _MOST_POINTS:
            return None
        after, added, is_done = explorer.follow(points)
        going = (~is_done).nonzero()[:, 0]
        keys, kinds = explorer.keys(after)[going].unique(return_inverse=True)
        first_new = p.FIRST_PLAYER_ROW + len(numbers)
        found = keys.new_tensor(
            [numbers.setdefault(key, p.FIRST_PLAYER_ROW + len(numbers)) for key in keys.tolist()]
        )
        following = torch.where(after.needs_dealer, p.DEALERS_TURN, p.DEALER_NOT_NEEDED)
        following[going] = found[kinds]
        leads_to, adds = (
            map(tuple, each.view(-1, p.ROW_LENGTH).tolist()) for each in (following, added)
        )
        nodes += map(_Node, leads_to, adds, explorer.answers(points))
        one_of_each = torch.empty_like(keys).scatter_(0, kinds, going)
        points = after.select(one_of_each[found >= first_new])
    return nodes


def _merge(points: list[_Node]) -> tuple[dict[_Node, int], dict[_Node, int]]:
    """The number of each distinct row that takes a card, and of each that is a question."""
    dealing: dict[_Node, int] = {}
    asking: dict[_Node, int] = {}

    @cache
    def row_of(point: int) -> int:
        if point < p.FIRST_PLAYER_ROW:
            return point
        leads_to, adds, answers = points[point - p.FIRST_PLAYER_ROW]
        row = _Node(tuple(map(row_of, leads_to)), adds, answers)
        if answers:
            return asking.setdefault(row, p.LAST_ROW - len(asking))
        is_start = point == p.FIRST_PLAYER_ROW
        return dealing.setdefault(row, point if is_start else p.FIRST_PLAYER_ROW + 1 + len(dealing))

    row_of(p.FIRST_PLAYER_ROW)
    return dealing, asking


def _entries(node: _Node, row: int) -> list[int]:
    entries = [add + target - row for add, target in zip(node.adds, node.leads_to, strict=True)]
    return [entries[answer] for answer in node.answers] or entries


def _dealer_entries(game: BlackjackRules) -> list[int]:
    hands, drawn = torch.tensor([*product(range(p.FIRST_PLAYER_ROW), cards.VALUES)]).T
    moves: Tensor = dealer_row(game, cards.add(hands, drawn)) - hands
    return p.with_dealer_row(moves).tolist()


def derive(game: BlackjackRules, lookups: Tensor, insures: Tensor) -> Table | None:
    """The table for the player whom `Explorer` describes; None if it has too many rows."""
    with threads(1):  # more would only wait for each other, at this size
        points = _explore(Explorer(game, lookups, insures))
    if points is None:
        return None
    dealing, asking = _merge(points)
    if p.FIRST_PLAYER_ROW + len(dealing) + len(asking) > p.LAST_ROW:
        return None
    by_card = [0, *_dealer_entries(game)]  # no card is 0
    for node in sorted(dealing, key=dealing.__getitem__):
        by_card += _entries(node, dealing[node])
    by_case = [*(_entries(node, row) for node, row in asking.items()), [0] * len(lookups)]
    return Table(torch.tensor(by_card), torch.tensor(by_case))
