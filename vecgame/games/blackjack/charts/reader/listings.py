"""Reads a chart that gives each cell a line: a hand, a dealer's card and a play, in any order."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from vecgame.games.blackjack.charts.reader import labels, legends, records
from vecgame.games.blackjack.charts.reader.entries import Block, Entry
from vecgame.games.blackjack.charts.reader.plays import play
from vecgame.games.blackjack.charts.reader.reports import Example, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, Sheet


class _Fields(NamedTuple):
    """Where each part stands on a line."""

    hand: int
    dealer: int
    play: int
    kinds: dict[int, str]
    surrenders: list[int]  # the fields that say whether to surrender instead


def find(sheet: Sheet) -> list[Block]:
    """The cells of a sheet that has no grid."""
    lines = [line for line in sheet.lines if _has_name_and_play(line)]
    if not lines or sum(map(bool, map(play, lines[0].cells))) > 4:
        return []
    above = reversed(sheet.lines[: sheet.lines.index(lines[0])])
    header = next(filter(_is_header, above), Line(lines[0].place, []))
    width = _width(header, lines)
    fields = _fields(header, [line for line in lines if len(line.cells) == width] or lines)
    block, heading = [], sheet.heading
    for line in sheet.lines:
        two_cells = ",".join(line.cells[fields.hand : fields.hand + 2])
        if len(line.cells) > width and labels.two_cards(two_cells.lower()):
            line.join(fields.hand, fields.hand + 2)
        if line.cells == header.cells:
            line.taken |= {*fields[:3], *fields.kinds, *fields.surrenders}
        elif len(line.filled) == 1:
            heading = labels.heading(line.filled[0]) or heading
        elif _is_entry(line, fields) and not legends.definitions(line.filled):
            block += _entries(line, fields, heading)
    return [block]


def _has_name_and_play(line: Line) -> bool:
    has_both = any(map(labels.is_name, line.cells)) and any(map(play, line.cells))
    return has_both and not legends.definitions(line.filled)


def _is_header(line: Line) -> bool:
    return len(line.filled) > 2 and not any(map(labels.is_name, line.cells[1:]))


def _width(header: Line, lines: list[Line]) -> int:
    """The number of fields on a line whose hand, unlike A,7, was not split at a comma."""
    widths = Counter(len(line.cells) for line in lines)
    usual = widths.most_common(1)[0][0]
    if len(header.cells) in widths:
        return len(header.cells)
    return usual - 1 if widths[usual - 1] >= 10 else usual


def _fields(header: Line, lines: list[Line]) -> _Fields:
    """Identify the fields by their values, and by the header where the values are ambiguous."""
    values = [[line.cell(at) for line in lines] for at in range(len(lines[0].cells))]

    def fitting(test: Callable[[str], object], *used: int) -> list[int]:
        shares = (sum(map(bool, map(test, each))) / len(lines) for each in values)
        return [at for at, share in enumerate(shares) if share > 0.8 and at not in used]

    def choose(what: str, among: list[int], words: str) -> int:
        told = [at for at in among if re.search(words, header.cell(at).lower())]
        if len(told or among) != 1:
            cause = f"{lines[0].place}: cannot tell which field is the {what}"
            raise refusal(cause, Example.LISTED)
        return (told or among)[0]

    kinds = records.kind_columns(header, lines, [*range(len(values))])
    flags = [at for at, asked in kinds.items() if asked]
    surrenders = [at for at in fitting(records.is_flag) if play(header.cell(at)) == "R"]
    plays = fitting(play, *flags, *surrenders)
    plays = [at for at in plays if not all(map(records.named_kind, values[at]))] or plays
    played = choose("play", plays, "play$|action|move|decision")
    kinds.pop(played, None)
    cards = fitting(labels.columns, *flags)
    cards = [at for at in cards if labels.are_all_columns(values[at])] or cards
    mine = [at for at in cards if re.search("player|hand|pair|my|mine", header.cell(at).lower())]
    dealer = choose("dealer's card", sorted({*cards} - {*mine}) or cards, "deal|up|bank|house|vs")
    hands = fitting(labels.is_name, dealer, *flags)
    hands = [at for at in hands if len(set(values[at])) > 1] or hands
    hand = choose("hand", hands, "player|hand|total|sum|my|mine|pair")
    return _Fields(hand, dealer, played, kinds, surrenders)


def _is_entry(line: Line, fields: _Fields) -> bool:
    """Whether a line has two of hand, dealer's card and play. If so, a bad third is an error."""
    hand, dealer, text = map(line.cell, fields[:3])
    return sum(map(bool, (labels.is_name(hand), labels.columns(dealer), play(text)))) > 1


def _entries(line: Line, fields: _Fields, heading: str) -> Block:
    hand, dealer, text = map(line.cell, fields[:3])
    if not labels.columns(dealer):
        raise refusal(f"{line.place}: {dealer[:40]!r} is not a dealer's card", Example.LISTED)
    line.taken |= {*fields[:3], *fields.surrenders}
    hand, heading = records.take_hand(line, hand, fields.kinds, heading)
    if any(map(play, line.unused.values())):
        cause = f"{line.place}: there is more than one play; write both as in Dh"
        raise refusal(cause, Example.LISTED)
    plays = [(heading, hand, text)]
    for answer in map(line.cell, fields.surrenders):
        if answer.lower() not in records.FALSE:
            name = " ".join(labels.kind_and_rest(hand, heading))
            plays.append(("surrender", name, "R" if answer.lower() in records.TRUE else answer))
    return [
        Entry(line.place, heading, hand, column, text, dealer)
        for heading, hand, text in plays
        for column in labels.columns(dealer)
    ]
