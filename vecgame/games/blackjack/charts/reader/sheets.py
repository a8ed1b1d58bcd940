"""Opens a file as sheets of lines, within limits on its size."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path

import charset_normalizer

from vecgame.checks import VecgameError, first_line
from vecgame.games.blackjack.charts.reader import formats, labels
from vecgame.games.blackjack.charts.reader.formats import MOST_COLUMNS
from vecgame.games.blackjack.charts.reader.plays import play

_MOST_BYTES, _MOST_LINES, _LONGEST_CELL = 1 << 18, 5000, 2000
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "utf_16_le", "utf_16_be"]
_NO_CONTENT = re.compile(r"[-:=`+ ]*|sep=.?")  # Markdown's rules and fences, and Excel's hint


@dataclass
class Line:
    """A line that is not empty."""

    place: str
    cells: list[str]
    is_comment: bool = False
    taken: set[int] = field(default_factory=set)  # the positions that have been understood

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]

    @property
    def unused(self) -> dict[int, str]:
        """The cells that have not been understood, by position."""
        return {at: cell for at, cell in enumerate(self.cells) if cell and at not in self.taken}

    def cell(self, at: int) -> str:
        return self.cells[at] if 0 <= at < len(self.cells) else ""

    def join(self, start: int, stop: int, glue: str = ",") -> None:
        """Join the pieces of a name such as A,7 that was split at the delimiter."""
        self.cells[start:stop] = [glue.join(self.cells[start:stop])]


@dataclass
class Sheet:
    """A table as a spreadsheet would show it."""

    lines: list[Line]
    source: str  # such as "soft.csv, " where there are several, to put before a message
    heading: str  # the kind of hand that the name of such a source tells, or ""
    glue: str  # what to put between cells when they are joined again


def read_sheets(path: Path, name: str = "", spaces: bool = False) -> list[Sheet]:
    """The sheets of a file. One of several files has a `name`. `spaces` may separate cells."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise VecgameError(f"{name or 'the file'} may take at most {_MOST_BYTES >> 10} KiB")
    if path.suffix.lower() == ".xlsx":
        try:
            found = formats.workbook(data)
            if len(found) == 1:  # its title is often that of the whole chart
                return [replace(_sheet(found[0][1], ""), heading=labels.heading(found[0][0]))]
            return [_sheet(rows, title) for title, rows in found]
        except VecgameError:
            raise
        except Exception as error:  # of any kind, from the libraries for zip and XML
            raise VecgameError(f"this is not an .xlsx workbook ({first_line(error)})") from None
    # A table of codes is in no language, so the first encoding that fits is the likeliest.
    fitting = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS)
    text = min(fitting, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if text is None or data.startswith(b"PK\x03\x04"):
        raise VecgameError(f"{name or 'this'} does not look like text; save it as CSV or .xlsx")
    if path.suffix.lower() == ".json":
        return [_sheet(formats.from_json(_plain(str(text))), name)]
    return [_delimited(_plain(str(text)), name, spaces)]


def _plain(text: str) -> str:
    """Without invisible characters, and with the usual form of each space and digit."""
    return re.sub("[\ufeff\u200b\x1a]", "", unicodedata.normalize("NFKC", text))


def _delimited(text: str, name: str, spaces: bool) -> Sheet:
    """The text, split at the delimiter that gives the most hands and plays."""

    def words(delimiter: str) -> int:
        cells = (cell.strip() for _, row in formats.delimited(text, delimiter) for cell in row)
        return sum(bool(play(cell)) or labels.is_name(cell) for cell in cells)

    delimiter = max(",;\t|", key=words)
    # A space also separates the words within a cell, so it has to give far more.
    if spaces and words(" ") > 2 * words(delimiter) + 4:
        return _sheet(formats.delimited(text.replace("\t", " "), " "), name, " ")
    rows = formats.delimited(text, delimiter)
    return _sheet(formats.without_markup(rows) if delimiter == "|" else rows, name)


def _sheet(rows: formats.Rows, name: str, glue: str = ",") -> Sheet:
    sheet = Sheet([], name and f"{name}, ", labels.heading_in_name(name), glue)
    for count, (place, row) in enumerate(rows):
        is_long = any(row[MOST_COLUMNS:]) or any(len(cell) > _LONGEST_CELL for cell in row)
        if count >= _MOST_LINES or is_long:
            limit = f"{_MOST_LINES} lines and {MOST_COLUMNS} columns of {_LONGEST_CELL} characters"
            raise VecgameError(f"{sheet.source}{place}: at most {limit} are read")
        cells = [" ".join(_plain(cell).split()) for cell in row[:MOST_COLUMNS]]
        if not all(map(_NO_CONTENT.fullmatch, cells)):
            numbers_the_rows = cells[0] == "#" and glue != " " and any(cells[1:])
            is_comment = cells[0].startswith("#") and not numbers_the_rows
            sheet.lines.append(Line(sheet.source + place, cells, is_comment))
    return sheet
