"""Draws a twenty-one policy beside the equilibrium.

A training run draws several, so the layout is fixed and the seats of a row share one image: ticks
and automatic layout take most of Matplotlib's time.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from vecgame.games.twenty_one.rules import PLAYING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_HANDS = [f"soft {code - 10}" if code > 21 else str(code) for code in PLAYING]
_LOWEST_SHOWN = 12  # of the best earlier totals; all that are lower share the first column
_COLUMNS = [f"<{_LOWEST_SHOWN}", *map(str, range(_LOWEST_SHOWN, 22))]
_PITCH = len(_COLUMNS) + 1  # from one seat's panel to the next, with an empty column between

# Lengths are in inches.
_LEFT, _PANEL, _RIGHT = 0.95, 2.4, 1.05
_BOTTOM, _ROW, _GAP, _TOP = 0.6, 3.0, 0.35, 0.35


class Cells(NamedTuple):
    """Sums `[own hand, column]` over a policy's games. Each seat has its own columns."""

    visits: NDArray[Any]
    hits: NDArray[Any]
    optimal_hits: NDArray[Any]
    cost: NDArray[Any]


def sum_up(
    observation: Tensor, visits: Tensor, p_hit: Tensor, optimal: Tensor, loss: Tensor
) -> Cells:
    """Gather all decisions into the picture's cells, on the device where they are."""
    seat, points, soft, best = observation[:, :4].T.long()
    shape = len(PLAYING), (int(seat[-1]) + 1) * _PITCH - 1
    column = seat * _PITCH + (best - _LOWEST_SHOWN + 1).clamp(min=0)
    cell = (points + 10 * soft - PLAYING[0]) * shape[1] + column
    sums = (
        visits.new_zeros(math.prod(shape)).index_add_(0, cell, values)
        for values in (visits, visits * p_hit, visits * optimal, visits * loss)
    )
    return Cells(*(each.view(shape).cpu().numpy() for each in sums))


def draw(title: str, cells: Cells) -> "Figure":
    """A panel for each seat: own hand by best earlier total, averaged over the policy's games."""
    from matplotlib.figure import Figure

    weight, cost = np.where(cells.visits > 0, cells.visits, np.nan), cells.cost * 1e6
    seats = (weight.shape[1] + 1) // _PITCH
    rows = [
        ("policy", cells.hits / weight, "RdYlBu_r", 1, "chance of hitting"),
        ("equilibrium", cells.optimal_hits / weight, "RdYlBu_r", 1, "chance of hitting"),
        ("mistakes", cost, "Purples", max(cost.max(), 1), "cost, millionths a game"),
    ]
    width, height = _LEFT + seats * _PANEL + _RIGHT, _BOTTOM + len(rows) * (_ROW + _GAP) + _TOP
    figure = Figure(figsize=(width, height), dpi=90)

    def axes_at(left: float, bottom: float, across: float) -> "Axes":
        return figure.add_axes((left / width, bottom / height, across / width, _ROW / height))

    for level, (name, values, colours, top, unit) in enumerate(reversed(rows)):
        bottom = _BOTTOM + level * (_ROW + _GAP)
        axes = axes_at(_LEFT, bottom, seats * _PANEL)
        shown = np.where(weight > 0, values, np.nan)
        image = axes.imshow(
            shown, colours, vmin=0, vmax=top, aspect="auto", interpolation="nearest"
        )
        _label(axes, name, seats, is_lowest=level == 0)
        figure.colorbar(image, axes_at(width - _RIGHT + 0.15, bottom, 0.15), label=unit)
    figure.supxlabel("best total of the earlier seats, if any (grey: never met)", fontsize=10)
    figure.supylabel("own hand", fontsize=10)
    figure.suptitle(f"{title}: NashConv {cost.sum() / 1e6:.6f}", parse_math=False)
    return figure


def _label(axes: "Axes", name: str, seats: int, is_lowest: bool) -> None:
    """Part a row's image into panels, and name them and their cells."""
    axes.set(facecolor="0.88", xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    for row, hand in enumerate(_HANDS):
        axes.text(-0.7, row, hand, size=7, ha="right", va="center")
    for seat in range(seats):
        left = seat * _PITCH
        axes.text(left + len(_COLUMNS) // 2, -1.1, f"{name}, seat {seat}", size=10, ha="center")
        if seat:
            axes.axvspan(left - 1.5, left - 0.5, color="white", linewidth=0)
        for column, total in enumerate(_COLUMNS * is_lowest):
            axes.text(left + column, len(_HANDS) - 0.1, total, size=6.5, ha="center", va="top")
