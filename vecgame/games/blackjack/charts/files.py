"""Reads charts as people and spreadsheets save them, and writes them in one plain form."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts import labels
from vecgame.games.blackjack.charts.layout import (
    CODES,
    COLUMNS,
    PAIRS,
    ROWS,
    UNLISTED,
    UPCARDS,
    Cells,
)

_MOST_BYTES = 1 << 18
_MOST_COLUMNS = 100
_DEFAULTS = dict.fromkeys(UNLISTED, "H") | {"hard 21": "S", "soft 21": "S"}


class _Line(NamedTuple):
    number: int
    cells: list[str]


class _Table(NamedTuple):
    """A header, as the dealer's column at each position, and the lines below it."""

    columns: dict[int, str]
    header: _Line
    lines: list[_Line]
    section: str  # the kind of hand that a bare number names at the header


def lines_of(cells: Cells, columns: tuple[str, ...]) -> list[tuple[str, ...]]:
    """A chart's header and rows, leaving out the rows that go without saying."""
    lines = [("hand", *columns)]
    for row, codes in zip(ROWS, cells, strict=True):
        if row not in UNLISTED or set(codes) != {"H"}:
            lines.append((row, *codes))
    return lines


def write(path: Path, cells: Cells, columns: tuple[str, ...]) -> None:
    """Save a chart."""
    lines = lines_of(cells, columns)
    try:
        path.write_text("".join(",".join(line) + "\n" for line in lines), "utf-8", newline="")
    except OSError as error:
        raise VecgameError(f"cannot write the chart {path}: {error.strerror}") from None


def read(path: Path) -> Cells:
    """The cells of the chart in a file."""
    try:
        with path.open("rb") as file:
            return _cells(_tables(_decoded(file.read(_MOST_BYTES + 1))))
    except OSError as error:
        raise VecgameError(f"cannot read the chart {path}: {error.strerror}") from None
    except (VecgameError, csv.Error) as error:
        raise VecgameError(f"{path}: {error}") from None


def _decoded(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise VecgameError("this is a workbook or an archive; save the chart as CSV")
    if len(data) > _MOST_BYTES:
        raise VecgameError(f"a chart may take at most {_MOST_BYTES >> 10} KiB")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif data.count(0) > len(data) // 4:
        little_endian = data[1::2].count(0) > data[::2].count(0)
        text = data.decode("utf-16-le" if little_endian else "utf-16-be", "replace")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    return re.sub("[\ufeff\u200b\x1a]", "", unicodedata.normalize("NFKC", text))


def _tables(text: str) -> list[_Table]:
    """The tables in a file, under the first delimiter that reveals a header."""
    for delimiter in ",;\t| ":
        tables: list[_Table] = []
        section = "hard"
        for number, raw in enumerate(text.splitlines(), 1):
            fields = next(csv.reader([raw], delimiter=delimiter, skipinitialspace=True))
            line = _Line(number, [field.strip() for field in fields[:_MOST_COLUMNS]])
            section = labels.section(line.cells) or section
            if columns := _header(line.cells):
                tables.append(_Table(columns, line, [], section))
            elif tables and any(line.cells):
                tables[-1].lines.append(line)
        if tables:
            return tables
    raise VecgameError(f"found no header such as hand,{','.join(UPCARDS)}")


def _header(cells: list[str]) -> dict[int, str]:
    """The dealer's columns by position, or none if this line is not a header."""
    columns = {at: name for at, cell in enumerate(cells) if (name := labels.column(cell))}
    if len(set(columns.values())) < len(UPCARDS) // 2:
        return {}
    if len(columns) == len(cells):  # no corner cell above the names of the rows
        return {at + 1: name for at, name in columns.items()}
    return columns


def _cells(tables: list[_Table]) -> Cells:
    named = {name for table in tables for name in table.columns.values()}
    columns = UPCARDS if named <= set(UPCARDS) else COLUMNS["total"]
    if stray := sorted(named - set(columns)):
        raise VecgameError(f"column {stray[0]} does not go with columns for the dealer's total")
    found: dict[tuple[str, str], tuple[str, int]] = {}
    for table in tables:
        for number, row, column, code in _entries(table):
            earlier, where = found.setdefault((row, column), (code, number))
            if code != earlier:
                raise VecgameError(
                    f"line {number}, row {row}, column {column}: "
                    f"{code} contradicts {earlier} on line {where}"
                )
    rows = {row for row, _ in found}
    for row in ROWS:
        for column in columns:
            if row not in rows and row in _DEFAULTS:
                found[row, column] = _DEFAULTS[row], 0
            elif (row, column) not in found:
                cause = "column" if column not in named else "cell" if row in rows else "row"
                raise VecgameError(f"row {row}, column {column}: the {cause} is missing")
    return tuple(tuple(found[row, column][0] for column in columns) for row in ROWS)


def _entries(table: _Table) -> Iterator[tuple[int, str, str, str]]:
    """The line number, row, column and code of every cell of a table."""
    label_at, section = _label_position(table), table.section
    for number, cells in table.lines:
        section = labels.section(cells) or section
        cells = _rejoined(cells, label_at, table) + [""] * (_MOST_COLUMNS + 1)
        label, rows = cells[label_at], labels.rows(cells[label_at], section)
        codes = {at: labels.code(cells[at]) for at in table.columns}
        if not rows:
            if sum(map(bool, codes.values())) > len(codes) // 2:
                raise VecgameError(
                    f"line {number}: unknown row {label[:40]!r}; "
                    "write it like hard 16, 5-8, 17+, soft 18, A7, pair 8 or 8,8"
                )
            continue  # a heading, a legend or a note
        name = rows[0] if len(rows) == 1 else label
        beyond = max(*table.columns, len(table.header.cells) - 1) + 1
        if labels.code(cells[beyond]):
            raise VecgameError(f"line {number}, row {name}: there are more cells than columns")
        for at, column in table.columns.items():
            where, code = f"line {number}, row {name}, column {column}", codes[at]
            if not code:
                fault = f"unknown cell {cells[at][:40]!r}" if cells[at] else "the cell is missing"
                raise VecgameError(f"{where}: {fault}; write one of {', '.join(CODES)}")
            if code in ("P", "Rp") and rows[0] not in PAIRS:
                raise VecgameError(f"{where}: {code} splits, but only a pair can")
            for row in rows:
                yield number, row, column, code


def _label_position(table: _Table) -> int:
    """Where the names of the rows stand: in the column that holds the most of them."""

    def names(at: int) -> int:
        lines = (_rejoined(line.cells, at, table) for line in table.lines[: 2 * len(ROWS)])
        return sum(
            bool(labels.rows(cells[at], table.section)) for cells in lines if len(cells) > at
        )

    others = [at for at in range(len(table.header.cells) + 1) if at not in table.columns]
    return max(others, key=names)


def _rejoined(cells: list[str], at: int, table: _Table) -> list[str]:
    """The cells with a name such as A,7 in one piece, where a bare comma has cut it."""
    if at + 1 in table.columns or at + 1 >= len(table.header.cells):
        for end in (at + 3, at + 2):  # A,2-A,5 is in three
            if end <= len(cells) and labels.rows(name := ",".join(cells[at:end]), "hard"):
                return [*cells[:at], name, *cells[end:]]
    return cells
