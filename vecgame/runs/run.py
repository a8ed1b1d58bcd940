"""Opens a saved run."""

import inspect
from functools import cached_property, partial
from os import PathLike
from typing import Any, cast

import torch
from torch import nn

from vecgame.checks import VecgameError, checked
from vecgame.core import Game, title_of
from vecgame.display import as_html, new_figure, short
from vecgame.engines import TensorEngine
from vecgame.engines.devices import find_device
from vecgame.grading.accuracy import PolicyValues, explained
from vecgame.grading.exact import policy_values
from vecgame.grading.solver import Metric
from vecgame.models import NetworkPolicy
from vecgame.models.networks.export import Player
from vecgame.policy import Policy, View, probabilities
from vecgame.runs.building import build_earlier_learner, build_game, build_learner
from vecgame.runs.checkpoint import BEST
from vecgame.runs.curves import Point, curve, main_metric, read_metrics, with_final_grade
from vecgame.runs.folder import read_result, run_and_generation, user_path, write_whole
from vecgame.runs.trust import load_trusted


class Run:
    """A saved run: its `game`, its final `policy`, and its earlier `generations` by name.

    A league also has its final `members`. `Run("FOLDER:NAME")` has that one as its `policy`. With
    `trust`, it may import code that came with the run.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        device: str | torch.device = "cpu",
        *,
        trust: bool = False,
    ) -> None:
        self._path, generation = run_and_generation(folder)
        checkpoint = load_trusted(self._path, checked("trust", trust, bool))
        self._folder = (self._path.parent if self._path.is_file() else self._path).absolute()
        self.game = build_game(checkpoint.config["game"])
        engine = TensorEngine(self.game, find_device(device))
        learner = build_learner(checkpoint.config, engine, checkpoint)
        self.policy, self.generations = learner.policy(), learner.generations()
        self.members = learner.league_members()
        self._build = partial(build_earlier_learner, checkpoint.config, engine)
        saved = dict(checkpoint.policies)
        self._best = saved.pop(BEST, None)
        if checkpoint.config.get("keep") is not None:
            self.generations = {name: self._build(each).policy() for name, each in saved.items()}
        for policy in (self.policy, *self.generations.values(), *self.members.values()):
            if isinstance(policy, NetworkPolicy):
                policy.made_for = self.game
        self._games = checkpoint.games
        self._training = (
            f"{type(learner).__name__} on {title_of(self.game)}, "
            f"{short(checkpoint.games)} games in {checkpoint.seconds:.1f} s"
        )
        if generation:
            self.policy = self.policy_for(self.game, generation)
            self._training = f"policy {generation} of a run of {self._training}"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl: the losses and the grades, with the games played so far."""
        return with_final_grade(read_metrics(self._folder), read_result(self._folder))

    @property
    def network(self) -> nn.Module:
        """The network that `policy` follows."""
        if not isinstance(self.policy, NetworkPolicy):
            raise VecgameError(f"{self._path} holds a {type(self.policy).__name__}, not a network")
        return self.policy.network

    def export_onnx(self, path: str | PathLike[str]) -> None:
        """Write the network as an ONNX file. docs/python.md lists its inputs and outputs."""
        network, policy = self.network, cast(NetworkPolicy, self.policy)
        model = Player(network, self.game, policy.temperature, policy.gives_estimates).as_onnx()
        try:
            write_whole(user_path(path), model)
        except OSError as error:
            raise VecgameError(f"cannot write {path}: {error.strerror}") from None

    def ask(self, **situation: Any) -> str:
        """The action taken in a situation, such as `hand=[10, 6], upcard="A"` in blackjack."""
        return self.game.actions[int(probabilities(self.policy, self._view(situation)).argmax())]

    def explain(self, **situation: Any) -> dict[str, Any]:
        """The `action` in a situation, the network's `values` and `win`, and their `exact` ones."""
        return explained(self.policy, self._view(situation), self._policy_values)

    @cached_property
    def _policy_values(self) -> PolicyValues | None:
        return policy_values(self.game, self.policy)

    def _view(self, situation: dict[str, Any]) -> View:
        wanted = inspect.signature(self.game.situation)
        try:
            wanted.bind(**situation)
        except TypeError:
            names = " and ".join(wanted.parameters)
            raise VecgameError(f"in {self.game.name}, ask and explain take {names}") from None
        return View(*self.game.situation(**situation), game=self.game)

    def policy_for(self, game: Game, generation: str = "") -> Policy:
        """The final policy, or the one of that name, once it is known to fit `game`."""
        policy = self._named(generation) if generation else self.policy
        if policy.made_for is None:  # it might play other games, but was trained for this one
            vars(policy)["made_for"] = self.game  # even if it is a frozen dataclass
        try:
            policy.require_fit(game)
        except VecgameError as error:
            raise VecgameError(f"{self._path}: {error}") from None
        return policy

    def _named(self, name: str) -> Policy:
        """A generation, a member or the best policy."""
        policies = self.members | self.generations
        if name in policies:
            return policies[name]
        if name == BEST and self._best:
            return self._build(self._best).policy()
        if name == BEST:
            raise VecgameError(
                f"{self._path} has no best policy: it was saved before its first grade, or by a "
                "release that kept none"
            )
        if name == "members" and self.members:
            raise VecgameError(f"{self._path}:members is for task=crossplay; name one, as member_0")
        known = ", ".join([*self.generations, *self.members, *[BEST] * bool(self._best)]) or "none"
        raise VecgameError(f"{self._path} has no generation '{name}'; it has {known}")

    def _main_curve(self) -> tuple[Metric | None, list[Point]]:
        """It ends where the checkpoint does, although an unfinished run may have logged more."""
        rows = [row for row in self.metrics if row["step"] <= self._games]
        metric = main_metric(read_result(self._folder), rows)
        return metric, curve(rows, metric.name) if metric else []

    def __repr__(self) -> str:
        metric, points = self._main_curve()
        grade = f", {metric.name} {points[-1].value:.6f}" if metric else ""
        return f"Run({str(self._path)!r}): {self._training}{grade}"

    def _repr_html_(self) -> str:
        metric, points = self._main_curve()
        if metric is None:
            return as_html(repr(self), None)
        figure, (games, _, values) = new_figure(6, 3), zip(*points, strict=True)
        axes = figure.subplots()
        axes.plot(games, values, ".-")
        falls_to_zero = metric.floor == 0 and min(values) > 0
        axes.set(xlabel="games", ylabel=metric.name, yscale="log" if falls_to_zero else "linear")
        axes.xaxis.set_major_formatter(lambda games, _: short(games))
        return as_html(repr(self), figure)
