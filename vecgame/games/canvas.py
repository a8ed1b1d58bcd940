"""Draws the strategy pictures of all games. Lengths are in inches, from the top left corner.

A training run draws many pictures, and a Matplotlib artist for each cell would be slow. So all
boxes are one collection, and all labels another. Matplotlib is slow to import, so it is imported
only where it is used.
"""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from vecgame.display import Axes, Figure

if TYPE_CHECKING:
    from matplotlib.path import Path

Rgb: TypeAlias = tuple[float, float, float]
Colour: TypeAlias = str | Rgb

INK, LOSS, _LINE = "#222222", "#b3121b", "#b5b5b5"
_NARROWEST = 0.002


class Canvas:
    """Collects boxes and one-line labels, which are all `row` inches high."""

    def __init__(self, row: float, font_size: float) -> None:
        self._row, self._font_size = row, font_size
        self._shapes: list[tuple[list[tuple[float, float]], Colour, Colour, float]] = []
        self._labels: list[tuple[Path, tuple[float, float], Colour]] = []

    def box(
        self, x: float, y: float, width: float, fill: Colour, frame: Colour | None = None
    ) -> None:
        """A cell that is one row high."""
        corners = _corners(x, y, width, self._row)
        self._shapes.append((corners, fill, *((frame, 1.5) if frame else (_LINE, 0.5))))

    def fill(self, x: float, y: float, width: float, height: float, fill: Colour) -> None:
        """A rectangle without a frame, unless it would be too narrow to see."""
        if width > _NARROWEST:
            self._shapes.append((_corners(x, y, width, height), fill, fill, 0))

    def corner(self, right: float, y: float, size: float, fill: Colour) -> None:
        """A triangle in a box's top right corner."""
        corners = [(right - size, y), (right, y), (right, y + size)]
        self._shapes.append((corners, fill, fill, 0.6))

    def label(
        self, x: float, y: float, text: str, ink: Colour = INK, bold: bool = False, size: float = 0
    ) -> None:
        """Write `text` centred on `x`, in the row whose top is `y`, in the usual or this `size`."""
        outline = _outline(text, size or self._font_size, bold)
        self._labels.append((outline, (x, y + 0.72 * self._row), ink))

    def draw_on(self, axes: Axes) -> None:
        from matplotlib.collections import PathCollection, PolyCollection

        corners, fills, edges, widths = zip(*sorted(self._shapes, key=lambda s: s[3]), strict=True)
        shapes = PolyCollection(corners, fc=fills, ec=edges, lw=widths)
        axes.add_collection(shapes, autolim=False)
        paths, places, inks = zip(*self._labels, strict=True)
        labels = PathCollection(paths, offsets=places, offset_transform=axes.transData)
        labels.set(fc=inks, lw=0, transform=axes.figure.dpi_scale_trans, snap=False)
        axes.add_collection(labels, autolim=False)


def _corners(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def render(
    size: tuple[float, float],
    canvases: Iterable[Canvas],
    texts: Iterable[tuple[float, float, str, float, Colour]],
    dpi: int | None = None,
    linespacing: float | None = None,
) -> Figure:
    """A figure of the canvases and the texts, each of which is (x, y, text, font size, colour)."""
    from matplotlib.figure import Figure

    figure = Figure(size, dpi=dpi, facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    for canvas in canvases:
        canvas.draw_on(axes)
    style: dict[str, Any] = {"va": "top", "linespacing": linespacing}
    for x, y, text, font_size, ink in texts:
        axes.text(x, y, text, size=font_size, color=ink, parse_math=False, usetex=False, **style)
    return figure


@cache
def _glyph(character: str, size: float, bold: bool) -> tuple["Path", float]:
    """The outline of a character and its advance, in inches."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.path import Path
    from matplotlib.textpath import TextPath, text_to_path

    font = FontProperties(family="DejaVu Sans", weight="bold" if bold else "normal", size=size)
    measure = text_to_path.get_text_width_height_descent
    width = measure(f"|{character}|", font, False)[0] - measure("||", font, False)[0]
    if character == " ":
        return Path([(0, 0)], [Path.MOVETO]), width / 72
    outline = TextPath((0, 0), character, prop=font)
    return Path(np.divide(outline.vertices, 72), outline.codes), width / 72


@cache
def _outline(text: str, size: float, bold: bool) -> "Path":
    from matplotlib.path import Path

    glyphs = [_glyph(character, size, bold) for character in text]
    x, parts = -sum(width for _, width in glyphs) / 2, []
    for path, width in glyphs:
        parts.append(Path(np.add(path.vertices, (x, 0)), path.codes))
        x += width
    return Path.make_compound_path(*parts)
