"""Enumerates every deal and every line of play of a game, and keeps the tree in sequence form.

A *situation* is an information set: a seat's observations and actions so far. An *ending* is a
terminal node. A *sequence* is a situation with one of its actions, numbered `1 + situation *
actions + action`, and number 0 is the empty sequence. The chance of an ending is a product with one
factor for each seat, that of the seat's last sequence (von Stengel, 1996).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import torch
from torch import Tensor

from vecgame.chance import STRIDE, Stream, below, shoe_starts
from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import TensorEngine, View
from vecgame.engines.devices import CPU

MAX_DEALS, MAX_NODES = 100_000, 2_000_000
_SHOES_AT_ONCE, _CHECKED_DEALS, _CHECKED_DECISIONS = 1 << 18, 100, 4_000_000


class TooLargeError(VecgameError):
    """A game's tree is too large to enumerate."""


@dataclass(frozen=True)
class Tree:
    """The situations of all seats, and the endings. Values are float64."""

    views: View  # every observation with its legal actions, once
    view: Tensor  # [situation]: its row of `views`
    seat: Tensor  # [situation]
    parent: Tensor  # [situation]: its seat's sequence that leads to it
    levels: list[Tensor]  # the situations, grouped by how often their seat has acted before
    last: Tensor  # [ending, seat]: the seat's last sequence
    rewards: Tensor  # [ending, seat], times the chance of the deals that end so
    chance: Tensor  # [ending]: that chance
    wins: Tensor  # [ending, seat]: the part of it in which the seat's reward is positive

    @property
    def legal(self) -> Tensor:
        """bool `[situation, action]`."""
        return self.views.legal[self.view]

    @property
    def is_ambiguous(self) -> bool:
        """Whether some observation belongs to several situations, which a policy then confuses."""
        return len(self.view) > len(self.views.legal)

    @cached_property
    def forgets(self) -> bool:
        """Whether one seat has the same observation in several situations (imperfect recall)."""
        return len(self.view) > len(_unique_rows(torch.stack([self.view, self.seat], 1))[0])

    def rows_of(self, view: View) -> Tensor:
        """The row of each observation in `views`, or -1 if it occurs in no game."""
        return torch.tensor([self._rows.get(key, -1) for key in _keys(view)], dtype=torch.int64)

    @cached_property
    def _rows(self) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(_keys(self.views))}


def _keys(view: View) -> list[bytes]:
    rows = torch.cat([view.observation.short(), view.legal], 1).cpu().numpy()
    return [row.tobytes() for row in rows]


def build_tree(game: Game) -> Tree:
    """The tree of a game that lists its `chance_outcomes`."""
    outcomes = _listed_outcomes(game)
    if (deals := math.prod(outcomes)) > MAX_DEALS:
        raise TooLargeError(f"it has more deals than the {MAX_DEALS:,} that the solver takes")
    walked = _walk(game, _shoe_of_each_deal(outcomes, 0))
    # If the list is right, other shoes with the same outcomes give the very same games.
    seeds = range(1, 2 + min(_CHECKED_DEALS // deals, _CHECKED_DECISIONS // len(walked[0])))
    others = (_walk(game, _shoe_of_each_deal(outcomes, seed)) for seed in seeds)
    if not all(all(map(torch.equal, walked, other)) for other in others):
        raise VecgameError(
            f"the chance_outcomes {outcomes} of {game.name} do not decide its games: a draw is "
            "missing, or has another size. List the `n` of every `below` in order, for the game "
            "that draws most; where an n varies, list a number that each of its values divides"
        )
    return _to_sequence_form(game, deals, *walked)


def _listed_outcomes(game: Game) -> tuple[int, ...]:
    listed: object = game.chance_outcomes
    if isinstance(listed, tuple | list | range) and all(
        isinstance(count, Integral) and int(count) > 0 for count in listed
    ):
        return tuple(map(int, listed))
    raise VecgameError(
        f"chance_outcomes must be a tuple of whole numbers above 0, such as (13, 13), "
        f"not {listed!r}"
    )


def _shoe_of_each_deal(outcomes: tuple[int, ...], seed: int) -> Tensor:
    """For each combination of outcomes, search for a counter whose draws produce it."""
    found = torch.full((math.prod(outcomes),), -1)
    batch, first = min(16 * len(found), _SHOES_AT_ONCE), 0
    while (found < 0).any():
        shoes = shoe_starts(seed, Stream.CARDS, torch.arange(first, first + batch))
        deal = torch.zeros_like(shoes)
        for draw, count in enumerate(outcomes):
            deal = deal * count + below(shoes + draw, count)
        found[deal], first = shoes, first + batch
    return found


def _walk(game: Game, shoes: Tensor) -> tuple[Tensor, ...]:
    """Expand the tree breadth first, numbering the decisions in the order in which they are met.

    Returns each decision's observation and its seat's previous move, and each ending's last moves
    and payoffs. A move is a decision with an action, and is numbered like a sequence.
    """
    engine, actions = TensorEngine(game, CPU), len(game.actions)
    s, state = engine.start(shoes)
    last = torch.zeros(len(shoes), game.seats, dtype=torch.int64)
    seen, before, endings, payoffs, decisions, nodes = [], [], [], [], 0, len(shoes)
    while len(last):
        seen.append(torch.cat([state.seat[:, None], state.observation, state.legal], 1))
        before.append(last.gather(1, state.seat[:, None])[:, 0])
        table, action = state.legal.nonzero().T
        if (nodes := nodes + len(table)) > MAX_NODES or len(seen) > STRIDE:
            raise TooLargeError(f"its tree has over {MAX_NODES:,} nodes, or never ends")
        move = 1 + (decisions + table) * actions + action
        decisions += len(last)
        s = s[:, table]
        last = last[table].scatter(1, state.seat[table, None], move[:, None])
        state = engine.step(s, action)
        endings.append(last[state.done])
        payoffs.append(state.payoff[state.done])
        live = ~state.done
        s, last = s[:, live], last[live]
        state = engine.look(s)
    return tuple(map(torch.cat, (seen, before, endings, payoffs)))


def _to_sequence_form(
    game: Game, deals: int, seen: Tensor, before: Tensor, endings: Tensor, payoffs: Tensor
) -> Tree:
    """Merge the decisions that a seat cannot tell apart into situations, and then the endings."""
    actions, (rows, view) = len(game.actions), _unique_rows(seen[:, 1:])
    sequence = torch.full((1 + len(seen) * actions,), -1)  # of each move
    sequence[0], count = 0, 0
    found, levels, waiting = [], [], torch.arange(len(seen))
    while len(waiting):
        is_ready = sequence[before[waiting]] >= 0
        ready, waiting = waiting[is_ready], waiting[~is_ready]
        memory = torch.stack([view[ready], seen[ready, 0], sequence[before[ready]]], 1)
        situations, situation = _unique_rows(memory)
        first_sequence = 1 + (count + situation[:, None]) * actions
        sequence[1:].view(-1, actions)[ready] = first_sequence + torch.arange(actions)
        found.append(situations)
        levels.append(torch.arange(count, count + len(situations)))
        count += len(situations)

    last, ending = _unique_rows(sequence[endings])
    rewards = torch.zeros(last.shape, dtype=torch.float64)
    rewards.index_add_(0, ending, payoffs.double() / (game.scale * deals))
    wins = torch.zeros_like(rewards).index_add_(0, ending, (payoffs > 0).double() / deals)
    views = View(rows[:, :-actions].short(), rows[:, -actions:].bool(), game=game)
    view, seat, parent = torch.cat(found).T
    chance = ending.bincount().double() / deals
    return Tree(views, view, seat, parent, levels, last, rewards, chance, wins)


def _unique_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Like `rows.unique(dim=0, return_inverse=True)`, which is far slower."""
    kind = torch.zeros(len(rows), dtype=torch.int64)
    for column in rows.T:
        _, kind = (kind * (int(column.max()) + 1) + column).unique(return_inverse=True)
    distinct = rows.new_empty((int(kind.max()) + 1, rows.shape[1]))
    distinct[kind] = rows
    return distinct, kind
