"""Compiles a driver for CPU threads or CUDA, keeps it in Numba's disk cache, and launches it."""

from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any, Protocol

import numba
import torch
from torch import Tensor

from vecgame.core import jitable
from vecgame.engines.devices import tensors_to_arrays
from vecgame.engines.drivers import WORTH_A_THREAD, Decider, Driver
from vecgame.engines.jit import cuda
from vecgame.engines.jit.disk_cache import with_cache
from vecgame.engines.jit.scratch import stack_array
from vecgame.engines.jit.sources import code_digest, file_digest, files_beside
from vecgame.engines.threads import parallel_for

# `_on_cpu` and `_on_cuda` are templates: `_specialise` copies one and fills in these globals. A
# closure would do the same, but Numba's disk cache can miss on closures.
body: Any = None
numba_cuda: Any = None
WORDS = 0
RULES: Any = None  # if set, they are compiled in and the argument is ignored


def _on_cpu(worker: int, workers: int, count: int, rules: Any, arguments: Any) -> None:
    first, stop = count * worker // workers, count * (worker + 1) // workers
    s = stack_array(WORDS, 0)
    body(worker, first, stop, 1, s, rules if RULES is None else RULES, arguments)


def _on_cuda(workers: int, count: int, rules: Any, arguments: Any) -> None:
    worker = numba_cuda.grid(1)
    if worker < workers:
        s = numba_cuda.local.array(WORDS, numba.int64)
        body(worker, worker, count, workers, s, rules if RULES is None else RULES, arguments)


def _specialise(template: Any, label: str, **values: Any) -> FunctionType:
    """Copy `template` with extra globals. A unique name gives it its own cache file and symbols."""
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
    """How many workers share `count` items: one for each CUDA thread, or a few per CPU thread."""
    if device.type == "cuda":
        return min(count, cuda.resident_threads(device))
    threads, worth = torch.get_num_threads(), max(count // WORTH_A_THREAD.get(driver, 128), 1)
    # A large job gets up to 64 workers a thread, which balances the load.
    return min(threads, worth) * min(max(worth // (8 * threads), 1), 64)


class Compilable(Protocol):
    """The parts of a game that a launch needs."""

    @property
    def kernel(self) -> Any: ...

    @property
    def constants(self) -> tuple[Any, ...]: ...


def _for_kernel(constant: Any, device: torch.device) -> Any:
    if not isinstance(constant, Tensor):
        return constant
    return constant.numpy() if device.type == "cpu" else cuda.lasting_copy(constant, device)


def run(
    game: Compilable,
    device: torch.device,
    driver: Driver,
    decider: Decider | None,
    count: int,
    arguments: tuple[Any, ...],
    fixed: bool = False,
) -> None:
    """Launch a driver that edits tensors in place. On CUDA it uses PyTorch's current stream.

    With `fixed`, the game's rules become compile-time constants. That kernel runs faster, but has
    to be compiled again for other rules.
    """
    if count == 0:
        return
    rules, on_cuda = game.constants, device.type == "cuda"
    if Tensor in map(type, rules):  # a table is too large to be compiled in
        rules, fixed = type(rules)(*(_for_kernel(each, device) for each in rules)), False
    dispatcher = compiled(game.kernel, driver, decider, on_cuda, rules if fixed else None)
    threads = workers(device, driver, count)
    if device.type == "cpu":
        arrays = tensors_to_arrays(arguments, Tensor.numpy)
        parallel_for(lambda worker: dispatcher(worker, threads, count, rules, arrays), threads)
    else:
        cuda.launch(dispatcher, device, threads, (count, rules), arguments)
