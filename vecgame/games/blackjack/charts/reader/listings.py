"""Reads a chart that gives each cell a line: a hand, a dealer's card and a play, in any order."""

from statistics import mode

from vecgame.games.blackjack.charts.reader import labels, legends
from vecgame.games.blackjack.charts.reader.entries import Block, Entry
from vecgame.games.blackjack.charts.reader.plays import play
from vecgame.games.blackjack.charts.reader.reports import Example, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, Sheet
from vecgame.games.blackjack.charts.reader.tables import FALSE, TRUE, Table


def find(sheet: Sheet) -> list[Block]:
    """The cells of a sheet that has no grid."""
    lines = [line for line in sheet.lines if any(map(labels.is_name, line.cells))]
    lines = [x for x in lines if any(map(play, x.cells)) and not legends.definitions(x.filled)]
    if not lines or sum(map(bool, map(play, lines[0].cells))) > 4:
        return []
    above = reversed(sheet.lines[: sheet.lines.index(lines[0])])
    headers = (x for x in above if len(x.filled) > 2 and not any(map(labels.is_name, x.cells[1:])))
    header = next(headers, Line(lines[0].place, []))
    width = len(header.cells) or mode(len(line.cells) for line in lines)
    table = Table(header, [line for line in lines if len(line.cells) == width] or lines)
    table.find_by_cells("upcard", labels.are_all_columns)
    table.find_by_cells("hand", lambda values: len(set(values)) > 1)
    for role, name in (("play", "play"), ("upcard", "dealer's card"), ("hand", "hand")):
        if len(table.at[role]) != 1:
            cause = f"{lines[0].place}: cannot tell which field is the {name}"
            raise refusal(cause, Example.LISTED)
    table.allow_only("surrender")
    block, heading = [], sheet.heading
    for line in sheet.lines:
        table.rejoin(line, width)
        if line.cells == header.cells:
            line.taken |= line.unused.keys()
        elif len(line.filled) == 1:
            heading = labels.heading(line.filled[0]) or heading
        elif table.fitting(line) > 1 and not legends.definitions(line.filled):
            block += _entries(line, table, heading)
    return [block]


def _entries(line: Line, table: Table, heading: str) -> Block:
    if not labels.columns(dealer := table.cell(line, "upcard")):
        raise refusal(f"{line.place}: {dealer[:40]!r} is not a dealer's card", Example.LISTED)
    hand, kind = table.take(line, table.cell(line, "hand"))
    plays = [(kind or heading, hand, table.cell(line, "play"))]
    if (answer := table.cell(line, "surrender").lower()) not in FALSE:
        name = " ".join(labels.kind_and_rest(hand, kind or heading))
        plays.append(("surrender", name, "R" if answer in TRUE else answer))
    return [
        Entry(line.place, heading, hand, column, text, dealer)
        for heading, hand, text in plays
        for column in labels.columns(dealer)
    ]
