"""Kuhn and Leduc poker on tensors. `kernel` is the same for one table, and explains the state."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, cast

import torch
from torch import Tensor

from vecgame.chance import small_below
from vecgame.core import COUNTER, LEGAL, SEAT, Game, legal_mask
from vecgame.games.small_poker import kernel as k
from vecgame.games.small_poker.kernel import CALL, FOLD, RAISE, RANKS

_FIELDS = "seat", "card", "checked", "raises", "board", "first_checked", "first_raises"


@dataclass(frozen=True)
class LimitPoker(Game):
    """The betting of two seats in one or two rounds, with raises of a fixed size."""

    version = 1
    actions = ("fold", "call", "raise")
    words = k.WORDS
    private_cards = True
    seats = k.SEATS

    def step(self, s: Tensor, action: Tensor) -> None:
        r, folds, raises = cast(Any, self.constants), action == FOLD, action == RAISE
        checks = (action == CALL) & (s[k.RAISES] == 0) & (s[k.CHECKED] == 0)
        ends_round = (action == CALL) & ~checks
        next_round = ends_round & (s[k.ROUND] + 1 < r.rounds)
        s[k.STAKE] += k.raise_size(r, s[k.ROUND]) * (s[k.RAISES] > 0) * ~folds
        s[k.FOLDED] = folds
        s[k.FIRST_CHECKED] += s[k.CHECKED] * next_round
        s[k.FIRST_RAISES] += s[k.RAISES] * next_round
        s[k.ROUND] += next_round
        s[k.CHECKED] = (s[k.CHECKED] + checks) * ~next_round
        s[k.RAISES] = (s[k.RAISES] + raises) * ~next_round
        s[SEAT] = torch.where(raises | checks, 1 - s[SEAT], s[SEAT]).masked_fill(
            next_round, r.has_blinds
        )
        s[LEGAL] = k.legal(r, s) * (raises | checks | next_round)

    def winnings(self, s: Tensor, lead: Tensor) -> Tensor:
        """The payoffs, where a positive `lead` means that seat 0 has the better hand."""
        by_folding = k.lost_by_folding(self.constants, s) * (2 * s[SEAT] - 1)
        won = torch.where(s[k.FOLDED] == 1, by_folding, s[k.STAKE] * lead.sign())
        return torch.stack([won, -won], 1)


@dataclass(frozen=True)
class SmallPokerRules(LimitPoker):
    """Two seats ante 1 and get a card each. A subclass sets the `constants`."""

    kernel: ClassVar[Any] = k
    constants: ClassVar[k.Constants]

    @property
    def fields(self) -> tuple[str, ...]:
        return _FIELDS if self.constants.rounds > 1 else _FIELDS[:4]

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        raises = self.constants.most_raises + 1
        return (k.SEATS, RANKS, 2, raises, RANKS + 1, 2, raises)[: len(self.fields)]

    @property
    def reward_range(self) -> tuple[float, float]:
        r = self.constants
        most = 1 + r.most_raises * (r.first_raise + r.second_raise)
        return -most, most

    @property
    def chance_outcomes(self) -> tuple[int, ...]:
        deck = self.constants.deck
        return deck, deck - 1, deck - 2

    def _draw(self, s: Tensor, *gone: Tensor) -> Tensor:
        """A card from the deck without those that are `gone`."""
        card = small_below(s[COUNTER], self.constants.deck - len(gone))
        s[COUNTER] += 1
        for taken in torch.stack(gone).sort(0).values if gone else ():
            card += card >= taken
        return card

    def deal(self, s: Tensor) -> None:
        s[k.CARD_0] = self._draw(s)
        s[k.CARD_1] = self._draw(s, s[k.CARD_0])
        s[k.BOARD] = self._draw(s, s[k.CARD_0], s[k.CARD_1])
        k.open_betting(self.constants, s, k.ANTE)

    def payoffs(self, s: Tensor) -> Tensor:
        ranks = s[k.CARD_0 : k.CARD_1 + 1] % RANKS
        is_pair = (ranks == s[k.BOARD] % RANKS) & (self.constants.rounds > 1)
        first, second = ranks.masked_fill(is_pair, RANKS)
        return self.winnings(s, first - second)

    def _own_card(self, s: Tensor) -> Tensor:
        return torch.where(s[SEAT] == 0, s[k.CARD_0], s[k.CARD_1])

    def observe(self, s: Tensor) -> Tensor:
        board = (s[k.BOARD] % RANKS + 1) * s[k.ROUND]
        this_round = s[SEAT], self._own_card(s) % RANKS, s[k.CHECKED], s[k.RAISES]
        seen = *this_round, board, s[k.FIRST_CHECKED], s[k.FIRST_RAISES]
        return torch.stack(seen[: len(self.fields)], 1)

    def redraw(self, s: Tensor) -> None:
        mine, is_shown = self._own_card(s), s[k.ROUND] == 1
        beside_board = self._draw(s.clone(), mine, s[k.BOARD])
        other = torch.where(is_shown, beside_board, self._draw(s, mine))
        s[k.BOARD] = torch.where(is_shown, s[k.BOARD], self._draw(s, mine, other))
        s[k.CARD_0] = torch.where(s[SEAT] == 0, mine, other)
        s[k.CARD_1] = torch.where(s[SEAT] == 0, other, mine)

    @property
    def table_size(self) -> int:
        return math.prod(self.observation_sizes)

    def observations(self) -> tuple[Tensor, Tensor]:
        bettings = list(product(range(2), range(self.constants.most_raises + 1)))
        earlier: list[tuple[int, ...]] = [(0, 0, 0)]
        if self.constants.rounds > 1:  # a first round cannot end before anyone has acted
            earlier += [(board, *first) for first in bettings[1:] for board in range(1, RANKS + 1)]
        rows = [
            ((checked + raises) % k.SEATS, card, checked, raises, *before)
            for before, (checked, raises), card in product(earlier, bettings, range(RANKS))
        ]
        observation = torch.tensor(rows, dtype=torch.int16)[:, : len(self.fields)].contiguous()
        s = torch.zeros((k.WORDS, len(rows)), dtype=torch.int64)
        s[k.RAISES] = observation[:, _FIELDS.index("raises")]
        return observation, legal_mask(self, k.legal(self.constants, s))

    def index(self, observation: Tensor, legal: Tensor) -> Tensor:
        *columns, place = observation.unbind(1)
        for column, size in reversed([*zip(columns, self.observation_sizes, strict=False)]):
            place = column.add(place, alpha=size)
        return place.long()
