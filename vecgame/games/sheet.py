"""Draws the cells of a strategy picture. Hundreds of Matplotlib's own artists would be slow."""

from functools import cache
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.path import Path

Colour: TypeAlias = str | tuple[float, float, float]

INK, LOSS, _LINE = "#222222", "#b3121b", "#b5b5b5"


class Sheet:
    """Gathers boxes and one-line labels, and then draws them all at once."""

    def __init__(self, row: float, font_size: float) -> None:
        self._row, self._font_size = row, font_size
        self._shapes: list[tuple[list[tuple[float, float]], Colour, Colour, float]] = []
        self._labels: list[tuple[Path, tuple[float, float], Colour]] = []

    def box(
        self, x: float, y: float, width: float, fill: Colour, frame: Colour | None = None
    ) -> None:
        """A cell that is one row high."""
        corners = [(x, y), (x + width, y), (x + width, y + self._row), (x, y + self._row)]
        self._shapes.append((corners, fill, *((frame, 1.5) if frame else (_LINE, 0.5))))

    def corner(self, right: float, y: float, size: float, fill: Colour) -> None:
        """A triangle in a box's top right corner."""
        corners = [(right - size, y), (right, y), (right, y + size)]
        self._shapes.append((corners, fill, fill, 0.6))

    def label(self, x: float, y: float, text: str, ink: Colour = INK, bold: bool = False) -> None:
        """Write `text` centred on `x`, in the row whose top is `y`."""
        self._labels.append((_outline(text, self._font_size, bold), (x, y + 0.72 * self._row), ink))

    def put_on(self, axes: "Axes") -> None:
        """Draw everything, on axes whose units are inches."""
        from matplotlib.collections import PathCollection, PolyCollection

        corners, fills, edges, widths = zip(*sorted(self._shapes, key=lambda s: s[3]), strict=True)
        shapes = PolyCollection(corners, fc=fills, ec=edges, lw=widths)
        axes.add_collection(shapes, autolim=False)
        paths, places, inks = zip(*self._labels, strict=True)
        labels = PathCollection(paths, offsets=places, offset_transform=axes.transData)
        labels.set(fc=inks, lw=0, transform=axes.figure.dpi_scale_trans, snap=False)
        axes.add_collection(labels, autolim=False)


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
