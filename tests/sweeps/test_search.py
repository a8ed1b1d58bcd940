"""sweeper=optuna: what its study is told, and that no trial is lost or repeated."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean

import pytest
import yaml
from places import FIXTURES

import vecgame
from vecgame.runs.folder import read_result

optuna = pytest.importorskip("optuna", "5")
pytestmark = pytest.mark.usefixtures("few_sample_games")

SEARCH = "-m", "sweeper=optuna", "game=kuhn", "games=2048", "learner.batch=256", "grades=1"
RATES = "learner.lr=tag(log,interval(1e-5,1e-1))"


def trials(database, name=None):
    return optuna.load_study(study_name=name, storage=f"sqlite:///{database}").trials


def summary(sweep):
    return [(t.number, t.state.name, t.params, t.value) for t in trials(f"{sweep}/study.db")]


def test_a_round_is_one_stack_and_a_trial_is_the_mean_over_its_seeds(cli):
    cli.train(*SEARCH, RATES, "seed=0,1,2", "hydra.sweeper.n_trials=4", "retest=2", "out=study")
    runs = vecgame.Sweep("study").runs
    searched, retests = runs[:12], runs[12:]
    assert {read_result(Path("study", run["job"]))["together"] for run in searched} == {12}
    for trial in (told := trials("study/study.db")):
        own = [run for run in searched if run["learner.lr"] == trial.params["learner.lr"]]
        assert [run["seed"] for run in own] == [0, 1, 2]
        assert trial.value == pytest.approx(geometric_mean(run["objective"] for run in own))
    found = yaml.safe_load(Path("study/optimization_results.yaml").read_text())
    best, second, *_ = sorted(told, key=lambda trial: trial.value)
    assert (found["best_params"], found["best_value"]) == (best.params, best.value)
    assert [run["seed"] for run in retests] == [1000, 1001, 1002] * 2
    for trial, own in (best, retests[:3]), (second, retests[3:]):
        value = pytest.approx(geometric_mean(run["objective"] for run in own))
        assert {"params": trial.params, "value": value} in found["retest"]


def test_a_failed_trial_is_the_worst_and_a_repeated_one_is_not_trained_again(cli):
    keys = "hydra.sweeper.n_trials=8", "hydra/sweeper/sampler=random", "retest=0", "out=study"
    said = cli.refusal("train", *SEARCH, "learner.lr=interval(-2,-1)", *keys)
    assert "every trial failed" in said
    cli.train(*SEARCH, "learner.lr=choice(-1,1e-2)", *keys)
    values = {trial.params["learner.lr"]: trial.value for trial in trials("study/study.db")}
    (done,) = (run for run in vecgame.Sweep("study").runs if run["status"] == "done")
    assert values == {-1: float("inf"), 1e-2: done["objective"]}


def test_optunas_pruner_stops_the_trials_that_are_below_the_median(cli):
    keys = "prune=true", "hydra.sweeper.n_trials=8", "hydra/sweeper/sampler=random", "retest=0"
    cli.train(*SEARCH, RATES, *keys, "out=study")
    told, runs = trials("study/study.db"), vecgame.Sweep("study").runs
    low, high = sorted(trial.intermediate_values[1] for trial in told[:4])[1:3]
    for trial, run in zip(told[4:], runs[4:], strict=True):
        assert (run["games"] == 256) == (trial.intermediate_values[1] > (low + high) / 2)
        assert (run["status"] == "pruned") == (trial.state.name == "PRUNED")
    assert {run["status"] for run in runs[4:]} == {"pruned", "done"}


@pytest.mark.parametrize(
    ("keys", "direction", "value"),
    [("opponents=random", "MAXIMIZE", "objective"), ("stop_at=5", "MINIMIZE", "games")],
)
def test_the_study_follows_what_ranks_the_runs(cli, keys, direction, value):
    cli.train(*SEARCH, RATES, keys, "hydra.sweeper.n_trials=1", "retest=0", "out=study")
    study = optuna.load_study(study_name=None, storage="sqlite:///study/study.db")
    assert study.direction.name == direction
    assert study.best_value == pytest.approx(read_result(Path("study/0"))[value])


def test_each_kind_of_range_gives_values_that_hydra_would_list(cli):
    ranges = "learner.minibatch=range(2,6,2)", "learner.magnet=range(1,0.5,-0.25)"
    others = "learner.headroom=int(interval(2,3))", "learner.optimizer_kwargs=null,{}"
    cli.train(*SEARCH, *ranges, *others, "hydra.sweeper.n_trials=1", "retest=0", "out=study")
    (trial,), kinds = trials("study/study.db"), optuna.distributions
    assert [*trial.distributions.values()] == [
        kinds.IntDistribution(2, 4, step=2),
        kinds.FloatDistribution(0.75, 1, step=0.25),
        kinds.IntDistribution(2, 3),
        kinds.CategoricalDistribution(["null", "{}"]),
    ]


@pytest.mark.slow
def test_a_killed_search_ends_with_the_trials_of_an_unbroken_one(cli, monkeypatch):
    """It is killed as it trains, and stopped as it asks, as it tells, and before its retest."""
    line = *SEARCH, RATES, "hydra.sweeper.n_trials=6", "hydra.sweeper.n_jobs=2", "retest=1"
    line += "prune=true", "hydra.sweeper.pruner.n_startup_trials=2", "together=false"
    cli.train(*line, "out=whole")
    line += "out=cut", "if_exists=resume"
    with cli.start(*line) as process:
        while process.poll() is None and not Path("cut/1/checkpoint.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert "RUNNING" in [state for _, state, *_ in summary("cut")]

    def stop(*_, **__):
        raise KeyboardInterrupt

    for method in "optuna.Study.tell", "optuna.Trial.suggest_float", "yaml.safe_dump":
        with monkeypatch.context() as patch:
            patch.setattr(method, stop)
            cli.refusal("train", *line)
    with monkeypatch.context() as patch:
        patch.setattr("vecgame.sweeps.selection.Selection.retest", stop)
        cli.refusal("train", *line)
    cli.train(*line)
    assert summary("cut") == summary("whole")
    cut, whole = ([run | {"seconds": 0} for run in vecgame.Sweep(s).runs] for s in ("cut", "whole"))
    assert cut == whole and len(cut) == 6 + 2


def test_a_study_of_optuna_2_is_upgraded_and_goes_on_with_new_trials_in_new_folders(cli):
    """The last release stored it, with these two keys to search."""
    with closing(sqlite3.connect("s.db")) as database:
        database.executescript((FIXTURES / "optuna2-study.sql").read_text())
        earlier = [value for (value,) in database.execute("SELECT value FROM trial_values")]
    as_it_was = Path("s.db").read_bytes()
    keys = "learner=selfplay", "learner.lr=tag(log,interval(1e-4,1e-1))", "learner.focus=0.03,0.3"
    stored = "hydra.sweeper.storage=sqlite:///s.db", "hydra.sweeper.study_name=s"
    line = *SEARCH, *keys, *stored, "hydra.sweeper.n_trials=1", "retest=0", "if_exists=resume"
    for _ in range(2):
        cli.train(*line, "out=study")
    rates = [trial.params["learner.lr"] for trial in trials("s.db")]
    assert [trial.value for trial in trials("s.db")[:3]] == earlier and len({*rates}) == 5
    assert [run["learner.lr"] for run in vecgame.Sweep("study").runs] == rates[3:]
    assert Path("s.db.v2.6.0.a").read_bytes() == as_it_was
    assert "another objective" in cli.refusal("train", *line, "objective=error/win", "out=other")


def test_evaluations_are_searched_too(cli):
    keys = "game=kuhn", "task=exact", "policy=random,optimal", "hydra.sweeper.n_trials=6"
    cli.evaluate("-m", "sweeper=optuna", *keys, "out=study")
    found = yaml.safe_load(Path("study/optimization_results.yaml").read_text())
    assert found["best_params"] == {"policy": "optimal"}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("seed=0,1", "needs a key to search"),
        (f"{RATES} hydra.sweeper.direction=maximize", "must be minimize"),
        (f"{RATES} hydra.sweeper.sampler.sead=1", "unexpected keyword argument 'sead'"),
        (f"{RATES} hydra.sweeper.storage=sqlite:///absent/s.db", "unable to open database"),
        ("learner.lr=tag(log,interval(0,1))", "low > 0"),
    ],
)
def test_a_bad_search_is_refused_before_it_trains(cli, keys, cause):
    assert cause in cli.refusal("train", *SEARCH, *keys.split())
    assert not [*Path().rglob("*.safetensors")]
