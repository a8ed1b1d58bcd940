"""The default network's forward and backward passes as one Triton kernel each, for all members.

A program takes a block of rows through all layers. Neither the one-hot inputs nor the activations
reach memory, and the backward pass computes them again. `MLP.by_layers` is what tests them.

The kernels read each member's weights *packed* into one vector. Each layer is a matrix
`[input, output]` followed by its bias, and is padded with zeros to the sizes of `Shape`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from vecgame.models.networks.fusion import MOST_OUTPUTS, Encoding, launch

OUTPUTS = tl.constexpr(MOST_OUTPUTS)
_CHUNK = tl.constexpr(32)  # the first layer takes so many inputs at a time
_LONGEST_SPAN = tl.constexpr(512)  # of rows, in the backward pass
_NORMALISED, _NEVER = -1, 1 << 20  # in the place of the value at which a one-hot input is 1
_FLOAT16_INTEGERS = 2048  # it holds all up to this one
_BACKWARD_PROGRAMS = 264  # two for each multiprocessor of an H100


@dataclass(frozen=True)
class Shape:
    """A network's sizes, which are compiled in."""

    fields: tl.constexpr
    padded_fields: tl.constexpr
    exceeds_float16: tl.constexpr  # whether a field has values that it cannot hold exactly
    inputs: tl.constexpr  # padded
    one_hot_inputs: tl.constexpr  # in those first chunks that have no others
    width: tl.constexpr  # of every hidden layer, padded
    depth: tl.constexpr  # the number of hidden layers
    outputs: tl.constexpr
    size: tl.constexpr  # of the packed weights


class Packing(NamedTuple):
    """How the weights of networks like one `MLP` are packed, and how their inputs are made."""

    shape: Shape
    sources: Tensor  # [packed weight]: its place in the flat weights, which end with a zero
    places: Tensor  # [flat weight]: its place in the packed ones
    encoding: Tensor  # [3, input]: its field, the value at which it is 1, and 2 / the field's size
    zero: Tensor


@triton.jit
def _product(a: tl.tensor, b: tl.tensor, total: tl.tensor, exact: tl.constexpr) -> tl.tensor:
    """`total + a @ b` on tensor cores. Factors in float16 are as precise as TensorFloat-32.

    With `exact`, what that rounding has left of each factor is multiplied too, which gives about
    the precision of float32 (Markidis et al., 2018, arXiv:1803.04014).
    """
    rounded_a, rounded_b = a.to(tl.float16), b.to(tl.float16)
    if exact:
        if b.dtype != tl.float16:
            total = tl.dot(rounded_a, (b - rounded_b).to(tl.float16), total)
        if a.dtype != tl.float16:
            total = tl.dot((a - rounded_a).to(tl.float16), rounded_b, total)
    return tl.dot(rounded_a, rounded_b, total)


@triton.jit
def _tile(first: tl.tensor, rows: tl.constexpr, columns: tl.constexpr) -> tl.tensor:
    return first + tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def _later_layer(weights: tl.tensor, layer: tl.constexpr, shape: tl.constexpr) -> tl.tensor:
    """Where this layer starts. The first has the number 0."""
    return weights + ((shape.inputs + 1) + (layer - 1) * (shape.width + 1)) * shape.width


@triton.jit
def observed(observation: tl.tensor, row: tl.tensor, shape: tl.constexpr) -> tl.tensor:
    """These rows of the observations, padded with zeros."""
    field = tl.arange(0, shape.padded_fields)[None, :]
    places = observation + row[:, None] * shape.fields + field
    return tl.load(places, field < shape.fields, 0).to(tl.float32)


@triton.jit
def _inputs(
    seen: tl.tensor, encoding: tl.tensor, first: int, shape: tl.constexpr, are_one_hot: tl.constexpr
) -> tl.tensor:
    """A chunk of the inputs. A product with zeros and ones picks the field of each."""
    of_input = encoding + first + tl.arange(0, _CHUNK)[None, :]
    picks = (tl.arange(0, seen.shape[1])[:, None] == tl.load(of_input)).to(tl.float16)
    zeros = tl.zeros((seen.shape[0], _CHUNK), tl.float32)
    value = _product(seen, picks, zeros, shape.exceeds_float16)
    hot = tl.load(of_input + shape.inputs)
    x = tl.where(value == hot, 1.0, 0.0)
    if are_one_hot:
        x = x.to(tl.float16)  # which is exact, and saves a product
    else:
        step = tl.load(of_input + 2 * shape.inputs)
        x = tl.where(hot < 0, value * step + (step / 2 - 1), x)
    return x


@triton.jit
def _linear(x: tl.tensor, layer: tl.tensor, size: tl.constexpr, exact: tl.constexpr) -> tl.tensor:
    bias = tl.load(_tile(layer + x.shape[1] * size, 1, size)).broadcast_to(x.shape[0], size)
    return _product(x, tl.load(_tile(layer, x.shape[1], size)), bias, exact)


@triton.jit
def _relu(x: tl.tensor) -> tl.tensor:
    return tl.where(x < 0, 0.0, x)  # unlike `tl.maximum`, this keeps NaN


@triton.jit
def _activations(
    seen: tl.tensor,
    weights: tl.tensor,
    encoding: tl.tensor,
    shape: tl.constexpr,
    exact: tl.constexpr,
) -> Any:
    """Those of each hidden layer."""
    bias = tl.load(_tile(weights + shape.inputs * shape.width, 1, shape.width))
    x = bias.broadcast_to(seen.shape[0], shape.width)
    for first in range(0, shape.one_hot_inputs, _CHUNK):
        matrix = tl.load(_tile(weights + first * shape.width, _CHUNK, shape.width))
        x = _product(_inputs(seen, encoding, first, shape, True), matrix, x, exact)
    for first in range(shape.one_hot_inputs, shape.inputs, _CHUNK):
        matrix = tl.load(_tile(weights + first * shape.width, _CHUNK, shape.width))
        x = _product(_inputs(seen, encoding, first, shape, False), matrix, x, exact)
    hidden = (_relu(x),)
    for layer in tl.static_range(1, shape.depth):
        x = _linear(hidden[layer - 1], _later_layer(weights, layer, shape), shape.width, exact)
        hidden += (_relu(x),)  # type: ignore[assignment]
    return hidden


@triton.jit
def outputs_of_block(
    seen: tl.tensor,
    weights: tl.tensor,
    encoding: tl.tensor,
    shape: tl.constexpr,
    exact: tl.constexpr,
) -> tl.tensor:
    """The outputs `[row, OUTPUTS]` of the member `tl.program_id(1)`."""
    weights += tl.program_id(1).to(tl.int64) * shape.size
    hidden = _activations(seen, weights, encoding, shape, exact)
    last = _later_layer(weights, shape.depth, shape)
    return _linear(hidden[shape.depth - 1], last, OUTPUTS, exact)


@triton.jit(do_not_specialize=["rows", "stride"], do_not_specialize_on_alignment=["observation"])
def _forward(
    observation: tl.tensor,
    weights: tl.tensor,
    encoding: tl.tensor,
    result: tl.tensor,
    rows: int,
    stride: int,
    shape: tl.constexpr,
    exact: tl.constexpr,
    block: tl.constexpr,
) -> None:
    member, column = tl.program_id(1).to(tl.int64), tl.arange(0, OUTPUTS)[None, :]
    row = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    seen = observed(observation + member * stride, tl.minimum(row, rows - 1), shape)
    out = outputs_of_block(seen, weights, encoding, shape, exact)
    is_there = (row[:, None] < rows) & (column < shape.outputs)
    tl.store(result + (member * rows + row[:, None]) * shape.outputs + column, out, is_there)


@triton.jit
def _add_to(places: tl.tensor, amounts: tl.tensor) -> None:
    tl.store(places, tl.load(places) + amounts)


@triton.jit
def _add_gradient(
    matrix: tl.tensor, x: tl.tensor, delta: tl.tensor, scale: tl.tensor, exact: tl.constexpr
) -> None:
    """That of a matrix whose inputs are `x`, and whose outputs' gradient is `scale * delta`."""
    zeros = tl.zeros((x.shape[1], delta.shape[1]), tl.float32)
    gradient = _product(tl.trans(x), delta, zeros, exact)
    _add_to(_tile(matrix, x.shape[1], delta.shape[1]), scale * gradient)


@triton.jit
def _backward_of_block(
    seen: tl.tensor,
    weights: tl.tensor,
    encoding: tl.tensor,
    delta: tl.tensor,
    scale: tl.tensor,
    of_weights: tl.tensor,
    shape: tl.constexpr,
    exact: tl.constexpr,
) -> None:
    """Add to the gradient of the weights. That of the outputs is `scale * delta`."""
    hidden = _activations(seen, weights, encoding, shape, exact)
    for layer in tl.static_range(shape.depth, 0, -1):
        x, own = hidden[layer - 1], _later_layer(of_weights, layer, shape)
        _add_gradient(own, x, delta, scale, exact)
        bias = own + shape.width * delta.shape[1] + tl.arange(0, delta.shape[1])
        _add_to(bias, scale * tl.sum(delta, 0))
        matrix = tl.load(_tile(_later_layer(weights, layer, shape), shape.width, delta.shape[1]))
        delta = tl.where(x > 0, _product(delta, tl.trans(matrix), tl.zeros_like(x), exact), 0.0)
    first_bias = of_weights + shape.inputs * shape.width + tl.arange(0, shape.width)
    _add_to(first_bias, scale * tl.sum(delta, 0))
    for first in range(0, shape.one_hot_inputs, _CHUNK):
        one_hot = _inputs(seen, encoding, first, shape, True)
        _add_gradient(of_weights + first * shape.width, one_hot, delta, scale, exact)
    for first in range(shape.one_hot_inputs, shape.inputs, _CHUNK):
        chunk = _inputs(seen, encoding, first, shape, False)
        _add_gradient(of_weights + first * shape.width, chunk, delta, scale, exact)
    tl.debug_barrier()  # the next block reads what this one has stored


@triton.jit(
    do_not_specialize=["rows", "stride", "span"],
    do_not_specialize_on_alignment=["observation", "of_result"],
)
def _backward(
    observation: tl.tensor,
    weights: tl.tensor,
    encoding: tl.tensor,
    of_result: tl.tensor,
    of_weights: tl.tensor,
    kept: tl.tensor,
    rows: int,
    stride: int,
    span: int,
    shape: tl.constexpr,
    exact: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Each program adds to a row of its own in `of_weights`, so the sums repeat bit for bit.

    It looks at `span` rows at a time, lists in `kept` those whose gradient is not 0, and makes
    blocks of them. Most rows of a self-play batch are padding, which it thus skips.
    """
    member, part, parts = tl.program_id(1).to(tl.int64), tl.program_id(0), tl.num_programs(0)
    observation += member * stride
    weights += member * shape.size
    of_result += member * rows * shape.outputs
    of_weights += (member * parts + part) * shape.size
    kept += (member * parts + part) * _LONGEST_SPAN
    place, column = tl.arange(0, _LONGEST_SPAN), tl.arange(0, OUTPUTS)[None, :]
    for start in range(part * span, rows, parts * span):
        magnitude, is_row = tl.zeros_like(place).to(tl.float32), place < min(span, rows - start)
        for output in tl.static_range(shape.outputs):
            given = tl.load(of_result + (start + place) * shape.outputs + output, is_row, 0)
            magnitude += tl.abs(given)
        is_kept = (magnitude != 0).to(tl.int32)
        tl.store(kept + tl.cumsum(is_kept, 0) - 1, start + place, magnitude != 0)
        tl.debug_barrier()  # other threads read those numbers
        count = tl.sum(is_kept)
        scale = tl.sum(magnitude) / count  # dividing by it keeps a gradient within float16
        for first in range(0, count, block):
            number = first + tl.arange(0, block)
            row = tl.load(kept + tl.minimum(number, count - 1)).to(tl.int64)
            is_there = (number[:, None] < count) & (column < shape.outputs)
            delta = tl.load(of_result + row[:, None] * shape.outputs + column, is_there, 0) / scale
            seen = observed(observation, row, shape)
            _backward_of_block(seen, weights, encoding, delta, scale, of_weights, shape, exact)


def packing_of(encoding: Encoding, parameters: Sequence[Tensor]) -> Packing:
    """For an `MLP` with this encoding and these parameters: each layer's weight, then its bias."""
    widths = tuple(bias.shape[-1] for bias in parameters[1::2])
    return _packing(encoding, widths, parameters[0].device)


@cache
def _packing(encoding: Encoding, widths: tuple[int, ...], device: torch.device) -> Packing:
    inputs, depth = triton.cdiv(len(encoding), _CHUNK.value) * _CHUNK.value, len(widths) - 1
    units = max(triton.next_power_of_2(max(widths[:-1])), 32)
    sizes, padded = [len(encoding), *widths], [inputs, *[units] * depth, MOST_OUTPUTS]
    counts = [n for layer, width in enumerate(widths) for n in (sizes[layer] * width, width)]
    numbers, parts = iter(torch.arange(sum(counts)).split(counts)), []
    for layer, width in enumerate(widths):
        columns, rows = padded[layer + 1] - width, padded[layer] - sizes[layer]
        matrix = pad(next(numbers).view(width, -1).T, (0, columns, 0, rows), value=sum(counts))
        parts += [matrix.flatten(), pad(next(numbers), (0, columns), value=sum(counts))]
    sources = torch.cat(parts)
    table = [
        (field, _NORMALISED if hot is None else hot, 2 / size) for field, hot, size in encoding
    ]
    table += [(0, _NEVER, 0)] * (inputs - len(table))
    tensors = sources, sources.argsort()[: sum(counts)], torch.tensor(table).T.contiguous()

    fields, largest = encoding[-1][0] + 1, max(size for *_, size in encoding)
    of_fields = fields, max(triton.next_power_of_2(fields), 16), largest > _FLOAT16_INTEGERS
    of_inputs = inputs, (len(encoding) - fields) // _CHUNK.value * _CHUNK.value
    of_layers = units, depth, widths[-1], len(sources)
    shape = Shape(*map(tl.constexpr, [*of_fields, *of_inputs, *of_layers]))
    return Packing(shape, *(each.to(device) for each in (*tensors, torch.zeros(1))))


@torch.no_grad()
def pack(packing: Packing, parameters: Sequence[Tensor]) -> Tensor:
    """The weights `[member, packed weight]`."""
    members = parameters[-1].shape[:-1].numel()
    parts = [*(each.reshape(members, -1) for each in parameters), packing.zero.expand(members, 1)]
    return torch.cat(parts, 1).index_select(1, packing.sources)


def forward_constants(shape: Shape) -> dict[str, Any]:
    """Those of a launch, as tuned on an H100."""
    warps = 4 if shape.width <= 64 else 8
    return {"shape": shape, "block": 128, "num_warps": warps, "num_stages": 1}


def _backward_constants(shape: Shape, exact: bool) -> dict[str, Any]:
    """Wide layers and exact products leave registers for fewer rows."""
    block = 128 if shape.width <= 64 and not exact else 64
    return forward_constants(shape) | {"block": block, "exact": exact}


class _Network(torch.autograd.Function):
    """From `observation[member, row, field]` to `[member, row, output]`."""

    @staticmethod
    def forward(
        context: Any, packing: Packing, exact: bool, observation: Tensor, *parameters: Tensor
    ) -> Tensor:
        weights, (members, rows, _) = pack(packing, parameters), observation.shape
        context.given, context.shapes = (packing, exact), [each.shape for each in parameters]
        context.save_for_backward(observation, weights)
        result = weights.new_empty((members, rows, parameters[-1].shape[-1]))
        constants = forward_constants(packing.shape)
        grid = triton.cdiv(rows, constants["block"]), members
        tensors = observation, weights, packing.encoding, result
        launch(_forward, grid, *tensors, rows, observation.stride(0), exact=exact, **constants)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, of_result: Tensor) -> tuple[Tensor | None, ...]:
        (packing, exact), (observation, weights) = context.given, context.saved_tensors
        (members, rows, _), constants = observation.shape, _backward_constants(packing.shape, exact)
        most_parts = max(_BACKWARD_PROGRAMS // members, 1)
        span = min(max(triton.cdiv(rows, most_parts), constants["block"]), _LONGEST_SPAN.value)
        parts = min(triton.cdiv(rows, span), most_parts)
        of_weights = weights.new_zeros((members, parts, weights.shape[1]))
        tensors = observation, weights, packing.encoding, of_result.contiguous(), of_weights
        kept = weights.new_empty((members, parts, _LONGEST_SPAN.value), dtype=torch.int32)
        sizes = rows, observation.stride(0), span
        launch(_backward, (parts, members), *tensors, kept, *sizes, **constants)
        flat = of_weights.sum(1).index_select(1, packing.places)
        own = flat.split([shape.numel() // members for shape in context.shapes], 1)
        return None, None, None, *map(Tensor.view, own, context.shapes)


def outputs(
    encoding: Encoding, parameters: Sequence[Tensor], observation: Tensor, exact: bool
) -> Tensor:
    """What the last layer gives, for a network or for all members of an ensemble."""
    seen = observation.reshape(parameters[-1].shape[:-1].numel(), -1, observation.shape[-1])
    seen = seen if seen[0].is_contiguous() else seen.contiguous()
    network: Callable[..., Tensor] = _Network.apply
    result = network(packing_of(encoding, parameters), exact, seen, *parameters)
    return result.view(*observation.shape[:-1], -1)
