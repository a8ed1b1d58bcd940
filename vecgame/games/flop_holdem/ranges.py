"""What a seat may hold in each round, and how each holding fares against a range of the other's.

A *holding* is all the cards that a seat sees, without the names of the suits: one of 169 before the
flop, and one of 1,286,792 on it. A *range* `[..., holding]` is the chance that a seat would have
played as it has with each.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vecgame.chance import low_bits
from vecgame.engines.jit.disk_cache import with_cache
from vecgame.games.flop_holdem.deals import Deals, deals, packed
from vecgame.games.flop_holdem.kernel import flop_fields
from vecgame.games.flop_holdem.rules import FlopHoldemRules
from vecgame.games.packing import byte

_FLOPS_AT_ONCE = {"cpu": 8, "cuda": 64}  # on a CPU, their tensors stay in the cache
_DISTINCT_FIELDS, _FIELD_BITS = 9, 4  # those of the ranks and suits, from which the others follow
_KEY_BITS, _HOLE_FIELDS = _DISTINCT_FIELDS * _FIELD_BITS, 3


def _keys(fields: Tensor) -> Tensor:
    """One number for each holding's `fields[..., field]`."""
    shifts = _FIELD_BITS * torch.arange(_DISTINCT_FIELDS, device=fields.device)
    return (fields[..., :_DISTINCT_FIELDS].long() << shifts).sum(-1)


def _are_apart(cards: Tensor) -> Tensor:
    """Whether two of the hands `[..., hand, 2]` share no card, as `[..., hand, hand]`."""
    sets = (1 << cards.long()).sum(-1)
    return (sets[..., None] & sets[..., None, :]) == 0


@dataclass(frozen=True)
class Preflop:
    """The holdings before the flop."""

    fields: Tensor  # [holding, field]: what a seat sees of them
    copies: Tensor  # [holding]: how many pairs of cards each stands for
    meets: Tensor  # [holding, holding]: how many of the first's pairs can meet one of the second's
    rows = slice(None)


@dataclass(frozen=True)
class Flops:
    """The holdings on some of the flops, which are these `rows` of all that there are."""

    rows: slice
    fields: Tensor  # [holding, field]
    preflop: Tensor  # [holding]: its holding before the flop
    weight: Tensor  # [holding]: the chance of its flop, given that holding and any of the other's
    # Each flop's hands, from the weakest to the strongest:
    holding: Tensor  # [flop, hand]
    cards: Tensor  # [flop, hand, 2]
    strength: Tensor  # [flop, hand]

    def against(self, other: Tensor, at_showdown: bool) -> Tensor:
        """The sum of the range `other` over the hands that each holding can meet.

        At a showdown the stronger hands count as negative, and those that tie as nothing.
        """
        ranges = other.reshape(-1, other.shape[-1]).contiguous()
        if not other.is_cpu:
            return self.on_tensors(ranges, at_showdown).view_as(other)
        sums, hands = torch.empty_like(ranges), (self.holding, self.cards, self.strength)
        _sweep(ranges.numpy(), sums.numpy(), *map(Tensor.numpy, hands), at_showdown)
        return sums.view_as(other)

    def on_tensors(self, ranges: Tensor, at_showdown: bool) -> Tensor:
        """By a product with a matrix of all pairs of hands, which suits a GPU."""
        pairs = self._wins if at_showdown else self._meets
        by_hand = ranges[:, self.holding].transpose(0, 1) @ pairs
        return by_hand.transpose(0, 1).flatten(1)[:, self._hand_of_holding]

    @cached_property
    def _meets(self) -> Tensor:
        return _are_apart(self.cards).float()

    @cached_property
    def _wins(self) -> Tensor:
        return self._meets * (self.strength[:, None, :] - self.strength[:, :, None]).sign()

    @cached_property
    def _hand_of_holding(self) -> Tensor:
        return _first_of_each(self.holding.flatten().long(), len(self.fields))


_Round = TypeVar("_Round", Preflop, Flops)


def _first_of_each(numbers: Tensor, count: int) -> Tensor:
    """Where each number below `count` first stands."""
    places = torch.arange(len(numbers), device=numbers.device)
    return places.new_empty(count).scatter_reduce_(0, numbers, places, "amin", include_self=False)


def _sweep_in_python(
    ranges: NDArray[Any],
    sums: NDArray[Any],
    holding: NDArray[Any],
    cards: NDArray[Any],
    strength: NDArray[Any],
    at_showdown: bool,
) -> None:
    """`Flops.against` in linear time (Johanson et al., 2011, IJCAI).

    Going up through a flop's hands, it keeps the sum of the range so far, and that sum for the
    hands that hold each card. Those that share a card with a hand are then quickly left out.
    """
    hands, by_card, weaker = holding.shape[1], np.empty(52), np.empty(holding.shape[1])
    for row in range(len(ranges)):
        own = ranges[row]
        for flop in range(len(holding)):
            held, first, second = holding[flop], cards[flop, :, 0], cards[flop, :, 1]
            by_card[:], total, start = 0.0, 0.0, 0
            while start < hands:
                stop = start + 1 if at_showdown else hands  # of the hands that tie
                while stop < hands and strength[flop, stop] == strength[flop, start]:
                    stop += 1
                for hand in range(start, stop):
                    weaker[hand] = total - by_card[first[hand]] - by_card[second[hand]]
                for hand in range(start, stop):
                    total += own[held[hand]]
                    by_card[first[hand]] += own[held[hand]]
                    by_card[second[hand]] += own[held[hand]]
                for hand in range(start, stop):  # a hand takes itself out twice
                    weaker[hand] += total - by_card[first[hand]] - by_card[second[hand]]
                start = stop
            # That is now the weaker hands plus those that are no stronger. Less all hands, it is
            # the weaker less the stronger.
            for hand in range(hands):
                every = total - by_card[first[hand]] - by_card[second[hand]]
                found = weaker[hand] - every if at_showdown else every + own[held[hand]]
                sums[row, held[hand]] = found


_sweep = with_cache(partial(numba.njit, _sweep_in_python, nogil=True))


def _preflop(game: FlopHoldemRules) -> Preflop:
    """They stand in the order of their keys."""
    pairs = torch.combinations(torch.arange(game.constants.deck), 2)
    seen = torch.stack(game.card_fields(packed(pairs), 0 * pairs[:, 0]), -1).short()
    _, holding, copies = _keys(seen).unique(return_inverse=True, return_counts=True)
    is_of = torch.nn.functional.one_hot(holding).float()
    meets = is_of.T @ _are_apart(pairs).float() @ is_of / copies
    return Preflop(seen[_first_of_each(holding, len(copies))], copies.float(), meets)


def _flops(game: FlopHoldemRules, preflop: Preflop, some: Deals, first_row: int) -> Flops:
    """They stand flop by flop, so their order does not depend on how many are taken at once."""
    fields = game.card_fields(some.hole, flop_fields(game.constants, some.hole, some.flop))
    seen = torch.stack([field.short() for field in fields], -1)
    by_flop = _keys(seen) + (torch.arange(len(seen))[:, None] << _KEY_BITS)
    _, holding, hands = by_flop.unique(return_inverse=True, return_counts=True)
    first = _first_of_each(holding.flatten(), len(hands))
    seen, copies = seen.flatten(0, 1)[first], some.copies.expand_as(holding).flatten()[first]
    hole_keys = low_bits(_keys(seen), _HOLE_FIELDS * _FIELD_BITS)
    before = torch.searchsorted(_keys(preflop.fields), hole_keys)
    return Flops(
        rows=slice(first_row, first_row + len(seen)),
        fields=seen,
        preflop=before,
        weight=hands * copies / (preflop.copies[before] * math.comb(game.constants.deck - 4, 3)),
        holding=holding.int(),
        cards=torch.stack([byte(some.hole, 0), byte(some.hole, 1)], -1).byte(),
        strength=some.strength.short(),
    )


def _moved(cards: _Round, device: torch.device) -> _Round:
    return replace(cards, **{k: x.to(device) for k, x in vars(cards).items() if k != "rows"})


class Holdings:
    """All holdings of a game, on one device. `count` of them are on the flop."""

    def __init__(self, game: FlopHoldemRules, device: torch.device) -> None:
        preflop, flops, self.count = _preflop(game), [], 0
        columns = (each.split(_FLOPS_AT_ONCE[device.type]) for each in deals(game.constants.deck))
        for some in map(Deals, *columns):
            flops.append(_flops(game, preflop, some, self.count))
            self.count = flops[-1].rows.stop
        self._keys = (
            _keys(preflop.fields).sort(),
            torch.cat([_keys(f.fields) for f in flops]).sort(),
        )
        self.preflop, self._flops = _moved(preflop, device), [_moved(f, device) for f in flops]

    @property
    def parts(self) -> int:
        """Into how many the flops are divided."""
        return len(self._flops)

    def flops(self, part: int) -> Flops:
        """A copy, since on a GPU it comes to hold large matrices."""
        return replace(self._flops[part])

    def find(self, fields: Tensor, is_flop: bool) -> Tensor:
        """The holdings that look like these `fields[table, field]`, on the CPU."""
        keys, holdings = self._keys[is_flop]
        return holdings[torch.searchsorted(keys, _keys(fields.cpu())).clamp(max=len(keys) - 1)]


@lru_cache(maxsize=2)
def holdings(game: FlopHoldemRules, device: torch.device) -> Holdings:
    return Holdings(game, device)
