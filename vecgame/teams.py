"""Seats policies at the tables of an engine, in a form that its kernel can play if they allow."""

import copy
import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine, Program, View, drivers
from vecgame.engines.devices import CPU, marked_rows
from vecgame.engines.listing import as_lookups, listing
from vecgame.policy import (
    Lookup,
    Policy,
    UnrepeatableError,
    fits_a_lookup,
    probabilities,
    require_fit,
    tabulate,
)

_TRIAL_SHOES = range(200)


def can_play_in_kernel(policy: Policy, game: Game) -> bool:
    """Whether a kernel can play `policy`, from a lookup or by a program of its own."""
    return fits_a_lookup(policy, game) or policy.kernel_program(game, CPU) is not None


def _thresholds(p: Tensor) -> Tensor:
    """Cumulative probabilities as integers. The sums run in order, so all devices agree."""
    *running, whole = accumulate(p.float().unbind(1))
    shares = torch.stack(running, 1) / whole[:, None] if running else p[:, :0]
    return (shares * (1 << drivers.SAMPLE_BITS)).int()


def sample(p: Tensor, counters: Tensor) -> Tensor:
    """Draw actions as the `sampled` decider does. One of probability 0 is never drawn."""
    return drivers.draw_action(_thresholds(p), counters)


class Policies:
    """A team of policies. For a few games, `lookups=False` saves the time to tabulate them."""

    def __init__(self, engine: Engine, policies: Sequence[Policy], lookups: bool = True) -> None:
        self._game, self._device, self._makes_lookups = engine.game, engine.device, lookups
        self._engine, self._policies = engine, list(policies)
        for policy in policies:
            require_fit(policy, engine.game)

    @cached_property
    def program(self) -> Program | None:
        return self._own_programs() or self._lookups()

    def _own_programs(self) -> Program | None:
        """The policies' programs as one, if they all bring the same decider."""
        programs = [policy.kernel_program(self._game, self._device) for policy in self._policies]
        own = [program for program in programs if program]
        if len(own) < len(programs) or len({program.decider for program in own}) > 1:
            return None
        rows = [row for program in own for row in program.parameters]
        padded = pad_sequence(rows, batch_first=True) if rows[0].dim() else torch.stack(rows)
        program = Program(own[0].decider, padded)
        if not getattr(program.decider, "__module__", "").startswith("vecgame."):
            self._try_out(program)  # a kernel checks no action, and only ours have tests
        return program

    def _try_out(self, program: Program) -> None:
        """Refuse a program that plays a few shoes otherwise than its policies do."""
        in_kernel, by_steps = copy.copy(self), copy.copy(self)
        in_kernel.program, by_steps.program = program, None
        seats = self._game.seats
        for number, policy in enumerate(self._policies):
            lineups = torch.full((seats, seats), number, device=self._device)
            found, expected = (
                self._engine.play_shoes(team, lineups, 0, _TRIAL_SHOES, 0)[: drivers.SUMS]
                for team in (in_kernel, by_steps)
            )
            if not torch.equal(found, expected):
                raise VecgameError(
                    f"the kernel_program of {type(policy).__name__} plays other actions "
                    "than its __call__ does"
                )

    def _lookups(self) -> Program | None:
        """A lookup for each policy: of actions, or of probabilities if any of them samples."""
        game, policies = self._game, self._policies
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
            decider, entries = drivers.sampled, [_thresholds(p) for p in answers]
        return Program(decider, as_lookups(game, torch.stack(entries)))

    def replace(self, number: int, policy: Policy) -> None:
        """Seat another policy as player `number`. The others keep their lookups if they can."""
        require_fit(policy, self._game)
        self._policies[number] = policy
        program = vars(self).pop("program", None)
        if program and program.decider is drivers.sampled and isinstance(policy, Lookup):
            entries = _thresholds(policy.probabilities.to(self._device))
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
