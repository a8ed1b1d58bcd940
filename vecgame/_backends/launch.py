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
from numba.extending import intrinsic
from torch import Tensor

from vecgame._backends.drivers import WORTH_A_THREAD, Decider, Driver
from vecgame._backends.threads import share_out
from vecgame.core import Game, jitable

_BLOCK = 128  # CUDA threads
_PACKAGE = Path(__file__).parents[1]

# `_on_cpu` and `_on_cuda` are templates: `_specialise` copies one and fills in these globals. A
# closure would do the same, but Numba's disk cache can miss on closures.
body: Any = None
cuda: Any = None
WORDS = 0
RULES: Any = None  # if set, they are compiled in and the argument is ignored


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


def _on_cpu(worker: int, workers: int, count: int, rules: Any, arguments: Any) -> None:
    first, stop = count * worker // workers, count * (worker + 1) // workers
    body(worker, first, stop, 1, _stack(WORDS), rules if RULES is None else RULES, arguments)


def _on_cuda(workers: int, count: int, rules: Any, arguments: Any) -> None:
    worker = cuda.grid(1)
    if worker < workers:
        s = cuda.local.array(WORDS, numba.int64)
        body(worker, worker, count, workers, s, rules if RULES is None else RULES, arguments)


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
def compiled(
    kernel: ModuleType, driver: Driver, decider: Decider | None, on_cuda: bool, rules: Any = None
) -> Any:
    """The Numba dispatcher that runs `driver` on `kernel`: for any rules, or for `rules` alone."""
    names = [part.__name__ for part in (kernel, driver, decider) if part is not None]
    digest = hashlib.sha256(f"{source_digest(kernel, decider)}{rules}".encode()).hexdigest()
    label = "_".join([*names, digest[:16]]).replace(".", "_")
    inner = _specialise(driver(kernel, decider and decider(kernel)), label)
    values = {"body": jitable(inner), "WORDS": kernel.WORDS, "RULES": rules}
    if on_cuda:
        from numba import cuda

        # Nothing is linked in, so link-time optimisation would only compile it all a second time.
        return cuda.jit(cache=True, lto=False)(_specialise(_on_cuda, label, cuda=cuda, **values))
    options = {"nogil": True, "cache": True, "_nrt": False, "no_cfunc_wrapper": True}
    return numba.njit(_specialise(_on_cpu, label, **values), error_model="numpy", **options)


def workers(device: torch.device, driver: Driver, count: int) -> int:
    """Into how many shares `count` items go: one a CUDA thread, or a few a CPU thread."""
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        return int(min(count, card.multi_processor_count * card.max_threads_per_multi_processor))
    threads, worth = torch.get_num_threads(), max(count // WORTH_A_THREAD.get(driver, 128), 1)
    return min(threads, worth) * min(max(worth // (8 * threads), 1), 16)


def _converted(arguments: tuple[Any, ...], convert: Callable[[Tensor], Any]) -> tuple[Any, ...]:
    return tuple(convert(value) if isinstance(value, Tensor) else value for value in arguments)


def run(
    game: Game,
    device: torch.device,
    driver: Driver,
    decider: Decider | None,
    count: int,
    arguments: tuple[Any, ...],
    fixed: bool = False,
) -> None:
    """Launch a driver on tensors in place. On CUDA it joins PyTorch's current stream.

    `fixed` compiles the game's rules in, which runs faster but serves no other rules.
    """
    if count == 0:
        return
    rules = game.constants
    dispatcher = compiled(
        game.kernel, driver, decider, device.type == "cuda", rules if fixed else None
    )
    threads = workers(device, driver, count)
    if device.type == "cpu":
        arrays = _converted(arguments, Tensor.numpy)
        share_out(lambda worker: dispatcher(worker, threads, count, rules, arrays), threads)
        return
    from numba import cuda

    with torch.cuda.device(device), cuda.gpus[device.index]:
        stream = torch.cuda.current_stream(device).cuda_stream
        arrays = _converted(arguments, lambda tensor: _view(**tensor.__cuda_array_interface__))
        launcher = _configured(dispatcher, -(-threads // _BLOCK), device, stream)
        launcher(threads, count, rules, arrays)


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
