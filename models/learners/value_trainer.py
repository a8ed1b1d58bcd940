"""A value network in training, with its optimiser and the EMA of its weights."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from vecgame.checks import Range, VecgameError
from vecgame.models.learners.base import Setup
from vecgame.models.learners.losses import calibration_error, dueling_errors, win_loss
from vecgame.models.learners.optimiser import (
    Optimiser,
    Schedule,
    copy_buffers,
    ema_rate,
    flatten_parameters,
)
from vecgame.models.learners.rollouts import Batch
from vecgame.models.networks.outputs import is_plain_mlp, outputs
from vecgame.policy import View

Betas = tuple[Annotated[float, Range(0, 0.999999)], ...]

# The curves of a step: the three parts of the loss, and then what the optimiser did.
_CURVES = "loss/action", "loss/level", "loss/win", "optimiser/lr", "optimiser/grad_norm"


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """How a value network learns. docs/training.md describes each."""

    lr: float
    schedule: Schedule
    betas: Betas
    weight_decay: float
    max_grad_norm: float | None
    ema_span: float
    advantage_weight: float
    value_weight: float
    win_weight: float

    def __post_init__(self) -> None:
        if len(self.betas) != 2:
            raise VecgameError("learner.betas takes two numbers, such as [0.9,0.99]")


class ValueTrainer:
    """Regresses a network on the labels of rollouts. `number` offsets its weights' seed.

    The gradient and the step are separate CUDA graphs, so that ranks can add up their gradients
    between the two.
    """

    def __init__(self, setup: Setup, settings: Hyperparameters, number: int = 0) -> None:
        self._setup, self._settings = setup, settings
        self.network = setup.network(number)
        self.ema = copy.deepcopy(self.network).eval()
        self.optimiser = Optimiser(
            self.network,
            settings.lr,
            max_grad_norm=settings.max_grad_norm or math.inf,
            momentum=settings.betas[0],
            beta2=settings.betas[1],
            weight_decay=settings.weight_decay,
            schedule=settings.schedule,
        )
        self._ema_weights = flatten_parameters(self.ema)
        self._progress = self._ema_weights.new_zeros(())  # a graph can read only tensors
        self._last_batch: Batch | None = None

        # All that has to be saved, under the names that checkpoints use.
        self.state = nn.ModuleDict({"network": self.network, "average": self.ema})
        for name, buffer in self.optimiser.named_buffers():
            self.state.register_buffer(name, buffer)

        wrap, recheck = setup.graphs.wrap, not is_plain_mlp(self.network)
        self._sums_graph = wrap(self._sums, [self.network], recheck)
        self._step_graph = wrap(self._step, [self.state], recheck=False)
        self._calibration_graph = wrap(self._calibration, [self.ema], recheck)

    def backward(self, batch: Batch) -> Tensor:
        """One vector, summed over all ranks: the gradient, the loss's parts and the row count."""
        self._last_batch = batch
        sums = self._sums_graph(*batch)
        if self._setup.ranks > 1:
            torch.distributed.all_reduce(sums)
        return sums

    def step(self, sums: Tensor, progress: float) -> Mapping[str, Tensor]:
        """Apply the result of `backward`, update the EMA, and return the step's curves.

        `progress` goes from 0 to 1 along the schedule of the learning rate.
        """
        self._progress.fill_(progress)
        return dict(zip(_CURVES, self._step_graph(sums), strict=True))

    def start_from(self, network: nn.Module) -> None:
        """Take another network's weights."""
        for mine in (self.network, self.ema):
            mine.load_state_dict(network.state_dict())

    def diagnostics(self) -> Mapping[str, Tensor]:
        """How far the EMA's chance of winning is from the wins of the last batch."""
        if self._last_batch is None:
            return {}
        return {"calibration/win_error": self._calibration_graph(*self._last_batch)}

    def _loss(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """The network's error against the rollouts, summed over the batch, and its three parts.

        The advantages decide which action is taken, so by default the state value and the chance of
        winning get small weights.
        """
        settings, stake = self._settings, self._setup.game.stake
        values, win_logit = outputs(self.network, View(batch.observation, batch.legal))
        advantage, state_value = dueling_errors(values, batch.value, batch.legal, stake)
        win = win_loss(
            win_logit, batch.of_greedy_action(batch.win, values.detach()), batch.has_state
        )
        loss = (
            settings.advantage_weight * advantage
            + settings.value_weight * state_value
            + settings.win_weight * win
        )
        return loss, [advantage, state_value, win]

    def _sums(self, *columns: Tensor) -> Tensor:
        batch = Batch(*columns).without_padding()
        loss, parts = self._loss(batch)
        scalars = *parts, batch.has_state.sum(dtype=torch.float32)
        return torch.cat([self.optimiser.flat_gradient(loss), *(x.detach()[None] for x in scalars)])

    def _step(self, sums: Tensor) -> Tensor:
        optimiser, means = self.optimiser, sums[:-1] / sums[-1].clamp(min=1)
        gradient, losses = means.tensor_split([len(optimiser.weights)])
        optimiser.anneal_lr(self._progress)
        optimiser.apply_gradient(gradient)
        rate = ema_rate(optimiser.steps, self._settings.ema_span)
        self._ema_weights.lerp_(optimiser.weights, rate)
        copy_buffers(self.ema, self.network)
        return torch.cat([losses, optimiser.current_lr[None], gradient.norm()[None]])

    @torch.no_grad()
    def _calibration(self, *columns: Tensor) -> Tensor:
        batch = Batch(*columns)
        values, win_logit = outputs(self.ema, View(batch.observation, batch.legal))
        won = batch.of_greedy_action(batch.win, values)
        return calibration_error(win_logit.sigmoid(), won, batch.has_state)
