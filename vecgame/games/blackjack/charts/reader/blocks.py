"""Finds the grids on a sheet: stacked or adjacent, with the hands down the side or on top."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, product

from vecgame.games.blackjack.charts.reader import labels, legends
from vecgame.games.blackjack.charts.reader.entries import Block, Entry
from vecgame.games.blackjack.charts.reader.plays import NO, YES, are_a_row, is_blank, play
from vecgame.games.blackjack.charts.reader.reports import Example, refusal
from vecgame.games.blackjack.charts.reader.sheets import Line, Sheet

_FEWEST_NAMES = 5  # in a header, unless it is one for surrender
_CLEAR_LEAD = 5  # of the ten splits by which aces usually lead tens


@dataclass
class _Grid:
    """A header and the lines below it."""

    sheet: Sheet
    index: int  # of the header among the sheet's lines
    top: dict[int, str]  # the header's names by position
    names: list[int]  # where those stand on the header itself
    start: int = 0  # the first position on a line that may belong to this grid
    heading: str = ""
    lines: list[Line] = field(default_factory=list)
    label_at: int = 0
    rows: list[tuple[Line, str]] = field(default_factory=list)  # each with its heading

    @property
    def header(self) -> Line:
        return self.sheet.lines[self.index]

    @property
    def corner(self) -> int:
        """The position just before the header's first name."""
        return max(min(self.top) - 1, 0)

    @property
    def stop(self) -> int:
        return max(self.top) + 1


def has_header(sheet: Sheet) -> bool:
    """Whether there is a grid on the sheet."""
    return any(_headers(sheet, index) for index in range(len(sheet.lines)))


def _headers(sheet: Sheet, index: int) -> list[list[int]]:
    """The positions of the names of each header on a line."""
    line = sheet.lines[index]
    named = [at for at, cell in enumerate(line.cells) if labels.is_name(cell)]
    named = [at for at in named if not _opens_a_row(line, at)]
    runs = [named[:1]]
    for before, at in pairwise(named):
        if _divides(sheet, index, range(before + 1, at)):
            runs.append([])
        runs[-1].append(at)
    return [run for run in runs if run and _is_header(sheet, index, run)]


def _opens_a_row(line: Line, at: int) -> bool:
    """Whether a name follows a gap and precedes a play, like the label of a neighbouring grid."""
    following = next(filter(None, line.cells[at + 1 :]), "")
    return not line.cell(at - 1) and bool(play(following)) and not labels.heading(following)


def _divides(sheet: Sheet, index: int, gap: range) -> bool:
    """Whether a gap between two names has plays in it, or another grid's names below it."""
    below = (line.cell(at) for line in sheet.lines[index + 1 : index + 3] for at in gap)
    return any(play(sheet.lines[index].cells[at]) for at in gap) or any(map(labels.is_name, below))


def _is_header(sheet: Sheet, index: int, run: list[int]) -> bool:
    line = sheet.lines[index]
    names = [line.cells[at] for at in run]
    if len(set(names)) >= max(_FEWEST_NAMES, len(names) / 2):
        return True
    if len(set(names)) < len(names) or play(line.cell(run[-1] + 1)):
        return False
    return labels.are_all_columns(names) or _is_surrender_header(sheet, index, run)


def _is_surrender_header(sheet: Sheet, index: int, run: list[int]) -> bool:
    """Whether a few names, such as 9, 10 and A, stand at the top of a grid about surrender."""
    if index + 1 == len(sheet.lines):
        return False
    line, below = sheet.lines[index], sheet.lines[index + 1]
    above = sheet.lines[index - 1].cells if index else []
    if "surrender" not in {sheet.heading, *map(labels.heading, [*above, *line.cells])}:
        return False
    first, last = run[0], run[-1]
    corner, after = line.cell(first - 1), line.cells[last:]
    is_row = any(map(play, after)) or (play(corner) and not labels.heading(corner))
    is_hand = run == [0, 1]  # such as 8,8 at the start of a line
    has_name_below = labels.is_name(below.cell(last)) and below.cell(last) not in ("0", "1")
    is_label = len(run) == 1 and not labels.is_name(below.cell(first - 1))
    return not (is_row or is_hand or is_label or has_name_below)


def find(sheet: Sheet) -> list[Block]:
    """The cells of each grid. A grid extends down to the next header that overlaps it."""
    grids: list[_Grid] = []
    growing: list[_Grid] = []
    for index, line in enumerate(sheet.lines):
        for run in _headers(sheet, index):
            grid = _Grid(sheet, index, _top(sheet, index, run), run)
            growing = [g for g in growing if g.stop <= min(grid.top) or grid.stop <= min(g.top)]
            grid.start = max((each.stop for each in growing if each.stop <= run[0]), default=0)
            growing.append(grid)
            grids.append(grid)
        for grid in growing:
            if grid.index < index:
                grid.lines.append(line)
    latest: dict[int, str] = {}  # the heading in force, by a grid's `start`
    for grid in sorted(grids, key=lambda grid: grid.start):
        grid.heading = _heading_above(grid) or latest.get(grid.start, sheet.heading)
        grid.label_at = _label_position(grid)
        latest[grid.start] = _take_rows(grid)
    return [[*_entries(grid)] for grid in grids if grid.rows]


def _top(sheet: Sheet, index: int, run: list[int]) -> dict[int, str]:
    """The header's names, by the position of their plays. Without a corner cell, these shift."""
    below = sheet.lines[index + 1 : index + 4]
    starts_with_plays = any(play(line.cell(0)) and play(line.cell(2)) for line in below)
    lacks_corner = run[0] == 0 and not starts_with_plays
    return {at + 1 if lacks_corner else at: sheet.lines[index].cells[at] for at in run}


def _heading_above(grid: _Grid) -> str:
    """What the corner of a grid announces, or else the nearest title above it."""
    for line in reversed(grid.sheet.lines[max(grid.index - 5, 0) : grid.index + 1]):
        cells = [cell for cell in line.cells[grid.start : grid.stop] if cell]
        if any(map(play, cells[1:])):
            break
        if cells and (heading := labels.heading(cells[0])):
            line.taken |= {line.cells.index(cells[0], grid.start)} if play(cells[0]) else set()
            return heading
    return ""


def _label_position(grid: _Grid) -> int:
    """The position of the row labels: the one with most names, and on a tie the nearest."""

    def is_label(line: Line, at: int) -> bool:
        is_cut = at == grid.corner and labels.is_name(f"{line.cell(at)} {line.cell(at + 1)}")
        return is_cut or labels.is_name(line.cell(at))

    def count(at: int) -> int:
        return sum(is_label(line, at) for line in grid.lines)

    nearest_first = reversed(range(grid.start, min(grid.top)))
    left, right = max(nearest_first, key=count, default=grid.stop), grid.stop
    return left if count(left) or not count(right) else right


def _take_rows(grid: _Grid) -> str:
    """Sort a grid's lines into rows, headings and notes. Return the last heading."""
    heading = grid.heading
    for line in grid.lines:
        _rejoin(line, grid)
        own = [cell for cell in line.cells[grid.start : max(grid.stop, grid.label_at + 1)] if cell]
        if _is_row(line, grid):
            before = line.cells[grid.start : min(grid.top)]
            heading = next(filter(None, map(labels.heading, before)), heading)
            grid.rows.append((line, heading))
            line.taken |= {*grid.top, grid.label_at}
            for at, cell in enumerate(before, grid.start):
                if cell.isdigit() or (labels.heading(cell) and "(" not in cell):
                    line.taken.add(at)
        elif own and not any(map(play, own[1:])):
            heading = labels.heading(own[0]) or heading
    return heading


def _rejoin(line: Line, grid: _Grid) -> None:
    """Join the pieces of a label such as A,7 or hard 9 that was split at the delimiter."""
    start, glue = grid.label_at, grid.sheet.glue
    second = line.cell(start + 1)
    if start + 1 not in grid.top or play(second) or not second:
        return
    if second.isdigit() and len(line.cells) == grid.stop and line.cells[-1]:
        return  # the line has no cell to spare, so the number is a play
    for count in (4, 3, 2):  # the number of pieces: 2,2-3,3 and A,2-A,5 are in three
        stop = start + count
        pieces, after = line.cells[start:stop], line.cell(stop)
        is_cards = count == 2 and all(map(_is_card, pieces))
        is_name = (is_cards or labels.rows(glue.join(pieces), "hard")) and not play(pieces[-1])
        if is_name and len(pieces) == count and (play(after) or not after):
            line.join(start, stop, glue)
            return


def _is_row(line: Line, grid: _Grid) -> bool:
    """Whether a line is a row of plays, even a faulty one, and not a heading, legend or note."""
    own = [cell for cell in line.cells[grid.start : grid.stop] if cell]
    is_prose = len(own) == 2 and " " in own[1] and not play(own[1])  # as in "same as hard 10"
    is_named = labels.is_name(line.cell(grid.label_at)) and not is_prose
    return (is_named or are_a_row(map(line.cell, grid.top))) and not legends.definitions(own)


def _has_hands_on_top(grid: _Grid) -> bool:
    """Whether the dealer's cards run down the side."""
    top, side = list(grid.top.values()), [line.cell(grid.label_at) for line, _ in grid.rows]
    if labels.are_all_columns(top):
        same = {*map(labels.columns, top)} == {*map(labels.columns, side)}
        return same and len(top) < 20 and _has_pairs_on_top(grid)
    if labels.are_all_columns(side):
        return True
    cards_on_top, cards_aside = (sum(map(_is_card, names)) / len(names) for names in (top, side))
    return cards_aside > max(cards_on_top, 0.8)


def _has_pairs_on_top(grid: _Grid) -> bool:
    """In a grid whose sides both run from 2 to A, the pairs are where aces split and tens not."""
    weights, lead = {"A": 1, "10": -1}, 0
    for (line, _), (at, name) in product(grid.rows, grid.top.items()):
        if (play(line.cell(at)) or NO)[0] in ("P", YES):
            top, side = labels.columns(name), labels.columns(line.cell(grid.label_at))
            lead += weights.get(top[0], 0) - weights.get(side[0], 0)
    if abs(lead) < _CLEAR_LEAD:
        raise refusal(f"{grid.header.place}: cannot tell which side names the pairs", Example.PAIR)
    return lead > 0


def _is_card(name: str) -> bool:
    return any(" " not in column for column in labels.columns(name))


def _entries(grid: _Grid) -> Iterator[Entry]:
    hands_on_top = _has_hands_on_top(grid)
    _check_header(grid, hands_on_top)
    grid.header.taken |= {*grid.names}
    for line, heading in grid.rows:
        _check_row(line, grid, heading)
        for at, name in grid.top.items():
            side = line.cell(grid.label_at)
            hand, dealer = (name, side) if hands_on_top else (side, name)
            if not labels.columns(dealer):
                place = (line if hands_on_top else grid.header).place
                raise refusal(f"{place}: {dealer[:40]!r} is not a dealer's card", Example.HEADER)
            for column in labels.columns(dealer):
                yield Entry(line.place, heading, hand, column, line.cell(at), dealer)


def _check_header(grid: _Grid, hands_on_top: bool) -> None:
    """Refuse a header that has no name above some plays, or whose names a comma has cut."""
    header, lines = grid.header, [line for line, _ in grid.rows]
    first = max(grid.corner, grid.start)
    for at in sorted({*range(first, grid.stop + 1)} - {*grid.top, grid.label_at}):
        count = sum(bool(play(line.cell(at))) for line in lines)
        if count > (len(lines) // 2 if at == grid.stop else 0):
            cause = f"{header.place}: {header.cell(at)[:40]!r} is not a dealer's card or a hand"
            raise refusal(cause, Example.HEADER)
    is_short = all(len(line.cells) < grid.stop for line in lines)
    if hands_on_top and is_short and len({*grid.top.values()}) < len(grid.top):
        cause = "there are more names than plays; a name with a comma in it needs quotes"
        raise refusal(f"{header.place}: {cause}", 'dealer,15,16,"A,7","8,8"')


def _check_row(line: Line, grid: _Grid, heading: str) -> None:
    """Refuse a row that has no name, or whose plays do not line up with the header."""
    label, header = line.cell(grid.label_at), grid.header
    if not label or play(label):
        raise refusal(f"{line.place}: the plays have no label that names their hand")
    where = f"{line.place}, row {label[:40]}"
    if play(line.cell(grid.stop)) and not header.cell(grid.stop):
        raise refusal(f"{where}: there are more cells than columns")
    is_flush_left = not is_blank(line.cell(min(grid.top))) and not line.cell(max(grid.top))
    if heading == "surrender" != grid.heading and is_flush_left:
        cause = "these surrenders need a header of their own that names the dealer's cards"
        raise refusal(f"{where}: {cause}", "Surrender,9,10,A")
    if grid.sheet.glue == " " and not line.cell(grid.stop - 1):
        raise refusal(f"{where}: a cell is missing, and spaces do not show which; write - for none")
