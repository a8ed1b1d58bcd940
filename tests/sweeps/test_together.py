"""Sweeps whose jobs train as one: how they are divided, and that each stays an ordinary run."""

import gc
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from learning import no_sample_scores
from places import FIXTURES
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vecgame
from vecgame.cli.arguments import resuming_command
from vecgame.models import DQN
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import read_result
from vecgame.training import stack
from vecgame.training.checkpointer import Checkpointer

SMALL = "game.players=2", "model.hidden=[16]", "learner.batch=256", "games=5000", "grades=2"


def results(folder, key):
    runs = sorted(Path(folder).glob("[0-9]*"), key=lambda run: int(run.name))
    return [read_result(run).get(key) for run in runs]


def assert_same_runs(one, other, numbers, rounding=0):
    """Bit for bit, unless they have trained in stacks of other sizes, which round otherwise."""
    untimed = {"seconds": 0, "speed/games_per_second": 0}
    for number in map(str, numbers):
        a, b = (Checkpoint.load(Path(sweep, number)) for sweep in (one, other))
        torch.testing.assert_close(a.state, b.state, rtol=rounding, atol=rounding)
        rows = [[r | untimed for r in read_metrics(Path(sweep, number))] for sweep in (one, other)]
        assert rows[0] == [pytest.approx(row, rel=rounding, abs=rounding) for row in rows[1]]


def test_each_job_is_an_ordinary_run_that_can_go_on_alone(cli):
    cli.train(SMALL[0], "-m", *SMALL[1:], "seed=0,1", "learner.lr=1e-3,1e-2", "out=sweep")
    assert "4 jobs: a stack of 4\n" in cli.printed and "HYDRA" not in cli.printed
    assert "  #3: seed=1 learner.lr=0.01\n" in cli.printed
    best = min(range(4), key=results("sweep", "objective").__getitem__)
    assert f"The best run is sweep/{best}" in cli.printed
    assert results("sweep", "together") == [4] * 4
    alone = cli.train(*SMALL, "seed=1", "learner.lr=1e-2", "out=alone")
    assert alone["together"] == 1 and alone.keys() == read_result(Path("sweep/3")).keys()
    member, lone = vecgame.Run("sweep/3"), vecgame.Run("alone")
    assert [*member.generations] == [*lone.generations]
    untimed = {"seconds": 0, "speed/games_per_second": 0}
    for ours, theirs in zip(member.metrics, lone.metrics, strict=True):
        assert ours | untimed == pytest.approx(theirs | untimed, rel=1e-3)
    resumed = cli.train("resume=sweep/3", "games=6000")
    assert (resumed["games"], resumed["together"]) == (6144, 1)


@pytest.mark.slow
def test_a_stacks_final_grades_lie_within_the_spread_of_lone_runs(cli):
    line = "-m", "game=blackjack", "games=2e5", "learner.batch=1024", "grades=1", "seed=0,1,2,3"
    for together in ("true", "false"):
        cli.train(*line, f"together={together}", f"out={together}")
    stacked, lone = (sorted(results(folder, "regret")) for folder in ("true", "false"))
    assert lone[0] <= (stacked[1] + stacked[2]) / 2 <= lone[-1] < 0.01


@pytest.mark.parametrize(
    ("keys", "line", "together"),
    [
        ("model.hidden=[4],[5]", "2 stacks of 2 (they differ in model.hidden)", [2] * 4),
        ("learner=selfplay,league", "2 stacks of 2 (they differ in learner)", [2] * 4),
        ("together=true stop_at=0.5,0.4", "a stack of 4", [4] * 4),
        ("together=false", "2 alone (together=false)", [1, 1]),
        ("max_seconds=9", "2 alone (max_seconds would be shared", [1, 1]),
        ("stop_at=0.5", "2 alone (a CPU is no faster together)", [1, 1]),
        ("hydra.output_subdir=.hydra", "2 alone (Hydra has callbacks", [1, 1]),
        ("learner.weight_decay=${hydra:job.num}", "each alone", [1, 1]),
        ("game.players=5 learner.batch=8 games=8", "a stack of 2", [2, 2]),
    ],
)
def test_one_line_says_how_a_sweep_was_divided(cli, monkeypatch, keys, line, together):
    monkeypatch.setattr("vecgame.training.evaluator.Evaluator.sample_scores", no_sample_scores)
    cli.train("-m", *SMALL, "games=256", *keys.split(), "seed=0,1", "out=sweep")
    assert line in cli.printed and results("sweep", "together") == together


def test_a_job_that_diverges_or_stops_ends_by_itself(cli):
    line = "-m", *SMALL, "together=true", "stop_at=0.3", "grades=8", "games=2e4"
    said = cli.refusal("train", *line, "learner.lr=1e-4,1e30,0.05,2e-4", "out=mixed")
    assert "mixed/1: loss/advantage is nan" in said
    assert results("mixed", "status") == ["done", "failed", "done", "done"]
    assert results("mixed", "stopped_by") == [None, None, "stop_at", None]
    assert results("mixed", "games")[2] < 2e4
    cli.train(*line, "learner.lr=1e-4,3e-4,4e-4,2e-4", "out=calm")
    assert_same_runs("mixed", "calm", [0, 3], rounding=1e-5)


def test_a_refused_job_leaves_the_others_in_their_stack(cli):
    line = "-m", *SMALL, "games=256", "learner.lr=1e-3,3e-3,1e300", "out=sweep"
    said = cli.refusal("train", *line)
    assert "error: sweep/2: learner.lr" in said and "Error executing job" not in said
    assert results("sweep", "together")[:2] == [2, 2]


def fill_the_disk(patch, last_saved):
    """The runs with these names cannot be saved beyond so many updates."""
    stage = Checkpointer.stage

    def failing(checkpointer, learner, *rest):
        if learner.updates > last_saved.get(checkpointer.folder.name, 99):
            raise OSError(28, "No space left on device")
        stage(checkpointer, learner, *rest)

    patch.setattr(Checkpointer, "stage", failing)


def test_the_last_run_of_a_stack_resumes_beside_new_jobs(cli, monkeypatch):
    line = "-m", *SMALL, "checkpoint_seconds=0"
    cli.train(*line, "seed=0,1", "out=whole")
    with monkeypatch.context() as patch:
        fill_the_disk(patch, {"1": 5})
        cli.refusal("train", *line, "seed=0,1", "out=broken")
    cli.train(*line, "seed=0,1,2,3", "out=broken", "if_exists=resume")
    assert "a stack of 2 and 1 alone (they differ in progress), 1 finished" in cli.printed
    assert_same_runs("whole", "broken", range(2), rounding=1e-5)


def test_a_requeued_stack_is_divided_again_by_its_worker(cli, monkeypatch):
    line = "-m", *SMALL, "seed=0,1,2,3", "checkpoint_seconds=0", "out=sweep", "if_exists=resume"
    with monkeypatch.context() as patch:
        fill_the_disk(patch, {"0": 9, "1": 5, "2": 9})
        cli.refusal("train", *line)
    monkeypatch.setattr("vecgame.sweeps.planning.progress", lambda spec: (0, 0))  # as submitted
    cli.train(*line)
    assert "a stack of 3, 1 finished" in cli.printed
    assert results("sweep", "together") == [2, 1, 2, 4] and results("sweep", "games") == [5120] * 4


def test_the_command_that_resumes_a_sweep_keeps_the_folders_of_its_jobs():
    line = resuming_command(["train.py", "-m", "seed=0,1", "out=r/${seed}"], Path("multirun/a"))
    assert line.endswith("'out=r/${seed}' hydra.sweep.dir=multirun/a if_exists=resume")


def test_a_full_disk_between_two_checkpoints_loses_nothing(cli, monkeypatch):
    """The runs are left at three different updates, and one of them has finished."""
    line = "-m", *SMALL, "seed=0,1,2,3", "checkpoint_seconds=0"
    cli.train(*line, "out=whole")
    with monkeypatch.context() as patch:
        fill_the_disk(patch, {"0": 9, "1": 5, "2": 12})
        assert cli.refusal("train", *line, "out=broken").count("error: broken/") == 3
    assert [Checkpoint.load(Path("broken", n)).updates for n in "0123"] == [9, 5, 12, 20]
    cli.train(*line, "out=broken", "if_exists=resume")
    assert "3 alone (they differ in progress), 1 finished already" in cli.printed
    assert_same_runs("whole", "broken", range(4), rounding=1e-5)


@pytest.mark.slow
def test_a_killed_stack_resumes_bit_for_bit_and_ctrl_c_says_how(cli):
    line = "-m", *SMALL, "games=1e5", "seed=0,1,2", "checkpoint_seconds=0.1", "threads=1"
    cli.train(*line, "out=whole")
    for number, step in (signal.SIGKILL, 2e4), (signal.SIGINT, 5e4):
        process = cli.start(*line, "out=my sweep", "if_exists=resume")
        while max((row["step"] for row in read_metrics(Path("my sweep/0"))), default=0) < step:
            assert process.poll() is None, process.communicate()[0]
            time.sleep(0.01)
        process.send_signal(number)
        said = process.communicate()[0]
    assert process.returncode == 130 and results("my sweep", "status") == ["interrupted"] * 3
    assert "seed=0,1,2 checkpoint_seconds=0.1 threads=1 'out=my sweep' if_exists=resume\n" in said
    cli.train(*line, "out=my sweep", "if_exists=resume")
    assert_same_runs("whole", "my sweep", range(3))


def test_a_subclass_stacks_unless_it_learns_otherwise_there(cli):
    Path("stacked_or_not.py").write_text(
        "from vecgame.models import SelfPlay\n"
        "class Plain(SelfPlay): pass\n"
        "class Mixing(SelfPlay):\n"
        "    def update(self):\n"
        "        curves = super().update()\n"
        "        if self.setup.shape:\n"
        "            self.load_state_dict({k: t.flip(0) for k, t in self.state_dict().items()})\n"
        "        return curves\n"
    )
    classes = "learner._target_=stacked_or_not.Plain,stacked_or_not.Mixing"
    cli.train("-m", *SMALL, "games=256", classes, "seed=0,1", "out=sweep")
    assert cli.printed.count("these 2 runs train in turn: Mixing learns otherwise") == 1
    assert results("sweep", "together") == [2, 2, 1, 1]


def test_a_stack_that_does_not_fit_the_memory_is_split(cli, monkeypatch):
    monkeypatch.setattr(stack, "_bytes_of", lambda learner: 1e8)
    monkeypatch.setattr(stack, "free_memory", lambda device: 7e8)
    cli.train("-m", *SMALL, "games=256", "seed=range(5)", "out=sweep")
    assert results("sweep", "together") == [2, 2, 3, 3, 3] and "room for 3 at once" in cli.printed


def test_a_gpus_batched_grades_equal_the_cpus(cli, monkeypatch):
    line = "-m", *SMALL, "seed=0,1,2"
    cli.train(*line, "out=cpu")
    monkeypatch.setattr("vecgame.training.evaluator.sync_is_slow", lambda device: True)
    monkeypatch.setattr("vecgame.training.evaluator._GRADED_TOGETHER", 2)
    cli.train(*line, "out=gpu")
    assert results("gpu", "together") == [3] * 3
    assert results("gpu", "nash_conv") == pytest.approx(results("cpu", "nash_conv"), rel=1e-9)


def test_of_many_runs_only_the_best_get_a_picture(cli, monkeypatch):
    monkeypatch.setattr("vecgame.training.member.SMALL_STACK", 2)
    monkeypatch.setattr("vecgame.training.member._DRAWN_OF_MANY", 1)
    cli.train("-m", *SMALL, "learner.lr=1e-5,1e-2,1e-4", "out=sweep")
    pictures = [EventAccumulator(f"sweep/{run}").Reload().Tags()["images"] for run in range(3)]
    grades = results("sweep", "nash_conv")
    assert [bool(tags) for tags in pictures] == [grade == min(grades) for grade in grades]


def test_a_sweep_grows_by_its_settings(cli):
    line = "-m", *SMALL, "games=512", "out=sweep"
    cli.train(*line, "learner.lr=1e-3,3e-3", "seed=0,1")
    before = {path: path.read_bytes() for path in Path("sweep").glob("[0-9]/*")}
    cli.train(*line, "learner.lr=1e-3,3e-3", "seed=0,1,2", "if_exists=resume")
    assert cli.printed.count("has finished") == 4
    cli.train(*line, "learner.lr=3e-3", "seed=1", "games=1024,512", "if_exists=resume")
    assert all(path.read_bytes() == data for path, data in before.items())
    found = [
        (r["job"], r["learner.lr"], r["seed"], r["games"]) for r in vecgame.Sweep("sweep").runs
    ]
    assert found[4:] == [("4", 1e-3, 2, 512), ("5", 3e-3, 2, 512), ("6", 3e-3, 1, 1024)]


def test_a_sweep_over_budgets_gets_a_new_run_for_a_further_one(cli):
    cli.train("-m", *SMALL, "games=256,512", "out=sweep")
    cli.train("-m", *SMALL, "games=768", "out=sweep", "if_exists=resume")
    assert results("sweep", "games") == [256, 512, 768]


def test_a_sweep_trains_on_without_repeating_its_settings_and_is_ranked_apart(cli):
    cli.train("-m", *SMALL, "games=512", "seed=0,1", "out=sweep")
    cli.train("-m", "games=1024", "seed=0,1", "out=sweep", "if_exists=resume")
    assert results("sweep", "games") == [1024] * 2
    assert Path("sweep/board/1 all").exists()
    cli.train("-m", *SMALL, "games=1024", "seed=0,1,2", "out=sweep", "if_exists=resume")
    ranked = {row["settings"]: row["jobs"] for row in vecgame.Sweep("sweep").ranking}
    assert ranked == {"earlier_budgets=[512]": ["0", "1"], "earlier_budgets=[]": ["2"]}
    assert {mean.name[2:] for mean in Path("sweep/board").glob("[12] *")} == ranked.keys()


def test_a_released_run_is_found_by_its_settings(cli):
    shutil.copytree(FIXTURES / "format2-opponents", "sweep/0")
    same = "game.players=2", "model.hidden=[2]", "games=2000", "learner.batch=1000", "grades=1"
    cli.train("-m", *same, "opponents=optimal", "seed=1,0", "out=sweep", "if_exists=resume")
    assert "sweep/0 has finished" in cli.printed and results("sweep", "status") == ["done"] * 2
    assert len([*Path("sweep/board").glob("[12] *")]) == 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("seed=range(101) learner.batch=range(1,101)", "up to 10,000 jobs"),
        ("seed=range(1000000000000)", "up to 10,000 jobs"),
        ("seed=range(0)", "has no jobs"),
        ("seed=0,1 lr=1,2", "unknown key 'lr'"),
        ("seed=0,1 --cfg job", "Only one of --run, --multirun"),
        ("seed=0,1 --config-dir absent", "absent' not found"),
        ("learner=league,selfplay learner.generation=1e5", "learner=selfplay has no key"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(cli, keys, cause):
    assert cause in cli.refusal("train", "-m", *keys.split(), "out=sweep")
    assert not Path("sweep/0").exists()


def test_swept_learners_take_a_key_that_the_default_one_lacks(cli):
    keys = "game=kuhn", "games=64", "learner.batch=64", "learner.magnet=0.5"
    cli.train("-m", "learner=ppo,mirror", *keys, "out=sweep")
    assert results("sweep", "status") == ["done"] * 2


def test_finished_learners_do_not_stay_in_memory(cli, monkeypatch):
    alive, update = [], DQN.update

    def counting(learner):
        alive.append(sum(type(each) is DQN for each in gc.get_objects()))
        return update(learner)

    monkeypatch.setattr(DQN, "update", counting)
    cli.train("-m", *SMALL, "learner=dqn", "games=256", "seed=0,1,2", "together=false", "out=sweep")
    assert alive == [1, 1, 1]
