"""`stop_at`, `max_seconds`, `keep`, `RUN:best`, and the deck that grades a run."""

import shutil
from pathlib import Path

import pytest
import torch
from learning import setup_for
from places import FIXTURES

from vecgame import Kuhn, Run, Trainer, TwentyOne, grade, load_policy
from vecgame.grading.exact import solver_for
from vecgame.models import Threshold
from vecgame.policy import tabulate
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import read_result
from vecgame.training.compose import compose
from vecgame.training.evaluator import Evaluator

SMALL = "game.players=2", "games=4e4", "learner.batch=1000", "grades=8"


def grades(folder, name="nash_conv"):
    return {row["games"]: row[name] for row in Run(folder).metrics if name in row}


@pytest.mark.slow
def test_stop_at_ends_at_the_first_grade_that_good_and_a_new_value_trains_on(cli):
    cli.train(*SMALL, "out=whole")
    games = next(games for games, value in grades("whole").items() if value <= 0.2)
    result = cli.train(*SMALL, "stop_at=0.2", "out=run")
    assert (result["status"], result["stopped_by"], result["games"]) == ("done", "stop_at", games)
    assert cli.train("resume=run") == result and "change that to train on" in cli.printed
    assert "stopped_by" not in cli.train("resume=run", "stop_at=null")
    assert grades("run") == grades("whole")


@pytest.mark.slow
def test_stop_at_follows_a_metric_that_rises_and_warns_below_the_solvers_error(cli):
    result = cli.train(*SMALL, "opponents=random", "stop_at=0.6")
    assert result["stopped_by"] == "stop_at" and result["objective"] >= 0.6
    with pytest.warns(UserWarning, match="stop_at=1e-06 cannot be met"):
        Trainer(*SMALL, "stop_at=1e-6").close()


def test_max_seconds_ends_a_run_as_done_with_a_grade(cli):
    result = cli.train(*SMALL, "max_seconds=0", "games=1e9", "grades=1", "out=run")
    assert (result["status"], result["stopped_by"], result["games"]) == (
        "done",
        "max_seconds",
        1000,
    )
    assert grades("run") == {1000: result["nash_conv"]}
    assert cli.train("resume=run", "max_seconds=1000", "games=3000")["games"] == 3000


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["learner=dqn learner.lr=0.1", "learner=cfr"])
def test_kept_policies_are_evenly_spaced_and_the_best_has_the_best_grade(cli, learner):
    keys = "game=kuhn", *learner.split(), "learner.batch=500", "games=1e4", "grades=10000"
    result = cli.train(*keys, "keep=4", "out=run")
    curve, run = grades("run"), Run("run")
    assert [*run.generations] == ["5", "10", "15", "20"]
    for update, policy in run.generations.items():
        assert grade(Kuhn(), policy)["nash_conv"] == pytest.approx(curve[500 * int(update)])
    best = grade(Kuhn(), load_policy("run:best", Kuhn()))["nash_conv"]
    assert best == pytest.approx(min(curve.values())) == curve[result["best"]["games"]]


@pytest.mark.slow
def test_a_new_run_starts_from_the_best_policy_of_another(cli):
    first = cli.train(*SMALL, "learner.lr=0.3", "learner.schedule=constant", "out=run")
    assert first["best"]["objective"] < first["nash_conv"]
    warm = cli.train("init_from=run:best", "learner.lr=1e-12", "games=1")
    assert warm["nash_conv"] == pytest.approx(first["best"]["objective"], rel=1e-3)
    assert "has no best policy" in cli.refusal("evaluate", f"policy={FIXTURES}/format1-league:best")


def test_a_curve_never_falls_below_the_solvers_error(cli):
    game = TwentyOne(players=2)
    evaluator = Evaluator(compose(SMALL), setup_for(game))
    assert evaluator.exact_scores([load_policy("optimal", game)])[0]["nash_conv"] == 1e-5
    solved = solver_for(game).for_curves().grade(Threshold(game, 17))["nash_conv"]
    assert evaluator.exact_scores([Threshold(game, 17)])[0]["nash_conv"] == solved


@pytest.mark.slow
def test_an_older_run_keeps_the_infinite_decks_grade_and_opponent(cli):
    """The fixture is `game.players=2 opponents=optimal`, on one deck."""
    shutil.copytree(FIXTURES / "format2-opponents", "old")
    game = TwentyOne(players=2)
    typed = ("learner=selfplay", "learner.batch=1000", "opponents=optimal")
    for games in (3000, 4000):  # the second starts from a checkpoint in the present format
        with Trainer("resume=old", *typed, f"games={games}") as trainer:
            (opponent,) = trainer.learner.setup.opponents
            run = trainer.fit()
        played = tabulate(opponent, game)
        assert torch.equal(played, tabulate(load_policy("optimal_infinite", game), game))
        assert not torch.equal(played, tabulate(load_policy("optimal", game), game))
        assert grades("old")[games] == grade(game, run.policy)["nash_conv_infinite"]
    assert not Checkpoint.load(Path("old")).is_graded_on_its_deck
    assert read_result(Path("old"))["assumes"].startswith("the infinite deck, although")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fixture", "keys", "metric"),
    [
        (
            "format1-league",
            "learner=league learner.survivors=2 learner.generation=1e6",
            "nash_conv",
        ),
        ("format2-opponents", "opponents=optimal learner.batch=1000", "baseline/opponents=optimal"),
    ],
)
def test_a_sweep_ranks_the_two_decks_apart(cli, fixture, keys, metric):
    def ranking():
        rows = cli.evaluate("task=sweep", "path=sweep")["ranking"]
        return [(row["metric"], row["settings"], row["jobs"]) for row in rows]

    shutil.copytree(FIXTURES / fixture, "sweep/0")
    assert ranking() == [(metric, "all", ["0"])]
    same = "game.players=2", "model.hidden=[2]", "games=2000", "grades=1", *keys.split()
    earlier = (
        "lr=5e-3",
        "focus=0.03",
        "warmup=0",
        "betas=[0.9,0.99]",
        "value_weight=0.1",
        "win_weight=0.02",
    )
    same += "model.win_per_action=false", *(f"learner.{each}" for each in earlier)
    assert cli.train(*same, "seed=1", "out=sweep/1")["graded_decks"] == 1
    assert ranking() == [(metric, "all", ["1"]), (f"{metric}_infinite", "all", ["0"])]
