"""What a sweep shows: its ranking by geometric means, importance and the paired test."""

import csv
import itertools
import math
import random
from pathlib import Path

import pytest
from scipy import stats
from sweep_files import write_run

import vecgame
from vecgame.grading.solver import NASH_CONV
from vecgame.runs.curves import against


def write_sweep(root, finals, metric=NASH_CONV):
    """`finals` maps a learning rate and a batch to each seed's final grade."""
    numbers = itertools.count()
    for (lr, batch), grades in finals.items():
        for seed, grade in enumerate(grades):
            learner = {"lr": lr, "batch": batch}
            write_run(root / str(next(numbers)), {100: 1, 200: grade}, metric, seed, learner)
    return vecgame.Sweep(root)


def test_positive_grades_are_ranked_by_their_geometric_mean(tmp_path):
    finals = {(1, 8): [1e-5, 1e-5, 1e-1], (2, 8): [1e-2, 1e-2, 1e-2]}
    first, _ = write_sweep(tmp_path / "positive", finals).ranking
    assert first["settings"] == "learner.lr=1"
    assert (first["geometric_mean"], first["mean"]) == pytest.approx((1e-11 ** (1 / 3), 0.03334))
    first, *_, last = write_sweep(tmp_path / "not", finals | {(3, 8): [0, 1]}).ranking
    assert (first["settings"], last["geometric_mean"]) == ("learner.lr=2", None)


def test_the_winner_is_tested_as_scipy_tests_pairs_with_holms_correction(tmp_path):
    winner, close, far = [1, 4, 16, 64], [1.5, 3, 20, 70], [2, 8.2, 31, 130]
    sweep = write_sweep(tmp_path, {(1, 8): winner, (2, 8): close, (3, 8): far, (4, 8): [99]})
    p = [stats.ttest_rel(*([*map(math.log, g)] for g in (winner, o))).pvalue for o in (close, far)]
    assert [row["p"] for row in sweep.comparisons[:2]] == pytest.approx([p[0], 2 * p[1]])
    assert [row["is_worse"] for row in sweep.comparisons] == [False, True, False]
    assert "can't tell the winner apart from 2 of the 3" in repr(sweep)


@pytest.mark.parametrize(
    ("finals", "words"),
    [
        ({(1, 8): [0.5], (2, 8): [0.1]}, "a test needs two seeds"),
        ({(1, 8): [-0.5, 0.1, 0.3], (2, 8): [-0.6, 0.001, 0.199]}, "beats every other setting"),
    ],
)
def test_the_verdict_is_plain(tmp_path, finals, words):
    sweep = write_sweep(tmp_path, finals, against("random"))
    assert words in repr(sweep) and sweep.ranking[0]["settings"] == "learner.lr=1"


def test_importance_is_the_share_of_the_variance_also_in_a_random_search(tmp_path):
    grid = {(lr, b): [math.exp(2 * lr + b)] for lr, b in itertools.product((0, 1), repeat=2)}
    assert write_sweep(tmp_path / "grid", grid).importance == pytest.approx(
        {"learner.lr": 0.8, "learner.batch": 0.2}
    )
    gap = {(lr, b): [math.exp(lr)] for lr, b in [*itertools.product(range(4), (0, 1))][1:]}
    assert write_sweep(tmp_path / "gap", gap).importance["learner.lr"] == pytest.approx(1)
    draw = random.Random(0).random
    search = {(lr := draw(), draw()): [math.exp(lr)] for _ in range(60)}
    found = write_sweep(tmp_path / "search", search).importance
    assert found["learner.lr"] > 0.9 and found["learner.batch"] < 0.25


@pytest.mark.slow
def test_runs_csv_has_the_rows_of_a_sweep_and_each_figure_is_drawn(cli):
    finals = {(lr, b): [lr * 10**seed for seed in (0, 1)] for lr in (1, 2) for b in ("$a$", "=b")}
    sweep = write_sweep(Path("runs"), finals)
    result = cli.evaluate("task=sweep", "path=runs", "figures=svg")
    rows = list(csv.DictReader((cli.folder / "runs.csv").open()))
    keys = ["job", "status", "objective", "seconds", "games", "learner.lr", "learner.batch", "seed"]
    assert [*rows[3]] == [*sweep.runs[3]] == keys
    assert [*rows[3].values()] == ["3", "done", "10", "4.0", "200", "1", "'=b", "1"]
    assert result["importance"] == sweep.importance and result["best"] == "runs/0"
    assert "$a$" in (cli.folder / "sweep_keys.svg").read_text()


@pytest.mark.slow
def test_a_sweep_of_evaluations_is_ranked_too(cli):
    policies = "policy=threshold:12,threshold:17,nonsense"
    cli.refusal("evaluate", "-m", "game.players=2", "task=exact", policies, "out=jobs")
    result = cli.evaluate("task=sweep", "path=jobs")
    assert [row["settings"] for row in result["ranking"]] == [
        "policy=threshold:17",
        "policy=threshold:12",
    ]
    assert [row["status"] for row in vecgame.Sweep("jobs").runs] == ["done", "done", "failed"]
    with pytest.raises(vecgame.VecgameError, match="no finished training run"):
        _ = vecgame.Sweep("jobs").best


def test_a_repeated_seed_counts_once(tmp_path):
    for name, (seed, grade) in enumerate([(0, 0.1), (1, 0.3), (0, 0.1)]):
        write_run(tmp_path / str(name), {100: grade}, seed=seed)
    sweep = vecgame.Sweep(tmp_path)
    (row,) = sweep.ranking
    assert (row["runs"], row["mean"], row["high95"]) == pytest.approx((2, 0.2, 1.4706), abs=1e-4)
    assert "job 2 repeats its seed and is left out" in repr(sweep)


def test_with_stop_at_those_that_got_there_rank_by_their_games_and_not_by_their_overshoot(tmp_path):
    runs = {
        "slow, but overshoots": [{300: 0.001}, {300: 0.001}],
        "quick": [{100: 0.09}, {200: 0.1}],
        "as quick, and further": [{200: 0.05}, {100: 0.05}],
        "one seed misses": [{10: 0.01}, {50: 0.11}],
        "far": [{400: 0.9}, {400: 0.9}],
        "near": [{400: 0.2}, {400: 0.2}],
    }
    for name, seeds in runs.items():
        for seed, grades in enumerate(seeds):
            write_run(
                tmp_path / f"{name}{seed}",
                grades,
                seed=seed,
                learner={"a": name},
                stop_at=0.1,
                games=400,
            )
    sweep = vecgame.Sweep(tmp_path)
    found = [(row["settings"][10:], row["reached"], row["games"]) for row in sweep.ranking]
    assert found == [
        ("as quick, and further", 2, 150),
        ("quick", 2, 150),
        ("slow, but overshoots", 2, 300),
        ("one seed misses", 1, 30),
        ("near", 0, 400),
        ("far", 0, 400),
    ]
    assert sweep.best_folder().name == "as quick, and further1"


def test_retests_lead_by_their_own_grades_until_a_better_setting_is_added(tmp_path):
    write_sweep(tmp_path, {(1, 8): [0.1, 0.1], (2, 8): [0.2, 0.2]})
    for lr, grade in (1, 0.4), (2, 0.3):
        write_run(tmp_path / f"retest/{lr}", {200: grade}, seed=9, learner={"lr": lr, "batch": 8})
    ranking = [(row["status"], row["mean"]) for row in vecgame.Sweep(tmp_path).ranking]
    assert ranking == [("retest", 0.3), ("retest", 0.4), ("done", 0.1), ("done", 0.2)]
    write_run(tmp_path / "4", {200: 0.05}, learner={"lr": 3, "batch": 8})
    assert vecgame.Sweep(tmp_path).best_folder().name == "4"
