"""Training from Python: `train`, `Trainer` and callbacks."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import hydra
import pytest
import torch
from hydra.core.hydra_config import HydraConfig

from examples.higher_lower import HigherLower
from vecgame import Kuhn, Run, Trainer, TwentyOne, VecgameError, grade, train
from vecgame.models import MLP, PPO, SelfPlay
from vecgame.runs import targets
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import read_result

pytestmark = pytest.mark.usefixtures("few_sample_games")

SMALL = "game.players=2", "games=2e4", "learner.batch=1024", "grades=2"
KUHN = "game=kuhn", "learner=ppo", "games=2e4", "learner.batch=1024", "grades=2"


def assert_same_weights(one, other):
    states = (Checkpoint.load(Path(run)).state for run in (one, other))
    torch.testing.assert_close(*states, rtol=0, atol=0)


def untimed(rows):
    return [row | {"seconds": 0, "speed/games_per_second": 0} for row in rows]


def result_of(folder):
    return read_result(Path(folder))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [SMALL, KUHN], ids=["selfplay", "ppo"])
def test_the_command_train_and_steps_give_the_same_run(cli, settings):
    cli.train(*settings, "out=command")
    run = train(*settings, "out=function")
    trainer, steps = Trainer(*settings, "out=steps"), 0
    while not trainer.done:
        torch.rand(3)  # what the caller does between steps changes nothing
        trainer.step()
        steps += 1
    assert steps == trainer.learner.updates == 20
    assert untimed(run.metrics) == untimed(trainer.fit().metrics) == untimed(Run("command").metrics)
    for folder in ("function", "steps"):
        assert_same_weights("command", folder)
        assert result_of(folder).keys() == result_of("command").keys()
    with pytest.raises(VecgameError, match="is done"):
        trainer.step()


def test_a_callback_gets_every_row(cli):
    rows = []
    run = train(*KUHN, "out=run", callbacks=[rows.append, dict.clear])
    assert rows == run.metrics and rows[-1]["nash_conv"] == result_of("run")["nash_conv"]


@pytest.mark.slow
def test_a_callback_ends_a_run_as_done_with_the_grade_of_its_last_policy(cli):
    train(*KUHN, "out=whole")
    run = train(*KUHN, "out=sweep/0", callbacks=[lambda row: row["games"] > 9000])
    result, exact = result_of("sweep/0"), grade(Kuhn(), run.policy)["nash_conv"]
    assert (result["status"], result["stopped_by"], result["games"]) == ("done", "callback", 9216)
    assert run.metrics[-1]["nash_conv"] == result["objective"] == pytest.approx(exact)
    assert "loss/value" in run.metrics[-1]
    assert f"{exact:.6f}" in repr(run)
    ranked = cli.evaluate("task=sweep", "path=sweep")
    assert (ranked["ranking"][0]["mean"], ranked["warnings"]) == (result["objective"], [])

    train(*KUHN, "out=sweep/0", "if_exists=resume")
    assert result_of("sweep/0") == result
    assert untimed(train("resume=sweep/0").metrics) == untimed(Run("whole").metrics)
    assert_same_weights("whole", "sweep/0")


@pytest.mark.slow
def test_a_closed_or_interrupted_trainer_resumes_bit_for_bit(cli):
    train(*KUHN, "out=whole")
    with Trainer(*KUHN, "out=run") as trainer:
        trainer.step()
        with pytest.raises(VecgameError, match="in use by another process, or by an open Trainer"):
            Trainer("resume=run")
    assert (result_of("run")["status"], trainer.done) == ("interrupted", False)
    with pytest.raises(VecgameError, match="has stopped; continue it with resume="):
        trainer.fit()
    with pytest.raises(KeyboardInterrupt):
        train("resume=run", callbacks=[lambda _: signal.raise_signal(signal.SIGINT)])
    assert Checkpoint.load(Path("run")).games == result_of("run")["games"] == 2048
    train("resume=run")
    assert_same_weights("whole", "run")


def test_a_signal_in_the_last_update_leaves_the_run_done(cli):
    with pytest.raises(KeyboardInterrupt):
        train(*KUHN, "games=1", "out=run", callbacks=[lambda _: signal.raise_signal(signal.SIGINT)])
    assert result_of("run")["status"] == "done"


def test_a_run_that_was_killed_after_its_last_checkpoint_gets_its_result(cli):
    train(*KUHN, "out=run")
    objective = result_of("run")["objective"]
    Path("run/result.json").unlink()
    assert Trainer("resume=run").done and result_of("run")["objective"] == objective


@pytest.mark.parametrize("kind", [FileNotFoundError, hydra.errors.HydraException])
def test_an_error_in_a_callback_is_raised_as_it_is_and_loses_nothing(cli, kind):
    with pytest.raises(kind, match="my own fault"):
        train(*KUHN, "out=run", callbacks=[Mock(side_effect=kind("my own fault"))])
    assert (result_of("run")["status"], Checkpoint.load(Path("run")).games) == ("failed", 1024)
    with torch.no_grad():
        assert train("resume=run").metrics[-1]["games"] == 20_480


def test_an_unfinished_run_shows_no_grade_of_later_weights(cli):
    with Trainer(*KUHN, "out=run", "checkpoint_seconds=1000") as trainer:
        while "nash_conv" not in str(read_metrics(Path("run"))):
            trainer.step()
        assert "nash_conv" not in repr(Run("run"))


def test_local_classes_of_one_name_are_told_apart(cli):
    def new_class():
        class Net(MLP):
            pass

        return Net

    classes = new_class(), new_class()
    trainers = [Trainer(*KUHN, "games=1", f"out={n}", model=classes[n]) for n in (0, 1)]
    assert tuple(type(trainer.fit().network) for trainer in trainers) == classes


def test_settings_that_a_subclass_passes_on_are_checked(cli):
    class Forwarding(PPO):
        def __init__(self, setup, **settings):
            super().__init__(setup, **settings)

    with Trainer(*KUHN, "learner.batch=1e3", learner=Forwarding) as trainer:
        assert type(trainer.learner.batch) is int
    with pytest.raises(VecgameError, match=r"learner\.batch must be between"):
        Trainer(*KUHN, "learner.batch=0", learner=Forwarding)


@pytest.mark.parametrize("result", [None, {"loss/value": torch.ones(2)}])
def test_an_update_has_to_return_scalars(cli, result):
    class Careless(PPO):
        def update(self):
            super().update()
            return result

    with pytest.raises(VecgameError, match=r"Careless\.update must return a dictionary of scalars"):
        train(*KUHN, learner=Careless)


def test_the_callers_process_is_left_as_it_was(cli):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        process = sys.argv.copy(), sys.path.copy(), Path.cwd(), dict(os.environ), handlers
        return *process, torch.get_num_threads(), torch.get_rng_state().tolist()

    before = state()
    trainer = Trainer(*KUHN, "games=2048", "threads=2")
    trainer.step()
    assert state() == before
    trainer.fit()
    assert state() == before and len([*Path("outputs").glob("*/*/result.json")]) == 1


def test_a_trainer_keeps_its_folder_when_the_caller_moves(cli, monkeypatch, tmp_path):
    trainer = Trainer(*KUHN, "out=my runs/café (1)")
    monkeypatch.chdir(tmp_path / "my runs")
    run = trainer.fit()
    assert result_of("café (1)")["status"] == "done" and run.metrics


def test_it_trains_on_another_thread(cli):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(train, *KUHN, "out=run").result().metrics[-1]["games"] == 20_480


@pytest.mark.slow
def test_it_trains_inside_a_users_hydra_job(cli, monkeypatch):
    grades = []

    @hydra.main(str(Path.cwd()), None, version_base="1.3")
    def job(config):
        before = HydraConfig.get().job.name, HydraConfig.get().runtime.output_dir
        grades.append(train(*KUHN, f"seed={config.seed}").metrics[-1]["nash_conv"])
        assert (HydraConfig.get().job.name, HydraConfig.get().runtime.output_dir) == before

    monkeypatch.setattr(sys, "argv", ["mine.py", "-m", "+seed=0,1"])
    job()
    assert len(set(grades)) == 2


@pytest.mark.slow
def test_own_classes_need_no_target_and_a_later_reader_is_told_what_it_needs(cli, monkeypatch):
    class Net(MLP):
        def __init__(self, game, width: int = 3):
            super().__init__(game, [width])

    class Mine(SelfPlay):
        def closing_report(self):
            return {"batch": self.games // self.updates}

    @dataclass(frozen=True)
    class Guess(HigherLower):
        pass

    settings = "games=2e4", "model.width=7", "learner.batch=500", "grades=1", "out=run"
    run = train(*settings, game=Guess(), model=Net, learner=Mine)
    assert (type(run.game), type(run.network), result_of("run")["batch"]) == (Guess, Net, 500)
    assert run.network.layers[0].out_features == 7
    assert train("resume=run", "games=3e4").metrics[-1]["games"] == 30_000

    monkeypatch.setattr(targets, "_unimportable", {})  # as in another process
    with pytest.raises(VecgameError, match="the game Guess was defined in a script or a notebook"):
        Run("run")
    for cls in (Guess, Net, Mine):
        monkeypatch.setattr(sys.modules["__main__"], cls.__name__, cls, raising=False)
    assert type(Run("run").network) is Net


def test_importable_classes_give_a_run_that_the_commands_open(cli):
    train("games=2000", "grades=1", "out=run", game=TwentyOne(players=2, decks=0), learner=PPO)
    config = Checkpoint.load(Path("run")).config
    assert config["learner"]["_target_"] == "vecgame.models.PPO"
    assert cli.evaluate("policy=run", "games=10")["rules"]["decks"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "keywords", "cause"),
    [
        (["sede=1"], {}, "unknown key 'sede'"),
        (["game=poker"], {}, "Could not find 'game/poker'"),
        (["game.players=7"], {}, "game.players must be between 2 and 6"),
        (["seed=0,1"], {}, "Ambiguous value"),
        (["-m"], {}, "For a sweep, write a loop"),
        ([{"seed": 1}], {}, "each setting is one string"),
        (["launcher=joblib"], {}, "for the command's sweeps"),
        (["out=/dev/null/run"], {}, "Not a directory"),
        ([], {"game": "kuhn"}, "game= takes a Game"),
        ([], {"model": MLP(Kuhn(), [4])}, "Pass the class itself"),
        (["game=leduc"], {"game": Kuhn()}, "chosen twice"),
        (["learner.rate=1"], {"learner": PPO}, "unknown key 'learner.rate'"),
        ([], {"callbacks": print}, "callbacks= takes a list of functions"),
    ],
)
def test_bad_input_is_a_vecgame_error(cli, settings, keywords, cause):
    with pytest.raises(VecgameError, match=cause):
        train(*settings, **keywords)


@pytest.mark.slow
def test_ranks_stop_together_at_a_callback_and_each_gets_the_run(cli):
    Path("mine.py").write_text(
        "import os, pathlib, vecgame\n"
        "keys = 'game.players=2', 'games=1e6', 'learner.batch=512', 'grades=1'\n"
        "run = vecgame.train(*keys, callbacks=[lambda row: True])\n"
        "pathlib.Path('rank' + os.environ['RANK']).write_text(repr(run))\n"
    )
    torchrun = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    done = subprocess.run([*torchrun, "mine.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (
        "8.19 k games" in Path("rank0").read_text() and "8.19 k games" in Path("rank1").read_text()
    )
