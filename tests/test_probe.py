"""The start-up check, its memory, and what follows from its verdict. The CPU plays the GPU."""

import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
from stand_ins import CPU, CUDA, fake_tensors

from examples.higher_lower import HIDDEN, HigherLower
from vecgame import Blackjack, Env, VecgameError, _backends
from vecgame._backends import devices, probe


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
    probe._checked.cache_clear()
    return tmp_path / "vecgame"


@pytest.fixture
def comparisons(monkeypatch):
    """Runs each check in this process, which is quicker, and lists them."""
    made = []

    def compare(*request):
        made.append(request)
        return probe._compare(*request)

    monkeypatch.setattr(probe, "_in_subprocess", compare)
    return made


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setattr(_backends.engine, "require_memory", lambda *_: None)


def fresh_start(game, backend="torch"):
    """The fault that a new process would find, or an empty string."""
    probe._checked.cache_clear()
    return probe._checked(game, CPU, backend)


def test_the_cpu_is_never_checked(comparisons, records):
    assert probe.verdict(Flaky(), CPU, "numba") is None
    assert not comparisons and not records.exists()


def test_a_subprocess_passes_a_sound_kernel_once(monkeypatch, capsys):
    monkeypatch.setattr(probe, "_compare", None)  # the subprocess has its own
    assert fresh_start(Blackjack(), "numba") == ""
    assert "Checking blackjack" in capsys.readouterr().err
    monkeypatch.setattr(subprocess, "run", None)
    assert fresh_start(Blackjack(), "numba") == ""
    assert capsys.readouterr().err == ""


def test_a_crash_stays_in_the_subprocess_and_is_not_remembered(records):
    assert fresh_start(Flaky(fault="crashes")) == "it crashed with status 9"
    assert not records.exists()


def test_a_difference_is_remembered_and_an_error_is_not(comparisons):
    for _ in range(2):
        assert fresh_start(Flaky()) == "it differs from the CPU in the words after the first deal"
        assert fresh_start(Flaky(fault="raises")) == "RuntimeError: out of memory"
    assert [game.fault for game, *_ in comparisons] == ["differs", "raises", "raises"]


def test_other_rules_source_or_versions_are_checked_again(comparisons, monkeypatch):
    fresh_start(HigherLower())
    fresh_start(HigherLower(ranks=5))
    monkeypatch.setattr(probe, "source_digest", lambda *_: "edited")
    fresh_start(HigherLower())
    monkeypatch.setattr(probe, "_version", lambda _: "99")
    fresh_start(HigherLower())
    fresh_start(HigherLower())
    assert len(comparisons) == 4


def test_an_empty_record_is_no_pass_and_an_unwritable_folder_no_fault(comparisons, records):
    fault = fresh_start(Flaky())
    (record,) = records.iterdir()
    record.write_text("")
    assert fresh_start(Flaky()) == fault != ""
    record.unlink()
    records.rmdir()
    records.write_text("a file where the folder should be")
    assert fresh_start(HigherLower()) == ""


def test_a_game_that_a_subprocess_cannot_import_is_checked_here(monkeypatch):
    class Local(Flaky):
        pass

    script = type("Script", (HigherLower,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Script", script, raising=False)
    assert fresh_start(Local()).startswith("it differs")
    assert fresh_start(script()) == ""


@pytest.mark.parametrize("version", ["12.8", "13.0"])
def test_a_missing_numba_cuda_says_what_to_install(version, monkeypatch, comparisons, records):
    monkeypatch.setattr(torch.version, "cuda", version)
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    fault = probe.verdict(Blackjack(), CUDA, "numba")
    assert fault.endswith(f'pip install "numba-cuda[cu{version[:2]}]"')
    assert not comparisons and not records.exists()


def test_a_failed_kernel_falls_back_to_tensors_on_the_same_device(one_gpu, monkeypatch):
    monkeypatch.setattr(probe, "_checked", lambda *request: "bad" * (request[2] == "numba"))
    with fake_tensors(), pytest.warns(UserWarning, match="cuda:0: bad. Using backend=torch"):
        env = Env(Blackjack(), 4)
    assert (env.backend, env.device) == ("torch", CUDA)
    with pytest.raises(VecgameError, match="kernel failed its check on cuda:0: bad"):
        Env(Blackjack(), 4, backend="numba")


def test_failed_tensors_stop_the_run(one_gpu, monkeypatch):
    monkeypatch.setattr(probe, "_checked", lambda *_: "bad")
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
