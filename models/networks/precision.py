"""The precision of the networks' matrix products in training.

It applies only inside a network and its gradient, so games, losses and solvers are not affected.
The weights stay in float32, and a policy outside an update is computed in float32.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, Literal, ParamSpec, TypeAlias, TypeVar

import torch
from torch import Tensor, nn

Precision: TypeAlias = Literal["fp32", "tf32", "bf16"]
_Network = TypeVar("_Network", bound=nn.Module)
_Arguments = ParamSpec("_Arguments")

_current: Precision | None = None  # for the whole process, since an update uses several threads


def chosen_precision() -> Precision | None:
    """That of the update that is being made, or None outside one."""
    return _current


@contextmanager
def training_in(precision: Precision) -> Iterator[None]:
    """Make an update in this precision."""
    global _current
    before, _current = _current, precision
    try:
        yield
    finally:
        _current = before


@contextmanager
def tf32_if_chosen() -> Iterator[None]:
    """Let an NVIDIA GPU round the factors of its products to TensorFloat-32."""
    if _current != "tf32":
        yield
        return
    # PyTorch 2.9 renamed this switch, and refuses the old name once a program has used the new.
    matmul = torch.backends.cuda.matmul
    is_new = hasattr(matmul, "fp32_precision")
    switch, on = ("fp32_precision", "tf32") if is_new else ("allow_tf32", True)
    before = getattr(matmul, switch)
    setattr(matmul, switch, on)
    try:
        yield
    finally:
        setattr(matmul, switch, before)


def in_chosen_precision(
    forward: Callable[Concatenate[_Network, _Arguments], Tensor],
) -> Callable[Concatenate[_Network, _Arguments], Tensor]:
    """Decorate a forward pass, whose first argument is the network. It still returns float32."""

    @wraps(forward)
    def call(network: _Network, /, *given: _Arguments.args, **named: _Arguments.kwargs) -> Tensor:
        if _current in (None, "fp32"):
            return forward(network, *given, **named)
        device = next(network.parameters()).device.type
        # A CUDA graph cannot use autocast's cache of converted weights.
        bf16 = torch.autocast(device, torch.bfloat16, _current == "bf16", cache_enabled=False)
        with bf16, tf32_if_chosen():
            return forward(network, *given, **named).float()

    return call
