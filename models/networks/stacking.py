"""Moves the tensors of several members into one, whose first axis is the member.

Each member keeps its own tensors, which become views of its row. So a member is saved, loaded and
asked as if it were alone, while one operation updates them all.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """The parameters that an optimiser changes."""
    return [weights for weights in network.parameters() if weights.requires_grad]


def flatten_parameters(network: nn.Module) -> Tensor:
    """Move the trainable weights into one vector, of which they remain views."""
    return stack_parameters([network])[0]


def stack_parameters(networks: Sequence[nn.Module]) -> Tensor:
    """Move the trainable weights of networks of one shape into `[member, weight]`."""
    members = [*map(trainable, networks)]
    if not members[0]:
        raise VecgameError(f"{type(networks[0]).__name__} has no weights to train")
    stack = torch.stack([torch.cat([p.detach().flatten() for p in own]) for own in members])
    for own, row in zip(members, stack, strict=True):
        for p, part in zip(own, row.split([p.numel() for p in own]), strict=True):
            p.data = part.view_as(p)
    return stack


def stack_tensors(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Move tensors of one shape into one, which has the members along `dim`."""
    stack = torch.stack([*tensors], dim)
    for tensor, own in zip(tensors, stack.unbind(dim), strict=True):
        tensor.data = own
    return stack


def flat_rows(rows: Tensor, length: int) -> Tensor:
    """Row numbers `[row]` or `[member, row]` as indices into all members' `length` rows."""
    if rows.dim() > 1 and len(rows) > 1:
        rows = rows + length * torch.arange(len(rows), device=rows.device)[:, None]
    return rows.flatten()


def take_rows(tensor: Tensor, rows: Tensor) -> Tensor:
    """`tensor[rows]`, or in a stack that for each member."""
    axis = rows.dim() - 1
    taken = tensor.flatten(0, axis).index_select(0, flat_rows(rows, tensor.shape[axis]))
    return taken.view(*rows.shape, *taken.shape[1:])


def column(settings: Iterable[float], device: torch.device) -> Tensor:
    """One setting of each member, as `[member, 1]`."""
    return torch.tensor([*settings], dtype=torch.float32, device=device)[:, None]
