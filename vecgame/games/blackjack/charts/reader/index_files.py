"""Reads index plays, which are a table with a line for each play."""

import re
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.index_plays import INSURANCE, TAKE, IndexPlay, joined
from vecgame.games.blackjack.charts.layout import CODES, ROWS, UPCARDS
from vecgame.games.blackjack.charts.reader import conditions, labels, records
from vecgame.games.blackjack.charts.reader.plays import play
from vecgame.games.blackjack.charts.reader.reports import Example, announce, errors_naming, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, Sheet, read_sheets

# No letter may touch the v, except the A or T of a card, as in TTv6 and 11vA.
_VERSUS = re.compile(r"\s*(?<![b-su-z])(?:vs?\.?|versus|against)(?![b-su-z])\s*", re.I)
_INSURANCE = re.compile(r"(?:take |buy )?ins(?:urance|ure|\b)", re.I)
_ELSE = re.compile(r"\W+(?:else|otherwise)\b.*", re.I)
_PLAYS = (*CODES, "D", "R")

# The words in the heading of each column, and what its cells hold.
_COLUMNS: dict[str, tuple[str, Callable[[str], object]]] = {
    "hand": (
        "hand|player|situation|holding|total|pair|play",
        lambda text: labels.is_name(_VERSUS.split(text)[0]) or _INSURANCE.match(text),
    ),
    "play": ("deviation|action|decision|move|do|play", lambda text: _code(text) in _PLAYS),
    "when": ("when|index|count|tc|rc|condition|threshold", conditions.is_condition),
    "upcard": ("upcard|up|dealer|vs?", labels.columns),
}
_USUAL_ORDER = "hand", "upcard", "when", "play"
_CHARTS_PLAY = "basic|normal|usual|default|otherwise"  # in a heading
_NOT_NEEDED = "rank|order|gain"


def read_index_plays(path: Path, is_true_count: bool) -> tuple[IndexPlay, ...]:
    """The plays of a file, in its order. docs/counting.md describes the forms that it may take."""
    assumed: list[str] = []
    with errors_naming("the index plays", path):
        sheets = read_sheets(path)
        found = [each for sheet in sheets for each in _plays_of(sheet, assumed)]
        if not found:
            first = next((f"{line.place} is no play, and " for s in sheets for line in s.lines), "")
            raise refusal(f"{first}it is empty of plays", Example.INDEX)
    if is_true_count and any(re.match(r"(?i)rc|running", each.typed) for each in found):
        assumed.append("a running count is read as a true count")
    added = joined(found)
    announce(path, len(found), sheets, [*assumed, *added.values()])
    return *found, *added


def _plays_of(sheet: Sheet, assumed: list[str]) -> Iterator[IndexPlay]:
    """A heading such as "Soft totals" holds until another title follows its plays."""
    starts = [at for at, line in enumerate(sheet.lines) if _is_header(line)]
    heading, has_plays = sheet.heading, False
    for start, stop in zip([-1, *starts], [*starts, None], strict=True):
        lines = sheet.lines[start + 1 : stop]
        table = _Table(sheet.lines[start] if start >= 0 else None, lines)
        for line in lines:
            if line.taken:
                try:
                    yield from table.plays(line, table.heading or heading, assumed)
                except VecgameError as error:
                    raise refusal(f"{line.place}: {error}", Example.INDEX) from None
                has_plays = True
            elif kind := labels.heading(" ".join(line.filled)):
                heading, has_plays = kind, False
            elif has_plays and heading != sheet.heading and len(line.filled) == 1:
                assumed.append(f"the {heading} hands are taken to end at {line.place}")
                heading = sheet.heading


def _has_word(text: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in labels.words(text.partition("(")[0]))


def _is_header(line: Line) -> bool:
    short = [cell for cell in line.filled if len(cell.partition("(")[0].split()) <= 5]
    hands, whens = ({c for c in short if _has_word(c, _COLUMNS[n][0])} for n in ("hand", "when"))
    has_values = line.is_comment or _has_index(line)
    return bool(hands and whens) and len(hands | whens) > 1 and not has_values


def _has_index(line: Line) -> bool:
    return any(map(conditions.is_condition, line.filled))


def _code(text: str) -> str | None:
    """Only a double or a surrender falls back on what follows "else"."""
    first = play(_ELSE.sub("", text))
    return first if first in ("S", "H", "P") else play(text)


class _Table:
    """Finds the columns of the lines below one header, and marks the lines that are plays."""

    def __init__(self, header: Line | None, lines: list[Line]) -> None:
        lines = [line for line in lines if len(line.filled) > 1 and not line.is_comment]
        self._header, self._at = header or Line("", []), dict[str, int]()
        if header:
            for name in _COLUMNS:
                self._find_column(name, lines)
        elif lines:
            start = min(line.cells.index(line.filled[0]) for line in lines)
            has_versus = any(_VERSUS.search(line.cell(start)) for line in lines if _has_index(line))
            names = [name for name in _USUAL_ORDER if not (has_versus and name == "upcard")]
            self._at = {name: at for at, name in enumerate(names, start)}
        lines = [*filter(self._take, lines)]
        self.heading = labels.heading(self._header.cell(self._at.get("hand", -1)))
        hands = (_VERSUS.split(line.cell(self._at.get("hand", -1)))[0] for line in lines)
        self._lists_fives = any(labels.rows(hand, "hard") == ("pair 5",) for hand in hands)
        self._find_other_columns(lines)

    def _find_column(self, name: str, lines: list[Line]) -> None:
        """Of the columns whose headings fit, take the one with the most cells that do."""
        words, fits = _COLUMNS[name]
        scores = {}
        for at, title in enumerate(self._header.cells):
            is_dealers = name == "hand" and labels.words(title)[:1] == ["dealer"]
            if at in self._at.values() or is_dealers or _has_word(title, _CHARTS_PLAY):
                continue
            is_named, count = _has_word(title, words), sum(bool(fits(x.cell(at))) for x in lines)
            if is_named or (name == "play" and count):
                is_upwards = conditions.sign_in(title) not in conditions.BELOW
                scores[at] = is_named, count, _has_word(title, "deviation"), is_upwards
        if scores:
            self._at[name] = max(scores, key=scores.__getitem__)

    def _take(self, line: Line) -> bool:
        """Mark a line that has two parts of a play. A bad third part is then an error."""

        def fitting(line: Line) -> int:
            return sum(bool(_COLUMNS[name][1](line.cell(at))) for name, at in self._at.items())

        # The delimiter may have cut a name such as 10,10 in two.
        whole, at = Line(line.place, line.cells.copy()), self._at.get("hand", 0)
        whole.join(at, at + 2)
        is_long = len(line.filled) > max(len(self._header.cells), len(self._at))
        is_better = fitting(whole) + is_long > fitting(line)
        if is_better and labels.two_cards(_VERSUS.split(whole.cell(at).lower())[0]):
            line.cells = whole.cells
        if fitting(line) > 1 or _INSURANCE.match(line.cell(at)):
            line.taken |= {*self._at.values()}
        return bool(line.taken)

    def _find_other_columns(self, lines: list[Line]) -> None:
        """Those of the kind and the direction, and those that a chart or the order makes clear."""
        header, others, known = self._header, [], set[int]()
        for at in sorted({at for line in lines for at in line.unused}):
            title, values = header.cell(at), [*filter(None, (line.cell(at) for line in lines))]
            is_other_side = conditions.sign_in(title) in conditions.BELOW and any(map(play, values))
            if all(map(conditions.sign, values)):
                self._at["direction"] = at
            elif title == "#" or is_other_side or _has_word(title, f"{_CHARTS_PLAY}|{_NOT_NEEDED}"):
                known.add(at)
            elif _has_word(title, "kind|type") or not all(play(x) in _PLAYS for x in values):
                others.append(at)
        self._kinds = records.kind_columns(header, lines, others)
        for line in lines:
            line.taken |= {*known, *self._at.values()}
            header.taken = {*range(len(header.cells))} - line.unused.keys() | {*self._kinds}

    def plays(self, line: Line, heading: str, assumed: list[str]) -> list[IndexPlay]:
        """One play for each cell of the chart that a line covers."""
        hand, upcard, when, text, direction = (
            line.cell(self._at.get(name, -1)) for name in (*_USUAL_ORDER, "direction")
        )
        if not upcard:
            hand, upcard = [*_VERSUS.split(hand, maxsplit=1), ""][:2]
        hand, kind = records.take_hand(line, hand, self._kinds, heading)
        if _INSURANCE.match(hand) or _INSURANCE.match(text):
            cells, code = _insurance(upcard, text), TAKE
        else:
            code = _code(text or "R" * (kind == "surrender")) or ""
            if code not in _PLAYS:
                cause = f"{text[:40]!r} is not a play such as S, H, Dh, P or Rh"
                raise VecgameError(cause if text else "the play is missing")
            if len(code) == 1 and _ELSE.search(text):
                assumed.append("what follows 'else' is taken to be the chart's own play")
            rows = _rows(hand, kind, code, assumed)
            if "hard 10" in rows and not (re.search("[a-z]", hand.lower()) or self._lists_fives):
                assumed.append("a bare 10 is taken to include 5,5; hard 10 would leave it out")
                rows.append("pair 5")
            if not (upcards := [card for card in labels.columns(upcard) if card in UPCARDS]):
                cause = f"{upcard[:40]!r} is not a dealer's upcard"
                raise VecgameError(cause if upcard else "the dealer's upcard is missing")
            cells = [*product(rows, upcards)]
        titles = (self._header.cell(self._at.get(name, -1)) for name in ("when", "play"))
        signs = [sign for sign in map(conditions.sign_in, titles) if sign in conditions.BELOW]
        typed = conditions.with_sign(when, conditions.sign(direction) or next(iter(signs), ""))
        index, is_below = conditions.parse(typed, code, assumed)
        return [IndexPlay(*cell, index, code, is_below, typed=typed) for cell in cells]


def _insurance(upcard: str, text: str) -> list[tuple[str, str]]:
    if not re.fullmatch(r"(?:take|buy|y|yes|i|)\s*(?:ins(?:ur\w+)?)?", text.lower()):
        raise VecgameError(f"the play for insurance is take, not {text[:40]!r}")
    if labels.columns(upcard) not in ((), ("A",)):
        raise VecgameError(f"insurance is offered under an ace, not under {upcard}")
    return [(INSURANCE, "A")]


def _rows(hand: str, kind: str, code: str, assumed: list[str]) -> list[str]:
    """The rows that a play is for. A bare number that splits is a pair, by card or by total."""
    splits, name = "p" in code.lower(), hand
    if splits and kind in ("", "pair") and re.fullmatch(r"[2-9]|1[012468]|20", hand):
        name = f"pair {int(hand) // 2 if int(hand) > 11 else hand}"
    rows = [row for row in labels.rows(name, kind) if row in ROWS]
    if not rows:
        among = f" among {kind} hands" * (kind in ("soft", "pair"))
        raise VecgameError(f"{hand[:40]!r} is not a hand{among}; write hard 16, soft 18 or pair 10")
    if splits and not rows[0].startswith("pair"):
        raise VecgameError(f"{rows[0]} cannot be split; write a pair as in pair 10 or T,T")
    if name != hand and name != f"{kind} {hand}":
        assumed.append(f"a {hand} that splits is taken as {name}")
    return rows
