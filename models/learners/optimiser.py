"""Adam, a learning-rate schedule and a running average, with all their state on the device.

A CUDA graph can therefore replay their steps. `torch.optim` would also import PyTorch's compiler,
which takes longer than the rest of start-up.
"""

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

    def __init__(self, weights: Tensor, rate: FallingRate) -> None:
        self._weights, self._rate = weights, rate
        self._betas = weights.new_tensor(_BETAS)[:, None]
        self.moments = weights.new_zeros((2, len(weights)))
        self.steps = weights.new_zeros((), dtype=torch.int64)

    def step(self, gradient: Tensor) -> None:
        """Move the weights against `gradient`."""
        rate = self._rate.after(self.steps)
        self.steps += 1
        self.moments[0].lerp_(gradient, 1 - _BETAS[0])
        self.moments[1].lerp_(gradient.square(), 1 - _BETAS[1])
        mean, square = self.moments / (1 - self._betas**self.steps)
        self._weights.addcdiv_(rate * mean, square.sqrt() + _EPSILON, value=-1)


def update_average(average: Tensor, weights: Tensor, steps: Tensor) -> None:
    """Move a running average towards `weights`. It spans about the last eighth of the steps."""
    average.lerp_(weights, 8 / (steps + 7))
