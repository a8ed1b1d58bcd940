"""Plays a counter's shoes at a flat bet, in memory that does not grow with their number."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vecgame.chance import Stream, shoe_starts
from vecgame.checks import first_line
from vecgame.engines.devices import CPU
from vecgame.engines.jit import launch
from vecgame.engines.kernels import LONG_MATCH
from vecgame.engines.listing import as_lookups
from vecgame.games.blackjack.counting.driver import count_shoes
from vecgame.games.blackjack.counting.players import CountingPlayer, basic_strategy
from vecgame.games.blackjack.counting.ramps import ROUNDS, Ramp, Sums
from vecgame.games.blackjack.counting.tally import BINS
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.blackjack.shoe.rules import ShoeRules
from vecgame.policy import tabulate

GROUPS = 256  # shoe number n belongs to group n % GROUPS, and the groups give the intervals
_CUDA_LANES = 128 * GROUPS
_SHOES_A_LANE = 64  # in one launch; progress and Ctrl-C are handled between launches
_ENDLESS = 1 << 62  # rounds
_TRIPS_AT_ONCE = 1024  # on every device, so that a trip always has the same shoes
_FIRST_TRIP_SHOE = 1 << 45  # far beyond the shoes of any run
_PARTS_OF_A_BET = 60_000  # a trip's bets are whole numbers of such parts of the smallest


@dataclass(frozen=True)
class _WithOthers(BlackjackRules):
    """More players take more cards, so the shoe may run out sooner."""

    other_players: int = 0
    kernel: ClassVar[Any] = BlackjackRules.kernel  # its constants follow `players`

    @property
    def players(self) -> int:
        return 1 + self.other_players


class FlatRun(NamedTuple):
    """The sums `[group, bin, 3]` of some shoes."""

    sums: Sums
    shoes: int
    rounds_per_second: float  # without compiling


class Simulation:
    """One player at one table. If `rounds_in_all` is large, the rules are compiled in."""

    def __init__(
        self,
        game: ShoeRules,
        player: CountingPlayer,
        other_players: int,
        device: torch.device,
        rounds_in_all: int,
    ) -> None:
        self._game = _WithOthers(**game.house_rules, other_players=other_players)
        self._player, self._basic = player, torch.zeros(1, dtype=torch.uint8)
        if other_players:
            actions = tabulate(basic_strategy(game.plain), game.plain).argmax(1).byte()
            self._basic = as_lookups(game.plain, actions[None])[0]
        self._move_to(device, rounds_in_all)
        try:
            self._play(0, 0, GROUPS)  # this compiles the kernel
        except Exception as error:  # as on a card that is too old for the compiler
            if device.type == "cpu":
                raise
            cause = first_line(error)
            warnings.warn(f"counting fails ({cause}) on {device}. Using the CPU.", stacklevel=2)
            self._move_to(CPU, rounds_in_all)
            self._play(0, 0, GROUPS)

    def _move_to(self, device: torch.device, rounds_in_all: int) -> None:
        self.device, player = device, self._player
        self._is_long = rounds_in_all >= LONG_MATCH[device.type]
        self._chooser, parameters = player.for_kernel(device)
        others = self._game.other_players, self._basic.to(device)
        self._arguments: tuple[Any, ...] = parameters, player.tally.for_kernel(device), *others

    @property
    def _lanes(self) -> int:
        return 8 * GROUPS * torch.get_num_threads() if self.device.type == "cpu" else _CUDA_LANES

    def _play(self, seed: int, first: int, shoes: int) -> Tensor:
        """The sums by group of so many shoes. Both numbers are multiples of GROUPS."""
        flat = torch.zeros(BINS, dtype=torch.int64)
        sums, _ = self._launch(seed, first, shoes, min(self._lanes, shoes), flat, _ENDLESS)
        return sums.view(-1, GROUPS, BINS, 3).sum(0).cpu()

    def _launch(
        self, seed: int, first: int, shoes: int, lanes: int, bets: Tensor, most_rounds: int
    ) -> tuple[Tensor, Tensor]:
        """The sums and the deepest loss of each lane; see `count_shoes`."""
        sums = torch.zeros((lanes, BINS, 3), dtype=torch.int64, device=self.device)
        losses = sums.new_zeros(lanes)
        trip = bets.to(self.device), most_rounds, losses
        arguments = *self._arguments, shoe_starts(seed, Stream.CARDS, first), shoes, sums, trip
        chooser: Any = self._chooser
        launch.run(self._game, self.device, count_shoes, chooser, lanes, arguments, self._is_long)
        return sums, losses

    def deepest_losses(self, ramp: Ramp, rounds: int, trips: int, seed: int) -> NDArray[np.float64]:
        """How far each of at least `trips` trips of so many rounds falls below its start."""
        unit, shoes = ramp.smallest / _PARTS_OF_A_BET, _TRIPS_AT_ONCE * rounds
        bets = torch.from_numpy(ramp.by_place() / unit).round().long()
        losses = []
        for launch_number in range(math.ceil(trips / _TRIPS_AT_ONCE)):
            first = _FIRST_TRIP_SHOE + launch_number * shoes
            _, deepest = self._launch(seed, first, shoes, _TRIPS_AT_ONCE, bets, rounds)
            losses.append(deepest)
        return (torch.cat(losses).cpu().double() * unit / self._game.scale).numpy()

    def run(
        self, rounds: int, seed: int, first: int = 0, progress: Callable[[int], None] | None = None
    ) -> FlatRun:
        """Play shoes from number `first` on, GROUPS at a time, until they hold `rounds` rounds."""
        sums, shoes, played = torch.zeros((GROUPS, BINS, 3), dtype=torch.int64), 0, 0
        began = time.perf_counter()
        while played < rounds:
            # This many shoes cannot overshoot, so the run ends alike for any launch size.
            needed = GROUPS * math.ceil((rounds - played) / (GROUPS * self._game.longest_shoe))
            count = min(needed, self._lanes * _SHOES_A_LANE)
            sums += self._play(seed, first + shoes, count)
            shoes, played = shoes + count, int(sums[..., ROUNDS].sum())
            if progress:
                progress(played)
        scale = self._game.scale
        in_bets = sums.numpy() / np.array([1, scale, scale**2])
        return FlatRun(in_bets, shoes, played / (time.perf_counter() - began))
