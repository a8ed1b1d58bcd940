"""`opponents=` in training, and `task=exploit`, as a user types them."""

import shutil
import signal
from pathlib import Path

import pytest
import torch

import vecgame
from vecgame.cli.tasks import responders
from vecgame.engines import open_engine
from vecgame.grading.exploitability import gains
from vecgame.models import SelfPlay
from vecgame.runs.checkpoint import Checkpoint

QUICK = "games=2e4", "grades=1"


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["mirror", "ppo", "dqn", "cfr"])
def test_the_policy_that_is_graded_is_the_one_that_is_saved_and_played(cli, learner):
    result = cli.train("game=leduc", f"learner={learner}", *QUICK, "out=run")
    exact = cli.evaluate("policy=run", "task=exact")
    assert exact["nash_conv"] == pytest.approx(result["nash_conv"], abs=1e-6)
    played = cli.evaluate("policy=run", "games=4e5")["seats"][0]
    assert abs(played["mean"] - exact["value"][0]) < 4 * played["stderr"]
    assert vecgame.Run("run").ask(card="K") in ("call", "raise")
    assert cli.train("resume=run", "games=4e4")["games"] >= 40_000
    if learner != "cfr":
        cli.train("init_from=run", f"learner={learner}", *QUICK)


@pytest.mark.slow
def test_a_run_against_opponents_is_ranked_by_them_and_outlives_them(cli):
    cli.train("game=kuhn", "learner=cfr", *QUICK, "out=rival")
    result = cli.train("opponents=[rival,random]", "learner=ppo", *QUICK, "out=run")
    assert (result["game"], result["metric"]["name"]) == ("kuhn-v1", "baseline/opponents")
    exact = [
        cli.evaluate("policy=run", "task=exact", f"opponents={name}")["mean"]
        for name in ("rival", "random")
    ]
    assert result["objective"] == pytest.approx(sum(exact) / 2, abs=0.03)
    cli.train("resume=run", "games=3e4", "opponents=[rival,random]")
    assert Checkpoint.load(Path("run")).config["opponents"] == [str(Path.cwd() / "rival"), "random"]
    assert "cannot change opponents" in cli.refusal("train", "resume=run", "opponents=random")
    shutil.rmtree("rival")
    assert "rival" in cli.refusal("train", "resume=run", "games=1e5")
    assert cli.evaluate("policy=run", "task=exact")["nash_conv"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["game=blackjack", "opponents=random"], "one seat"),
        (["game=kuhn", "learner=cfr", "opponents=random"], "takes no opponents"),
        (["game=kuhn", "opponents=[]"], "empty list"),
        (["game=kuhn", "opponents=nobody"], "nobody"),
        (["game=kuhn", "opponents=tight"], "only play game=holdem"),
        (["game=holdem", "learner=cfr"], "cannot list"),
    ],
)
def test_training_refuses(cli, keys, cause):
    assert cause in cli.refusal("train", *keys)


@pytest.mark.slow
def test_the_measured_gain_of_a_best_response_is_the_exact_one():
    game = vecgame.Leduc()
    policy, response = (vecgame.load_policy(n, game) for n in ("random", "best_response:random"))
    engine, exact = open_engine(game, "cpu"), vecgame.grade(game, policy)
    total, seats = gains(engine, policy, response, 200_000, 0, None)
    for found, gain in zip(
        [total, *seats], [exact["nash_conv"], *exact["best_response_gain"]], strict=True
    ):
        assert abs(found.gain - gain) < 4 * found.stderr
    assert gains(engine, policy, response, 200_000, 0, 999) == (total, seats)
    assert gains(engine, policy, policy, 1000, 0, None)[0].stderr == 0  # the deals are paired

    repeats = [gains(engine, policy, response, 500, seed, None)[0] for seed in range(200)]
    spread, stated = torch.tensor([[each.gain, each.stderr] for each in repeats]).T
    assert 0.8 < spread.std() / stated.mean() < 1.2


@pytest.mark.slow
def test_exploit_finds_most_of_the_exact_gain_and_saves_its_responder(cli):
    keys = "game.players=2", "game.decks=0", "policy=threshold:17"
    exact = cli.evaluate("task=exact", *keys)
    found = cli.evaluate("task=exploit", *keys, "games=6e5", "responder.deals=1e6")
    assert "lower bound on NashConv" in cli.printed
    margin = 4 * found["stderr"]
    assert 0.97 * exact["nash_conv"] - margin < found["gain"] < exact["nash_conv"] + margin
    assert found["gain"] == pytest.approx(sum(seat["gain"] for seat in found["seats"]))
    values = cli.evaluate("task=exact", f"policy={found['responder']}", "opponents=threshold:17")
    assert abs(sum(values["value"]) - sum(exact["value"]) - found["gain"]) < margin


def test_exploit_finds_nothing_against_an_equilibrium(cli):
    found = cli.evaluate("task=exploit", "game=kuhn", "games=1e5", "responder.deals=2e5")
    assert found["gain"] < 2 * found["stderr"] and "no significant gain" in cli.printed


@pytest.mark.slow
def test_exploit_takes_a_game_without_a_solver_and_one_with_one_seat(cli):
    keys = "task=exploit", "games=1.6e4", "responder.deals=2e3"
    for more in (
        ("game.players=5", "policy=random"),
        ("game=blackjack", "policy=random"),
    ):
        found = cli.evaluate(*keys, *more)
        assert found["gain"] > 4 * found["stderr"]
        assert len(found["tried"]) == 1 + (found["game"] != "blackjack-v1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["opponents=random"], "opponents"),
        (["temperature=1"], "temperature"),
        (["responder.deals=1"], "responder.deals"),
        (["responder.dealz=9"], "dealz"),
        (["responder=nothing"], "nothing"),
        (["responder.learner.lr=-1"], "responder.learner.lr"),
        (["responder.learner=3"], "responder.learner has keys of its own"),
        (["responder=3"], "responder/3"),
    ],
)
def test_exploit_refuses(cli, keys, cause):
    assert cause in cli.refusal("evaluate", "task=exploit", "game=kuhn", *keys)


@pytest.mark.slow
def test_an_interrupted_exploit_saves_its_responder_and_can_be_finished(cli, monkeypatch):
    keys = "task=exploit", "game=kuhn", "policy=random", "games=4e4", "responder.deals=1e4"
    keys += ("responder=lookup",)
    whole, update = cli.evaluate(*keys), SelfPlay.update

    def interrupted(learner):
        if learner.updates == 3:
            signal.raise_signal(signal.SIGINT)
        return update(learner)

    with monkeypatch.context() as patch:
        patch.setattr(SelfPlay, "update", interrupted)
        assert "responder.run=cut/responder" in cli.refusal("evaluate", *keys, "out=cut")
    assert Checkpoint.load(Path("cut/responder")).updates == 4
    assert cli.evaluate(*keys, "responder.run=cut/responder")["gain"] == whole["gain"]


@pytest.mark.slow
@pytest.mark.parametrize("weak", ["lookup", "gradient"])
def test_the_best_responder_is_kept_and_measured_on_other_deals(cli, monkeypatch, weak):
    preset, frozen = responders._preset, {"learner": {"lr": 1e-12}}
    monkeypatch.setattr(
        responders,
        "_preset",
        lambda name, changes: preset(name, changes | frozen if name == weak else changes),
    )
    keys = "task=exploit", "game=kuhn", "policy=random", "responder.deals=2e4"
    found = cli.evaluate(*keys, "games=2e5")
    worse, better = sorted(found["tried"], key=lambda row: row["gain"])
    assert worse["name"] == weak and 2e5 <= found["games"] < 2.1e5
    assert 0 < abs(found["gain"] - better["gain"]) < 6 * found["stderr"]
    assert [path.name for path in cli.folder.glob("responder*")] == ["responder"]
    again = cli.evaluate(*keys, f"responder.run={found['responder']}")
    assert (again["gain"], again["games"]) == (found["gain"], better["games"])


@pytest.mark.slow
def test_a_named_responder_is_tried_alone_and_says_whether_it_was_improving(cli):
    keys = "task=exploit", "game=kuhn", "policy=random", "responder.deals=2e4"
    early = cli.evaluate(*keys, "responder=gradient", "games=2e4", "responder.learner.lr=1e-3")
    assert len(early["tried"]) == 1 and early["still_improving"]
    assert "was still improving" in cli.printed
    assert cli.evaluate(*keys, "responder=lookup", "games=2e5")["still_improving"] is False


@pytest.mark.slow
def test_another_run_is_not_taken_for_the_responder(cli):
    keys = "task=exploit", "game=kuhn", "responder.deals=10"
    cli.evaluate(*keys, "policy=random", "responder=lookup", "games=1", "out=a")
    cli.train("game=kuhn", "games=1", "out=plain")
    before = {path: path.read_bytes() for path in Path().rglob("*.safetensors")}
    for more, cause in (
        ("policy=optimal responder.run=a/responder", "responds to random, not optimal"),
        ("policy=random responder.run=plain", "an ordinary run"),
        ("policy=random responder.run=a/responder responder=gradient", "cannot be set"),
        ("policy=random responder.run=a/responder responder.learner.lr=0.5", "learner.lr cannot"),
    ):
        assert cause in cli.refusal("evaluate", *keys, "games=1e4", *more.split())
    assert before == {path: path.read_bytes() for path in Path().rglob("*.safetensors")}
    more = "policy=random", "responder.run=a/responder", "responder.games=1e4"
    assert cli.evaluate(*keys, *more)["games"] >= 10_000


@pytest.mark.slow
def test_a_responder_starts_from_a_mixed_run(cli):
    cli.train("game=kuhn", "learner=mirror", "model.hidden=[5]", *QUICK, "out=run")
    keys = "policy=run", "responder=gradient", "responder.learner.lr=1e-12", "games=1"
    assert abs(cli.evaluate("task=exploit", *keys)["gain"]) < 1e-4


@pytest.mark.slow
def test_a_sweep_ranks_only_runs_with_the_same_opponents_together(cli):
    cli.train("-m", "experiment=kuhn", "learner=ppo", "opponents=random,optimal", *QUICK, "out=all")
    cli.evaluate("task=exploit", "game=kuhn", "games=1", "responder.deals=9", "out=all/exploit")
    metrics = [row["metric"] for row in cli.evaluate("task=sweep", "path=all")["ranking"]]
    assert metrics == ["baseline/opponents=optimal", "baseline/opponents=random"]
