"""Draws a policy at the size at which TensorBoard shows a picture. Lengths are in inches."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecgame.display import Figure
from vecgame.games.canvas import LOSS, Canvas, Colour, render

GREY = "#d9d9d6"  # for hitting, whose usual colour is too pale without a frame
_WIDTH, _HEIGHT, _DPI = 3.5, 2.3, 200
_FONT, _LINE, _LETTER = 7.5, 0.12, 0.062  # in points; and the room for a line and for a letter
_GAP, _SLIT = 0.05, 0.01  # between panels, and between cells
_NOISE = 1e-12  # a smaller cost is a rounding error


class Panel(NamedTuple):
    """A grid of decisions. Without `rows` it shares the labels of the panel on its left."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    chances: NDArray[Any]  # [row, column, action]
    costs: NDArray[Any]  # [row, column]: what the policy loses there


def draw(title: str, lines: Sequence[Sequence[Panel]], actions: Mapping[str, Colour]) -> Figure:
    """Lines of panels. The `actions` share each cell, and a red corner grows with its cost."""
    canvas, panels = Canvas(_LINE, _FONT), [panel for line in lines for panel in line]
    height = (_HEIGHT - 2 * (_LINE + _GAP)) / len(lines)
    row = (height - 2 * _LINE) / max(len(panel.costs) for panel in panels)
    column = min(
        (_WIDTH - sum(map(_margin, line)) - _GAP) / sum(len(panel.columns) for panel in line)
        for line in lines
    )
    width = min(column - _SLIT, 0.93 * column)  # of a cell
    highest = max(*(panel.costs.max() for panel in panels), _NOISE)
    canvas.label(_WIDTH / 2, _SLIT, title, bold=True)
    for place, line in enumerate(lines):
        left, top = 0.0, 3 * _LINE + _GAP + place * height
        for panel in line:
            left += _margin(panel)
            _label(canvas, panel, (left, top), (column, row))
            for (r, c), cost in np.ndenumerate(panel.costs):
                x, y = left + c * column, top + r * row
                for chance, colour in zip(panel.chances[r, c], actions.values(), strict=True):
                    canvas.fill(x, y, chance * width, row - _SLIT, colour)
                    x += chance * width
                if cost > max(highest / 100, _NOISE):
                    size = min(column, row, 0.2) * (0.35 + 0.65 * math.sqrt(cost / highest))
                    canvas.corner(left + c * column + width, y, size - _SLIT, LOSS)
            left += column * len(panel.columns)
    _legend(canvas, actions)
    return render((_WIDTH, _HEIGHT), [canvas], [], dpi=_DPI)


def _margin(panel: Panel) -> float:
    return _GAP + _LETTER * max(map(len, panel.rows), default=0)


def _label(
    canvas: Canvas, panel: Panel, corner: tuple[float, float], cell: tuple[float, float]
) -> None:
    """Where the labels would overlap, only every second or third is written."""
    (left, top), (column, row) = corner, cell
    canvas.label(left + column * len(panel.columns) / 2, top - 2 * _LINE, panel.title)
    room = _LETTER * (1.5 * len(panel.columns[-1]) - 0.3)
    for at, name in [*enumerate(panel.columns)][:: -math.ceil(room / column)]:
        canvas.label(left + (at + 0.5) * column, top - _LINE, name)
    for at, name in [*enumerate(panel.rows)][:: -math.ceil(0.8 * _LINE / row)]:
        canvas.label(
            left - _LETTER * len(name) / 2 - _SLIT, top + (at + 0.5) * row - _LINE / 2, name
        )


def _legend(canvas: Canvas, actions: Mapping[str, Colour]) -> None:
    x, y = _GAP, _HEIGHT - _LINE - _SLIT
    for name, colour in (*actions.items(), ("loss", None)):
        if colour:
            canvas.fill(x, y + _SLIT, _LINE - 2 * _SLIT, _LINE - 2 * _SLIT, colour)
        else:
            canvas.corner(x + _LINE - 2 * _SLIT, y + _SLIT, _LINE - 2 * _SLIT, LOSS)
        canvas.label(x + _LINE + _LETTER * len(name) / 2, y, name)
        x += _LINE + _LETTER * len(name) + 2 * _GAP
