"""task=sweep: its intervals, its mean curves, and what it makes of damaged jobs."""

import csv
import math
import shutil
from pathlib import Path
from statistics import stdev

import pytest
import yaml
from places import FIXTURES
from sweep_files import write_run

import vecgame
from vecgame.display import new_figure
from vecgame.grading.solver import NASH_CONV, REGRET, Metric
from vecgame.runs.curves import Point, against
from vecgame.sweeps.figure import draw_curves
from vecgame.sweeps.jobs import compared_keys, read_jobs
from vecgame.sweeps.statistics import estimate, half_interval, mean_curve

CHECKPOINT = "checkpoint.safetensors"


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGES = {
    "cut": cut,
    "empty": lambda path: path.write_bytes(b""),
    "missing": Path.unlink,
    "garbage": lambda path: path.write_bytes(b'\xff\0\n{"step": "x"}\n[1]\n{"step": 400}\n'),
}
GRADES = {100: 0.8, 200: 0.4, 300: 0.2, 400: 0.1}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("file", ["metrics.jsonl", "config.yaml", "result.json", CHECKPOINT])
@pytest.mark.parametrize("metric", [NASH_CONV, against("random")])
def test_a_damaged_job_gets_its_real_result_or_is_listed(tmp_path, metric, file, damage):
    for seed in range(2):
        write_run(tmp_path / str(seed), GRADES, metric, seed)
    DAMAGES[damage](tmp_path / "1" / file)
    whole, job = read_jobs(tmp_path)
    if (file, damage) == ("result.json", "missing"):
        assert (job.status, job.metric) == ("unfinished", None)
    elif file == "result.json" or (file == "metrics.jsonl" and metric != NASH_CONV):
        assert (job.status, job.metric) == ("damaged", None) and file in job.error
    else:
        assert (job.metric, job.grade, job.settings["learner.lr"]) == (metric, 0.1, 0.125)
        assert job.curve == ([] if file == "metrics.jsonl" else whole.curve)
        assert job.warnings or file != "metrics.jsonl"
        assert compared_keys([whole, job]) == []


def test_a_cut_config_that_still_parses_is_never_believed(tmp_path):
    write_run(tmp_path / "0", GRADES)
    config = tmp_path / "0" / "config.yaml"
    config.write_text(config.read_text().partition("25\n")[0])
    assert yaml.safe_load(config.read_text())["learner"]["lr"] == 0.1
    assert read_jobs(tmp_path)[0].settings["learner.lr"] == 0.125
    cut(tmp_path / "0" / CHECKPOINT)
    (tmp_path / "1").mkdir()
    assert [(job.status, job.settings) for job in read_jobs(tmp_path)] == [("damaged", {})] * 2


def test_an_older_run_is_ranked_even_without_its_curve(tmp_path):
    shutil.copytree(FIXTURES / "format1-league", tmp_path / "old")
    (tmp_path / "old" / "metrics.jsonl").unlink()
    (job,) = read_jobs(tmp_path)
    assert (job.metric, job.grade) == (NASH_CONV, 0.43996446175962234)


@pytest.mark.parametrize(
    ("other", "keys"),
    [
        ({"seed": 1, "tables": 9, "trust": True, "graphs": False}, []),
        ({"tables": 9}, ["tables"]),
        ({"seed": 1, "learner": {"lr": 1}}, ["learner.lr"]),
        ({"seed": 1, "learner": {"added": 1}}, ["learner.added"]),
    ],
)
def test_settings_differ_in_what_is_learned_or_swept(tmp_path, other, keys):
    write_run(tmp_path / "0", GRADES, tables=None, trust=False)
    write_run(tmp_path / "1", GRADES, **other)
    assert compared_keys(read_jobs(tmp_path)) == keys


def test_keys_that_follow_from_a_class_neither_label_nor_explain(tmp_path):
    presets = [{"_target_": "a.PPO", "lr": 1, "clip": 1}, {"_target_": "a.DQN", "lr": 2, "tau": 1}]
    for name, preset in enumerate(presets):
        write_run(tmp_path / str(name), {100 * (name + 1): 0.1 + name}, learner=preset)
    sweep = vecgame.Sweep(tmp_path)
    assert [row["settings"] for row in sweep.ranking] == ["learner=a.PPO", "learner=a.DQN"]
    assert [*sweep.importance] == ["learner._target_"] and sweep.runs[1]["learner.lr"] == 2
    write_run(tmp_path / "2", {100: 0.5}, learner=presets[0] | {"lr": 3})
    assert compared_keys(read_jobs(tmp_path)) == ["learner._target_", "learner.lr"]


def test_an_interval_stops_at_the_floor_but_not_before_a_value():
    assert estimate([0.1, 0.3], REGRET) == pytest.approx((2, 0.2, 0, 1.4706, 1.2706), abs=1e-4)
    assert estimate([-0.01, 0.3], REGRET).low == -0.01
    assert estimate([-0.03, -0.01], REGRET).low == -0.03
    assert estimate([0.1, 0.3], against("random")).low == pytest.approx(-1.0706, abs=1e-4)
    assert estimate([0.7, 0.9], Metric("score", lower_is_better=False, floor=1)).high == 1
    assert math.isnan(estimate([0.1], REGRET).low)


def test_runs_are_averaged_at_equal_games_or_seconds():
    quick, slow = [Point(10, 1, 8), Point(30, 3, 4)], [Point(20, 3, 2), Point(30, 5, 0)]
    by_games = [(p.games, p.seconds, *p.grade[:2]) for p in mean_curve([quick, slow], REGRET)]
    assert by_games == [(10, 1, 1, 8), (20, 2.5, 2, 4), (30, 4, 2, 2)]
    axes = new_figure(4, 3).subplots()
    draw_curves(axes, {"_a": [quick, slow], "b": [[]]}, REGRET, "seconds")
    assert axes.lines[1].get_xydata().tolist() == [[3, 3], [5, 2]]
    assert axes.collections[0].get_paths()[0].vertices[:, 1].min() == 0
    assert [text.get_text() for text in axes.get_legend().texts] == ["_a (2 runs)", "b (no curve)"]


@pytest.mark.slow
def test_the_files_of_a_sweep(cli):
    odd = Metric("=$\\odd$")
    write_run(Path("runs/0"), {100: 0.8, 300: 0.1}, odd, learner={"name": "$\\a$"})
    write_run(Path("runs/1"), {200: 0.55, 300: 0.3}, odd, 1, {"name": "$\\a$"})
    write_run(Path("runs/2"), GRADES | {400: -1}, against("random"), learner={"name": "b"})
    write_run(Path("runs/3"), GRADES, learner={"name": "b"})
    cut(Path("runs/3/result.json"))
    result = cli.evaluate("task=sweep", "path=runs", "figures=svg")
    assert [(row["low95"], row["runs"]) for row in result["ranking"]] == [(0, 2), (None, 1)]
    assert "0.000000 to 1.4706" in cli.printed and "damaged: result.json is cut" in cli.printed
    header = (cli.folder / "sweep.csv").read_text().splitlines()[0]
    assert header.startswith("settings,metric,runs,mean,interval95,seconds,low95,high95,geometric")
    first, second, *_ = csv.DictReader((cli.folder / "sweep_curves.csv").open())
    assert (first["metric"], first["runs"], first["low95"]) == ("'=$\\odd$", "1", "")
    assert [float(second[key]) for key in ("games", "seconds", "mean", "low95")] == [200, 2, 0.5, 0]
    assert "learner.name=$\\a$" in (cli.folder / "sweep.svg").read_text()


@pytest.mark.parametrize(("runs", "t"), [(2, 12.706), (3, 4.303), (10, 2.262), (1001, 1.962)])
def test_the_interval_has_the_t_of_the_printed_tables(runs, t):
    values = [float(number**2) for number in range(runs)]
    assert half_interval(values) / stdev(values) * runs**0.5 == pytest.approx(t, abs=1e-3)
