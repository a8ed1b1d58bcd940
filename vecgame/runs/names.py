"""Finds a policy from what a user calls it: a name, a run folder or a chart file."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

import torch

from vecgame.checks import VecgameError, suggestion
from vecgame.core import Game, require_game
from vecgame.games.blackjack import Chart
from vecgame.games.blackjack.charts.reader import is_chart_folder
from vecgame.grading.exact import best_response, solver_for
from vecgame.models import DrawCount, Genome, Random, Rollout, Threshold
from vecgame.models.evolution.genome import always_call, tight_aggressive
from vecgame.policy import Policy, require_fit
from vecgame.runs.folder import run_and_generation, user_path
from vecgame.runs.run import Run
from vecgame.runs.trust import load_trusted


def _number(name: str, text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise VecgameError(f"{name} takes a whole number, as in {name}:17, not '{text}'")
    return int(text)


def _rollout(game: Game, given: str, trust: bool = False) -> Policy:
    samples, _, base = given.partition(":")
    base = base or ("threshold:17" if Threshold.plays(game) else "random")
    return Rollout(load_policy(base, game, trust=trust), _number("rollout", samples or "200"))


def _best_response(game: Game, name: str, trust: bool = False) -> Policy:
    if not name:
        raise VecgameError("best_response takes a policy, as in best_response:random")
    return best_response(game, load_policy(name, game, trust=trust))


def _solved(name: str, game: Game) -> Policy:
    policies = solver_for(game).policies()
    if name not in policies:
        others = " or ".join([*policies, *game.make_policies()]) or "random"
        raise VecgameError(f"{game.name} has no policy '{name}'; use {others}")
    return policies[name]


# A name that ends in a colon may be followed by a setting, which its function is given.
_NAMED: dict[str, Callable[[Game, str], Policy]] = {
    "random": lambda game, _: Random(),
    "threshold:": lambda game, total: Threshold(game, _number("threshold", total)),
    "basic": lambda game, _: _solved("basic", game),
    "optimal": lambda game, _: _solved("optimal", game),
    "optimal_infinite": lambda game, _: _solved("optimal_infinite", game),
    "best_response:": _best_response,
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
    if _named(name) or not name or is_chart_folder(user_path(name)):
        return None
    path, generation = run_and_generation(name)
    return (path, generation) if path.is_dir() or path.suffix == ".safetensors" else None


def _is_chart(name: str) -> bool:
    return bool(name) and (user_path(name).is_file() or is_chart_folder(user_path(name)))


def _innermost(name: str) -> str:
    """The policy on which `best_response:POLICY` or `rollout:N:POLICY` builds, or else `name`."""
    kind, _, rest = name.partition(":")
    if kind == "rollout":
        return _innermost(rest.partition(":")[2])
    return _innermost(rest) if kind == "best_response" else name


def anchored(name: str) -> str:
    """`name` with the path in it made absolute, so that it means the same from any folder."""
    inner = _innermost(name)
    if found := find_run(inner):
        full = ":".join(filter(None, [str(found[0].resolve()), found[1]]))
    elif not _named(inner) and _is_chart(inner):
        full = str(user_path(inner).resolve())
    else:
        return name
    return name.removesuffix(inner) + full


def implied_game(names: list[str], trust: bool) -> dict[str, Any] | None:
    """The config of the game that policies of these names are for, if they tell."""
    names = [*map(_innermost, names)]
    for folder, _ in filter(None, map(find_run, names)):
        return dict(load_trusted(folder, trust).config["game"])
    for name in names:
        if name.partition(":")[0] in ("basic", "draw_count") or _is_chart(name):
            return {"_target_": "vecgame.Blackjack"}
        if name.partition(":")[0] in ("call", "tight", "genome"):
            return {"_target_": "vecgame.Holdem"}
    return None


def load_policy(
    name: str | PathLike[str],
    game: Game,
    device: str | torch.device = "cpu",
    *,
    trust: bool = False,
) -> Policy:
    """The policy for `game` that `evaluate.py` knows as `name`: a name, a run or a chart file."""
    require_game(game)
    name = str(name)
    if name in (own := game.make_policies()):
        require_fit(policy := own[name], game)
        return cast(Policy, policy)
    if make := _named(name):
        for loads_another in (_rollout, _best_response):
            if make is loads_another:
                make = partial(loads_another, trust=trust)
        return make(game, name.partition(":")[2])
    if found := find_run(name):
        return Run(found[0], device, trust=trust).policy_for(game, found[1])
    if _is_chart(name):
        require_fit(chart := Chart.read(user_path(name)), game)
        return chart
    names = suggestion(name, [*own, *(known.rstrip(":") for known in _NAMED)])
    raise VecgameError(f"'{name}' is not a run folder, a chart file or a policy's name. {names}")
