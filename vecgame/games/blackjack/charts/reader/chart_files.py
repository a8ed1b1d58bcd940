"""Takes a chart file, or a folder of them, through the stages of reading.

1. `blocks` finds the grids on a sheet, or `listings` reads a sheet with one line for each cell.
   `surrenders` reads surrenders that are written as text, and `legends` the chart's own codes.
2. `hands` works out which rows of the chart each label stands for.
3. `codes` works out which play each cell stands for.
4. `completion` assembles the chart, and fills in the rows that may be left out.
"""

import re
from pathlib import Path

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.layout import Cells
from vecgame.games.blackjack.charts.reader import (
    blocks,
    codes,
    completion,
    hands,
    labels,
    legends,
    listings,
    surrenders,
)
from vecgame.games.blackjack.charts.reader.entries import Block
from vecgame.games.blackjack.charts.reader.formats import MOST_SHEETS
from vecgame.games.blackjack.charts.reader.plays import are_a_row
from vecgame.games.blackjack.charts.reader.reports import Example, announce, errors_naming, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, Sheet, read_sheets

_SUFFIXES = (".csv", ".tsv", ".txt")
_SIGNS_OF_A_RUN = ("checkpoint.safetensors", "config.yaml")


def is_chart_folder(path: Path) -> bool:
    """Whether `path` is a folder that has chart files and is not a run's."""
    try:
        is_run = any((path / name).exists() for name in _SIGNS_OF_A_RUN)
        return not is_run and bool(_chart_files(path))
    except (OSError, ValueError):
        return False


def read_chart(path: Path) -> tuple[Cells, tuple[str, ...]]:
    """The cells of the chart in a file or a folder, and the assumptions made in reading it."""
    assumed: list[str] = []
    with errors_naming("the chart", path):
        sheets = _folder(path, assumed) if path.is_dir() else read_sheets(path, spaces=True)
        parsed = codes.parse(hands.assign_rows(_blocks(sheets, assumed), assumed), assumed)
        cells = completion.complete(parsed, assumed)
    return cells, announce(path, sum(map(len, parsed)), sheets, assumed)


def _chart_files(folder: Path) -> list[Path]:
    named = (file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES)
    return sorted(file for file in named if file.is_file() and file.name[0] not in ".~")


def _folder(path: Path, assumed: list[str]) -> list[Sheet]:
    found, kinds = _chart_files(path), f"files that end in {', '.join(_SUFFIXES)}"
    if not 0 < len(found) <= MOST_SHEETS:
        raise VecgameError(f"a chart's folder has 1 to {MOST_SHEETS} {kinds}, not {len(found)}")
    for other in sorted(set(path.iterdir()) - set(found)):
        if other.name[0] not in ".~" and labels.heading_in_name(other.stem):
            assumed.append(f"{other.name} is left out: only {kinds} are read from a folder")
    return [sheet for file in found for sheet in read_sheets(file, file.name, spaces=True)]


def _blocks(sheets: list[Sheet], assumed: list[str]) -> list[Block]:
    """The blocks of all sheets, with the codes of their legends written out."""
    for sheet in sheets:
        sheet.lines = [line for line in sheet.lines if not _is_skipped(line)]
    listed = [sheet for sheet in sheets if not blocks.has_header(sheet)]
    written_out = [surrenders.take(sheet) for sheet in sheets if sheet not in listed]
    parts = blocks.find(sheets, assumed)
    for sheet in listed:
        if not (parts and re.search("(?i)deviation|index|indices", sheet.source)):
            parts += listings.find(sheet)
    with_legend = legends.apply(sheets, parts, assumed)
    for sheet in sheets:
        is_required = not parts or (sheet.heading and not any(line.taken for line in sheet.lines))
        strays = [line for line in sheet.lines if are_a_row(line.unused.values())]
        if strays := strays or (sheet.lines if is_required else []):
            cause = "found no header that names the dealer's cards, above plays with their hands"
            raise refusal(f"{strays[0].place}: {cause}", f"{Example.HARD} below {Example.HEADER}")
    if not parts:
        raise refusal("it is empty", Example.HEADER)
    return [*with_legend, *filter(None, written_out)]


def _is_skipped(line: Line) -> bool:
    """A comment is skipped, unless it is a heading, a legend, or a header as NumPy writes it."""
    if not line.is_comment:
        return False
    is_header = sum(map(labels.is_name, line.cells)) >= 10
    is_heading = labels.heading(" ".join(line.filled))
    return not (is_header or is_heading or legends.definitions(line.filled))
