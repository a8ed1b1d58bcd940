"""Makes the updates again in which a batch of fixed shape had no room for all its games.

Asking the device after each batch would stall it. So a batch that overflows only sets a flag there,
and the host reads that flag when it has to wait anyway: before it logs, grades or saves. If the
flag is set, the learner goes back to its last state that is known to be right.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from vecgame.models.rl.learner import Learner


class OverflowGuard:
    """Keeps a snapshot of the learner from its last check."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._setup = learner, learner.setup
        self._take_snapshot()

    @property
    def has_unchecked_updates(self) -> bool:
        return self._setup.growth.has_fixed_batches and self._learner.updates > self._updates

    def check(self) -> Mapping[str, Tensor | float] | None:
        """Repeat the updates since the last check if one has overflowed, and return their curves.

        The batches grow exactly at the updates that need it, so the result does not depend on when
        this is called. All ranks have to call it together.
        """
        if not self.has_unchecked_updates:
            return None
        curves, last_update = None, self._learner.updates
        if any(self._read_overflow()):
            self._restore_snapshot()
        while self._learner.updates < last_update:
            curves = self._learner.next_update()
            if any(overflow := self._read_overflow()):
                self._setup.engine.check()  # after an illegal action, a game never ends
                self._setup.growth.grow(*overflow)
                self._restore_snapshot()
            else:
                self._take_snapshot()
        self._take_snapshot()
        return curves

    def _read_overflow(self) -> list[int]:
        """Whether any rank has lacked rows, and whether turns. This clears the flags."""
        flags = self._setup.growth.overflow
        found = self._setup.among_ranks.sum(flags).tolist()
        flags.zero_()
        return found

    @torch.no_grad()
    def _take_snapshot(self) -> None:
        self._games, self._updates = self._learner.games, self._learner.updates
        self._state = {name: t.clone() for name, t in self._learner.state_dict().items()}

    def _restore_snapshot(self) -> None:
        self._learner.games, self._learner.updates = self._games, self._updates
        self._learner.load_state_dict({k: t.to("cpu", copy=True) for k, t in self._state.items()})
        self._setup.graphs.forget()
