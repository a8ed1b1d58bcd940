"""Networks that value each action and the chance of winning, and the policy that follows one.

A network is built as `Network(game, **settings)`. It maps `observation[table, field]` and
`legal[table, action]` to `[table, action + 1]`: each action's value, then the logit of winning.
"""

from itertools import pairwise
from typing import Annotated

import torch
from torch import Tensor, nn

from vecgame._checks import Range, VecgameError, checked
from vecgame.core import Game
from vecgame.policy import Policy, View, certainly

_MOST_CATEGORIES = 64


class MLP(nn.Module):
    """Fully connected ReLU layers.

    Every field of the observation enters as a magnitude, and a field with few values also one-hot.
    """

    sizes: Tensor
    fields: Tensor
    values: Tensor

    def __init__(self, game: Game, hidden: list[Annotated[int, Range(1, 8192)]]) -> None:
        super().__init__()
        sizes = game.observation_sizes
        small = [(field, size) for field, size in enumerate(sizes) if size <= _MOST_CATEGORIES]
        columns = torch.tensor([(f, v) for f, size in small for v in range(size)]).view(-1, 2)
        self.register_buffer("sizes", torch.tensor(sizes, dtype=torch.int32), persistent=False)
        self.register_buffer("fields", columns[:, 0].long(), persistent=False)
        self.register_buffer("values", columns[:, 1].float(), persistent=False)
        self.all_small, self.stake = len(small) == len(sizes), game.stake
        widths = [len(columns) + len(sizes), *hidden, len(game.actions) + 1]
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        if self.all_small and not torch.is_grad_enabled():
            x = self._first_layer_by_lookup(observation)
        else:
            numbers = observation.T.float().contiguous()
            hot = numbers.index_select(0, self.fields).eq_(self.values[:, None])
            x = self.layers[0](torch.cat([hot, (2 * numbers + 1) / self.sizes[:, None] - 1]).T)
        for layer in list(self.layers)[1:]:
            x = layer(x.relu_())
        return x if self.stake == 1 else torch.cat([x[:, :-1] * self.stake, x[:, -1:]], 1)

    def _first_layer_by_lookup(self, observation: Tensor) -> Tensor:
        """The same sums as one stored row a field, which is much less work than the product."""
        weight, bias = self.layers[0].parameters()
        hot, slopes = weight.T.split([len(self.fields), len(self.sizes)])
        magnitudes = (2 * self.values + 1) / self.sizes[self.fields] - 1
        rows = hot + magnitudes[:, None] * slopes[self.fields] + bias / len(self.sizes)
        starts = self.sizes.cumsum(0, dtype=torch.int32) - self.sizes
        return nn.functional.embedding_bag(observation + starts, rows.contiguous(), mode="sum")


def outputs(network: nn.Module, view: View) -> tuple[Tensor, Tensor]:
    """The action values `[table, action]` and the logits of winning `[table]`."""
    out = network(view.observation, view.legal)
    wanted = [len(view.legal), view.legal.shape[1] + 1]
    if list(out.shape) != wanted:
        raise VecgameError(
            f"{type(network).__name__} must return a value for each action and a logit of winning, "
            f"shape {wanted}, not {list(out.shape)}"
        )
    return out[:, :-1], out[:, -1]


class NetworkPolicy(Policy):
    """Takes the legal action of highest value or, with a temperature, samples their softmax."""

    def __init__(self, network: nn.Module, temperature: float = 0) -> None:
        self.network = network
        self.temperature = checked("temperature", temperature, Annotated[float, Range(0)])

    @torch.no_grad()
    def values(self, view: View) -> tuple[Tensor, Tensor]:
        """The value of each action, -inf if it is illegal, and the chance of winning."""
        device = next(self.network.parameters()).device
        there = View(view.observation.to(device), view.legal.to(device))
        values, win = (part.to(view.legal.device) for part in outputs(self.network, there))
        return values.masked_fill(~view.legal, -torch.inf), win.sigmoid()

    def __call__(self, view: View) -> Tensor:
        values, _ = self.values(view)
        if self.temperature:
            return (values / max(self.temperature, 1e-20)).softmax(1)
        return certainly(values.argmax(1), view)
