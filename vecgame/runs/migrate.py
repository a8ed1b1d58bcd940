"""Brings a run of an earlier format up to date, once, as it is loaded."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from vecgame import models
from vecgame.runs.folder import plain

# A learner's keys that have been renamed, beside those that tell that learner from a user's own.
_RENAMED = [
    ({"trace": "gae_lambda"}, {"minibatch", "magnet_rate"}),
    ({"memory": "buffer_size", "exploration": "epsilon", "target_rate": "tau"}, {"minibatch"}),
]
# How self-play and the league learned before they had these keys.
_EARLIER = {"warmup": 0, "betas": [0.9, 0.99], "value_weight": 0.1, "win_weight": 0.02}
_RETUNED = *_EARLIER, "lr", "batch", "focus", "generation", "survivors"  # of those two


def retuned_keys(config: Mapping[str, Any]) -> set[str]:
    """The keys in which this run may differ from its own presets, as those were in its release."""
    is_retuned = config["learner"]["_target_"] in (
        "vecgame.models.SelfPlay",
        "vecgame.models.League",
    )
    return {"model.win_per_action", *(f"learner.{key}" for key in _RETUNED if is_retuned)}


def current_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's stored config with today's names, and with the keys that have been added since."""
    learner, model = config.get("learner"), config.get("model")
    if not (isinstance(learner, dict) and isinstance(model, dict)):
        return dict(config)
    for names, others in _RENAMED:
        if learner.keys() >= {*names, *others}:
            learner = {names.get(key, key): value for key, value in learner.items()}
    package, _, name = str(learner.get("_target_")).rpartition(".")
    if package == "vecgame.models" and (
        kind := getattr(getattr(models, name, None), "Settings", None)
    ):
        added = plain(asdict(kind())) | (_EARLIER if name in ("SelfPlay", "League") else {})
        learner = learner | {key: value for key, value in added.items() if key not in learner}
    if model.get("_target_") == "vecgame.models.MLP":
        model = {"activation": "relu", "win_per_action": False} | model
    return {
        **config,
        "precision": config.get("precision", "fp32"),
        "learner": learner,
        "model": model,
    }


def current_record(record: dict[str, Any], found: int) -> dict[str, Any]:
    """The record of a checkpoint that has the format `found`."""
    record = record | {"config": current_config(record["config"])}
    record.pop("place_in_stack", None)
    learner = record["config"]["learner"]
    if learner["_target_"] == "vecgame.models.League":  # its default was all but one
        learner["survivors"] = learner["survivors"] or learner["size"] - 1
    if found == 1:
        record["has_own_deals"] = False
    if found <= 2:
        record |= {"is_graded_on_its_deck": False, "policies": {}}
    return record


def current_state(state: dict[str, Tensor], games: int, updates: int) -> dict[str, Tensor]:
    """The tensors of a learner of formats 1 to 3."""
    if "by_count" in state and "next_shoe" in state:  # a counter's curve begins anew, at flat bets
        return {"wins": state["by_count"].sum(0), **state}
    return _league_state(state, games, updates) if "members.0.moments" in state else state


def _league_state(state: dict[str, Tensor], games: int, updates: int) -> dict[str, Tensor]:
    """Each member had tensors of its own, where now they are the rows of an ensemble."""
    size = sum(bool(re.fullmatch(r"members\.\d+\.steps", key)) for key in state)
    stacked = {k: t for k, t in state.items() if not re.match(r"(members|snapshot)\.\d+\.", k)}
    for key in state:
        if first := re.fullmatch(r"(members|snapshot)\.0\.(.*)", key):
            rows = [state[f"{first[1]}.{member}.{first[2]}"] for member in range(size)]
            stacked[f"{first[1]}.{first[2]}"] = torch.stack(rows)
    if "rankings" in state:
        return stacked
    # Formats 1 and 2 saved only the members, sorted, between two generations.
    averages = {k: t for k, t in stacked.items() if k.startswith("members.average.")}
    shapes = {"states": (), "sums": (2, size), "products": (size, size), "latest": (2, size)}
    return {
        **stacked,
        **{key.replace("members.average", "snapshot", 1): t for key, t in averages.items()},
        **{f"scoreboard.{name}": torch.zeros(shape) for name, shape in shapes.items()},
        "schedule.renewed": torch.tensor(-1),
        "rankings": torch.tensor([[updates, games, *range(size)]])[: bool(updates)],
        "has_bred": torch.tensor(not updates),
    }
