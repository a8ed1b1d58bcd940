"""Sets the rules of Kuhn and Leduc poker, and joins them to their solver and their narrator."""

from dataclasses import dataclass

from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.games.small_poker.kernel import Constants
from vecgame.games.small_poker.narrator import LimitPokerNarrator
from vecgame.games.small_poker.notation import InfoState, info_states
from vecgame.games.small_poker.rules import SmallPokerRules
from vecgame.games.small_poker.solver import SmallPokerSolver


@dataclass(frozen=True)
class SmallPoker(SmallPokerRules):
    """All that the two games share."""

    def situation(self, card: str, board: str = "", history: str = "") -> tuple[Tensor, Tensor]:
        known = info_states(self)
        wanted = InfoState(str(card).upper(), str(board or "").upper(), str(history or "").lower())
        if wanted not in known:
            raise VecgameError(
                f"{self.name} has no decision with card={card!r}, board={board!r} and "
                f"history={history!r}. A card is J, Q or K, and the board is '' until it is dealt. "
                f"The history is the betting so far, from '' to {known[-1].history!r}"
            )
        (observation, legal), row = self.observations(), known.index(wanted)
        return observation[row, None], legal[row, None]

    def make_solver(self) -> SmallPokerSolver | None:
        return SmallPokerSolver(self) if self.table_size else None

    def make_narrator(self) -> LimitPokerNarrator:
        return LimitPokerNarrator(self)


@dataclass(frozen=True)
class Kuhn(SmallPoker):
    """A jack, a queen and a king, and one round with at most one bet (Kuhn, 1950)."""

    name = "kuhn"
    default_learner = "mirror_kuhn"
    constants = Constants(deck=3, rounds=1, first_raise=1, most_raises=1)


@dataclass(frozen=True)
class Leduc(SmallPoker):
    """Two of each card, two rounds, and a card on the board between them (Southey et al., 2005)."""

    name = "leduc"
    default_learner = "mirror_leduc"
    constants = Constants(deck=6, rounds=2, first_raise=2, most_raises=2, second_raise=4)
