"""Numba's disk cache, on a copy of the package: it is used, and it is never stale."""

import inspect
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import vecgame
from vecgame.engines import drivers, launch
from vecgame.engines.sources import source_digest
from vecgame.models.evolution.genome import by_votes

START = """
from numba.core.event import install_recorder
from vecgame import Env
from vecgame import TwentyOne

with install_recorder("numba:compile") as compiles:
    states = [Env(TwentyOne(), 64, device="cpu", backend=b).reset() for b in ("numba", "torch")]
assert states[0].observation.equal(states[1].observation), "the kernel is stale"
print(len(compiles.buffer), states[0].observation.sum().item())
"""


def test_a_second_start_compiles_nothing_and_an_edit_to_a_helper_recompiles(tmp_path):
    package = tmp_path / "vecgame"
    skip = shutil.ignore_patterns("__pycache__", "conf")
    shutil.copytree(Path(vecgame.__file__).parent, package, ignore=skip)
    env = {**os.environ, "PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def start():
        command = [sys.executable, "-c", START]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return tuple(map(int, done.stdout.split()))

    compiles, cards = start()
    assert compiles > 0
    assert start() == (0, cards)

    helper = package / "games" / "cards.py"
    with helper.open("a") as file:
        file.write("\n_LOW_DECK, _HIGH_DECK = _lanes([4] * 5), _lanes([52] * 5)\n")
    compiles, other_cards = start()
    assert compiles > 0
    assert other_cards != cards


def test_the_digest_follows_a_users_imports_into_any_folder(tmp_path, monkeypatch):
    files = {
        "mine/kernel.py": "from .deep.helper import RANKS",
        "mine/deep/helper.py": "from elsewhere import RANKS",
        "elsewhere.py": "import torch\nRANKS = 13",
        "mine/unused.py": "",
    }
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    kernel = import_module("mine.kernel")
    for name, source in files.items():
        before = source_digest(kernel)
        (tmp_path / name).write_text(source + "\n# edited")
        assert (source_digest(kernel) != before) == (name != "mine/unused.py")
    for module in ("mine", "mine.kernel", "mine.deep", "mine.deep.helper", "elsewhere"):
        del sys.modules[module]


@pytest.mark.parametrize("game", [vecgame.Blackjack, vecgame.TwentyOne, vecgame.Holdem])
def test_the_digest_covers_every_module_that_a_kernels_globals_lead_to(game, monkeypatch):
    read, read_bytes = set(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.add(path) or read_bytes(path))
    source_digest(game.kernel, by_votes, launch.compiled)
    waiting, reached = [game.kernel, by_votes, drivers], set()
    while waiting:
        module = inspect.getmodule(waiting.pop())
        if module and module.__name__.startswith("vecgame") and module not in reached:
            reached.add(module)
            waiting += vars(module).values()
    assert len(reached) > 8 and {Path(module.__file__) for module in reached} <= read
