"""Replays steps from CUDA graphs, which saves the cost of launching each of their operations.

A replay repeats the captured operations on the same memory. A step that depends on anything else
would silently go wrong, so each is watched before its capture, and its first replays are compared
with eager calls.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import is_dataclass
from typing import Any, Generic, TypeAlias
from weakref import WeakSet

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line
from vecgame.engines.devices import find_device
from vecgame.engines.graphs import capture
from vecgame.engines.graphs.capture import CapturedGraph, Result, as_bytes, tensors_in

_Shapes: TypeAlias = tuple[tuple[torch.Size, torch.dtype], ...]

# Warm-up: the first call may compile and fill caches, the next is watched, and three are compared.
_WATCHED_CALL, _WARM_UP_CALLS = 2, 5


class Graphs:
    """Turns steps on `device` into CUDA graphs. On other devices they stay eager calls.

    If any step cannot be replayed exactly, there is one warning, `enabled` becomes false, and all
    steps run eagerly from then on.
    """

    def __init__(self, device: str | torch.device, enabled: bool = True) -> None:
        self.device = find_device(device) if isinstance(device, str) else device
        self.enabled = enabled and capture.has_graphs(self.device)
        self.epoch = 0  # only the graphs that were captured in the present one are replayed

    def forget(self) -> None:
        """Have every step captured anew, since a Python value that they froze has changed."""
        self.epoch += 1

    def wrap(
        self, step: Callable[..., Result], changes: Iterable[Any] = (), recheck: bool = True
    ) -> "GraphedStep[Result]":
        """Return a function that does the same as `step`, by replaying a graph.

        `step` takes tensors or `Decisions`. It returns nothing, one of those, or a tuple or
        dictionary of them.
        `changes` lists all the tensors, modules and optimisers that it edits in place. With
        `recheck`, calls 8, 16, 32 and so on are also compared with eager calls, which synchronises.
        """
        holders = [changes] if _holds_tensors(changes) else list(changes)
        for holder in holders:
            if not _holds_tensors(holder):
                raise VecgameError(
                    f"`changes` takes tensors, modules and optimisers, not {type(holder).__name__}"
                )
        return GraphedStep(self, step, holders, recheck)

    def capture(
        self, function: Callable[..., Result], arguments: Sequence[Any]
    ) -> CapturedGraph[Result]:
        """Capture one call, in a pool of memory of its own."""
        return CapturedGraph(function, arguments, self.device)


class SerialGraphs(Graphs):
    """For steps that run one after the other. They share their memory, so the largest sets it."""

    def __init__(self, device: torch.device, enabled: bool = True) -> None:
        super().__init__(device, enabled)
        self._captured: WeakSet[CapturedGraph[Any]] = WeakSet()  # a pool ends with its last graph

    def capture(
        self, function: Callable[..., Result], arguments: Sequence[Any]
    ) -> CapturedGraph[Result]:
        other = next(iter(self._captured), None)
        graph = CapturedGraph(function, arguments, self.device, other.pool if other else None)
        self._captured.add(graph)
        return graph

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_captured": WeakSet()}


class GraphedStep(Generic[Result]):
    """A function that `Graphs.wrap` has wrapped. It has a graph for each shape of its arguments."""

    def __init__(
        self, graphs: Graphs, function: Callable[..., Result], holders: list[Any], recheck: bool
    ) -> None:
        self._graphs, self._function, self._holders = graphs, function, holders
        self._calls: Counter[_Shapes] = Counter()
        self._captured: dict[_Shapes, CapturedGraph[Result]] = {}
        self._recheck, self._epoch = recheck, graphs.epoch

    def __call__(self, *arguments: Any) -> Result:
        if not self._may_use_graphs():
            return self._function(*arguments)
        if self._epoch != self._graphs.epoch:
            self._calls, self._captured, self._epoch = Counter(), {}, self._graphs.epoch
        shapes = _shapes_and_types(arguments)
        self._calls[shapes] = call = self._calls[shapes] + 1
        if call < _WATCHED_CALL:
            return self._function(*arguments)
        if call == _WATCHED_CALL:
            return self._call_and_watch(arguments)
        if call <= _WARM_UP_CALLS or (self._recheck and _is_power_of_two(call)):
            return self._call_and_compare(shapes, arguments)
        return self._captured[shapes].replay(arguments)

    def warm_up(self, *arguments: Tensor) -> None:
        """Make the warm-up calls now and undo their effects, unless the step was called before."""
        if self._may_use_graphs() and not self._calls:
            before = _copies(self._edited_tensors())
            with self._restoring_rng():
                for _ in range(_WARM_UP_CALLS):
                    self(*arguments)
            _overwrite(self._edited_tensors(), before)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has tensors of its own, so it has to capture its own graphs."""
        return vars(GraphedStep(self._graphs, self._function, self._holders, self._recheck))

    def _may_use_graphs(self) -> bool:
        """While the caller captures a graph of their own, an eager call becomes a part of it."""
        return self._graphs.enabled and not torch.cuda.is_current_stream_capturing()

    def _call_and_watch(self, arguments: Sequence[Any]) -> Result:
        """Call eagerly and look for what a graph cannot do, since a failed capture does harm."""
        before, settings = self._edited_tensors(), self._python_values()
        given = _copies(tensors_in(arguments))
        with capture.detect_syncs() as has_synchronised:
            result = self._function(*arguments)
        if has_synchronised():
            self._fall_back("it waits for the GPU, as `item()` or indexing by a mask or a list do")
        elif [t.data_ptr() for t in before] != [t.data_ptr() for t in self._edited_tensors()]:
            self._fall_back("it replaces a tensor instead of changing it in place")
        elif settings != self._python_values():
            self._fall_back("it changes a Python value of a module, such as a count of its calls")
        elif not _are_identical(given, [*tensors_in(arguments)]):
            self._fall_back("it changes its arguments")
        return result

    def _call_and_compare(self, shapes: _Shapes, arguments: Sequence[Any]) -> Result:
        """Replay, undo the effects, and compare with an eager call, whose result is kept."""
        changed = self._edited_tensors()
        before = _copies(changed)
        try:
            with self._restoring_rng():
                if shapes not in self._captured:
                    self._captured[shapes] = self._graphs.capture(self._function, arguments)
                replayed = self._captured[shapes].replay(arguments)
        except Exception as error:
            self._fall_back(f"recording it failed: {first_line(error.__context__ or error)}")
            _overwrite(changed, before)
            return self._function(*arguments)
        expected = [*tensors_in(replayed), *_copies(changed)]
        _overwrite(changed, before)
        result = self._function(*arguments)
        if not _are_identical(expected, [*tensors_in(result), *self._edited_tensors()]):
            self._fall_back(
                f"at call {self._calls[shapes]} the replay differs from a plain call, as it does "
                "when a Python value changes or a tensor is replaced"
            )
        return result

    def _edited_tensors(self) -> list[Tensor]:
        """The tensors that the step edits, as they are now."""
        return [tensor.detach() for holder in self._holders for tensor in _state_of(holder)]

    def _python_values(self) -> list[Any]:
        """The Python attributes of the edited modules, which a replay could not update."""
        modules = nn.ModuleList(h for h in self._holders if isinstance(h, nn.Module)).modules()
        values = (value for module in modules for value in vars(module).values())
        return [value for value in values if isinstance(value, int | float | str)]

    def _restoring_rng(self) -> AbstractContextManager[None]:
        return torch.random.fork_rng([self._graphs.device], device_type="cuda")

    def _fall_back(self, cause: str) -> None:
        """Warn, and make all steps of these `Graphs` eager from now on."""
        self._graphs.enabled = False
        function = getattr(self._function, "func", self._function)  # a `partial` has no name
        name = getattr(function, "__qualname__", type(function).__name__)
        warnings.warn(
            f"{name} cannot run from a CUDA graph: {cause}. Going on without graphs, which is "
            "slower; in a command, graphs=false does so from the start.",
            stacklevel=4,
        )


def _shapes_and_types(arguments: Sequence[Any]) -> _Shapes:
    if not all(isinstance(each, Tensor) or is_dataclass(each) for each in arguments):
        raise VecgameError("a step takes only tensors, since a graph would freeze all else")
    return tuple((tensor.shape, tensor.dtype) for tensor in tensors_in(arguments))


def _is_power_of_two(number: int) -> bool:
    return number.bit_count() == 1


def _holds_tensors(holder: Any) -> bool:
    return isinstance(holder, Tensor) or hasattr(holder, "state_dict")


def _state_of(holder: Any) -> Iterable[Tensor]:
    if isinstance(holder, nn.Module):  # its `state_dict` would leave out some buffers
        return [*holder.parameters(), *holder.buffers()]
    return tensors_in(holder if isinstance(holder, Tensor) else holder.state_dict())


def _copies(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


def _overwrite(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    with torch.inference_mode():  # only here may both ordinary and inference tensors be written
        for tensor, value in zip(tensors, values, strict=True):
            tensor.copy_(value)


def _are_identical(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    """Whether they agree bit for bit, so that NaN equals NaN."""
    are_equal = map(torch.equal, map(as_bytes, ours), map(as_bytes, theirs))
    return len(ours) == len(theirs) and all(are_equal)
