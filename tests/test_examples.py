"""The examples run as they say, and learn."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import vecgame
from examples.higher_lower import SHOWN, HigherLower, HigherLowerSolver, TowardsTheMiddle
from vecgame.narrator import Narrator
from vecgame.policy import tabulate
from vecgame.runs.curves import read_metrics
from vecgame.solver import Metric

ROOT = Path(__file__).parents[1]


def run(script, *arguments):
    command = [sys.executable, f"examples/{script}", *arguments]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_torchrl_learns_blackjack_and_the_solver_grades_it():
    before, after = map(float, re.findall(r"regret \w+: (\S+)", run("torchrl_ppo.py", "10")))
    assert 0 < after < before / 2


@pytest.mark.slow
def test_an_outside_game_and_network_train_to_the_optimum(tmp_path):
    printed = run("higher_lower.py", f"out={tmp_path}", "device=cpu")
    assert "keeps the contract" in printed
    guesses_higher = tabulate(vecgame.Run(tmp_path).policy, HigherLower())[:, 1].tolist()
    assert guesses_higher[:6] == [1] * 6  # on the middle card, either guess will do
    assert guesses_higher[7:] == [0] * 6
    assert json.loads((tmp_path / "result.json").read_text())["regret"] == pytest.approx(0)


class Keen(Narrator):
    keys = "lh"

    def show(self, words, actions, seat):
        return f"You see a {self.replay(words, actions)[SHOWN] + 2}"


class Skill(HigherLowerSolver):
    metric = Metric("skill", lower_is_better=False, floor=None)

    def grade(self, policy):
        figures = super().grade(policy)
        return figures | {"skill": -figures["regret"]}


class Dressed(HigherLower):
    """Has every hook that the example leaves out."""

    baselines, default_policy = ("low", "random"), "low"

    def make_policies(self):
        return {"low": TowardsTheMiddle(0)}

    def make_narrator(self):
        return Keen(self)

    def make_solver(self):
        return Skill(self)


PLAIN, DRESSED = (
    f"game._target_={name}" for name in ("examples.higher_lower.HigherLower", f"{__name__}.Dressed")
)


def test_an_outside_game_is_graded_played_and_recorded(cli, monkeypatch):
    assert cli.evaluate(PLAIN, "task=exact")["value"] == [pytest.approx(84 / 169)]
    assert cli.evaluate(PLAIN, "task=exact", "policy=random")["regret"] == pytest.approx(84 / 169)
    assert "no `sketch` or `export`" in cli.refusal("evaluate", PLAIN, "task=strategy")
    monkeypatch.setattr(sys, "stdin", io.StringIO("?\n" + "1\n" * 20))
    played = cli.evaluate(PLAIN, "task=play", "games=20")
    assert "shown " in cli.printed and "exact values" in cli.printed and played["cost"] > 0
    cli.evaluate(PLAIN, "task=histories", "games=20")
    games = [json.loads(line) for line in (cli.folder / "histories.jsonl").open()]
    assert sum(game["rewards"][0] for game in games) == played["policy_score"]
    for (move,) in (game["moves"] for game in games):
        assert (move["action"] == "higher") == (move["observation"]["shown"] < 7)


@pytest.mark.slow
def test_an_outside_game_brings_its_own_policies_narrator_and_metric(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("l\n" * 5))
    played = cli.evaluate(DRESSED, "task=play", "games=5")
    assert played["policy"] == "low" and played["score"] == played["policy_score"]
    assert "You see a" in cli.printed
    rules = DRESSED, "~game.players", "~game.decks", "~game.payoff"
    cli.train("-m", *rules, "games=8e4", "learner.lr=1e-9,0.02", "grades=2", "out=sweep")
    assert {"skill", "baseline/low"} < set(read_metrics(Path("sweep/0"))[-1])
    best, worst = cli.evaluate("task=sweep", "path=sweep")["ranking"]
    assert best["metric"] == "skill" and best["mean"] > worst["mean"]


@pytest.mark.slow
def test_the_quickstart_notebook_shows_progress_and_draws_its_run(cli):
    notebook, shown = nbformat.read(ROOT / "examples" / "quickstart.ipynb", 4), []

    class Client(NotebookClient):
        def process_message(self, message, *arguments):
            shown.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *arguments)

    for cell in notebook.cells:
        cell.source = cell.source.replace('"games=2e6"', '"games=2e6", "grades=2"')
    Client(notebook).execute()
    trained, plot, graded, played, asked = (c.outputs for c in notebook.cells if "outputs" in c)
    assert any("<progress" in page and "nash_conv" in page for page in shown)
    assert [output.text for output in trained if output.get("name") == "stderr"] == []
    assert "<img" in trained[-1].data["text/html"] and "image/png" in plot[-1].data
    assert "nash_conv" in graded[-1].data["text/plain"] and played
    assert asked[-1].data["text/plain"] == "'hit'"
