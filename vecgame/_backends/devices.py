"""Which devices exist, and how much fits on them."""

from collections.abc import Callable
from importlib.util import find_spec

import psutil
import torch

from vecgame._checks import VecgameError


def find_device(name: str | torch.device) -> torch.device:
    """The device called `name`. `auto` is the first of CUDA, MPS and the CPU that exists."""
    present: dict[str, Callable[[], bool]]
    present = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available}
    if name == "auto":
        name = next((kind for kind, exists in present.items() if exists()), "cpu")
    kind, _, number = str(name).partition(":")
    if kind == "cpu" and not number:
        return torch.device("cpu")
    if kind not in present or (number and not number.isdecimal()):
        raise VecgameError(f"device must be auto, cpu, cuda, cuda:N or mps, not '{name}'")
    if not present[kind]():
        raise VecgameError(
            f"device={name} is not available: PyTorch {torch.__version__} finds no {kind.upper()} "
            "device here. Use device=cpu."
        )
    if kind == "mps":
        return torch.device("mps")
    index = int(number) if number else torch.cuda.current_device()
    if index >= torch.cuda.device_count():
        raise VecgameError(f"device={name} is not available: found {torch.cuda.device_count()}")
    return torch.device("cuda", index)


def missing_for_kernels(device: torch.device) -> str | None:
    """What has to be installed before a kernel can run on `device`, if anything."""
    if device.type != "cuda":
        return None
    if torch.version.hip:
        return "kernels need an NVIDIA GPU, and this PyTorch is built for ROCm"
    if find_spec("numba_cuda"):  # `numba.cuda` exists without it, but is too old
        return None
    major = (torch.version.cuda or "13").partition(".")[0]
    return f'numba-cuda is not installed: pip install "numba-cuda[cu{major}]"'


def synchronize(device: torch.device) -> None:
    """Wait until the device has finished its work."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def require_memory(device: torch.device, size: float, cause: str) -> None:
    """Refuse `size` bytes that the device does not have, before anything is allocated."""
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    else:
        memory = psutil.virtual_memory().total
    if size > memory:
        raise VecgameError(
            f"{cause} needs about {size / 1e9:,.0f} GB, but {device} has {memory / 1e9:,.0f} GB"
        )
