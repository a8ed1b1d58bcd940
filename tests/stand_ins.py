"""Stand-ins for a GPU. Each replaces as little as it can, so that the real launch code runs."""

import re
import warnings
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import vecgame
from benchmarks.parity import run_every_driver
from vecgame.engines import KernelEngine, TensorEngine
from vecgame.engines.jit import cuda as cuda_engine
from vecgame.engines.jit import launch
from vecgame.engines.selftest.parity import first_difference
from vecgame.games.blackjack.counting.players import LinearPlayer, keys_of
from vecgame.games.blackjack.counting.simulation import Simulation
from vecgame.models import MLP, Evolution, SelfPlay, Setup
from vecgame.teams import Policies

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
STREAM = 0x5EED
GAMES = {
    cls.name: cls()
    for cls in vars(vecgame).values()
    if isinstance(cls, type) and issubclass(cls, vecgame.Game) and cls is not vecgame.Game
}
LEARNED = {"selfplay": vecgame.TwentyOne(players=2), "evolution": vecgame.Holdem()}
MIXED = "threshold:17", "random"
SHOE_KINDS = {"cut_card": 20}, {"decks": 0}, {"decks": 1, "cut_card": 52}


class _Unguarded(TorchFunctionMode):
    """Indexing and a few methods ask for a device guard, which a build without that device lacks.

    They run with their fake tensors relabelled as CPU ones.
    """

    def __torch_function__(self, func, types, args=(), kwargs=None):
        try:
            result = func(*args, **(kwargs or {}))
        except RuntimeError as error:
            if not re.search("not linked with support|CUDA driver version", str(error)):
                raise
            result = self._relabelled(func, args, kwargs or {})
        if isinstance(result, torch.Tensor) and not result.is_cpu:
            assert result.dtype != torch.float64, f"{func.__name__} gave float64"
        return result

    def _relabelled(self, func, args, kwargs):
        fakes = [t for t in tree_leaves((args, kwargs)) if isinstance(t, FakeTensor) and t.dim()]
        (device,) = {t.fake_device for t in fakes}
        moved = [t for t in tree_leaves((args, kwargs)) if getattr(t, "device", None) == device]
        for tensor in moved:
            tensor.fake_device = CPU
        result = func(*args, **kwargs)
        for tensor in (*moved, *tree_leaves(result)):
            if isinstance(tensor, FakeTensor):
                tensor.fake_device = device
        return result


@contextmanager
def fake_tensors():
    """Tensors with a device, a shape and no values. Mixed devices, waits and float64 all raise."""
    with FakeTensorMode(), _Unguarded():
        yield


class _HostAsCuda(str):
    """A device that PyTorch reads as "cpu" and that vecgame takes for a GPU."""

    type, index = "cuda", 0


HOST_AS_CUDA = _HostAsCuda("cpu")


def _describe_a_gpu(patch, threads):
    """Makes PyTorch answer what `launch.run` asks about a GPU and its tensors."""
    card = SimpleNamespace(
        multi_processor_count=1, max_threads_per_multi_processor=threads, total_memory=1 << 36
    )
    interface = torch.Tensor.__cuda_array_interface__.fget

    def described(tensor):
        with pytest.MonkeyPatch.context() as during:
            during.setattr(torch.Tensor, "is_cuda", True)
            return interface(tensor)

    patch.setattr(torch.Tensor, "__cuda_array_interface__", property(described))
    patch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    patch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    patch.setattr(torch.cuda, "device", nullcontext)
    patch.setattr("vecgame.training.stack.check_network", lambda *_: None)


def learner(engine):
    """A small learner on `engine`, of the kind that has kernel code of its own for the game."""
    setup = Setup(engine, lambda: MLP(engine.game, [8]), games=1000, wants_graphs=False)
    if isinstance(engine.game, vecgame.Holdem):
        return Evolution(setup, population=8, hands=4)
    return SelfPlay(setup, batch=24, redraws=2)


class Launch(NamedTuple):
    """What numba-cuda would hand to the NVIDIA driver."""

    driver: str
    ptx: str
    cubin: bytes
    stream: int
    threads: int
    arguments: tuple[Any, ...]


@contextmanager
def driverless():
    """Sends launches on HOST_AS_CUDA through numba-cuda, up to the call into NVIDIA's driver.

    Typing, compiling, linking, the disk cache and the packing of arguments are all real. The CPU
    kernel then does the work, so that the caller can go on. Yields the list of launches.
    """
    from numba import cuda
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import devices, driver

    class Context:
        device = SimpleNamespace(id=0, compute_capability=(9, 0))
        create_external_stream = driver.Context.create_external_stream

        def create_module_image(self, image, *_):
            function = SimpleNamespace(kernel=image, module=SimpleNamespace(initialized=True))
            return SimpleNamespace(get_function=lambda _: function)

    launches, calls, context, run = [], [], Context(), launch.run

    def run_on_both(game, device, body, decider, count, arguments, fixed=False):
        run(game, device, body, decider, count, arguments, fixed)
        if count and device != CPU:
            kernel, stream, config, image, *packed = calls.pop()
            threads = int(np.prod([*config.grid, *config.block]))
            ptx = kernel.inspect_asm(None)
            launches.append(
                Launch(body.__name__, ptx, image.code, int(stream.handle), threads, tuple(packed))
            )
        elif count:
            return
        # The CPU's own layout, so that its kernel is not compiled for a second one.
        copies = [a.contiguous() if torch.is_tensor(a) else a for a in arguments]
        run(game, CPU, body, decider, count, tuple(copies), fixed)
        for given, copy in zip(arguments, copies, strict=True):
            if given is not copy:
                given.copy_(copy)

    def record(kernel, *arguments, launch_kernel=dispatcher._Kernel.launch):
        patch.setattr(dispatcher, "launch", lambda *call: calls.append((kernel, *call)))
        launch_kernel(kernel, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        _describe_a_gpu(patch, 2048)
        patch.setattr(devices._runtime, "get_or_create_context", lambda _: context)
        patch.setattr(devices._runtime, "ensure_context", nullcontext)
        patch.setattr(cuda, "gpus", [nullcontext()])
        patch.setattr(dispatcher._Kernel, "launch", record)
        patch.setattr(launch, "run", run_on_both)
        try:
            yield launches
        finally:  # a real GPU must not meet these stand-ins
            for remembered in (launch.compiled, cuda_engine._configured, cuda_engine._view):
                remembered.cache_clear()


def _host_array(interface, sync):
    """The memory that a CUDA array interface describes, as the simulator wants it."""
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))


def _learned(engine):
    student = learner(engine)
    for _ in range(2):
        student.next_update()
    return student.state_dict().items()


def counted(name, device):
    """The sums of a few short shoes, for either kind of counter beside another player."""
    game = vecgame.BlackjackShoe(decks=1, cut_card=16, max_split_hands=2)
    player = vecgame.Counter(indices="i18").player(game)
    if name == "weights":
        weights = torch.arange(len(keys_of(game)) * 70).view(-1, 7, 10) ** 2 % 997
        player = LinearPlayer(game, player.tally, weights)
    return Simulation(game, player, 1, device, 0).run(1, 0).sums


def by_table(device, **rules):
    """The sums of a few shoes from a transition table."""
    game = vecgame.Blackjack(**rules, max_split_hands=2)
    engine = KernelEngine(game, CPU)
    team = Policies(engine, [vecgame.load_policy("basic", game)])
    lookup = team.program.parameters[0].to(device)
    return game.make_shortcut(lookup).play_in_kernel(device, 0, range(12)).tolist()


def mixed_match(device):
    """The sums of a few games of two kinds of program."""
    engine = KernelEngine(vecgame.TwentyOne(players=5), device)
    team = Policies(engine, [vecgame.load_policy(name, engine.game) for name in MIXED])
    lineups = 1 - torch.eye(5, dtype=torch.int64, device=device)
    return engine.play_shoes(team, lineups, 0, range(12), 0).tolist()


def simulate():
    """Prints where Numba's CUDA simulator first differs from the tensors, by game and learner."""
    from numba import config, cuda

    assert config.ENABLE_CUDASIM
    # In a compiled kernel an overflow is undefined, except in the wrapping operations.
    warnings.filterwarnings("error", "overflow encountered")
    warnings.filterwarnings("ignore", "overflow encountered", module="vecgame.(chance|arithmetic)")
    patch = pytest.MonkeyPatch()
    _describe_a_gpu(patch, 5)  # few threads, so that each has to stride
    patch.setattr(cuda_engine, "BLOCK", 3)
    patch.setattr(cuda, "jit", lambda jit=cuda.jit, **_: jit)  # the simulator takes fewer options
    patch.setattr(cuda, "from_cuda_array_interface", _host_array, raising=False)
    patch.setattr(cuda, "as_cuda_array", lambda table, sync: table.numpy(), raising=False)
    patch.setattr(cuda, "external_stream", int)
    for name, game in GAMES.items():
        simulated = run_every_driver(KernelEngine(game, HOST_AS_CUDA), 24)
        print(name, first_difference(run_every_driver(TensorEngine(game, CPU), 24), simulated))
    for name, game in LEARNED.items():
        simulated = _learned(KernelEngine(game, HOST_AS_CUDA))
        print(name, first_difference(_learned(TensorEngine(game, CPU)), simulated))
    warnings.filterwarnings("error", "counting fails")
    is_same = (counted("indices", HOST_AS_CUDA) == counted("indices", CPU)).all()
    print("counting", None if is_same else "differs")
    is_same = all(by_table(HOST_AS_CUDA, **each) == by_table(CPU, **each) for each in SHOE_KINDS)
    print("table", None if is_same else "differs")
    print("mixed", None if mixed_match(HOST_AS_CUDA) == mixed_match(CPU) else "differs")


if __name__ == "__main__":
    simulate()
