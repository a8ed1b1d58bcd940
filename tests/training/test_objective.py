"""objective=: the curve that ranks a run, ends it and picks its best policy."""

from pathlib import Path

import pytest

import vecgame

pytestmark = pytest.mark.usefixtures("few_sample_games")

SMALL = "game.players=2", "game.decks=0", "games=8192", "learner.batch=1024", "grades=8"


def curve(run, name):
    rows = vecgame.Run(run).metrics
    return {row["step"]: row[name] for row in rows if name in row and "nash_conv" in row}


@pytest.mark.parametrize(
    ("objective", "best_of"), [("error/win", min), ("loss/value", min), ("max:value/seat_1", max)]
)
def test_the_result_the_best_policy_and_stop_at_go_by_the_objective(cli, objective, best_of):
    name = objective.removeprefix("max:")
    result, points = cli.train(*SMALL, f"objective={objective}", "out=run"), curve("run", name)
    best = best_of(reversed(points), key=points.get)
    assert (result["metric"]["name"], result["objective"]) == (name, points[8192])
    assert result["best"] == {"games": best, "objective": points[best]}
    goal = best_of([*points.values()][:3])
    stopped = cli.train(*SMALL, f"objective={objective}", f"stop_at={goal!r}")
    assert stopped["games"] == min(games for games in points if points[games] == goal)


def test_a_sweep_is_ranked_again_by_another_curve(cli):
    cli.train("-m", *SMALL, "learner.win_weight=0,10", "out=sweep")
    for name in "error/win", "nash_conv":
        ranking = cli.evaluate("task=sweep", "path=sweep", f"objective={name}")["ranking"]
        finals = sorted((curve(f"sweep/{job}", name)[8192], [job]) for job in "01")
        assert [(row["mean"], row["jobs"]) for row in ranking] == finals
    said = cli.refusal("evaluate", "task=sweep", "path=sweep", "objective=error/wn")
    assert "Did you mean 'error/win'?" in said


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("objective=value/seat_0", "min:value/seat_0 or max:value/seat_0"),
        ("objective=error/cal", "Did you mean 'error/call'?"),
        ("objective=regret", "kuhn has no curve regret"),
        ("objective=error/win learner=mirror", "estimates no values"),
    ],
)
def test_an_objective_without_a_curve_is_refused_before_it_trains(cli, keys, cause):
    assert cause in cli.refusal("train", "game=kuhn", *keys.split(), "out=run")
    assert not Path("run/checkpoint.safetensors").exists()


def test_a_curve_that_the_learner_never_logs_ends_the_run_at_its_first_grade(cli):
    assert "Did you mean 'loss/value'?" in cli.refusal("train", *SMALL, "objective=loss/valu")
