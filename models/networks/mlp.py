"""The default network."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from vecgame.checks import Range, checked
from vecgame.core import Game
from vecgame.engines.devices import CPU, require_memory
from vecgame.models.networks.memory import MIN_WEIGHT_COPIES
from vecgame.models.networks.precision import in_chosen_precision

_MAX_ONE_HOT_SIZE = 64
_ROWS_IN_CACHE = 4096  # a chunk whose activations stay in a CPU's cache

Activation = Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh"]
_ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class MLP(nn.Module):
    """Fully connected layers.

    Each field of the observation is an input, normalised to [-1, 1]. A *small* field, which has at
    most 64 values, is also one-hot encoded.
    """

    small: Tensor  # the fields that also enter one-hot
    large: Tensor  # the others
    starts: Tensor  # [small field]: the first of its one-hot inputs
    fields: Tensor  # [one-hot input]: its field
    values: Tensor  # [one-hot input]: the value for which it is 1
    sizes: Tensor  # [field]

    def __init__(
        self,
        game: Game,
        hidden: list[Annotated[int, Range(1, 8192)]],
        activation: Activation = "relu",
    ) -> None:
        super().__init__()
        self._activation = _ACTIVATIONS[checked("activation", activation, Activation)]()
        sizes = game.observation_sizes
        small = [field for field, size in enumerate(sizes) if size <= _MAX_ONE_HOT_SIZE]
        inputs = [(field, value) for field in small for value in range(sizes[field])]
        for name, numbers in {
            "small": small,
            "large": [field for field in range(len(sizes)) if field not in small],
            "starts": [inputs.index((field, 0)) for field in small],
            "fields": [field for field, _ in inputs],
            "values": [value for _, value in inputs],
            "sizes": sizes,
        }.items():
            self.register_buffer(name, torch.tensor(numbers, dtype=torch.int64), persistent=False)
        self.all_small, self.stake = len(small) == len(sizes), game.stake
        widths = [len(inputs) + len(sizes), *hidden, len(game.actions) + 1]
        weights = sum(a * b for a, b in pairwise(widths))
        require_memory(CPU, MIN_WEIGHT_COPIES * 4 * weights, f"a model of {weights:,} weights")
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))

    @in_chosen_precision
    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        x = self._inputs(observation[None])[0]
        for depth, layer in enumerate(self.layers):
            x = layer(self._activation(x) if depth else x)
        return self._in_rewards(x)

    @in_chosen_precision
    def stacked(self, weights: Tensor, observation: Tensor) -> Tensor:
        """The outputs `[member, row, output]` of such networks with `weights[member, weight]`.

        `observation` is `[member, row, field]`, or `[1, row, field]` if all members see the same.
        """
        x = self._inputs(observation).expand(len(weights), -1, -1)
        parts = iter(weights.split([each.numel() for each in self.parameters()], 1))
        for depth, layer in enumerate(cast(Iterable[nn.Linear], self.layers)):
            matrix, bias = next(parts).unflatten(1, layer.weight.shape), next(parts)
            x = torch.baddbmm(bias[:, None], self._activation(x) if depth else x, matrix.mT)
        return self._in_rewards(x)

    def _inputs(self, observation: Tensor) -> Tensor:
        """From `[member, row, field]` to `[member, row, input]`."""
        numbers = observation.transpose(1, 2).contiguous()
        small = numbers if self.all_small else numbers.index_select(1, self.small)
        hot, fields = self.fields.shape[0], self.sizes.shape[0]  # `len` makes a tracer warn
        shape = numbers.shape[0], hot + fields, numbers.shape[2]
        inputs = numbers.new_zeros(shape, dtype=torch.float32)
        inputs.scatter_(1, small + self.starts[:, None], 1)
        inputs[:, hot:] = _normalised(numbers.float(), self.sizes[:, None])
        return inputs.transpose(1, 2)

    def uses_relu(self) -> bool:
        return isinstance(self._activation, nn.ReLU)

    def first_layer_rows(self) -> tuple[Tensor, Tensor]:
        """The first layer as embeddings of the small fields' values, and each field's slope."""
        weight = cast(nn.Linear, self.layers[0]).weight
        hot, slopes = weight.T.split([len(self.fields), len(self.sizes)])
        normalised = _normalised(self.values, self.sizes[self.fields])
        return hot + normalised[:, None] * slopes.index_select(0, self.fields), slopes

    @in_chosen_precision
    def by_lookup(self, observation: Tensor) -> Tensor:
        """Compute the same as `forward`, with much less work on a CPU.

        The first layer becomes a sum of embeddings, one for the value of each small field.
        """
        layers = cast(Iterable[nn.Linear], self.layers)
        (_, bias), *later = ((layer.weight, layer.bias) for layer in layers)
        rows, slopes = self.first_layer_rows()
        rows, starts = (rows + bias / len(self.small)).contiguous(), self.starts.int()
        summed = _EmbeddingSum.apply if rows.requires_grad else _embedding_sum

        def first_layer(chunk: Tensor) -> Tensor:
            if self.all_small:
                return cast(Tensor, summed(chunk.int() + starts, rows))
            x: Tensor = summed(chunk.index_select(1, self.small).int() + starts, rows)
            large = _normalised(chunk.index_select(1, self.large).float(), self.sizes[self.large])
            return torch.addmm(x, large, slopes.index_select(0, self.large))

        def outputs(chunk: Tensor) -> Tensor:
            x = first_layer(chunk)
            for weight, bias in later[:-1]:
                x = (self._activation(x) @ weight.T).add_(bias)
            # With so few outputs, the transposed product is quicker.
            for weight, bias in later[-1:]:
                x = (weight @ self._activation(x).T).add_(bias[:, None]).T
            return x

        chunks = [observation] if torch.is_grad_enabled() else observation.split(_ROWS_IN_CACHE)
        return self._in_rewards(torch.cat([outputs(chunk).T for chunk in chunks], 1).T)

    def _in_rewards(self, x: Tensor) -> Tensor:
        """Scale the action values, which the last layer gives in stakes, to rewards."""
        return x if self.stake == 1 else torch.cat([x[..., :-1] * self.stake, x[..., -1:]], -1)


class StackedMLP(nn.Module):
    """Networks like `pattern` as one. Its inputs and outputs have an axis of members."""

    def __init__(self, pattern: nn.Module, weights: Tensor) -> None:
        super().__init__()
        self._stacked = cast(MLP, pattern).stacked
        self.weights = nn.Parameter(weights)  # it shares their memory

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        return self._stacked(self.weights, observation)


def _normalised(values: Tensor, sizes: Tensor) -> Tensor:
    """Map values from 0 to size - 1 evenly into the range from -1 to 1."""
    return (2 * values + 1) / sizes - 1


def _embedding_sum(chosen: Tensor, rows: Tensor) -> Tensor:
    """For each table, the sum of the `rows` with the numbers `chosen[table, field]`."""
    return nn.functional.embedding_bag(chosen, rows, mode="sum")


class _EmbeddingSum(torch.autograd.Function):
    """`_embedding_sum`, with a backward pass that is much faster on a CPU than PyTorch's own."""

    @staticmethod
    def forward(context: Any, chosen: Tensor, rows: Tensor) -> Tensor:
        context.chosen, context.rows = chosen, len(rows)
        return _embedding_sum(chosen, rows.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        """A row's gradient sums over the tables that chose it, which is an `embedding_bag` too."""
        choices = context.chosen.numpy().ravel()
        # NumPy sorts integers this narrow in linear time.
        narrow = choices.astype(np.min_scalar_type(context.rows))
        tables = np.argsort(narrow, kind="stable") // context.chosen.shape[1]
        counts = np.bincount(choices, minlength=context.rows)
        members, starts = torch.from_numpy(tables), torch.from_numpy(counts.cumsum() - counts)
        return None, nn.functional.embedding_bag(members, gradient.contiguous(), starts, mode="sum")
