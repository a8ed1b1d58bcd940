"""Finds the lists and grids of index plays on a sheet, and reads their titles and headings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from vecgame.games.blackjack.charts.layout import UPCARDS
from vecgame.games.blackjack.charts.reader import conditions, labels, notes
from vecgame.games.blackjack.charts.reader.plays import play
from vecgame.games.blackjack.charts.reader.reports import Example, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line
from vecgame.games.blackjack.charts.reader.tables import INSURES, VERSUS, Table, roles_named

UNKNOWN = "?"
_KINDS = {"hard": "hard", "rest": "hard", "soft": "soft", "pair": "pair"}
_FILLERS = labels.TITLE_WORDS | {"if", "insurance", "high", "take", "strike", "critical", "point"}
_PLAYS = {"doubling": "D", "splitting": "P", "standing": "S", "hitting": "H"}


class Heading(NamedTuple):
    """What a title or a column's heading, such as "Soft totals: double at or above", says."""

    kind: str = ""
    play: str = ""  # or UNKNOWN
    sign: str = ""
    is_known: bool = True  # whether every word is understood


def heading(text: str) -> Heading:
    text = re.sub(r"(?i)\bfab\w* ?(?:4|four)\b", " " if "18" in text else " surrender ", text)
    signs, rest = conditions.signs_and_rest(notes.without_rules(text))
    words = [word for word in labels.words(rest) if word not in _FILLERS]
    plays = {word: code for word in words if (code := _PLAYS.get(word) or play(word) or "")}
    codes, kinds = {*plays.values()}, {_KINDS[word] for word in words if word in _KINDS}
    is_odd = re.search(r"(?i)!=|≠|index\s*[<>≥≤]=?\s*\w", text)  # "index <= TC" has the count last
    is_known = {*words} <= {*plays, *_KINDS} and len(signs) < 2 and not is_odd
    code = min(codes) if is_known and len(codes) == 1 else UNKNOWN if codes else ""
    kind = min(kinds) if len(kinds) == 1 else "pair" if code == "P" else ""
    return Heading(kind, code, min(signs, default="") if is_known else "", is_known)


def is_grid(header: Line) -> bool:
    """Whether a line has upcards in their order, after a corner such as "Stand at" or none."""
    corner, *names = header.filled or [""]
    if labels.is_name(corner):
        names = header.filled if not header.cell(0) else []
    elif not heading(corner).is_known or INSURES.match(corner) or not roles_named(corner):
        return False
    cards = [card for name in names for card in labels.columns(name) or [UNKNOWN]]
    may_be_hands = "11" in names and len(names) < 5
    return bool(cards) and cards == [card for card in UPCARDS if card in cards] and not may_be_hands


def _has_index(line: Line) -> bool:
    return any(map(conditions.is_condition, line.filled))


def _is_header(line: Line) -> bool:
    """Whether a line heads a grid that has a corner, or has only words and some that head lists."""
    named = [x for x in line.filled if roles_named(x) and notes.without_rules(x).strip()]
    if _has_index(line) or len(named) < 2:
        return is_grid(line) and not labels.is_name(line.filled[0])
    return not line.is_comment and sum(len(cell.split()) <= 5 for cell in named) > 1


def _part(line: Line, start: int, stop: int | None = None) -> Line:
    return replace(line, cells=[""] * start + line.cells[start:stop], taken=set())


def _second_table(line: Line) -> int:
    """Where a header starts again, as that of a table to the right; or 0."""
    first = roles_named(line.filled[0])[:1]
    for at in (at for at, cell in enumerate(line.cells) if roles_named(cell)[:1] == first != []):
        if _is_header(_part(line, 0, at)) and _is_header(_part(line, at)):
            return at
    return 0


def stacked(lines: list[Line]) -> list[Line]:
    """The lines, with each table that stands beside another moved below it, titles and all."""
    lines, at = lines.copy(), 0
    while at < len(lines):
        if cut := _second_table(lines[at]):
            start, stop = at, at + 1
            while start and not _has_index(lines[start - 1]):
                start -= 1
            for below, line in enumerate(lines[at + 1 :], at + 1):
                if _is_header(line) or _second_table(line):
                    break
                stop = below + 1 if _has_index(line) else stop
            parts = [_part(line, *s) for s in ((0, cut), (cut,)) for line in lines[start:stop]]
            lines[start:stop] = [line for line in parts if line.filled]
        at += 1
    return lines


def sections(lines: list[Line]) -> Iterator[tuple[Line, list[Line]]]:
    """Each header with the lines below it. The first header is empty."""
    header, below = Line("", []), list[Line]()
    for line in lines:
        # A line of a list whose hand is left empty may look like the top of a grid.
        follows_title = not (_has_index(below[-1]) if below else header.cells)
        if _is_header(line) or (follows_title and len(line.filled) > 1 and is_grid(line)):
            yield header, below
            header, below = line, []
        else:
            below.append(line)
    yield header, below


def table_of(header: Line, lines: list[Line]) -> Table | None:
    """The columns below a header, or None if no line there has an index."""
    if not (lines := [line for line in lines if _has_index(line) and not line.is_comment]):
        return None
    if not header.cells:
        start = min(line.cells.index(line.filled[0]) for line in lines)
        has_versus = any(VERSUS.search(line.cell(start)) for line in lines)
        names = ["hand", "when", "play"] if has_versus else ["hand", "upcard", "when", "play"]
        return Table(Line(lines[0].place, [""] * start + names), lines)
    table = Table(header, lines)
    if is_grid(header):
        cards = [at for at, cell in enumerate(header.cells) if labels.columns(cell)]
        table.at.clear()
        table.at.update(hand=[cards[0] - 1], when=cards)
        return table
    table.find_by_cells("direction")
    for role in ("hand", "when", "upcard", "play", "direction", "otherwise", "switch"):
        titles = [header.cell(at) for at in table.at[role]]
        if not titles and role in ("hand", "when"):
            raise refusal(f"{header.place}: no heading names the column {role}", Example.INDEX)
        # Columns may share a role if they are told apart, as "Stand at" is from "Double at".
        said = {heading(t).play if role == "when" else heading(t).sign[:1] for t in titles} - {""}
        if len(titles) > max(len(said), 1):
            cause = f"both {titles[0][:40]!r} and {titles[1][:40]!r} may be the column {role}"
            raise refusal(f"{header.place}: {cause}; keep one", Example.INDEX)
    table.allow_only("when", "direction", "otherwise", "switch")
    return table
