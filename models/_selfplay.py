"""Self-play: one network in every seat learns the value of each action under its own play."""

import copy
import math
from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from vecgame._backends.devices import require_memory
from vecgame._checks import Count, Range, Rate, VecgameError
from vecgame.models._explorer import Explorers, Rows
from vecgame.models._learner import Setup
from vecgame.models._network_learner import NetworkLearner
from vecgame.models._student import Student
from vecgame.policy import listing

Redraws = Annotated[int, Range(1, 100_000)]

_GAMES_AT_ONCE = 1 << 15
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
        default_games = 20_000_000 if setup.game.table_size else 2_000_000
        parts = {"student": self._student, "snapshot": self._snapshot, "schedule": self._schedule}
        super().__init__(setup, default_games, **parts)
        if batch < setup.ranks:
            raise VecgameError(f"learner.batch={batch} cannot be shared by {setup.ranks} ranks")
        require_memory(setup.device, batch * _BYTES_A_ROW, f"learner.batch={batch}")
        self._lr, self._batch, self._redraws = lr, batch, playouts(setup, redraws)
        self._team = Explorers.of(setup, [self._snapshot], focus)
        self._tabulated = False
        self._collected: list[Rows] = []

    def update(self) -> Mapping[str, Tensor]:
        self._renew()
        losses = self._iterate()
        self.games += self._batch
        self._keep(self.updates + 1, ratio=4)
        return losses

    def _iterate(self) -> Mapping[str, Tensor]:
        """Play and learn once. Shapes are fixed and all that varies is on the device."""
        rank, ranks = self.setup.rank, self.setup.ranks
        if not self._collected:
            start, stop = self._batch * rank // ranks, self._batch * (rank + 1) // ranks
            first, batches = self._student.steps * self._batch + start, self._batches_at_once()
            rows = self._team.collect(first, batches * (stop - start), self._redraws)
            self._collected = rows.split(batches)
        total_steps = math.ceil(self.budget / self._batch)
        return self._student.learn(self._collected.pop(0), self._lr, total_steps)

    def _batches_at_once(self) -> int:
        """CPU threads pay off on larger work, so a snapshot plays for several updates at once."""
        if self.setup.device.type != "cpu" or self.setup.ranks > 1:
            return 1
        most = max(min(_GAMES_AT_ONCE, self.budget - self.games) // self._batch, 1)
        return next((n for n in range(1, most) if self._is_stale(self.updates + n)), most)

    def _is_stale(self, update: int) -> bool:
        """Whether a new snapshot is due: often at first, then once a table's worth of games."""
        game, age = self.setup.game, update - int(self._schedule.get_buffer("renewed"))
        longest = len(listing(game, self.setup.device)[1]) // self._batch if game.table_size else 0
        return age > min(max(update // 3, longest // 12), longest)

    def _renew(self) -> None:
        if self._is_stale(self.updates):
            self._take_snapshot()
        if not self._tabulated:
            blank = self._schedule.get_buffer("renewed") < 0
            (self._team.tabulate_blank if blank else self._team.tabulate)()
            self._tabulated = True

    def _take_snapshot(self) -> None:
        self._snapshot.load_state_dict(self._student.average.state_dict())
        self._schedule.get_buffer("renewed").fill_(self.updates)
        self._tabulated = False

    def diagnostics(self) -> Mapping[str, Tensor]:
        return self._student.diagnostics()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._tabulated, self._collected = False, []

    def _best(self) -> nn.Module:
        return self._student.average

    def _start_from(self, network: nn.Module) -> None:
        self._student.start_from(network)
        self._take_snapshot()
