"""Lists the flops and the hands on each, once for all that differ only in naming the suits."""

from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.games.flop_holdem.kernel import (
    BIN_BYTE,
    BINS,
    RANKS,
    SUITS,
    TOP_BIN_BYTE,
    place_of_strength,
)
from vecgame.games.holdem import hands
from vecgame.games.packing import in_byte


class Deals(NamedTuple):
    """A flop's hands stand in the order of their strength. Cards are packed, one in each byte."""

    flop: Tensor  # [flop, 1]
    copies: Tensor  # [flop, 1]: how many flops it stands for
    hole: Tensor  # [flop, hand]
    strength: Tensor  # [flop, hand]: the hands that are weaker, plus those that are no stronger


def packed(cards: Tensor) -> Tensor:
    """From `[..., card]` to a byte for each."""
    return torch.stack([in_byte(card, index) for index, card in enumerate(cards.unbind(-1))]).sum(0)


@lru_cache(maxsize=2)
def deals(deck: int) -> Deals:
    """Of a deck of so many cards, from the deuces up. The whole deck has 1,755 such flops."""
    cards, flops = torch.arange(deck), torch.combinations(torch.arange(deck), 3)
    suits = torch.tensor([*permutations(range(SUITS))])
    renamed = hands.rank_of(flops) * SUITS + suits[:, hands.suit_of(flops)]
    sets, copies = (1 << renamed).sum(-1).amin(0).unique(return_counts=True)
    is_on_flop = (sets[:, None] >> cards) & 1 == 1
    flop, rest = (mask.nonzero()[:, 1].view(len(sets), -1) for mask in (is_on_flop, ~is_on_flop))
    hole = rest[:, torch.combinations(torch.arange(deck - 3), 2)]
    five = hands.as_set(hole).sum(-1) + hands.as_set(flop).sum(-1, keepdim=True)
    worth, order = torch.cat([hands.strength(some, 5) for some in five.split(32)]).sort(stable=True)
    strength = torch.searchsorted(worth, worth) + torch.searchsorted(worth, worth, right=True)
    return Deals(packed(flop)[:, None], copies[:, None], packed(hole).gather(1, order), strength)


@lru_cache(maxsize=4)
def strengths(deck: int) -> Tensor:
    """Each hand's `Deals.strength` and its two bins, at its `place_of_strength`."""
    listed, table = deals(deck), torch.zeros(3 * RANKS**5, dtype=torch.int64)
    most = (deck - 3) * (deck - 4)  # twice the hands on a flop
    own = torch.arange(most + 1)
    # The fourth power gives most of the bins to the strong hands, which play for the large pots.
    entries = own | in_byte(1 + own * BINS // most, BIN_BYTE)
    entries |= in_byte(1 + own**4 * BINS // most**4, TOP_BIN_BYTE)
    table[place_of_strength(listed.hole, listed.flop)] = entries[listed.strength]
    return table
