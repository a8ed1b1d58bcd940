"""Networks of one shape that are called as one, and the tensor operations that go with them."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line
from vecgame.engines import View


class Ensemble(nn.Module):
    """Its weights, inputs and outputs have a first axis, with an entry for each member.

    `template` is a network whose tensors have that axis. Both have the same names in `state_dict`.
    """

    template: nn.Module

    def __init__(self, template: nn.Module, size: int) -> None:
        super().__init__()
        shared = "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"
        vars(self).update({name: vars(template)[name] for name in shared}, template=template)
        self.size, self.training = size, template.training
        self.vmap_fault = ""  # why its members have to be called in turn

    @classmethod
    def of(cls, networks: Sequence[nn.Module]) -> "Ensemble":
        """With copies of these networks' weights."""
        states = [network.state_dict() for network in networks]
        stacked = {name: torch.stack([state[name] for state in states]) for name in states[0]}
        return cls(_with_tensors(networks[0], stacked), len(networks))

    def select(self, members: int | slice) -> nn.Module:
        """One member as an ordinary network, or some as an ensemble. It shares their memory."""
        self.template.training = self.training
        chosen = _with_tensors(self.template, {k: t[members] for k, t in self.state_dict().items()})
        if isinstance(members, int):
            return chosen
        return Ensemble(chosen, len(range(self.size)[members]))

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        self.template.training, saved = self.training, self.state_dict().keys()
        named = *self.named_parameters(), *self.named_buffers()
        tensors = {name: tensor for name, tensor in named if name in saved}
        if self.size > 1 and not self.vmap_fault:
            try:
                with warnings.catch_warnings():  # PyTorch's, for an operator that it loops over
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    call = torch.vmap(self._call_member, randomness="different")
                    return torch.as_tensor(call(tensors, observation, legal))
            except RuntimeError as error:
                if isinstance(error, torch.OutOfMemoryError):
                    raise
                self.vmap_fault = first_line(error)
        members = (
            dict(zip(tensors, own, strict=True)) for own in zip(*tensors.values(), strict=True)
        )
        return torch.stack([*map(self._call_member, members, observation, legal)])

    def _call_member(self, tensors: dict[str, Tensor], observation: Tensor, legal: Tensor) -> Any:
        return torch.func.functional_call(self.template, tensors, (observation, legal))


def _with_tensors(network: nn.Module, state: Mapping[str, Tensor]) -> nn.Module:
    """A copy of `network` that holds these tensors themselves in the place of its `state_dict`."""
    copies: dict[int, Any] = {id(buffer): buffer for buffer in network.buffers()}
    for name, old in network.state_dict(keep_vars=True).items():
        is_parameter = isinstance(old, nn.Parameter)
        copies[id(old)] = (
            nn.Parameter(state[name], old.requires_grad) if is_parameter else state[name]
        )
    return copy.deepcopy(network, copies)


def template_of(network: nn.Module) -> nn.Module:
    """The network itself, or an ensemble's template."""
    return network.template if isinstance(network, Ensemble) else network


def ensemble_shape(network: nn.Module) -> tuple[int, ...]:
    """The axis that stands before the weights' own: an ensemble's, or none."""
    return next(((part.size,) for part in network.modules() if isinstance(part, Ensemble)), ())


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """The parameters that an optimiser changes."""
    return [weights for weights in network.parameters() if weights.requires_grad]


def flatten_parameters(network: nn.Module) -> Tensor:
    """Move the trainable weights into one tensor `[..., weight]`, of which they remain views."""
    if not (parameters := trainable(network)):
        raise VecgameError(f"{type(template_of(network)).__name__} has no weights to train")
    parts = [each.detach().reshape(*ensemble_shape(network), -1) for each in parameters]
    flat = torch.cat(parts, -1)
    for each, part in zip(parameters, flat.split([p.shape[-1] for p in parts], -1), strict=True):
        each.data = part.view_as(each)
    return flat


def flat_rows(rows: Tensor, length: int) -> Tensor:
    """Row numbers `[row]` or `[member, row]` as indices into all members' `length` rows."""
    if rows.dim() > 1 and len(rows) > 1:
        rows = rows + length * torch.arange(len(rows), device=rows.device)[:, None]
    return rows.flatten()


def take_rows(tensor: Tensor, rows: Tensor) -> Tensor:
    """`tensor[rows]`, or that for each member if `rows` has their axis."""
    axis = rows.dim() - 1
    taken = tensor.flatten(0, axis).index_select(0, flat_rows(rows, tensor.shape[axis]))
    return taken.view(*rows.shape, *taken.shape[1:])


def ask_owners(ask: Callable[[View], Tensor], view: View, owner: Tensor, members: int) -> Tensor:
    """Have member `owner[row]` answer each row, by one call of `ask` with an axis of members.

    A member with fewer rows than another is also asked about the first. This reads from the device.
    """
    order, counts = owner.argsort(stable=True), owner.bincount(minlength=members)
    rows, slots = torch.arange(len(owner), device=owner.device), torch.empty_like(owner)
    slots[order] = rows - (counts.cumsum(0) - counts)[owner[order]]
    padded = owner.new_zeros((members, int(counts.max())))
    padded[owner, slots] = rows
    return ask(View(view.observation[padded], view.legal[padded], game=view.game))[owner, slots]
