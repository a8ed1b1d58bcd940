"""The default network."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain, pairwise
from typing import Annotated, Any, Literal, TypeGuard, cast

import numpy as np
import torch
from torch import Tensor, nn

from vecgame.checks import Range, checked
from vecgame.core import Game
from vecgame.engines.devices import CPU, require_memory
from vecgame.models.networks import fusion
from vecgame.models.networks.memory import MIN_WEIGHT_COPIES
from vecgame.models.networks.precision import chosen_precision, in_chosen_precision

_MAX_ONE_HOT_SIZE = 64
_FEW_ROWS = 300  # for which one-hot inputs take less time than preparing embeddings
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

    The chance of winning jumps where the best action changes. With `win_per_action` the last layer
    has a logit of winning for each action, and `forward` gives that of the best legal one.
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
        win_per_action: bool = False,
    ) -> None:
        super().__init__()
        self._activation = _ACTIVATIONS[checked("activation", activation, Activation)]()
        sizes = game.observation_sizes
        small = [field for field, size in enumerate(sizes) if size <= _MAX_ONE_HOT_SIZE]
        inputs = [(field, hot) for field, hot, _ in _encoding(tuple(sizes)) if hot is not None]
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
        self._observation_sizes, self.actions = tuple(sizes), len(game.actions)
        widths = [len(inputs) + len(sizes), *hidden, self.actions + 1]
        weights = sum(a * b for a, b in pairwise(widths))
        require_memory(CPU, MIN_WEIGHT_COPIES * 4 * weights, f"a model of {weights:,} weights")
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        # A subclass's own `forward` may expect a single logit.
        self._has_win_per_action = win_per_action and type(self).forward is MLP.forward
        if self._has_win_per_action:  # they start alike, so a seed gives the same first outputs
            last = cast(nn.Linear, self.layers[-1])
            last.out_features = 2 * self.actions
            rows = torch.arange(last.out_features).clamp(max=self.actions)
            last.weight.data, last.bias.data = last.weight.data[rows], last.bias.data[rows]

    @in_chosen_precision
    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        out = self.by_layers(observation)
        return torch.cat([out[..., : self.actions], self.win_logit(out, legal)], -1)

    def win_logit(self, out: Tensor, legal: Tensor) -> Tensor:
        """`[..., 1]`: of the last layer's logits of winning, that of the best legal action."""
        values, logits = out[..., : self.actions], out[..., self.actions :]
        if not self._has_win_per_action:
            return logits
        return logits.gather(-1, values.masked_fill(~legal, -float("inf")).argmax(-1, keepdim=True))

    def by_layers(self, observation: Tensor) -> Tensor:
        """The values, and all logits of winning."""
        x = self._inputs(observation)
        for depth, layer in enumerate(self.layers):
            x = layer(self._activation(x) if depth else x)
        return self._in_rewards(x)

    @in_chosen_precision
    def compute(self, observation: Tensor) -> Tensor:
        """What `by_layers` gives, in the quickest way. It also serves an ensemble's template."""
        if self.is_fused() and observation.numel():
            from vecgame.models.networks import mlp_kernels

            weights, exact = [*chain(*self.weights_and_biases())], chosen_precision() == "fp32"
            return self._in_rewards(
                mlp_kernels.outputs(self.encoding(), weights, observation, exact)
            )
        if observation.is_cpu and observation.shape[:-1].numel() > _FEW_ROWS and len(self.small):
            return self._in_rewards(self._by_lookup(observation))
        is_shared = observation.dim() > 2 and observation.stride(0) == 0  # all members see the same
        x = self._inputs(observation[:1] if is_shared else observation)
        x = x.expand(*observation.shape[:-1], -1)
        product = torch.addmm if x.dim() == 2 else torch.baddbmm
        for depth, (weight, bias) in enumerate(self.weights_and_biases()):
            x = product(bias.unsqueeze(-2), self._activation(x) if depth else x, weight.mT)
        return self._in_rewards(x)

    def encoding(self) -> fusion.Encoding:
        return _encoding(self._observation_sizes)

    def is_fused(self) -> bool:
        """Whether Triton kernels compute it now."""
        *hidden, last = cast(Iterable[nn.Linear], self.layers)
        return (
            0 < len(hidden) <= fusion.MOST_LAYERS
            and max(layer.out_features for layer in hidden) <= fusion.MOST_UNITS
            and last.out_features <= fusion.MOST_OUTPUTS
            and self.uses_relu()
            and fusion.is_on(last.weight)
        )

    def weights_and_biases(self) -> list[tuple[Tensor, Tensor]]:
        return [(layer.weight, layer.bias) for layer in cast(Iterable[nn.Linear], self.layers)]

    def _inputs(self, observation: Tensor) -> Tensor:
        """From `[..., field]` to `[..., input]`."""
        hot = observation.index_select(-1, self.fields) == self.values.to(observation.dtype)
        return torch.cat([hot.float(), _normalised(observation.float(), self.sizes)], -1)

    def uses_relu(self) -> bool:
        return isinstance(self._activation, nn.ReLU)

    def first_layer_rows(self) -> tuple[Tensor, Tensor]:
        """The first layer as embeddings of the small fields' values, and each field's slope."""
        weight = cast(nn.Linear, self.layers[0]).weight
        hot, slopes = weight.mT.split([len(self.fields), len(self.sizes)], -2)
        normalised = _normalised(self.values, self.sizes[self.fields])
        return hot + normalised[:, None] * slopes.index_select(-2, self.fields), slopes

    def _by_lookup(self, observation: Tensor) -> Tensor:
        """The first layer as a sum of embeddings, which is much less work on a CPU."""
        (_, bias), *later = self.weights_and_biases()
        rows, slopes = self.first_layer_rows()
        rows = (rows + bias.unsqueeze(-2) / len(self.small)).contiguous()
        members = torch.arange(rows.shape[:-2].numel()).view(*rows.shape[:-2], 1, 1)
        starts = (self.starts + rows.shape[-2] * members).int()  # each member has rows of its own
        summed = _EmbeddingSum.apply if rows.requires_grad else _embedding_sum

        def first_layer(chunk: Tensor) -> Tensor:
            small = chunk if self.all_small else chunk.index_select(-1, self.small)
            chosen = small.int() + starts
            x: Tensor = summed(chosen, rows)
            if self.all_small:
                return x
            large = _normalised(chunk.index_select(-1, self.large).float(), self.sizes[self.large])
            return x + large @ slopes.index_select(-2, self.large)

        def outputs(chunk: Tensor) -> Tensor:
            x = first_layer(chunk)
            for weight, bias in later[:-1]:
                x = (self._activation(x) @ weight.mT).add_(bias.unsqueeze(-2))
            # With so few outputs, the transposed product is quicker.
            for weight, bias in later[-1:]:
                x = (weight @ self._activation(x).mT).add_(bias.unsqueeze(-1)).mT
            return x

        chunks = [observation] if torch.is_grad_enabled() else observation.split(_ROWS_IN_CACHE, -2)
        return torch.cat([outputs(chunk).mT for chunk in chunks], -1).mT

    def _in_rewards(self, x: Tensor) -> Tensor:
        """Scale the action values, which the last layer gives in stakes, to rewards."""
        if self.stake == 1:
            return x
        return torch.cat([x[..., : self.actions] * self.stake, x[..., self.actions :]], -1)


def is_plain_mlp(network: nn.Module) -> TypeGuard[MLP]:
    """Whether `network` is an unmodified MLP, so that faster equivalent code may replace it."""
    return (
        type(network) is MLP
        and all(type(layer) is nn.Linear and layer.bias is not None for layer in network.layers)
        and not any(
            part._forward_hooks or part._forward_pre_hooks for part in (network, *network.layers)
        )
    )


@cache
def _encoding(sizes: tuple[int, ...]) -> fusion.Encoding:
    small = [(field, size) for field, size in enumerate(sizes) if size <= _MAX_ONE_HOT_SIZE]
    one_hot = [(field, value, size) for field, size in small for value in range(size)]
    return *one_hot, *((field, None, size) for field, size in enumerate(sizes))


def _normalised(values: Tensor, sizes: Tensor) -> Tensor:
    """Map values from 0 to size - 1 evenly into the range from -1 to 1."""
    return (2 * values + 1) / sizes - 1


def _embedding_sum(chosen: Tensor, rows: Tensor) -> Tensor:
    """For each table, the sum of the `rows` with the numbers `chosen[..., table, field]`."""
    sums = nn.functional.embedding_bag(chosen.flatten(0, -2), rows.flatten(0, -2), mode="sum")
    return sums.resize_(*chosen.shape[:-1], rows.shape[-1])  # a view could not be changed in place


class _EmbeddingSum(torch.autograd.Function):
    """`_embedding_sum`, with a backward pass that is much faster on a CPU than PyTorch's own."""

    @staticmethod
    def forward(context: Any, chosen: Tensor, rows: Tensor) -> Tensor:
        context.chosen, context.shape = chosen, rows.shape
        return _embedding_sum(chosen, rows.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        """A row's gradient sums over the tables that chose it, which is an `embedding_bag` too."""
        choices, rows = context.chosen.numpy().ravel(), context.shape[:-1].numel()
        # NumPy sorts integers this narrow in linear time.
        order = np.argsort(choices.astype(np.min_scalar_type(rows)), kind="stable")
        tables = torch.from_numpy(order // context.chosen.shape[-1])
        counts = np.bincount(choices, minlength=rows)
        starts, by_table = torch.from_numpy(counts.cumsum() - counts), gradient.flatten(0, -2)
        sums = nn.functional.embedding_bag(tables, by_table.contiguous(), starts, mode="sum")
        return None, sums.view(context.shape)
