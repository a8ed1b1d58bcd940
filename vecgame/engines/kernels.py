"""The engine that runs a game's kernel, on CPU threads or CUDA."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecgame.chance import Stream, shoe_starts
from vecgame.core import SEAT, State
from vecgame.engines import drivers
from vecgame.engines.engine import Engine, PlayShoes, Program, Redraws, Tables, Team
from vecgame.engines.jit import cuda, launch
from vecgame.engines.shortcuts import Shortcut
from vecgame.engines.stepwise import TeamWithFastPaths, finish_stepwise

# A match of this many games is worth the seconds that compiling a kernel for its rules takes.
LONG_MATCH = {"cpu": 50_000_000, "cuda": 1_000_000_000}
# A match of this many is worth the fraction of a second that preparing a shortcut takes.
WORTH_A_SHORTCUT = {"cpu": 10_000_000, "cuda": 1_000_000_000}
_SHOES_A_CUDA_THREAD = 256
_HUGE_PAGE_BYTES = 1 << 24
_CACHE_LINE = 16  # in words, rounded up


def shoes_in_a_launch(device: torch.device) -> int:
    """Enough to keep the device busy for a fraction of a second.

    A small card gets fewer, since Windows resets a GPU whose kernel runs for two seconds.
    """
    return (
        _SHOES_A_CUDA_THREAD * cuda.resident_threads(device) if device.type == "cuda" else 1 << 20
    )


def _new_output(s: Tensor, columns: int, dtype: torch.dtype) -> Tensor:
    """An empty `[table, column]`. NumPy backs large ones with huge pages, which map faster."""
    shape, size = (s.shape[1], columns), s.shape[1] * columns * dtype.itemsize
    if s.is_cpu and size >= _HUGE_PAGE_BYTES:
        return torch.from_numpy(np.empty(size, np.uint8)).view(dtype).view(shape)
    return s.new_empty(shape, dtype=dtype)


class KernelEngine(Engine):
    """Plays whole games in one launch if the team has a program, and otherwise step by step.

    On CUDA, memory is laid out word by word, so that neighbouring threads' reads coalesce. On the
    CPU it is laid out table by table, so that each fills few cache lines. Drivers always get `s.T`.
    """

    backend = "numba"
    copies = 3

    def empty(self, tables: int) -> Tensor:
        if self.device.type == "cpu":
            return torch.zeros(tables, self.game.words, dtype=torch.int64).T
        return super().empty(tables)

    def select(self, s: Tensor, rows: Tensor | slice) -> Tensor:
        if self.device.type != "cpu":
            return super().select(s, rows)
        return (s.T[rows].contiguous() if isinstance(rows, slice) else s.T.index_select(0, rows)).T

    def put(self, tables: Tables, rows: Tensor, part: Tables) -> None:
        if self.device.type != "cpu":
            return super().put(tables, rows, part)
        tables.words.T.index_copy_(0, rows, part.words.T)
        tables.counters.index_copy_(0, rows, part.counters)

    def deal(self, s: Tensor, where: Tensor, shoes: Tensor) -> State:
        return self._launch_step(drivers.DEAL, s, where.long(), shoes)

    def step(
        self, s: Tensor, action: Tensor, shoes: Tensor | None = None, settle: bool = True
    ) -> State:
        if shoes is None:
            return self._launch_step(drivers.STEP, s, action, action)
        return self._launch_step(drivers.STEP_AND_DEAL, s, action, shoes)

    def look(self, s: Tensor) -> State:
        unused = s.new_empty(s.shape[1])
        return self._launch_step(drivers.LOOK, s, unused, unused)

    def _launch_step(self, mode: int, s: Tensor, given: Tensor, shoes: Tensor) -> State:
        game, n = self.game, s.shape[1]
        seat = torch.empty_like(s[SEAT])
        seen = _new_output(s, len(game.observation_sizes), torch.int16)
        autoresets = mode == drivers.STEP_AND_DEAL
        final = _new_output(s, seen.shape[1], torch.int16) if autoresets else seen
        legal = s.new_empty((n, len(game.actions)), dtype=torch.bool)
        done = s.new_empty(n, dtype=torch.bool)
        payoff = _new_output(s, game.seats, torch.int32)
        inputs = mode, s.T, given.contiguous(), shoes.contiguous(), self.illegal
        outputs = seat, seen, final, legal, done, payoff
        launch.run(game, self.device, drivers.step_tables, None, n, (*inputs, *outputs))
        return State(seat, seen, legal, done, payoff, game.scale, final, game.fields)

    def plays_in_kernel(self, team: Team) -> bool:
        return team.program is not None

    def _launch_on_tables(
        self, driver: drivers.Driver, program: Program, tables: Tables, lineups: Tensor, *more: Any
    ) -> None:
        """Launch one of the drivers that continue games in progress."""
        arguments = program.parameters, tables.words.T, lineups.contiguous(), tables.counters, *more
        launch.run(self.game, self.device, driver, program.decider, len(lineups), arguments)

    def finish(self, tables: Tables, team: Team, lineups: Tensor) -> State:
        if program := team.program:
            return self._finish_in_kernel(program, tables, lineups)
        if isinstance(team, TeamWithFastPaths) and (program := team.partial_program()):
            run_kernel = partial(self._finish_in_kernel, program)
            finish_stepwise(tables, team, lineups, run_kernel(tables, lineups), run_kernel)
        else:
            finish_stepwise(tables, team, lineups, self.look(tables.words))
        return self.look(tables.words)

    def _finish_in_kernel(self, program: Program, tables: Tables, lineups: Tensor) -> State:
        self._launch_on_tables(drivers.finish, program, tables, lineups)
        return self.look(tables.words)

    def roll_out_actions(
        self, tables: Tables, team: Team, lineups: Tensor, redraws: Redraws
    ) -> Tensor:
        if (program := team.program) is None:
            return super().roll_out_actions(tables, team, lineups, redraws)
        sums = lineups.new_empty((2, len(lineups), len(self.game.actions)))
        more = redraws.count, redraws.spacing, *sums
        self._launch_on_tables(drivers.roll_out_actions, program, tables, lineups, *more)
        return sums

    def try_candidates(
        self, tables: Tables, team: Team, lineups: Tensor, seats: Tensor, candidates: Tensor
    ) -> Tensor:
        if (program := team.program) is None:
            return super().try_candidates(tables, team, lineups, seats, candidates)
        payoffs = lineups.new_empty((len(lineups), len(candidates)), dtype=torch.int32)
        more = seats, candidates, payoffs
        self._launch_on_tables(drivers.try_candidates, program, tables.copy(), lineups, *more)
        return payoffs

    def fast_path(
        self, team: Team, lineups: Tensor, games_in_all: int, payoffs: Counter[int] | None
    ) -> PlayShoes | None:
        if (program := team.program) is None or payoffs is not None:
            return None
        is_long = games_in_all >= WORTH_A_SHORTCUT[self.device.type]
        if shortcut := self.shortcut(team, lineups, is_long):
            return partial(self._by_shortcut, shortcut)
        compiles_rules_in = games_in_all >= LONG_MATCH[self.device.type]
        return partial(self._play_shoes, program, lineups, compiles_rules_in)

    def _by_shortcut(self, shortcut: Shortcut, seed: int, shoes: range) -> Tensor:
        sums = shortcut.play_in_kernel(self.device, seed, shoes)
        return torch.cat([sums, torch.zeros_like(sums)])  # one seat has no sums of its own

    def _play_shoes(
        self, program: Program, lineups: Tensor, fixed: bool, seed: int, shoes: range
    ) -> Tensor:
        workers = launch.workers(self.device, drivers.play, len(shoes))
        width = drivers.SUMS * (len(lineups) + 1)
        if self.device.type == "cpu":  # padded, so that threads share no cache line
            sums = lineups.new_zeros((workers, width + _CACHE_LINE))
        else:  # transposed, so that neighbouring threads write neighbouring words
            sums = lineups.new_zeros((width, workers + 1)).T
        starts = (shoe_starts(seed, part, shoes.start) for part in (Stream.CARDS, Stream.ACTIONS))
        arguments = program.parameters, lineups, *starts, sums
        decider = program.decider
        launch.run(self.game, self.device, drivers.play, decider, len(shoes), arguments, fixed)
        return sums.sum(0)[:width]
