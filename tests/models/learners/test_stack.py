"""A stack learns what its members would alone, on the CPU's path and on a GPU's."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache

import pytest
import torch
from graph_stand_in import graphs_on_the_cpu
from learning import TWO, Residual, of_run
from torch import nn

from vecgame import TwentyOne
from vecgame.grading.exact import solver_for
from vecgame.models import DQN, MLP, PPO, League, Mirror, PerRun, Random, SelfPlay, Threshold
from vecgame.models.rl import capacity
from vecgame.models.rl.ranks import Ranks
from vecgame.models.rl.settings import per_run_keys
from vecgame.runs.folder import read_result
from vecgame.training.compose import compose
from vecgame.training.stack import LearnerFactory, Stack, largest_stack

pytestmark = [
    pytest.mark.filterwarnings("error:.*cannot run from a CUDA graph", "ignore:.*exploited"),
    pytest.mark.usefixtures("cli", "few_sample_games"),
]

# The settings of a stack's second run, which differs from its first in all that may differ.
_SELF_PLAY = {"lr": 0.005, "focus": 0.3, "epsilon": 0.5, "betas": (0.5, 0.9), "weight_decay": 0.3}
_SELF_PLAY |= {"max_grad_norm": 0.01, "ema_span": 1}
_SELF_PLAY |= {"advantage_weight": 0.5, "value_weight": 2, "win_weight": 1}
_PPO = {"lr": 0.01, "clip": 0.01, "gae_lambda": 0.5, "entropy": 1, "magnet": 2, "magnet_rate": 0.5}
_MIRROR = {"lr": 0.003, "gae_lambda": 0.1, "magnet": 9, "magnet_rate": 0.5}
_MIRROR |= {"barrier": 0.5, "final_barrier": 0.1}
_DQN = {"lr": 0.01, "epsilon": 0.9, "tau": 0.5}

# The learner with its shared settings, and those of the second run.
LEARNERS = {
    "selfplay": ("selfplay batch=64 redraws=2", _SELF_PLAY),
    "league": ("league batch=64 redraws=2 generation=128", _SELF_PLAY),
    "league-children": ("league batch=32 redraws=2 generation=192 size=5 survivors=2", _SELF_PLAY),
    "ppo": ("ppo batch=10 minibatch=12 epochs=2", _PPO),
    "ppo-lookups": ("ppo batch=40 minibatch=45", _PPO),
    "mirror": ("mirror batch=10 minibatch=12", _MIRROR),
    "mirror-rollouts": ("mirror batch=40", _MIRROR),
    "dqn": ("dqn batch=10 minibatch=16 steps=2 buffer_size=50", _DQN),
    "cfr": ("cfr batch=64", {}),
}
ONE_OF_EACH = "selfplay", "league-children", "ppo", "mirror", "dqn"
KUHN, BLACKJACK = "game=kuhn", "game=blackjack game.decks=0"
HOLDEM, SHOE = "game=holdem game.players=2", "game=blackjack_shoe game.decks=1 game.cut_card=10"
PATHS = {"cpu": nullcontext, "gpu": graphs_on_the_cpu}


class Small(MLP):
    """A subclass, which takes the path of a user's network."""

    def __init__(self, game):
        super().__init__(game, [8], "tanh")


def settings_of(name):
    learner, *keys = LEARNERS[name][0].split()
    return f"learner={learner}", *(f"learner.{key}" for key in keys)


@cache
def composed(name, line, model, learner):
    network = () if model else ("model.hidden=[8]", "model.activation=tanh")
    keys = *settings_of(name), *network, "games=1e4", "device=cpu", *line.split()
    return compose(keys, model=model, learner=learner)


def specs_of(name, line=KUHN, model=None, learner=None, own=None):
    """A run for each dictionary in `own`, with the seeds 0, 1 and so on."""
    spec = composed(name, line, model, learner)
    return [
        replace(spec, config=replace(spec.config, seed=seed, learner=spec.config.learner | each))
        for seed, each in enumerate(own or [{}, LEARNERS[name][1]])
    ]


def lone_learners(specs):
    return [*map(LearnerFactory(specs[0], Ranks()).build, specs)]


def stack_of(specs):
    return Stack(specs[0], lone_learners(specs))


def update(learner):
    return {**learner.next_update(), **learner.diagnostics()}


def assert_members_equal_lone_runs(specs, path="cpu", lone_path="cpu", updates=3):
    def assert_close(found, expected):
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)

    with PATHS[lone_path]():
        alone = lone_learners(specs)
        expected = [[update(learner) for learner in alone] for _ in range(updates)]
    with PATHS[path]():
        stack = stack_of(specs)
        found = [update(stack.learner) for _ in range(updates)]
    for run, learner in enumerate(alone):
        assert_close([of_run(each, run) for each in found], [each[run] for each in expected])
        member = stack.alone(run)
        assert (member.games, member.updates) == (learner.games, learner.updates)
        assert_close(member.state_dict(), learner.state_dict())


@pytest.mark.parametrize("name", LEARNERS)
def test_the_second_run_differs_in_all_that_may_differ(name):
    first, second = lone_learners(specs_of(name))
    keys = per_run_keys(first.Settings)
    assert {*keys} == LEARNERS[name][1].keys()
    assert all(getattr(first.settings, key) != getattr(second.settings, key) for key in keys)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("name", "model"),
    [(name, None) for name in LEARNERS] + [(name, Residual) for name in LEARNERS if name != "cfr"],
)
def test_a_member_equals_its_lone_run(name, model, path, monkeypatch):
    monkeypatch.setattr(capacity, "most_tables", lambda _: 8)
    assert_members_equal_lone_runs(specs_of(name, model=model), path)


@pytest.mark.slow
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("name", "line"),
    [
        *((name, f"{KUHN} opponents=[random,optimal]") for name in ("selfplay", "ppo", "dqn")),
        ("mirror-rollouts", f"{KUHN} opponents=random"),
        ("mirror-rollouts", f"{KUHN} backend=torch"),
        ("cfr", f"{KUHN} backend=torch"),
        ("selfplay", "game.players=2 game.decks=0 backend=torch tables=50"),
        ("selfplay", BLACKJACK),
        ("league-children", "game.players=2 game.decks=0"),
        *((name, HOLDEM) for name in ("selfplay", "league-children", "mirror")),
        *((name, SHOE) for name in ("ppo", "dqn")),
    ],
)
def test_so_it_does_against_opponents_and_in_other_games(name, line, path):
    assert_members_equal_lone_runs(specs_of(name, line), path, updates=2)


def with_own_loss(parent):
    """Its loss is written for one run: it takes means over the batch, and reads its settings."""

    class Own(parent):
        @dataclass(frozen=True, kw_only=True)
        class Settings(parent.Settings):
            spread: PerRun[float] = 0.1

        def loss(self, batch, *outputs):
            if parent is PPO:
                batch = batch._replace(advantage=batch.advantage - batch.advantage.mean())
            loss, curves = super().loss(batch, *outputs)
            spread = sum(
                (each - each.mean()).square().reshape(len(loss), -1).sum(1) for each in outputs
            )
            return loss + self.settings.spread * spread, curves | {"loss/spread": spread}

    return Own


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("name", "parent"),
    [*zip(ONE_OF_EACH, (SelfPlay, League, PPO, Mirror, DQN), strict=True)],
)
def test_a_subclass_with_its_own_loss_and_setting_equals_its_lone_run(name, parent, path):
    own = [{}, LEARNERS[name][1] | {"spread": 3}]
    specs = specs_of(name, learner=with_own_loss(parent), own=own)
    assert_members_equal_lone_runs(specs, path, lone_path=path)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("name", "parent"), [("selfplay", SelfPlay), ("ppo", PPO)])
def test_a_users_loss_sees_only_real_decisions_and_learns_as_its_parents_does(name, parent, path):
    """In blackjack many games end without one, and so leave padding."""

    class Watching(parent):
        def loss(self, batch, *outputs):
            assert not batch.legal.all(-1).any()  # this game has no surrender
            return super().loss(batch, *outputs)

    line = f"{BLACKJACK} graphs=false"
    with PATHS[path]():
        learners = [lone_learners(specs_of(name, line, learner=c))[0] for c in (Watching, None)]
        torch.testing.assert_close(*map(update, learners))
    torch.testing.assert_close(*(each.state_dict() for each in learners))


def test_a_loss_has_to_return_a_value_for_each_row():
    class Careless(PPO):
        def loss(self, *arguments):
            loss, curves = super().loss(*arguments)
            return loss.mean(), curves

    with pytest.raises(ValueError, match=r"Careless\.loss must return a loss for each row"):
        lone_learners(specs_of("ppo", learner=Careless))[0].next_update()


class Layered(nn.Module):
    def __init__(self, game, layer):
        super().__init__()
        first = nn.Linear(len(game.fields), 8, bias=False)
        self.layers = nn.Sequential(first, layer, nn.Tanh(), nn.Linear(8, len(game.actions) + 1))

    def forward(self, observation, legal):
        return self.layers(observation.float())


class Dropping(Layered):
    def __init__(self, game):
        super().__init__(game, nn.Dropout(0.2))


class Normalising(Layered):
    def __init__(self, game):
        super().__init__(game, nn.BatchNorm1d(8))


class Reading(Small):
    def forward(self, observation, legal):
        return super().forward(observation, legal) / (1 + (observation.max().item() < 0))


@pytest.mark.parametrize("model", [Small, Dropping, Normalising])
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_users_network_passes_the_trial_of_a_stack(name, model):
    most, reason = largest_stack(specs_of(name, model=model))
    assert most > 2, reason


def sweep(cli, name, *keys):
    """How many runs each of a sweep's two has trained with."""
    line = *settings_of(name), KUHN, "games=400", "grades=1", "seed=0,1", "together=true"
    cli.train("-m", *line, *keys, "out=sweep")
    results = [read_result(cli.folder / run) for run in "01"]
    assert [result["status"] for result in results] == ["done", "done"]
    return [result["together"] for result in results]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ONE_OF_EACH, "cfr"])
def test_a_sweep_trains_as_one_stack(cli, name):
    keys = [f"model._target_={__name__}.Small"] * (name != "cfr")
    assert sweep(cli, name, *keys) == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["league-children", "ppo"])
def test_a_network_that_reads_on_the_host_trains_in_turn_and_one_line_says_why(cli, name):
    assert sweep(cli, name, f"model._target_={__name__}.Reading") == [1, 1]
    (line,) = (line for line in cli.printed.splitlines() if "in turn" in line)
    assert "torch.vmap cannot call Reading" in line and ".item()" in line


def test_a_league_calls_such_a_network_in_turn_and_learns_the_same():
    leagues = [lone_learners(specs_of("league-children", model=m))[0] for m in (Reading, Small)]
    for _ in range(3):
        torch.testing.assert_close(*map(update, leagues))
    assert leagues[0].closing_report()["lineage"]
    torch.testing.assert_close(*(each.state_dict() for each in leagues))


def test_a_subclass_with_state_of_its_own_is_told_why_it_cannot_stack():
    class Counted(PPO):
        def __init__(self, setup, **settings):
            super().__init__(setup, **settings)
            self.count = torch.zeros(())

    verdict = largest_stack(specs_of("ppo", learner=Counted))
    assert verdict == (1, "Counted keeps state of its own, in count")


def test_a_subclass_that_mixes_the_runs_up_fails_the_trial():
    class Mixing(PPO):
        def learn(self, played, progress):
            return super().learn(replace(played, reward=played.reward.flip(0)), progress)

    verdict = largest_stack(specs_of("ppo", learner=Mixing))
    assert verdict == (1, "Mixing learns otherwise in a stack than alone")


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", [*ONE_OF_EACH, "mirror-rollouts"])
def test_a_member_that_diverges_leaves_the_others_untouched(name, path):
    with PATHS[path]():
        specs = specs_of(name, f"{KUHN} graphs=false", own=[{}, {}, {}])
        healthy, members = stack_of(specs), lone_learners(specs)
        for tensor in members[1].state_dict().values():
            if tensor.is_floating_point():
                tensor.fill_(torch.nan)
        beside = Stack(specs[0], members)
        for _ in range(3):
            healthy.learner.next_update()
            curves = beside.learner.next_update()
        beside.learner.setup.engine.check()
        assert not beside.learner.setup.growth.overflow.any()
    assert torch.stack([*curves.values()]).isfinite().all(0).tolist() == [True, False, True]
    # A CPU's batch is as long as that of its longest member, which changes the order of its sums.
    exact = {"rtol": 0, "atol": 0} if path == "gpu" else {}
    for run in (0, 2):
        torch.testing.assert_close(beside.states()[run], healthy.states()[run], **exact)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model"),
    [*((name, None) for name in LEARNERS), ("selfplay", Residual), ("ppo", Residual)],
)
def test_replays_equal_eager_updates_and_neither_grows_with_the_members_or_reads(name, model):
    def last_launches(size, graphs, updates):
        stack = stack_of(specs_of(name, f"{KUHN} graphs={graphs}", model, own=[{}] * size))
        for _ in range(updates):
            gpu.waits.clear(), gpu.launches.clear()
            stack.learner.next_update()
        assert gpu.waits == [] and stack.learner.setup.graphs.enabled == graphs
        return [*gpu.launches], stack.states()

    with graphs_on_the_cpu() as gpu:
        assert last_launches(2, False, 2)[0] == last_launches(5, False, 2)[0]
        (eager, expected), (replayed, found) = (last_launches(2, g, 7) for g in (False, True))
    assert "replay" in replayed and len(replayed) < (len(eager) / 4 if "league" in name else 30)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda")
@pytest.mark.parametrize("name", LEARNERS)
def test_a_real_gpus_replays_equal_its_eager_updates(name, monkeypatch):
    monkeypatch.undo()  # `cli` hides the GPU
    stacks = [stack_of(specs_of(name, f"{KUHN} device=cuda graphs={g}")) for g in (False, True)]
    for _ in range(14):
        torch.testing.assert_close(*(update(each.learner) for each in stacks), rtol=0, atol=0)
    assert stacks[1].learner.setup.graphs.enabled
    torch.testing.assert_close(*(each.states() for each in stacks), rtol=0, atol=0)


@pytest.mark.parametrize("game", [TWO, TwentyOne(players=3)], ids=["infinite", "real"])
def test_policies_that_are_graded_together_get_their_own_grades(game):
    solver = solver_for(game).for_curves()
    policies = [Threshold(game, 14), Random(), Threshold(game, 18)]
    for found, policy in zip(solver.grade_together(policies), policies, strict=True):
        torch.testing.assert_close(found, solver.grade(policy), rtol=1e-9, atol=1e-12)
