"""The start-up check, its memory, and what follows from its verdict. The CPU plays the GPU."""

import shlex
import tomllib
import warnings
from dataclasses import dataclass

import pytest
import torch
from places import ROOT
from stand_ins import CPU, CUDA, HOST_AS_CUDA, fake_tensors

from examples.higher_lower import HIDDEN, HigherLower
from vecgame import Blackjack, Env, Kuhn, TwentyOne, VecgameError
from vecgame.engines import KernelEngine, TensorEngine, drivers
from vecgame.engines.jit import cuda, launch
from vecgame.engines.selftest import device_check
from vecgame.models import MLP


@dataclass(frozen=True)
class Flaky(HigherLower):
    """Goes wrong as a bad device would."""

    fault: str = "differs"

    def deal(self, s):
        super().deal(s)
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
    """The game of each comparison that is made."""
    made, compare = [], device_check._compare
    monkeypatch.setattr(
        device_check, "_compare", lambda game, *more: made.append(game) or compare(game, *more)
    )
    return made


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(cuda, "missing", lambda device: None)
    monkeypatch.setattr("vecgame.engines.engine.require_memory", lambda *_: None)


def fresh_start(game, engine=TensorEngine):
    """The fault that a new process would find."""
    device_check._cached_fault.cache_clear()
    return device_check._cached_fault(game, CPU, engine)


def test_the_cpu_is_never_checked(comparisons, records):
    assert device_check.game_fault(Flaky(), CPU, KernelEngine) is None
    assert not comparisons and not records.exists()


def test_a_sound_kernel_is_checked_once_and_only_its_steps_are_compiled(monkeypatch, capsys):
    launched, run = [], launch.run
    monkeypatch.setattr(launch, "run", lambda *call: launched.append(call[2]) or run(*call))
    assert fresh_start(Kuhn(), KernelEngine) is None
    assert "Checking kuhn" in capsys.readouterr().err
    assert {*launched} == {drivers.step_tables}
    launched.clear()
    assert fresh_start(Kuhn(), KernelEngine) is None
    assert not launched and capsys.readouterr().err == ""


def test_a_kernel_is_checked_under_the_rules_of_the_job():
    @dataclass(frozen=True)
    class Drifted(TwentyOne):
        @property
        def constants(self):
            return TwentyOne(self.players, self.decks, "rank").constants

    assert fresh_start(Drifted(2, payoff="rank"), KernelEngine) is None
    assert "in `payoff` after step" in fresh_start(Drifted(2, payoff="win"), KernelEngine)


def test_a_failure_is_remembered_only_within_its_process(comparisons, records):
    for _ in range(2):
        assert fresh_start(Flaky()) == "it differs from the CPU in the words after the first deal"
        assert fresh_start(Flaky(fault="raises")) == "RuntimeError: out of memory"
    assert device_check._cached_fault(Flaky(fault="raises"), CPU, TensorEngine)
    assert len(comparisons) == 4 and not records.exists()


def test_other_rules_backends_source_or_versions_are_checked_again(comparisons, monkeypatch):
    fresh_start(HigherLower())
    fresh_start(HigherLower(ranks=5))
    fresh_start(Kuhn())
    fresh_start(Kuhn(), KernelEngine)
    monkeypatch.setattr(device_check, "_source_digest", lambda *_: "edited")
    fresh_start(HigherLower())
    monkeypatch.setattr(device_check, "_versions", lambda: "99")
    fresh_start(HigherLower())
    fresh_start(HigherLower())
    assert len(comparisons) == 6


def test_a_pass_that_cannot_be_recorded_is_no_fault(comparisons, records):
    notebook = type("Notebook", (HigherLower,), {"__module__": "builtins"})  # it has no file
    assert [fresh_start(notebook()), fresh_start(notebook())] == [None, None]
    records.write_text("a file where the folder should be")
    assert [fresh_start(HigherLower()), fresh_start(HigherLower())] == [None, None]
    assert len(comparisons) == 4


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
        device_check, "_cached_fault", lambda game, device, engine: "bad" * (engine is KernelEngine)
    )
    with (
        fake_tensors(),
        pytest.warns(UserWarning, match="cuda:0: bad. Using backend=torch.* slower .*device=cpu"),
    ):
        env = Env(Blackjack(), 4)
    assert (env.backend, env.device) == ("torch", CUDA)
    with pytest.raises(VecgameError, match="kernel failed its check on cuda:0: bad"):
        Env(Blackjack(), 4, backend="numba")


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
