"""The tables behind an adapter. Unlike those of `Env`, each can be given a seed of its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from vecgame.chance import STRIDE, Stream, origin
from vecgame.checks import VecgameError, suggestion
from vecgame.core import CUT, Game, State
from vecgame.engines import open_engine
from vecgame.engines.processes import CopiedBetweenProcesses


def known_options(options: Mapping[str, Any] | None, *known: str) -> Mapping[str, Any]:
    """Return the `options` of a reset. One that is not `known` raises, so that none is ignored."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise VecgameError(f"the options of reset() must be a dictionary, not {options!r}")
    for key in options:
        if key not in known:
            raise VecgameError(f"reset() has no option {key!r}. {suggestion(key, known)}")
    return options


class SeededTables(CopiedBetweenProcesses):
    """`count` games at once. Seed them, then deal, then step.

    A new seed does not interrupt a game in progress, but takes effect at the table's next deal.
    """

    def __init__(
        self, game: Game, count: int, device: str | torch.device = "cpu", backend: str = "auto"
    ) -> None:
        self.engine = engine = open_engine(game, device, backend)
        self.device, self.count = engine.device, engine.tables(count)
        with torch.inference_mode(False):
            self.words = engine.empty(self.count)  # every deal and step edits them in place
            self._shoes = self.words.new_zeros(self.count)
        self._has_own_seed: Tensor | None = None  # bool [table], or None until `seed_each`

    def everywhere(self) -> Tensor:
        """The `where` that marks every table."""
        return torch.ones_like(self._shoes, dtype=torch.bool)

    def seed_batch(self, seed: int, where: Tensor) -> None:
        """Give each marked table the games that it has in an `Env` of this size and seed."""
        shoes = self.engine.counters(seed, Stream.CARDS, 0, self.count)
        self._shoes.copy_(shoes.where(where, self._shoes))
        self.words[CUT].masked_fill_(where, 0)
        if self._has_own_seed is not None:
            self._has_own_seed = self._has_own_seed & ~where

    def seed_each(self, seeds: Sequence[int | None], where: Tensor) -> None:
        """Give each marked table the games of a one-table `Env` with its seed. `None` skips it."""
        where = where & where.new_tensor([seed is not None for seed in seeds])
        shoes = [0 if seed is None else origin(seed, Stream.CARDS) for seed in seeds]
        self._shoes.copy_(self._shoes.new_tensor(shoes).where(where, self._shoes))
        self.words[CUT].masked_fill_(where, 0)
        self._has_own_seed = where if self._has_own_seed is None else self._has_own_seed | where

    def deal(self, where: Tensor) -> State:
        """Start the next game at the marked tables."""
        if self._has_own_seed is None:
            return self.engine.deal(self.words, where, self._shoes)
        before = self._shoes.clone()
        state = self.engine.deal(self.words, where, self._shoes)
        # The engine skips the shoes of the other tables, but a table with its own seed plays all.
        opened = self._has_own_seed & (self._shoes != before)
        self._shoes.copy_((before + STRIDE).where(opened, self._shoes))
        return state

    def deal_with(self, deal: Callable[[Tensor], None], where: Tensor) -> State:
        """Open the next shoe at the marked tables, and let `deal` start a game in their words."""
        words = self.engine.shuffled(self._shoes[where])
        deal(words)
        self.words[CUT].masked_fill_(where, 0)
        self.deal(where)  # this advances their shoe counters
        self.words[:, where] = words
        return self.engine.look(self.words)

    def step(self, action: Tensor, frozen: Tensor | None = None) -> State:
        """Act at every live table. The words of those marked `frozen` are restored afterwards."""
        if frozen is None:
            return self.engine.step(self.words, action)
        kept = self.words[:, frozen]
        state = self.engine.step(self.words, action)
        self.words[:, frozen] = kept
        return state
