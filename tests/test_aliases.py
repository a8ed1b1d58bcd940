"""The old names of keys, keywords and methods do what the new ones do."""

import inspect
import pkgutil
import shutil

import pytest
import torch
from learning import assert_same_state, setup_for
from omegaconf import OmegaConf
from places import FIXTURES, ROOT

from vecgame import Kuhn, Trainer, VecgameError
from vecgame.aliases import ADDED_KEYS
from vecgame.models import DQN, MLP, Collector, Optimiser, Random, SelfPlay
from vecgame.sweeps.jobs import read_jobs

KEYS = [
    ("ppo", "trace", "gae_lambda", 0.25),
    ("mirror", "trace", "gae_lambda", 0.25),
    ("dqn", "memory", "buffer_size", 300),
    ("dqn", "exploration", "epsilon", 0.9),
    ("dqn", "target_rate", "tau", 0.5),
]
SMALL = "game=kuhn", "games=1e6", "learner.batch=8", "learner.minibatch=8", "opponents=random"


def after_three_updates(*settings, **own):
    with Trainer(*SMALL, *settings, **own) as trainer:
        for _ in range(3):
            trainer.step()
    return trainer.learner


@pytest.mark.slow
@pytest.mark.parametrize(("name", "old", "new", "value"), KEYS)
def test_an_old_key_or_keyword_is_the_new_one(cli, name, old, new, value):
    by_old, by_new, usual = (
        after_three_updates(f"learner={name}", *setting)
        for setting in ([f"learner.{old}={value}"], [f"learner.{new}={value}"], [])
    )
    assert_same_state(by_old, by_new)
    with pytest.raises(AssertionError):
        assert_same_state(by_old, usual)
    by_keyword = type(usual)(usual.setup, batch=8, minibatch=8, **{old: value})
    for _ in range(3):
        by_keyword.next_update()
    assert_same_state(by_keyword, by_new)
    with pytest.raises(VecgameError, match=f"learner.{old} is the old name of learner.{new}"):
        Trainer(f"learner={name}", f"learner.{old}={value}", f"learner.{new}={value}")


class Older(DQN):
    """Written against the old names."""

    def __init__(self, setup, lr, batch, minibatch, steps, memory, exploration, target_rate):
        super().__init__(setup, lr, batch, minibatch, steps, memory, exploration, target_rate)


def test_a_subclass_with_the_old_parameters_still_takes_the_preset(cli):
    older = "learner=dqn", f"learner._target_={__name__}.Older", "learner.exploration=0.9"
    newer = "learner=dqn", "learner.epsilon=0.9"
    assert_same_state(after_three_updates(*older), after_three_updates(*newer))


def test_a_stored_config_with_old_keys_is_compared_by_the_new_ones(cli):
    shutil.copytree(FIXTURES / "format2-dqn", "old")
    (job,) = read_jobs(FIXTURES / "format2-dqn")
    epsilon = job.settings["learner.epsilon"]
    for key in ("exploration", "epsilon"):
        assert Trainer("resume=old", f"learner.{key}={epsilon}").done
        with pytest.raises(VecgameError, match=r"cannot change learner\.epsilon"):
            Trainer("resume=old", f"learner.{key}=0.987")


def test_the_optimisers_old_names():
    def weights(keyword, anneal, step):
        network = setup_for(Kuhn()).network()
        optimiser = Optimiser(network, 0.1, **{keyword: 1e-9})
        getattr(optimiser, anneal)(progress=0.5)
        getattr(optimiser, step)(loss=network(*Kuhn().observations()).sum())
        return optimiser.weights

    old = weights("largest_gradient", "slow_down", "minimise")
    assert torch.equal(old, weights("max_grad_norm", "anneal_lr", "step"))


def test_the_collectors_old_names():
    collector = Collector(setup_for(Kuhn()), Random(), 50)
    old, new = collector.play(0, playouts=Random()), collector.play(0, rollouts=Random())
    assert torch.equal(old.playouts, new.rollouts)
    values = torch.linspace(0, 1, len(old))
    assert torch.equal(old.returns(values, trace=0.3), new.returns(values, gae_lambda=0.3))


@pytest.mark.parametrize("group", ADDED_KEYS)
def test_added_keys_are_the_presets_and_the_constructors_defaults(group):
    for target, added in ADDED_KEYS[group].items():
        parameters = inspect.signature(pkgutil.resolve_name(target)).parameters
        preset = OmegaConf.load(ROOT / "conf" / group / f"{target.split('.')[-1].lower()}.yaml")
        for key, value in added.items():
            default = parameters[key].default
            assert preset[key] == value == (list(default) if type(default) is tuple else default)


class OlderNetwork(MLP):
    def __init__(self, game, hidden):
        super().__init__(game, hidden)


class OlderLearner(SelfPlay):
    def __init__(self, setup, lr, batch, redraws, focus, epsilon=0.5):
        super().__init__(setup, lr, batch, redraws, focus)
        self.own_epsilon = epsilon


@pytest.mark.parametrize(("typed", "epsilon"), [([], 0.5), (["+learner.epsilon=0.25"], 0.25)])
def test_a_class_that_is_older_than_its_presets_keys_still_takes_its_place(cli, typed, epsilon):
    classes = f"model._target_={__name__}.OlderNetwork", f"learner._target_={__name__}.OlderLearner"
    with Trainer("game.players=2", *classes, *typed) as trainer:
        assert trainer.learner.own_epsilon == epsilon
