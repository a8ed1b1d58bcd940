"""Builds the game and the learner that a config describes.

For `game`, `model` and `learner`, the schema of the config is the constructor of its `_target_`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from vecgame.checks import VecgameError, checked_arguments, parameters_of
from vecgame.core import Game
from vecgame.engines import Engine
from vecgame.models import Learner, Setup
from vecgame.models.rl.ranks import Ranks
from vecgame.policy import Policy
from vecgame.runs.checkpoint import Checkpoint, SavedPolicy
from vecgame.runs.targets import named_class

_ONE_PROCESS = Ranks()


def _constructor(group: str, values: Any, supplied: int, prefix: str = "") -> "partial[Any]":
    """The class that `values` names, with all bound but its first `supplied` parameters."""
    cls, settings = _class_and_settings(group, values)
    return partial(cls, **checked_arguments(cls, settings, f"{prefix}{group}.", supplied))


def _class_and_settings(group: str, values: Any) -> tuple[Any, dict[str, Any]]:
    cls = named_class(group, values)
    settings = {key: value for key, value in values.items() if key != "_target_"}
    return cls, settings


def unknown_settings(group: str, values: Any) -> list[str]:
    """The keys of `values` that the class which it names does not take."""
    cls, settings = _class_and_settings(group, values)
    known = parameters_of(cls, 1)
    return [] if known is None else [key for key in settings if key not in known]


def check_settings(config: Mapping[str, Any], prefix: str = "") -> None:
    """Raise if the model or the learner would refuse the type or the range of a setting."""
    for group in ("model", "learner"):
        _constructor(group, config[group], 1, prefix)


def build_game(values: Mapping[str, Any]) -> Game:
    """The game that a config describes."""
    game: Game = _constructor("game", values, 0)()
    return game


def build_learner(
    config: Mapping[str, Any],
    engine: Engine,
    saved: Checkpoint | None,
    ranks: Ranks = _ONE_PROCESS,
    opponents: Sequence[Policy] = (),
) -> Learner:
    """The learner that a training config describes: where `saved` left it, or else untrained.

    `opponents` are needed only to train, so a run opens even if they are gone.
    """
    setup = Setup(
        engine=engine,
        make_network=partial(_constructor("model", config["model"], 1), engine.game),
        seed=config["seed"],
        games=config["games"],
        tables=config["tables"],
        rank=ranks.rank,
        ranks=ranks.count,
        wants_graphs=config.get("graphs", True),
        has_own_deals=saved.has_own_deals if saved else True,
        opponents=opponents,
        precision=config["precision"],
    )
    learner = learner_for(config, setup)
    if saved:
        setup.growth.factors = saved.batch_growth
        _restore(learner, saved, learner.load_state_dict)
    return learner


def learner_for(config: Mapping[str, Any], setup: Setup) -> Learner:
    """The untrained learner that a training config describes, with this setup."""
    learner: Learner = _constructor("learner", config["learner"], 1)(setup)
    return learner


def build_earlier_learner(config: Mapping[str, Any], engine: Engine, saved: SavedPolicy) -> Learner:
    """A learner whose `policy` is one that the run with this config has kept."""
    learner = build_learner(config, engine, None)
    _restore(learner, saved, learner.load_policy_state)
    return learner


def _restore(
    learner: Learner, saved: Checkpoint | SavedPolicy, load: Callable[[Mapping[str, Tensor]], None]
) -> None:
    """Put a new learner where the saved one was."""
    learner.games, learner.updates = saved.games, saved.updates
    try:
        load(saved.state)
    except (KeyError, RuntimeError) as error:
        raise VecgameError(f"the checkpoint no longer fits its model or learner: {error}") from None


def dotted_keys(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, Mapping)
        flat |= dotted_keys(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
