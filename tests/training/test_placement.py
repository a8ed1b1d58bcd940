"""Which device a job gets. The GPUs are imagined, and their check is replaced by its verdict."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hydra.types import RunMode
from omegaconf import OmegaConf

from examples.higher_lower import HigherLower
from vecgame import Blackjack, Env, load_policy, match
from vecgame.cli.config import EvaluateConfig
from vecgame.cli.tasks.evaluation import Evaluation
from vecgame.engines import fastest_device
from vecgame.engines.jit import cuda
from vecgame.engines.selftest import device_check
from vecgame.models.rl.ranks import Ranks
from vecgame.runs.targets import named_class
from vecgame.sweeps import launcher
from vecgame.training.stack import _open_engine

SELFPLAY, TINY = "vecgame.models.SelfPlay", "vecgame.models.TinyBackprop"


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs. Set `fault` to have the kernels fail on them."""
    machine = SimpleNamespace(current=0, fault="")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: machine.current)
    monkeypatch.setattr(
        torch.cuda, "set_device", lambda to: setattr(machine, "current", getattr(to, "index", to))
    )
    monkeypatch.setattr(cuda, "missing", lambda device: machine.fault or None)
    monkeypatch.setattr(device_check, "_cached_fault", lambda *_: None)
    for module in ("training.stack", "cli.tasks.evaluation"):
        monkeypatch.setattr(f"vecgame.{module}.open_engine", lambda _, device, *__: str(device))
    return machine


def trains_on(device="auto", learner=SELFPLAY, sweep=None):
    config = SimpleNamespace(device=device, backend="auto", learner={"_target_": learner})
    if sweep:
        joblib = {"mode": RunMode.MULTIRUN, "launcher": {"_target_": "Joblib"}}
        launcher.take_a_gpu(OmegaConf.create(joblib | {"sweep": {"dir": sweep}}), vars(config))
    kind = named_class("learner", config.learner)
    return _open_engine(
        SimpleNamespace(config=config, game=Blackjack(), learner_class=kind), Ranks()
    )


def test_training_takes_a_gpu_only_if_that_is_faster(gpus):
    assert [trains_on(), trains_on(learner=TINY)] == ["cuda:0", "cpu"]
    assert trains_on("cuda", TINY) == "cuda:0"
    gpus.fault = "no numba-cuda"
    with pytest.warns(UserWarning, match=r"no numba-cuda. Using device=cpu, .* slower"):
        assert trains_on() == "cpu"


@pytest.mark.parametrize(
    ("keys", "device"),
    [
        ({"policy": "basic"}, "cpu"),
        ({"policy": "basic", "games": 10**9}, "cuda:0"),
        ({"policy": "basic", "games": 10**9, "task": "exact"}, "cpu"),
        ({"policy": "optimal", "games": 10**9}, "cuda:0"),
        ({"policy": "rollout"}, "cuda:0"),
        ({"policy": "rollout", "games": 100}, "cpu"),
    ],
)
def test_evaluation_takes_a_gpu_only_for_long_play(gpus, keys, device):
    usual = {"device": "auto", "backend": "auto", "task": "match", "trust": False}
    usual |= {"game": {"_target_": "vecgame.Blackjack", "decks": 0}}
    config = dict.fromkeys(field.name for field in fields(EvaluateConfig)) | usual | keys
    assert Evaluation(EvaluateConfig(**config), Path(), "").engine == device


def test_a_match_of_a_policy_that_computes_on_the_cpu_stays_there(gpus):
    game = Blackjack(decks=0)
    policy = load_policy("random", game)
    policy.suits_gpu = False
    assert match(game, policy, games=10).games == 10


def test_a_mac_takes_the_cpu_wherever_there_is_a_kernel(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    env = Env(Blackjack(), 4)
    assert (env.device.type, env.backend) == ("cpu", "numba")
    assert fastest_device(Blackjack(), "auto", suits_gpu=True).type == "cpu"
    assert fastest_device(Blackjack(), "torch", suits_gpu=True).type == "mps"
    assert fastest_device(HigherLower(), "auto", suits_gpu=True).type == "mps"


def test_joblib_starts_one_job_a_gpu_or_else_one_a_core(gpus):
    jobs = launcher.jobs_side_by_side
    assert [jobs(name, SELFPLAY) for name in ("auto", "cuda", "cuda:1", "cpu")] == [2, 2, 1, -1]
    assert [jobs("auto", TINY), jobs("cuda", TINY), jobs("auto", "no.such.Learner")] == [-1, 2, 2]
    gpus.fault = "no numba-cuda"
    assert [jobs("auto", SELFPLAY), jobs("auto", SELFPLAY, "torch")] == [-1, 2]


def test_each_process_of_a_sweep_keeps_a_gpu_of_its_own(gpus, tmp_path):
    hold = "import filelock, sys\nwith filelock.FileLock(sys.argv[1]):\n    print(), input()"
    command = [sys.executable, "-uc", hold, tmp_path / ".vecgame.place0.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other_job:
        other_job.stdout.readline()
        assert trains_on(sweep=tmp_path) == "cuda:1"
        other_job.communicate(b"\n")
    assert trains_on("cuda", sweep=tmp_path) == "cuda:1"
    gpus.current = None
    assert (trains_on(learner=TINY, sweep=tmp_path), gpus.current) == ("cpu", None)
    assert trains_on("cuda:0", sweep=tmp_path) == "cuda:0"
