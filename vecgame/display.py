"""Formats results for people, at the terminal and in notebooks."""

import base64
import html
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vecgame.checks import naming

if TYPE_CHECKING:  # Matplotlib is slow to import, so annotations take its types from here
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:
    Axes = Figure = object

Z95 = 1.96  # standard errors on each side of a 95% interval, with many samples


def margin95(stderr: float, samples: int) -> float:
    """Half of Student's 95% interval. It is NaN for one sample."""
    from scipy.special import stdtrit  # which is slow to import

    return float(stdtrit(samples - 1, 0.975)) * stderr


def short(number: float) -> str:
    """Format a count with three significant digits, as in `24.1 M`."""
    for size, unit in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:.3g}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Format rows as a table, with the first column left-aligned and the others right-aligned."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows
    )


def new_figure(width: float, height: float, dpi: int | None = None) -> Figure:
    """A figure with this size in inches. Only now is Matplotlib imported."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=dpi, layout="constrained")


def write_figure(figure: Figure, png: Path, kind: str = "png", dpi: int | None = None) -> None:
    """Write a figure as PNG and, if `kind` is pdf or svg, in that format beside it."""
    from matplotlib import rc_context

    with rc_context({"pdf.fonttype": 42}):  # publishers refuse the default, Type 3 fonts
        for each in dict.fromkeys(["png", kind]):
            with naming(path := png.with_suffix(f".{each}")):
                figure.savefig(path, dpi=dpi or "figure")


def as_png(figure: Figure) -> bytes:
    """The figure as the bytes of a PNG file."""
    file = io.BytesIO()
    figure.savefig(file, format="png", pil_kwargs={"compress_level": 1})
    return file.getvalue()


def as_html(text: str, figure: Figure | None) -> str:
    """What a notebook shows: the text as it would be printed, above a figure."""
    page = f"<pre>{html.escape(text)}</pre>"
    if figure is None:
        return page
    return f'{page}<img src="data:image/png;base64,{base64.b64encode(as_png(figure)).decode()}">'
