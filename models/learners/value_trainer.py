"""A value network in training, with its optimiser and the EMA of its weights."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from vecgame.checks import Range, VecgameError
from vecgame.engines.threads import parallel_map
from vecgame.models.learners.base import Setup
from vecgame.models.learners.losses import calibration_error, dueling_errors, win_loss
from vecgame.models.learners.optimiser import (
    Optimiser,
    Schedule,
    StackedOptimiser,
    copy_buffers,
    ema_rate,
)
from vecgame.models.learners.rollouts import Batch
from vecgame.models.networks.mlp import StackedMLP
from vecgame.models.networks.outputs import is_built_in, outputs
from vecgame.models.networks.stacking import column, flatten_parameters, stack_parameters
from vecgame.policy import View

Betas = tuple[Annotated[float, Range(0, 0.999999)], ...]

# The curves of a step: the three parts of the loss, and then what the optimiser did.
_CURVES = "loss/action", "loss/level", "loss/win", "optimiser/lr", "optimiser/grad_norm"
_MOST_STACKED_ROWS_ON_CPU = 1024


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

    _ema_span: Any  # a number, or one for each member of a stack
    _loss_weights: Sequence[Any]

    def __init__(self, setup: Setup, settings: Hyperparameters, number: int = 0) -> None:
        self._setup, self._ema_span = setup, settings.ema_span
        self._loss_weights = settings.advantage_weight, settings.value_weight, settings.win_weight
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
        self.ema_weights = flatten_parameters(self.ema)

        # All that has to be saved, under the names that checkpoints use.
        self.state = nn.ModuleDict({"network": self.network, "average": self.ema})
        for name, buffer in self.optimiser.named_buffers():
            self.state.register_buffer(name, buffer)

        self._prepare_graphs([self.state])

    def _prepare_graphs(self, state: list[nn.Module | Tensor]) -> None:
        """`state` is all that a step changes."""
        self._progress = self.ema_weights.new_zeros(())  # a graph can read only tensors
        self._last_batch: Batch | None = None
        wrap, recheck = self._setup.graphs.wrap, not is_built_in(self.network)
        self._sums_graph = wrap(self._sums, [self.network], recheck)
        self._step_graph = wrap(self._step, state, recheck=False)
        self._calibration_graph = wrap(self._calibration, [self.ema], recheck)

    def backward(self, batch: Batch) -> Tensor:
        """One vector, summed over all ranks: the gradient, the loss's parts and the row count."""
        self._last_batch = batch
        return self._setup.among_ranks.sum(self._sums_graph(*batch))

    def step(self, sums: Tensor, progress: float) -> Mapping[str, Tensor]:
        """Apply the result of `backward`, update the EMA, and return the step's curves.

        `progress` goes from 0 to 1 along the schedule of the learning rate.
        """
        self._progress.fill_(progress)
        return dict(zip(_CURVES, self._step_graph(sums).unbind(-1), strict=True))

    def start_from(self, network: nn.Module) -> None:
        """Take another network's weights."""
        for mine in (self.network, self.ema):
            mine.load_state_dict(network.state_dict())

    def diagnostics(self) -> Mapping[str, Tensor]:
        """How far the EMA's chance of winning is from the wins of the last batch."""
        if self._last_batch is None:
            return {}
        return {"calibration/win_error": self._calibration_graph(*self._last_batch)}

    def _loss(self, batch: Batch, values: Tensor, win_logit: Tensor) -> tuple[Tensor, Tensor]:
        """The error of these outputs, summed over the batch; and its three parts and the row count.

        The advantages decide which action is taken, so by default the state value and the chance of
        winning get small weights.
        """
        stake = self._setup.game.stake
        advantage, state_value = dueling_errors(values, batch.value, batch.legal, stake)
        win = win_loss(
            win_logit, batch.of_greedy_action(batch.win, values.detach()), batch.has_state
        )
        advantage_weight, value_weight, win_weight = self._loss_weights
        loss = advantage_weight * advantage + value_weight * state_value + win_weight * win
        rows = batch.has_state.sum(-1, dtype=torch.float32)
        return loss, torch.stack([advantage, state_value, win, rows], -1).detach()

    def _sums(self, *columns: Tensor) -> Tensor:
        return self._sums_of(Batch(*columns).without_padding())

    def _sums_of(self, batch: Batch) -> Tensor:
        view = View(batch.observation, batch.legal)
        loss, scalars = self._loss(batch, *outputs(self.network, view))
        return torch.cat([self.optimiser.flat_gradient(loss.sum()), scalars], -1)

    def _step(self, sums: Tensor) -> Tensor:
        optimiser, means = self.optimiser, sums[..., :-1] / sums[..., -1:].clamp(min=1)
        gradient, losses = means.tensor_split([optimiser.weights.shape[-1]], -1)
        optimiser.anneal_lr(self._progress)
        optimiser.apply_gradient(gradient)
        self.ema_weights.lerp_(optimiser.weights, ema_rate(optimiser.steps, self._ema_span))
        copy_buffers(self.ema, self.network)
        norm = gradient.norm(dim=-1, keepdim=True)
        return torch.cat([losses, optimiser.current_lr.view_as(norm), norm], -1)

    @torch.no_grad()
    def _calibration(self, *columns: Tensor) -> Tensor:
        batch = Batch(*columns)
        values, win_logit = outputs(self.ema, View(batch.observation, batch.legal))
        won = batch.of_greedy_action(batch.win, values)
        return calibration_error(win_logit.sigmoid(), won, batch.has_state)


class StackedValueTrainer(ValueTrainer):
    """The trainers of several networks as one. Batches, sums and curves have an axis of members."""

    def __init__(self, members: Sequence[ValueTrainer]) -> None:
        first, device = members[0], members[0]._setup.device
        self._setup, self._members = first._setup, members
        self.optimiser = StackedOptimiser([member.optimiser for member in members])
        self.ema_weights = stack_parameters([member.ema for member in members])
        self.network, self.ema = self.optimiser.networks[0], StackedMLP(first.ema, self.ema_weights)
        for member, own in zip(members, self.ema_weights, strict=True):
            member.ema_weights = own
        self._ema_span = column((member._ema_span for member in members), device)
        by_part = zip(*(member._loss_weights for member in members), strict=True)
        self._loss_weights = [column(weights, device)[:, 0] for weights in by_part]
        self._prepare_graphs([self.optimiser, self.optimiser.weights, self.ema_weights])

    def _sums(self, *columns: Tensor) -> Tensor:
        batch = Batch(*columns)
        if _is_quicker_one_by_one(batch):
            pairs = [*zip(self._members, zip(*columns, strict=True), strict=True)]
            return torch.stack(parallel_map(lambda pair: pair[0]._sums(*pair[1]), pairs))
        return self._sums_of(batch)


def _is_quicker_one_by_one(batch: Batch) -> bool:
    """On a CPU, one network skips its padding and stays in the cache, which repays more calls."""
    return batch.legal.is_cpu and batch.legal.shape[1] > _MOST_STACKED_ROWS_ON_CPU
