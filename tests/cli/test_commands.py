"""The two commands as a user types them."""

import csv
import io
import json
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from places import REFERENCE
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vecgame
from vecgame import progress
from vecgame.grading.exact import solver_for
from vecgame.models import NetworkPolicy, SelfPlay
from vecgame.runs.curves import read_metrics
from vecgame.training import evaluator

CHART = REFERENCE / "chart_6d_s17_das.csv"
SMALL = "game.players=2", "games=4e4"
SWEPT = *SMALL, "learner.batch=512", "grades=1"


@pytest.mark.slow
def test_a_run_and_its_evaluation(cli):
    result = cli.train("game.players=2", "game.decks=0", "games=3e5", "out=my runs/café (1)")
    run = cli.folder
    assert (result["status"], result["device"], result["backend"]) == ("done", "cpu", "numba")
    assert result["games"] == 301_056
    assert {path.name for path in Path().iterdir()} == {"my runs"}

    exact = cli.evaluate(f"policy={run}", "task=exact")
    assert (
        exact["nash_conv"] == result["nash_conv"] == pytest.approx(sum(exact["best_response_gain"]))
    )
    assert exact["acting"] == "greedy"
    played = cli.evaluate(f"policy={run}", "games=1e6")
    for seat, value in zip(played["seats"], exact["value"], strict=True):
        assert abs(seat["mean"] - value) < 4 * seat["stderr"]
    sampled = cli.evaluate(f"policy={run}", "task=exact", "temperature=0.5")
    assert sampled["acting"] == "sampled" and sampled["nash_conv"] > 2 * exact["nash_conv"]
    assert cli.evaluate(f"policy={run}:1", "task=exact")["nash_conv"] > exact["nash_conv"]
    assert cli.evaluate(f"policy={run}", "game.decks=2", "games=10")["rules"]["decks"] == 2

    opened = vecgame.Run(run)
    assert opened.ask(hands=[["K", 9], [10, 4]], seat=1) == "hit"
    assert opened.ask(hands=[["K", 7], [10, 10]], seat=1) == "hold"

    with pytest.raises(vecgame.VecgameError, match="take hands and seat"):
        opened.ask(hand=[10, 6])
    with pytest.raises(vecgame.VecgameError, match="was made for twenty_one-v1"):
        vecgame.match(vecgame.Blackjack(), opened.policy)

    events = EventAccumulator(str(run)).Reload()
    curves = {"nash_conv", "value/seat_1", "win_rate/seat_0", "loss/advantage", "baseline/random"}
    assert curves | {"calibration/win_error", "speed/games_per_second"} < {
        *events.Tags()["scalars"]
    }
    assert events.Scalars("nash_conv")[-1].value == pytest.approx(result["nash_conv"])
    assert events.Tags()["images"] == ["strategy", "values"]
    assert b"learner.lr" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]


@pytest.mark.slow
def test_grades_come_from_the_snapshots_and_never_change_what_is_learned(cli, monkeypatch):
    line = "game.players=3", "games=2e5", "learner.batch=1024"
    asked = cli.train(*line, "grades=7", "out=asked")
    tabulated, tabulate = [], evaluator.tabulate
    monkeypatch.setattr(evaluator, "tabulate", lambda p, *a: tabulated.append(p) or tabulate(p, *a))
    usual = cli.train(*line, "out=usual")
    assert usual["nash_conv"] == asked["nash_conv"]
    assert sum("nash_conv" in row for row in read_metrics(Path("asked"))) == 7
    assert sum("nash_conv" in row for row in read_metrics(Path("usual"))) > 1
    assert not tabulated


@pytest.mark.slow
def test_other_libraries_log_nothing_to_the_terminal(cli):
    Path("mine.py").write_text(
        "import logging\n"
        "from vecgame.models import SelfPlay\n"
        "class Learner(SelfPlay):\n"
        "    def closing_report(self):\n"
        "        logging.getLogger('numba.cuda.cudadrv.driver').info('init')\n"
        "        logging.getLogger('matplotlib.font_manager').warning('building the font cache')\n"
        "        logging.getLogger('mine').warning('my own warning')\n"
        "        return {}\n"
    )
    said = cli.start(*SWEPT, "learner._target_=mine.Learner", "out=run").communicate()[0]
    assert "my own warning" in said and "init\n" not in said and "font" not in said


class Warm(SelfPlay):
    def policy(self):
        return NetworkPolicy(super().policy().network, 0.1)


def test_a_run_plays_as_it_was_saved(cli):
    trained = cli.train(*SWEPT, f"learner._target_={__name__}.Warm", "out=run")
    assert trained["acting"] == "sampled" and "for sampled play" in cli.printed
    saved, greedy = (cli.evaluate("policy=run", "task=exact", *k) for k in ((), ["temperature=0"]))
    assert (saved["acting"], greedy["acting"]) == ("sampled", "greedy")
    run = vecgame.Run("run")
    solver = solver_for(run.game)
    assert trained["nash_conv"] == pytest.approx(solver.for_curves().grade(run.policy)["nash_conv"])
    assert saved["nash_conv"] == solver.grade(run.policy)["nash_conv"] != greedy["nash_conv"]


class Deep(torch.nn.Sequential):
    def __init__(self, game, hidden):
        super().__init__(*(torch.nn.Linear(width, width) for width in hidden))


def test_a_model_is_refused_before_it_is_filled(cli, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5e8))
    deep = f"model.hidden={[8192] * 40}"
    assert "a model of 2,6" in cli.refusal("train", deep)
    assert "only its first layers" in cli.refusal("train", deep, f"model._target_={__name__}.Deep")


class Greedy(SelfPlay):
    def update(self):
        return torch.empty(2**60, dtype=torch.uint8)


def test_running_out_of_memory_gives_no_traceback(cli):
    assert "out of memory" in cli.refusal("train", *SMALL, f"learner._target_={__name__}.Greedy")


class Slow(SelfPlay):
    def closing_report(self):
        spoke_at = progress._status.spoke_at
        while progress._status.spoke_at == spoke_at:
            time.sleep(0.01)
        return {}


def test_long_work_is_never_silent(cli, monkeypatch):
    monkeypatch.setattr(progress, "LONGEST_SILENCE", 0.05)
    result = cli.train(*SWEPT, f"learner._target_={__name__}.Slow")
    assert "still working after" in cli.printed and result["setup_seconds"] > 0


@pytest.mark.slow
def test_blackjack_tasks(cli):
    exact = cli.evaluate(f"policy={CHART}", "task=exact")
    assert exact["value"] == pytest.approx([-0.0040592], abs=1e-6)
    hand = cli.evaluate("task=hand", "hand=[A,7]", "upcard=2")
    assert hand["actions"] == pytest.approx(
        {"stand": 0.124001, "hit": 0.063289, "double": 0.120980}, abs=1e-6
    )
    assert cli.evaluate("task=hand", "game=blackjack_instant21", "hand=[9,9]", "upcard=[10,7]")[
        "actions"
    ]["stand"] == pytest.approx(1)
    cli.evaluate("policy=basic", "task=strategy")
    assert (cli.folder / "strategy.csv").read_text().split() == CHART.read_text().split()


def test_a_chart_may_be_a_folder_of_files(cli):
    header, *rows = CHART.read_text().splitlines()
    Path("chart").mkdir()
    for kind in ("hard", "soft", "pair"):
        own = [row.removeprefix(f"{kind} ") for row in rows if row.startswith(kind)]
        Path("chart", f"{kind}.csv").write_text("\n".join([header, *own]))
    assert cli.evaluate("policy=chart", "task=exact")["regret"] == 0


def test_a_users_own_network_and_learner(cli):
    Path("mine.py").write_text(
        "from vecgame.models import MLP, SelfPlay\n"
        "class Net(MLP):\n"
        "    def __init__(self, game, hidden, width: int):\n"
        "        super().__init__(game, [width])\n"
        "class Learner(SelfPlay):\n"
        "    def closing_report(self):\n"
        "        return {'width': self.policy().network.layers[0].out_features}\n"
    )
    mine = "model._target_=mine.Net", "learner._target_=mine.Learner"
    assert cli.train(*SMALL, *mine, "+model.width=7", "out=run")["width"] == 7
    assert cli.evaluate("policy=run", "games=100")["games"] == 100
    assert "model.width must be a whole" in cli.refusal("train", *mine, "+model.width=0.5")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train device=cuda", "device=cuda is not available"),
        ("train device=tpu", "device must be"),
        ("train sede=1", "unknown key 'sede'"),
        ("train +sede=1", "Did you mean 'seed'"),
        ("train game.dekcs=1", "Did you mean 'decks'"),
        ("train +learner.rate=1", "unknown key 'learner.rate'"),
        ("train game=poker", "Could not find 'game/poker'"),
        ("train game.players=7", "game.players must be between 2 and 6"),
        ("train learner.lr=nan", "learner.lr must be a finite number"),
        ("train games=0", "games must be between"),
        ("train games=1.5", "whole number"),
        ("train seed=-1", "seed must be between"),
        ("train tables=1e12", "needs about"),
        ("train learner.batch=1e12", "needs about"),
        ("train learner.batch=1e7 model.hidden=[8192]", "needs about"),
        (
            "train learner=league learner.generation=1e12 learner.batch=1e12 games=1e12",
            "needs about",
        ),
        ("train learner=league learner.survivors=4", "must be less than learner.size=4"),
        ("train learner.betas=[0.9]", "learner.betas takes two numbers"),
        ("train learner.schedule=step", "learner.schedule must be one of"),
        ("train model.activation=swish", "model.activation must be one of"),
        ("train keep=1e6", "keep must be between 0 and 1000"),
        ("train model.hidden=[0]", "model.hidden must be between"),
        ("train model._target_=os.system", "not a subclass"),
        ("train model._target_=no.such.Thing", "cannot import"),
        ("train game=blackjack learner=league", "needs opponents"),
        ("train learner=tiny_backprop", "needs model=tiny"),
        ("train out=", "out= is empty"),
        ("train out=[a,b]", "expected one path"),
        ("train game=null experiment=null seed=x", "seed must be"),
        ("evaluate policy=~nobody-at-all/x", "is not a run folder"),
        ("evaluate policy=random temperature=1", "is for networks"),
        ("train resume=nowhere", "does not exist"),
        ("train resume=.", "holds no checkpoint"),
        ("evaluate policy=radnom", "Did you mean 'random'"),
        ("evaluate policy=threshold:x", "whole number"),
        ("evaluate policy=basic game=twenty_one", "has no policy 'basic'"),
        (f"evaluate policy={CHART} game=twenty_one", "blackjack chart"),
        ("evaluate policy=basic opponents=random", "one seat"),
        ("evaluate policy=random opponents=[random,random]", "one opponent or 3"),
        ("evaluate policy=rollout task=exact", "can only be simulated"),
        ("evaluate policy=random task=exact game.players=6", "no exact solver"),
        ("evaluate task=guess", "task must be one of"),
        ("evaluate task=hand", "needs a hand"),
        ("evaluate task=hand hand=[8,X] upcard=2", "'X' is not a card"),
        ("evaluate hand=[8,8]", "no use for hand"),
        ("evaluate task=crossplay policy=random", "several policies"),
        ("evaluate task=sweep path=nowhere", "does not exist"),
    ],
)
def test_bad_input_names_its_cause(cli, line, cause):
    assert cause in cli.refusal(*line.split())


@pytest.mark.slow
def test_a_sweep_survives_a_failed_job_and_is_ranked(cli):
    swept = "learner.lr=1e-5,-1,1e-2", "seed=0,1", "together=false"
    cli.refusal("train", "-m", *SWEPT, *swept, "out=sweep")
    alone = cli.train(*SWEPT, "learner.lr=1e-2", "seed=1")
    assert json.loads(Path("sweep/5/result.json").read_text())["nash_conv"] == alone["nash_conv"]
    assert "already holds a sweep" in cli.refusal("train", "-m", "seed=0,1", "out=sweep")
    cli.train("-m", *SWEPT, "learner.lr=1e-5", "seed=0,1", "out=sweep", "if_exists=resume")
    assert cli.printed.count("has finished") == 2

    Path("sweep/0/result.json").unlink()  # as after a kill
    result = cli.evaluate("task=sweep", "path=sweep")
    first, second = result["ranking"]
    assert (first["settings"], first["runs"]) == ("learner.lr=0.01", 2)
    assert first["mean"] < second["mean"] and second["interval95"] is None
    failures = [(each["job"], each["status"]) for each in result["failures"]]
    assert failures == [("0", "unfinished"), ("2", "failed"), ("3", "failed")]
    assert "learner.lr must be" in cli.printed and (cli.folder / "sweep.png").exists()
    shutil.rmtree("sweep/4")
    assert cli.evaluate("task=sweep", "path=sweep")["failures"][-1]["job"] == "4"


@pytest.mark.slow
def test_crossplay_equals_its_matches_and_keeps_names_as_text(cli):
    cli.train(*SMALL, "out='=run $x$'".replace("'", ""))
    table = cli.evaluate("task=crossplay", "policy=['=run $x$',threshold:17]", "games=8000")
    rows = list(csv.DictReader((cli.folder / "crossplay.csv").open()))
    assert rows[0]["policy"] == "'=run $x$" and (cli.folder / "crossplay.png").exists()
    single = cli.evaluate("policy=threshold:17", "opponents==run $x$", "games=2000")
    assert (table["mean"][1][0], table["stderr"][1][0]) == (single["mean"], single["stderr"])
    assert cli.evaluate("task=crossplay", "policy==run $x$", "games=90")["policies"] == [
        "1",
        "4",
        "final",
    ]


def test_play_scores_a_person_beside_the_policy(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("x\n\n?\n" + " S \n" * 20))
    result = cli.evaluate("task=play", "game=blackjack", "game.decks=0", "games=20")
    assert cli.printed.count("not one of the choices") == 2 and "exact values" in cli.printed
    assert 0 < result["best_decisions"] < result["decisions"] and result["cost"] > 0
    for name, score in (("threshold:0", "score"), ("basic", "policy_score")):
        same = cli.evaluate(f"policy={name}", "game=blackjack", "game.decks=0", "games=20")
        assert same["mean"] * 20 == pytest.approx(result[score])


def test_play_shows_a_networks_values_and_ends_with_the_input(cli, monkeypatch):
    cli.train(*SMALL, "out=run")
    monkeypatch.setattr(sys, "stdin", io.StringIO("hold\ns\n"))
    result = cli.evaluate("task=play", "policy=run", "hints=true")
    assert (result["status"], result["games"]) == ("done", 2)
    assert all(word in cli.printed for word in ("values hold", "hit", "win", "to act"))
