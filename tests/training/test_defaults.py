"""Under the default settings, a run gives no wrong number and loses no work."""

import json
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from places import FIXTURES
from torch import nn

import vecgame
from vecgame import Blackjack, Kuhn, Leduc, Run, Trainer, TwentyOne, View, load_policy
from vecgame.grading.tree_solver import TreeSolver
from vecgame.models import MLP, BatchLearner, NetworkPolicy, SelfPlay, Threshold

SMALL = "game.players=2", "game.decks=0"
pytestmark = pytest.mark.filterwarnings("ignore:.*(overrides|exploited|parent class)")


def curves(folder):
    untimed = {"seconds": 0, "speed/games_per_second": 0}
    return [row | untimed for row in Run(folder).metrics]


def result_of(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_blackjacks_baselines_are_the_exact_differences_in_value(cli):
    run = vecgame.train(
        "game=blackjack",
        "game.decks=0",
        "games=64",
        "learner.batch=64",
        "learner.lr=1e-5",
        "grades=1",
        "out=run",
    )

    def value(policy):
        return vecgame.grade(run.game, policy)["value"][0]

    for name in ("random", "threshold:17"):
        lead = value(run.policy) - value(load_policy(name, run.game))
        found = run.metrics[-1][f"baseline/{name.replace(':', '_')}"]
        assert abs(lead) > 0.06 and found == pytest.approx(lead, abs=0.03)


BATCH = "learner.batch=64 games=128"
GAMES = {
    "twenty_one": "game.players=2",
    "five seats": "game.players=5",
    "blackjack": "game=blackjack game.decks=0 game.max_split_hands=2",
    "shoe": "game=blackjack_shoe game.decks=1 game.cut_card=10",
    "kuhn": "game=kuhn",
    "leduc": "game=leduc",
    "holdem": "game=holdem game.players=2",
}
UNFIT = {
    "league": ("blackjack", "shoe"),
    "selfplay": ("shoe",),
    "cfr": ("five seats", "shoe", "holdem"),
}
PAIRS = [
    f"{keys} learner={learner} {BATCH}"
    for learner in ("selfplay", "league", "mirror", "ppo", "dqn", "cfr")
    for game, keys in GAMES.items()
    if game not in UNFIT.get(learner, ())
]
OTHERS = [
    f"{GAMES['shoe']} learner=counting learner.shoes=30 learner.redraws=1 games=100",
    "experiment=tiny_backprop games=512",
    "experiment=original_league learner.epochs=2 learner.test_games=10 games=600",
    "experiment=holdem_evolution game.players=2 learner.population=8 games=600",
]


@pytest.mark.slow
@pytest.mark.parametrize("line", PAIRS + OTHERS)
@pytest.mark.usefixtures("few_sample_games", "short_pilot", "rough_removal_effects")
def test_both_backends_log_the_same_curves(cli, line):
    for backend in ("numba", "torch"):
        vecgame.train(*line.split(), "grades=1", f"backend={backend}", f"out={backend}")
    assert any(name.startswith("baseline/") for name in curves("numba")[-1])
    assert curves("numba") == [pytest.approx(row, rel=1e-4, abs=1e-6) for row in curves("torch")]


@pytest.mark.parametrize(
    ("line", "learner", "lr"),
    [
        ("game=kuhn", "Mirror", 3e-3),
        ("game=leduc learner.magnet=1", "Mirror", 5e-3),
        ("game=kuhn learner.lr=5e-3", "Mirror", 5e-3),
        ("game=holdem", "Mirror", 1e-3),
        ("game=kuhn opponents=random", "SelfPlay", 0.01),
        ("game=kuhn learner=selfplay", "SelfPlay", 0.01),
        ("game.players=2", "SelfPlay", 0.01),
    ],
)
def test_the_default_learner_follows_the_game(cli, line, learner, lr):
    with Trainer(*line.split(), "out=run") as trainer:
        assert type(trainer.learner).__name__ == learner
    assert f"lr: {lr}" in Path("run/config.yaml").read_text()
    with Trainer(*line.split(), "out=run", "if_exists=resume") as resumed:
        assert type(resumed.learner).__name__ == learner


@pytest.mark.slow
def test_kuhn_learns_to_bluff_by_default(cli):
    assert cli.train("game=kuhn", "games=1.5e6", "grades=1")["nash_conv"] < 0.2  # greedy: 0.67
    assert "warning" not in cli.printed
    assert "unknown key 'learner.redraws'" in cli.refusal("train", "game=kuhn", "learner.redraws=2")


def test_a_users_game_with_private_cards_gets_a_mixed_strategy(cli):
    game = type("Mine", (Kuhn,), {"default_learner": None})()
    with Trainer("out=run", game=game) as trainer:
        assert trainer.learner.policy().acting == "sampled"


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("game=kuhn learner=mirror", "learner.gae_lambda=0"),
        ("game=kuhn learner=selfplay", "learner.redraws=4"),
        ("game=kuhn learner=ppo", "learner.magnet_rate=0.5"),
        ("game=kuhn learner=cfr", "model.hidden=[8]"),
    ],
)
def test_a_setting_that_does_nothing_is_named(cli, line, key):
    with pytest.warns(UserWarning, match=f"{key.partition('=')[0]} has no effect here, because"):
        Trainer(*line.split(), key).close()


class Unsolved(TwentyOne):
    def make_solver(self):
        return None


class Relapsing(SelfPlay):
    """Towards the end it learns to prefer the worse action."""

    def loss(self, batch, values, win_logit):
        labels = batch.value if self.progress < 0.7 else batch.value.flip(-1)
        return super().loss(batch._replace(value=labels), values, win_logit)


@pytest.mark.slow
def test_the_strongest_baseline_ranks_and_the_best_policy_is_measured_on_fresh_deals(cli):
    keys = "games=4e4", "learner.lr=0.05", "learner.schedule=constant", "learner.batch=1000"
    run = vecgame.train(*keys, "grades=8", "out=run", game=Unsolved(2, 0), learner=Relapsing)
    result, name = result_of("run"), "baseline/threshold_17"
    curve = {row["games"]: row[name] for row in run.metrics if name in row}
    assert (result["metric"]["name"], result["objective"]) == (name, curve[40_000])
    assert result["best"]["games"] == max(curve, key=curve.get) < 40_000
    assert result["best"]["objective"] != max(curve.values())
    again = vecgame.match(run.game, Run("run:best").policy, Threshold(run.game, 17), device="cpu")
    assert result["best"]["objective"] == pytest.approx(again.mean, abs=0.01)


@pytest.mark.slow
def test_a_counters_best_score_is_that_of_fresh_rounds(cli, short_pilot, rough_removal_effects):
    keys = "game.decks=1", "game.cut_card=30", "learner.shoes=200", "learner.redraws=1"
    result = cli.train("experiment=counting", *keys, "games=8000", "out=run")
    best = Run("run:best")
    fresh = vecgame.count(
        best.game, vecgame.Counter(hours=0), best.policy, games=80_000, device="cpu"
    )
    assert result["best"]["objective"] == fresh.score
    # With flat bets, so poor a player loses. A ramp fitted to the same rounds would hide it.
    assert best.metrics[0]["score/learned"] < 0


class Reinforce(BatchLearner):
    def __init__(self, setup, names_it: bool = False):
        self.network = setup.network()
        self.optimiser = torch.optim.RMSprop(self.network.parameters(), 0.01)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.optimiser, 0.9)
        self.baseline, self.highest = torch.zeros(()), torch.tensor(-torch.inf)
        named = {"optimiser": self.optimiser} if names_it else {}
        super().__init__(setup, 2000, 200, network=self.network, **named)

    def policy(self):
        return NetworkPolicy(self.network, temperature=1)

    def learn(self, played, progress):
        logits = self.network(played.observation, played.legal)[:, :-1]
        log_p = logits.masked_fill(~played.legal, -1e9).log_softmax(1)
        gain = log_p.gather(1, played.action[:, None])[:, 0] * (played.reward - self.baseline)
        self.optimiser.zero_grad()
        (-gain.mean()).backward()
        self.optimiser.step()
        self.scheduler.step()
        self.baseline.lerp_(played.reward.mean(), 0.5)
        return {"gain": gain.mean().detach()}


class Normalised(nn.Module):
    def __init__(self, game):
        super().__init__()
        sizes = len(game.fields), 8, len(game.actions) + 1
        self.layers = nn.Sequential(nn.Linear(*sizes[:2]), nn.BatchNorm1d(8), nn.Linear(*sizes[1:]))

    def forward(self, observation, legal):
        return self.layers(observation.float())


@pytest.mark.parametrize(
    ("line", "own"),
    [
        ("", {"learner": Reinforce}),
        ("learner.names_it=true", {"learner": Reinforce}),
        *(
            (f"learner={name} learner.batch=200 games=2000", {"model": Normalised})
            for name in ("ppo", "dqn", "mirror", "selfplay")
        ),
    ],
)
def test_a_resumed_run_of_a_users_classes_ends_as_an_unbroken_one(cli, few_sample_games, line, own):
    keys = *line.split(), "game=kuhn", "grades=1"
    whole = vecgame.train(*keys, "out=whole", **own)
    with Trainer(*keys, "out=broken", **own) as trainer:
        for _ in range(4):
            trainer.step()
    resumed = vecgame.train("resume=broken")
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )
    assert curves("broken") == curves("whole")


@pytest.mark.slow
@pytest.mark.parametrize("sweep", [(), ("-m", "together=true", "seed=0,1")], ids=["lone", "group"])
def test_a_run_that_was_killed_after_meeting_stop_at_is_done(cli, few_sample_games, sweep):
    keys = *sweep, *SMALL, "games=2e5", "stop_at=0.1", "out=run", "if_exists=resume"
    cli.train(*keys)
    folders = [Path("run/0"), Path("run/1")] if sweep else [Path("run")]
    before = [result_of(folder) for folder in folders]
    for folder in folders:
        (folder / "result.json").unlink()
    cli.train(*keys)
    for folder, first in zip(folders, before, strict=True):
        for key in ("status", "stopped_by", "games", "objective"):
            assert result_of(folder)[key] == first[key]


def test_a_resume_with_a_goal_that_is_met_trains_no_further(cli):
    with Trainer(*SMALL, "games=1e6", "grades=1", "out=run") as trainer:
        for _ in range(3):
            trainer.step()
    result = cli.train("resume=run", "stop_at=5")
    assert (result["status"], result["stopped_by"], result["games"]) == (
        "done",
        "stop_at",
        3 * 3072,
    )


@pytest.mark.parametrize(
    ("answer", "ends"),
    [(17, False), ("text", False), (True, True), (np.True_, True), (torch.tensor(True), True)],
)
def test_only_a_boolean_from_a_callback_ends_a_run(cli, answer, ends):
    vecgame.train(*SMALL, "games=6144", "grades=1", "out=run", callbacks=[lambda row: answer])
    assert result_of("run")["games"] == (3072 if ends else 6144)


def test_stop_at_acts_early_in_a_huge_budget(cli):
    result = cli.train(*SMALL, "games=1e12", "stop_at=0.05", "max_seconds=200")
    assert result["stopped_by"] == "stop_at" and result["games"] < 1e6


class Blind(TwentyOne):
    def observe(self, s):
        seen = super().observe(s)
        seen[:, 3:] = 0
        return seen


@dataclass(frozen=True)
class Curious(TwentyOne):
    @property
    def observation_sizes(self):
        return *super().observation_sizes, 2

    def observe(self, s):
        seen = super().observe(s)
        return torch.cat([seen, seen[:, 1:2] % 2], 1)


class Cardless(Leduc):
    def observe(self, s):
        seen = super().observe(s)
        seen[:, 4] = 0
        return seen


class Holeless(Blackjack):
    def observe(self, s):
        seen = super().observe(s)
        seen[:, 3] = 0
        return seen


@pytest.mark.parametrize("make", [lambda: Blind(2), lambda: Curious(2), Cardless, Holeless])
def test_a_subclass_with_another_observation_trains_without_the_inherited_listing(cli, make):
    run = vecgame.train("games=128", "learner.batch=64", "grades=1", "out=run", game=make())
    assert run.game.table_size == 0 and "baseline/random" in run.metrics[-1]
    with pytest.raises(vecgame.VecgameError, match="cannot be asked about a situation"):
        run.explain(hands=[[10, 6], [9, 9]], seat=0)


def test_other_payoffs_keep_the_listing():
    game = type("Losing", (TwentyOne,), {"payoffs": lambda self, s: 0})()
    assert game.table_size == TwentyOne().table_size


@pytest.mark.slow
def test_the_onnx_file_of_a_mixed_strategy_has_no_untrained_chance_of_winning(tmp_path):
    import onnxruntime

    Run(FIXTURES / "format2-mirror").export_onnx(tmp_path / "mirror.onnx")
    outputs = onnxruntime.InferenceSession(tmp_path / "mirror.onnx").get_outputs()
    assert [output.name for output in outputs] == ["action", "values", "probabilities"]


def test_a_fault_in_one_members_batched_grade_ends_that_member_alone(cli, monkeypatch):
    grade, together = TreeSolver.grade, []

    def failing(solver, policy):
        together.append(policy)
        if torch.equal(policy.probabilities, together[0].probabilities):
            raise vecgame.VecgameError("no grade")
        return grade(solver, policy)

    monkeypatch.setattr(TreeSolver, "grade", failing)
    monkeypatch.setattr("vecgame.training.evaluator.sync_is_slow", lambda device: True)
    keys = "-m", "game=kuhn", "games=1", "seed=0,1,2", "together=true", "out=sweep"
    assert "no grade" in cli.refusal("train", *keys)
    assert [result_of(f"sweep/{n}")["status"] for n in range(3)] == ["failed", "done", "done"]


def test_a_network_on_another_device_is_called_from_one_thread(monkeypatch):
    """MPS is not thread-safe. A network on `meta` stands for one there."""
    game, callers = TwentyOne(3), set()
    policy = NetworkPolicy(MLP(game, [8]).to("meta"))

    def values(view):
        callers.add(threading.get_ident())
        threading.Event().wait(0.01)
        return view.legal.float(), torch.zeros(len(view.legal))

    monkeypatch.setattr(policy, "values", values)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    policy.win_chances(View(*game.observations()))
    assert callers == {threading.get_ident()}
