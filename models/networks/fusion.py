"""Decides where an update takes fused Triton kernels in the place of PyTorch's operations.

Triton comes with PyTorch's CUDA build on Linux. Its modules are imported only where they can run.
"""

import warnings
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any, TypeAlias

import torch
from torch import Tensor

from vecgame import progress
from vecgame.checks import first_line
from vecgame.models.networks.precision import chosen_precision

Encoding: TypeAlias = tuple[tuple[int, int | None, int], ...]
"""For each input: its field, the value at which it is 1 if it is one-hot, and the field's size."""

MOST_LAYERS, MOST_UNITS, MOST_OUTPUTS = 4, 128, 16  # of a network that the kernels take
_OLDEST_TRITON, _OLDEST_CARD = (3, 6), (8, 0)

_launched: set[Any] = set()


def is_on(tensor: Tensor) -> bool:
    """Whether work on this tensor is fused. Only an update repays the time of loading Triton."""
    is_updating = chosen_precision() is not None
    return is_updating and tensor.dtype == torch.float32 and has_triton(tensor.device)


@cache
def has_triton(device: torch.device) -> bool:
    if device.type != "cuda" or torch.version.hip or not find_spec("triton"):
        return False
    try:
        version = tuple(map(int, metadata.version("triton").split(".")[:2]))
        if version < _OLDEST_TRITON or torch.cuda.get_device_capability(device) < _OLDEST_CARD:
            return False
        with progress.compiling():  # the first time, this calls a C compiler
            import_module("triton.runtime").driver.active.get_current_target()
    except Exception as error:
        text = f"training without fused kernels, which is slower: Triton says {first_line(error)}"
        warnings.warn(text, stacklevel=1)
        return False
    return True


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Launch a kernel on the device of its first argument. The first launch compiles it."""
    with torch.cuda.device_of(arguments[0]):
        if (key := (kernel, *constants.values())) in _launched:
            kernel[grid](*arguments, **constants)
            return
        with progress.compiling():
            kernel[grid](*arguments, **constants)
        _launched.add(key)
