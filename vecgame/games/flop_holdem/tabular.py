"""Tabular policies of flop hold'em, and discounted CFR, which finds one near the equilibrium."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import safetensors.torch
import torch
from torch import Tensor

from vecgame import progress
from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines.devices import CPU, require_memory
from vecgame.engines.jit.disk_cache import cache_folder
from vecgame.games.flop_holdem.ranges import Flops, Preflop, holdings
from vecgame.games.flop_holdem.rules import FIRST_CARD_FIELD, FlopHoldemRules
from vecgame.games.flop_holdem.tree import LINES, Node, Players, roots, winnings
from vecgame.policy import Policy, View

ITERATIONS = 64
_ALPHA, _BETA, _GAMMA = 1.5, 0, 2  # the exponents that Brown and Sandholm recommend
_TINY = 1e-20  # a weight that makes a mix uniform where no action has any

Table: TypeAlias = dict[Node, Tensor]
"""For each node of both rounds, a number `[legal action, line, holding]`."""


def empty_table(game: FlopHoldemRules, device: torch.device, dtype: torch.dtype) -> Table:
    cards = holdings(game, device)
    shapes = (1, len(cards.preflop.copies)), (LINES, cards.count)
    return {
        node: torch.zeros((len(node.children), *shape), dtype=dtype, device=device)
        for root, shape in zip(roots(), shapes, strict=True)
        for node in root.nodes()
    }


def _in_proportion(weights: Tensor) -> Tensor:
    """Probabilities in proportion to the positive `weights[action, ...]`."""
    positive = weights.clamp(min=_TINY)
    return positive.div_(positive.sum(0))


class TablePolicy(Policy):
    """Chooses in proportion to the weights in its `table`, which is on the CPU."""

    is_thread_safe = True
    made_for: FlopHoldemRules
    table: Table

    def __init__(self, game: FlopHoldemRules) -> None:
        self.made_for = game

    def require_fit(self, game: Game) -> None:
        super().require_fit(game)
        if (ranks := self.made_for.ranks) != getattr(game, "ranks", None):
            raise VecgameError(f"this table was worked out for a deck of {ranks} ranks")

    def __call__(self, view: View) -> Tensor:
        seen, cards = view.observation.cpu(), holdings(self.made_for, CPU)
        preflop, flop = seen[:, 1:FIRST_CARD_FIELD].long().T
        p = view.legal.cpu().float()
        for is_flop, root in enumerate(roots()):
            numbers = flop - 1 if is_flop else preflop.where(flop == 0, -1)
            for node in root.nodes():
                if len(rows := (numbers == node.number).nonzero()[:, 0]):
                    holding = cards.find(seen[rows, FIRST_CARD_FIELD:], bool(is_flop))
                    weights = self.table[node][:, (preflop[rows] - 1) * is_flop, holding]
                    p[rows[:, None], [*node.children]] = _in_proportion(weights.float()).T
        return p.to(view.legal.device)


class _RegretMatchers(Players):
    """One iteration for one seat. The other's play is added to its average strategy."""

    def __init__(
        self, regrets: Table, totals: Table, iteration: int, cards: Preflop | Flops
    ) -> None:
        self._regrets, self._totals, self._rows = regrets, totals, cards.rows
        self._iteration = iteration

    def mix(self, node: Node) -> Tensor:
        return _in_proportion(self._regrets[node][..., self._rows])

    def split(self, node: Node, reach: Tensor) -> Tensor:
        ranges = super().split(node, reach)
        self._totals[node][..., self._rows].add_(ranges, alpha=self._iteration**_GAMMA)
        return ranges

    def choose(self, node: Node, values: Sequence[Tensor]) -> Tensor:
        by_action, regrets = torch.stack([*values]), self._regrets[node][..., self._rows]
        expected = (by_action * self.mix(node)).sum(0)
        new = by_action.sub_(expected).add_(regrets)
        if_positive, if_negative = (
            1 - 1 / (self._iteration**power + 1) for power in (_ALPHA, _BETA)
        )
        regrets.copy_(
            torch.nn.functional.leaky_relu_(new, if_negative / if_positive).mul_(if_positive)
        )
        return expected


def solve(game: FlopHoldemRules, iterations: int, device: torch.device) -> Table:
    """The average strategy of discounted CFR (Brown and Sandholm, 2019, arXiv:1809.04040)."""
    cards = holdings(game, device)
    actions = sum(len(node.children) for node in roots()[1].nodes())
    require_memory(device, 2 * 4 * actions * LINES * cards.count, "solving flop hold'em")
    regrets, totals = (empty_table(game, device, torch.float32) for _ in range(2))
    with progress.progress_bar(iterations):
        for iteration in range(1, iterations + 1):
            progress.show(
                iteration - 1, f"solving flop hold'em, iteration {iteration} of {iterations}"
            )
            players = partial(_RegretMatchers, regrets, totals, iteration)
            for seat in range(2):
                winnings(cards, [seat], players, in_parallel=device == CPU)
    regrets.clear()
    return {node: _in_proportion(totals.pop(node)).to(CPU, torch.float16) for node in [*totals]}


class Optimal(TablePolicy):
    """It is solved when it first has to act, on the device of that view, and then kept on disk."""

    def __call__(self, view: View) -> Tensor:
        if not hasattr(self, "table"):
            self.table = self._stored_or_solved(view.legal.device if view.legal.is_cuda else CPU)
        return super().__call__(view)

    def _stored_or_solved(self, device: torch.device) -> Table:
        game, nodes = self.made_for, [node for root in roots() for node in root.nodes()]
        path = cache_folder() / f"{game.id}-{game.ranks}-ranks-{ITERATIONS}-iterations.safetensors"
        with suppress(OSError, safetensors.SafetensorError):
            saved = safetensors.torch.load_file(path)
            return {node: saved[str(number)] for number, node in enumerate(nodes)}
        progress.say(f"Solving {game.name} once, into {path}")
        table, partial_file = solve(game, ITERATIONS, device), path.with_suffix(f".{os.getpid()}")
        with suppress(OSError, safetensors.SafetensorError):  # it can be solved again
            path.parent.mkdir(parents=True, exist_ok=True)
            tensors = {str(number): table[node] for number, node in enumerate(nodes)}
            safetensors.torch.save_file(tensors, partial_file)
            partial_file.replace(path)
        return table
