"""Self-play: one network in every seat learns the value of each action under its own play."""

import copy
import math
from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from vecgame._backends.devices import require_memory
from vecgame._checks import Count, Range, Rate, VecgameError
from vecgame.models._explorer import Explorers
from vecgame.models._learner import Setup
from vecgame.models._network_learner import NetworkLearner
from vecgame.models._student import Student
from vecgame.policy import listing

Redraws = Annotated[int, Range(1, 100_000)]

_BYTES_A_ROW = 4096  # activations of the default network, generously


def playouts(setup: Setup, redraws: int | None) -> int:
    """The redraws to use: by default fewer where more seats make each one longer.

    Private cards are never redrawn, as that would ignore what their holders' bets reveal.
    """
    return 0 if setup.game.private_cards else redraws or max(32 // setup.game.seats, 1)


class SelfPlay(NetworkLearner):
    """Approximate policy iteration. docs/training.md describes the settings.

    The games are played by a snapshot of the network. Tabulating one takes as long as many
    updates in a large game, so there it is renewed only now and then.
    """

    distributes = True

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 5e-3,
        batch: Count = 4096,
        redraws: Redraws | None = None,
        focus: Rate = 0.03,
    ) -> None:
        self._student = Student(setup)
        self._snapshot = copy.deepcopy(self._student.average)
        self._schedule = nn.Module()
        self._schedule.register_buffer("renewed", torch.tensor(-1))  # at which update, if ever
        default_games = 24_000_000 if setup.game.table_size else 2_000_000
        parts = {"student": self._student, "snapshot": self._snapshot, "schedule": self._schedule}
        super().__init__(setup, default_games, **parts)
        if batch < setup.ranks:
            raise VecgameError(f"learner.batch={batch} cannot be shared by {setup.ranks} ranks")
        require_memory(setup.device, batch * _BYTES_A_ROW, f"learner.batch={batch}")
        self._lr, self._batch, self._redraws = lr, batch, playouts(setup, redraws)
        self._team = Explorers.of(setup, [self._snapshot], focus)
        self._tabulated = False

    def update(self) -> Mapping[str, Tensor]:
        self._renew()
        losses = self._iterate()
        self.games += self._batch
        self._keep(self.updates + 1, ratio=4)
        return losses

    def _iterate(self) -> Mapping[str, Tensor]:
        """Play and learn once. Shapes are fixed and all that varies is on the device."""
        rank, ranks = self.setup.rank, self.setup.ranks
        start, stop = self._batch * rank // ranks, self._batch * (rank + 1) // ranks
        first = self._student.steps * self._batch + start
        rows = self._team.collect(first, stop - start, self._redraws)
        return self._student.learn(rows, self._lr, math.ceil(self.budget / self._batch))

    def _renew(self) -> None:
        """Take a new snapshot if one is due: often at first, then once a table's worth of games."""
        renewed, game = self._schedule.get_buffer("renewed"), self.setup.game
        rows = len(listing(game, self.setup.device)[1]) if game.table_size else 0
        longest = rows // self._batch
        if self.updates - renewed > min(max(self.updates // 3, longest // 12), longest):
            self._take_snapshot()
        if not self._tabulated:
            (self._team.tabulate_blank if renewed < 0 else self._team.tabulate)()
            self._tabulated = True

    def _take_snapshot(self) -> None:
        self._snapshot.load_state_dict(self._student.average.state_dict())
        self._schedule.get_buffer("renewed").fill_(self.updates)
        self._tabulated = False

    def diagnostics(self) -> Mapping[str, Tensor]:
        return self._student.diagnostics()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._tabulated = False

    def _best(self) -> nn.Module:
        return self._student.average

    def _start_from(self, network: nn.Module) -> None:
        self._student.start_from(network)
        self._take_snapshot()
