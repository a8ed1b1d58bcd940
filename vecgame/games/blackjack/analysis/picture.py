"""Draws a policy's chart beside basic strategy, with the cost of each difference."""

import numpy as np

from vecgame.display import Figure
from vecgame.games import thumbnail
from vecgame.games.blackjack.charts.chart import LEGEND, Chart
from vecgame.games.blackjack.charts.layout import ROWS, UNLISTED
from vecgame.games.canvas import INK, LOSS, Canvas, render
from vecgame.games.thumbnail import Panel

# Lengths are in inches, from the top left corner.
_ROW, _GAP, _WIDE, _NARROW, _LABELS, _TOP, _MARGIN = 0.22, 0.1, 0.62, 0.32, 0.8, 1.45, 0.25
_ROUNDS = 100_000  # costs are shown for this many rounds
_NOISE = 1e-13  # a smaller cost is a rounding error

_GAIN = "#0b4fa8"

_LISTED = [at for at, row in enumerate(ROWS) if row not in UNLISTED]
_KINDS = ("hard", "soft", "pair")
_TOPS = {
    at: _TOP + line * _ROW + _KINDS.index(ROWS[at][:4]) * _GAP for line, at in enumerate(_LISTED)
}


def draw(
    title: str,
    chart: Chart,
    basic: Chart,
    costs: list[list[float]],
    value: float,
    basic_value: float,
    reference: str,
) -> Figure:
    """The two charts. `costs[row][column]` is what each cell of `chart` loses in a round.

    `reference` is the name to print above `basic`.
    """
    count, canvas = len(chart.columns), Canvas(_ROW, 8.5)
    left = _MARGIN + _LABELS
    right = left + count * _WIDE + _LABELS
    width, bottom = right + count * _NARROW + _MARGIN, max(_TOPS.values()) + _ROW
    _grid(canvas, left, _WIDE, chart, basic, costs)
    _grid(canvas, right, _NARROW, basic, basic, [[0.0] * count] * len(costs))
    for place, (letter, (name, fill)) in enumerate(LEGEND.items()):
        canvas.box(left + 1.24 * place, bottom + 0.15, 1.14, fill)
        canvas.label(left + 1.24 * place + 0.57, bottom + 0.15, f"{letter}  {name}")

    note = (
        "Columns are what the dealer shows. A small letter is the play where the first is not "
        f"allowed.\nA framed cell differs from the right chart, on some hands at least. Its number "
        f"is the bets that it alone loses in {_ROUNDS:,} rounds; a negative one is a gain."
    )
    regret = f"regret {_rounded((basic_value - value) * _ROUNDS)} bets in {_ROUNDS:,} rounds"
    texts = (
        (left, 0.25, title if len(title) <= 90 else f"{title[:44]}\u2026{title[-45:]}", 13, INK),
        (left, 0.7, f"Policy: house edge {-value:.4%}, {regret}", 10, INK),
        (right, 0.7, f"{reference}: house edge {-basic_value:.4%}", 10, INK),
        (left, bottom + 0.52, note, 8.5, INK),
    )
    return render((width, bottom + 1.05), [canvas], texts)


def draw_thumbnail(title: str, chart: Chart, costs: list[list[float]]) -> Figure:
    """The policy's chart alone."""
    chances = np.array([[[code[0] == x for x in LEGEND] for code in row] for row in chart.cells])
    columns, panels = ["T" if name == "10" else name.split()[-1] for name in chart.columns], []
    for kind in _KINDS:
        at = [row for row in _LISTED if ROWS[row].startswith(kind)]
        rows = [ROWS[row].split()[1] for row in at]
        panels.append(Panel(kind, rows, columns, chances[at], np.array(costs)[at]))
    return thumbnail.draw(title, [panels], dict(LEGEND.values()) | {"hit": thumbnail.GREY})


def _grid(
    canvas: Canvas, left: float, width: float, chart: Chart, basic: Chart, costs: list[list[float]]
) -> None:
    for column, name in enumerate(chart.columns):
        for line, word in enumerate(reversed(name.split()), 1):
            canvas.label(left + (column + 0.5) * width, _TOP - line * _ROW, word, bold=line == 1)
    for row, y in _TOPS.items():
        canvas.label(left - 0.35, y, ROWS[row])
        for column, (code, cost) in enumerate(zip(chart.cells[row], costs[row], strict=True)):
            x = left + column * width
            differs = abs(cost) > _NOISE or code != basic.cells[row][column]
            mark = (_GAIN if cost < 0 else LOSS) if differs else None
            canvas.box(x, y, width, LEGEND[code[0]][1], mark)
            canvas.label(x + (0.2 if mark else 0.5) * width, y, code, bold=bool(mark))
            if mark:
                canvas.label(x + 0.67 * width, y, _rounded(cost * _ROUNDS), mark)


def _rounded(number: float) -> str:
    """A number with fewer decimals the larger it is, so that it fits in a cell."""
    return f"{number:.{0 if abs(number) >= 9.95 else 1 if abs(number) >= 0.095 else 2}f}"
