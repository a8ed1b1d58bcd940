"""Works out each cell's code. A blank, a Y or a bare D may depend on the rest of the chart."""

from collections import Counter
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from vecgame.games.blackjack.charts.layout import CODES, HARD, PAIRS, SOFT
from vecgame.games.blackjack.charts.reader.entries import Block, Entry
from vecgame.games.blackjack.charts.reader.plays import NO, YES, is_blank, play, splits_if_doubling
from vecgame.games.blackjack.charts.reader.reports import Example, refusal

CodesByCell: TypeAlias = dict[tuple[str, str], tuple[str, Entry]]
"""The code of each row and column, and the entry that gave it."""

_SURRENDERS = ("R", "Rh", "Rs", "Rp")
_ORDINARY = ("H", "S", "P")
_FALLS_BACK_TO_STAND = {"D": SOFT[SOFT.index("soft 18") :], "R": HARD[HARD.index("hard 17") :]}


class ParsedChart(NamedTuple):
    """The cells that a file gives, before the rest of the chart is filled in."""

    plays: CodesByCell  # one of `CODES`, or for a pair `NO` or `IF_DOUBLING`
    surrenders: CodesByCell  # from a block of its own: a surrender, `NO`, or "" for a blank


def parse(blocks: list[Block]) -> ParsedChart:
    """The codes of all entries, which must not contradict each other."""
    parsed = ParsedChart({}, {})
    spelled = {play(entry.text) for block in blocks for entry in block}
    texts = {entry.text.upper(): entry for block in blocks for entry in block}
    if {"D", "DD"} <= texts.keys() and "H" not in spelled:
        cause = "D beside DD may mean to draw or to double, and no legend says which"
        raise refusal(f"{texts['D'].place}: {cause}", "D = hit")
    key = attrgetter("heading")
    parts = [[*part] for block in blocks for _, part in groupby(sorted(block, key=key), key)]
    times = Counter(row for part in parts for row in {row for e in part for row in e.rows})
    for part in parts:
        amends = _is_about_surrender(part, all(times[row] > 1 for e in part for row in e.rows))
        marks_splits = _has_only_splits(part)
        for entry in part:
            for row in entry.rows:
                if amends and play(entry.text) not in _ORDINARY:
                    _record(parsed.surrenders, row, _surrender(entry), entry)
                elif marks_splits and row in PAIRS and is_blank(entry.text):
                    _record(parsed.plays, row, NO, entry)
                else:
                    _record(parsed.plays, row, _with_fallback(_code(entry), row, spelled), entry)
    _check_meanings(parsed.plays)
    return parsed


def _check_meanings(plays: CodesByCell) -> None:
    """Refuse columns 1 to 10 that stand for 2 to A, and an S that may stand for a split."""
    codes = {cell: code for cell, (code, _) in plays.items()}
    if codes.get(("hard 13", "A")) == "S" != codes.get(("hard 13", "10")):
        entry, cause = plays["hard 13", "A"][1], "column 1 is played like a 2 and not like an ace"
        if entry.dealer == "1":
            raise refusal(f"{entry.place}: {cause}; name each column's card", Example.HEADER)
    always_split = {code for (row, _), code in codes.items() if row in ("pair A", "pair 8")}
    if always_split == {"S"} and codes.get(("hard 16", "9"), "S") != "S":
        place = next(entry.place for (row, _), (_, entry) in plays.items() if row in PAIRS)
        raise refusal(f"{place}: S on a pair may mean to stand or to split", Example.PAIR)


def _is_about_surrender(part: Block, repeats_rows: bool) -> bool:
    """Whether a part says where to surrender hands whose plays are given elsewhere."""
    codes = {play(entry.text) for entry in part}
    if part[0].heading == "surrender":
        return repeats_rows or not codes & {*_ORDINARY}
    others = codes - {*_SURRENDERS}
    return others != codes and bool(others) and others <= {NO, None}


def _surrender(entry: Entry) -> str:
    code = "R" if entry.text.lower() in ("x", "\u2713") else play(entry.text)
    if is_blank(entry.text):
        return ""
    if code not in (*_SURRENDERS, YES, NO):
        cause = f"{entry.text[:40]!r} does not say whether to surrender; write R, Y, N or nothing"
        raise refusal(f"{entry.where}: {cause}", "hard 16,N,N,N,N,N,N,N,Y,Y,Y")
    return "R" if code == YES else code


def _has_only_splits(part: Block) -> bool:
    """Whether the pairs have nothing but splits and blanks, so that a blank means no."""
    written = {play(e.text) for e in part if e.rows[0] in PAIRS and not is_blank(e.text)}
    return bool(written) and all(code in ("P", YES) or splits_if_doubling(code) for code in written)


def _code(entry: Entry) -> str:
    if (code := play(entry.text)) is None:
        raise refusal(
            f"{entry.where}: {_why_unreadable(entry.text)}; write one of {', '.join(CODES)}"
        )
    if entry.rows[0] not in PAIRS and code[0] in (YES, NO):
        cause = "answers whether to split or surrender, but this is no pair, nor below Surrender"
        raise refusal(f"{entry.where}: {entry.text} {cause}")
    if entry.rows[0] not in PAIRS and "P" in code.upper():
        raise refusal(f"{entry.where}: {code} splits, but only a pair can", Example.PAIR)
    return "P" if code == YES else code


def _why_unreadable(text: str) -> str:
    if is_blank(text):
        return "the cell is missing"
    if text.lstrip("-").replace(".", "").isdigit():
        return f"the play is the number {text[:40]}, and no legend says what the numbers mean"
    return f"unknown cell {text[:40]!r}, which no legend explains"


def _with_fallback(code: str, row: str, spelled: set[str | None]) -> str:
    """Complete a bare D or R with the play to make where it is not allowed."""
    if code not in _FALLS_BACK_TO_STAND:
        return code
    if (code, row) == ("R", "pair 8"):
        return "Rp"
    stands = row in _FALLS_BACK_TO_STAND[code] and f"{code}s" not in spelled
    return f"{code}s" if stands else f"{code}h"


def _record(found: CodesByCell, row: str, code: str, entry: Entry) -> None:
    earlier, first = found.setdefault((row, entry.column), (code, entry))
    if code != earlier:
        advice = "give each hand once, and say whether it is hard, soft or a pair"
        if entry.column == "10" and entry.dealer != first.dealer:
            advice = "ten, jack, queen and king are one column, so they must agree"
        raise refusal(
            f"{entry.place}, row {row}, column {entry.column}: {code or 'a blank'} contradicts "
            f"{earlier or 'a blank'} on {first.place}; {advice}"
        )
