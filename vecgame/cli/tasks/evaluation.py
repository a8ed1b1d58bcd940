"""What the tasks of evaluate.py share: the game, engine and policies that a config names."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch

from vecgame.arena import seated
from vecgame.checks import VecgameError, first_line
from vecgame.cli.config import EvaluateConfig
from vecgame.core import Game, title_of
from vecgame.display import Figure, write_figure
from vecgame.engines import Engine, fastest_device, open_engine
from vecgame.engines.devices import CPU, find_device
from vecgame.grading.exact import find_solver
from vecgame.grading.solver import Metric
from vecgame.models import NetworkPolicy
from vecgame.policy import Policy
from vecgame.runs.building import build_game
from vecgame.runs.names import implied_game, load_policy
from vecgame.teams import Policies, can_play_in_kernel
from vecgame.training.spec import policy_names

Report: TypeAlias = tuple[dict[str, Any], str]
"""A task's fields for result.json, and its printed summary."""

BLACKJACK, TWENTY_ONE = "vecgame.Blackjack", "vecgame.TwentyOne"
SHOE_KEYS = "shoe", "removed"

# What a CPU plays in a few seconds: in a kernel, and step by step.
_MANY_QUICK_GAMES, _MANY_GAMES = 50_000_000, 500_000


class Task(NamedTuple):
    """What `task=` chooses. A new one is declared beside its function, and listed in `TASKS`."""

    run: Callable[["Evaluation"], Report]
    reads: tuple[str, ...]  # of the keys that are null by default; giving another is an error
    writes: tuple[str, ...] = ()  # patterns for its files, which it will not overwrite
    paths: tuple[str, ...] = ()  # its own keys that take a path, which needs no quotes
    usual_game: str | None = TWENTY_ONE  # None if it plays no game
    is_interactive: bool = False
    with_counter: Callable[["Evaluation"], None] | None = None  # called first if `counter` is given
    metric: Callable[["Evaluation"], Metric] | None = None  # of its `objective`, if it has one


class Evaluation:
    """One job of evaluate.py. Each part is built when a task first asks for it.

    `usual_game` names the class of the game to play if neither `game=` nor a policy tells.
    `typed` are the keys that the user gave.
    """

    def __init__(
        self,
        config: EvaluateConfig,
        folder: Path,
        usual_game: str | None,
        typed: Sequence[str] = (),
    ) -> None:
        self.typed, self._figures = typed, dict[str, Figure]()
        self.config, self.folder, self._usual_game = config, folder, usual_game
        self.names = policy_names("policy", config.policy)
        self.opponent_names = policy_names("opponents", config.opponents)
        self._loaded: dict[str, Policy] = {}

    @cached_property
    def game(self) -> Game:
        return build_game(self.game_config)

    @cached_property
    def game_config(self) -> dict[str, Any]:
        """The chosen game, or else the one that the policies imply, with any rules changed."""
        rules = self.config.game or {}
        if "_target_" not in rules:
            implied = implied_game(self.names + self.opponent_names, self.config.trust)
            rules = (implied or {"_target_": self._usual_game}) | rules
        return rules

    def change_game(self, **changes: Any) -> None:
        """Change keys of the game's config, before any engine or policy is made for it."""
        self.game_config = self.game_config | changes
        self.game = build_game(self.game_config)

    def use_policy(self, name: str, policy: Policy) -> None:
        """Make the task about a policy that has no name of its own."""
        self.names, self._loaded[name] = [name], policy

    @cached_property
    def engine(self) -> Engine:
        config = self.config
        device: str | torch.device = config.device
        if device == "auto":
            device = fastest_device(self.game, config.backend, self._suits_gpu())
        return open_engine(self.game, device, config.backend)

    def _suits_gpu(self) -> bool:
        """Whether the task plays for long enough to repay the seconds that a GPU takes to start."""
        if self.config.task == "exploit":
            return True
        if self.config.task not in ("match", "crossplay") or find_device("auto") == CPU:
            return False
        names = (self.names or [self.name]) + self.opponent_names
        policies = [load_policy(name, self.game, trust=self.config.trust) for name in names]
        if not all(policy.suits_gpu for policy in policies):
            return False
        has_kernel = self.game.kernel is not None and self.config.backend != "torch"
        is_quick = has_kernel and all(can_play_in_kernel(policy, self.game) for policy in policies)
        return (self.config.games or 1_000_000) >= (_MANY_QUICK_GAMES if is_quick else _MANY_GAMES)

    @cached_property
    def name(self) -> str:
        """The name of the one policy that the task is about."""
        if len(self.names) > 1:
            raise VecgameError(f"task={self.config.task} takes one policy; crossplay takes several")
        if self.names:
            return self.names[0]
        name = self.game.default_policy
        if name == Game.default_policy and name not in self.game.make_policies():
            solver = find_solver(self.game)
            if not (solver and name in solver.policies()):
                raise VecgameError(f"name a policy for {self.game.name}, as in policy=random")
        return name

    def load(self, name: str) -> Policy:
        """The policy called `name`, as it was saved unless `temperature=` says otherwise."""
        if name not in self._loaded:
            policy = load_policy(name, self.game, self.engine.device, trust=self.config.trust)
            if isinstance(policy, NetworkPolicy) and self.config.temperature is not None:
                policy.temperature = self.config.temperature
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
            record["acting"] = policy.acting
            text += f" ({record['acting']})"
        elif self.config.temperature and not self.opponent_names:
            raise VecgameError(f"temperature= is for networks, and {self.name} is not one")
        return record, f"{text} on {title_of(self.game)}"

    def opponents_in_words(self) -> str:
        """Their names. `temperature=` applies to them too, so networks say how they act."""
        labels = []
        for name in self.opponent_names:
            policy = self.load(name)
            labels.append(
                f"{name} ({policy.acting})" if isinstance(policy, NetworkPolicy) else name
            )
        return ", ".join(labels) or "itself"

    def add_figure(self, figure: Figure, name: str) -> str:
        """Have a figure drawn once the result is saved. Returns its files, in words."""
        self._figures[name] = figure
        return ", ".join(f"{name}.{kind}" for kind in dict.fromkeys(["png", self.config.figures]))

    def write_figures(self) -> None:
        """As PNG, and in the format of `figures=`. One that cannot be drawn costs no result."""
        for name, figure in self._figures.items():
            try:
                write_figure(figure, self.folder / f"{name}.png", self.config.figures)
            except (ValueError, RuntimeError) as error:
                warnings.warn(f"cannot draw {name}.png ({first_line(error)})", stacklevel=2)
