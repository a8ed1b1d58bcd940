"""Sets the rules of Kuhn and Leduc poker, and joins them to their solver and their narrator."""

from dataclasses import dataclass

from vecgame.games.small_poker.kernel import Constants
from vecgame.games.small_poker.rules import SmallPoker


@dataclass(frozen=True)
class _Joined(SmallPoker):
    pass


@dataclass(frozen=True)
class Kuhn(_Joined):
    """A jack, a queen and a king, and one round with at most one bet (Kuhn, 1950)."""

    name = "kuhn"

    @property
    def constants(self) -> Constants:
        return Constants(deck=3, rounds=1, first_raise=1, most_raises=1)


@dataclass(frozen=True)
class Leduc(_Joined):
    """Two of each card, two rounds, and a card on the board between them (Southey et al., 2005)."""

    name = "leduc"

    @property
    def constants(self) -> Constants:
        return Constants(deck=6, rounds=2, first_raise=2, most_raises=2)
