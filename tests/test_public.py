"""What the manual promises stays. A line changes only with an upgrade step in CHANGELOG.md."""

import inspect
import pkgutil
import re
import tomllib
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import pytest
from hydra import compose, initialize_config_module

import vecgame
import vecgame.adapters
import vecgame.models
from vecgame.checks import checked_arguments
from vecgame.training.spec import preset

ROOT = Path(__file__).parents[1]

# The fields of each learner's `Settings`.
_OPTIMISER = "optimizer='adam', optimizer_kwargs=None"
_SELF_PLAY = (
    f"{_OPTIMISER}, lr=0.01, redraws=None, focus=0.02, epsilon=None, schedule='linear', "
    "betas=(0.8, 0.99), weight_decay=0, max_grad_norm=None, ema_span=0.125, advantage_weight=1, "
    "value_weight=0.4, win_weight=0.06, warmup=400"
)
_BATCHES = f"{_OPTIMISER}, lr=..., batch=..., minibatch=..., headroom=2"
SETTINGS = {
    "SelfPlay": f"{_SELF_PLAY}, batch=3072",
    "League": f"{_SELF_PLAY}, batch=2048, generation=600000, size=4, survivors=None",
    "PPO": f"{_BATCHES}, epochs=..., clip=..., gae_lambda=..., entropy=..., magnet=..., "
    "magnet_rate=...",
    "DQN": f"{_BATCHES}, steps=..., buffer_size=..., epsilon=..., tau=...",
    "Mirror": f"{_BATCHES}, gae_lambda=..., magnet=..., magnet_rate=..., barrier=..., "
    "final_barrier=...",
    "CFR": "batch=..., headroom=2",
}

# Functions, classes and methods with their parameters. More may follow if they have defaults.
SIGNATURES = {
    "vecgame:Blackjack": "decks=6, hit_soft17=False, double_on='any', double_after_split=True, "
    "max_split_hands=4, resplit_aces=False, hit_split_aces=False, late_surrender=False, "
    "dealer_peek=True, blackjack_payout=1.5, naturals='casino', sab=True, natural=False, "
    "player_21_wins=False, dealer_shows='upcard', cut_card=0, early_surrender='none', "
    "original_bets_only=False, double_split_aces=False, shoe=None",
    "vecgame:BlackjackShoe": "decks=6, hit_soft17=False",
    "vecgame:Counter": "system='hilo', indices='none', deck_estimate='half', rounding='floor', "
    "spread=12, ramp=None, wong=None, bankroll=1000, ramp_from=0, start=None, other_players=0, "
    "money=None, rounds_per_hour=100, hours=40, risk=0.05",
    "vecgame:count": "game, counter=None, policy=None, *, games=200000000, seed=0, device='auto'",
    "vecgame:derive_indices": "game, counter=None, policy=None, *, games=..., seed=0",
    "vecgame:removal_effects": "game",
    "vecgame.models:Counting": "setup, shoes=..., redraws=..., ridge=...",
    "vecgame:TwentyOne": "players=4, decks=1, payoff='share'",
    "vecgame:Holdem": "players=6, stack=1000",
    "vecgame:Game": "",
    "vecgame:Game.shuffle": "self, s",
    "vecgame:Game.deal": "self, s",
    "vecgame:Game.step": "self, s, action",
    "vecgame:Game.settle": "self, s",
    "vecgame:Game.payoffs": "self, s",
    "vecgame:Game.observe": "self, s",
    "vecgame:Game.redraw": "self, s",
    "vecgame:Game.observations": "self",
    "vecgame:Game.index": "self, observation, legal",
    "vecgame:Env": "game, tables=None, *, seed=0, device='auto', backend='auto', autoreset=False, "
    "graphs=True",
    "vecgame:Env.tensors": "self",
    "vecgame:Graphs": "device, enabled=True",
    "vecgame:Graphs.wrap": "self, step, changes=(), recheck=True",
    "vecgame:Env.reset": "self, where=None, *, seed=None",
    "vecgame:Env.step": "self, action",
    "vecgame:Env.act": "self, policy",
    "vecgame:Env.check": "self",
    "vecgame:State": "seat, observation, legal, done, payoff, scale, final_observation",
    "vecgame:Policy.__call__": "self, view",
    "vecgame:View": "observation, legal",
    "vecgame:View.redraw": "self",
    "vecgame:Chart.read": "path",
    "vecgame:Chart.write": "self, path",
    "vecgame:match": "game, policy, opponents=None, *, games=1000000, seed=0, device='auto', "
    "backend='auto', tables=None",
    "vecgame:Score": "games, mean, stderr, win_rate",
    "vecgame:Match": "games, mean, stderr, win_rate, seats, games_per_second",
    "vecgame:grade": "game, policy",
    "vecgame:load_policy": "name, game, device='cpu'",
    "vecgame:Run": "folder, device='cpu'",
    "vecgame:Run.ask": "self, **situation",
    "vecgame.core:jitable": "function",
    "vecgame.chance:below": "counter, n",
    "vecgame.chance:bits": "counter",
    "vecgame.testing:check_game": "game, device='auto', *, tables=512",
    "vecgame.models:Random": "",
    "vecgame.models:Threshold": "game, total",
    "vecgame.models:Rollout": "base, samples=200",
    "vecgame.models:DrawCount": "game, samples=50",
    "vecgame.models:Genome": "game, bits",
    "vecgame.models:NetworkPolicy": "network, temperature=0",
    "vecgame.models:NetworkPolicy.values": "self, view",
    "vecgame.models:MLP": "game, hidden",
    "vecgame.models:MLP.forward": "self, observation, legal",
    "vecgame.models:OriginalNetwork": "game",
    "vecgame.models:TinyNetwork": "game",
    **{f"vecgame.models:{name}": "setup" for name in SETTINGS},
    **{f"vecgame.models:{name}.Settings": f"*, {keys}" for name, keys in SETTINGS.items()},
    "vecgame.models:OriginalLeague": "setup, lr=0.005, epochs=2000, first_games=500, "
    "generation=200, test_games=1000",
    "vecgame.models:TinyBackprop": "setup, lr=4.0, batch=256",
    "vecgame.models:Evolution": "setup, optimizer='mutation', population=300, hands=5000, "
    "earlier=0.5",
    "vecgame.models:NetworkLearner": "setup, default_games, **modules",
    "vecgame.models:NetworkLearner.keep_generation": "self, number, ratio=2",
    "vecgame.models:NetworkLearner.take_weights": "self, network",
    "vecgame.models:Collector": "setup, policy, batch, opponents=None",
    "vecgame.models:Collector.play": "self, first_game, rollouts=None",
    "vecgame.models:Decisions.returns": "self, values, gae_lambda",
    "vecgame.models:Decisions.sums_by_observation": "self, amounts",
    "vecgame.models:Optimiser": "network, lr, max_grad_norm=..., momentum=0.9",
    "vecgame.models:Learner": "setup, default_games=1000000",
    "vecgame.models:Learner.update": "self",
    "vecgame.models:Learner.policy": "self",
    "vecgame.models:Learner.state_dict": "self",
    "vecgame.models:Learner.load_state_dict": "self, state",
    "vecgame.models:Learner.diagnostics": "self",
    "vecgame.models:Learner.warm_start": "self, policy",
    "vecgame.models:Learner.generations": "self",
    "vecgame.models:Learner.closing_report": "self",
    "vecgame.models:Setup.network": "self, number=0",
    "vecgame.models:Setup.generator": "self, update",
    "vecgame:FlopHoldem": "ranks=13, shows_strength=True",
    "vecgame:Kuhn": "",
    "vecgame:Kuhn.situation": "self, card, board='', history=''",
    "vecgame:Leduc": "",
    "vecgame:Leduc.situation": "self, card, board='', history=''",
    "vecgame.adapters:GymnasiumEnv": "game=..., *, render_mode=None",
    "vecgame.adapters:GymnasiumEnv.action_masks": "self",
    "vecgame.adapters:GymnasiumEnv.as_policy": "self, act",
    "vecgame.adapters:GymnasiumVectorEnv": "game=..., num_envs=1024, *, autoreset_mode=...",
    "vecgame.adapters:GymnasiumVectorEnv.as_policy": "self, act",
    "vecgame.adapters:PettingZooEnv": "game",
    "vecgame.adapters:TorchRLEnv.__init__": "self, game, tables=1024, *, seed=0, device='auto', "
    "backend='auto'",
    "vecgame:train": "*settings, game=None, model=None, learner=None, callbacks=()",
    "vecgame:Sweep": "path, *, trust=False, objective=None",
    "vecgame:Sweep.figures": "self",
    "vecgame:Trainer": "*settings, game=None, model=None, learner=None, callbacks=()",
    "vecgame:Trainer.step": "self",
    "vecgame:Trainer.fit": "self",
    "vecgame:Trainer.close": "self",
    "vecgame:Run.explain": "self, **situation",
    "vecgame.models:MLP.__init__": "self, game, hidden, activation='relu'",
    "vecgame.models:Optimiser.__init__": "self, network, lr, *, beta2=0.99, weight_decay=0, "
    "schedule='linear'",
    "vecgame.models:Optimiser.step": "self, loss",
    "vecgame.models:Optimiser.anneal_lr": "self, progress",
    "vecgame.models:BatchLearner": "setup, default_games, batch, headroom=2, **modules",
    "vecgame.models:BatchLearner.act": "self, view",
    "vecgame.models:BatchLearner.learn": "self, played, progress",
    "vecgame.models:Collector.__init__": "self, setup, policy, batch, opponents=None, *, "
    "headroom=2",
    "vecgame.models:Collector.collect": "self, first_game, rollouts=None, *, trim=False",
    "vecgame.models:Decisions.minibatches": "self, size, *columns, epochs=1",
}

CONSTANTS = {"COUNTER": 0, "CUT": 1, "SEAT": 2, "LEGAL": 3, "OWN": 4}

ATTRIBUTES = {
    "game": "name version id actions words seats scale stake longest_shoe observation_sizes "
    "table_size kernel constants private_cards",
    "env": "game tables device backend",
    "state": "seat observation legal done reward payoff scale final_observation",
    "policy": "plans network temperature",
    "run": "game policy generations metrics members",
    "learner": "setup games updates budget suits_gpu charts settings",
    "setup": "game device seed games tables graphs",
}

COMMON_KEYS = "device backend seed games tables threads out"
COMMAND_KEYS = {
    "train": f"{COMMON_KEYS} game model learner resume init_from if_exists checkpoint_seconds "
    "grades graphs opponents stop_at max_seconds keep together precision",
    "evaluate": f"{COMMON_KEYS} task policy opponents temperature hand upcard path hints figures "
    "shoe removed counter hands seat",
}
CHOICES = {
    "game": "twenty_one blackjack blackjack_european blackjack_gymnasium blackjack_instant21 "
    "blackjack_simple holdem kuhn leduc blackjack_shoe",
    "model": "mlp original tiny",
    "learner": "selfplay league evolution original_league tiny_backprop mirror ppo dqn cfr "
    "counting",
    "experiment": "holdem_evolution original_league tiny_backprop precise kuhn leduc "
    "holdem_selfplay counting leduc_gpu holdem_heads_up_gpu holdem_six_gpu ppo_gpu",
    "responder": "lookup gradient slow_gradient",
    "launcher": "joblib slurm",
}


def breaks(promised, function):
    """How `function` would break a caller of the `promised` parameters. `...` is any default."""
    old = inspect.signature(eval(f"lambda {promised}: None")).parameters
    new = inspect.signature(function).parameters
    faults = [f"{name} is gone" for name in old if name not in new]
    for name, now in new.items():
        if (then := old.get(name)) is None:
            if now.default is now.empty and now.kind not in (now.VAR_POSITIONAL, now.VAR_KEYWORD):
                faults.append(f"{name} is new and has no default")
        elif then.kind != now.kind or (
            now.kind is now.POSITIONAL_OR_KEYWORD and [*old].index(name) != [*new].index(name)
        ):
            faults.append(f"{name} has moved")
        elif then.default is not then.empty and (
            now.default is now.empty or then.default not in (..., now.default)
        ):
            faults.append(f"{name} has another default")
    return faults


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_call_that_worked_still_works(name):
    library = re.search("Gymnasium|PettingZoo|TorchRL", name)
    if library and not find_spec(library[0].lower()):
        pytest.skip(f"no {library[0]}")
    assert breaks(SIGNATURES[name], pkgutil.resolve_name(name)) == []


@pytest.mark.parametrize(
    ("function", "faults"),
    [
        (lambda a, b=1, more=2, *, c=None: 0, []),
        (lambda a, *, c=None: 0, ["b is gone"]),
        (lambda a, more=2, b=1, *, c=None: 0, ["b has moved"]),
        (lambda a, b=2, *, c=None: 0, ["b has another default"]),
        (lambda a, b=1, *, c=None, more: 0, ["more is new and has no default"]),
    ],
)
def test_the_comparison_of_signatures(function, faults):
    assert breaks("a, b=1, *, c=None", function) == faults


class Watched(vecgame.models.SelfPlay):
    """Lets a test see the learner that a run builds."""

    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        Watched.latest = self


def test_attributes_and_constants_stay(cli):
    cli.train("game.players=2", "games=1", f"learner._target_={__name__}.Watched", "out=run")
    run, learner = vecgame.Run("run"), Watched.latest
    env = vecgame.Env(run.game, 2)
    things = {"game": run.game, "env": env, "state": env.reset(), "policy": run.policy, "run": run}
    things |= {"learner": learner, "setup": learner.setup}
    for thing, names in ATTRIBUTES.items():
        assert [name for name in names.split() if not hasattr(things[thing], name)] == []
    assert {name: getattr(vecgame.core, name) for name in CONSTANTS} == CONSTANTS
    assert issubclass(vecgame.VecgameError, ValueError)


def test_commands_keys_and_choices_stay():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    for command, keys in COMMAND_KEYS.items():
        assert callable(pkgutil.resolve_name(scripts[f"vecgame-{command}"]))
        with initialize_config_module("vecgame.conf", version_base="1.3"):
            assert set(keys.split()) <= set(compose(command))
    for group, choices in CHOICES.items():
        assert set(choices.split()) <= {file.stem for file in (ROOT / "conf" / group).iterdir()}


@pytest.mark.parametrize("module", [vecgame, vecgame.models, vecgame.adapters])
def test_what_is_exported_is_what_is_pinned(module):
    prefix = f"{module.__name__}:"
    pinned = {name[len(prefix) :].split(".")[0] for name in SIGNATURES if name.startswith(prefix)}
    assert set(module.__all__) - {"VecgameError", "PerRun"} == pinned


@pytest.mark.parametrize("name", SETTINGS)
def test_a_learners_preset_has_the_defaults_of_its_settings(name):
    values, kind = dict(preset("learner", name.lower())), getattr(vecgame.models, name).Settings
    assert values.pop("_target_") == f"vecgame.models.{name}"
    assert checked_arguments(kind, values) == asdict(kind())
