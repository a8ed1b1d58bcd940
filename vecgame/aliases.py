"""Keeps older programs and runs working: old names, and configs that lack newer keys."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

from vecgame.checks import VecgameError

T = TypeVar("T")

NEW_NAMES = {
    "trace": "gae_lambda",  # of PPO, Mirror and Decisions.returns
    "memory": "buffer_size",  # of DQN
    "exploration": "epsilon",  # of DQN
    "target_rate": "tau",  # of DQN
    "playouts": "rollouts",  # of Collector.play and Decisions
    "largest_gradient": "max_grad_norm",  # of Optimiser
    "slow_down": "anneal_lr",  # of Optimiser
    "minimise": "step",  # of Optimiser
}

# The keys that a class's preset has gained, with their defaults.
_LEARNING_KEYS = {
    "epsilon": None,
    "schedule": "linear",
    "betas": [0.9, 0.99],
    "weight_decay": 0,
    "max_grad_norm": None,
    "ema_span": 0.125,
    "advantage_weight": 1,
    "value_weight": 0.1,
    "win_weight": 0.02,
}
ADDED_KEYS: dict[str, dict[str, dict[str, Any]]] = {
    "model": {"vecgame.models.MLP": {"activation": "relu"}},
    "learner": {
        "vecgame.models.SelfPlay": _LEARNING_KEYS,
        "vecgame.models.League": _LEARNING_KEYS | {"size": 4, "survivors": None},
        **{f"vecgame.models.{name}": {"headroom": 2} for name in ("PPO", "Mirror", "DQN", "CFR")},
    },
}


def with_added_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's stored config, with the keys that our presets have gained since."""
    filled = {"precision": "fp32", **config} if "learner" in config else dict(config)
    for group, presets in ADDED_KEYS.items():
        if isinstance(settings := config.get(group), dict):
            added = presets.get(str(settings.get("_target_")), {})
            filled[group] = settings | {key: added[key] for key in added if key not in settings}
    return filled


def without_added_keys(
    group: str, cls: type, settings: Mapping[str, Any], typed: Collection[str]
) -> dict[str, Any]:
    """The settings for a class that has taken a preset's place, and may be older than its keys.

    An added key reaches it only if the user has changed or typed it, or if it needs a value.
    """
    if settings["_target_"] in ADDED_KEYS[group]:
        return dict(settings)
    parameters = inspect.signature(cls).parameters
    needed = {name for name, each in parameters.items() if each.default is each.empty}
    unchanged = [pair for added in ADDED_KEYS[group].values() for pair in added.items()]
    return {
        key: value
        for key, value in settings.items()
        if (key, value) not in unchanged or key in needed or f"{group}.{key}" in typed
    }


def with_old_names(cls: type[T]) -> type[T]:
    """Let the methods, fields and keyword arguments of a class answer to their old names too."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        parameters = inspect.signature(method).parameters
        if name in vars(cls) and parameters.keys() & NEW_NAMES.values():
            setattr(cls, name, _with_old_keywords(method))
    for old, new in NEW_NAMES.items():
        if new in vars(cls):
            setattr(cls, old, vars(cls)[new])
        elif new in inspect.get_annotations(cls):
            setattr(cls, old, property(attrgetter(new)))
    return cls


def _with_old_keywords(method: Callable[..., T]) -> Callable[..., T]:
    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> T:
        return method(*arguments, **with_new_names(keywords))

    return call


def with_new_names(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`settings` with each old name that follows `prefix` replaced.

    If both names are there, the old one counts, since only a preset can have added the new one.
    """
    renamed = dict(settings)
    for old, new in NEW_NAMES.items():
        if prefix + old in renamed:
            renamed[prefix + new] = renamed.pop(prefix + old)
    return renamed


def spelled_for(
    learner: type, settings: Mapping[str, Any], typed: Collection[str] = ()
) -> dict[str, Any]:
    """A learner's settings, each under the name that its constructor takes.

    A user's class may still take an old name, or may use it for something of its own. `typed` holds
    the keys that the user gave, which count before those of a preset.
    """
    own = inspect.signature(learner).parameters
    inherited = {name for base in learner.__mro__ for name in _constructor_parameters(base)}
    spelled = dict(settings)
    for old, new in NEW_NAMES.items():
        given = [name for name in (old, new) if name in spelled]
        if not given or (old in own and new in own) or not (old in own or new in inherited):
            continue
        by_user = [name for name in given if f"learner.{name}" in typed]
        if len(by_user) == 2:
            raise VecgameError(f"learner.{old} is the old name of learner.{new}; give only one")
        values = {name: spelled.pop(name) for name in given}
        spelled[old if old in own else new] = values[(by_user or given)[0]]
    return spelled


def _constructor_parameters(cls: type) -> Collection[str]:
    return inspect.signature(cls.__init__).parameters  # type: ignore[misc]
