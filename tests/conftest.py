import gc
import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pytest
import torch

from vecgame.cli import evaluate, train
from vecgame.games.blackjack.analysis import odds, solver
from vecgame.training import logger

# The tests run side by side, so each takes one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
torch.set_num_threads(1)

# Compiling and composing configs make many objects, and each full collection walks all of PyTorch.
gc.set_threshold(50_000)

ROOT = Path(__file__).parents[1]

# A virtual Mac may report MPS, and then fail to allocate anything on it.
if torch.backends.mps.is_available():
    try:
        torch.ones(1, device="mps").item()
    except RuntimeError:
        torch.backends.mps.is_available = lru_cache(lambda: False)

# Triton reads this as it is imported. Its interpreter runs the fused kernels on CPU tensors.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# The tree of a set of blackjack rules takes up to a second to build, so the tests share them.
_cached_tree = lru_cache(maxsize=6)(solver.Tree)
solver.Tree = lambda game: _cached_tree(replace(game, cut_card=0))
_KNOWN_ODDS = {}


@pytest.fixture(autouse=True)
def _shared_dealer_odds(monkeypatch):
    """The dealer's odds take most of a tree's time, and many sets of rules have the same."""
    compute = odds.dealer_odds

    def cached(game, gone):
        if game.shoe:  # no other test would use these
            return compute(game, gone)
        key = game.decks, game.hit_soft17, game.dealer_shows, hash(gone.numpy().tobytes())
        if key not in _KNOWN_ODDS:
            _KNOWN_ODDS[key] = compute(game, gone)
        return _KNOWN_ODDS[key].clone()

    monkeypatch.setattr(odds, "dealer_odds", cached)


class Commands:
    """Runs the two commands in a scratch folder, in this process unless told to start one."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self._count = 0
        self.printed = ""

    def _run(self, module, arguments):
        self._monkeypatch.setattr(sys, "argv", [module.__name__, *arguments])
        self._capsys.readouterr()
        try:
            module.main()
        finally:
            self.printed = "".join(self._capsys.readouterr())

    def _result(self, module, arguments):
        keys = dict(each.split("=", 1) for each in arguments if "=" in each)
        self._count += 1
        out = keys.get("resume") or keys.get("out")
        self._run(module, arguments if out else [*arguments, f"out=job{self._count}"])
        self.folder = Path(out or f"job{self._count}")
        return None if "-m" in arguments else json.loads((self.folder / "result.json").read_text())

    def train(self, *arguments):
        return self._result(train, arguments)

    def evaluate(self, *arguments):
        return self._result(evaluate, arguments)

    def refusal(self, command, *arguments):
        """What the command says as it exits with a failure."""
        with pytest.raises(SystemExit) as stop:
            getattr(self, command)(*arguments)
        assert stop.value.code
        said = f"{self.printed}{stop.value.code}"
        assert "Traceback" not in said and "Error executing job" not in said
        return said

    def start(self, *arguments, python=(), **options):
        """train.py in a process of its own."""
        line = [sys.executable, *python, ROOT / "train.py", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(line, text=True, **pipes, **options)


@pytest.fixture
def cli(tmp_path, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    # PyTorch's compiler, which `torch.optim` imports, expects this one to have a cache.
    monkeypatch.setattr("torch.backends.mps.is_available", lru_cache(lambda: False))
    # Hydra composes each config twice, the first time only to see whether it sets `hydra.mode`.
    monkeypatch.setattr("hydra._internal.hydra.Hydra.get_mode", lambda *_, **__: None)
    # A run's pictures take longer than a small run does. test_logger.py draws real ones.
    monkeypatch.setattr(logger, "_drawn", lambda sketch: logger.Png(b"", 1, 1))
    # So do the sample games of a large game, which a network has to play.
    monkeypatch.setattr("vecgame.training.evaluator._GAMES_IF_LARGE", 600)
    return Commands(monkeypatch, capsys)


@pytest.fixture
def short_pilot(monkeypatch):
    """A bet ramp is chosen on few rounds."""
    monkeypatch.setattr("vecgame.games.blackjack.counting.pricing._SMALLEST_PILOT", 10_000)


@pytest.fixture
def few_sample_games(monkeypatch):
    """For tests that do not look at the strength in sample games."""
    for name in ("_GAMES", "_GAMES_IF_LARGE"):
        monkeypatch.setattr(f"vecgame.training.evaluator.{name}", 60)


@pytest.fixture
def rough_removal_effects(monkeypatch):
    """A counter's report takes Hi-Lo's tags for them, since the true ones need eleven solvers."""
    hilo = [-1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, -1.0]
    monkeypatch.setattr("vecgame.models.counting.report.removal_effects", lambda game: hilo)
