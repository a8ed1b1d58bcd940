"""What a sweep asks of a kind of learner, to train several of its runs as one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

from torch import Tensor

from vecgame.core import Game
from vecgame.models.learners.base import Learner
from vecgame.models.networks.precision import training_in

Member = TypeVar("Member", bound=Learner)


class Stack(ABC, Generic[Member]):
    """Updates learners of one class at once, in operations that have an axis for the members.

    The members have made the same number of updates, and differ only in their seeds and in the
    settings that `may_differ` lists. Each stays a whole learner, to be graded and saved, but from
    now on only the stack updates it. No member's numbers may reach another's, not even a NaN.
    """

    may_differ: ClassVar[frozenset[str]]
    default_games: ClassVar[int]  # the budget of a member that was given none

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members

    @staticmethod
    @abstractmethod
    def obstacle(game: Game, model: type) -> str:
        """Why runs of this game and class of network cannot be stacked; empty if they can."""

    @staticmethod
    def bytes_of_a_member(member: Member) -> float:
        """About how much memory each member takes while the stack trains."""
        return member.memory_needed()

    def next_update(self) -> Mapping[str, Tensor]:
        """Make one update of every member, and count it."""
        with training_in(self.members[0].setup.precision):
            curves = self.update()
        for member in self.members:
            member.updates += 1
        return curves

    @abstractmethod
    def update(self) -> Mapping[str, Tensor]:
        """What `Learner.update` does and returns, with a value `[member]` for each curve."""

    def diagnostics(self) -> Mapping[str, Tensor]:
        """The same for `Learner.diagnostics`."""
        return {}
