"""Compiles a driver for CPU threads or CUDA, keeps it in Numba's disk cache, and launches it."""

import hashlib
import inspect
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import torch
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from torch import Tensor

from vecgame._backends.drivers import Decider, Driver
from vecgame.core import Game

_BLOCK = 128  # CUDA threads
_PACKAGE = Path(__file__).parents[1]

# The three functions below are templates: `_specialise` copies one and fills in these globals.
# A closure would do the same, but Numba's disk cache can miss on closures.
body: Any = None
work: Any = None
cuda: Any = None
WORDS = 0


@intrinsic  # type: ignore[untyped-decorator]
def _stack(_: Any, words: Any) -> Any:
    """An int64 array of constant length `words` on the stack, like `cuda.local.array`."""
    kind = numba.int64[::1]

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        length = words.literal_value
        memory = cgutils.alloca_once(builder, cgutils.ir.ArrayType(cgutils.intp_t, length))
        array = context.make_array(kind)(context, builder)
        data = cgutils.gep_inbounds(builder, memory, 0, 0)
        shape, strides = [cgutils.intp_t(length)], [cgutils.intp_t(8)]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None
        )
        return array._getvalue()

    return (kind(words), generate) if isinstance(words, numba.types.IntegerLiteral) else None


def _thread(worker: int, workers: int, count: int, rules: Any, arguments: Any) -> None:
    first, stop = count * worker // workers, count * (worker + 1) // workers
    body(worker, first, stop, 1, _stack(WORDS), rules, arguments)


def _on_cpu(workers: int, count: int, rules: Any, arguments: Any) -> None:
    if workers == 1:  # stays clear of OpenMP, which does not survive a fork
        work(numba.int64(0), workers, count, rules, arguments)
    else:
        for worker in numba.prange(workers):
            work(numba.int64(worker), workers, count, rules, arguments)


def _on_cuda(workers: int, count: int, rules: Any, arguments: Any) -> None:
    worker = cuda.grid(1)
    if worker < workers:
        body(worker, worker, count, workers, cuda.local.array(WORDS, numba.int64), rules, arguments)


def _specialise(template: Any, label: str, **values: Any) -> FunctionType:
    """A copy of `template` with more globals. Its name keeps its cache file and symbols apart."""
    names = {**template.__globals__, **values}
    copy = FunctionType(template.__code__, names, closure=template.__closure__)
    copy.__qualname__ = f"{template.__name__}_{label}"
    return copy


def source_digest(*parts: Any) -> str:
    """A hash of the shared source and of the folders that `parts` come from.

    Numba's cache sees only edits to the file of the outermost function, so this goes in the name.
    """
    folders = {_PACKAGE, _PACKAGE / "_backends", _PACKAGE / "games"}
    folders |= {Path(inspect.getfile(part)).parent for part in parts if part is not None}
    sources = sorted(file.read_bytes() for folder in folders for file in folder.glob("*.py"))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


@cache
def compiled(kernel: ModuleType, driver: Driver, decider: Decider | None, on_cuda: bool) -> Any:
    """The Numba dispatcher that runs `driver` on `kernel`."""
    names = [part.__name__ for part in (kernel, driver, decider) if part is not None]
    label = "_".join([*names, source_digest(kernel, decider)]).replace(".", "_")
    inner = _specialise(driver(kernel, decider and decider(kernel)), label)
    values = {"body": register_jitable(forceinline=True)(inner), "WORDS": kernel.WORDS}
    if on_cuda:
        from numba import cuda

        # Nothing is linked in, so link-time optimisation would only compile it all a second time.
        return cuda.jit(cache=True, lto=False)(_specialise(_on_cuda, label, cuda=cuda, **values))
    thread = numba.njit(_specialise(_thread, label, **values), _nrt=False, error_model="numpy")
    return numba.njit(_specialise(_on_cpu, label, work=thread), parallel=True, cache=True)


def workers(device: torch.device, count: int) -> int:
    """How many threads share `count` items. On the CPU, `torch.set_num_threads` decides."""
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        return int(min(count, card.multi_processor_count * card.max_threads_per_multi_processor))
    return int(max(1, min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS, count // 128)))


def _converted(arguments: tuple[Any, ...], convert: Callable[[Tensor], Any]) -> tuple[Any, ...]:
    return tuple(convert(value) if isinstance(value, Tensor) else value for value in arguments)


def run(
    game: Game,
    device: torch.device,
    driver: Driver,
    decider: Decider | None,
    count: int,
    arguments: tuple[Any, ...],
) -> None:
    """Launch a driver on tensors in place. On CUDA it joins PyTorch's current stream."""
    if count == 0:
        return
    dispatcher = compiled(game.kernel, driver, decider, device.type == "cuda")
    threads = workers(device, count)
    if device.type == "cpu":
        wanted = torch.get_num_threads()
        dispatcher(threads, count, game.constants, _converted(arguments, Tensor.numpy))
        if torch.get_num_threads() != wanted:  # Numba and PyTorch may share one OpenMP runtime
            torch.set_num_threads(wanted)
        return
    from numba import cuda

    with torch.cuda.device(device), cuda.gpus[device.index]:
        stream = torch.cuda.current_stream(device).cuda_stream
        arrays = _converted(arguments, lambda tensor: _view(**tensor.__cuda_array_interface__))
        launcher = _configured(dispatcher, -(-threads // _BLOCK), device, stream)
        launcher(threads, count, game.constants, arrays)


@lru_cache(maxsize=1024)
def _view(**interface: Any) -> Any:
    """Device memory as Numba sees it. A view owns nothing, and PyTorch reuses its addresses."""
    from numba import cuda

    return cuda.from_cuda_array_interface(interface, sync=False)


@lru_cache(maxsize=256)
def _configured(dispatcher: Any, blocks: int, device: torch.device, stream: int) -> Any:
    """`dispatcher` on a grid and a stream. Numba's own cache misses on every wrapped stream."""
    from numba import cuda

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*low occupancy")  # a small batch is the caller's choice
        return dispatcher[blocks, _BLOCK, cuda.external_stream(stream)]
