"""What a sweep shows: its board, its ranking by geometric means, importance and the paired test."""

import csv
import itertools
import math
import random
from pathlib import Path
from statistics import geometric_mean

import pytest
from scipy import stats
from sweep_files import write_run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.util.tensor_util import make_ndarray

import vecgame
from vecgame.grading.solver import NASH_CONV
from vecgame.runs.curves import against, read_metrics
from vecgame.sweeps.board import Board
from vecgame.sweeps.jobs import SweepJob, read_job


def write_sweep(root, finals, metric=NASH_CONV):
    """`finals` maps a learning rate and a batch to each seed's final grade."""
    numbers = itertools.count()
    for (lr, batch), grades in finals.items():
        for seed, grade in enumerate(grades):
            learner = {"lr": lr, "batch": batch}
            write_run(root / str(next(numbers)), {100: 1, 200: grade}, metric, seed, learner)
    return vecgame.Sweep(root)


def scalars(folder, tag):
    return {
        point.step: point.value for point in EventAccumulator(str(folder)).Reload().Scalars(tag)
    }


def drawn(loader, logdir, run, tag):
    """The steps and values that `tensorboard --load_fast=false` draws after its next reload."""
    points = loader.AddRunsFromDirectory(str(logdir)).Reload().Tensors(run, tag)
    return [
        (point.step, pytest.approx(make_ndarray(point.tensor_proto).item())) for point in points
    ]


@pytest.fixture
def loader():
    return EventMultiplexer(tensor_size_guidance={"scalars": 0})


def hparams(folder):
    content = EventAccumulator(str(folder)).Reload().PluginTagToContent("hparams")
    cells = parse_session_start_info_plugin_data(content["_hparams_/session_start_info"]).hparams
    return {key: getattr(cells[key], cells[key].WhichOneof("kind")) for key in cells}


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
    keys = ["job", "status", "objective", "seconds", "learner.lr", "learner.batch", "seed"]
    assert [*rows[3]] == [*sweep.runs[3]] == keys
    assert [*rows[3].values()] == ["3", "done", "10", "4.0", "1", "'=b", "1"]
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


def test_the_board_names_runs_by_their_settings_and_has_their_mean(cli):
    keys = "game.players=2", "games=2000", "learner.batch=500", "grades=2"
    cli.train("-m", *keys, "learner.lr=1e-3,1e-2", "seed=0,1", "out=sweep")
    assert "tensorboard --logdir sweep/board" in cli.printed
    setting = Path("sweep/board/learner.lr=0.01")
    assert sorted(path.name for path in setting.iterdir()) == ["mean", "seed=0", "seed=1"]
    seeds = [scalars(setting / f"seed={seed}", "nash_conv") for seed in (0, 1)]
    assert seeds[1] == scalars("sweep/3", "nash_conv")
    for tag, of in ("mean", geometric_mean), ("seeds/lowest", min), ("seeds/highest", max):
        expected = {games: of([seed[games] for seed in seeds]) for games in seeds[0]}
        assert scalars(setting / "mean", f"{tag}/nash_conv") == pytest.approx(expected)
    assert hparams(setting / "seed=1") == {"learner.lr": 0.01, "seed": 1}
    assert scalars(setting / "seed=1", "Final/nash_conv") == {2000: seeds[1][2000]}
    sweep = vecgame.Sweep("sweep")
    assert len(sweep.runs) == 4
    assert sweep.best.metrics[-1]["nash_conv"] == min(run["objective"] for run in sweep.runs)


def test_the_boards_mean_counts_a_seed_that_was_graded_at_other_points(tmp_path):
    write_run(tmp_path / "0", {100: 4, 300: 2})
    write_run(tmp_path / "1", {100: 4, 200: 12, 300: 8}, seed=1)
    board = Board(tmp_path, [])
    board.add(read_job(tmp_path / name, name) for name in "01")
    board.close()
    expected = {100: 4, 200: 6, 300: 4}
    assert scalars(tmp_path / "board/mean", "mean/nash_conv") == pytest.approx(expected)


def test_the_boards_mean_takes_in_a_later_seed_and_its_names_stay_inside_it(tmp_path, loader):
    board, odd = Board(tmp_path, ["learner.name"]), {"name": "../" * 150}
    write_run(tmp_path / "0", {100: 4, 200: 2}, learner=odd)
    first = read_job(tmp_path / "0", "0")
    board.add([first, SweepJob("1", settings=first.settings | {"seed": 1}, metric=NASH_CONV)])
    (mean,) = (tmp_path / "board").glob("*/mean")
    assert scalars(mean, "mean/nash_conv") == {100: 4, 200: 2}
    write_run(tmp_path / "1", {100: 1}, seed=1, learner=odd)
    board.close()
    assert scalars(mean, "mean/nash_conv") == pytest.approx({100: 2, 200: 2})
    assert drawn(loader, mean, ".", "mean/nash_conv") == [(100, 2), (200, 2)]


def test_a_resumed_sweep_shows_each_step_once_also_in_a_tensorboard_left_open(cli, loader):
    line = "-m", "game=kuhn", "learner.batch=500", "grades=2", "if_exists=resume", "out=sweep"
    cli.train(*line, "seed=0,1", "games=1000")
    assert drawn(loader, "sweep", "board/mean", "mean/nash_conv")[-1][0] == 1000
    early = Path("sweep/0/checkpoint.safetensors").read_bytes()
    cli.train(*line, "seed=0,1", "games=2000")
    Path("sweep/0/checkpoint.safetensors").write_bytes(early)  # as if killed before it saved again
    Path("sweep/0/result.json").unlink()
    cli.train(*line, "seed=0,1", "games=2000")
    rows = [row for row in read_metrics(Path("sweep/0")) if "nash_conv" in row]
    grades = [(row["step"], row["nash_conv"]) for row in rows]
    assert grades[-1][0] == 2000
    for each in loader, EventMultiplexer(tensor_size_guidance={"scalars": 0}):
        for run in "0", "board/seed=0":
            assert drawn(each, "sweep", run, "nash_conv") == grades
        mean = drawn(each, "sweep", "board/mean", "mean/nash_conv")
        assert [step for step, _ in mean] == [step for step, _ in grades]


def test_a_column_of_numbers_and_null_is_all_text(cli):
    keys = "game=kuhn", "learner=selfplay", "games=500", "learner.batch=500", "grades=1"
    cli.train("-m", *keys, "learner.max_grad_norm=null,1", "out=sweep")
    rows = map(hparams, sorted(Path("sweep/board").glob("*/seed=0")))
    assert [row["learner.max_grad_norm"] for row in rows] == ["1", "None"]


@pytest.mark.parametrize(
    ("values", "cells"),
    [([1, 0.5], [1, 0.5]), ([True, "auto"], ["True", "auto"]), ([2, [2, 3]], ["2", "[2, 3]"])],
)
def test_a_later_trial_can_turn_a_column_to_text(tmp_path, values, cells):
    board = Board(tmp_path, ["key"])
    for number, value in enumerate(values):
        board.add([SweepJob(str(number), settings={"key": value})])
    board.close()
    folders = (next(board.folder.glob(f"*/job={number}")) for number in range(2))
    assert [hparams(folder)["key"] for folder in folders] == cells


def test_a_repeated_seed_counts_once(tmp_path):
    for name, (seed, grade) in enumerate([(0, 0.1), (1, 0.3), (0, 0.1)]):
        write_run(tmp_path / str(name), {100: grade}, seed=seed)
    sweep = vecgame.Sweep(tmp_path)
    (row,) = sweep.ranking
    assert (row["runs"], row["mean"], row["high95"]) == pytest.approx((2, 0.2, 1.4706), abs=1e-4)
    assert "job 2 repeats its seed and is left out" in repr(sweep)
    board = Board(tmp_path, [])
    board.add(read_job(tmp_path / name, name) for name in "012")
    board.close()
    mean = scalars(tmp_path / "board/mean", "mean/nash_conv")
    assert mean == pytest.approx({100: geometric_mean([0.1, 0.3])})
