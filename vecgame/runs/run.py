"""Opens a saved run."""

import inspect
from os import PathLike
from typing import Any

import torch

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import TensorEngine
from vecgame.engines.devices import find_device
from vecgame.models import NetworkPolicy
from vecgame.policy import View
from vecgame.runs.building import build_game, build_learner, restore
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import user_path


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
        wanted = inspect.signature(self.game.situation).parameters
        if "situation" not in wanted and set(situation) != set(wanted):
            raise VecgameError(f"in {self.game.name}, ask takes {' and '.join(wanted)}")
        view = View(*self.game.situation(**situation))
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
