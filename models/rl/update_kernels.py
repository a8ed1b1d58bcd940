"""Triton kernels for the rest of an update: two losses, Adam, and tabulating a network.

Each names the tensor code that it stands for, which is also what tests it.
"""

from itertools import chain

import torch
import triton
import triton.language as tl
from torch import Tensor

from vecgame.engines.listing import Listing
from vecgame.models.networks import mlp_kernels
from vecgame.models.networks.fusion import launch
from vecgame.models.networks.mlp import MLP
from vecgame.models.networks.mlp_kernels import OUTPUTS, observed, outputs_of_block

_LOSS_ROWS, _ADAM_WEIGHTS = 128, 1024  # of a block
_SUMS = tl.constexpr(4)  # the three curves of the loss, and the number of rows
_HUGE = tl.constexpr(1e30)


@triton.jit(do_not_specialize=["rows"], do_not_specialize_on_alignment=["legal", "value", "win"])
def _rollout_loss(
    out: tl.tensor,
    legal: tl.tensor,
    value: tl.tensor,
    win: tl.tensor,
    term_weights: tl.tensor,
    gradient: tl.tensor,
    sums: tl.tensor,
    rows: int,
    stake: float,
    actions: tl.constexpr,
    outputs: tl.constexpr,
    columns: tl.constexpr,
    block: tl.constexpr,
) -> None:
    member, column = tl.program_id(1).to(tl.int64), tl.arange(0, columns)[None, :]
    own_row = tl.program_id(0) * block + tl.arange(0, block)[:, None]
    row, is_row = member * rows + own_row, own_row < rows
    is_legal = tl.load(legal + row * actions + column, is_row & (column < actions), 0) != 0
    choices = tl.sum(is_legal.to(tl.float32), 1, keep_dims=True)
    has_state = choices > 0

    values = tl.load(out + row * outputs + column, is_legal, 0)
    error = (values - tl.load(value + row * actions + column, is_legal, 0)) / stake
    share = 1 / tl.maximum(choices, 1)
    value_error = tl.sum(error, 1, keep_dims=True) * share
    advantage_error = tl.where(is_legal, error - value_error, 0)

    greedy = tl.argmax(tl.where(is_legal, values, -_HUGE), 1, keep_dims=True)
    won = tl.load(win + row * actions + tl.minimum(greedy, actions - 1), has_state, 0)
    win_column = tl.minimum(actions + greedy, outputs - 1)  # there may be only one
    logit = tl.load(out + row * outputs + win_column, has_state, 0)
    cross_entropy = tl.maximum(logit, 0) - logit * won + tl.log(1 + tl.exp(-tl.abs(logit)))

    own = term_weights + 3 * member
    of_values = tl.load(own) * advantage_error + tl.load(own + 1) * value_error * share
    of_values = tl.where(is_legal, 2 * of_values / stake, 0)
    of_logit = tl.where(has_state, tl.load(own + 2) * (tl.sigmoid(logit) - won), 0)
    of_out = tl.where(column == win_column, of_logit, of_values)
    tl.store(gradient + row * outputs + column, of_out, is_row & (column < outputs))

    sums += (member * tl.num_programs(0) + tl.program_id(0)) * _SUMS
    tl.store(sums, tl.sum(advantage_error * advantage_error))
    tl.store(sums + 1, tl.sum(value_error * value_error))
    tl.store(sums + 2, tl.sum(tl.where(has_state, cross_entropy, 0)))
    tl.store(sums + 3, tl.sum(has_state.to(tl.float32)))


def rollout_loss(
    out: Tensor, legal: Tensor, value: Tensor, win: Tensor, term_weights: Tensor, stake: float
) -> tuple[Tensor, Tensor]:
    """`RolloutLearner.loss`, summed over those rows of a `Batch` that have a state.

    It returns the gradient with respect to the network's outputs `out`, and for each member the
    sums of the three curves and the number of those rows. `term_weights` is `[member, 3]`.
    """
    *shape, rows, actions = legal.shape
    grid = triton.cdiv(rows, _LOSS_ROWS), torch.Size(shape).numel()
    gradient, sums = out.new_empty(out.shape), out.new_empty((*shape, grid[0], _SUMS.value))
    given = (each.contiguous() for each in (out, legal, value, win))
    numbers = rows, float(stake)
    launch(
        _rollout_loss,
        grid,
        *given,
        term_weights,
        gradient,
        sums,
        *numbers,
        **_loss_constants(actions, out),
    )
    return gradient, sums.sum(-2)


@triton.jit(
    do_not_specialize=["rows"],
    do_not_specialize_on_alignment=["legal", "action", "played", "advantage", "returns", "weight"],
)
def _ppo_loss(
    actor: tl.tensor,
    critic: tl.tensor,
    legal: tl.tensor,
    action: tl.tensor,
    played: tl.tensor,
    advantage: tl.tensor,
    returns: tl.tensor,
    weight: tl.tensor,
    settings: tl.tensor,
    of_actor: tl.tensor,
    of_critic: tl.tensor,
    value_loss: tl.tensor,
    entropy: tl.tensor,
    rows: int,
    stake: float,
    actions: tl.constexpr,
    outputs: tl.constexpr,
    columns: tl.constexpr,
    block: tl.constexpr,
) -> None:
    member, column = tl.program_id(1).to(tl.int64), tl.arange(0, columns)[None, :]
    row = member * rows + tl.minimum(tl.program_id(0) * block + tl.arange(0, block), rows - 1)
    row, clip = row[:, None], tl.load(settings + 2 * member)
    is_legal = tl.load(legal + row * actions + column, column < actions, 0) != 0
    place, factor = row * outputs + column, tl.load(weight + row) / stake

    logits = tl.load(actor + place, is_legal, -_HUGE) / stake
    logits -= tl.max(logits, 1, keep_dims=True)
    log_p = logits - tl.log(tl.sum(tl.exp(logits), 1, keep_dims=True))
    p, is_taken = tl.exp(log_p), tl.where(column == tl.load(action + row), 1.0, 0.0)
    own_entropy = -tl.sum(p * log_p, 1, keep_dims=True)
    ratio = tl.sum(p * is_taken, 1, keep_dims=True) / tl.load(played + row)
    gain = tl.load(advantage + row)
    is_clipped = tl.where(gain > 0, ratio > 1 + clip, ratio < 1 - clip)
    of_surrogate = tl.where(is_clipped, 0, ratio * gain) * (is_taken - p)
    of_logits = tl.load(settings + 2 * member + 1) * p * (log_p + own_entropy) - of_surrogate
    tl.store(of_actor + place, tl.where(is_legal, factor * of_logits, 0), column < outputs)
    tl.store(entropy + row, own_entropy)

    choices = tl.sum(is_legal.to(tl.float32), 1, keep_dims=True)
    value = tl.sum(tl.load(critic + place, is_legal, 0), 1, keep_dims=True) / choices
    error = (value - tl.load(returns + row)) / stake
    tl.store(of_critic + place, tl.where(is_legal, factor * error / choices, 0), column < outputs)
    tl.store(value_loss + row, error * error)


def ppo_loss(
    actor: Tensor, critic: Tensor, legal: Tensor, *given: Tensor, stake: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The weighted sum of `PPO.loss` without a magnet, for the outputs of an actor and a critic.

    It returns the gradients with respect to both, and each row's value loss and entropy. `given`
    is the rest of a `Minibatch`, the rows' weights, and each run's `clip` and `entropy`.
    """
    *shape, rows, actions = legal.shape
    grid = triton.cdiv(rows, _LOSS_ROWS), torch.Size(shape).numel()
    of_actor, of_critic = (actor.new_empty(actor.shape) for _ in range(2))
    results = of_actor, of_critic, actor.new_empty((*shape, rows)), actor.new_empty((*shape, rows))
    tensors = (each.contiguous() for each in (actor, critic, legal, *given))
    launch(
        _ppo_loss, grid, *tensors, *results, rows, float(stake), **_loss_constants(actions, actor)
    )
    return results


def _loss_constants(actions: int, out: Tensor) -> dict[str, int]:
    columns = triton.next_power_of_2(outputs := out.shape[-1])
    return {"actions": actions, "outputs": outputs, "columns": columns, "block": _LOSS_ROWS}


@triton.jit(do_not_specialize=["size", "stride"], do_not_specialize_on_alignment=["gradient"])
def _adam(
    weights: tl.tensor,
    gradient: tl.tensor,
    moments: tl.tensor,
    steps: tl.tensor,
    lr: tl.tensor,
    rates: tl.tensor,
    size: int,
    stride: int,
    epsilon: tl.constexpr,
    block: tl.constexpr,
) -> None:
    member, place = tl.program_id(1).to(tl.int64), tl.program_id(0) * block + tl.arange(0, block)
    is_weight, step = place < size, tl.load(steps + member).to(tl.float64)
    rate, square_rate = tl.load(rates + 2 * member), tl.load(rates + 2 * member + 1)
    moments += 2 * member * size + place
    weights += member * size + place

    new = tl.load(gradient + member * stride + place, is_weight)
    mean, square = tl.load(moments, is_weight), tl.load(moments + size, is_weight)
    mean += rate * (new - mean)
    square += square_rate * (new * new - square)
    tl.store(moments, mean, is_weight)
    tl.store(moments + size, square, is_weight)

    mean /= (1 - tl.exp(step * tl.log(1 - rate.to(tl.float64)))).to(tl.float32)
    square /= (1 - tl.exp(step * tl.log(1 - square_rate.to(tl.float64)))).to(tl.float32)
    change = tl.load(lr + member) * mean / (tl.sqrt(square) + epsilon)
    tl.store(weights, tl.load(weights, is_weight) - change, is_weight)


def adam_step(weights: Tensor, gradient: Tensor, *state: Tensor, epsilon: float) -> None:
    """The end of `Optimiser.apply_gradient`. `state` is the moments, steps, lr and rates."""
    *shape, size = weights.shape
    grid = triton.cdiv(size, _ADAM_WEIGHTS), torch.Size(shape).numel()
    rows = gradient if gradient.stride(-1) == 1 else gradient.contiguous()
    arguments = weights, rows, *state, size, rows.stride(0)
    launch(_adam, grid, *arguments, epsilon=epsilon, block=_ADAM_WEIGHTS)


@triton.jit(do_not_specialize=["rows", "table_size"])
def _tabulate(
    lookups: tl.tensor,
    observation: tl.tensor,
    legal: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    encoding: tl.tensor,
    tie_gaps: tl.tensor,
    least_priority: tl.tensor,
    rows: int,
    table_size: int,
    shape: tl.constexpr,
    actions: tl.constexpr,
    priority_unit: tl.constexpr,
    priorities: tl.constexpr,
    block: tl.constexpr,
) -> None:
    member, column = tl.program_id(1).to(tl.int64), tl.arange(0, OUTPUTS)[None, :]
    row = tl.minimum(tl.program_id(0).to(tl.int64) * block + tl.arange(0, block), rows - 1)
    out = outputs_of_block(observed(observation, row, shape), weights, encoding, shape, exact=True)
    is_legal = tl.load(legal + row[:, None] * actions + column, column < actions, 0) != 0
    is_number = out == out
    values = tl.where(is_legal, tl.clamp(tl.where(is_number, out, 0), -_HUGE, _HUGE), -2 * _HUGE)
    best, action = tl.max(values, 1, return_indices=True)
    second = tl.max(tl.where(column == action[:, None], -2 * _HUGE, values), 1)

    gap, least = (best - second) / tl.load(tie_gaps + member), tl.load(least_priority)
    closeness = 1 / (1 + (gap * gap) * (gap * gap))
    priority = (least + (priorities - 0.5 - least) * closeness).to(tl.int32)
    entry = action + priority_unit * tl.where(second >= -_HUGE, priority, 0)
    tl.store(lookups + member * table_size + tl.load(places + row), entry.to(tl.uint8))


def tabulate(
    lookups: Tensor,
    network: MLP,
    listing: Listing,
    tie_gaps: Tensor,
    least_priority: Tensor,
    priority_unit: int,
    priorities: int,
) -> None:
    """Write `GreedyTeam._pack_entries` of each member's outputs into its lookup.

    A lookup is graded, so it always has the precision of float32, as a checkpoint's policy has.
    """
    (views, places), priority = listing, (tie_gaps / network.stake, least_priority)
    entry = {"actions": network.actions, "priority_unit": priority_unit, "priorities": priorities}
    parameters = [*chain(*network.weights_and_biases())]
    packing = mlp_kernels.packing_of(network.encoding(), parameters)
    seen = (each.contiguous() for each in (views.observation, views.legal, places))
    tensors = lookups, *seen, mlp_kernels.pack(packing, parameters), packing.encoding, *priority
    constants = mlp_kernels.forward_constants(packing.shape) | entry
    grid = triton.cdiv(len(places), constants["block"]), len(lookups)
    launch(_tabulate, grid, *tensors, len(places), lookups.shape[1], **constants)
