"""Policies: what a seat sees goes in, action probabilities come out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vecgame._backends import Engine, drivers
from vecgame._checks import VecgameError
from vecgame.chance import bits, branch
from vecgame.core import COUNTER, Game

__all__ = ["Policy", "View"]


@dataclass(frozen=True)
class View:
    """What the seats to act know, at a batch of live tables."""

    observation: Tensor  # int16 [table, field]
    legal: Tensor  # bool [table, action]
    _tables: "Tables | None" = field(default=None, repr=False)

    def __getitem__(self, rows: Tensor | slice) -> "View":
        tables = self._tables and self._tables[rows]
        return View(self.observation[rows], self.legal[rows], tables)

    def redraw(self) -> "Tables":
        """The same tables with all that their seats cannot see, and the future, dealt anew."""
        if self._tables is None:
            raise VecgameError(
                "this policy looks ahead, so it needs live tables and `plans = True`"
            )
        engine, s, counters = self._tables.engine, self._tables.words.clone(), self._tables.counters
        s[COUNTER] = branch(counters)
        engine.game.redraw(s)
        return Tables(engine, s, branch(s[COUNTER]))


@dataclass(frozen=True)
class Tables:
    """Games in progress, with where each stands in the stream that samples its actions."""

    engine: Engine
    words: Tensor
    counters: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "Tables":
        return Tables(self.engine, self.engine.select(self.words, rows), self.counters[rows])


@dataclass(frozen=True)
class Program:
    """Players in a form that a kernel can run: a decider and `parameters[player, ...]`.

    When programs share a table, the shorter ones are padded with zeros along their second axis.
    """

    decider: drivers.Decider
    parameters: Tensor


class Policy(ABC):
    """A pure function from views to action probabilities.

    Where a game can list its observations, a policy is asked about each once and then played from
    a table. Set `plans` if it calls `View.redraw`, or for any other reason must see every decision.
    """

    plans: bool = False
    _made_for: Game | None = None

    @abstractmethod
    def __call__(self, view: View) -> Tensor:
        """Probabilities `[table, action]`, with 0 for illegal actions."""

    def _require(self, game: Game) -> None:
        """Refuse a game whose observations this policy would misread."""
        mine = self._made_for
        if mine and (mine.name, mine.observation_sizes) != (game.name, game.observation_sizes):
            raise VecgameError(f"this {type(self).__name__} was made for {mine}, not for {game}")

    def _program(self, game: Game, device: torch.device) -> Program | None:
        """This policy for a kernel, if it has a better form than a table."""
        return None


class Team(Protocol):
    """Numbered players, whom a lineup assigns to seats."""

    @property
    def program(self) -> Program | None:
        """The players for a kernel, if they can be."""

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        """The action of `player[table]`, exactly as the program would choose it."""


@lru_cache(maxsize=2)
def listing(game: Game, device: torch.device) -> tuple[View, Tensor]:
    """Every view of a game, and where each stands in a table."""
    observation, legal = game.observations()
    return View(observation.to(device), legal.to(device)), game.index(observation, legal).to(device)


def in_batches(function: Callable[[View], Tensor], view: View) -> Tensor:
    """`function(view)`, in pieces small enough to stay in a CPU's cache."""
    size = 1 << (13 if view.legal.is_cpu else 18)
    return torch.cat([function(view[i : i + size]) for i in range(0, len(view.legal), size)])


@torch.no_grad()
def probabilities(policy: Policy, view: View) -> Tensor:
    """What `policy` answers, once it is known to be a distribution over the legal actions."""
    p, name = in_batches(policy, view).float(), type(policy).__name__
    if p.shape != view.legal.shape:
        raise VecgameError(f"{name} gave shape {list(p.shape)}, not {list(view.legal.shape)}")
    if not ((p >= 0).all() and ((p.sum(1) - 1).abs() < 1e-3).all()):
        raise VecgameError(f"{name} gave probabilities that are NaN, negative or do not sum to 1")
    if (p * ~view.legal).any():
        raise VecgameError(f"{name} gave an illegal action a probability above 0")
    return p


def tabulate(policy: Policy, game: Game, device: torch.device | None = None) -> Tensor:
    """The probabilities of `policy` for each row of `game.observations()`."""
    if policy.plans:
        raise VecgameError(f"{type(policy).__name__} plans ahead, so it can only be simulated")
    return probabilities(policy, listing(game, device or torch.device("cpu"))[0])


def certainly(action: Tensor, view: View) -> Tensor:
    """The probabilities that always choose `action[table]`."""
    return (action[:, None] == torch.arange(view.legal.shape[1], device=action.device)).float()


def _thresholds(p: Tensor) -> Tensor:
    """Cumulative probabilities as integers. The sums run in order, so all devices agree."""
    running = torch.stack(list(accumulate(p.unbind(1))), 1)
    return (running[:, :-1] / running[:, -1:] * (1 << drivers.SAMPLE_BITS)).int()


def sample(p: Tensor, counters: Tensor) -> Tensor:
    """Draw actions as the `sampled` decider does. One of probability 0 is never drawn."""
    chance = bits(counters) & (1 << drivers.SAMPLE_BITS) - 1
    return (chance[:, None] >= _thresholds(p)).sum(1)


class Policies:
    """A team of policies. Without `tables`, for a few games, none is tabulated."""

    def __init__(self, engine: Engine, policies: Sequence[Policy], tables: bool = True) -> None:
        for policy in policies:
            if not isinstance(policy, Policy):
                raise VecgameError(f"expected a vecgame.Policy, not {policy!r}")
            policy._require(engine.game)
        self._game, self._device, self._policies = engine.game, engine.device, policies
        self._tables = tables and self._game.table_size and not any(p.plans for p in policies)

    @cached_property
    def program(self) -> Program | None:
        game, device = self._game, self._device
        own = [found for policy in self._policies if (found := policy._program(game, device))]
        if len(own) == len(self._policies) and len({found.decider for found in own}) == 1:
            rows = [row for found in own for row in found.parameters]
            return Program(own[0].decider, pad_sequence(rows, batch_first=True))
        if not self._tables:
            return None
        tables = [tabulate(policy, game, device) for policy in self._policies]
        if all((p.amax(1) == 1).all() for p in tables):
            decider, entries = drivers.greedy, torch.stack([p.argmax(1).byte() for p in tables])
        else:
            decider, entries = drivers.sampled, torch.stack([_thresholds(p) for p in tables])
        parameters = entries.new_zeros((len(tables), game.table_size, *entries.shape[2:]))
        parameters[:, listing(game, device)[1]] = entries
        return Program(decider, parameters)

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        p = torch.zeros(view.legal.shape, device=self._device)
        for number, policy in enumerate(self._policies):
            rows = (player == number).nonzero()[:, 0]
            if len(rows):
                p[rows] = probabilities(policy, view if len(rows) == len(p) else view[rows])
        return sample(p, counters)
