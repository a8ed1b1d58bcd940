"""Seats policies at an engine's tables, and turns them into a kernel's program where possible."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine, Program, View, drivers
from vecgame.engines.devices import CPU, marked_rows
from vecgame.engines.joining import AlwaysPause, merge_programs
from vecgame.engines.listing import as_lookups, listing
from vecgame.engines.selftest.program_check import program_fault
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

Opponents: TypeAlias = Policy | Sequence[Policy] | None


def seat_order(game: Game, policy: Policy, opponents: Opponents) -> list[Policy]:
    """The policy of each seat, starting with `policy`. Without `opponents` it plays itself."""
    others = game.seats - 1
    if opponents is not None and not others:
        raise VecgameError(f"{game.name} has one seat, so there are no opponents")
    if isinstance(opponents, str) or not isinstance(opponents, Sequence):
        opponents = [opponents or policy] * others
    if len(opponents) != others:
        raise VecgameError(f"give one opponent or {others}, not {len(opponents)}")
    return [policy, *opponents]


def can_play_in_kernel(policy: Policy, game: Game) -> bool:
    """Whether a kernel can play `policy`, from a lookup or by a program of its own."""
    return fits_a_lookup(policy, game) or policy.kernel_program(game, CPU) is not None


def _is_built_in(policy: Policy) -> bool:
    """Whether the policy is one of ours, which the tests cover. A user's subclass is not."""
    return type(policy).__module__.startswith("vecgame.")


def needs_no_checks(policy: Policy) -> bool:
    """Whether the policy is known to give valid answers from the observation alone."""
    return _is_built_in(policy) and not policy.plans


def _stacked(programs: Sequence[Program], device: torch.device) -> Program:
    """Stack programs that have the same decider into one with a player for each."""
    rows = [row for program in programs for row in program.parameters]
    padded = pad_sequence(rows, batch_first=True) if rows[0].dim() else torch.stack(rows)
    return Program(programs[0].decider, padded.to(device))


def thresholds(p: Tensor) -> Tensor:
    """Cumulative probabilities as integers. The sums run in order, so all devices agree."""
    *running, whole = accumulate(p.float().unbind(1))
    shares = torch.stack(running, 1) / whole[:, None] if running else p[:, :0]
    return (shares * drivers.SAMPLE_RANGE).int()


def sample(p: Tensor, counters: Tensor) -> Tensor:
    """Sample actions as the `sampled` decider does. An action of probability 0 is never drawn."""
    return drivers.draw_action(thresholds(p), counters)


class Policies:
    """A `Team` of policies. For only a few games, `lookups=False` saves tabulating them."""

    def __init__(self, engine: Engine, policies: Sequence[Policy], lookups: bool = True) -> None:
        self._game, self._device, self._makes_lookups = engine.game, engine.device, lookups
        self._engine, self._policies = engine, list(policies)
        for policy in policies:
            require_fit(policy, engine.game)

    @cached_property
    def program(self) -> Program | None:
        if not (others := self._without_program):
            return merge_programs(self._own_programs, self._device)
        lookups = self._lookups([self._policies[number] for number in others])
        return lookups and merge_programs([*self._own_programs, (lookups, others)], self._device)

    def partial_program(self) -> Program | None:
        groups, others = list(self._own_programs), []
        may_pause = self._device.type == "cpu" and self._makes_lookups
        for number in self._without_program:
            if may_pause and (program := self._policies[number].pausing_program()):
                groups.append((program, [number]))
            else:
                others.append(number)
        pauses = [(AlwaysPause(self._device).program, others)] if others else []
        return merge_programs(groups + pauses, self._device) if groups else None

    @cached_property
    def _own_programs(self) -> list[tuple[Program, list[int]]]:
        """The programs that policies bring, one for each decider, with their players' numbers."""
        own = [policy.kernel_program(self._game, self._device) for policy in self._policies]
        deciders = dict.fromkeys(program.decider for program in own if program)
        groups = []
        # They are sorted so that another seating order needs no other kernel.
        for decider in sorted(deciders, key=lambda each: getattr(each, "__module__", "")):
            members = {n: each for n, each in enumerate(own) if each and each.decider is decider}
            program = _stacked(list(members.values()), self._device)
            for place, number in enumerate(members):
                self._check_program(program, place, number)
            groups.append((program, list(members)))
        return groups

    @property
    def _without_program(self) -> list[int]:
        covered = {number for _, players in self._own_programs for number in players}
        return [number for number in range(len(self._policies)) if number not in covered]

    def _check_program(self, program: Program, place: int, number: int) -> None:
        """Refuse a user's program that does not play as its policy does."""
        policy = self._policies[number]
        if _is_built_in(policy) or self._engine.backend == "torch":  # tensors run no program
            return
        if fault := program_fault(self._engine, program, place, self, number):
            raise VecgameError(f"the kernel_program of {type(policy).__name__} {fault}")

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
        vars(self).pop("_own_programs", None)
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
        return all(needs_no_checks(self._policies[number]) for number in self._asked)

    @property
    def _asked(self) -> Sequence[int]:
        """The players whom `act` still has to call after the engine has run `partial_program`."""
        has_kernel = self._engine.backend == "numba"
        return self._without_program if has_kernel else range(len(self._policies))

    def act_unchecked(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return self.ask_unchecked(self._asked, view, player, counters)

    def ask_unchecked(
        self, asked: Sequence[int], view: View, player: Tensor, counters: Tensor
    ) -> Tensor:
        """Call these players at every table, since selecting their own would synchronise."""
        p = torch.zeros(view.legal.shape, device=self._device)
        for number in asked:
            answer = unchecked_probabilities(self._policies[number], view)
            p = answer.float().where((player == number)[:, None], p)
        is_valid = is_distribution(p) & ~((p != 0) & ~view.legal).any(1)
        return sample(p, counters).where(is_valid, len(self._game.actions))
