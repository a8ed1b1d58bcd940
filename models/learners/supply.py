"""Supplies self-play with the rows of one update after another."""

from collections import deque
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import torch

from vecgame.engines.threads import in_background
from vecgame.models.learners.base import Setup
from vecgame.models.learners.explorers import Rows
from vecgame.models.learners.snapshots import Snapshot


class Supply:
    """Plays the games of several updates at once, and on the CPU while the network learns.

    An update's rows depend only on its number and on the snapshot, so neither changes a result.
    """

    def __init__(self, setup: Setup, snapshot: Snapshot, batch: int) -> None:
        self._setup, self._snapshot, self._batch = setup, snapshot, batch
        self._ready: deque[Rows] = deque()
        self._under_way: Future[list[Rows]] | None = None

    @property
    def learning_threads(self) -> int:
        """The CPU threads that are left for the network. Its small products gain little by more."""
        threads = torch.get_num_threads()
        return threads // 2 if self._works_ahead else threads

    @property
    def _works_ahead(self) -> bool:
        return (
            self._setup.device.type == "cpu"
            and self._snapshot.team.is_in_kernel
            and self._snapshot.updates_at_once > 1
            and torch.get_num_threads() > 1
        )

    def rows(self, update: int) -> Rows:
        """This rank's rows for `update`, which has to follow the one that was asked for last."""
        if not self._ready:
            under_way, self._under_way = self._under_way, None
            block = under_way.result() if under_way else self._collect(update)
            self._ready.extend(block[: self._snapshot.due - update])
            following = update + len(block)
            if self._works_ahead and following < self._snapshot.due:
                threads = torch.get_num_threads() - self.learning_threads
                self._under_way = in_background(partial(self._collect, following), threads)
        return self._ready.popleft()

    def discard(self) -> None:
        """Drop the rows that were collected ahead."""
        if self._under_way:
            wait([self._under_way])
        self._under_way = None
        self._ready.clear()

    def __getstate__(self) -> dict[str, Any]:
        """A copy collects its own rows."""
        return vars(Supply(self._setup, self._snapshot, self._batch))

    def _collect(self, first_update: int) -> list[Rows]:
        setup, batch, updates = self._setup, self._batch, self._snapshot.updates_at_once
        games = setup.engine.numbers(first_update * batch, updates * batch).view(updates, batch)
        mine = games[:, batch * setup.rank // setup.ranks : batch * (setup.rank + 1) // setup.ranks]
        return self._snapshot.team.collect(mine.flatten()).split(updates)
