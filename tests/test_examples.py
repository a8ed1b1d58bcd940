"""The examples run as they say, and learn."""

import os
import re
import subprocess
import sys
from pathlib import Path

import vecgame
from examples.higher_lower import HigherLower
from vecgame.policy import tabulate

ROOT = Path(__file__).parents[1]


def run(script, *arguments):
    command = [sys.executable, f"examples/{script}", *arguments]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_torchrl_learns_blackjack_and_the_solver_grades_it():
    before, after = map(float, re.findall(r"regret \w+: (\S+)", run("torchrl_ppo.py", "10")))
    assert 0 < after < before / 2


def test_an_outside_game_and_network_train_to_the_optimum(tmp_path):
    printed = run("higher_lower.py", f"out={tmp_path}", "device=cpu")
    assert "keeps the contract" in printed
    guesses_higher = tabulate(vecgame.Run(tmp_path).policy, HigherLower())[:, 1].tolist()
    assert guesses_higher[:6] == [1] * 6  # on the middle card, either guess will do
    assert guesses_higher[7:] == [0] * 6
