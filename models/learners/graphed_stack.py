"""Stacks of the learners `mirror`, `ppo`, `dqn` and `cfr`.

Their code works with or without an axis of members. So a stack is a copy of its first member, in
which each network, optimiser, tensor and real-valued setting stands for those of all members.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.chance import STRIDE, Stream, origin
from vecgame.core import Game
from vecgame.engines import Graphs, Tables
from vecgame.engines.threads import parallel_map
from vecgame.models.learners.base import Setup
from vecgame.models.learners.batch_learner import GraphedLearner
from vecgame.models.learners.capacity import Growth
from vecgame.models.learners.cfr import CFR
from vecgame.models.learners.dqn import DQN
from vecgame.models.learners.mirror import Mirror
from vecgame.models.learners.optimiser import Optimiser, StackedOptimiser
from vecgame.models.learners.ppo import PPO
from vecgame.models.learners.replay import ReplayBuffer
from vecgame.models.learners.stack import Stack
from vecgame.models.networks.mlp import MLP, StackedMLP
from vecgame.models.networks.stacking import column, stack_parameters, stack_tensors

_OF_GAMES = Stream.CARDS, Stream.ACTIONS


@dataclass(frozen=True)
class _StackedSetup(Setup):
    """Gives each member the games and the random numbers of its own setup."""

    own_setups: Sequence[Setup] = ()

    @property
    def members(self) -> tuple[int, ...]:
        return (len(self.own_setups),)

    @cached_property
    def graphs(self) -> Graphs:
        return self.own_setups[0].graphs

    @cached_property
    def growth(self) -> Growth:
        return self.own_setups[0].growth

    def first_games(self, numbers: Tensor) -> Tables:
        cards, actions = (self._origins[:2] + numbers * STRIDE).flatten(1)
        return Tables(self.engine, self.engine.start(cards)[0], actions)

    def counters(self, numbers: Tensor) -> Tensor:
        return self._origins[2] + numbers

    @cached_property
    def _origins(self) -> Tensor:
        """Of the streams of the cards, the actions and the learner: `[3, member, 1]`."""
        origins = [
            [
                *(origin(each.training_seed, of) for of in _OF_GAMES),
                origin(each.seed, Stream.LEARNER),
            ]
            for each in self.own_setups
        ]
        return torch.tensor(origins, device=self.device).T[..., None]


class GraphedStack(Stack[GraphedLearner]):
    """A GPU updates all members at once. On a CPU, each thread takes one member at a time."""

    def __init__(self, members: Sequence[GraphedLearner]) -> None:
        super().__init__(members)
        is_on_cpu = members[0].setup.engine.illegal.is_cpu
        self._all = None if is_on_cpu else _as_one(members)

    @staticmethod
    def obstacle(game: Game, model: type) -> str:
        if model is not MLP:
            return "only model=mlp can be stacked"
        return f"{game.name} is dealt in a way that cannot be stacked" * game.observes_shoe

    def update(self) -> Mapping[str, Tensor]:
        if self._all is None:
            own = parallel_map(lambda member: member.collect_and_learn(), self.members)
            curves = {name: torch.stack([each[name] for each in own]) for name in own[0]}
        else:
            self._all.games = self.members[0].games
            curves = dict(self._all.collect_and_learn())
        for member in self.members:
            member.count_games()
        return curves


class PPOStack(GraphedStack):
    may_differ = frozenset({"lr", "clip", "gae_lambda", "entropy", "magnet", "magnet_rate"})
    default_games = PPO.usual_games


class MirrorStack(GraphedStack):
    may_differ = frozenset(
        {"lr", "gae_lambda", "magnet", "magnet_rate", "barrier", "final_barrier"}
    )
    default_games = Mirror.usual_games


class DQNStack(GraphedStack):
    may_differ = frozenset({"lr", "epsilon", "tau"})
    default_games = DQN.usual_games


class CFRStack(GraphedStack):
    may_differ = frozenset()
    default_games = CFR.usual_games

    @staticmethod
    def obstacle(game: Game, model: type) -> str:
        return GraphedStack.obstacle(game, MLP)  # it has no network


def _as_one(members: Sequence[GraphedLearner]) -> GraphedLearner:
    """The learner that stands for all members. Their tensors become views of its own."""
    first, device = members[0], members[0].setup.device
    stacked = copy.copy(first)
    parts = {name: [vars(member)[name] for member in members] for name in _attributes(first)}
    vars(stacked).clear()

    # The networks that are trained have to lie in their optimiser's weights.
    done: dict[Any, Any] = {}
    for own in parts.values():
        if isinstance(own[0], Optimiser):
            done[own[0]] = optimiser = StackedOptimiser(own)
            done |= dict(zip(own[0].networks, optimiser.networks, strict=True))

    def as_one(own: list[Any]) -> Any:
        match own[0]:
            case nn.Module() if own[0] in done:
                return done[own[0]]
            case MLP():
                return StackedMLP(own[0], stack_parameters(own))
            case ReplayBuffer():
                return ReplayBuffer.stacked(own)
            case Setup():
                shared = {field.name: getattr(own[0], field.name) for field in fields(Setup)}
                return _StackedSetup(**shared, own_setups=own)
            case Tensor():
                return stack_tensors(own)
            case bool():
                return any(own)
            case float():
                return column(own, device)
        return own[0]

    vars(stacked).update({name: as_one(own) for name, own in parts.items()})
    return stacked


def _attributes(learner: GraphedLearner) -> list[str]:
    """All but the cached properties, such as its collector, which the stack makes for itself."""
    cls = type(learner)
    return [n for n in vars(learner) if not isinstance(getattr(cls, n, None), cached_property)]
