"""Reads index plays, which are tables with a line for each play."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.index_plays import INSURANCE, TAKE, IndexPlay, joined
from vecgame.games.blackjack.charts.layout import HARD, ROWS, UPCARDS
from vecgame.games.blackjack.charts.reader import conditions, labels, records
from vecgame.games.blackjack.charts.reader.index_columns import (
    ELSE,
    INSURES,
    VERSUS,
    Table,
    code_of,
    is_header,
)
from vecgame.games.blackjack.charts.reader.reports import Example, announce, errors_naming, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, Sheet, read_sheets

_NEVER_DOUBLED = HARD[HARD.index("hard 13") :]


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
    """A title such as "Soft totals" holds up to the next title, or the end of its table.

    A line that starts with # is such a next title only if the present one `is_marked` so too.
    """
    starts = [at for at, line in enumerate(sheet.lines) if is_header(line)]
    title, has_plays, is_marked = sheet.heading, False, False
    for start, stop in zip([-1, *starts], [*starts, None], strict=True):
        lines = sheet.lines[start + 1 : stop]
        table = Table(sheet.lines[start] if start >= 0 else Line("", []), lines, assumed)
        own = labels.heading(table.cell(table.header, "hand"))
        if has_plays:
            title, has_plays = sheet.heading, False
        for line in lines:
            if line.taken:
                hand = VERSUS.split(table.cell(line, "hand"))[0]
                if title in ("soft", "pair") and labels.two_cards(hand.lower()):
                    title = sheet.heading  # where hands are spelled out, a number is a hard total
                try:
                    yield from _line_plays(table, line, own or title, assumed)
                except VecgameError as error:
                    raise refusal(f"{line.place}: {error}", Example.INDEX) from None
                has_plays = True
            elif kind := _titled_kind(" ".join(line.filled)):
                title, has_plays, is_marked = kind, False, line.is_comment
                line.taken |= line.unused.keys()
            elif is_marked if line.is_comment else has_plays and len(line.filled) <= 2:
                title = sheet.heading
    if sheet.source and any(line.taken for line in sheet.lines):
        assumed.append(f"{sheet.source}like every sheet with plays, is read as part of one list")


def _titled_kind(text: str) -> str:
    """What a short title such as "Soft doubles" is about. "Soft 17" is a rule."""
    words = " ".join(labels.words(text)).replace("soft 17", "").split()
    kinds = {"hard", "soft", "pair"} & {*words}
    if {"fab", "surrender"} <= {*words}:  # any other title may mention surrender as a rule
        return "surrender"
    return labels.heading(text) or (kinds.pop() if len(kinds) == 1 and len(words) <= 5 else "")


def _line_plays(table: Table, line: Line, title: str, assumed: list[str]) -> list[IndexPlay]:
    """One play for each cell of the chart that a line covers."""
    hand, upcard, when, text, direction = (
        table.cell(line, name) for name in ("hand", "upcard", "when", "play", "direction")
    )
    if not upcard:
        hand, upcard = [*VERSUS.split(hand, maxsplit=1), ""][:2]
    hand, kind = records.take_hand(line, hand, table.kinds, title)
    if INSURES.match(hand) or INSURES.match(text):
        cells, code = _insurance(upcard, text), TAKE
    elif code := code_of(text or "R" * (kind == "surrender")):
        if len(code) == 1 and ELSE.search(text):
            assumed.append("what follows 'else' is taken to be the chart's own play")
        rows = _rows(hand, kind, code, assumed)
        if kind == title and labels.rows(hand, kind) != labels.rows(hand, ""):
            assumed.append(f"bare numbers below a title about {kind} hands are taken as such hands")
        if "hard 10" in rows and not (re.search("[a-z]", hand.lower()) or table.lists_fives):
            assumed.append("a bare 10 is taken to include 5,5; hard 10 would leave it out")
            rows.append("pair 5")
        if not (upcards := [card for card in labels.columns(upcard) if card in UPCARDS]):
            cause = f"{upcard[:40]!r} is not a dealer's upcard"
            raise VecgameError(cause if upcard else "the dealer's upcard is missing")
        cells = [*product(rows, upcards)]
    else:
        cause = f"{text[:40]!r} is not a play such as S, H, Dh, P or Rh"
        raise VecgameError(cause if text else "the play is missing")
    signs = (conditions.sign_in(table.cell(table.header, name)) for name in ("when", "play"))
    in_heading = next((sign for sign in signs if sign in conditions.BELOW), "")
    typed = conditions.with_sign(when, conditions.sign(direction) or in_heading)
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
    if code[0] == "D" and rows[0] in _NEVER_DOUBLED and hand.isdecimal():
        assumed.append(f"{hand} is doubled as {rows[0]}; if it is soft, write soft {hand}")
    return rows
