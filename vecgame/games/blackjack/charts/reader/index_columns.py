"""Finds the columns of a table of index plays, by their headings and by what they hold."""

import re
from collections.abc import Callable
from itertools import pairwise

from vecgame.games.blackjack.charts.layout import CODES
from vecgame.games.blackjack.charts.reader import conditions, labels, records
from vecgame.games.blackjack.charts.reader.plays import is_blank, play
from vecgame.games.blackjack.charts.reader.reports import Example, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line

# No letter may touch the v, except the A or T of a card, as in TTv6 and 11vA.
VERSUS = re.compile(r"\s*(?<![b-su-z])(?:vs?\.?|versus|against)(?![b-su-z])\s*", re.I)
INSURES = re.compile(r"(?:take |buy )?ins(?:urance|ure|\b)|take$", re.I)
ELSE = re.compile(r"\W+(?:else|otherwise)\b.*", re.I)


def code_of(text: str) -> str:
    """The play in a cell, or "". Only a double or a surrender falls back on what follows "else"."""
    first = play(ELSE.sub("", text))
    code = first if first in ("S", "H", "P") else play(text) or ""
    return code if code in (*CODES, "D", "R") else ""


# The words in the heading of each column, and what its cells hold.
_COLUMNS: dict[str, tuple[str, Callable[[str], object]]] = {
    "hand": (
        "hand|player|situation|scenario|holding|total|pair|play|card|you",
        lambda text: labels.is_name(VERSUS.split(text)[0]) or INSURES.match(text),
    ),
    "play": ("deviation|action|decision|move|do|play", code_of),
    "when": ("when|index|indice|count|tc|rc|condition|threshold|trigger", conditions.is_condition),
    "upcard": ("upcard|up|dealer|vs?", labels.columns),
}
_CHARTS_PLAY = "basic|base|bs|standard|normal|usual|default|otherwise|else"  # in a heading


def _has_word(text: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in labels.words(text.partition("(")[0]))


def _has_index(line: Line) -> bool:
    return any(map(conditions.is_condition, line.filled))


def is_header(line: Line) -> bool:
    """Whether a line has only words, and some that head a column."""
    short = [cell for cell in line.filled if len(cell.partition("(")[0].split()) <= 5]
    is_named = any(_has_word(cell, words) for cell in short for words, _ in _COLUMNS.values())
    return len(short) > 1 and is_named and not (line.is_comment or _has_index(line))


def _usual_columns(lines: list[Line]) -> dict[str, int]:
    """Where each part of a play stands in a table without a header."""
    start = min(line.cells.index(line.filled[0]) for line in lines)
    has_versus = any(VERSUS.search(line.cell(start)) for line in filter(_has_index, lines))
    names = ["hand", "when", "play"] if has_versus else ["hand", "upcard", "when", "play"]
    return {name: at for at, name in enumerate(names, start)}


class Table:
    """The `lines` that are plays below one header, which may be empty, and where each part is."""

    def __init__(self, header: Line, lines: list[Line], assumed: list[str]) -> None:
        lines = [line for line in lines if len(line.filled) > 1 and not line.is_comment]
        self.header, self._at = header, dict[str, int]()
        if header.cells:
            self._find_columns(lines, assumed)
        elif lines:
            self._at = _usual_columns(lines)
        self.lines = [*filter(self._is_play, lines)]
        self.kinds = self._find_other_columns()
        hands = (VERSUS.split(self.cell(line, "hand"))[0] for line in self.lines)
        self.lists_fives = any(labels.rows(hand, "hard") == ("pair 5",) for hand in hands)
        if self.lines:
            self._fill_merged_cells(assumed)

    def cell(self, line: Line, name: str) -> str:
        return line.cell(self._at.get(name, -1))

    def _find_columns(self, lines: list[Line], assumed: list[str]) -> None:
        for name in _COLUMNS:
            self._find_column(name, lines, assumed)
        missing = [name for name in ("hand", "when") if name not in self._at]
        if missing and any(_has_index(line) and any(map(code_of, line.cells)) for line in lines):
            cause = f"{self.header.place}: no heading names the column {missing[0]}"
            raise refusal(cause, Example.INDEX)

    def _find_column(self, name: str, lines: list[Line], assumed: list[str]) -> None:
        """Of the columns whose headings fit, take the one with the most cells that do."""
        (words, fits), scores = _COLUMNS[name], {}
        for at, title in enumerate(self.header.cells):
            is_dealers = name == "hand" and labels.words(title)[:1] in (["dealer"], ["up"])
            is_used = at in self._at.values() or title in self.header.cells[:at]
            if is_used or is_dealers or _has_word(title, _CHARTS_PLAY):
                continue
            values = [line.cell(at) for line in lines]
            is_named, count = _has_word(title, words), sum(map(bool, map(fits, values)))
            if is_named or (name == "play" and count):
                numbers_rows = values[:2] in (["0", "1"], ["1", "2"])
                is_upwards = conditions.sign_in(title) not in conditions.BELOW
                is_likely = not numbers_rows, _has_word(title, "deviation|index|true|tc")
                # Of two plays, tables give the usual one first.
                scores[at] = is_named, count, is_upwards, is_likely, at if name == "play" else -at
        if scores:
            self._at[name] = best = max(scores, key=scores.__getitem__)
            if sum(score[:3] == scores[best][:3] for score in scores.values()) > 1:
                assumed.append(f"{self.header.cells[best]!r} is taken as the column {name}")

    def _fitting(self, line: Line) -> set[str]:
        return {name for name, at in self._at.items() if _COLUMNS[name][1](line.cell(at))}

    def _is_play(self, line: Line) -> bool:
        """Whether at most one part of a play is missing or bad, which is then an error."""
        # The delimiter may have cut a name such as 10,10 in two.
        whole, at = Line(line.place, line.cells.copy()), self._at.get("hand", 0)
        whole.join(at, at + 2)
        is_long = len(line.filled) > max(len(self.header.cells), len(self._at))
        is_better = len(self._fitting(whole)) + is_long > len(self._fitting(line))
        if is_better and labels.two_cards(VERSUS.split(whole.cell(at).lower())[0]):
            line.cells = whole.cells
        is_insurance = any(INSURES.match(self.cell(line, name)) for name in ("hand", "play"))
        needed = 2 if is_insurance else max(len(self._at) - 1, 2)
        is_about_play = self._at.keys() & {"play", "upcard"} or VERSUS.search(line.cell(at))
        return bool(is_about_play) and "hand" in self._at and len(self._fitting(line)) >= needed

    def _find_other_columns(self) -> dict[int, str]:
        """Find the direction, pass over what is not needed, and return the columns of the kind."""
        header, others, known = self.header, [], set[int]()
        for at in sorted({at for x in self.lines for at in x.unused} - {*self._at.values()}):
            title, values = header.cell(at), [*filter(None, (x.cell(at) for x in self.lines))]
            is_other_side = conditions.sign_in(title) in conditions.BELOW and any(map(play, values))
            is_empty = all(map(is_blank, values)) and not _has_word(title, "direction|side|sign")
            is_extra = title == "#" or _has_word(title, f"{_CHARTS_PLAY}|rank|order|gain")
            if is_empty or is_extra or is_other_side:
                known.add(at)
            elif all(map(conditions.sign, values)):
                self._at["direction"] = at
            elif _has_word(title, "kind|type|category|h|hard") or not all(map(code_of, values)):
                others.append(at)
        kinds = records.kind_columns(header, self.lines, others)
        for line in self.lines:
            line.taken |= {*known, *self._at.values()}
            header.taken = {*range(len(header.cells))} - {*others} - line.unused.keys() | {*kinds}
        return kinds

    def _fill_merged_cells(self, assumed: list[str]) -> None:
        """A merged cell has its text only on top. Kinds count as merged if none is repeated."""
        for at in (self._at["hand"], *(at for at, asked in self.kinds.items() if not asked)):
            given = [*filter(None, (line.cell(at) for line in self.lines))]
            if at in self.kinds and len(set(given)) < len(given):
                continue
            for above, line in pairwise(self.lines):
                if above.cell(at) and line.cells[at : at + 1] == [""]:
                    line.cells[at] = above.cells[at]
                    assumed.append("an empty hand or kind of hand is taken to repeat the one above")
