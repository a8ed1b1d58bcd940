"""The passes of `turns` as CPU kernels in single precision, which are several times as fast.

A kernel works on a block of columns that stays in the cache. A *row* of a block is `[2, lane]`: the
real parts of its columns and then their imaginary parts, so that loops over lanes become SIMD code.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vecgame.engines.jit.disk_cache import with_cache
from vecgame.engines.jit.scratch import stack_array
from vecgame.engines.jit.vectors import add_scaled_row
from vecgame.engines.threads import parallel_for
from vecgame.games.twenty_one.analysis import turns
from vecgame.games.twenty_one.analysis.turns import ROWS, Turns
from vecgame.games.twenty_one.rules import DEALT, FINISHED, PLAYING

Array: TypeAlias = NDArray[Any]

_LANES = 64  # the columns in a block
_HANDS = len(ROWS) - 1  # the last row is a bust
_PARTS = 8  # into which a turn's blocks are divided for the threads
_REAL, _IMAGINARY = range(2)
_ZERO, _ONE = np.float32(0), np.float32(1)


class _Places(NamedTuple):
    """A number's place in a flattened `[earlier, own, later]` is its column's plus its row's."""

    columns: Array  # [block, lane]; the lanes past the last column repeat it
    rows: Array  # [row]


class _Layout(NamedTuple):
    """The places of the rows among the codes before, during and after the turn."""

    dealt: _Places
    playing: _Places
    finished: _Places
    last_of_total: Array  # [row]: of the rows that finish with its total, the one that is stored


def _layout(earlier: int, later: int) -> _Layout:
    lanes = np.arange(math.ceil(earlier * later / _LANES) * _LANES).reshape(-1, _LANES)
    first, second = np.divmod(lanes.clip(max=earlier * later - 1), later)

    def places(codes: int, code_of_row: tuple[int, ...]) -> _Places:
        columns = first * codes * later + second
        return _Places(columns.astype(np.uint32), np.array(code_of_row) * later)

    last_rows = {code: row for row, code in enumerate(turns.FINISHED_OF_ROW)}
    return _Layout(
        places(len(DEALT), tuple(DEALT.index(code) if code in DEALT else -1 for code in ROWS)),
        places(len(PLAYING), turns.PLAYING_OF_ROW),
        places(len(FINISHED), turns.FINISHED_OF_ROW),
        np.array([last_rows[code] for code in turns.FINISHED_OF_ROW]),
    )


class KernelTurns(Turns):
    """`odds` is complex64, on the CPU."""

    def empty(self, *shape: int) -> Tensor:
        """NumPy asks Linux for huge pages, which it fills several times as fast as small ones."""
        return torch.from_numpy(np.empty(shape, np.complex64))

    def forward(self, p_hit: Tensor, dealt: Tensor, finished: Tensor, visits: Tensor) -> Tensor:
        blocks = math.ceil(p_hit[:, 0].numel() / _LANES)
        reach = torch.from_numpy(np.empty((blocks, len(dealt), len(ROWS), 2, _LANES), np.float32))
        inflow, tremble = self.odds.mT.contiguous(), np.float32(turns.TREMBLE)
        self._launch(_forward, tremble, inflow, reach, p_hit, dealt, finished, visits)
        return reach

    def backward(
        self,
        all_respond: bool,
        p_hit: Tensor,
        reach: Tensor,
        finished: Tensor,
        dealt: Tensor,
        results: Tensor,
    ) -> None:
        rare = np.float32(turns.TOO_RARE / self.first_weight), np.float32(1 / turns.SCALE)
        settings = all_respond, np.float32(self.tie), rare
        self._launch(_backward, settings, self.odds, reach, p_hit, finished, dealt, results)

    def _launch(
        self, kernel: Any, settings: Any, odds: Tensor, reach: Tensor, p_hit: Tensor, *more: Tensor
    ) -> None:
        """The constants of `turns` are arguments, since Numba's cache sees only this file."""
        layout, blocks = _layout(p_hit.shape[0], p_hit.shape[2]), len(reach)
        flat = [tensor.flatten(-3).numpy() for tensor in (p_hit, *more)]
        arguments = settings, layout, odds.numpy(), reach.numpy(), *flat

        def work(part: int) -> None:
            scratch = np.empty((2 * len(odds) + 2, len(ROWS), 2, _LANES), np.float32)
            kernel((blocks * part // _PARTS, blocks * (part + 1) // _PARTS), scratch, *arguments)

        parallel_for(work, _PARTS)


def _compiled(function: Callable[..., None]) -> Any:
    options = {
        "nogil": True,
        "_nrt": False,
        "no_cfunc_wrapper": True,
        "fastmath": {"contract"},
        "error_model": "numpy",
    }
    return with_cache(partial(numba.njit, function, **options))


@_compiled
def _load(rows: Array, numbers: Array, places: _Places, block: int) -> None:
    """Fill the rows from `numbers`. A row that has no place there gets 0."""
    columns = places.columns[block]
    for row, start in enumerate(places.rows):
        own = numbers[max(start, 0) :]
        for lane in range(_LANES):
            number = own[columns[lane]]
            rows[row, _REAL, lane], rows[row, _IMAGINARY, lane] = number.real, number.imag
        if start < 0:
            rows[row].fill(0)


@_compiled
def _store(rows: Array, numbers: Array, places: _Places, block: int) -> None:
    """The reverse of `_load`. Of rows with one place, the last is stored."""
    columns = places.columns[block]
    for row, start in enumerate(places.rows):
        if start >= 0:
            own = numbers[start:]
            for lane in range(_LANES):
                own[columns[lane]] = complex(rows[row, _REAL, lane], rows[row, _IMAGINARY, lane])


@_compiled
def _store_real(rows: Array, numbers: Array, places: _Places, block: int) -> None:
    for row, start in enumerate(places.rows):
        for lane in range(_LANES):
            numbers[start + places.columns[block, lane]] = rows[row, lane]


@_compiled
def _add_weighted_rows(result: Array, start: Array, sign: Any, weights: Array, rows: Array) -> None:
    """`result = sign * start + weights @ rows`, in complex numbers. Most weights are 0."""
    real, imaginary = stack_array(_LANES, _ZERO), stack_array(_LANES, _ZERO)
    for lane in range(_LANES):
        real[lane] = imaginary[lane] = 0
    add_scaled_row(real, _LANES, start, _REAL, sign)
    add_scaled_row(imaginary, _LANES, start, _IMAGINARY, sign)
    for row, weight in enumerate(weights):
        if weight.real != 0:
            add_scaled_row(real, _LANES, rows, 2 * row + _REAL, weight.real)
            add_scaled_row(real, _LANES, rows, 2 * row + _IMAGINARY, -weight.imag)
            add_scaled_row(imaginary, _LANES, rows, 2 * row + _REAL, weight.imag)
            add_scaled_row(imaginary, _LANES, rows, 2 * row + _IMAGINARY, weight.real)
    for lane in range(_LANES):
        result[_REAL, lane] = real[lane]
    for lane in range(_LANES):
        result[_IMAGINARY, lane] = imaginary[lane]


@_compiled
def _add_share(total: Array, shares: Array, row: Array) -> None:
    """`total += shares * row`, for a real share in each lane."""
    for part in range(2):
        for lane in range(_LANES):
            total[part, lane] += shares[lane] * row[part, lane]


@_compiled
def _forward(
    blocks: tuple[int, int],
    scratch: Array,
    tremble: Any,
    layout: _Layout,
    inflow: Array,
    reach: Array,
    p_hit: Array,
    dealt: Array,
    finished: Array,
    visits: Array,
) -> None:
    hitters, ends, policy, seen = scratch[0], scratch[1], scratch[2], scratch[3, :, _REAL]
    for block in range(blocks[0], blocks[1]):
        _load(policy, p_hit, layout.playing, block)
        for row in range(_HANDS):  # the chances of hitting, and in the other part of holding
            for lane in range(_LANES):
                policy[row, 1, lane] = (_ONE - policy[row, 0, lane]) + tremble
                policy[row, 0, lane] += tremble
                seen[row, lane] = 0
        for deck in range(len(inflow)):
            rows = reach[block, deck]
            _load(rows, dealt[deck], layout.dealt, block)
            scratch[:2].fill(0)
            for row in range(_HANDS):
                _add_weighted_rows(rows[row], rows[row], _ONE, inflow[deck, row, :row], hitters)
                _add_share(hitters[row], policy[row, 0], rows[row])
                _add_share(ends[layout.last_of_total[row]], policy[row, 1], rows[row])
                for lane in range(_LANES):
                    seen[row, lane] += rows[row, _REAL, lane]
            _add_weighted_rows(
                ends[-1], ends[-1], _ZERO, inflow[deck, -1, :-1], hitters
            )  # the busts
            _store(ends, finished[deck], layout.finished, block)
        _store_real(seen, visits, layout.playing, block)


@_compiled
def _believed(mean: Array, by_deck: Array, reach: Array, row: int, too_rare: Any) -> None:
    """The `mean` of one row of `by_deck`, under the seat's belief."""
    chance, total = stack_array(_LANES, _ZERO), stack_array(_LANES, _ZERO)
    for lane in range(_LANES):
        chance[lane] = total[lane] = 0
    for deck in range(len(reach)):
        for lane in range(_LANES):
            real, imaginary = reach[deck, row, _REAL, lane], reach[deck, row, _IMAGINARY, lane]
            chance[lane] += real
            total[lane] += real * by_deck[deck, row, _REAL, lane]
            total[lane] -= imaginary * by_deck[deck, row, _IMAGINARY, lane]
    share_of_first_deck, least_chance = too_rare
    for lane in range(_LANES):
        limit = max(share_of_first_deck * reach[0, row, _REAL, lane], least_chance)
        in_first_deck = by_deck[0, row, _REAL, lane]
        mean[lane] = total[lane] / chance[lane] if chance[lane] > limit else in_first_deck


@_compiled
def _backward(
    blocks: tuple[int, int],
    scratch: Array,
    settings: Any,
    layout: _Layout,
    odds: Array,
    reach: Array,
    p_hit: Array,
    finished: Array,
    dealt: Array,
    results: Array,
) -> None:
    (all_respond, tie, too_rare), decks, others = settings, len(odds), dealt.shape[1]
    policy, means = scratch[0], scratch[1]  # the second part of `policy` takes the response
    values, gains = scratch[2 : 2 + decks], scratch[2 + decks :]
    for block in range(blocks[0], blocks[1]):
        _load(policy, p_hit, layout.playing, block)
        for result in range(len(results)):  # first the acting seat's, in all decks together
            responds, outcome = result == 0, others + max(result - 1, 0)
            for deck in range(decks):
                _load(values[deck], finished[deck % len(finished), outcome], layout.finished, block)
            for row in range(_HANDS - 1, -1, -1):
                for deck in range(decks):
                    later = odds[deck, row, row + 1 :], values[deck, row + 1 :]
                    _add_weighted_rows(gains[deck, row], values[deck, row], -_ONE, *later)
                _believed(means[row, 0], values, reach[block], row, too_rare)
                _believed(means[row, 1], gains, reach[block], row, too_rare)
                for lane in range(_LANES * responds):
                    policy[row, 1, lane] = means[row, 1, lane] > tie
                for deck in range(decks):
                    _add_share(values[deck, row], policy[row, int(responds)], gains[deck, row])
            for part in range(2):
                _store_real(means[:, part], results[result, part], layout.playing, block)

        rows, gain = values[0], gains[0, 0]
        for deck in range(decks):
            for outcome in range(others):
                _load(rows, finished[deck % len(finished), outcome], layout.finished, block)
                for row in range(_HANDS - 1, -1, -1):
                    _add_weighted_rows(
                        gain, rows[row], -_ONE, odds[deck, row, row + 1 :], rows[row + 1 :]
                    )
                    _add_share(rows[row], policy[row, int(all_respond)], gain)
                _store(rows, dealt[deck, outcome], layout.dealt, block)
