"""The copy of a network that plays while the network learns, and when it is renewed."""

import copy
import math
from functools import cached_property
from itertools import chain

import torch
from torch import nn

from vecgame.engines.devices import CPU
from vecgame.engines.listing import listing
from vecgame.models.learners.base import Setup
from vecgame.models.learners.explorers import Explorers

_GAMES_AT_ONCE = 1 << 15  # enough to keep CPU threads, or a GPU, busy
_BLANK = -1  # as the update of the last renewal: there has been none


class Snapshot:
    """A frozen copy of `source`, and the team that plays it.

    Tabulating it takes as long as many updates in a large game, so there it is renewed only now and
    then: often at first, and in the end after half as many games as there are observations.
    """

    def __init__(
        self, setup: Setup, source: nn.Module, batch: int, focus: float, redraws: int | None
    ) -> None:
        self._setup, self._source, self._batch = setup, source, batch
        self.network = copy.deepcopy(source)
        self.team = Explorers(setup, [self.network], focus, redraws)
        self._renewed = _BLANK
        self._saved = torch.tensor(_BLANK)
        self.schedule = nn.Module()  # so that a checkpoint holds the update of the last renewal
        self.schedule.register_buffer("renewed", self._saved)
        self._copy_source = setup.graphs.wrap(self._copy, [self.network], recheck=False)
        self._is_tabulated = False

    @cached_property
    def _longest_life(self) -> int:
        game = self._setup.game
        observations = len(listing(game, CPU).places) if game.table_size else 0
        return max(observations // (2 * self._batch), 1)

    @cached_property
    def updates_at_once(self) -> int:
        """How many updates' games are best played together. A snapshot lasts a multiple of it."""
        return max(min(_GAMES_AT_ONCE // self._batch, self._longest_life // 4), 1)

    @property
    def due(self) -> int:
        """The first update that needs a newer snapshot."""
        renewed, longest = max(self._renewed, 0), self._longest_life
        life = min(max(renewed // 2, longest // 8, 1), longest)
        return renewed + math.ceil(life / self.updates_at_once) * self.updates_at_once

    def is_fresh(self, update: int) -> bool:
        """Whether the team's lookup holds the source as it is before this update."""
        return self._is_tabulated and self._renewed == update

    def prepare(self, update: int) -> None:
        """Have the team ready to play the games of this update."""
        if update >= self.due:
            self.renew(update)
        if not self._is_tabulated:
            if self._renewed == _BLANK:
                self.team.tabulate_blank()
            else:
                self.team.tabulate(self._renewed * self._batch)
            self._is_tabulated = True

    def renew(self, update: int) -> None:
        """Copy the source's weights."""
        self._copy_source()
        self._saved.fill_(update)
        self._renewed, self._is_tabulated = update, False

    def after_loading(self) -> None:
        """Follow `network` and `schedule`, which a checkpoint has overwritten."""
        self._renewed, self._is_tabulated = int(self._saved), False

    @torch.no_grad()
    def _copy(self) -> None:
        mine, theirs = (chain(n.parameters(), n.buffers()) for n in (self.network, self._source))
        for tensor, newer in zip(mine, theirs, strict=True):
            tensor.copy_(newer)
