"""What TensorBoard is given for a sweep, as its own loaders read it."""

import math
import random
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import pytest
from sweep_files import write_run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.util.tensor_util import make_ndarray

import vecgame
from vecgame.grading.solver import NASH_CONV
from vecgame.runs.curves import against, read_metrics
from vecgame.runs.events import EventFile, Png, read_images
from vecgame.runs.folder import write_result
from vecgame.sweeps.board import Board
from vecgame.sweeps.jobs import SweepJob, read_job, read_jobs

MEAN, LOG = "Objective/nash_conv", "Objective/Log10_nash_conv"


def scalars(folder, tag):
    return {
        point.step: point.value for point in EventAccumulator(str(folder)).Reload().Scalars(tag)
    }


def drawn(loader, logdir, run, tag):
    """The steps and values that `tensorboard --load_fast=false` draws after its next reload.

    No step may come twice.
    """
    points = loader.AddRunsFromDirectory(str(logdir)).Reload().Tensors(run, tag)
    assert [point.step for point in points] == sorted({point.step for point in points})
    return {point.step: make_ndarray(point.tensor_proto).item() for point in points}


@pytest.fixture
def loader():
    return EventMultiplexer(tensor_size_guidance={"scalars": 0})


def hparams(folder):
    content = EventAccumulator(str(folder)).Reload().PluginTagToContent("hparams")
    row = parse_session_start_info_plugin_data(content["_hparams_/session_start_info"])
    return row.group_name, {key: getattr(x, x.WhichOneof("kind")) for key, x in row.hparams.items()}


def board_of(root):
    board = Board(root, [])
    board.add(read_jobs(root))
    board.close()
    return sorted(path for path in (root / "board").iterdir() if path.is_dir())


def at(steps, points):
    return pytest.approx({step: points[step] for step in steps}, rel=1e-5)


def smoothed(values):
    """By TensorBoard's default: an exponential average with the weight 0.6, without its bias."""
    return np.average([*values], weights=0.6 ** np.arange(len(values))[::-1])


def test_the_board_has_each_settings_means_under_its_rank_and_the_runs_beside_it(cli):
    keys = "game.players=2", "games=2000", "learner.batch=500", "grades=2"
    cli.train("-m", *keys, "learner.lr=1e-5,1e-2", "seed=0,1", "out=sweep")
    assert "tensorboard --logdir sweep/board" in cli.printed
    best, _ = settings = sorted(Path("sweep/board").glob("[0-9]*"))
    assert [each.name for each in settings] == ["1 lr=0.01", "2 lr=1e-05"]
    runs = [Path(f"sweep/board_runs/lr=0.01/seed={seed}") for seed in (0, 1)]
    seeds = [scalars(run, "nash_conv") for run in runs]
    assert seeds[1] == scalars("sweep/3", "nash_conv")
    for tag, of in {
        MEAN: geometric_mean,
        LOG: lambda each: fmean(map(math.log10, each)),
        "seeds/min/Log10_nash_conv": lambda each: math.log10(min(each)),
        "seeds/seed=1/Log10_nash_conv": lambda each: math.log10(each[1]),
    }.items():
        expected = {games: of([seed[games] for seed in seeds]) for games in seeds[0]}
        assert expected == at(expected, scalars(best, tag))
    losses = [scalars(run, "loss/value")[2000] for run in runs]
    assert scalars(best, "loss/value")[2000] == pytest.approx(fmean(losses))
    assert hparams(best) == ("lr=0.01", {"learner.lr": 0.01})
    assert hparams(runs[1]) == ("lr=0.01/seed=1", {"learner.lr": 0.01, "seed": 1})
    tags = EventAccumulator(str(best)).Reload().Tags()
    assert (
        sorted(tags["scalars"] + tags["images"])[:2] == [LOG, MEAN] and "strategy" in tags["images"]
    )
    assert scalars(best, MEAN)[2000] == pytest.approx(
        vecgame.Sweep("sweep").ranking[0]["geometric_mean"]
    )


def test_a_lone_run_has_the_objectives_cards_with_each_step_once_after_a_resume(cli, loader):
    keys = "game=kuhn", "learner.batch=500", "games=8000", "grades=2", "checkpoint_seconds=0"
    with vecgame.Trainer(*keys, "out=run") as trainer:
        for _ in range(6):
            trainer.step()
    early = Path("run/checkpoint.safetensors").read_bytes()
    cli.train("resume=run")
    Path("run/checkpoint.safetensors").write_bytes(early)  # as if killed before it saved again
    Path("run/result.json").unlink()
    cli.train("resume=run")
    grades = {
        r["step"]: math.log10(r["nash_conv"]) for r in read_metrics(Path("run")) if "nash_conv" in r
    }
    (start, first), (end, last) = grades.items()
    points = drawn(loader, "run", ".", LOG)
    assert [*points.values()] == pytest.approx(np.interp([*points], (start, end), (first, last)))
    assert abs(smoothed(points.values()) - last) < 0.1 * abs(last - first)


@pytest.mark.parametrize(("settings", "metric"), [(3, against("random")), (32, NASH_CONV)])
def test_the_winners_end_is_on_the_axis_that_tensorboard_chooses(tmp_path, settings, metric):
    """It ignores the lowest and the highest twentieth of all points."""
    draw = random.Random(settings).uniform
    for n in range(settings):
        rate = draw(1, 2) + 3 * (n == 2)
        grades = {10**5 * step: math.exp(-rate * step / 8) for step in range(1, 9)}
        grades = grades if metric.lower_is_better else {step: -x for step, x in grades.items()}
        write_run(tmp_path / str(n), grades, metric, learner={"lr": n})
    tag = LOG if metric.lower_is_better else "Objective/baseline/random"
    folders = board_of(tmp_path)
    curves = [[*scalars(folder, tag).values()] for folder in folders]
    low, high = np.quantile(np.concatenate(curves), [0.05, 0.95])
    assert folders[0].name.lstrip("0") == "1 lr=2"
    assert curves[0][-1] == pytest.approx(low if metric.lower_is_better else high, rel=0.02)


@pytest.mark.parametrize(("settings", "has_bands"), [(40, True), (41, False)])
def test_custom_scalars_is_there_only_if_it_would_not_open_empty(tmp_path, settings, has_bands):
    for n in range(settings + 1):
        write_run(tmp_path / str(n), {100: 1}, seed=n // settings, learner={"lr": n % settings})
    tags = EventAccumulator(str(board_of(tmp_path)[0])).Reload().Tags()["tensors"]
    assert ("custom_scalars__config__" in tags) == has_bands


def test_a_mean_counts_a_seed_that_was_graded_at_other_points_and_a_repeated_one_once(tmp_path):
    write_run(tmp_path / "0", {100: 4, 300: 2})
    write_run(tmp_path / "1", {100: 4, 200: 12, 300: 8, 400: 0.5}, seed=1, games=300)
    write_run(tmp_path / "2", {100: 9, 300: 9})
    (mean,) = board_of(tmp_path)
    expected = {100: 4, 200: 6, 300: 4, 400: 1}
    assert expected == at(expected, scalars(mean, MEAN))


def test_a_seed_in_training_does_not_drag_down_a_setting_that_has_finished_one(tmp_path):
    write_run(tmp_path / "0", {100: 4, 200: 1})
    write_run(tmp_path / "1", {100: 4, 200: 2}, learner={"lr": 1})
    write_run(tmp_path / "2", {100: 9}, seed=1, games=200)
    board, jobs = Board(tmp_path, []), read_jobs(tmp_path)
    (tmp_path / "2/result.json").unlink()
    board.add(jobs)
    board.close()
    assert at([100, 200], scalars(tmp_path / "board/1 lr=0.125", MEAN)) == {100: 4, 200: 1}


def test_later_grades_change_the_means_and_the_ranks_in_a_tensorboard_left_open(tmp_path, loader):
    board, odd = Board(tmp_path, ["learner.name"]), {"name": "../" * 150}
    write_run(tmp_path / "0", {100: 4, 200: 2}, learner=odd)
    write_run(tmp_path / "2", {100: 3, 200: 1.5}, learner={"name": "b"})
    write_run(tmp_path / "3", {100: 0.1}, learner={"name": "c"}, games=200)
    first, *others = read_jobs(tmp_path)
    board.add(
        [first, *others, SweepJob("1", settings=first.settings | {"seed": 1}, metric=NASH_CONV)]
    )
    assert drawn(loader, tmp_path / "board", "2 name=b", MEAN)[200] == 1.5
    write_run(tmp_path / "1", {100: 1, 200: 0.5}, seed=1, learner=odd)
    write_result(tmp_path / "3", "failed", {})
    board.close()
    winner, *rest = sorted(path.name for path in (tmp_path / "board").glob("[!.]*"))
    assert winner.startswith("1 name=.._.._") and rest == ["2 name=b", "failed name=c"]
    assert at([100, 200], drawn(loader, tmp_path / "board", winner, MEAN)) == {100: 2, 200: 1}
    assert sorted(loader.Runs()) == [winner, *rest]


def test_a_resumed_sweep_shows_each_step_once_also_in_a_tensorboard_left_open(cli, loader):
    line = "-m", "game=kuhn", "learner.batch=500", "grades=2", "if_exists=resume", "out=sweep"
    cli.train(*line, "seed=0,1", "games=1000")
    assert max(drawn(loader, "sweep", "board/1 all", MEAN)) == 1000
    early = Path("sweep/0/checkpoint.safetensors").read_bytes()
    cli.train(*line, "seed=0,1", "games=2000")
    Path("sweep/0/checkpoint.safetensors").write_bytes(early)  # as if killed before it saved again
    Path("sweep/0/result.json").unlink()
    cli.train(*line, "seed=0,1", "games=2000")
    grades = {row["step"]: row["nash_conv"] for row in read_metrics(Path("sweep/0"), "nash_conv")}
    assert max(grades) == 2000
    for each in loader, EventMultiplexer(tensor_size_guidance={"scalars": 0}):
        for run in "0", "board_runs/seed=0":
            assert drawn(each, "sweep", run, "nash_conv") == pytest.approx(grades)
        assert drawn(each, "sweep", "board/1 all", "baseline/random").keys() == grades.keys()
        assert max(drawn(each, "sweep", "board/1 all", MEAN)) == 2000


def test_pictures_are_read_from_an_event_file_wherever_it_is_cut_or_garbled(tmp_path):
    events, pictures = EventFile(tmp_path / "events"), [(7, "a", Png(b"png" * 9, 3, 2))]
    events.add_image(*pictures[0])
    first = events.path.stat().st_size
    events.add_scalars([{"step": 8, "loss": 1.5}])
    events.add_image(*pictures[0])
    data = events.path.read_bytes()
    for size in range(first, len(data) - 4):
        events.path.write_bytes(data[:size])
        assert [*read_images(events.path)] == pictures
    events.path.write_bytes(data[:first] + b"\xff" * 40)
    assert [*read_images(events.path)] == pictures


def test_a_column_of_numbers_and_null_is_all_text(cli):
    keys = "game=kuhn", "learner=selfplay", "games=500", "learner.batch=500", "grades=1"
    cli.train("-m", *keys, "learner.max_grad_norm=null,1", "out=sweep")
    for folders in "board/[12]*", "board_runs/*/seed=0":
        rows = map(hparams, Path("sweep").glob(folders))
        assert sorted(row["learner.max_grad_norm"] for _, row in rows) == ["1", "None"]


@pytest.mark.parametrize(
    ("values", "cells"),
    [([1, 0.5], [1, 0.5]), ([True, "auto"], ["True", "auto"]), ([2, [2, 3]], ["2", "[2, 3]"])],
)
def test_a_later_trial_can_turn_a_column_to_text(tmp_path, values, cells):
    board = Board(tmp_path, ["learner.key"])
    for n, value in enumerate(values):
        write_run(tmp_path / str(n), {100: 1 + n}, learner={"key": value})
        board.add([read_job(tmp_path / str(n), str(n))])
    board.close()
    folders = sorted((tmp_path / "board").glob("[12]*"))
    assert [hparams(folder)[1]["learner.key"] for folder in folders] == cells
