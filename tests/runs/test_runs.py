"""Runs survive: signals, kills, full disks, damage, rivals and later releases."""

import json
import resource
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from places import FIXTURES
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vecgame
from vecgame.grading.exact import solver_for
from vecgame.models import Setup
from vecgame.runs import checkpoint, folder
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.curves import read_metrics
from vecgame.training.checkpointer import Checkpointer

SMALL = "game.players=2", "games=4e4"
LONG = "game.players=2", "games=6e5", "learner.batch=1024", "checkpoint_seconds=0.2"
STORED_RUNS = sorted(path for path in FIXTURES.glob("format*") if "sweep" not in path.name)


def assert_same_run(one, other):
    a, b = Checkpoint.load(Path(one)), Checkpoint.load(Path(other))
    assert (a.games, a.updates, a.state.keys()) == (b.games, b.updates, b.state.keys())
    assert all(torch.equal(a.state[key], b.state[key]) for key in a.state)
    policies = [{name: each._asdict() for name, each in run.policies.items()} for run in (a, b)]
    torch.testing.assert_close(*policies, rtol=0, atol=0)
    untimed = {"seconds": 0, "speed/games_per_second": 0}
    rows = [[row | untimed for row in read_metrics(Path(run))] for run in (one, other)]
    assert rows[0] == rows[1]
    shown = EventAccumulator(str(other)).Reload().Scalars("speed/games_per_second")
    assert [point.step for point in shown] == [row["step"] for row in rows[0]]


def wait_until(process, ready):
    while not ready():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "game.players=3 games=3e4 learner.batch=512",
        "game=blackjack game.decks=0 games=3e4",
        "game.players=5 games=3000 learner.batch=512",
        "game.players=2 learner=league learner.batch=200 games=1e4 keep=5",
        "game.players=3 learner=league learner.size=5 learner.survivors=2 games=2e4",
        "experiment=original_league learner.epochs=5 games=1500 grades=1",
        "experiment=tiny_backprop games=3000",
    ],
)
def test_every_learner_resumes_bit_for_bit_after_a_crash(cli, few_sample_games, monkeypatch, line):
    line = *line.split(), "grades=2", "checkpoint_seconds=0"
    whole = cli.train(*line, "out=whole")
    stage = Checkpointer.stage

    def crash(self, learner, *more):  # after logging an update, and before saving it
        if learner.games > 0.6 * learner.budget:
            raise OSError(28, "No space left on device")
        stage(self, learner, *more)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "stage", crash)
        assert "No space left" in cli.refusal("train", *line, "out=broken")
    assert folder.read_result(Path("broken"))["status"] == "failed"
    with Path("broken/metrics.jsonl").open("a") as file:
        file.write('{"step": 9')
    resumed = cli.train("resume=broken")
    assert_same_run("whole", "broken")
    assert all(resumed[key] == whole[key] for key in whole if "seconds" not in key)


@pytest.mark.slow
def test_signals_save_and_a_kill_loses_only_the_latest_games(cli):
    cli.train(*LONG, "out=whole")
    run, arguments, saved = Path("run"), (*LONG, "out=run"), 0
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        process = cli.start(*arguments)

        def went_on(saved=saved):
            return (run / folder.CHECKPOINT).exists() and Checkpoint.load(run).games > saved

        wait_until(process, went_on)
        process.send_signal(signal.SIGSTOP)
        assert "in use by another process" in cli.refusal("train", "resume=run")
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        said, saved = process.communicate()[0], Checkpoint.load(run).games
        if number != signal.SIGKILL:
            result = folder.read_result(run)
            assert (result["status"], result["games"]) == ("interrupted", saved)
            assert process.returncode == 128 + number and "Traceback" not in said
        arguments = ("resume=run",)
    cli.train("resume=run")
    assert_same_run("whole", "run")


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(cli):
    cli.train(*SMALL, "out=run")
    before = Path("run", folder.CHECKPOINT).read_bytes()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)

    process = cli.start("resume=run", "games=1e5", preexec_fn=limit)
    said = process.communicate()[0]
    assert process.returncode == 1 and "checkpoint.safetensors: File too large" in said
    assert "Traceback" not in said and not list(Path("run").glob("*.partial"))
    assert Path("run", folder.CHECKPOINT).read_bytes() == before
    assert cli.train("resume=run", "games=1e5")["games"] == 101_376


@pytest.mark.parametrize(
    "keys",
    [
        *(f"game=kuhn learner={name}" for name in ("selfplay", "mirror", "ppo", "dqn")),
        "game=kuhn learner=league games=30",
        "game=holdem game.players=2 learner.batch=64",
        "experiment=tiny_backprop",
    ],
)
def test_a_run_whose_last_update_diverges_is_not_done(cli, keys):
    said = cli.refusal("train", "learner.lr=1e30", "games=1", *keys.split(), "out=run")
    assert "nan" in said.lower() and "lower learner.lr" in said
    assert folder.read_result(Path("run"))["status"] == "failed"
    assert Checkpoint.load(Path("run")).games == 0


def test_a_run_opens_at_a_generation_and_an_interrupted_one_dates_its_grade(cli):
    with vecgame.Trainer("game=kuhn", "games=1e5", "keep=10", "grades=3", "out=run") as trainer:
        for _ in range(6):
            trainer.step()
    result, whole = folder.read_result(Path("run")), vecgame.Run("run")
    graded = [row for row in whole.metrics if "nash_conv" in row][-1]
    assert result["graded_games"] == graded["games"] < result["games"]
    assert result["nash_conv"] == graded["nash_conv"]
    name, first = next(iter(whole.generations.items()))
    found = vecgame.Run(f"run:{name}").network.state_dict()
    assert all(found[key].equal(each) for key, each in first.network.state_dict().items())
    assert "use init_from=" in cli.refusal("train", f"resume=run:{name}")


def test_a_situation_needs_cards_that_the_shoe_has():
    with pytest.raises(vecgame.VecgameError, match="8 cards of A, but the shoe has 4"):
        vecgame.Blackjack(decks=1).situation(hand=["A"] * 7, upcard="A")
    assert vecgame.Blackjack(decks=2).situation(hand=["A"] * 7, upcard="A")[0][0, 0] == 17


def test_nan_stops_the_run_and_is_never_saved(cli):
    said = cli.refusal("train", *SMALL, "learner.lr=1e30", "checkpoint_seconds=0", "out=run")
    assert "nan" in said.lower() and folder.read_result(Path("run"))["status"] == "failed"
    assert all(t.isfinite().all() for t in Checkpoint.load(Path("run")).state.values())


@pytest.mark.slow
def test_nothing_is_overwritten(cli):
    assert "game.decks" in cli.refusal("train", "game.decks=99", "out=run")
    cli.train(*SMALL, "out=run")  # a failed start leaves the folder free
    files = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "already holds a run" in cli.refusal("train", *SMALL, "out=run")
    assert "already holds a run" in cli.refusal("evaluate", "policy=run", "out=run")
    assert "cannot change seed" in cli.refusal("train", "resume=run", "seed=1")
    assert "the whole budget" in cli.refusal("train", "resume=run", "games=10")
    assert "takes a run folder" in cli.refusal("train", "resume=run/config.yaml")
    assert "cannot change game" in cli.refusal("train", "resume=run", "game=blackjack")
    assert "not for blackjack" in cli.refusal("evaluate", "policy=run", "game=blackjack")
    assert "observation differs" in cli.refusal("evaluate", "policy=run", "game.players=3")
    assert "another model" in cli.refusal("train", *SMALL, "init_from=run", "model.hidden=[8]")
    cli.train(*SMALL, "resume=run")
    cli.train(*SMALL, "out=run", "if_exists=resume")
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == files


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["selfplay", "league"])
def test_a_warm_start_begins_with_the_other_runs_weights(cli, learner):
    first = cli.train("game.players=2", "games=2e5", "out=first")
    warm = cli.train(*SMALL, f"learner={learner}", "learner.lr=1e-12", "init_from=first", "seed=5")
    assert warm["nash_conv"] == pytest.approx(first["nash_conv"], rel=1e-3)


def test_a_warm_start_takes_the_game_and_model_of_its_run(cli):
    cli.train(f"init_from={FIXTURES / 'format1-selfplay'}", "game.hit_soft17=true", "games=1")
    assert vecgame.Run(cli.folder).game == vecgame.Blackjack(decks=0, hit_soft17=True)


def test_an_old_runs_command_may_be_typed_again_although_its_game_has_new_rules(cli):
    shutil.copytree(FIXTURES / "format1-evolution", "old")
    rules = Checkpoint.load(Path("old")).config["game"]
    typed = "game=holdem", f"game.players={rules['players']}", f"game.stack={rules['stack']}"
    cli.train("resume=old", *typed)
    assert "cannot change" in cli.refusal("train", "resume=old", "game.shows_betting=true")


@pytest.mark.slow
def test_new_runs_train_on_their_own_deals_and_old_ones_keep_theirs(cli, monkeypatch):
    seeds, first_games = set(), Setup.first_games

    def noted(setup, numbers):
        dealt = first_games(setup, numbers)
        assert dealt.words.equal(setup.engine.first_games(setup.training_seed, numbers).words)
        seeds.add(setup.training_seed)
        return dealt

    monkeypatch.setattr(Setup, "first_games", noted)
    cli.train(*SMALL, "seed=0")
    assert seeds and 0 not in seeds
    seeds.clear()
    shutil.copytree(FIXTURES / "format1-selfplay", "old")
    for games in (1000, 2000):  # the second starts from a checkpoint in the present format
        cli.train("resume=old", f"games={games}")
    assert seeds == {Checkpoint.load(Path("old")).config["seed"]}


@pytest.mark.slow
def test_a_second_signal_ends_a_run_that_is_stuck_outside_python(cli):
    Path("stuck.py").write_text(
        "import hashlib, pathlib\n"
        "from vecgame.models import SelfPlay\n"
        "class Stuck(SelfPlay):\n"
        "    def update(self):\n"
        "        pathlib.Path('stuck').touch()\n"
        "        hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)\n"
    )
    process = cli.start(*SMALL, "learner._target_=stuck.Stuck", "out=run")
    wait_until(process, Path("stuck").exists)
    for _ in range(2):
        time.sleep(1)
        process.send_signal(signal.SIGINT)
    try:
        assert process.wait(60) == 130  # left alone, it would take many minutes
    finally:
        process.kill()
    assert folder.read_result(Path("run"))["status"] == "interrupted"


def test_any_damage_to_a_checkpoint_is_found(tmp_path):
    whole = (FIXTURES / "format1-selfplay" / folder.CHECKPOINT).read_bytes()
    flipped = [bytearray(whole) for _ in range(0, len(whole), 23)]
    for number, data in enumerate(flipped):
        data[23 * number] ^= 1 << number % 8
    for data in (*flipped, whole[:-1], whole[:100], b"", b"not a checkpoint"):
        (tmp_path / folder.CHECKPOINT).write_bytes(data)
        with pytest.raises(vecgame.VecgameError, match="damaged"):
            vecgame.Run(tmp_path)


def test_a_later_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    saved = Checkpoint.load(FIXTURES / "format1-selfplay")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", checkpoint.FORMAT + 1)
        (tmp_path / folder.CHECKPOINT).write_bytes(saved.as_bytes())
    with pytest.raises(vecgame.VecgameError, match="upgrade vecgame"):
        vecgame.Run(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("fixture", STORED_RUNS, ids=lambda path: path.name)
def test_runs_of_every_format_open_play_and_resume(
    cli, fixture, short_pilot, rough_removal_effects
):
    """A counter's checkpoint takes a megabyte, nearly all zeros, so its run is an archive."""
    (shutil.copytree if fixture.is_dir() else shutil.unpack_archive)(fixture, "run")
    then = json.loads(Path("run/result.json").read_text())
    last = read_metrics(Path("run"))[-1]
    now = cli.evaluate("policy=run", "games=12000", f"seed={2**62}")
    if metric := {"nash_conv", "regret"} & set(then):
        run, lacks_deck = vecgame.Run("run"), "the infinite deck, although" in then["assumes"]
        solver = solver_for(replace(run.game, decks=0) if lacks_deck else run.game).for_curves()
        assert solver.grade(run.policy)[min(metric)] == pytest.approx(then[min(metric)])
    else:
        assert now["seats"][0]["mean"] == pytest.approx(last["value/seat_0"])
    opened, saved = vecgame.Run("run"), Checkpoint.load(Path("run"))
    assert opened.generations or "cfr" in fixture.name or "counting" in fixture.name
    assert bool(opened.members) == ("league" in fixture.name)
    for name in {*saved.policies, *opened.members}:  # `best` is among them from format 3 on
        assert vecgame.match(opened.game, vecgame.Run(f"run:{name}").policy, games=4).games == 4
    assert cli.train("resume=run", f"games={then['games'] + 1}")["games"] > then["games"]


def test_an_older_run_of_dqn_still_plays_its_target_network():
    run = FIXTURES / "format2-dqn"
    state = Checkpoint.load(run).state
    for name, weights in vecgame.Run(run).network.state_dict().items():
        assert weights.equal(state[f"target.{name}"]) and not weights.equal(
            state[f"network.{name}"]
        )
