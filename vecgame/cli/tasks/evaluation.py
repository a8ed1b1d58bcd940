"""What the tasks of evaluate.py share: the game, engine and policies that a config names."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import torch

from vecgame.arena import seated
from vecgame.checks import VecgameError, checked
from vecgame.cli.config import EvaluateConfig
from vecgame.core import Game
from vecgame.engines import Engine, fastest_device, open_engine
from vecgame.engines.devices import CPU, find_device
from vecgame.models import NetworkPolicy
from vecgame.narrator import Narrator
from vecgame.policy import Policies, Policy
from vecgame.runs.building import build_game
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import user_path
from vecgame.runs.names import find_run, load_policy

Report: TypeAlias = tuple[dict[str, Any], str]
"""A task's fields for result.json, and its printed summary."""
Task: TypeAlias = Callable[["Evaluation"], Report]

# What a CPU plays in a few seconds: in a kernel, and step by step.
_MANY_QUICK_GAMES, _MANY_GAMES = 50_000_000, 500_000


def _names(key: str, value: Any) -> list[str]:
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [checked(key, each, str) for each in values]


class Evaluation:
    """One job of evaluate.py. Each part is built when a task first asks for it."""

    def __init__(self, config: EvaluateConfig, folder: Path) -> None:
        self.config, self.folder = config, folder
        self.names = _names("policy", config.policy)
        self.opponent_names = _names("opponents", config.opponents)
        self._loaded: dict[str, Policy] = {}

    @cached_property
    def game(self) -> Game:
        """The chosen game, or else the one that the policies imply, with any rules changed."""
        rules = self.config.game or {}
        if not isinstance(rules, dict):
            raise VecgameError("choose the game with game=NAME, and its rules with game.RULE=")
        return build_game(rules if "_target_" in rules else {**self._implied_game(), **rules})

    def _implied_game(self) -> dict[str, Any]:
        names = self.names + self.opponent_names
        for folder, _ in filter(None, map(find_run, names)):
            return dict(Checkpoint.load(folder).config["game"])
        blackjack = self.config.task == "hand" or any(
            name.partition(":")[0] in ("basic", "draw_count") or user_path(name).is_file()
            for name in names
        )
        return {"_target_": "vecgame.Blackjack" if blackjack else "vecgame.TwentyOne"}

    @cached_property
    def engine(self) -> Engine:
        config = self.config
        device: str | torch.device = config.device
        if device == "auto":
            device = fastest_device(self.game, config.backend, self._suits_gpu())
        return open_engine(self.game, device, config.backend)

    def _suits_gpu(self) -> bool:
        """Whether the task plays for long enough to repay the seconds that a GPU takes to start."""
        if self.config.task not in ("match", "crossplay") or find_device("auto") == CPU:
            return False
        names = (self.names or [self.name]) + self.opponent_names
        policies = [load_policy(name, self.game) for name in names]
        if any(policy._computes_on_cpu for policy in policies):
            return False
        has_kernel = self.game.kernel is not None and self.config.backend != "torch"
        is_quick = has_kernel and all(policy._has_program(self.game) for policy in policies)
        return (self.config.games or 1_000_000) >= (_MANY_QUICK_GAMES if is_quick else _MANY_GAMES)

    @cached_property
    def name(self) -> str:
        """The name of the one policy that the task is about."""
        if len(self.names) > 1:
            raise VecgameError(f"task={self.config.task} takes one policy; crossplay takes several")
        if self.names:
            return self.names[0]
        if solver := self.game.make_solver():
            return "basic" if solver.metric == "regret" else "optimal"
        raise VecgameError(f"{self.game.name} has no solver, so name a policy, as in policy=random")

    def load(self, name: str) -> Policy:
        """The policy called `name`, at the configured temperature if it is a network."""
        if name not in self._loaded:
            policy = load_policy(name, self.game, self.engine.device)
            if isinstance(policy, NetworkPolicy):
                policy = NetworkPolicy(policy.network, self.config.temperature)
            self._loaded[name] = policy
        return self._loaded[name]

    @property
    def policy(self) -> Policy:
        return self.load(self.name)

    def seated(self) -> tuple[Policies, list[int]]:
        """The policy and its opponents as a team, and their order at the table."""
        opponents = [self.load(name) for name in self.opponent_names]
        return seated(
            self.engine, self.policy, opponents[0] if len(opponents) == 1 else opponents or None
        )

    def heading(self) -> tuple[dict[str, Any], str]:
        """Which policy was evaluated and how it acts, as fields and as a line."""
        policy, record, text = self.policy, {"policy": self.name}, self.name
        if isinstance(policy, NetworkPolicy):
            record["acting"] = "sampled" if policy.temperature else "greedy"
            text += f" ({record['acting']})"
        elif self.config.temperature and not self.opponent_names:
            raise VecgameError(f"temperature= is for networks, and {self.name} is not one")
        return record, f"{text} on {self.game_text()}"

    def game_text(self) -> str:
        """The game, with the rules that are not its defaults."""
        rules = [(rule, getattr(self.game, rule.name)) for rule in fields(self.game)]
        changed = [f"{rule.name}={value}".lower() for rule, value in rules if value != rule.default]
        return " ".join([self.game.id, *changed])

    def narrator(self) -> Narrator:
        """What tells the game to people."""
        narrator: Narrator | None = self.game.make_narrator()
        if narrator:
            return narrator
        raise VecgameError(f"task={self.config.task} cannot describe {self.game.name}")
