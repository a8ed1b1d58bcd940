"""The optimiser of every learner, and the exponential moving average (EMA) of a network.

All their state is on the device, so a CUDA graph can replay their steps. `torch.optim` would also
import PyTorch's compiler, which takes longer than the rest of start-up.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, checked
from vecgame.models.networks import fusion
from vecgame.models.networks.ensemble import Ensemble, ensemble_shape, flatten_parameters, trainable
from vecgame.models.networks.outputs import is_built_in
from vecgame.models.networks.precision import tf32_if_chosen
from vecgame.models.rl.ranks import Ranks
from vecgame.models.rl.settings import OptimiserSettings
from vecgame.models.rl.torch_optimiser import TorchOptimiser

Schedule: TypeAlias = Literal["linear", "cosine", "constant"]

_BETA1, _BETA2, _ADAM_EPSILON = 0.9, 0.99, 1e-8
# The share of the learning rate that is left, as the progress goes from 0 to 1.
_SCHEDULES: dict[Schedule, Callable[[float | Tensor], float | Tensor]] = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + torch.as_tensor(math.pi * progress).cos()) / 2,
    "constant": lambda progress: 1,
}


class Optimiser(nn.Module):
    """Adam (Kingma and Ba, 2015) with gradient clipping and a schedule for the learning rate.

    `momentum` is Adam's first beta, and `weight_decay` is decoupled as in AdamW. `optimizer` may
    name another class to take Adam's place. For an ensemble, each number may be a column with a row
    for each member. It is a module so that a `NetworkLearner` saves its state with the networks.
    """

    moments: Tensor  # [..., 2, weight]: the running means of the gradient and of its square
    steps: Tensor
    ranks = Ranks()  # `step` averages the gradient over them

    def __init__(
        self,
        network: nn.Module,
        lr: float,
        max_grad_norm: float | None = math.inf,
        momentum: float = _BETA1,
        *,
        beta2: float = _BETA2,
        weight_decay: float = 0,
        schedule: Schedule = "linear",
        optimizer: str = "adam",
        optimizer_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._schedule, self._shape = (
            checked("schedule", schedule, Schedule),
            ensemble_shape(network),
        )
        self._trainable, self.weights = trainable(network), flatten_parameters(network)
        max_grad_norm = math.inf if max_grad_norm is None else max_grad_norm
        self._clips = isinstance(max_grad_norm, Tensor) or max_grad_norm < math.inf
        self._decays = isinstance(weight_decay, Tensor) or weight_decay != 0
        one = self.weights.new_ones((*self._shape, 1))
        self._lr, self._max_norm, self._decay = one * lr, one * max_grad_norm, one * weight_decay
        self._rates = torch.cat([one * (1 - momentum), one * (1 - beta2)], -1)
        self.current_lr = one * lr
        self.register_buffer("moments", torch.stack([torch.zeros_like(self.weights)] * 2, -2))
        self.register_buffer("steps", one.new_zeros(self._shape, dtype=torch.int64))

        self.optimizer: TorchOptimiser | None = None
        if optimizer != "adam":
            shapes = [each.shape[len(self._shape) :] for each in self._trainable]
            options = optimizer_kwargs or {}
            self.optimizer = TorchOptimiser(optimizer, options, self.weights, shapes, lr)
        elif optimizer_kwargs:
            raise VecgameError("optimizer_kwargs are for a class such as learner.optimizer=Adam")

    @classmethod
    def configured(
        cls, network: nn.Module, settings: OptimiserSettings, **more: Any
    ) -> "Optimiser":
        """The optimiser that a learner's settings ask for."""
        name, options = settings.optimizer, settings.optimizer_kwargs
        return cls(network, settings.lr, optimizer=name, optimizer_kwargs=options, **more)

    def anneal_lr(self, progress: float | Tensor) -> None:
        """Set the learning rate by the schedule, along which `progress` goes from 0 to 1."""
        self.scale_lr(self.scheduled_share(progress))

    def scheduled_share(self, progress: float | Tensor) -> float | Tensor:
        return _SCHEDULES[self._schedule](progress)

    def scale_lr(self, share: float | Tensor) -> None:
        """Set the learning rate to this share of `lr`."""
        torch.mul(self._lr, share, out=self.current_lr).clamp_(min=0)

    def step(self, loss: Tensor) -> None:
        """Take one step of gradient descent on `loss`, or on each member's in an ensemble."""
        gradient = self.flat_gradient(loss.sum() if self._shape else loss)
        if self.ranks.count > 1:
            gradient = self.ranks.sum(gradient) / self.ranks.count
        self.apply_gradient(gradient)

    def flat_gradient(self, loss: Tensor) -> Tensor:
        """The gradient of `loss`, in the shape of `weights`."""
        with tf32_if_chosen():
            parts = torch.autograd.grad(loss, self._trainable, materialize_grads=True)
        return torch.cat([part.reshape(*self._shape, -1) for part in parts], -1)

    def apply_gradient(self, gradient: Tensor) -> None:
        """Clip a flat gradient to `max_grad_norm`, and take a step against it."""
        if self._clips:
            norm = gradient.norm(dim=-1, keepdim=True)
            gradient = gradient / (norm / self._max_norm).clamp(min=1)
        if self._decays:
            self.weights.mul_(1 - self.current_lr * self._decay)
        self.steps.add_(1)
        if self.optimizer:
            return self.optimizer.step(gradient, self.current_lr)
        if fusion.is_on(self.weights):
            from vecgame.models.rl.update_kernels import adam_step

            state = self.moments, self.steps, self.current_lr, self._rates
            return adam_step(self.weights, gradient, *state, epsilon=_ADAM_EPSILON)
        rates = self._rates[..., None]
        self.moments.lerp_(torch.stack([gradient, gradient.square()], -2), rates)
        mean, square = (self.moments / (1 - (1 - rates) ** self.steps[..., None, None])).unbind(-2)
        self.weights.addcdiv_(self.current_lr * mean, square.sqrt() + _ADAM_EPSILON, value=-1)


@torch.no_grad()
def ema_update(ema: nn.Module, network: nn.Module, rate: float | Tensor) -> None:
    """Move the weights of `ema` by the share `rate` of the way to those of `network`."""
    for average, weights in zip(ema.parameters(), network.parameters(), strict=True):
        if isinstance(rate, Tensor) and isinstance(ema, Ensemble):
            rate = rate.view(-1, *[1] * (weights.dim() - 1))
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
