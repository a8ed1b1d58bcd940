"""Saves what a user's learner keeps beside the modules that it has named.

That may be a tensor, a target network, or an optimiser or a scheduler of `torch.optim`. Without
them, a resumed run would silently go on from their first values.
"""

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

_OUTLINE, _TENSOR = "outline", "$tensor"


def holds_state(value: Any) -> bool:
    """Whether `value` is a tensor, or has a `state_dict` as modules and optimisers do."""
    return isinstance(value, Tensor) or hasattr(value, "load_state_dict")


def unnamed_attributes(learner: object, named: nn.Module) -> dict[str, Any]:
    """The attributes of `learner` that hold state and are no part of `named`."""
    known = {*map(id, (*named.modules(), *named.parameters(), *named.buffers()))}
    return {k: v for k, v in vars(learner).items() if holds_state(v) and id(v) not in known}


def pack(attributes: Mapping[str, Any]) -> Tensor:
    """Their state as the bytes of a safetensors file, in which JSON holds all but the tensors."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        name = str(len(tensors))
        tensors[name] = tensor.detach().to("cpu", copy=True).contiguous()
        return {_TENSOR: name}

    states = {k: v if isinstance(v, Tensor) else v.state_dict() for k, v in attributes.items()}
    outline = _as_tensor(json.dumps(states, default=set_aside).encode())
    return _as_tensor(safetensors.torch.save(tensors | {_OUTLINE: outline}))


@torch.no_grad()
def unpack(packed: Tensor, learner: object, device: torch.device) -> None:
    """Give the learner's attributes the state that `pack` has saved."""
    tensors = safetensors.torch.load(packed.cpu().numpy().tobytes())

    def restored(node: dict[str, Any]) -> Any:
        if _TENSOR in node:
            return tensors[node[_TENSOR]]
        # An optimiser numbers its parameters, and JSON has turned those keys into text.
        return {int(key) if key.isdecimal() else key: value for key, value in node.items()}

    states = json.loads(tensors[_OUTLINE].numpy().tobytes(), object_hook=restored)
    for name, state in states.items():
        present = getattr(learner, name, None)
        if not isinstance(state, Tensor):
            getattr(learner, name).load_state_dict(state)
        elif isinstance(present, Tensor) and present.shape == state.shape:
            present.copy_(state)
        else:  # an update has made it, or has changed its size
            setattr(learner, name, state.to(device))


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
