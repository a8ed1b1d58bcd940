"""One seat's turn, forward and backward, on tensors. `turn_kernel` is the same for a CPU.

Only the acting seat's hand changes in its turn. So each combination of the other seats' hands, a
*column*, is solved by itself. Arrays end in the axes `[earlier, own, later]`: the codes of all
earlier seats together, the acting seat's code, and those of all later seats.

The decks of the mixture meet only where the seat decides. It sees totals and not cards, so it
weighs each deck by the chance of getting there in it. That is its belief.
"""

from itertools import groupby, product
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.games.cards import VALUES
from vecgame.games.twenty_one.kernel import BUST, after_hit, is_soft, total
from vecgame.games.twenty_one.rules import DEALT, FINISHED, PLAYING

TREMBLE = 1e-12  # added to each action's probability, so that beliefs exist off the policy's path
SCALE = 2.0**100  # of all chances, so that float32 can hold a product of several trembles
# Where the mixture gives a state less than this share of its chance in the infinite deck, a real
# deck can hardly deal it. The mixture is poor there, so the seat believes in the infinite deck.
TOO_RARE = 0.25


def _total_with_low_aces(code: int) -> int:
    return total(code) - 10 * is_soft(code)


# A hit raises that total, so in this order a hand precedes all that it can become.
HANDS = sorted(PLAYING, key=_total_with_low_aces)
ROWS = [*HANDS, BUST]
# Where each row is among the codes before, during and after the turn.
ROW_OF_DEALT = tuple(map(ROWS.index, DEALT))
PLAYING_OF_ROW = tuple(map(PLAYING.index, HANDS))
FINISHED_OF_ROW = tuple(FINISHED.index(total(code)) for code in ROWS)


class _Level(NamedTuple):
    """Hands of which none leads to another, so that one matrix product serves them all."""

    rows: slice
    sources: slice  # covers the rows from which a hit leads here
    targets: slice  # covers the rows to which a hit leads from here


def _level(codes: list[int]) -> _Level:
    def span(hands: list[int]) -> slice:
        rows = [*map(ROWS.index, hands)]
        return slice(min(rows), max(rows) + 1) if rows else slice(0)

    sources = [hand for hand, card in product(HANDS, VALUES) if after_hit(hand, card) in codes]
    targets = [after_hit(code, card) for code, card in product(codes, VALUES) if code != BUST]
    return _Level(span(codes), span(sources), span(targets))


*_LEVELS, _BUSTED = (_level([*codes]) for _, codes in groupby(ROWS, _total_with_low_aces))


class Turns:
    """`odds[deck, row, row]` is the chance that a hit leads from one hand to another.

    `first_weight` is the infinite deck's weight in the mixture. A responder hits where that gains
    more than `tie`.
    """

    def __init__(self, odds: Tensor, first_weight: float, tie: float) -> None:
        self.odds, self.first_weight, self.tie = odds, first_weight, tie
        self._dealt, self._playing, self._finished = (
            torch.tensor(indices, device=odds.device)
            for indices in (ROW_OF_DEALT, PLAYING_OF_ROW, FINISHED_OF_ROW)
        )

    def empty(self, *shape: int) -> Tensor:
        """An array for chances or values."""
        return self.odds.new_empty(shape)

    def forward(self, p_hit: Tensor, dealt: Tensor, finished: Tensor, visits: Tensor) -> Tensor:
        """From the chances of the `dealt[deck, ...]` hands, fill in `finished` and `visits`.

        Returns the chance of reaching each decision in each deck, for `backward`.
        """
        p_hit, inflow = self._by_row(p_hit), self.odds.mT
        reach = self.empty(len(dealt), len(ROWS), p_hit.shape[1]).zero_()
        reach[:, self._dealt] = _by_column(dealt)
        hitters = torch.empty_like(reach)
        for rows, sources, _ in (*_LEVELS, _BUSTED):
            reach[:, rows] += inflow[:, rows, sources] @ hitters[:, sources]
            if rows != _BUSTED.rows:
                hitters[:, rows] = reach[:, rows] * (p_hit[rows] + TREMBLE)
        ends = torch.cat([reach[:, :-1] * (1 - p_hit + TREMBLE), reach[:, -1:]], 1)
        totals = ends.new_zeros((len(ends), len(FINISHED), ends.shape[2]))
        _write(finished, totals.index_add_(1, self._finished, ends))
        _write(visits, reach[:, :-1].sum(0).real[self._playing.argsort()])
        return reach[:, :-1]

    def backward(
        self,
        all_respond: bool,
        p_hit: Tensor,
        reach: Tensor,
        finished: Tensor,
        dealt: Tensor,
        results: Tensor,
    ) -> None:
        """From the `finished[deck, outcome, ...]` hands' values, fill in those of the `dealt`.

        The last outcomes are the acting seat's, which `dealt` lacks. All decks may share one of
        `finished`. Each of the `results[:, 2, ...]` has a value of holding and the advantage of
        hitting: first of the seat's reward if it responds best, and then, if there are more, of
        each of its outcomes if it follows the policy. With `all_respond`, the other seats expect it
        to respond.
        """
        belief, others = self._belief(reach)[:, :, None], dealt.shape[1]
        held = _by_column(finished)
        held = torch.cat([held[:, : others + 1], held[:, others : others + len(results) - 1]], 1)
        held = held.expand(len(reach), -1, -1, -1).transpose(1, 2)
        value = held[:, self._finished].contiguous()  # [deck, row, outcome, column]
        hold = (belief * value[:, :-1, others:]).sum(0).real
        advantage = torch.empty_like(hold)
        hits = self._by_row(p_hit)[:, None].repeat(1, value.shape[2], 1)
        responding = slice(0 if all_respond else others, others + 1)
        for rows, _, targets in reversed(_LEVELS):
            after_hitting = self.odds[:, rows, targets] @ value[:, targets].flatten(2)
            gain = after_hitting.view_as(value[:, rows]) - value[:, rows]
            advantage[rows] = (belief[:, rows] * gain[:, :, others:]).sum(0).real
            hits[rows, responding] = (advantage[rows, :1] > self.tie).to(hits.dtype)
            value[:, rows] += gain * hits[rows]
        _write(dealt, value[:, self._dealt, :others].transpose(1, 2))
        _write(results, torch.stack([hold, advantage])[:, self._playing.argsort()].movedim(2, 0))

    def _by_row(self, p_hit: Tensor) -> Tensor:
        """A policy as `[row, column]`, in the precision of the odds."""
        return _by_column(p_hit)[self._playing].to(self.odds.dtype.to_real())

    def _belief(self, reach: Tensor) -> Tensor:
        """The weight of each deck, given that a game has got to this row and column."""
        chance, in_infinite_deck = reach.sum(0).real, reach[0].real / self.first_weight
        is_dealt = chance > (TOO_RARE * in_infinite_deck).clamp(min=1 / SCALE)
        belief = reach * (1 / chance).where(is_dealt, 0)
        belief[0] += ~is_dealt
        return belief


def _by_column(array: Tensor) -> Tensor:
    """From `[..., earlier, own, later]` to `[..., own, column]`."""
    return array.transpose(-3, -2).flatten(-2)


def _write(array: Tensor, by_column: Tensor) -> None:
    """The reverse of `_by_column`, into `array`."""
    own_first = array.transpose(-3, -2)
    own_first.copy_(by_column.reshape(own_first.shape))
