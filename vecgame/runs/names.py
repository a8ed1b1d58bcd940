"""Finds a policy from what a user calls it: a name, a run folder or a chart file."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import torch

from vecgame.checks import VecgameError, suggestion
from vecgame.core import Game
from vecgame.games.blackjack import Blackjack, Chart
from vecgame.models import DrawCount, Genome, Random, Rollout, Threshold
from vecgame.models.evolution.genome import always_call, tight_aggressive
from vecgame.policy import Policy
from vecgame.runs.folder import user_path
from vecgame.runs.run import Run
from vecgame.solver import solver_for


def _number(name: str, text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise VecgameError(f"{name} takes a whole number, as in {name}:17, not '{text}'")
    return int(text)


def _rollout(game: Game, given: str) -> Policy:
    samples, _, base = given.partition(":")
    base = base or ("threshold:17" if Threshold.plays(game) else "random")
    return Rollout(load_policy(base, game), _number("rollout", samples or "200"))


def _solved(name: str, game: Game) -> Policy:
    policies = solver_for(game).policies()
    if name not in policies:
        raise VecgameError(f"{game.name} has no policy '{name}'; use {' or '.join(policies)}")
    return policies[name]


# A name that ends in a colon may be followed by a setting, which its function is given.
_NAMED: dict[str, Callable[[Game, str], Policy]] = {
    "random": lambda game, _: Random(),
    "threshold:": lambda game, total: Threshold(game, _number("threshold", total)),
    "basic": lambda game, _: _solved("basic", game),
    "optimal": lambda game, _: _solved("optimal", game),
    "rollout:": _rollout,
    "draw_count:": lambda game, samples: DrawCount(game, _number("draw_count", samples or "50")),
    "call": lambda game, _: always_call(game),
    "tight": lambda game, _: tight_aggressive(game),
    "genome:": Genome,
}


def _named(name: str) -> Callable[[Game, str], Policy] | None:
    return _NAMED.get(name.partition(":")[0] + ":") or _NAMED.get(name)


def find_run(name: str) -> tuple[Path, str] | None:
    """The run folder and the generation, if any, that `name` stands for."""
    folder, _, generation = name.rpartition(":")
    path = user_path(name)
    if _named(name) or not name:
        return None
    if path.is_dir() or path.suffix == ".safetensors":
        return path, ""
    if folder and user_path(folder).is_dir():
        return user_path(folder), generation
    return None


def load_policy(
    name: str | PathLike[str], game: Game, device: str | torch.device = "cpu"
) -> Policy:
    """The policy for `game` that `evaluate.py` knows as `name`: a name, a run or a chart CSV."""
    name = str(name)
    if make := _named(name):
        return make(game, name.partition(":")[2])
    if found := find_run(name):
        run, generation = Run(found[0], device), found[1]
        run._require(game)
        if generation and generation not in run.generations:
            known = ", ".join(run.generations) or "none"
            raise VecgameError(f"{found[0]} has no generation '{generation}'; it has {known}")
        return run.generations[generation] if generation else run.policy
    if user_path(name).is_file():
        if not isinstance(game, Blackjack):
            raise VecgameError(f"{name} is read as a blackjack chart, but the game is {game.name}")
        chart = Chart.read(user_path(name))
        chart.check(game)
        return chart
    names = suggestion(name, (known.rstrip(":") for known in _NAMED))
    raise VecgameError(f"'{name}' is not a run folder, a chart file or a policy's name. {names}")
