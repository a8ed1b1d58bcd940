"""Losses and scores, as pure functions. Shapes are `[row, action]` unless stated.

All functions also take a stack, with an axis of runs before the rows.
"""

from typing import TypeAlias

import torch
from torch import Tensor

Loss: TypeAlias = tuple[Tensor, dict[str, Tensor]]
"""What is minimised `[row]`, and curves by name `[row]`. The learner takes the mean of each."""


def dueling_errors(
    value: Tensor, target: Tensor, legal: Tensor, stake: float
) -> tuple[Tensor, Tensor]:
    """The squared errors `[row]` of the advantages and of the state value.

    As in a dueling network, a state's value is the mean of its legal actions' values, and an
    action's advantage is its value less that mean.
    """
    error = ((value - target) / stake).masked_fill(~legal, 0)
    mean = error.sum(-1) / legal.sum(-1)
    return ((error - mean[..., None]) * legal).square().sum(-1), mean.square()


def win_loss(logit: Tensor, won: Tensor) -> Tensor:
    """The cross-entropy of `logit[row]` with the share `won[row]`."""
    return torch.nn.functional.binary_cross_entropy_with_logits(logit, won, reduction="none")


def calibration_error(chance: Tensor, won: Tensor, mask: Tensor, bins: int = 10) -> Tensor:
    """The mean gap between predicted and real wins `[row]`, within bins of the prediction."""
    numbers = torch.arange(bins, device=chance.device)[:, None]
    bin_of_row = (chance * bins).floor().clamp(max=bins - 1).masked_fill(~mask, -1)
    gaps = (chance - won).unsqueeze(-2).where(bin_of_row.unsqueeze(-2) == numbers, 0).sum(-1)
    return gaps.abs().sum(-1) / mask.sum(-1).clamp(min=1)


def mean(rows: Tensor, weight: Tensor) -> Tensor:
    """The mean of `rows[row]`, given weights that add up to 1."""
    return (rows * weight).sum(-1)


def means(curves: dict[str, Tensor], weight: Tensor) -> dict[str, Tensor]:
    """The mean of each curve of a `Loss`."""
    return {name: mean(rows.detach(), weight) for name, rows in curves.items()}


def of_action(values: Tensor, action: Tensor) -> Tensor:
    """The entry `[row]` of each row's action."""
    return values.gather(-1, action[..., None])[..., 0]


def log_policy(values: Tensor, legal: Tensor, stake: float) -> Tensor:
    """The log-probabilities that `NetworkPolicy(network, stake)` plays; 0 for illegal actions."""
    return (values / stake).masked_fill(~legal, -1e9).log_softmax(-1) * legal


def kl_divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p, q) `[row]`, from two results of `log_policy`."""
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def entropy_of(log_p: Tensor) -> Tensor:
    """The entropy `[row]` of a result of `log_policy`."""
    return -(log_p.exp() * log_p).sum(-1)


def state_value(values: Tensor, legal: Tensor) -> Tensor:
    """The mean `[row]` over the legal actions, which is the state value of a critic."""
    return values.masked_fill(~legal, 0).sum(-1) / legal.sum(-1)
