"""Assembles a whole chart: it fills in end rows and unsplit pairs, and merges the surrenders."""

from itertools import product
from typing import TypeAlias

from vecgame.games.blackjack.charts.layout import (
    COLUMNS,
    HARD,
    ROWS,
    SOFT,
    TOTALS,
    UNLISTED,
    UPCARDS,
    WITHOUT_DOUBLING,
    Cells,
)
from vecgame.games.blackjack.charts.reader.codes import ParsedChart
from vecgame.games.blackjack.charts.reader.entries import Entry
from vecgame.games.blackjack.charts.reader.plays import IF_DOUBLING, NO
from vecgame.games.blackjack.charts.reader.reports import Example, refusal

_Codes: TypeAlias = dict[tuple[str, str], str]

_DEFAULTS = dict.fromkeys(UNLISTED, "H") | {"hard 21": "S", "soft 21": "S"}
_NEVER_SPLIT = "pair 5", "pair 10"
_IF_DOUBLING = {plain: code for code, plain in WITHOUT_DOUBLING.items()}


def complete(parsed: ParsedChart) -> Cells:
    """A code for every row and column."""
    columns = _columns(parsed)
    codes = {cell: code for cell, (code, _) in parsed.plays.items()}
    _fill_ends(codes, columns)
    for pair in _NEVER_SPLIT:
        if not any((pair, column) in codes for column in columns):
            codes |= {(pair, up): code for (row, up), code in codes.items() if row == TOTALS[pair]}
    _require_all(codes, columns)
    plain = dict(codes)
    for row in ROWS:  # the pairs come last, so their totals are ready
        for column in columns:
            cell = row, column
            if codes[cell] in (NO, IF_DOUBLING):
                total = (plain if cell in parsed.surrenders else codes)[TOTALS[row], column]
                codes[cell] = _unsplit(*parsed.plays[cell], total)
            if cell in parsed.surrenders:
                codes[cell] = _surrendered(*parsed.surrenders[cell], codes[cell])
    return tuple(tuple(codes[row, column] for column in columns) for row in ROWS)


def _columns(parsed: ParsedChart) -> tuple[str, ...]:
    entries = [entry for _, entry in (*parsed.plays.values(), *parsed.surrenders.values())]
    columns = UPCARDS if all(each.column in UPCARDS for each in entries) else COLUMNS["total"]
    for entry in entries:
        if entry.column not in columns:
            cause = f"column {entry.column} does not go with columns for the dealer's total"
            raise refusal(f"{entry.place}: {cause}", Example.HEADER)
    return columns


def _fill_ends(codes: _Codes, columns: tuple[str, ...]) -> None:
    """Fill the missing rows below a lowest row that hits, and above a highest row that stands."""
    given = {row for row, _ in codes}
    filled = dict(_DEFAULTS)
    for rows, code in ((HARD[::-1], "H"), (HARD, "S"), (SOFT, "S")):
        edge = max((at for at, row in enumerate(rows) if row in given), default=None)
        if edge is None or not set(rows[edge + 1 :]) - set(_DEFAULTS):
            continue
        agreeing = ("H",) if code == "H" else ("S", "Rs", "Ds")
        if all(codes.get((rows[edge], column)) in agreeing for column in columns):
            filled |= dict.fromkeys(rows[edge + 1 :], code)
    for row in filled.keys() - given:
        codes |= {(row, column): filled[row] for column in columns}


def _require_all(codes: _Codes, columns: tuple[str, ...]) -> None:
    rows = {row for row, _ in codes}
    named = {column for row, column in codes if row not in _DEFAULTS}
    for row, column in (cell for cell in product(ROWS, columns) if cell not in codes):
        cause = "row" if row not in rows else "cell" if column in named else "column"
        message = f"row {row}, column {column}: the {cause} is missing"
        if not any(each[:4] == row[:4] for each in rows - {*_DEFAULTS, *_NEVER_SPLIT}):
            message += f", like all {row[:4]} rows; if other files have them, give the folder"
        raise refusal(message, Example["HEADER" if cause == "column" else row[:4].upper()])


def _unsplit(code: str, entry: Entry, total: str) -> str:
    """The cell of a pair that says only whether to split, given the cell of its total."""
    if code == NO:
        return total
    if total not in _IF_DOUBLING:
        cause = f"{entry.text} cannot fall back on the {total} of its total; write P or {total}"
        raise refusal(f"{entry.where}: {cause}", Example.PAIR)
    return _IF_DOUBLING[total]


def _surrendered(code: str, entry: Entry, otherwise: str) -> str:
    """Combine a cell of a surrender block with the chart's own cell, `otherwise`."""
    if not code or (code == NO and otherwise[0] != "R"):
        return otherwise
    joined = otherwise if otherwise[0] == "R" else f"R{otherwise.lower()}"
    if joined not in ("Rh", "Rs", "Rp") or code not in ("R", joined):
        cause = f"{entry.text} about surrender does not go with the chart's {otherwise}"
        raise refusal(f"{entry.where}: {cause}", "hard 16,S,S,S,S,S,H,H,Rh,Rh,Rh")
    return joined
