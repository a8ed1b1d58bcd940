"""Asks a network for the value of each action and for the chance of winning.

A network is built as `Network(game, **settings)`. It maps `observation[table, field]` and
`legal[table, action]` to `[table, action + 1]`: each action's value, then the logit of winning.
"""

import copy
import math
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line
from vecgame.engines.threads import parallel_map
from vecgame.models.networks import fusion
from vecgame.models.networks.ensemble import Ensemble, template_of
from vecgame.models.networks.mlp import is_plain_mlp
from vecgame.models.networks.precision import in_chosen_precision, training_in
from vecgame.policy import View, in_batches

_ROWS_PER_THREAD = 1 << 15
_ENSEMBLE_ROWS = 1 << 19  # of all members, in one call on a GPU
_LEAD = 1e-6  # of the range of the rewards
_CHECKED_ROWS, _TOLERANCE = 1000, 0.1  # at a low precision, rounding turns a few units on or off


def is_built_in(network: nn.Module) -> bool:
    """Whether `network` is known to depend on its weights and inputs alone, and to edit neither."""
    return is_plain_mlp(template_of(network))


@in_chosen_precision
def _call(network: nn.Module, observation: Tensor, legal: Tensor) -> Tensor:
    return cast(Tensor, network(observation, legal))


def outputs(network: nn.Module, view: View) -> tuple[Tensor, Tensor]:
    """The action values `[table, action]` and the logits of winning `[table]`."""
    out, template = joined_outputs(network, view), template_of(network)
    last = template.win_logit(out, view.legal) if is_plain_mlp(template) else out
    return out[..., : view.legal.shape[-1]], last[..., -1]


def joined_outputs(network: nn.Module, view: View) -> Tensor:
    """The values and then the logits of winning, of which a default network may have several."""
    template = template_of(network)
    if is_plain_mlp(template):
        return template.compute(view.observation)
    # A user's network may edit its inputs, which may be a game's listing.
    out = _call(network, view.observation.clone(), view.legal.clone())
    wanted = [*view.legal.shape[:-1], view.legal.shape[-1] + 1]
    if list(out.shape) != wanted:
        raise VecgameError(
            f"{type(template).__name__} must return a value for each action and a logit of "
            f"winning, shape {wanted}, not {list(out.shape)}"
        )
    return out


@torch.enable_grad()
def check_fusion(network: nn.Module) -> None:
    """Refuse the fused kernels unless they give PyTorch's gradient, since compilers have faults."""
    if not (is_plain_mlp(network) and network.is_fused()):
        return
    network, sizes = copy.deepcopy(network).requires_grad_(), network.sizes
    steps = torch.arange(1, 1 + len(sizes), device=sizes.device)
    seen = (torch.arange(_CHECKED_ROWS, device=sizes.device)[:, None] * 37 // steps % sizes).short()

    def results(out: Tensor) -> tuple[Tensor, ...]:
        return out, *torch.autograd.grad(out.square().mean(), [*network.parameters()])

    with training_in("fp32"):
        expected = results(network.by_layers(seen))
    try:
        pairs = zip(results(network.compute(seen)), expected, strict=True)
    except Exception as error:  # as from a later Triton that no longer compiles them
        return fusion.refuse(sizes.device, first_line(error))
    if not all((ours - plain).norm() <= _TOLERANCE * plain.norm() for ours, plain in pairs):
        fusion.refuse(sizes.device, "on this card they give other results than PyTorch")


def of_legal_actions(values: Tensor, legal: Tensor, bounds: tuple[float, float] | None) -> Tensor:
    """The values with -inf for illegal actions, and the others within `bounds` if there are any.

    The best action keeps a small lead at a bound, so that the bounds never change the play.
    """
    values = values.masked_fill(~legal, -torch.inf)
    if bounds is None or not math.isfinite(lead := _LEAD * (bounds[1] - bounds[0])):
        return values
    (lowest, highest), is_best = map(float, bounds), values == values.amax(-1, keepdim=True)
    best, others = values.clamp(lowest + lead, highest), values.clamp(lowest, highest - lead)
    return best.where(is_best, others).where(values.isfinite(), values)


def values_of(network: nn.Module, observation: Tensor, legal: Tensor) -> Tensor:
    """The network's value `[row, action]` of each action."""
    return joined_outputs(network, View(observation, legal))[..., : legal.shape[-1]]


def map_values(
    function: Callable[[Tensor, Tensor], Tensor], network: nn.Module, view: View
) -> Tensor:
    """Apply `function(action values, legal)` to any number of views."""
    if not len(view.legal):
        return function(view.legal.float(), view.legal)

    def ask(part: View) -> Tensor:
        return function(values_of(network, part.observation, part.legal), part.legal)

    return in_chunks(ask, network, view)


def in_chunks(ask: Callable[[View], Tensor], network: nn.Module, view: View) -> Tensor:
    """Call `ask`, which runs `network`, on a chunk of the views at a time and without gradients."""
    mapped = torch.no_grad()(ask)
    template = template_of(network)
    if is_plain_mlp(template) and template.is_fused():  # its activations take no memory
        return mapped(view)
    if isinstance(network, Ensemble):
        rows = max((_ROWS_PER_THREAD if view.legal.is_cpu else _ENSEMBLE_ROWS) // network.size, 1)
        parts = zip(view.observation.split(rows, 1), view.legal.split(rows, 1), strict=True)
        return torch.cat([mapped(View(*part)) for part in parts], 1)
    # Neither a user's network nor MPS need be thread-safe. `ask` may move the views to the network.
    if not (is_plain_mlp(network) and network.sizes.is_cpu and view.legal.is_cpu):
        return in_batches(mapped, view)
    starts = range(0, len(view.legal), _ROWS_PER_THREAD)
    return torch.cat(parallel_map(mapped, [view[i : i + _ROWS_PER_THREAD] for i in starts]))
