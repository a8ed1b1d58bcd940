"""A value network in training, with its optimiser and the EMA of its weights."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Range, Rate, Samples, Share, VecgameError, Weight
from vecgame.models.networks import fusion
from vecgame.models.networks.ensemble import flatten_parameters
from vecgame.models.networks.outputs import is_built_in, joined_outputs, outputs
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.losses import Loss, calibration_error
from vecgame.models.rl.optimiser import Optimiser, Schedule, copy_buffers, ema_rate
from vecgame.models.rl.rollouts import Batch
from vecgame.models.rl.settings import OptimiserSettings, PerRun
from vecgame.policy import View

_LONGEST_WARMUP = 0.1  # as a share of the budget


@dataclass(frozen=True, kw_only=True)
class SelfPlaySettings(OptimiserSettings):
    """docs/training.md describes each."""

    lr: PerRun[Rate] = 0.01
    batch: Count = 3072
    redraws: Samples | None = None
    focus: PerRun[Rate] = 0.02
    epsilon: PerRun[Share | None] = None
    schedule: Schedule = "linear"
    warmup: Annotated[int, Range(0)] = 400
    betas: PerRun[tuple[Annotated[float, Range(0, 0.999999)], ...]] = (0.8, 0.99)
    weight_decay: PerRun[Weight] = 0
    max_grad_norm: PerRun[Rate | None] = None
    ema_span: PerRun[Share] = 0.125
    advantage_weight: PerRun[Weight] = 1
    value_weight: PerRun[Weight] = 0.4
    win_weight: PerRun[Weight] = 0.06

    def __post_init__(self) -> None:
        if len(self.betas) != 2:
            raise VecgameError("learner.betas takes two numbers, such as [0.9,0.99]")


class ValueTrainer:
    """Regresses a network, or each member of an ensemble, on the labels of rollouts.

    `loss` takes a batch and the network's outputs, with the axis of the setup's runs if it has one.
    If it `is_default_loss`, a kernel may stand in for it.
    """

    def __init__(
        self,
        setup: Setup,
        network: nn.Module,
        settings: SelfPlaySettings,
        loss: Callable[..., Loss],
        is_default_loss: bool = False,
    ) -> None:
        self._setup, self._ema_span, self._loss = setup, settings.ema_span, loss
        self.network, self.ema = network, copy.deepcopy(network).eval()
        self.optimiser = Optimiser.configured(
            network,
            settings,
            max_grad_norm=settings.max_grad_norm,
            momentum=settings.betas[0],
            beta2=settings.betas[1],
            weight_decay=settings.weight_decay,
            schedule=settings.schedule,
        )
        self.ema_weights = flatten_parameters(self.ema)

        # All that has to be saved, under the names that checkpoints use.
        self.state = nn.ModuleDict({"network": self.network, "average": self.ema})
        self.state.update(dict(self.optimiser.named_children()))
        for name, buffer in self.optimiser.named_buffers(recurse=False):
            self.state.register_buffer(name, buffer)

        self._warmup = settings.warmup
        self._lr_share = self.ema_weights.new_zeros(())  # a graph can read only tensors
        self._term_weights: Tensor | None = None  # [member, term] of the default loss
        if is_default_loss:
            one = torch.ones_like(self.optimiser.current_lr)
            terms = settings.advantage_weight, settings.value_weight, settings.win_weight
            self._term_weights = torch.cat([one * weight for weight in terms], -1)
        self._last_batch: Batch | None = None
        self._curve_names: list[str] = []
        wrap, recheck = setup.graphs.wrap, not is_built_in(network)
        self._learn: Callable[..., Tensor]
        if setup.ranks == 1:
            self._learn = wrap(lambda *batch: self._step(self._sums(*batch)), self.state, recheck)
        else:  # no graph may hold an NCCL call, so the ranks add up their sums between two
            sums, step = wrap(self._sums, [network], recheck), wrap(self._step, self.state, False)
            self._learn = lambda *batch: step(setup.among_ranks.sum(sums(*batch)))

    def learn(self, batch: Batch, progress: float, updates: int) -> Mapping[str, Tensor]:
        """Step after so many `updates`, and return the curves. `progress` goes from 0 to 1."""
        self._last_batch = batch
        # At the full rate, Adam's first steps would switch a third of the ReLUs off for good.
        warm = min(max((updates + 1) / max(self._warmup, 1), progress / _LONGEST_WARMUP), 1)
        self._lr_share.fill_(warm * self.optimiser.scheduled_share(progress))
        curves = self._learn(*batch).unbind(-1)
        names = *self._curve_names, "optimiser/lr", "optimiser/grad_norm"
        return dict(zip(names, curves, strict=True))

    def _sums(self, *columns: Tensor) -> Tensor:
        """One vector of sums over the rows: the gradient, the curves, and the rows' count."""
        batch = Batch(*columns).without_padding()
        if self._term_weights is not None and fusion.is_on(self.ema_weights):
            return self._fused_sums(batch, self._term_weights)
        has_state = batch.has_state
        batch = batch._replace(legal=batch.legal | ~has_state[..., None])  # or a loss may be NaN
        values, win_logit = outputs(self.network, View(batch.observation, batch.legal))
        shape = self._setup.shape  # a league's children all belong to one run
        values = values.reshape(*shape, -1, values.shape[-1])
        win_logit, is_real = win_logit.reshape(*shape, -1), has_state.reshape(*shape, -1)
        loss, curves = self._loss(batch.dealt_to(shape), values, win_logit, is_real=is_real)
        self._curve_names = [*curves]
        rows = torch.stack([*curves.values(), torch.ones_like(loss)]).detach()
        sums = (rows.view(-1, *has_state.shape) * has_state).sum(-1).movedim(0, -1)
        gradient = self.optimiser.flat_gradient((loss.view_as(has_state) * has_state).sum())
        return torch.cat([gradient, sums], -1)

    def _fused_sums(self, batch: Batch, term_weights: Tensor) -> Tensor:
        from vecgame.models.rl.update_kernels import rollout_loss

        legal = batch.legal
        if not is_built_in(self.network):  # it may divide by the number of legal actions
            legal = legal | ~batch.has_state[..., None]
        out = joined_outputs(self.network, View(batch.observation, legal))
        labels = batch.legal, batch.value, batch.win
        of_out, sums = rollout_loss(out.detach(), *labels, term_weights, self._setup.game.stake)
        self._curve_names = ["loss/advantage", "loss/value", "loss/win"]
        # This has the same gradient. Passing `of_out` to autograd would import SymPy, for seconds.
        return torch.cat([self.optimiser.flat_gradient((out * of_out).sum()), sums], -1)

    def _step(self, sums: Tensor) -> Tensor:
        optimiser, means = self.optimiser, sums[..., :-1] / sums[..., -1:].clamp(min=1)
        gradient, losses = means.tensor_split([optimiser.weights.shape[-1]], -1)
        norm = gradient.norm(dim=-1, keepdim=True)
        optimiser.scale_lr(self._lr_share)
        optimiser.apply_gradient(gradient)
        rate = ema_rate(optimiser.steps[..., None], self._ema_span)
        self.ema_weights.lerp_(optimiser.weights, rate)
        copy_buffers(self.ema, self.network)
        return torch.cat([losses, optimiser.current_lr, norm], -1)

    def start_from(self, network: nn.Module) -> None:
        """Give every member the weights of another network."""
        for mine in (self.network, self.ema):
            for name, tensor in mine.state_dict().items():
                tensor.copy_(network.state_dict()[name])

    @torch.no_grad()
    def diagnostics(self) -> Mapping[str, Tensor]:
        """How far the EMA's chance of winning is from the wins of the last batch."""
        if (batch := self._last_batch) is None:
            return {}
        values, win_logit = outputs(self.ema, View(batch.observation, batch.legal))
        won = batch.of_greedy_action(batch.win, values)
        return {
            "calibration/win_error": calibration_error(win_logit.sigmoid(), won, batch.has_state)
        }
