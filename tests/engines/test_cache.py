"""Numba's disk cache, on a copy of the package: it is used, and it is never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import vecgame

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
