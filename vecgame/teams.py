"""Seats policies at the tables of an engine, in a form that its kernel can play if they allow."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine, Program, Team, View, drivers
from vecgame.engines.devices import CPU, marked_rows
from vecgame.engines.joining import Absent, as_one
from vecgame.engines.listing import as_lookups, listing
from vecgame.policy import (
    Lookup,
    Policy,
    UnrepeatableError,
    fits_a_lookup,
    is_distribution,
    probabilities,
    require_fit,
    tabulate,
    unchecked_probabilities,
)

_TRIAL_SHOES = range(200)


def can_play_in_kernel(policy: Policy, game: Game) -> bool:
    """Whether a kernel can play `policy`, from a lookup or by a program of its own."""
    return fits_a_lookup(policy, game) or _own_program(policy, game, CPU) is not None


def _own_program(policy: Policy, game: Game, device: torch.device) -> Program | None:
    """The policy's program, unless it has inherited one that knows nothing of its `__call__`."""
    for cls in type(policy).__mro__:
        if "kernel_program" in vars(cls):
            break
        if "__call__" in vars(cls):
            return None
    return policy.kernel_program(game, device)


def _home(decider: drivers.Decider) -> str:
    return getattr(decider, "__module__", None) or ""


def _stacked(programs: Sequence[Program]) -> Program:
    """Programs of one decider, as one with a player for each."""
    rows = [row for program in programs for row in program.parameters]
    padded = pad_sequence(rows, batch_first=True) if rows[0].dim() else torch.stack(rows)
    return Program(programs[0].decider, padded)


def thresholds(p: Tensor) -> Tensor:
    """Cumulative probabilities as integers. The sums run in order, so all devices agree."""
    *running, whole = accumulate(p.float().unbind(1))
    shares = torch.stack(running, 1) / whole[:, None] if running else p[:, :0]
    return (shares * (1 << drivers.SAMPLE_BITS)).int()


def sample(p: Tensor, counters: Tensor) -> Tensor:
    """Draw actions as the `sampled` decider does. One of probability 0 is never drawn."""
    return drivers.draw_action(thresholds(p), counters)


class _Trial:
    """A team that is played by `program` or, without one, by asking `team`."""

    def __init__(self, program: Program | None, team: Team) -> None:
        self.program, self._team = program, team

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return self._team.act(view, player, counters)


class Policies:
    """A team of policies. For a few games, `lookups=False` saves the time to prepare them."""

    def __init__(self, engine: Engine, policies: Sequence[Policy], lookups: bool = True) -> None:
        self._game, self._device, self._makes_lookups = engine.game, engine.device, lookups
        self._engine, self._policies = engine, list(policies)
        for policy in policies:
            require_fit(policy, engine.game)

    @cached_property
    def program(self) -> Program | None:
        groups, others = self._groups
        if not others:
            return as_one(groups, self._device)
        lookups = self._lookups([self._policies[number] for number in others])
        return lookups and as_one([*groups, (lookups, others)], self._device)

    def partial_program(self) -> Program | None:
        """Plays for those who bring a program, if any do, and pauses for the others."""
        groups, others = list(self._groups[0]), list(self._groups[1])
        if self._device.type == "cpu" and self._makes_lookups:
            for number in tuple(others):
                if program := self._policies[number].pausing_program():
                    groups.append((program, [number]))
                    others.remove(number)
        pauses = [(Absent(self._device).program, others)] if others else []
        return as_one(groups + pauses, self._device) if groups else None

    @cached_property
    def _groups(self) -> tuple[list[tuple[Program, list[int]]], list[int]]:
        """The program and the players of each decider that policies bring; then the others."""
        own = [_own_program(policy, self._game, self._device) for policy in self._policies]
        deciders = dict.fromkeys(program.decider for program in own if program)
        groups = []
        for decider in sorted(deciders, key=_home):  # seats need not recompile
            members = {n: each for n, each in enumerate(own) if each and each.decider is decider}
            program = _stacked(list(members.values()))
            if not _home(decider).startswith("vecgame."):
                self._try_out(
                    program, list(members)
                )  # ours have tests, but a kernel checks nothing
            groups.append((program, list(members)))
        return groups, [number for number, program in enumerate(own) if not program]

    def _try_out(self, program: Program, players: list[int]) -> None:
        """Refuse a program that plays a few shoes otherwise than its policies do."""
        seats = torch.zeros((self._game.seats,) * 2, dtype=torch.int64, device=self._device)
        if self._engine.backend == "torch":  # which would not run the program
            return
        for place, number in enumerate(players):
            found, expected = (
                self._engine.play_shoes(team, seats + player, 0, _TRIAL_SHOES, 0)[: drivers.SUMS]
                for team, player in ((_Trial(program, self), place), (_Trial(None, self), number))
            )
            if not torch.equal(found, expected):
                raise VecgameError(
                    f"the kernel_program of {type(self._policies[number]).__name__} plays other "
                    "actions than its __call__ does"
                )

    def _lookups(self, policies: list[Policy]) -> Program | None:
        """A lookup for each policy: of actions, or of probabilities if any of them samples."""
        game = self._game
        if not (self._makes_lookups and all(fits_a_lookup(policy, game) for policy in policies)):
            return None
        try:
            answers = [tabulate(policy, game, self._device) for policy in policies]
        except UnrepeatableError as error:
            warnings.warn(f"{error}. Asking it at every decision, which is slower.", stacklevel=2)
            return None
        if all((p.amax(1) == 1).all() for p in answers):
            decider, entries = drivers.greedy, [p.argmax(1).byte() for p in answers]
        else:
            decider, entries = drivers.sampled, [thresholds(p) for p in answers]
        return Program(decider, as_lookups(game, torch.stack(entries)))

    def replace(self, number: int, policy: Policy) -> None:
        """Seat another policy as player `number`. The others keep their lookups if they can."""
        require_fit(policy, self._game)
        self._policies[number] = policy
        program = vars(self).pop("program", None)
        vars(self).pop("_groups", None)
        if program and program.decider is drivers.sampled and isinstance(policy, Lookup):
            entries = thresholds(policy.probabilities.to(self._device))
            program.parameters[number, listing(self._game, self._device).places] = entries
            self.program = program

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        p = torch.zeros(view.legal.shape, device=self._device)
        for number, policy in enumerate(self._policies):
            plays = player == number
            if plays.all():
                return sample(probabilities(policy, view), counters)
            if len(rows := marked_rows(plays)):
                p[rows] = probabilities(policy, view[rows]).float()
        return sample(p, counters)

    @property
    def can_act_unchecked(self) -> bool:
        return not any(self._policies[number].plans for number in self._asked)

    @property
    def _asked(self) -> Sequence[int]:
        """The players who are left to `act` when the engine has run `partial_program`."""
        return self._groups[1] if self._engine.backend == "numba" else range(len(self._policies))

    def act_unchecked(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        """Every policy is asked at every table, since finding its own would take a wait."""
        p = torch.zeros(view.legal.shape, device=self._device)
        for number in self._asked:
            answer = unchecked_probabilities(self._policies[number], view)
            p = answer.float().where((player == number)[:, None], p)
        is_sound = is_distribution(p) & ~((p != 0) & ~view.legal).any(1)
        return sample(p, counters).where(is_sound, len(self._game.actions))
