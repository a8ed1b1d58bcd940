"""Everything that uses numba-cuda: its requirements, compiling, and launching on a stream."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from vecgame.engines.devices import tensors_to_arrays
from vecgame.engines.jit.disk_cache import with_cache

BLOCK = 128  # threads

# What the `cuda` extras of pyproject.toml ask for.
_NUMBA_CUDA = "numba-cuda[cu{major}]>=0.30,<0.31"
_NUMBA = "numba<0.69"
_FIRST_UNFIT_NUMPY = "2.5"


def missing(device: torch.device) -> str | None:
    """Why no kernel can run on `device` and what to install, or None if nothing is missing."""
    if device.type != "cuda":
        return None
    if torch.version.hip:
        return "kernels need an NVIDIA GPU, and this PyTorch is built for ROCm"
    if not find_spec("numba_cuda"):  # `numba.cuda` exists without it, but is too old
        cause = "numba-cuda is not installed"
    elif np.lib.NumpyVersion(np.__version__) >= f"{_FIRST_UNFIT_NUMPY}.0.dev0":
        cause = f"numba-cuda does not work with NumPy {np.__version__}"
    else:
        return None
    numba_cuda = _NUMBA_CUDA.format(major=(torch.version.cuda or "13").partition(".")[0])
    # Naming the installed PyTorch makes pip choose the CUDA libraries that it was built for.
    this_torch = f"torch=={torch.__version__.partition('+')[0]}"
    wanted = numba_cuda, _NUMBA, f"numpy<{_FIRST_UNFIT_NUMPY}", this_torch
    return f"{cause}; run pip install " + " ".join(f'"{each}"' for each in wanted)


def library() -> Any:
    """Import `numba.cuda`, which is slow to load and is needed only on a GPU."""
    return import_module("numba.cuda")


@cache
def prepare(device: torch.device) -> None:
    """Import numba-cuda, while another thread starts CUDA and cuBLAS. Each takes about a second.

    A fault is left for the start-up check to find and to report.
    """
    ones = partial(torch.ones, (8, 8), device=device)
    with suppress(Exception), ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: ones() @ ones())
        library()


def jit(function: Callable[..., None]) -> Any:
    """Compile `function` lazily as a CUDA kernel, with Numba's disk cache."""
    # Nothing is linked in, so link-time optimisation would only compile it all a second time.
    return with_cache(lambda cache: library().jit(cache=cache, lto=False)(function))


def resident_threads(device: torch.device) -> int:
    """How many threads the GPU can hold at once."""
    card = torch.cuda.get_device_properties(device)
    return int(card.multi_processor_count * card.max_threads_per_multi_processor)


def launch(
    kernel: Any,
    device: torch.device,
    threads: int,
    scalars: tuple[Any, ...],
    arguments: tuple[Any, ...],
) -> None:
    """Call `kernel(threads, *scalars, arguments)` on PyTorch's current stream."""
    with torch.cuda.device(device), library().gpus[device.index]:
        stream = torch.cuda.current_stream(device).cuda_stream
        arrays = tensors_to_arrays(arguments, lambda each: _view(**each.__cuda_array_interface__))
        _configured(kernel, math.ceil(threads / BLOCK), device, stream)(threads, *scalars, arrays)


@cache
def lasting_copy(table: torch.Tensor, device: torch.device) -> Any:
    """A Numba array on `device` that is never freed, since a CUDA graph may read it."""
    with torch.cuda.device(device), library().gpus[device.index]:
        return library().as_cuda_array(table.to(device), sync=False)


@lru_cache(maxsize=1024)
def _view(**interface: Any) -> Any:
    """Wrap device memory for Numba. Caching pays because PyTorch reuses its addresses."""
    return library().from_cuda_array_interface(interface, sync=False)


@lru_cache(maxsize=256)
def _configured(kernel: Any, blocks: int, device: torch.device, stream: int) -> Any:
    """Bind `kernel` to a grid and a stream. Numba's own cache misses on external streams."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*low occupancy")  # a small batch is the caller's choice
        return kernel[blocks, BLOCK, library().external_stream(stream)]
