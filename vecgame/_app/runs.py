"""Opens saved runs, and finds a policy from what a user calls it."""

import inspect
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from vecgame._app.checkpoint import Checkpoint
from vecgame._app.config import build_game, build_learner
from vecgame._app.folder import user_path
from vecgame._checks import VecgameError, suggestion
from vecgame._solver import solver_for
from vecgame.core import Game
from vecgame.engines import TensorEngine
from vecgame.engines.devices import find_device
from vecgame.games.blackjack import Blackjack, Chart
from vecgame.models import DrawCount, Genome, Learner, NetworkPolicy, Random, Rollout, Threshold
from vecgame.models._genome import always_call, tight_aggressive
from vecgame.policy import Policy, View


def restore(learner: Learner, checkpoint: Checkpoint) -> None:
    """Put a new learner where the checkpoint's was."""
    learner.games, learner.updates = checkpoint.games, checkpoint.updates
    try:
        learner.load_state_dict(checkpoint.state)
    except (KeyError, RuntimeError) as error:
        raise VecgameError(f"the checkpoint no longer fits its model or learner: {error}") from None


class Run:
    """A saved run: its `game`, its final `policy`, and its earlier `generations` by name."""

    def __init__(self, folder: str | PathLike[str], device: str | torch.device = "cpu") -> None:
        self._folder = user_path(folder)
        checkpoint = Checkpoint.load(self._folder)
        self.game = build_game(checkpoint.config["game"])
        learner = build_learner(checkpoint.config, TensorEngine(self.game, find_device(device)))
        restore(learner, checkpoint)
        self.policy, self.generations = learner.policy(), learner.generations()
        for policy in (self.policy, *self.generations.values()):
            if isinstance(policy, NetworkPolicy):
                policy._made_for = self.game

    def ask(self, **situation: Any) -> str:
        """The action taken in a situation, such as `hand=[10, 6], upcard="A"` in blackjack."""
        wanted = inspect.signature(self.game._situation).parameters
        if "situation" not in wanted and set(situation) != set(wanted):
            raise VecgameError(f"in {self.game.name}, ask takes {' and '.join(wanted)}")
        view = View(*self.game._situation(**situation))
        return self.game.actions[int(self.policy(view).argmax())]

    def _require(self, game: Game) -> None:
        """Refuse a game that this run's policies cannot play."""
        if game.name != self.game.name:
            raise VecgameError(
                f"{self._folder} holds a checkpoint for {self.game.name}, not for {game.name}"
            )
        if game.observation_sizes != self.game.observation_sizes:
            raise VecgameError(
                f"{self._folder} holds a checkpoint for {self.game}, whose observation differs "
                f"from that of {game}"
            )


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
