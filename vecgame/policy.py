"""Policies: what a seat sees goes in, action probabilities come out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine, Program, View, drivers
from vecgame.engines.devices import CPU, marked_rows
from vecgame.engines.listing import listing

__all__ = ["Policy", "View"]


class Policy(ABC):
    """A pure function from views to action probabilities.

    Where a game can list its observations, a policy is asked about each once and then played from
    a table. Set `plans` if it calls `View.redraw`, or for any other reason must see every decision.
    """

    plans: bool = False
    _made_for: Game | None = None
    _computes_on_cpu = False  # whatever the device, so that a GPU would only add copying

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

    def _has_program(self, game: Game) -> bool:
        """Whether a kernel can play it, in its own form or from a table."""
        return bool(game.table_size and not self.plans) or self._program(game, CPU) is not None


class Lookup(Policy):
    """A policy that is known by its probabilities for each row of `game.observations()`."""

    def __init__(self, game: Game, probabilities: Tensor) -> None:
        self.probabilities, self._game = probabilities, game

    @cached_property
    def _table(self) -> Tensor:
        p = self.probabilities
        table = p.new_zeros((self._game.table_size, p.shape[1]))
        table[listing(self._game, p.device).places] = p
        return table

    def __call__(self, view: View) -> Tensor:
        places = self._game.index(view.observation, view.legal)
        return self._table[places.to(self._table.device)].to(view.legal.device)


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
    """The probabilities of `policy` for each row of `game.observations()`.

    Without a `device`, a `Lookup` stays where it is, and any other policy is asked on the CPU.
    """
    if isinstance(policy, Lookup):
        return policy.probabilities.to(device)
    if policy.plans:
        raise VecgameError(f"{type(policy).__name__} plans ahead, so it can only be simulated")
    return probabilities(policy, listing(game, device or CPU).views)


def certainly(action: Tensor, view: View) -> Tensor:
    """The probabilities that always choose `action[table]`."""
    return (action[:, None] == torch.arange(view.legal.shape[1], device=action.device)).float()


def _thresholds(p: Tensor) -> Tensor:
    """Cumulative probabilities as integers. The sums run in order, so all devices agree."""
    *running, whole = accumulate(p.unbind(1))
    shares = torch.stack(running, 1) / whole[:, None] if running else p[:, :0]
    return (shares * (1 << drivers.SAMPLE_BITS)).int()


def sample(p: Tensor, counters: Tensor) -> Tensor:
    """Draw actions as the `sampled` decider does. One of probability 0 is never drawn."""
    return drivers.draw_action(_thresholds(p), counters)


class Policies:
    """A team of policies. Without `tables`, for a few games, none is tabulated."""

    def __init__(self, engine: Engine, policies: Sequence[Policy], tables: bool = True) -> None:
        self._game, self._device, self._tables = engine.game, engine.device, tables
        self._policies = [self._admitted(policy) for policy in policies]

    def _admitted(self, policy: Policy) -> Policy:
        if not isinstance(policy, Policy):
            raise VecgameError(f"expected a vecgame.Policy, not {policy!r}")
        policy._require(self._game)
        return policy

    @cached_property
    def program(self) -> Program | None:
        game, device = self._game, self._device
        own = [found for policy in self._policies if (found := policy._program(game, device))]
        if len(own) == len(self._policies) and len({found.decider for found in own}) == 1:
            rows = [row for found in own for row in found.parameters]
            return Program(own[0].decider, pad_sequence(rows, batch_first=True))
        if not (self._tables and game.table_size) or any(p.plans for p in self._policies):
            return None
        tables = [tabulate(policy, game, device) for policy in self._policies]
        if all((p.amax(1) == 1).all() for p in tables):
            decider, entries = drivers.greedy, torch.stack([p.argmax(1).byte() for p in tables])
        else:
            decider, entries = drivers.sampled, torch.stack([_thresholds(p) for p in tables])
        parameters = entries.new_zeros((len(tables), game.table_size, *entries.shape[2:]))
        parameters[:, listing(game, device).places] = entries
        return Program(decider, parameters)

    def replace(self, number: int, policy: Policy) -> None:
        """Seat another policy as player `number`. The others keep their tables if they can."""
        self._policies[number] = self._admitted(policy)
        program = vars(self).pop("program", None)
        if program and program.decider is drivers.sampled and not policy.plans:
            entries = _thresholds(tabulate(policy, self._game, self._device))
            program.parameters[number, listing(self._game, self._device).places] = entries
            self.program = program

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        p = torch.zeros(view.legal.shape, device=self._device)
        for number, policy in enumerate(self._policies):
            plays = player == number
            if plays.all():
                return sample(probabilities(policy, view), counters)
            if len(rows := marked_rows(plays)):
                p[rows] = probabilities(policy, view[rows])
        return sample(p, counters)
