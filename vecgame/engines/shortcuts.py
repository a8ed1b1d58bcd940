"""A game of one seat may know a quicker way to play whole shoes for a player who never samples."""

from collections import Counter
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor


class Shortcut(Protocol):
    """Both methods give the first SUMS sums of `drivers.play`, bit for bit."""

    def play_in_kernel(self, device: torch.device, seed: int, shoes: range) -> Tensor: ...

    def play_on_tensors(self, seed: int, shoes: range, payoffs: Counter[int] | None) -> Tensor: ...


@runtime_checkable
class HasShortcut(Protocol):
    def make_shortcut(self, lookup: Tensor) -> Shortcut | None:
        """For the player who takes the actions in `lookup`, on its device; None if it is unfit."""


def shoe_sums(games: Tensor, payoff: Tensor, wins: Tensor) -> Tensor:
    """The sums `[..., SUMS]` of `drivers.play`, from the totals `[..., shoe]`."""
    terms = games, payoff, payoff * payoff, payoff * games, games * games, wins
    return torch.stack([term.sum(-1) for term in terms], -1)


def count_payoffs(payoffs: Counter[int], shoes: Tensor, payoff: Tensor) -> None:
    """Count each `payoff[row]`. `shoes[row]` rises, but the last may stand several times."""
    is_new = shoes.diff(prepend=shoes[:1] - 1) > 0
    values, counts = payoff[is_new].cpu().unique(return_counts=True)
    payoffs.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
