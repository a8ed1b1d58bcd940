"""Captures one call of a function as a CUDA graph. `replay` decides when that is safe."""

import gc
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

Result = TypeVar("Result")

# One function of PyTorch's allocator, by its present name and by that of PyTorch 2.6.
_END_ALLOCATING = "_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"


def has_graphs(device: torch.device) -> bool:
    """Whether work on `device` can be captured."""
    return device.type == "cuda"


def tensors_in(value: Any) -> Iterator[Tensor]:
    """The tensors in nested tuples, lists, dictionaries and dataclasses."""
    if isinstance(value, Tensor):
        yield value
    elif is_dataclass(value):
        yield from _tensor_fields(value).values()
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def _tensor_fields(value: Any) -> dict[str, Tensor]:
    """Those of a dataclass. A graph freezes its other fields."""
    values = {field.name: getattr(value, field.name) for field in fields(value)}
    return {name: each for name, each in values.items() if isinstance(each, Tensor)}


def _with_tensors(value: Any, tensors: Iterator[Tensor]) -> Any:
    """Rebuild the nested `value`, replacing each of its tensors by the next of `tensors`."""
    if isinstance(value, Tensor):
        return next(tensors) if value.dim() else next(tensors).view(())
    if is_dataclass(value):
        return replace(cast(Any, value), **_with_tensors(_tensor_fields(value), tensors))
    if isinstance(value, Mapping):
        return {key: _with_tensors(item, tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        make = getattr(value, "_make", type(value))  # a named tuple is built by `_make`
        return make([_with_tensors(item, tensors) for item in value])
    if value is not None:
        raise TypeError(f"it returns a {type(value).__name__}, and a graph can return only tensors")
    return None


def as_bytes(tensor: Tensor) -> Tensor:
    """View `tensor` as uint8. Its shape stays the same, except that the last axis grows."""
    *rows, length = tensor.shape or (1,)
    flat = tensor.detach().contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).view(*rows, length * tensor.element_size())


@contextmanager
def detect_syncs() -> Iterator[Callable[[], bool]]:
    """Yield a function that tells whether the `with` block has synchronised the GPU."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lambda: any("called a synchronizing" in str(each.message) for each in seen)
        finally:
            torch.cuda.set_sync_debug_mode(mode)


class Pool(NamedTuple):
    """The memory of graphs. PyTorch reuses it only for captures on the same stream."""

    handle: Any
    stream: torch.cuda.Stream


def _new_pool(device: torch.device) -> Pool:
    return Pool(torch.cuda.graph_pool_handle(), torch.cuda.Stream(device))


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, device: torch.device, pool: Pool) -> Iterator[None]:
    """Like `torch.cuda.graph`, but it restores the stream after a failure too."""
    torch.cuda.empty_cache()  # a capture can neither use nor free PyTorch's cached memory
    collects = gc.isenabled()
    gc.disable()  # freeing another graph in the middle of a capture would spoil it
    try:
        with torch.cuda.device(device), torch.cuda.stream(pool.stream):
            # The random generator's state must not become an inference tensor.
            with torch.inference_mode(False):
                graph.capture_begin(pool.handle, capture_error_mode="thread_local")
            try:
                yield
            finally:
                with warnings.catch_warnings(action="ignore"):  # an empty graph would warn
                    graph.capture_end()
    finally:
        if collects:
            gc.enable()


def _recover(device: torch.device, pool: Pool) -> None:
    """Reset the allocator and the generator, which a failed capture leaves in capture mode."""
    name = next(name for name in _END_ALLOCATING if hasattr(torch._C, name))
    with suppress(RuntimeError):  # the capture has got far enough to do this itself
        getattr(torch._C, name)(device.index, pool.handle)
    with _capturing(torch.cuda.CUDAGraph(), device, _new_pool(device)):
        torch.zeros(1, device=device)


class CapturedGraph(Generic[Result]):
    """A call of `function` that is captured but not yet run. Replays can have other arguments.

    Graphs that never run at the same time can share a `pool`, since a replay copies its result out.
    """

    def __init__(
        self,
        function: Callable[..., Result],
        arguments: Sequence[Any],
        device: torch.device,
        pool: Pool | None = None,
    ) -> None:
        with torch.inference_mode(False):
            self._arguments = [argument.detach().clone() for argument in tensors_in(arguments)]
        self._graph, self.pool = torch.cuda.CUDAGraph(), pool or _new_pool(device)
        try:
            with _capturing(self._graph, device, self.pool):
                result = function(*_with_tensors(arguments, iter(self._arguments)))
                self._bytes = [as_bytes(tensor) for tensor in tensors_in(result)]
        except Exception:
            _recover(device, self.pool)
            raise
        self._dtypes = [tensor.dtype for tensor in tensors_in(result)]
        self._result = _with_tensors(result, (tensor.detach() for tensor in tensors_in(result)))
        # A plain tuple of tensors with axes is the fastest kind of result to rebuild.
        self._is_flat = type(result) is tuple and all(getattr(t, "ndim", 0) for t in self._result)

    def replay(self, arguments: Sequence[Any]) -> Result:
        """Run the graph and return a copy of its result, which the next replay overwrites."""
        for recorded, argument in zip(self._arguments, tensors_in(arguments), strict=True):
            recorded.copy_(argument.detach())
        self._graph.replay()
        # Tensors of one type are copied in a single launch, and each gets memory of its own.
        copies = torch._foreach_add(self._bytes, 0) if self._bytes else []
        typed = map(Tensor.view, copies, self._dtypes)
        return cast(Result, tuple(typed) if self._is_flat else _with_tensors(self._result, typed))
