"""One network in training: its optimiser, and the running average of its weights that plays."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vecgame._checks import VecgameError
from vecgame.models._explorer import Rows
from vecgame.models._learner import Setup
from vecgame.models._losses import calibration_error, value_losses, win_loss
from vecgame.models._networks import outputs
from vecgame.policy import View

# Getting the action right matters most, so the other two losses take little of the network.
_LEVEL_WEIGHT, _WIN_WEIGHT = 0.1, 0.02
_BETAS = 0.9, 0.99
_AVERAGING = 0.02


def _flattened(network: nn.Module) -> Tensor:
    """Move the trainable weights into one vector, of which they remain views."""
    parameters = [p for p in network.parameters() if p.requires_grad]
    if not parameters:
        raise VecgameError(f"{type(network).__name__} has no weights to train")
    vector = torch.cat([p.detach().flatten() for p in parameters])
    for p, part in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        p.data = part.view_as(p)
    return vector


class Student(nn.Module):
    """Adam on one flat vector, with its step count and rate on the device.

    `torch.optim` would import the compiler stack, which takes longer than the rest of start-up.
    """

    moments: Tensor
    steps: Tensor

    def __init__(self, setup: Setup, number: int = 0) -> None:
        super().__init__()
        self._setup = setup
        self.network = setup.network(number)
        self.average = copy.deepcopy(self.network).eval()
        self._weights, self._averaged = _flattened(self.network), _flattened(self.average)
        self.register_buffer("moments", self._weights.new_zeros((2, len(self._weights))))
        self.register_buffer("steps", self._weights.new_zeros((), dtype=torch.int64))
        self._wins: tuple[Tensor, Tensor, Tensor] | None = None

    def start_from(self, network: nn.Module) -> None:
        """Take another network's weights."""
        for mine in (self.network, self.average):
            mine.load_state_dict(network.state_dict())

    def gradient(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The gradient of the summed loss, and the sums of the three losses and of the rows."""
        live = rows.legal.any(1)
        if live.is_cpu:  # skipping rows is cheap here, but on a GPU it would mean waiting
            rows = rows.take(live.nonzero()[:, 0])
            live = rows.legal.any(1)
        stake = self._setup.game.stake
        value, logit = outputs(self.network, View(rows.observation, rows.legal))
        choice = value.detach().where(rows.legal, -torch.inf).argmax(1, keepdim=True)
        won = rows.win.gather(1, choice)[:, 0]
        gap, level = value_losses(value / stake, rows.value / stake, rows.legal)
        win = win_loss(logit, won, live)
        parameters = [p for p in self.network.parameters() if p.requires_grad]
        loss = gap + _LEVEL_WEIGHT * level + _WIN_WEIGHT * win
        parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
        self._wins = logit.detach(), won, live
        sums = torch.stack([gap, level, win, live.sum().float()]).detach()
        return torch.cat([part.flatten() for part in parts]), sums

    def learn(self, rows: Rows, rate: float, total_steps: int) -> Mapping[str, Tensor]:
        """One step on the rows of all ranks, at a rate that falls to 0 over `total_steps`."""
        gradient, sums = self.gradient(rows)
        if self._setup.ranks > 1:
            both = torch.cat([gradient, sums])
            torch.distributed.all_reduce(both)
            gradient, sums = both.split([len(gradient), len(sums)])
        count = sums[-1].clamp(min=1)
        gradient = gradient / count
        remaining = (1 - self.steps / total_steps).clamp(min=0)
        self.steps += 1
        mean = self.moments[0].lerp_(gradient, 1 - _BETAS[0]) / (1 - _BETAS[0] ** self.steps)
        square = self.moments[1].lerp_(gradient**2, 1 - _BETAS[1]) / (1 - _BETAS[1] ** self.steps)
        self._weights -= rate * remaining * mean / (square.sqrt() + 1e-8)
        self._averaged.lerp_(self._weights, (8 / (self.steps + 7)).clamp(min=_AVERAGING))
        for mine, theirs in zip(self.average.buffers(), self.network.buffers(), strict=True):
            mine.copy_(theirs)
        return dict(zip(("loss/action", "loss/level", "loss/win"), sums[:-1] / count, strict=True))

    def diagnostics(self) -> Mapping[str, Tensor]:
        """How well the chance of winning matched the last rows."""
        if self._wins is None:
            return {}
        logit, won, live = self._wins
        return {"calibration/win_error": calibration_error(logit.sigmoid(), won, live)}
