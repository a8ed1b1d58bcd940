"""Makes the updates again in which a batch of fixed shape had no room for all its games.

Asking the device after each batch would stall it. So a batch that overflows only sets a flag there,
and the host reads that flag when it has to wait anyway: before it logs, grades or saves. If the
flag is set, the learner goes back to its last state that is known to be right.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from vecgame.models.learners.base import Learner

Curves = TypeVar("Curves", bound=Mapping[str, Tensor | float])


class OverflowGuard(Generic[Curves]):
    """Guards a learner, or the members of a stack, which `next_update` updates."""

    def __init__(self, learners: Sequence[Learner], next_update: Callable[[], Curves]) -> None:
        self._learners, self._next_update, self._setup = learners, next_update, learners[0].setup
        self._take_snapshot()

    @property
    def has_unchecked_updates(self) -> bool:
        return self._setup.growth.has_fixed_batches and self._learners[0].updates > self._updates

    def check(self) -> Curves | None:
        """Repeat the updates since the last check if one has overflowed, and return their curves.

        The batches grow exactly at the updates that need it, so the result does not depend on when
        this is called. All ranks have to call it together.
        """
        if not self.has_unchecked_updates:
            return None
        curves, last_update = None, self._learners[0].updates
        if any(self._read_overflow()):
            self._restore_snapshot()
        while self._learners[0].updates < last_update:
            curves = self._next_update()
            if any(overflow := self._read_overflow()):
                self._setup.engine.check()  # after an illegal action, a game never ends
                self._setup.growth.grow(*overflow)
                self._restore_snapshot()
            else:
                self._take_snapshot()
        self._take_snapshot()
        for learner in self._learners:  # each member's checkpoint holds the stack's growth
            learner.setup.growth.factors = self._setup.growth.factors
        return curves

    def _read_overflow(self) -> list[int]:
        """Whether any rank has lacked rows, and whether turns. This clears the flags."""
        flags = self._setup.growth.overflow
        found = self._setup.among_ranks.sum(flags).tolist()
        flags.zero_()
        return found

    @torch.no_grad()
    def _take_snapshot(self) -> None:
        self._games, self._updates = self._learners[0].games, self._learners[0].updates
        states = (learner.state_dict() for learner in self._learners)
        self._states = [{name: t.clone() for name, t in state.items()} for state in states]

    def _restore_snapshot(self) -> None:
        for learner, state in zip(self._learners, self._states, strict=True):
            learner.games, learner.updates = self._games, self._updates
            learner.load_state_dict({name: t.to("cpu", copy=True) for name, t in state.items()})
        self._setup.graphs.forget()
