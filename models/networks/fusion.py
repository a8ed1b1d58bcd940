"""Decides where an update takes fused Triton kernels in the place of PyTorch's operations.

Triton comes with PyTorch's CUDA build on Linux. Its modules are imported only where they can run.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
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

# Triton 3.6 to 3.8 miscompile chains of products for the tensor-core instructions of Hopper and
# Blackwell (triton-lang/triton 10486 and 10821). These switches make it use those of Ampere.
_AMPERE_INSTRUCTIONS = "DISABLE_MMA_V3", "DISABLE_MMA_V5"

_launched: set[Any] = set()
_refused: set[torch.device] = set()


def is_on(tensor: Tensor) -> bool:
    """Whether work on this tensor is fused. Only an update repays the time of loading Triton."""
    may_be = chosen_precision() is not None and tensor.device not in _refused
    return may_be and tensor.dtype == torch.float32 and has_triton(tensor.device)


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
        refuse(device, first_line(error))
        return False
    return True


def refuse(device: torch.device, cause: str) -> None:
    """Leave all further work on this device to PyTorch."""
    _refused.add(device)
    warnings.warn(f"training without Triton's kernels, which is slower: {cause}", stacklevel=1)


@contextmanager
def _ampere_instructions() -> Iterator[None]:
    """Triton reads those switches from the environment. Other kernels should not see them."""
    added = [name for name in _AMPERE_INSTRUCTIONS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Launch a kernel on the device of its first argument. The first launch compiles it."""
    key = kernel, *constants.values()
    timed = nullcontext() if key in _launched else progress.compiling()
    with torch.cuda.device_of(arguments[0]), _ampere_instructions(), timed:
        kernel[grid](*arguments, **constants)
    _launched.add(key)
