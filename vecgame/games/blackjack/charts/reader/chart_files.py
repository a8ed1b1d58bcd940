"""Takes a chart file, or a folder of them, through the stages of reading.

1. `blocks` finds the grids on a sheet, or `listings` reads a sheet with one line for each cell.
   `surrenders` reads surrenders that are written as text, and `legends` the chart's own codes.
2. `hands` works out which rows of the chart each label stands for.
3. `codes` works out which play each cell stands for.
4. `completion` assembles the chart, and fills in the rows that may be left out.
5. `notes` refuses the file if any text that is left could change a play.
"""

import re
from pathlib import Path

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.layout import ROWS, Cells
from vecgame.games.blackjack.charts.reader import (
    blocks,
    codes,
    completion,
    hands,
    labels,
    legends,
    listings,
    notes,
    surrenders,
)
from vecgame.games.blackjack.charts.reader.entries import Block
from vecgame.games.blackjack.charts.reader.formats import MOST_SHEETS
from vecgame.games.blackjack.charts.reader.plays import are_a_row, play
from vecgame.games.blackjack.charts.reader.reports import Example, announce, errors_naming, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, Sheet, read_sheets

_SUFFIXES = (".csv", ".tsv", ".txt")
_SIGNS_OF_A_RUN = ("checkpoint.safetensors", "config.yaml")
_MAXIM = re.compile(r"(always|never) (split|stand|hit|double)(?: on)? (.+)")
_GOES_WITHOUT_SAYING = re.compile(
    r"(?:never|don.t|do not|no) (?:take )?insur\w+(?: or even money)?|insur\w+\W+(?:never|no).{0,5}"
    r"|(?:pair 5|5\W?5),(?:play|same|treat)\w* as (?:a |hard )?(?:10|ten)"
    r"|y/n\W+split (?:only )?if\W+(?:das|double after split)\b\D*"
)


def is_chart_folder(path: Path) -> bool:
    """Whether `path` is a folder that has chart files and is not a run's."""
    try:
        is_run = any((path / name).exists() for name in _SIGNS_OF_A_RUN)
        return not is_run and bool(_chart_files(path))
    except (OSError, ValueError):
        return False


def read_chart(path: Path) -> Cells:
    """The cells of the chart in a file or a folder."""
    with errors_naming("the chart", path):
        sheets = _folder(path) if path.is_dir() else read_sheets(path, spaces=True)
        parsed = codes.parse([*map(hands.assign_rows, _blocks(sheets))])
        cells = completion.complete(parsed)
        is_optional = {entry.place: True for _, entry in parsed.surrenders.values()}
        is_optional |= {entry.place: False for _, entry in parsed.plays.values()}
        lines = [line for sheet in sheets for line in sheet.lines if not _follows(cells, line)]
        notes.check(lines, is_optional)
    announce(path, sum(map(len, parsed)))
    return cells


def _follows(cells: Cells, line: Line) -> bool:
    """Whether a line is a maxim, such as "Never split 5s or 10s", that the chart follows."""
    text = ",".join(line.filled).lower().strip("-*. !")
    if not (found := _MAXIM.fullmatch(text)):
        return bool(_GOES_WITHOUT_SAYING.fullmatch(text))
    named = [labels.rows(name, "hard") for name in re.split(r" (?:and|or|&) (?=[^mhlu])", found[3])]
    rows = [cells[ROWS.index(row)] for each in named for row in each if row in ROWS]
    made = {str(play(found[2])) in code.upper() for row in rows for code in row}
    return all(named) and made == {found[1] == "always"}


def _chart_files(folder: Path) -> list[Path]:
    named = (file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES)
    return sorted(file for file in named if file.is_file() and file.name[0] not in ".~")


def _folder(path: Path) -> list[Sheet]:
    found, kinds = _chart_files(path), f"files that end in {', '.join(_SUFFIXES)}"
    if not 0 < len(found) <= MOST_SHEETS:
        raise VecgameError(f"a chart's folder has 1 to {MOST_SHEETS} {kinds}, not {len(found)}")
    for other in sorted(set(path.iterdir()) - set(found)):
        if other.name[0] not in ".~" and labels.heading_in_name(other.stem):
            raise VecgameError(f"{other.name} may be part of the chart, but only {kinds} are read")
    return [sheet for file in found for sheet in read_sheets(file, file.name, spaces=True)]


def _blocks(sheets: list[Sheet]) -> list[Block]:
    """The blocks of all sheets, with the codes of their legends written out."""
    parts, written_out = list[Block](), list[Block]()
    for sheet in sheets:
        sheet.lines = [line for line in sheet.lines if not _is_skipped(line)]
        if blocks.has_header(sheet):
            written_out.append(surrenders.take(sheet))
        parts += blocks.find(sheet) or listings.find(sheet)
    with_legend = legends.apply(sheets, parts)
    for line in (line for sheet in sheets for line in sheet.lines):
        if not parts or are_a_row(line.unused.values()):
            cause = "found no header that names the dealer's cards, above plays with their hands"
            raise refusal(f"{line.place}: {cause}", f"{Example.HARD} below {Example.HEADER}")
    if not parts:
        raise refusal("it is empty", Example.HEADER)
    return [*with_legend, *filter(None, written_out)]


def _is_skipped(line: Line) -> bool:
    """A comment is skipped, unless it has a heading, rules, a legend or NumPy's header."""
    is_header = sum(map(labels.is_name, line.cells)) >= 10
    is_heading = labels.heading(text := " ".join(line.filled)) or notes.rules_in(text)
    return line.is_comment and not (is_header or is_heading or legends.definitions(line.filled))
