"""A policy's chart beside basic strategy, with the cost of each difference.

Matplotlib is imported where it is used, so that `import vecgame` stays quick.
"""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from vecgame.games.blackjack.charts.chart import LEGEND, Chart
from vecgame.games.blackjack.charts.layout import ROWS, UNLISTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.path import Path

# Lengths are in inches, from the top left corner.
_ROW, _GAP, _WIDE, _NARROW, _LABELS, _TOP, _MARGIN = 0.22, 0.1, 0.62, 0.32, 0.8, 1.45, 0.25
_ROUNDS = 100_000  # costs are shown for this many rounds
_NOISE = 1e-13  # a smaller cost is a rounding error

_INK, _LOSS, _GAIN = "#222222", "#b3121b", "#0b4fa8"

_LISTED = [at for at, row in enumerate(ROWS) if row not in UNLISTED]
_KINDS = ("hard", "soft", "pair")
_TOPS = {
    at: _TOP + line * _ROW + _KINDS.index(ROWS[at][:4]) * _GAP for line, at in enumerate(_LISTED)
}


class _Sheet:
    """Boxes and short labels, gathered into two artists: hundreds of their own would be slow."""

    def __init__(self) -> None:
        self._boxes: list[tuple[list[tuple[float, float]], str, str | None]] = []
        self._labels: list[tuple[Path, tuple[float, float], str]] = []

    def box(self, x: float, y: float, width: float, fill: str, edge: str | None = None) -> None:
        corners = [(x, y), (x + width, y), (x + width, y + _ROW), (x, y + _ROW)]
        self._boxes.append((corners, fill, edge))

    def label(self, x: float, y: float, text: str, colour: str = _INK, bold: bool = False) -> None:
        """Write `text` centred on `x`, in the row whose top is `y`."""
        self._labels.append((_outline(text, bold), (x, y + 0.7 * _ROW), colour))

    def put_on(self, axes: "Axes") -> None:
        from matplotlib.collections import PathCollection, PolyCollection

        corners, fills, edges = zip(*sorted(self._boxes, key=lambda box: bool(box[2])), strict=True)
        widths = [1.4 if edge else 0.5 for edge in edges]
        colours = [edge or "#b5b5b5" for edge in edges]
        axes.add_collection(PolyCollection(corners, fc=fills, ec=colours, lw=widths))
        paths, places, inks = zip(*self._labels, strict=True)
        labels = PathCollection(paths, offsets=places, offset_transform=axes.transData, fc=inks)
        labels.set(linewidth=0, transform=axes.figure.dpi_scale_trans, snap=False)
        axes.add_collection(labels)


@cache
def _glyph(character: str, bold: bool) -> tuple["Path", float]:
    """The outline of a character and its advance, in inches."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.path import Path
    from matplotlib.textpath import TextPath, text_to_path
    from matplotlib.transforms import Affine2D

    font = FontProperties(family="DejaVu Sans", weight="bold" if bold else "normal", size=8.5)
    advance = text_to_path.get_text_width_height_descent
    width = advance(f"|{character}|", font, False)[0] - advance("||", font, False)[0]
    if character == " ":
        return Path([(0, 0)], [Path.MOVETO]), width / 72
    return TextPath((0, 0), character, prop=font).transformed(Affine2D().scale(1 / 72)), width / 72


@lru_cache(maxsize=1024)
def _outline(text: str, bold: bool) -> "Path":
    from matplotlib.path import Path

    glyphs = [_glyph(character, bold) for character in text]
    x, parts = -sum(width for _, width in glyphs) / 2, []
    for path, width in glyphs:
        parts.append(Path(np.add(path.vertices, (x, 0)), path.codes))
        x += width
    return Path.make_compound_path(*parts)


def draw(
    title: str,
    chart: Chart,
    basic: Chart,
    costs: list[list[float]],
    value: float,
    basic_value: float,
) -> "Figure":
    """The two charts. `costs[row][column]` is what each cell of `chart` loses in a round."""
    from matplotlib.figure import Figure

    count, sheet = len(chart.columns), _Sheet()
    left = _MARGIN + _LABELS
    right = left + count * _WIDE + _LABELS
    width, bottom = right + count * _NARROW + _MARGIN, max(_TOPS.values()) + _ROW
    _grid(sheet, left, _WIDE, chart, basic, costs)
    _grid(sheet, right, _NARROW, basic, basic, [[0.0] * count] * len(costs))
    for place, (letter, (name, fill)) in enumerate(LEGEND.items()):
        sheet.box(left + 1.24 * place, bottom + 0.15, 1.14, fill)
        sheet.label(left + 1.24 * place + 0.57, bottom + 0.15, f"{letter}  {name}")

    height = bottom + 1.05
    figure = Figure((width, height), facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    sheet.put_on(axes)
    note = (
        "Columns are what the dealer shows. A small letter is the play where the first is not "
        f"allowed.\nA framed cell differs from basic strategy, on some hands at least. Its number "
        f"is the bets that it alone loses in {_ROUNDS:,} rounds; a negative one is a gain."
    )
    regret = f"regret {_figures((basic_value - value) * _ROUNDS)} bets in {_ROUNDS:,} rounds"
    for x, y, text, size in (
        (left, 0.25, title if len(title) <= 90 else f"{title[:44]}\u2026{title[-45:]}", 13),
        (left, 0.7, f"Policy: house edge {-value:.4%}, {regret}", 10),
        (right, 0.7, f"Basic strategy: house edge {-basic_value:.4%}", 10),
        (left, bottom + 0.52, note, 8.5),
    ):
        axes.text(x, y, text, size=size, color=_INK, va="top", parse_math=False, usetex=False)
    return figure


def _grid(
    sheet: _Sheet, left: float, width: float, chart: Chart, basic: Chart, costs: list[list[float]]
) -> None:
    for column, name in enumerate(chart.columns):
        for line, word in enumerate(reversed(name.split()), 1):
            sheet.label(left + (column + 0.5) * width, _TOP - line * _ROW, word, bold=line == 1)
    for row, y in _TOPS.items():
        sheet.label(left - 0.35, y, ROWS[row])
        for column, (code, cost) in enumerate(zip(chart.cells[row], costs[row], strict=True)):
            x = left + column * width
            differs = abs(cost) > _NOISE or code != basic.cells[row][column]
            mark = (_GAIN if cost < 0 else _LOSS) if differs else None
            sheet.box(x, y, width, LEGEND[code[0]][1], mark)
            sheet.label(x + (0.2 if mark else 0.5) * width, y, code, bold=bool(mark))
            if mark:
                sheet.label(x + 0.67 * width, y, _figures(cost * _ROUNDS), mark)


def _figures(number: float) -> str:
    """A number in few characters."""
    return f"{number:.{0 if abs(number) >= 9.95 else 1 if abs(number) >= 0.095 else 2}f}"
