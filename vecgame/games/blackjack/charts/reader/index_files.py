"""Reads index plays: the lines of each table, under the titles above them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from pathlib import Path

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.index_plays import INSURANCE, NAMED_SETS, TAKE, IndexPlay
from vecgame.games.blackjack.charts.layout import CODES, HARD, ROWS, UPCARDS
from vecgame.games.blackjack.charts.reader import conditions, index_tables, labels, legends, notes
from vecgame.games.blackjack.charts.reader.index_tables import UNKNOWN, Heading, heading, is_grid
from vecgame.games.blackjack.charts.reader.plays import NO, is_blank, play
from vecgame.games.blackjack.charts.reader.reports import Example, announce, errors_naming, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, read_sheets
from vecgame.games.blackjack.charts.reader.tables import INSURES, TRUE, VERSUS, Table

_DERIVED = ["hand", "upcard", "when", "play", "gain"]  # the header that task=indices writes
_ARROW = re.compile(r"\s*(?:[-=\u2013\u2014]*>+|[\u2192\u21d2\u2794-\u27be\u27f6\u00bb]|\bto\b)\s*")
_REMARK = re.compile(r"(?i)\s*(?:[(;]|\W(?=else\b|otherwise\b))")
_PUBLISHED = {each.cell: each for each in NAMED_SETS["i18"]}


def read_index_plays(path: Path, is_true_count: bool) -> tuple[IndexPlay, ...]:
    """The plays of a file, in its order. docs/counting.md describes the forms that it may take."""
    with errors_naming("the index plays", path):
        lines = []
        for sheet in read_sheets(path):
            if sheet.lines and (name := sheet.source.removesuffix(", ")):
                lines.append(Line(f"sheet {name}", [name]))  # as a title
            lines += index_tables.stacked(sheet.lines)
        _check_count(lines, is_true_count)
        found, places = _plays(lines)
        notes.check(lines, dict.fromkeys(places, True))
        if not found:
            raise refusal("it is empty of plays", Example.INDEX)
        _check_repeats(found)
    announce(path, len(found))
    return tuple(replace(each, typed=each.typed and f"{path}: {each.typed}") for each in found)


def _check_count(lines: list[Line], is_true_count: bool) -> None:
    """Refuse indices for a running count where a true count is kept, and the other way round."""
    kept, other = ("true", "running") if is_true_count else ("running", "true")
    for line in lines:
        words = " ".join(labels.words(" ".join(line.filled)))
        if {*re.findall(r"\b(?=[rt]c\b|running|true count)(.)", words)} == {other[0]}:
            cause = f"it is for a {other} count, but counter.system keeps a {kept} count"
            raise VecgameError(f"{line.place}: {cause}")


def _check_repeats(plays: list[IndexPlay]) -> None:
    """Refuse a line that a later one leaves no count to act at, as in a list for two games."""
    latest: dict[object, IndexPlay] = {}
    for new in (each for each in plays if each.typed):
        key = new.cell, new.below, new.play[0] == "R"  # a surrender goes with any other play
        old, latest[key] = latest.get(key, new), new
        if old != new and (old.play == new.play or new.holds(old.index - old.below)):
            cause = f"{new} contradicts {old.play} at {old.when} on {old.typed}"
            raise VecgameError(f"{new.typed}: {cause}; keep one, or put the rarer play last")


def _plays(lines: list[Line]) -> tuple[list[IndexPlay], list[str]]:
    """The plays, and the places of their lines.

    A title holds up to the next one. A new header, a comment or a hand that is spelled out may
    also end it, so after those a line is refused if its meaning depends on that.
    """
    found, places = list[IndexPlay](), list[str]()
    title, is_used, stray = Heading(), False, None
    for header, below in index_tables.sections(lines):
        table = index_tables.table_of(header, below)
        if is_used and header.cells:
            title = title._replace(play=title.play and UNKNOWN, is_known=False)
        for line in below:
            if table and table.is_play(line, 1 if is_grid(header) else 2):
                if stray:
                    raise notes.unread(", ".join(stray.filled), stray.place)
                try:
                    found += _line_plays(table, line, title)
                except VecgameError as error:
                    raise refusal(f"{line.place}: {error}", Example.INDEX) from None
                if labels.two_cards(VERSUS.split(table.cell(line, "hand"))[0].lower()):
                    title = title._replace(is_known=False)
                line.taken |= {*table.at["note"]}
                header.taken |= {at for each in table.at.values() for at in each}
                places.append(line.place)
                is_used = True
            elif legend := legends.definitions(line.filled):
                if any((play(code) or UNKNOWN)[0] != meant[0] for code, meant in legend.items()):
                    raise notes.unread(", ".join(line.filled), line.place)
                line.taken |= line.unused.keys()
            elif (new := heading(", ".join(line.filled))).is_known:
                old = Heading() if is_used else title
                title = Heading(new.kind or old.kind, new.play or old.play, new.sign or old.sign)
                line.taken |= line.unused.keys() if new.sign else set()
                is_used = False
            else:
                stray = stray or (line if places and not line.is_comment else None)
                is_sure = len(line.filled[0].split()) <= 5 if new.kind else not is_used
                unsure = new.play or (title.play and UNKNOWN if is_used else title.play)
                title = Heading(new.kind or title.kind, unsure, title.sign, is_sure)
    return found, places


def _line_plays(table: Table, line: Line, title: Heading) -> Iterator[IndexPlay]:
    """One play for each cell of the chart that a line covers."""
    header, has_grid, corner = table.header, is_grid(table.header), table.cell(table.header, "hand")
    hand, dealer = table.cell(line, "hand"), table.cell(line, "upcard")
    if has_grid and labels.two_cards(f"{hand},{line.cell(table.at['when'][0])}".lower()):
        raise VecgameError("a hand with a comma in it needs quotes")
    if not dealer:
        hand, dealer = [*VERSUS.split(hand, maxsplit=1), ""][:2]
    hand, kind = table.take(line, hand)
    if table.at["switch"] and (answer := table.cell(line, "switch").lower()) not in TRUE:
        if is_blank(answer):
            raise VecgameError(f"the column {table.cell(header, 'switch')!r} needs a yes or a no")
        return
    for when_at, play_at in product(table.at["when"], table.at["play"] or [-1]):
        when, text = line.cell(when_at), line.cell(play_at)
        if is_blank(when) and (has_grid or len(table.at["when"]) > 1):
            continue
        above = corner if has_grid else f"{header.cell(play_at)} {header.cell(when_at)}"
        said = _said(above + " surrender" * ("surrender" in (kind, labels.heading(corner))), title)
        if INSURES.match(hand) or INSURES.match(text):
            cells, code, remarks = _insurance(dealer, text), TAKE, list[str]()
        else:
            default = said.play or title.play or (UNKNOWN if table.at["play"] else "")
            code, remarks = _play_and_remarks(text or default)
            upcard = header.cell(when_at) if has_grid else dealer
            cells = _cells(hand, upcard, code, kind or heading(corner).kind or said.kind, title)
        if said.play[:1] not in ("", code[:1]):
            raise VecgameError(f"{code} does not go with the heading {above.strip()!r}")
        if code == "R" and not (text or said.play) and cells[0][1] in UPCARDS[:5]:
            raise VecgameError("the play is missing, and the title's surrender may be only a rule")
        sign = said.sign or (title.sign if title.play in ("", code[:1]) else "")
        when, *more = [when] if conditions.is_condition(when) else _REMARK.split(when)
        when = (conditions.sign(direction := table.cell(line, "direction")) or direction) + when
        remarks += [*more, *map(line.cell, table.at["note"])]
        remarks += [f"else {line.cell(at)}" for at in table.at["otherwise"]]
        typed = "" if header.cells == _DERIVED and conditions.sign(when) else line.place
        for cell in cells:
            yield reduce(_with_remark, remarks, _play_at(cell, code, when, sign, typed))


def _said(above: str, title: Heading) -> Heading:
    """What the headings above an index and its play say, which must agree with the title."""
    said = heading(above)
    clashes = (len({*both} - {"", UNKNOWN}) > 1 for both in zip(said, title[:2], strict=False))
    if not said.is_known or (title.is_known and any(clashes)):
        raise VecgameError(f"cannot tell what the heading {above.strip()!r} says of this play")
    return said


def _code(text: str) -> str:
    if (code := play(text)) not in (*CODES, "D", "R"):
        cause = f"{text[:40]!r} is not a play such as S, H, Dh, P or Rh"
        raise VecgameError(cause if text.strip(UNKNOWN) else "the play is missing")
    return str(code)


def _play_and_remarks(text: str) -> tuple[str, list[str]]:
    """The play in a cell such as "Hit -> Stand (shoe games)", and what else the cell says."""
    # Only a double or a surrender falls back on what follows "else".
    first, *remarks = [text] if (play(text) or UNKNOWN)[0] in "DR" else _REMARK.split(text)
    *before, after = _ARROW.split(first, maxsplit=1)
    return text and _code(after), [*(f"else {each}" for each in before), *remarks]


def _play_at(cell: tuple[str, str], code: str, when: str, above: str, typed: str) -> IndexPlay:
    """`above` is the sign in a heading. Only the Illustrious 18 are known without a `code`."""
    sign = conditions.sign(when) or above
    if not code:
        if not (known := _PUBLISHED.get(cell)) or (sign[:1] == "<" and not known.below):
            raise VecgameError("the play is missing, as it may be only for the Illustrious 18")
        code = "S" if known.below and sign[:1] == ">" else known.play
    index, is_below = conditions.parse(when, sign or ("<" if code == "H" else ">="))
    signed_by = "cell" if conditions.sign(when) else above and "heading"
    return IndexPlay(*cell, index, code, is_below, typed=typed, signed_by=signed_by)


def _with_remark(read: IndexPlay, remark: str) -> IndexPlay:
    """Add what a remark such as "else hit" or "below 0: hit" says. It may also repeat the play."""
    words = re.split(r"[\s:,]+", remark.strip(" ()."))
    codes = [word for word in words if play(word) and not conditions.is_condition(word)]
    rest = " ".join(word for word in words if word not in codes)
    if words[0].lower() in ("else", "otherwise"):
        text = " ".join(words[1:])
        is_implied = is_blank(text) or play(text) == NO or read.play == TAKE
        return read if is_implied else replace(read, otherwise=_code(text))
    if len(codes) == 1 and conditions.is_condition(rest):
        index, is_below = conditions.parse(rest, conditions.sign(rest) or ">=")
        if index == read.index and (is_below == read.below) == (_code(codes[0])[0] == read.play[0]):
            other = read.otherwise if is_below == read.below else _code(codes[0])
            return replace(read, otherwise=other, signed_by=read.signed_by or "cell")
    if notes.rules_in(remark) or not notes.is_harmless(remark.strip(" ()"), {read.play}):
        raise VecgameError(f"the remark {remark.strip(')')[:40]!r} may change the play; delete it")
    return read


def _insurance(upcard: str, text: str) -> list[tuple[str, str]]:
    if not re.fullmatch(r"(?i)(take|buy|y|yes|i|-|)\s*(ins(ur\w+)?)?", _ARROW.split(text)[-1]):
        raise VecgameError(f"the play for insurance is take, not {text[:40]!r}")
    if labels.columns(upcard) not in ((), ("A",)):
        raise VecgameError(f"insurance is offered under an ace, not under {upcard}")
    return [(INSURANCE, "A")]


def _cells(hand: str, upcard: str, code: str, kind: str, title: Heading) -> list[tuple[str, str]]:
    """The cells that a play is for. A bare number that splits is a pair, by card or by total."""
    splits, name, number = "p" in code.lower(), hand, int(hand) if hand.isdecimal() else 0
    if not kind and not title.is_known and title.kind in ("soft", "pair") and 0 < number < 22:
        is_hard = number < 13 if title.kind == "soft" else number > 11 or code[:1] == "D"
        if not (is_hard or splits):
            raise VecgameError(f"{hand} may be a hard or a {title.kind} hand here; say which")
    else:
        kind = kind or title.kind
    if splits and kind in ("", "pair") and re.fullmatch(r"[2-9]|1[012468]|20", hand):
        name = f"pair {number // 2 if number > 11 else hand}"
    if not (rows := [row for row in labels.rows(name, kind) if row in ROWS]):
        among = f" among {kind} hands" * (kind in ("soft", "pair"))
        raise VecgameError(f"{hand[:40]!r} is not a hand{among}; write hard 16, soft 18 or pair 10")
    if splits and not rows[0].startswith("pair"):
        raise VecgameError(f"{rows[0]} cannot be split; write a pair as in pair 10 or T,T")
    if code[:1] == "D" and rows[0] in HARD and number > 12 and kind != "hard":
        raise VecgameError(f"a {hand} that doubles may be soft; write soft {hand} or hard {hand}")
    if not (upcards := [card for card in labels.columns(upcard) if card in UPCARDS]):
        cause = f"{upcard[:40]!r} is not a dealer's upcard"
        raise VecgameError(cause if upcard else "the dealer's upcard is missing")
    return [*product(rows, upcards)]
