"""Works out each cell's code. A blank, a Y or a bare D may depend on the rest of the chart."""

from collections import Counter
from dataclasses import replace
from itertools import groupby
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
_BARE = {"D": "a bare D on soft 18 or more", "R": "a bare R on hard 17 or more"}


class ParsedChart(NamedTuple):
    """The cells that a file gives, before the rest of the chart is filled in."""

    plays: CodesByCell  # one of `CODES`, or for a pair `NO` or `IF_DOUBLING`
    surrenders: CodesByCell  # from a block of its own: a surrender, `NO`, or "" for a blank


def parse(blocks: list[Block], assumptions: list[str]) -> ParsedChart:
    """The codes of all entries, which must not contradict each other."""
    parsed = ParsedChart({}, {})
    blocks = _with_s_for_split(blocks, assumptions)
    spelled = {play(entry.text) for block in blocks for entry in block}
    texts = {entry.text.upper(): entry for block in blocks for entry in block}
    if {"D", "DD"} <= texts.keys() and "H" not in spelled:
        cause = "D beside DD may mean to draw or to double, and no legend says which"
        raise refusal(f"{texts['D'].place}: {cause}", "D = hit")
    for part in _parts(blocks):
        if _is_about_surrender(part):
            for entry in part:
                for row in entry.rows:
                    _record(parsed.surrenders, row, _surrender(entry), entry)
            continue
        for entry in _without_blanks(part, assumptions):
            for row in entry.rows:
                code = _with_fallback(_code(entry), row, spelled, assumptions)
                _record(parsed.plays, row, code, entry)
    if any(entry.dealer == "1" for block in blocks for entry in block):
        _check_one_as_ace(parsed.plays, assumptions)
    return parsed


def _with_s_for_split(blocks: list[Block], assumptions: list[str]) -> list[Block]:
    """Read S on a pair as split, if nothing else splits and standing is spelled another way."""
    entries = [e for block in blocks for e in block if e.heading != "surrender"]
    pairs = [entry for entry in entries if entry.rows[0] in PAIRS]
    if any((play(entry.text) or NO)[0] in ("P", YES) for entry in pairs):
        return blocks
    marked = {entry for entry in pairs if entry.text in ("S", "s")}
    others = {play(entry.text) for entry in pairs if entry not in marked}
    on_aces = any("pair A" in entry.rows for entry in marked)
    if not on_aces or not ("S" in others or (others and others <= {NO, None})):
        return blocks
    if len({entry.text for entry in marked}) > 1:
        return blocks
    assumptions.append("S on a pair is taken to mean split, as nothing else in the chart splits")
    return [[replace(e, text="P") if e in marked else e for e in block] for block in blocks]


def _check_one_as_ace(plays: CodesByCell, assumptions: list[str]) -> None:
    """Refuse columns 1 to 10 that stand for 2 to A. An ace is played more like a 10 than a 2."""
    aces = {row: found for (row, column), found in plays.items() if column == "A"}
    unlike_two, unlike_ten = (
        sum(plays.get((row, column), ace)[0] != ace[0] for row, ace in aces.items())
        for column in ("2", "10")
    )
    if 2 * unlike_two < unlike_ten:
        place = next(entry.place for _, entry in aces.values())
        cause = "column 1 is played like a 2 and not like an ace; name the columns by their cards"
        raise refusal(f"{place}: {cause}", Example.HEADER)
    assumptions.append("column 1 is taken as the ace")


def _parts(blocks: list[Block]) -> list[Block]:
    """The blocks cut up by heading. Surrenders that amend other blocks are set apart."""
    parts = []
    for block in blocks:
        by_heading = sorted(block, key=lambda entry: entry.heading)
        parts += [list(part) for _, part in groupby(by_heading, lambda entry: entry.heading)]
    rows = Counter(row for part in parts for row in _rows(part))
    apart = []
    for part in parts:
        if part[0].heading == "surrender" and all(rows[row] > 1 for row in _rows(part)):
            apart.append([entry for entry in part if play(entry.text) in _ORDINARY])
            apart.append([entry for entry in part if play(entry.text) not in _ORDINARY])
        else:
            apart.append(part)
    return [part for part in apart if part]


def _rows(part: Block) -> set[str]:
    return {row for entry in part for row in entry.rows}


def _is_about_surrender(part: Block) -> bool:
    """Whether a part says only where to surrender."""
    codes = {play(entry.text) for entry in part}
    if part[0].heading == "surrender":
        return not codes & {*_ORDINARY}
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


def _without_blanks(part: Block, assumptions: list[str]) -> Block:
    """Read a pair's blank cell as N, if the pairs have nothing but splits and blanks."""
    written = {play(e.text) for e in part if e.rows[0] in PAIRS and not is_blank(e.text)}
    blanks = {entry for entry in part if entry.rows[0] in PAIRS and is_blank(entry.text)}
    if not (blanks and written) or any(
        c not in ("P", YES) and not splits_if_doubling(c) for c in written
    ):
        return part
    assumptions.append("a pair whose cell is blank is taken not to split")
    return [replace(entry, text=NO) if entry in blanks else entry for entry in part]


def _code(entry: Entry) -> str:
    code = play(entry.text)
    if code is None:
        raise refusal(
            f"{entry.where}: {_why_unreadable(entry.text)}; write one of {', '.join(CODES)}"
        )
    if entry.rows[0] not in PAIRS:
        if code[0] in (YES, NO):
            raise refusal(
                f"{entry.where}: {entry.text} answers whether to split or surrender, "
                "but this is no pair, and no heading says Surrender"
            )
        if "P" in code.upper():
            raise refusal(f"{entry.where}: {code} splits, but only a pair can", Example.PAIR)
    return "P" if code == YES else code


def _why_unreadable(text: str) -> str:
    if is_blank(text):
        return "the cell is missing"
    if text.lstrip("-").replace(".", "").isdigit():
        return f"the play is the number {text[:40]}, and no legend says what the numbers mean"
    return f"unknown cell {text[:40]!r}, which no legend explains"


def _with_fallback(code: str, row: str, spelled: set[str | None], assumptions: list[str]) -> str:
    """Complete a bare D or R with the play to make where it is not allowed."""
    if code not in _FALLS_BACK_TO_STAND:
        return code
    if row not in _FALLS_BACK_TO_STAND[code]:
        if (code, row) == ("R", "pair 8"):
            assumptions.append("a bare R on 8,8 hits where it may not surrender; Rp would split")
        return f"{code}h"
    if f"{code}s" in spelled:
        assumptions.append(f"{_BARE[code]} falls back to hitting, as the chart also has {code}s")
        return f"{code}h"
    assumptions.append(f"{_BARE[code]} is taken to fall back to standing")
    return f"{code}s"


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
