"""The optimiser of every learner, and the exponential moving average (EMA) of a network.

All their state is on the device, so a CUDA graph can replay their steps. `torch.optim` would also
import PyTorch's compiler, which takes longer than the rest of start-up.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn

from vecgame.aliases import with_old_names
from vecgame.checks import checked
from vecgame.models.learners.distributed import Rank
from vecgame.models.networks.mlp import StackedMLP
from vecgame.models.networks.outputs import is_built_in
from vecgame.models.networks.precision import tf32_if_chosen
from vecgame.models.networks.stacking import (
    column,
    flatten_parameters,
    stack_parameters,
    stack_tensors,
    trainable,
)

Schedule: TypeAlias = Literal["linear", "cosine", "constant"]

_BETA1, _BETA2, _ADAM_EPSILON = 0.9, 0.99, 1e-8
# The share of the learning rate that is left, as the progress goes from 0 to 1.
_SCHEDULES: dict[Schedule, Callable[[float | Tensor], float | Tensor]] = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + torch.as_tensor(math.pi * progress).cos()) / 2,
    "constant": lambda progress: 1,
}


class _Settings(NamedTuple):
    """Numbers, or in a stack columns `[member, 1]`."""

    lr: Any  # at the start
    max_grad_norm: Any
    mean_rate: Any  # 1 - beta1
    square_rate: Any  # 1 - beta2
    weight_decay: Any


@with_old_names
class Optimiser(nn.Module):
    """Adam (Kingma and Ba, 2015) with gradient clipping and a schedule for the learning rate.

    `momentum` is Adam's first beta, and `weight_decay` is decoupled as in AdamW. It is a module
    so that a `NetworkLearner` saves its state with the networks.
    """

    moments: Tensor  # [2, weight]: the running means of the gradient and of its square
    steps: Tensor
    rank = Rank()  # `step` averages the gradient over the ranks

    def __init__(
        self,
        network: nn.Module,
        lr: float,
        max_grad_norm: float = math.inf,
        momentum: float = _BETA1,
        *,
        beta2: float = _BETA2,
        weight_decay: float = 0,
        schedule: Schedule = "linear",
    ) -> None:
        super().__init__()
        self._settings = _Settings(lr, max_grad_norm, 1 - momentum, 1 - beta2, weight_decay)
        self._clips, self._decays = max_grad_norm < math.inf, weight_decay != 0
        self._schedule = checked("schedule", schedule, Schedule)
        self._trainable, self.weights = trainable(network), flatten_parameters(network)
        self.networks = (*network,) if isinstance(network, nn.ModuleList) else (network,)
        self._lr = self.weights.new_full((), lr)
        self._betas = self.weights.new_tensor([momentum, beta2])[:, None]
        self.register_buffer("moments", self.weights.new_zeros((2, len(self.weights))))
        self.register_buffer("steps", self.weights.new_zeros((), dtype=torch.int64))

    def anneal_lr(self, progress: float | Tensor) -> None:
        """Set the learning rate by the schedule, along which `progress` goes from 0 to 1."""
        self._lr.fill_(self._settings.lr * _SCHEDULES[self._schedule](progress)).clamp_(min=0)

    @property
    def current_lr(self) -> Tensor:
        return self._lr

    def step(self, loss: Tensor) -> None:
        """Take one step of gradient descent on `loss`, or on each member's in a stack."""
        gradient = self.flat_gradient(loss.sum() if self.weights.dim() > 1 else loss)
        if self.rank.count > 1:
            gradient = self.rank.sum(gradient) / self.rank.count
        self.apply_gradient(gradient)

    def flat_gradient(self, loss: Tensor) -> Tensor:
        """The gradient of `loss` as one vector, in the order of `weights`."""
        with tf32_if_chosen():
            parts = torch.autograd.grad(loss, self._trainable, materialize_grads=True)
        return torch.cat([part.flatten(self.weights.dim() - 1) for part in parts], -1)

    def apply_gradient(self, gradient: Tensor) -> None:
        """Clip a flat gradient to `max_grad_norm`, and take Adam's step against it."""
        settings = self._settings
        if self._clips:
            norm = gradient.norm(dim=-1, keepdim=True)
            gradient = gradient / (norm / settings.max_grad_norm).clamp(min=1)
        self.steps.add_(1)
        self.moments[0].lerp_(gradient, settings.mean_rate)
        self.moments[1].lerp_(gradient.square(), settings.square_rate)
        mean, square = self.moments / (1 - self._betas**self.steps)
        if self._decays:
            self.weights.mul_(1 - self._lr * settings.weight_decay)
        self.weights.addcdiv_(self._lr * mean, square.sqrt() + _ADAM_EPSILON, value=-1)


class StackedOptimiser(Optimiser):
    """Several optimisers as one. Its weights and gradients are `[member, weight]`.

    They share a schedule, and each keeps its other settings.
    """

    def __init__(self, members: Sequence[Optimiser]) -> None:
        nn.Module.__init__(self)
        first = members[0]
        self.weights = stack_parameters([nn.ModuleList(each.networks) for each in members])
        sizes = [sum(map(Tensor.numel, trainable(network))) for network in first.networks]
        self.networks = tuple(map(StackedMLP, first.networks, self.weights.split(sizes, 1)))
        self._trainable = [stacked.weights for stacked in self.networks]
        self._schedule = first._schedule
        for member, own in zip(members, self.weights, strict=True):
            member.weights = own
        settings = zip(*(each._settings for each in members), strict=True)
        self._settings = _Settings(*(column(each, self.weights.device) for each in settings))
        self._clips = any(each._clips for each in members)
        self._decays = any(each._decays for each in members)
        self._lr = self._settings.lr.clone()
        self._betas = torch.stack([each._betas for each in members], 1)
        self.register_buffer("moments", stack_tensors([each.moments for each in members], 1))
        self.register_buffer("steps", stack_tensors([each.steps for each in members])[:, None])

    def anneal_lr(self, progress: float | Tensor) -> None:
        self._lr.copy_(self._settings.lr * _SCHEDULES[self._schedule](progress)).clamp_(min=0)


@torch.no_grad()
def ema_update(ema: nn.Module, network: nn.Module, rate: float | Tensor) -> None:
    """Move the weights of `ema` by the share `rate` of the way to those of `network`."""
    for average, weights in zip(ema.parameters(), network.parameters(), strict=True):
        average.lerp_(weights, rate)
    copy_buffers(ema, network)


def copy_buffers(target: nn.Module, source: nn.Module) -> None:
    """Copy what is not trained, such as the statistics of batch normalisation."""
    if is_built_in(source):  # its buffers are constants
        return
    for buffer, newer in zip(target.buffers(), source.buffers(), strict=True):
        buffer.copy_(newer)


def ema_rate(steps: int | Tensor, span: float | Tensor = 1 / 8) -> float | Tensor:
    """The rate for step number `steps`, from 1, of an EMA that spans this share of them."""
    return 1 / (1 + span * (steps - 1))
