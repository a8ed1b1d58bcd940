"""A batch of decisions, and what a learner works out from it without leaving the device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from vecgame.chance import STRIDE, below, branch
from vecgame.core import Game
from vecgame.engines import View
from vecgame.engines.devices import CPU
from vecgame.engines.listing import listing, rows_in_listing
from vecgame.models.networks.ensemble import flat_rows, take_rows
from vecgame.models.rl.ranks import Ranks


@dataclass(frozen=True)
class BatchInfo:
    """What the host knows about a batch without reading it."""

    game: Game
    longest: int  # no game in it has more decisions
    usual_rows: float  # how many decisions random play would make in it, over all ranks
    ranks: Ranks


@dataclass(frozen=True)
class Decisions:
    """A row for each decision. Those of one game stand in the order in which they were made.

    Rows that `mask` leaves out are padding. They come last and repeat real rows, so a network can
    take them. The batch of a stack has an axis of runs before the rows.
    """

    observation: Tensor  # int16 [row, field]
    legal: Tensor  # bool [row, action]
    seat: Tensor
    action: Tensor
    probability: Tensor  # with which that action was chosen
    reward: Tensor  # of that seat, at the end of that game
    rollouts: Tensor | None  # [row, action]: what each action won, if rollouts were asked for
    mask: Tensor
    _games: Tensor  # the number of each row's game in the batch
    _info: BatchInfo

    def __len__(self) -> int:
        return self.action.shape[-1]

    @property
    def view(self) -> View:
        """The observations and masks, as a policy takes them."""
        return View(self.observation, self.legal, game=self._info.game)

    @cached_property
    def following(self) -> Tensor:
        """The row of the same seat's next decision in the same game, or -1."""
        rows = torch.arange(len(self), device=self.mask.device)
        players = (self._games * self._info.game.seats + self.seat).where(self.mask, -1 - rows)
        order = (players * len(self) + rows).argsort(-1)  # by player, and then by time
        players = players.gather(-1, order)
        goes_on = (players.roll(-1, -1) == players) & (rows < len(self) - 1)
        return torch.empty_like(order).scatter_(-1, order, order.roll(-1, -1).where(goes_on, -1))

    def returns(self, values: Tensor, gae_lambda: float | Tensor) -> Tensor:
        """The lambda-returns, given an estimate `values[row]` of each decision's worth.

        With a `gae_lambda` of 1 they are the rewards. With 0, each is the next decision's value.
        """
        # A return is `known + weight * returns[later]`. Each pass doubles how far `known` looks.
        goes_on, later = self.following >= 0, self.following.clamp(min=0)
        known = ((1 - gae_lambda) * values.gather(-1, later)).where(goes_on, self.reward)
        weight = gae_lambda * goes_on.float()
        for _ in range(math.ceil(math.log2(max(self._info.longest, 1)))):
            known = known + weight * known.gather(-1, later)
            weight, later = weight * weight.gather(-1, later), later.gather(-1, later)
        return known

    def minibatches(self, size: int, *columns: Tensor, epochs: int = 1) -> Iterator[list[Tensor]]:
        """Yield a weight for each row of a minibatch, and then those rows of each of `columns`.

        The weights turn a sum into a mean, and are 0 for padding. Each decision comes once in an
        epoch. The number of minibatches is fixed, so that random play would put `size` in each.
        """
        count, device = max(round(self._info.usual_rows / size), 1), self.mask.device
        ranks, mine = self._info.ranks, self.mask.sum(-1, keepdim=True)
        before, total = ranks.offset_and_total(mine)
        # Each minibatch gets one decision from every block of `count` consecutive ones. The blocks
        # run on from rank to rank, so the ranks together form the minibatches of a single process.
        blocks = max(math.ceil(len(self) / count) + (ranks.count > 1), 2)
        block = (before // count + torch.arange(blocks, device=device)).unsqueeze(-2)
        minibatch = torch.arange(count, device=device)[:, None]
        for epoch in range(epochs):
            place = (minibatch + below(branch(block) + epoch * STRIDE, count)) % count
            rows = (block * count + place).flatten(-2) - before
            weights = ((rows >= 0) & (rows < mine)) * (count * ranks.count / total.clamp(min=1))
            rows = rows % mine.clamp(min=1)
            parts = weights, *(take_rows(column, rows) for column in columns)
            yield from map(
                list, zip(*(p.split(blocks, rows.dim() - 1) for p in parts), strict=True)
            )

    def sums_by_observation(self, amounts: Tensor) -> Tensor:
        """Add up `amounts[row, ...]` into a row for each of `game.observations()`."""
        game, runs = self._info.game, self.mask.shape[:-1]
        observations, last = len(listing(game, CPU).places), self.mask.dim() - 1
        rows = flat_rows(self._rows_in_listing, observations)
        amounts = amounts.flatten(0, last)
        amounts = amounts * self.mask.view(-1, *[1] * (amounts.dim() - 1))
        sums = amounts.new_zeros((runs.numel() * observations, *amounts.shape[1:]))
        if amounts.is_cpu or not amounts.is_floating_point():
            sums.index_add_(0, rows, amounts)
        else:  # on a GPU only this adds in a fixed order, on which the rounding depends
            sums.index_put_((rows,), amounts, accumulate=True)
        return sums.view(*runs, observations, *sums.shape[1:])

    @cached_property
    def _rows_in_listing(self) -> Tensor:
        view = View(self.observation.flatten(0, -2), self.legal.flatten(0, -2))
        return rows_in_listing(self._info.game, view).view(self.mask.shape)

    def visits(self) -> Tensor:
        """How often each observation came."""
        return self.sums_by_observation(self.mask.int())

    def payoff_sums(self) -> Tensor:
        """For each observation, its `rollouts` added up as integer payoffs, and so exactly."""
        assert self.rollouts is not None
        return self.sums_by_observation((self.rollouts * self._info.game.scale).round().int())
