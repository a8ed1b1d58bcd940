"""Finds the grids on a sheet: stacked or side by side, with the hands down the side or on top."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from vecgame.games.blackjack.charts import labels, margins
from vecgame.games.blackjack.charts.entries import HEADER_EXAMPLE, Block, Entry, refusal
from vecgame.games.blackjack.charts.plays import play
from vecgame.games.blackjack.charts.sheets import Line, Sheet

_FEWEST_NAMES = 5  # in a header, unless it is one for surrender


@dataclass
class _Grid:
    """A header and the lines below it."""

    sheet: Sheet
    index: int  # of the header among the sheet's lines
    top: dict[int, str]  # the header's names by position
    start: int  # where the room of this grid begins on a line
    heading: str = ""
    lines: list[Line] = field(default_factory=list)
    label_at: int = 0
    rows: list[tuple[Line, str]] = field(default_factory=list)  # each with its heading

    @property
    def stop(self) -> int:
        return max(self.top) + 1

    @property
    def side(self) -> list[str]:
        return [line.cell(self.label_at) for line, _ in self.rows]

    def overlaps(self, other: "_Grid") -> bool:
        return min(self.top) < other.stop and min(other.top) < self.stop


def has_header(sheet: Sheet) -> bool:
    """Whether there is a grid on the sheet."""
    return any(_headers(sheet, index) for index in range(len(sheet.lines)))


def find(sheets: list[Sheet], assumed: list[str]) -> list[Block]:
    """The cells of each grid. One that reads both ways, as pairs can, lies as the others do."""
    grids = [grid for sheet in sheets for grid in _grids(sheet)]
    ways = [_has_hands_on_top(grid) for grid in grids]
    usual = True in ways and False not in ways
    for grid, way in zip(grids, ways, strict=True):
        if way is None and True in ways:
            place = grid.sheet.lines[grid.index].place
            named = "hands, as the other headers do" if usual else "dealer's cards"
            assumed.append(f"{place} is taken to name the {named}")
    turned = [usual if way is None else way for way in ways]
    return [list(_entries(grid, way)) for grid, way in zip(grids, turned, strict=True)]


def _headers(sheet: Sheet, index: int) -> list[list[int]]:
    """The positions of the names of each header on a line."""
    line = sheet.lines[index]
    named = [at for at, cell in enumerate(line.cells) if labels.is_name(cell)]
    runs = [named[:1]]
    for before, at in pairwise(named):
        if _divides(sheet, index, range(before + 1, at)):
            runs.append([])
        runs[-1].append(at)
    return [run for run in runs if run and _is_header(sheet, index, run)]


def _divides(sheet: Sheet, index: int, gap: range) -> bool:
    """Whether a gap between two names has plays in it, or another grid's names below it."""
    below = (line.cell(at) for line in sheet.lines[index + 1 : index + 3] for at in gap)
    return any(play(sheet.lines[index].cells[at]) for at in gap) or any(map(labels.is_name, below))


def _is_header(sheet: Sheet, index: int, run: list[int]) -> bool:
    line = sheet.lines[index]
    names = [line.cells[at] for at in run]
    if len(set(names)) >= max(_FEWEST_NAMES, len(names) / 2):
        return True
    if len(names) < 2 or len(set(names)) < len(names) or play(line.cell(run[-1] + 1)):
        return False
    return labels.are_all_columns(names) or _is_surrender_header(sheet, index, run)


def _is_surrender_header(sheet: Sheet, index: int, run: list[int]) -> bool:
    """Whether a few names, such as 9, 10 and A, stand at the top of a grid about surrender."""
    line, below = sheet.lines[index], sheet.lines[index + 1 : index + 2]
    near = [cell for each in sheet.lines[max(index - 1, 0) : index + 1] for cell in each.cells]
    if "surrender" not in {sheet.heading, *map(labels.heading, near)} or not below:
        return False
    corner, after = line.cell(run[0] - 1), line.cells[run[-1] :]
    is_row = any(map(play, after)) or (play(corner) and not labels.heading(corner))
    is_hand = run == [0, 1]  # such as 8,8
    return not (is_row or is_hand or labels.is_name(below[0].cell(run[-1])))


def _grids(sheet: Sheet) -> list[_Grid]:
    """Every grid of a sheet. It reaches down to the next header that is in its way."""
    grids: list[_Grid] = []
    growing: list[_Grid] = []
    for index, line in enumerate(sheet.lines):
        for run in _headers(sheet, index):
            grid = _Grid(sheet, index, _top(sheet, index, run), 0)
            growing = [other for other in growing if not other.overlaps(grid)]
            grid.start = max((each.stop for each in growing if each.stop <= run[0]), default=0)
            growing.append(grid)
            grids.append(grid)
        for grid in growing:
            if grid.index < index:
                grid.lines.append(line)
    latest: dict[int, str] = {}  # the heading in force, by where the room of a grid begins
    for grid in sorted(grids, key=lambda grid: grid.start):
        grid.heading = _heading_above(grid) or latest.get(grid.start, sheet.heading)
        grid.label_at = _label_position(grid)
        latest[grid.start] = _take_rows(grid)
        if grid.rows:
            sheet.lines[grid.index].taken |= {*range(max(min(grid.top) - 1, 0), grid.stop)}
    return [grid for grid in grids if grid.rows]


def _top(sheet: Sheet, index: int, run: list[int]) -> dict[int, str]:
    """The names by the position of their cells, which is one further if there is no corner."""
    below = sheet.lines[index + 1 : index + 4]
    shift = run[0] == 0 and not any(play(line.cells[0]) and play(line.cell(2)) for line in below)
    return {at + shift: sheet.lines[index].cells[at] for at in run}


def _heading_above(grid: _Grid) -> str:
    """What the corner of a grid announces, or else the nearest title above it."""
    for line in reversed(grid.sheet.lines[max(grid.index - 5, 0) : grid.index + 1]):
        cells = [cell for cell in line.cells[grid.start : grid.stop] if cell]
        if any(map(play, cells[1:])):
            break
        if cells and (heading := labels.heading(cells[0])):
            return heading
    return ""


def _label_position(grid: _Grid) -> int:
    """Where the names down the side stand: where there are the most, and else the nearest."""
    first = min(grid.top)

    def merit(at: int) -> tuple[int, int]:
        cells = ((line.cell(at), line.cell(at + 1)) for line in grid.lines)
        count = sum(
            labels.is_name(one) or labels.is_name(f"{one} {two}") * (at + 1 == first)
            for one, two in cells
        )
        return count, -abs(first - 1 - at)

    left = max(range(grid.start, first), key=merit, default=grid.stop)
    return left if merit(left)[0] or not merit(grid.stop)[0] else grid.stop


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
            line.taken |= {*range(grid.start, min(grid.top)), *grid.top, grid.label_at}
        elif own and not any(map(play, own[1:])):
            heading = labels.heading(own[0]) or heading
    return heading


def _rejoin(line: Line, grid: _Grid) -> None:
    """Put a name such as A,7 or hard 9 in one piece, where the delimiter has cut it."""
    at, glue = grid.label_at, " " if grid.sheet.delimiter == " " else ","
    if at + 1 not in grid.top or play(line.cell(at + 1)) or not line.cell(at + 1):
        return
    for stop in (at + 4, at + 3, at + 2):  # A,2-A,5 is in three
        pieces, after = line.cells[at:stop], line.cell(stop)
        is_cards = len(pieces) == 2 and all(map(_is_card, pieces))
        is_name = (is_cards or labels.rows(glue.join(pieces), "hard")) and not play(pieces[-1])
        is_numbered = pieces[1].isdigit() and len(line.cells) == grid.stop and bool(line.cells[-1])
        if is_name and not is_numbered and stop <= len(line.cells) and (play(after) or not after):
            line.join(at, stop, glue)
            return


def _is_row(line: Line, grid: _Grid) -> bool:
    """Whether a line is a row, be it a faulty one, and not a heading, a legend or a note."""
    label, cells = line.cell(grid.label_at), [line.cell(at) for at in grid.top]
    own = [cell for cell in line.cells[grid.start : grid.stop] if cell]
    if margins.definitions(own):
        return False
    if labels.is_name(label):
        return True
    if not label and len(own) == 1 and labels.heading(own[0]):
        return False
    return any(map(play, cells)) and not (margins.is_list_of_codes(own) or margins.is_rule(own))


def _has_hands_on_top(grid: _Grid) -> bool | None:
    """Whether the dealer's cards run down the side. None if the names read both ways."""
    top, side = list(grid.top.values()), grid.side
    if labels.are_all_columns(top):
        same = {*map(labels.columns, top)} == {*map(labels.columns, side)}
        return None if same and len(top) < 20 else False
    if labels.are_all_columns(side):
        return True
    cards_on_top, cards_aside = (sum(map(_is_card, names)) / len(names) for names in (top, side))
    return cards_aside > max(cards_on_top, 0.8)


def _is_card(name: str) -> bool:
    return any(" " not in column for column in labels.columns(name))


def _headings_on_top(grid: _Grid) -> dict[int, str]:
    """The heading of each position, where several stand in or just above the header."""
    found: dict[int, str] = {}
    room = range(grid.start, grid.stop)
    for line in grid.sheet.lines[max(grid.index - 1, 0) : grid.index + 1]:
        if line is not grid.sheet.lines[grid.index] and labels.is_name(line.cell(grid.label_at)):
            continue  # a row of the grid above, whose Split is a play
        found |= {at: kind for at in room if (kind := labels.heading(line.cell(at)))}
    if len(set(found.values())) < 2 or max(found) < min(grid.top):
        return {}
    return {
        at: found[max(each for each in found if each <= at)] for at in grid.top if at >= min(found)
    }


def _entries(grid: _Grid, hands_on_top: bool) -> Iterator[Entry]:
    _check_header(grid, hands_on_top)
    headings = _headings_on_top(grid) if hands_on_top else {}
    for line, heading in grid.rows:
        _check_row(line, grid)
        for at, name in grid.top.items():
            side = line.cell(grid.label_at)
            hand, dealer = (name, side) if hands_on_top else (side, name)
            if not labels.columns(dealer):
                place = (line if hands_on_top else grid.sheet.lines[grid.index]).place
                raise refusal(f"{place}: {dealer[:40]!r} is not a dealer's card", HEADER_EXAMPLE)
            for column in labels.columns(dealer):
                yield Entry(line.place, headings.get(at, heading), hand, column, line.cell(at))


def _check_header(grid: _Grid, hands_on_top: bool) -> None:
    """Refuse a header that has no name above some plays, or whose names a comma has cut."""
    header, lines = grid.sheet.lines[grid.index], [line for line, _ in grid.rows]
    first = max(min(grid.top) - 1, grid.start)
    for at in sorted({*range(first, grid.stop + 1)} - {*grid.top, grid.label_at}):
        count = sum(bool(play(line.cell(at))) for line in lines)
        if count > (len(lines) // 2 if at == grid.stop else 0):
            cause = f"{header.place}: {header.cell(at)[:40]!r} is not a dealer's card or a hand"
            raise refusal(cause, HEADER_EXAMPLE)
    is_short = all(len(line.cells) < grid.stop for line in lines)
    if hands_on_top and is_short and len({*grid.top.values()}) < len(grid.top):
        cause = "there are more names than plays; a name with a comma in it needs quotes"
        raise refusal(f"{header.place}: {cause}", 'dealer,15,16,"A,7","8,8"')


def _check_row(line: Line, grid: _Grid) -> None:
    """Refuse a row that has no name, or whose plays do not line up with the header."""
    label, header = line.cell(grid.label_at), grid.sheet.lines[grid.index]
    if not label or play(label):
        raise refusal(f"{line.place}: the plays have no label that names their hand")
    where = f"{line.place}, row {label[:40]}"
    if play(line.cell(grid.stop)) and not header.cell(grid.stop):
        raise refusal(f"{where}: there are more cells than columns")
    if grid.sheet.delimiter == " " and len(line.cells) < grid.stop:
        raise refusal(f"{where}: a cell is missing, and spaces do not show which; write - for none")
