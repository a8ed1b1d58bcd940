"""The start-up check, its memory, and what follows from its verdict. The CPU plays the GPU."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
import tomllib
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, fields
from typing import get_args, get_type_hints

import pytest
import torch
from places import ROOT
from stand_ins import CPU, CUDA, HOST_AS_CUDA, fake_tensors

from examples.higher_lower import HIDDEN, HigherLower
from vecgame import Blackjack, Env, Holdem, Kuhn, TwentyOne, VecgameError
from vecgame.engines import KernelEngine, TensorEngine, Work, choice, open_engine
from vecgame.engines.jit import cuda, launch
from vecgame.engines.selftest import device_check
from vecgame.engines.selftest.parity import run_every_driver, team
from vecgame.models import MLP

PASSED = device_check._Verdict("compared")


@dataclass(frozen=True)
class Flaky(HigherLower):
    """Goes wrong as a bad device would. A subprocess can import it."""

    fault: str = "differs"

    def deal(self, s):
        super().deal(s)
        if self.fault == "crashes":
            os._exit(9)
        if self.fault == "raises":
            raise RuntimeError("out of memory\nand a long story")
        s[HIDDEN].random_(self.ranks)


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    device_check._cached_fault.cache_clear()
    return tmp_path / "vecgame"


@pytest.fixture
def comparisons(monkeypatch):
    """Runs each check in this process, which is quicker, and lists them."""
    made = []

    def compare(check):
        made.append(check)
        return device_check._compare(check)

    monkeypatch.setattr(device_check, "_in_subprocess", compare)
    return made


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(cuda, "missing", lambda device: None)
    monkeypatch.setattr("vecgame.engines.engine.require_memory", lambda *_: None)


def fresh_start(game, engine=TensorEngine):
    """The fault that a new process would find, or an empty string."""
    device_check._cached_fault.cache_clear()
    return device_check._cached_fault(
        device_check._Check(device_check.variants_to_check(game), CPU, engine)
    )


def test_the_cpu_is_never_checked(comparisons, records):
    assert device_check.game_fault(Flaky(), CPU, KernelEngine) is None
    assert not comparisons and not records.exists()


@pytest.mark.slow
def test_a_subprocess_passes_a_sound_kernel_once(monkeypatch, capsys):
    monkeypatch.setattr(device_check, "_compare", None)  # the subprocess has its own
    assert fresh_start(Kuhn(), KernelEngine) == ""
    assert "Checking kuhn" in capsys.readouterr().err
    monkeypatch.setattr(subprocess, "run", None)
    assert fresh_start(Kuhn(), KernelEngine) == ""
    assert capsys.readouterr().err == ""


@pytest.mark.slow
def test_a_crash_stays_in_the_subprocess_and_is_not_remembered(records):
    assert fresh_start(Flaky(fault="crashes")) == "it crashed with status 9"
    assert [file for file in records.iterdir() if file.suffix != ".lock"] == []


def test_a_difference_is_remembered_and_an_error_is_not(comparisons):
    for _ in range(2):
        assert fresh_start(Flaky()) == "it differs from the CPU in the words after the first deal"
        assert fresh_start(Flaky(fault="raises")) == "RuntimeError: out of memory"
    assert [check.variants[0].fault for check in comparisons] == ["differs", "raises", "raises"]


def test_other_source_versions_or_rules_without_variants_are_checked_again(
    comparisons, monkeypatch
):
    fresh_start(HigherLower())
    fresh_start(HigherLower(ranks=5))
    monkeypatch.setattr(device_check, "_source_digest", lambda *_: "edited")
    fresh_start(HigherLower())
    monkeypatch.setattr(device_check, "_versions", lambda: "99")
    fresh_start(HigherLower())
    fresh_start(HigherLower())
    assert len(comparisons) == 4


def test_an_empty_record_is_no_pass_and_an_unwritable_folder_no_fault(comparisons, records):
    fault = fresh_start(Flaky())
    (record,) = (file for file in records.iterdir() if not file.suffix)
    record.write_text("")
    assert fresh_start(Flaky()) == fault != ""
    shutil.rmtree(records)
    records.write_text("a file where the folder should be")
    assert fresh_start(HigherLower()) == ""


@pytest.mark.slow
def test_a_game_that_a_subprocess_cannot_import_is_checked_here(monkeypatch):
    class Local(Flaky):
        pass

    script = type("Script", (HigherLower,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Script", script, raising=False)
    assert fresh_start(Local()).startswith("it differs")
    assert fresh_start(script()) == ""


@pytest.mark.parametrize("game", [Blackjack, TwentyOne, Holdem])
def test_a_games_variants_serve_all_its_rules_and_take_every_choice(game, monkeypatch):
    checks = []
    monkeypatch.setattr(
        device_check, "_in_subprocess", lambda check: checks.append(check) or PASSED
    )
    for rules in (game(), *game().variants()):
        assert fresh_start(rules) == ""
    (check,) = checks
    for rule, kind in get_type_hints(game).items():
        if rule in {field.name for field in fields(game)}:
            seen = {getattr(variant, rule) for variant in check.variants}
            choices = {each for each in get_args(kind) if isinstance(each, str)}
            assert len(seen) > 1 and seen >= choices, rule


def test_a_subclass_is_checked_on_its_own_rules():
    mine = type("Mine", (TwentyOne,), {})(players=5)
    assert device_check.variants_to_check(mine) == (mine,)


def test_a_fault_in_any_variant_fails_the_game(comparisons, monkeypatch):
    variants = HigherLower(ranks=3), Flaky()
    monkeypatch.setattr(HigherLower, "variants", lambda self: variants, raising=False)
    assert fresh_start(HigherLower()).startswith("it differs")


@pytest.mark.parametrize("mixes", [True, False], ids=["rules compiled in", "transition table"])
def test_a_quicker_kernel_has_to_equal_the_general_one(mixes, monkeypatch):
    def run(game, device, driver, decider, count, arguments, fixed=False):
        used.append(fixed)
        arguments[-1][:, 0] += fixed and is_faulty

    monkeypatch.setattr(launch, "run", run)
    monkeypatch.setattr(cuda, "resident_threads", lambda device: 8)
    for is_faulty in (False, True):
        engine, used = KernelEngine(Blackjack(max_split_hands=1), HOST_AS_CUDA), []
        players, lineups = team(engine, mixes), torch.zeros(1, 1, dtype=torch.int64)
        with pytest.warns(match="plays wrongly") if is_faulty else nullcontext():
            for games in (10**6, 10**10, 10**10):
                engine.play_shoes(players, lineups, 0, range(5), games)
        assert used == [False, False, True, not is_faulty, not is_faulty]


class Moody(MLP):
    """Its copy for the device, which is the third, does what `there` says."""

    copies = 0

    def __deepcopy__(self, memo):
        self.copies += 1
        twin = MLP(Blackjack(), [4])
        twin.load_state_dict(self.state_dict())
        if self.copies == 3:
            twin.register_forward_hook(lambda _, __, out: self.there(out))
        return twin


def _lacking(out):
    raise NotImplementedError("no such operator\nand advice")


def test_the_check_runs_the_network():
    def check(there):
        network = Moody(Blackjack(), [4])
        network.there = there
        device_check.check_network(network, Blackjack(), HOST_AS_CUDA)

    with warnings.catch_warnings(action="error"):
        check(lambda out: out * 1.001)
        check(lambda out: out.index_fill(1, torch.tensor(4), -torch.inf))  # surrender is illegal
    with pytest.raises(VecgameError, match="Moody gives other results"):
        check(lambda out: out + (out - out.detach()))  # only its gradient is wrong
    with pytest.raises(VecgameError, match=r"no such operator\. Try device=cpu"):
        check(_lacking)


@pytest.mark.parametrize(("version", "extra"), [("12.8", "cuda12"), ("13.0", "cuda")])
@pytest.mark.parametrize("cause", ["is not installed", "does not work with NumPy 2.5.2"])
def test_the_hint_installs_what_the_extra_does(version, extra, cause, monkeypatch, records):
    monkeypatch.setattr(torch.version, "cuda", version)
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(cuda, "find_spec", lambda name: "NumPy" in cause)
    monkeypatch.setattr(cuda.np, "__version__", "2.5.2")
    said, _, command = device_check.game_fault(Blackjack(), CUDA, KernelEngine).partition("; run ")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    *words, this_torch = shlex.split(command)
    bounds = [each for each in project["optional-dependencies"][extra] if "torch" not in each]
    assert words == ["pip", "install", *bounds]
    assert torch.__version__.startswith(this_torch.removeprefix("torch=="))
    assert said == f"numba-cuda {cause}" and not records.exists()


def test_a_failed_kernel_falls_back_to_tensors_on_the_same_device(one_gpu, monkeypatch):
    monkeypatch.setattr(
        device_check, "_cached_fault", lambda check: "bad" * (check.engine is KernelEngine)
    )
    with (
        fake_tensors(),
        pytest.warns(UserWarning, match="cuda:0: bad. Using backend=torch.* times .*device=cpu"),
    ):
        env = Env(Blackjack(), 4)
    assert (env.backend, env.device) == ("torch", CUDA)
    with pytest.raises(VecgameError, match="kernel failed its check on cuda:0: bad"):
        Env(Blackjack(), 4, backend="numba")


def test_a_job_checks_only_its_own_work_side_by_side_and_other_work_before_its_use(
    one_gpu, monkeypatch
):
    checked, all_begun = [], threading.Barrier(2, timeout=60)

    def fault(check):
        checked.append(check.work)
        if len(checked) <= 2:
            all_begun.wait()
        return "bad" * (check.work == Work.CANDIDATES)

    monkeypatch.setattr(device_check, "_cached_fault", fault)
    choice._require_check.cache_clear()
    with fake_tensors():
        engine = open_engine(Kuhn(), "cuda", work=Work.MATCHES)
    assert (engine.backend, {*checked}) == ("numba", {Work.STEPS, Work.MATCHES})
    with pytest.raises(VecgameError, match=r"cuda:0: bad. Try device=cpu"):
        engine.try_candidates(None, team(TensorEngine(Kuhn(), CPU)), None, None, None)
    choice._require_check.cache_clear()


def test_the_parts_of_the_check_add_up_to_all_of_it():
    def labels(work):
        return [label for label, _ in run_every_driver(TensorEngine(Kuhn(), CPU), 4, work)]

    assert sorted(label for part in Work.ALL for label in labels(part)) == sorted(labels(Work.ALL))


def test_failed_tensors_stop_the_run(one_gpu, monkeypatch):
    monkeypatch.setattr(device_check, "_cached_fault", lambda *_: "bad")
    with pytest.raises(VecgameError, match=r"cuda:0: bad. Try device=cpu"), pytest.warns():
        Env(Blackjack(), 4, device="cuda")


def test_devices_and_kernels_that_are_not_there_are_refused(one_gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with pytest.raises(VecgameError, match="cuda:1 is not available: found 1"):
        Env(Blackjack(), device="cuda:1")
    with pytest.raises(VecgameError, match="no kernel for blackjack on mps"):
        Env(Blackjack(), device="mps", backend="numba")
    with pytest.raises(VecgameError, match="no kernel for higher_lower on cuda"):
        Env(HigherLower(), device="cuda", backend="numba")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(VecgameError, match="finds no CUDA device"):
        Env(Blackjack(), device="cuda")
