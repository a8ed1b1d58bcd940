"""The optimiser of every learner, and the exponential moving average (EMA) of a network.

All their state is on the device, so a CUDA graph can replay their steps. `torch.optim` would also
import PyTorch's compiler, which takes longer than the rest of start-up.
"""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

from vecgame.aliases import with_old_names
from vecgame.checks import VecgameError, checked

Schedule: TypeAlias = Literal["linear", "cosine", "constant"]

_BETA1, _BETA2, _ADAM_EPSILON = 0.9, 0.99, 1e-8
# The share of the learning rate that is left, as the progress goes from 0 to 1.
_SCHEDULES: dict[Schedule, Callable[[float | Tensor], float | Tensor]] = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + torch.as_tensor(math.pi * progress).cos()) / 2,
    "constant": lambda progress: 1,
}


def _trainable(network: nn.Module) -> list[nn.Parameter]:
    return [weights for weights in network.parameters() if weights.requires_grad]


def flatten_parameters(network: nn.Module) -> Tensor:
    """Move the trainable weights into one vector, of which they remain views."""
    if not (parameters := _trainable(network)):
        raise VecgameError(f"{type(network).__name__} has no weights to train")
    vector = torch.cat([p.detach().flatten() for p in parameters])
    for p, part in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        p.data = part.view_as(p)
    return vector


@with_old_names
class Optimiser(nn.Module):
    """Adam (Kingma and Ba, 2015) with gradient clipping and a schedule for the learning rate.

    `momentum` is Adam's first beta, and `weight_decay` is decoupled as in AdamW. It is a module
    so that a `NetworkLearner` saves its state with the networks.
    """

    moments: Tensor  # [2, weight]: the running means of the gradient and of its square
    steps: Tensor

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
        self._beta2, self._weight_decay = beta2, weight_decay
        self._schedule = checked("schedule", schedule, Schedule)
        self._trainable, self.weights = _trainable(network), flatten_parameters(network)
        self._initial_lr, self._max_grad_norm, self._momentum = lr, max_grad_norm, momentum
        self._lr = self.weights.new_full((), lr)
        self._betas = self.weights.new_tensor([momentum, beta2])[:, None]
        self.register_buffer("moments", self.weights.new_zeros((2, len(self.weights))))
        self.register_buffer("steps", self.weights.new_zeros((), dtype=torch.int64))

    def anneal_lr(self, progress: float | Tensor) -> None:
        """Set the learning rate by the schedule, along which `progress` goes from 0 to 1."""
        self._lr.fill_(self._initial_lr * _SCHEDULES[self._schedule](progress)).clamp_(min=0)

    @property
    def current_lr(self) -> Tensor:
        return self._lr

    def step(self, loss: Tensor) -> None:
        """Take one step of gradient descent on `loss`."""
        self.apply_gradient(self.flat_gradient(loss))

    def flat_gradient(self, loss: Tensor) -> Tensor:
        """The gradient of `loss` as one vector, in the order of `weights`."""
        parts = torch.autograd.grad(loss, self._trainable, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    def apply_gradient(self, gradient: Tensor) -> None:
        """Clip a flat gradient to `max_grad_norm`, and take Adam's step against it."""
        if self._max_grad_norm < math.inf:
            gradient = gradient / (gradient.norm() / self._max_grad_norm).clamp(min=1)
        self.steps.add_(1)
        self.moments[0].lerp_(gradient, 1 - self._momentum)
        self.moments[1].lerp_(gradient.square(), 1 - self._beta2)
        mean, square = self.moments / (1 - self._betas**self.steps)
        if self._weight_decay:
            self.weights.mul_(1 - self._lr * self._weight_decay)
        self.weights.addcdiv_(self._lr * mean, square.sqrt() + _ADAM_EPSILON, value=-1)


@torch.no_grad()
def ema_update(ema: nn.Module, network: nn.Module, rate: float | Tensor) -> None:
    """Move the weights of `ema` by the share `rate` of the way to those of `network`."""
    for average, weights in zip(ema.parameters(), network.parameters(), strict=True):
        average.lerp_(weights, rate)
    copy_buffers(ema, network)


def copy_buffers(target: nn.Module, source: nn.Module) -> None:
    """Copy what is not trained, such as the statistics of batch normalisation."""
    for buffer, newer in zip(target.buffers(), source.buffers(), strict=True):
        buffer.copy_(newer)


def ema_rate(steps: int | Tensor, span: float = 1 / 8) -> float | Tensor:
    """The rate for step number `steps`, from 1, of an EMA that spans this share of them."""
    return 1 / (1 + span * (steps - 1))
