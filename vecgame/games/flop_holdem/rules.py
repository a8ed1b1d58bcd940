"""The rules of flop hold'em, and the game on tensors."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from vecgame.checks import Range
from vecgame.games.flop_holdem import kernel as k
from vecgame.games.flop_holdem.deals import strengths
from vecgame.games.packing import byte
from vecgame.games.small_poker.rules import LimitPoker

_BETTING = {"seat": 2, "preflop": 8, "flop": 11}
_HOLE = {"high": k.RANKS, "low": k.RANKS, "suited": 2}
_FLOP = {f"board_rank_{card}": k.RANKS + 1 for card in range(3)}
_FLOP |= {f"board_suit_{card}": k.SUITS for card in range(3)}
_STRENGTH = {"strength": 1 + k.BINS, "top_strength": 1 + k.BINS}
FIRST_CARD_FIELD = len(_BETTING)


@dataclass(frozen=True)
class FlopHoldemRules(LimitPoker):
    """Heads-up limit hold'em that ends after the flop (Brown et al., 2019, arXiv:1811.00164).

    Seat 0 is the small blind, and rewards are in big blinds. docs/flop-holdem.md has the fields.
    """

    ranks: Annotated[int, Range(2, k.RANKS)] = k.RANKS
    shows_strength: bool = True

    name = "flop_holdem"
    words = k.WORDS
    kernel: ClassVar[Any] = k
    scale = k.BIG_BLIND
    reward_range = -8, 8

    @cached_property
    def constants(self) -> k.Constants:
        deck = self.ranks * k.SUITS
        return k.Constants(deck, strengths(deck), int(self.shows_strength))

    @property
    def _sizes(self) -> dict[str, int]:
        return _BETTING | _HOLE | _FLOP | (_STRENGTH if self.shows_strength else {})

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self._sizes)

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return tuple(self._sizes.values())

    def deal(self, s: Tensor) -> None:
        k.deal(_on_device(self.constants, s.device), s)

    def payoffs(self, s: Tensor) -> Tensor:
        return self.winnings(s, k.lead(_on_device(self.constants, s.device), s))

    def card_fields(self, hole: Tensor, flop_fields: Tensor) -> list[Tensor]:
        """The fields from `FIRST_CARD_FIELD` on, for cards that are packed as in the words."""
        shown = k.FLOP_FIELDS - k.STRENGTH_FIELDS * (not self.shows_strength)
        return [*k.hole_fields(hole), *(byte(flop_fields, field) for field in range(shown))]

    def observe(self, s: Tensor) -> Tensor:
        return torch.stack([*k.betting_fields(s), *self.card_fields(*k.seen_cards(s))], 1)

    def redraw(self, s: Tensor) -> None:
        k.redraw(_on_device(self.constants, s.device), s)


@cache
def _on_device(constants: k.Constants, device: torch.device) -> k.Constants:
    """They are never freed, since a CUDA graph may read them."""
    return constants._replace(strengths=constants.strengths.to(device))
