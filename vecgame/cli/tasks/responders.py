"""Chooses the responders that task=exploit tries, and trains one or takes it up again."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from vecgame.checks import Count, VecgameError, checked, checked_arguments
from vecgame.cli.config import ResponderConfig
from vecgame.cli.tasks.evaluation import Evaluation
from vecgame.core import Game, title_of
from vecgame.models import NetworkPolicy
from vecgame.runs.building import build_game, check_settings, dotted_keys
from vecgame.runs.folder import RESPONDER
from vecgame.runs.names import anchored, find_run
from vecgame.runs.trust import load_trusted
from vecgame.training.compose import quoted
from vecgame.training.spec import policy_names, preset
from vecgame.training.trainer import train

_KEYS_OF_A_PRESET = {"games", "deals", "model", "learner"}


def _suited_to(game: Game) -> list[str]:
    """Where cards are open, rollouts leave a policy gradient nothing more to find."""
    if not game.table_size:
        return ["gradient", "slow_gradient"]
    return ["lookup", "gradient"] if game.private_cards else ["lookup"]


def responders(job: Evaluation) -> list[ResponderConfig]:
    """The responders to try. They share the budget in the proportions of their presets."""
    given, names = job.config.responder or {}, _suited_to(job.game)
    if given.keys() >= _KEYS_OF_A_PRESET:
        found = [_checked(given)]
    else:
        is_about_one = given.keys() & {"model", "learner", "run"}
        changes = {key: value for key, value in given.items() if key != "games"}
        found = [_preset(name, changes) for name in (names[:1] if is_about_one else names)]
    usual = sum(each.games for each in found)
    budget = job.config.games or checked("responder.games", given.get("games", usual), Count)
    return [replace(each, games=max(budget * each.games // usual, 1)) for each in found]


def _preset(name: str, changes: dict[str, Any]) -> ResponderConfig:
    return _checked(OmegaConf.to_container(OmegaConf.merge(preset("responder", name), changes)))


def _checked(values: Any) -> ResponderConfig:
    responder = ResponderConfig(**checked_arguments(ResponderConfig, values, "responder."))
    if not responder.run:
        check_settings(asdict(responder), "responder.")
    return responder


def train_responder(job: Evaluation, responder: ResponderConfig, folder: Path) -> None:
    """Train a new responder in `folder`, or finish the one that `responder.run` names."""
    config = job.config
    settings = [f"device={quoted(job.engine.device)}", f"trust={config.trust}"]
    for key in ("backend", "tables", "threads"):
        settings.append(f"{key}={json.dumps(getattr(config, key))}")
    if responder.run:
        _require_own(job, responder, folder)
        if config.games or "responder.games" in job.typed:
            settings.append(f"games={responder.games}")
        train(*settings, f"resume={quoted(folder)}")
        return
    settings += [f"out={quoted(folder)}", f"games={responder.games}", f"seed={config.seed}"]
    settings += ["grades=8", "keep=4"]  # the last two generations show whether it still improves
    if job.game.seats > 1:
        settings.append(f"opponents=[{quoted(job.name)}]")
    model = responder.model
    if responder.warm_start and (start := _start(job)):
        settings.append(f"init_from={quoted(start)}")
        model = load_trusted(start, config.trust).config["model"]
    train(*settings, game=job.game_config, model=model, learner=responder.learner)


def _start(job: Evaluation) -> Path | None:
    """The policy's own run, if it is a network of probabilities that the responder can train on."""
    run, generation = find_run(job.name) or (None, "")
    is_mixed = isinstance(job.policy, NetworkPolicy) and job.policy.temperature > 0
    has_own_model = any(key.startswith("responder.model") for key in job.typed)
    return run if is_mixed and not (generation or has_own_model) else None


def _require_own(job: Evaluation, responder: ResponderConfig, folder: Path) -> None:
    """Refuse a run that is no responder to this policy, or whose settings are not those typed."""
    saved = load_trusted(folder, job.config.trust).config
    opponents = policy_names("opponents", saved.get("opponents"))
    is_named_so = Path(str(saved["out"])).name.startswith(RESPONDER)
    if not (opponents or (job.game.seats == 1 and is_named_so)):
        raise VecgameError(f"responder.run={folder} is an ordinary run, and not a responder")
    if (game := build_game(saved["game"])) != job.game:
        raise VecgameError(
            f"responder.run={folder} plays {title_of(game)}, not {title_of(job.game)}"
        )
    if opponents and opponents != [anchored(job.name)]:
        raise VecgameError(
            f"responder.run={folder} responds to {', '.join(opponents)}, not {job.name}"
        )
    stored, given = dotted_keys(saved), dotted_keys(asdict(responder))
    keys = [key.removeprefix("responder.") for key in job.typed if key.startswith("responder.")]
    keys += [key for key in given if key.startswith("learner.") and "responder" in job.typed]
    for key in set(keys) - {"run", "games", "deals"}:
        if key not in stored or stored[key] != given.get(key):
            raise VecgameError(
                f"responder.run={folder} was trained with {key}={stored.get(key, 'its default')}, "
                f"so responder.{key} cannot be set"
            )
