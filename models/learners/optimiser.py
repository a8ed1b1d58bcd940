"""Adam, a learning-rate schedule and a running average, with all their state on the device.

A CUDA graph can therefore replay their steps. `torch.optim` would also import PyTorch's compiler,
which takes longer than the rest of start-up.
"""

import math

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError

_BETAS = 0.9, 0.99
_EPSILON = 1e-8


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """The weights that are not frozen."""
    return [weights for weights in network.parameters() if weights.requires_grad]


def flattened(network: nn.Module) -> Tensor:
    """Move the trainable weights into one vector, of which they remain views."""
    parameters = trainable(network)
    if not parameters:
        raise VecgameError(f"{type(network).__name__} has no weights to train")
    vector = torch.cat([p.detach().flatten() for p in parameters])
    for p, part in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        p.data = part.view_as(p)
    return vector


class FallingRate:
    """A learning rate that falls in a straight line from `first` to 0."""

    def __init__(self, first: float, device: torch.device) -> None:
        self._first, self._steps = first, 0
        self._steps_on_device = torch.zeros((), dtype=torch.int64, device=device)

    def end_after(self, steps: int) -> None:
        """Say at which step the rate is 0. That may change while a graph reads it."""
        if steps != self._steps:
            self._steps = steps
            self._steps_on_device.fill_(steps)

    def after(self, steps_taken: Tensor) -> Tensor:
        """The rate of the next step."""
        return self._first * (1 - steps_taken / self._steps_on_device).clamp(min=0)


class Adam:
    """Adam (Kingma and Ba, 2015) on one vector of weights. Its state is `moments` and `steps`."""

    def __init__(self, weights: Tensor, momentum: float = _BETAS[0]) -> None:
        self._weights, self._momentum = weights, momentum
        self._betas = weights.new_tensor([momentum, _BETAS[1]])[:, None]
        self.moments = weights.new_zeros((2, len(weights)))
        self.steps = weights.new_zeros((), dtype=torch.int64)

    def step(self, gradient: Tensor, rate: Tensor) -> None:
        """Move the weights against `gradient`."""
        self.steps += 1
        self.moments[0].lerp_(gradient, 1 - self._momentum)
        self.moments[1].lerp_(gradient.square(), 1 - _BETAS[1])
        mean, square = self.moments / (1 - self._betas**self.steps)
        self._weights.addcdiv_(rate * mean, square.sqrt() + _EPSILON, value=-1)


class Optimiser(nn.Module):
    """Adam for one network. As a module, it is saved with the networks of a `NetworkLearner`."""

    def __init__(
        self,
        network: nn.Module,
        lr: float,
        largest_gradient: float = math.inf,
        momentum: float = _BETAS[0],
    ) -> None:
        super().__init__()
        self._trainable, self._lr, self._largest = trainable(network), lr, largest_gradient
        self._adam = Adam(flattened(network), momentum)
        self.register_buffer("moments", self._adam.moments)
        self.register_buffer("steps", self._adam.steps)
        self._rate = self._adam.moments.new_full((), lr)

    def slow_down(self, progress: float) -> None:
        """Set the learning rate to what is left of `lr`, as `progress` goes from 0 to 1."""
        self._rate.fill_(self._lr * max(1 - progress, 0))

    def minimise(self, loss: Tensor) -> None:
        """Take one step against the gradient of `loss`, shortened to `largest_gradient`."""
        parts = torch.autograd.grad(loss, self._trainable, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        if self._largest < math.inf:
            gradient /= (gradient.norm() / self._largest).clamp(min=1)
        self._adam.step(gradient, self._rate)


@torch.no_grad()
def follow(follower: nn.Module, network: nn.Module, share: float | Tensor) -> None:
    """Move the weights of `follower` by that share of the way to those of `network`."""
    for mine, theirs in zip(follower.parameters(), network.parameters(), strict=True):
        mine.lerp_(theirs, share)
    for buffer, newer in zip(follower.buffers(), network.buffers(), strict=True):
        buffer.copy_(newer)


def update_average(average: Tensor, weights: Tensor, steps: Tensor) -> None:
    """Move a running average towards `weights`. It spans about the last eighth of the steps."""
    average.lerp_(weights, 8 / (steps + 7))
