"""One network in training: its loss, its optimiser, and the average of its weights that plays."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vecgame.models.learners.base import Setup
from vecgame.models.learners.explorers import Rows
from vecgame.models.learners.losses import calibration_error, value_losses, win_loss
from vecgame.models.learners.optimiser import (
    Adam,
    FallingRate,
    flattened,
    trainable,
    update_average,
)
from vecgame.models.networks.outputs import is_plain_mlp, outputs
from vecgame.policy import View

_LOSSES = "loss/action", "loss/level", "loss/win"
# Getting the action right matters most, so the other two losses take little of the network.
_LEVEL_WEIGHT, _WIN_WEIGHT = 0.1, 0.02


class Student(nn.Module):
    """Learns from studied decisions. `number` tells apart the first weights of several students."""

    def __init__(self, setup: Setup, rate: FallingRate, number: int = 0) -> None:
        super().__init__()
        self._setup = setup
        self.network = setup.network(number)
        self.average = copy.deepcopy(self.network).eval()
        self._weights, self._averaged = flattened(self.network), flattened(self.average)
        self._trainable = trainable(self.network)
        self._adam, self._rate = Adam(self._weights), rate
        self.register_buffer("moments", self._adam.moments)
        self.register_buffer("steps", self._adam.steps)
        self._last_rows: Rows | None = None
        # Two steps, so that ranks can add up their gradients between them, outside any graph.
        wrap, recheck = setup.graphs.wrap, not is_plain_mlp(self.network)
        self._gradient = wrap(self.gradient, [self.network], recheck)
        self._descend = wrap(self.descend, [self], recheck=False)
        self._calibration = wrap(self.calibration, [self.average], recheck)

    def start_from(self, network: nn.Module) -> None:
        """Take another network's weights."""
        for mine in (self.network, self.average):
            mine.load_state_dict(network.state_dict())

    def learn(self, rows: Rows) -> Mapping[str, Tensor]:
        """Take one step on the rows of all ranks, and return the mean losses."""
        self._last_rows = rows
        sums = self._gradient(*rows)
        if self._setup.ranks > 1:
            torch.distributed.all_reduce(sums)
        return dict(zip(_LOSSES, self._descend(sums), strict=True))

    def gradient(self, *columns: Tensor) -> Tensor:
        """One vector of sums over `Rows`: the gradient, the three losses, and the live rows."""
        rows, stake = Rows(*columns), self._setup.game.stake
        if rows.legal.is_cpu:  # skipping rows is cheap here, but on a GPU it would mean waiting
            rows = rows.take(rows.live.nonzero()[:, 0])
        live = rows.live
        value, logit = outputs(self.network, View(rows.observation, rows.legal))
        gap, level = value_losses(value, rows.value, rows.legal, stake)
        win = win_loss(logit, _wins_of_choice(value.detach(), rows), live)
        loss = gap + _LEVEL_WEIGHT * level + _WIN_WEIGHT * win
        parts = torch.autograd.grad(loss, self._trainable, materialize_grads=True)
        sums = *parts, gap, level, win, live.sum(dtype=torch.float32)
        return torch.cat([part.detach().flatten() for part in sums])

    def descend(self, sums: Tensor) -> Tensor:
        """Follow the mean gradient of `sums`, and return the mean losses."""
        means = sums[:-1] / sums[-1].clamp(min=1)
        gradient, losses = means[: -len(_LOSSES)], means[-len(_LOSSES) :]
        self._adam.step(gradient, self._rate.after(self._adam.steps))
        update_average(self._averaged, self._weights, self._adam.steps)
        for mine, theirs in zip(self.average.buffers(), self.network.buffers(), strict=True):
            mine.copy_(theirs)
        return losses

    @torch.no_grad()
    def calibration(self, *columns: Tensor) -> Tensor:
        """How far the average's chance of winning is from the wins of `Rows`."""
        rows = Rows(*columns)
        value, logit = outputs(self.average, View(rows.observation, rows.legal))
        return calibration_error(logit.sigmoid(), _wins_of_choice(value, rows), rows.live)

    def diagnostics(self) -> Mapping[str, Tensor]:
        """The calibration on the last rows."""
        if self._last_rows is None:
            return {}
        return {"calibration/win_error": self._calibration(*self._last_rows)}


def _wins_of_choice(value: Tensor, rows: Rows) -> Tensor:
    """How often the legal action of highest `value` won its playouts."""
    choice = value.masked_fill(~rows.legal, -torch.inf).argmax(1, keepdim=True)
    return rows.win.gather(1, choice)[:, 0]
