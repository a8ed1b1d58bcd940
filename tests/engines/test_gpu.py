"""The GPU path, as far as it can be followed without a GPU; and, marked `gpu`, the rest."""

import ctypes
import inspect
import os
import re
import subprocess
import sys
import warnings
from importlib.util import find_spec
from unittest.mock import patch

import pytest
import torch
from places import ROOT
from stand_ins import (
    CUDA,
    GAMES,
    HOST_AS_CUDA,
    LEARNED,
    SHOE_KINDS,
    STREAM,
    by_table,
    counted,
    driverless,
    fake_tensors,
    learner,
    mixed_match,
)

from benchmarks import parity
from vecgame import Blackjack, BlackjackShoe, Env, Leduc, TwentyOne, load_policy, match
from vecgame.arena import Arena, seated
from vecgame.core import title_of
from vecgame.engines import KernelEngine, TensorEngine, drivers
from vecgame.engines.jit import cuda, launch
from vecgame.engines.kernels import shoes_in_a_launch
from vecgame.engines.selftest.parity import random_legal_action, team
from vecgame.games.flop_holdem import rules as flop_rules
from vecgame.models import MLP, Collector, Random, SelfPlay, Setup

DRIVERS = {
    name
    for name, function in inspect.getmembers(drivers, inspect.isfunction)
    if function.__annotations__.get("return") == drivers.Body
}

each_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
has_numba_cuda = pytest.mark.skipif(not find_spec("numba_cuda"), reason="no numba-cuda")


def needs_numba_cuda(test):
    return pytest.mark.cuda_kernels(has_numba_cuda(test))


def needs_cuda(test):
    return pytest.mark.gpu(
        pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda")(test)
    )


@needs_numba_cuda
def test_every_driver_in_the_cuda_simulator_equals_the_cpu():
    env = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, ROOT / "tests" / "stand_ins.py"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        f"{name} None" for name in (*GAMES, *LEARNED, "counting", "table", "mixed")
    ], done.stderr


def _assembled(ptx):
    """What NVIDIA's assembler reports about `ptx`. The linker that numba-cuda needs contains it."""
    from cuda.bindings import nvjitlink

    linker, code = nvjitlink.create(2, ["-arch=sm_90a", "-verbose"]), ptx.encode() + b"\0"
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, code, len(code), "kernel")
    nvjitlink.complete(linker)
    log = bytearray(nvjitlink.get_info_log_size(linker))
    nvjitlink.get_info_log(linker, log)
    nvjitlink.destroy(linker)
    return log.decode()


def _assert_fit_for_a_gpu(launches):
    for each in launches:
        assert each.cubin.startswith(b"\x7fELF")
        assert each.stream == STREAM
        assert each.threads >= each.arguments[0].value > 0
    for ptx, each in {each.ptx: each for each in launches}.items():
        assert ".target sm_90" in ptx
        wanted = [int(bits) // 8 for bits in re.findall(r"^\s*\.param \.[a-z](\d+) ", ptx, re.M)]
        given = [8 if isinstance(a, int) else ctypes.sizeof(a) for a in each.arguments]
        assert given == wanted, each.driver
        assert not re.findall(r"\.local|\b(?:div|rem)\.[su]64|\.f64|\bcall\b", ptx), each.driver
        report = _assembled(ptx)
        # The linker's wording is all there is when NVIDIA's driver has the code in its cache.
        assert re.search(" 0 bytes stack frame, 0 bytes spill| 0 stack, .* 0 bytes lmem", report), (
            report
        )
        print(each.driver, re.findall(r"[Uu]sed (\d+ registers)", report)[0])


@has_numba_cuda
@pytest.mark.parametrize(
    "game",
    [  # the smallest game stays in `make test`, which so tries whichever compiler is installed
        pytest.param(game, id=name, marks=() if name == "kuhn" else pytest.mark.cuda_kernels)
        for name, game in GAMES.items()
    ],
)
def test_every_driver_compiles_to_registers_and_reaches_the_launch(game):
    with driverless() as launches, warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(occupancy|Host array|[Cc]annot cache)")
        list(parity.run_every_driver(KernelEngine(game, HOST_AS_CUDA), 200))
    assert {each.driver for each in launches} == DRIVERS
    _assert_fit_for_a_gpu(launches)


@needs_numba_cuda
@pytest.mark.parametrize("game", LEARNED.values(), ids=LEARNED)
def test_a_learners_deciders_compile_to_registers_and_reach_the_launch(game):
    with driverless() as launches:
        learner(KernelEngine(game, HOST_AS_CUDA)).update()
    assert {each.driver for each in launches} - {"step_tables"}
    _assert_fit_for_a_gpu(launches)


@needs_numba_cuda
@pytest.mark.parametrize("name", ["indices", "weights"])
def test_counting_compiles_to_registers_and_reaches_the_launch(name):
    with driverless() as launches, warnings.catch_warnings():
        warnings.filterwarnings("error", "counting fails")
        counted(name, HOST_AS_CUDA)
    assert {each.driver for each in launches} == {"count_shoes"}
    _assert_fit_for_a_gpu(launches)


@needs_numba_cuda
@pytest.mark.parametrize("rules", SHOE_KINDS)
def test_the_table_compiles_to_registers_and_branches_only_after_a_round(rules):
    with driverless() as launches:
        by_table(HOST_AS_CUDA, **rules)
    _assert_fit_for_a_gpu(launches)
    blocks = re.split(r"\$L__BB\w+:|bra\b.*", launches[0].ptx)
    (a_card,) = [block for block in blocks if "ld.global" in block]  # which is the lookup
    assert "-4658895280553007687" in a_card  # a factor of the generator, where a card begins


@needs_numba_cuda
def test_programs_of_several_kinds_compile_as_one():
    with driverless() as launches:
        mixed_match(HOST_AS_CUDA)
        engine = KernelEngine(Blackjack(), HOST_AS_CUDA)
        Arena(engine, *seated(engine, load_policy("optimal", Blackjack()), None)).play(1)
    assert {each.driver for each in launches} == {"play"}
    assert all(each.cubin.startswith(b"\x7fELF") and ".f64" not in each.ptx for each in launches)


@needs_numba_cuda
@pytest.mark.parametrize("pool", [[], [Random()]], ids=["self-play", "opponents"])
def test_the_collectors_kernel_compiles_to_registers_and_reaches_the_launch(pool):
    with driverless() as launches:
        setup = Setup(KernelEngine(Leduc(), HOST_AS_CUDA), None, opponents=pool)
        found = Collector(setup, Random(), 300).collect(0, Random())
    on_cpu = Setup(KernelEngine(Leduc(), torch.device("cpu")), None, opponents=pool)
    assert torch.equal(
        found.rollouts, Collector(on_cpu, Random(), 300).collect(0, Random()).rollouts
    )
    _assert_fit_for_a_gpu(launches)


def test_a_small_card_gets_shorter_launches(monkeypatch):
    for threads, shoes in (132 * 2048, 2**26), (14 * 1024, 2**22):  # an H200, and a GTX 1650
        monkeypatch.setattr(cuda, "resident_threads", lambda _, threads=threads: threads)
        assert shoes_in_a_launch(CUDA) == pytest.approx(shoes, rel=0.15)


@needs_cuda
@pytest.mark.parametrize("game", parity.VARIANTS, ids=title_of)
def test_every_driver_on_cuda_equals_the_cpu(game):
    assert parity.driver_difference(game, CUDA) is None


@needs_cuda
@pytest.mark.parametrize("game", parity.LONG_MATCHES, ids=title_of)
def test_the_kernels_of_a_long_match_on_cuda_equal_the_general_one(game):
    assert parity.long_match_difference(game, CUDA) is None


@needs_cuda
def test_a_long_run_of_a_counter_on_cuda_equals_the_cpu():
    assert parity.counting_difference(BlackjackShoe(), CUDA) is None


@pytest.mark.parametrize("mixes", [True, False], ids=["rules compiled in", "transition table"])
def test_only_a_long_match_gets_a_faster_kernel(mixes, monkeypatch):
    def run(game, device, driver, decider, count, arguments, fixed=False):
        used.append((driver.__name__, fixed))

    monkeypatch.setattr(launch, "run", run)
    monkeypatch.setattr(cuda, "resident_threads", lambda device: 8)
    engine, used = KernelEngine(Blackjack(max_split_hands=1), HOST_AS_CUDA), []
    players, lineups = team(engine, mixes), torch.zeros(1, 1, dtype=torch.int64)
    for games in (10**6, 10**10):
        engine.play_shoes(players, lineups, 0, range(5), games)
    assert used == [("play", False), ("play" if mixes else "one_shoe_at_a_time", True)]


@needs_cuda
def test_tables_and_mixed_programs_on_cuda_equal_the_cpu():
    cpu = torch.device("cpu")
    assert [by_table(CUDA, **r) for r in SHOE_KINDS] == [by_table(cpu, **r) for r in SHOE_KINDS]
    assert mixed_match(CUDA) == mixed_match(cpu)


@needs_cuda
@pytest.mark.parametrize("name", ["indices", "weights"])
def test_counting_on_cuda_equals_the_cpu(name):
    with warnings.catch_warnings(action="error"):
        on_cuda, on_cpu = (counted(name, torch.device(each)) for each in ("cuda:0", "cpu"))
    assert (on_cuda == on_cpu).all()


@needs_numba_cuda
def test_a_learner_and_its_opponents_share_one_kernel():
    with driverless() as launches:
        engine = KernelEngine(TwentyOne(players=2), HOST_AS_CUDA)
        setup = Setup(engine, lambda: MLP(engine.game, [4]), opponents=[Random()])
        SelfPlay(setup, batch=64).update()
    assert {"finish", "roll_out_actions"} <= {each.driver for each in launches}
    _assert_fit_for_a_gpu(launches)


@pytest.mark.parametrize("game", [Blackjack(), TwentyOne(players=2)], ids=lambda game: game.name)
def test_a_self_play_update_stays_on_the_device_and_never_waits(game, monkeypatch):
    def run(game, device, driver, decider, count, arguments, fixed=False):
        assert all(a.is_meta for a in arguments if torch.is_tensor(a))

    monkeypatch.setattr(launch, "run", run)
    student = learner(KernelEngine(game, torch.device("meta")))
    for _ in range(2):
        assert {(loss.device.type, loss.dtype) for loss in student.next_update().values()} == {
            ("meta", torch.float32)
        }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "device"), [*((name, "cuda:0") for name in GAMES), ("kuhn", "mps:0")]
)
def test_tensor_steps_stay_on_the_device_and_never_wait(name, device):
    """`check_game` does the same on `meta`. No game's code asks which kind of GPU it has."""
    game = GAMES[name]
    assert game.constants is not None  # its tables are made outside the fake mode

    def on_device(constants, device):  # a real table cannot be copied there
        return constants._replace(strengths=torch.zeros(1, dtype=torch.int64, device=device))

    with fake_tensors(), patch.object(flop_rules, "_on_device", on_device):
        engine = TensorEngine(game, torch.device(device))
        s, shoes = engine.empty(4), torch.arange(4, device=device)
        state = engine.step(s, torch.zeros_like(shoes), shoes)  # steps, settles and deals
        game.redraw(s)
        results = [s, state.reward, *(t for t in vars(state).values() if torch.is_tensor(t))]
        assert {str(tensor.device) for tensor in results} == {device}


@pytest.mark.parametrize(
    "fault",
    [
        lambda s: s + torch.ones(3),
        lambda s: s[0].item() > 0,
        lambda s: s[s > 0],
        lambda s: s.double(),
    ],
    ids=["mixed devices", "item", "mask", "float64"],
)
def test_fake_tensors_catch(fault):
    with fake_tensors(), pytest.raises((RuntimeError, AssertionError), match=r"^(?!.*not linked)"):
        fault(torch.zeros(3, device=CUDA))


@needs_cuda
@each_game
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_match_on_cuda_equals_the_cpu(game, backend):
    here, there = (
        match(game, Random(), games=20_000, device=device, backend=backend)
        for device in ("cpu", "cuda")
    )
    assert there.seats == here.seats


@needs_cuda
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_steps_on_a_side_stream_never_wait_and_equal_the_cpu(backend):
    def rewards(device):
        env = Env(Blackjack(), 1 << 19, device=device, backend=backend, autoreset=True)
        state, counters = env.reset(), torch.arange(env.tables, device=device)
        total = torch.zeros_like(state.payoff)
        torch.cuda.set_sync_debug_mode("error")
        try:
            for step in range(8):
                state = env.step(random_legal_action(state.legal, counters + step))
                total += state.payoff
        finally:
            torch.cuda.set_sync_debug_mode("default")
        env.check()
        return total.cpu()

    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.equal(rewards("cuda"), rewards("cpu"))
