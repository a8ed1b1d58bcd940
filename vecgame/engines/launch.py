"""Compiles a driver for CPU threads or CUDA, keeps it in Numba's disk cache, and launches it."""

from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

import numba
import torch
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from vecgame.core import Game, jitable
from vecgame.engines import cuda
from vecgame.engines.devices import with_arrays
from vecgame.engines.disk_cache import with_cache
from vecgame.engines.drivers import WORTH_A_THREAD, Decider, Driver
from vecgame.engines.sources import code_digest, file_digest, files_beside
from vecgame.engines.threads import share_out

# `_on_cpu` and `_on_cuda` are templates: `_specialise` copies one and fills in these globals. A
# closure would do the same, but Numba's disk cache can miss on closures.
body: Any = None
numba_cuda: Any = None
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
    worker = numba_cuda.grid(1)
    if worker < workers:
        s = numba_cuda.local.array(WORDS, numba.int64)
        body(worker, worker, count, workers, s, rules if RULES is None else RULES, arguments)


def _specialise(template: Any, label: str, **values: Any) -> FunctionType:
    """A copy of `template` with more globals. Its name keeps its cache file and symbols apart."""
    names = {**template.__globals__, **values}
    copy = FunctionType(template.__code__, names, closure=template.__closure__)
    copy.__qualname__ = f"{template.__name__}_{label}"
    return copy


@cache
def compiled(
    kernel: ModuleType, driver: Driver, decider: Decider | None, on_cuda: bool, rules: Any = None
) -> Any:
    """The Numba dispatcher that runs `driver` on `kernel`: for any rules, or for `rules` alone."""
    loop = driver(kernel, decider and decider(kernel))
    digest = code_digest(loop, _on_cpu, kernel.WORDS, rules, file_digest(files_beside(kernel)))
    label = f"{kernel.__name__}_{driver.__name__}_{digest}".replace(".", "_")
    inner = _specialise(loop, label)
    values = {"body": jitable(inner), "WORDS": kernel.WORDS, "RULES": rules}
    if on_cuda:
        return cuda.jit(_specialise(_on_cuda, label, numba_cuda=cuda.library(), **values))
    options = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True}
    function = _specialise(_on_cpu, label, **values)
    return with_cache(partial(numba.njit, function, error_model="numpy", **options))


def workers(device: torch.device, driver: Driver, count: int) -> int:
    """Into how many shares `count` items go: one a CUDA thread, or a few a CPU thread."""
    if device.type == "cuda":
        return min(count, cuda.resident_threads(device))
    threads, worth = torch.get_num_threads(), max(count // WORTH_A_THREAD.get(driver, 128), 1)
    return min(threads, worth) * min(max(worth // (8 * threads), 1), 16)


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
        arrays = with_arrays(arguments, Tensor.numpy)
        share_out(lambda worker: dispatcher(worker, threads, count, rules, arrays), threads)
    else:
        cuda.launch(dispatcher, device, threads, (count, rules), arguments)
