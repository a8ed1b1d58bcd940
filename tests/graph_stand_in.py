"""CUDA graphs on the CPU: operations and kernel launches are recorded once, and replayed exactly.

As on a GPU, recording has no effect, a replay runs no Python of the step, numbers are frozen, and
memory is used where it lay. Only calls into `torch.cuda` are replaced, so the real helper runs.
"""

import warnings
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from vecgame.engines.graphs import capture
from vecgame.engines.jit import launch

aten = torch.ops.aten
_NEEDS_VALUES = torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape


def waits(operator, arguments):
    """Whether a GPU would have to be waited for: to read a value, or to send it a list."""
    if operator in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    if operator is aten.lift_fresh.default:
        return arguments[0].dim() > 0
    return any(tag in _NEEDS_VALUES for tag in operator.tags)


def _tensors(value):
    if torch.is_tensor(value):  # the usual case, for which `tree_leaves` is slow
        return [value]
    return [leaf for leaf in tree_leaves(value) if torch.is_tensor(leaf)]


def _pinned(value):
    """The same memory, wherever the tensors are moved later."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach(), value)


class Gpu(TorchDispatchMode):
    """Sees every operation. `launches` names those that the host would have sent to a GPU."""

    def __init__(self):
        super().__init__()
        self.recording, self.sync_mode = None, 0
        self.launches, self.waits, self.graphs, self.pools = [], [], 0, set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        if waits(operator, arguments):
            self.note_wait(operator)
        if operator.is_view or "empty" in operator.__name__:
            return operator(*arguments, **options)
        if not self.recording:
            self.launches.append(operator.__name__)
            return operator(*arguments, **options)
        self.keep_memory(arguments, options)
        result = operator(*arguments, **options)
        given, named, outputs = _pinned((arguments, options, _tensors(result)))

        def again():
            for recorded, new in zip(outputs, _tensors(operator(*given, **named)), strict=True):
                recorded.copy_(new)

        self.note_launch(operator.__name__, again)
        return result

    def note_wait(self, cause):
        self.waits.append(str(cause))
        if self.recording:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        if self.sync_mode:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)

    def note_launch(self, name, again):
        if self.recording:
            self.recording.steps.append(again)
        else:
            self.launches.append(name)

    def keep_memory(self, *arguments):
        """Save what a recorded operation might overwrite, so that the recording can be undone."""
        for tensor in _tensors(arguments) if self.recording else ():
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in self.recording.saved:
                self.recording.saved[storage.data_ptr()] = storage, storage.clone()


class _Graph:
    def __init__(self, gpu):
        self._gpu, self.steps, self.saved = gpu, [], {}

    def capture_begin(self, pool, capture_error_mode):
        self._gpu.pools.add(pool)
        self._gpu.recording, self._random_state = self, torch.get_rng_state()

    def capture_end(self):
        self._gpu.recording = None
        self._gpu.graphs += 1
        with _disable_current_modes():
            for storage, before in self.saved.values():
                storage.copy_(before)
            torch.set_rng_state(self._random_state)
        self.saved = {}

    def replay(self):
        assert not self._gpu.recording, "a graph cannot be replayed while another is recorded"
        self._gpu.launches.append("replay")
        with _disable_current_modes(), torch.no_grad():
            for step in self.steps:
                step()


@contextmanager
def graphs_on_the_cpu():
    """Yields the `Gpu`. Code that asks a tensor `is_cpu` takes its GPU branch."""
    gpu, run, fork_rng = Gpu(), launch.run, torch.random.fork_rng

    def noted_run(game, device, driver, decider, count, arguments, fixed=False):
        with _disable_current_modes():
            gpu.keep_memory(arguments)
            call = game, device, driver, decider, count, _pinned(arguments), fixed
            run(*call)
        gpu.note_launch(driver.__name__, lambda: run(*call))

    def noted_tolist(tensor, tolist=torch.Tensor.tolist):
        gpu.note_wait("tolist")
        return tolist(tensor)

    def same_random_numbers(devices, device_type="cuda"):
        return fork_rng([])

    cuda = {
        "CUDAGraph": lambda: _Graph(gpu),
        "Stream": lambda device: SimpleNamespace(),
        "stream": nullcontext,
        "device": nullcontext,
        "graph_pool_handle": object,
        "is_current_stream_capturing": lambda: gpu.recording is not None,
        "get_sync_debug_mode": lambda: gpu.sync_mode,
        "set_sync_debug_mode": lambda mode: setattr(gpu, "sync_mode", mode),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, stand_in in cuda.items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr(torch._C, "_cuda_endAllocateToPool", lambda *_: None, raising=False)
        patch.setattr(torch.random, "fork_rng", same_random_numbers)
        patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        patch.setattr(torch.Tensor, "tolist", noted_tolist)
        patch.setattr(capture, "has_graphs", lambda device: True)
        patch.setattr(launch, "run", noted_run)
        with gpu:
            yield gpu
