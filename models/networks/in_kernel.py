"""Runs a small default network inside a CPU kernel.

The kernel rounds differently from PyTorch. So it pauses at any near-tie where that might change the
action, and leaves those few decisions to PyTorch. Both backends then play the same games.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vecgame.core import LEGAL, Row, allows, jitable
from vecgame.engines import Program
from vecgame.engines.drivers import PAUSE, SAMPLE_RANGE, Decide, Decider, sampling_number
from vecgame.engines.jit.scratch import stack_array
from vecgame.engines.jit.vectors import add_scaled_row
from vecgame.models.networks.mlp import MLP

_MAX_WIDTH = 128  # units; wider layers are faster as batched matrix products in PyTorch
_REGISTER = 16  # how many float32 numbers fit in a SIMD register
_MIN_TEMPERATURE = 1e-20
_ZERO = np.float32(0)
_VALUE_ROUNDING = 2e-5  # tolerance, relative to one stake plus the magnitudes of all values
_TERM_ROUNDING = 6e-8  # the unit round-off of float32
_MAX_MARGIN = 10  # in logits; beyond it, a weight that underflowed might have mattered
_CDF_ROUNDING = 2e-6  # tolerance of a cumulative probability


@torch.no_grad()
def program(network: MLP, temperature: float) -> Program | None:
    """A program with a copy of the current weights, or None if no kernel suits the network."""
    *hidden, last = cast(list[nn.Linear], list(network.layers))
    widest = max((layer.out_features for layer in hidden), default=0)
    is_float_on_cpu = last.weight.dtype == torch.float32 and last.weight.is_cpu
    if not (0 < widest <= _MAX_WIDTH and is_float_on_cpu and network.uses_relu()):
        return None
    width, outputs = _padded_width(widest), _padded_width(network.actions + 1)

    # A small field adds the row for its value. A large one adds one row times its normalised value.
    by_value, slopes = network.first_layer_rows()
    starts, sizes = len(by_value) + torch.arange(len(slopes)), network.sizes.clone()
    starts[network.small], sizes[network.small] = network.starts, 0
    first = pad(torch.cat([by_value, slopes, hidden[0].bias[None]]), (0, width - slopes.shape[1]))
    middle = torch.cat([first[:0], *(_rows(layer, width, width) for layer in hidden[1:])])
    weights = first.contiguous(), middle, _rows(last, width, outputs)
    beta = network.stake / max(temperature, _MIN_TEMPERATURE) if temperature else 0.0
    decider = _by_network(len(sizes), width, network.actions)
    return Program(decider, (*weights, starts, sizes, beta, _inner_rounding(network)))


def _inner_rounding(network: MLP) -> float:
    """Estimate the rounding error from large terms that cancel, by summing their magnitudes."""
    first, *later = cast(list[nn.Linear], list(network.layers))
    hot, slopes = first.weight.abs().split([len(network.fields), len(network.sizes)], 1)
    sizes = first.bias.abs() + slopes.sum(1) + hot.mean(1) * len(network.small)
    for layer in later:
        sizes = layer.bias.abs() + layer.weight.abs() @ sizes
    return _TERM_ROUNDING * float(sizes[: network.actions].max())


def _padded_width(units: int) -> int:
    return _REGISTER * math.ceil(units / _REGISTER)


def _rows(layer: nn.Linear, inputs: int, outputs: int) -> Tensor:
    """A layer as a matrix, cut or padded to size: the bias, and then a row for each input."""
    padding = 0, outputs - layer.out_features, 0, inputs - layer.in_features
    return pad(torch.cat([layer.bias[None], layer.weight.T]), padding).contiguous()


def _layer(inputs: int, outputs: int) -> Callable[[Row, Row, int], None]:
    @jitable
    def apply(x: Row, rows: Row, bias: int) -> None:
        """Replace `x` by `layer(relu(x))`. Two accumulators hide the latency of the additions."""
        even, odd = stack_array(outputs, _ZERO), stack_array(outputs, _ZERO)
        for unit in range(inputs):
            x[unit] = _ZERO if x[unit] < 0 else x[unit]
        for unit in range(outputs):
            even[unit] = odd[unit] = 0
        add_scaled_row(even, outputs, rows, bias, 1)
        for unit in range(0, inputs, 2):
            add_scaled_row(even, outputs, rows, bias + 1 + unit, x[unit])
            add_scaled_row(odd, outputs, rows, bias + 2 + unit, x[unit + 1])
        for unit in range(outputs):
            x[unit] = even[unit] + odd[unit]

    return apply


@cache
def _by_network(fields: int, width: int, actions: int) -> Decider:
    outputs = _padded_width(actions + 1)
    hidden_layer, last_layer = _layer(width, width), _layer(width, outputs)
    most = max(width, outputs)

    def decider(kernel: Any) -> Decide:
        @jitable
        def decide(r: Any, s: Row, parameters: Any, player: int, counter: int) -> int:
            first, middle, last, starts, sizes, beta, rounding = parameters
            observation, x = stack_array(fields, 0), stack_array(most, _ZERO)
            kernel.observe(r, s, observation)
            for unit in range(width):
                x[unit] = 0
            add_scaled_row(x, width, first, len(first) - 1, 1)
            for field in range(fields):
                value, size = observation[field], sizes[field]
                if size:
                    add_scaled_row(x, width, first, starts[field], (2 * value + 1) / size - 1)
                else:
                    add_scaled_row(x, width, first, starts[field] + value, 1)
            for bias in range(0, len(middle), width + 1):
                hidden_layer(x, middle, bias)
            last_layer(x, last, 0)
            best, margin = _best(x, actions, s[LEGAL])
            if beta:
                chance = sampling_number(counter)
                return _sampled(x, actions, s[LEGAL], best, margin + rounding, beta, chance)
            return _greedy(x, actions, s[LEGAL], best, margin + rounding)

        return decide

    return decider


@jitable
def _best(values: Row, actions: int, legal: int) -> tuple[int, float]:
    """The legal action of the highest value, and how far rounding may have moved any value."""
    best, highest, size = 0, -math.inf, 1.0
    for action in range(actions):
        value = values[action] if allows(legal, action) else -math.inf
        best, highest = (action, value) if value > highest else (best, highest)
        size += abs(values[action])
    return best, _VALUE_ROUNDING * size


@jitable
def _greedy(values: Row, actions: int, legal: int, best: int, margin: float) -> int:
    """The best action, or PAUSE if another legal action is within `margin` of it."""
    rivals = 0
    for action in range(actions):
        rivals += allows(legal, action) * (not values[best] - values[action] > margin)
    return best if rivals == 1 and allows(legal, best) else PAUSE


@jitable
def _sampled(
    values: Row, actions: int, legal: int, best: int, margin: float, beta: float, chance: int
) -> int:
    """Sample as `drivers.sampled` would from `softmax(beta * values)`, overwriting `values`.

    It returns PAUSE if the random number is so close to a boundary that rounding might decide.
    """
    highest, whole, margin = values[best], 0.0, margin * beta
    for action in range(actions):
        weight = math.exp(np.float32((values[action] - highest) * beta))
        values[action] = weight if allows(legal, action) else 0
        whole += values[action]
    drawn, cdf, chosen, is_clear = chance / SAMPLE_RANGE, 0.0, 0, margin < _MAX_MARGIN
    odds_error = 4 * margin if margin < 0.5 else math.exp(2 * margin)  # a relative bound
    for action in range(actions - 1):
        cdf += values[action] * (1 / whole)
        chosen += drawn >= cdf
        uncertainty = _CDF_ROUNDING + odds_error * cdf * (1 - cdf)
        is_clear &= abs(drawn - cdf) > uncertainty
    return chosen if is_clear else PAUSE
