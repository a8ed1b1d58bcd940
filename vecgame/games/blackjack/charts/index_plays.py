"""Index plays: cells of the chart that change with the count."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.layout import HARD, PAIRS, ROWS, TOTALS, UPCARDS, Cells

INSURANCE, TAKE = "insurance", "take"
INDICES = range(-63, 64)  # the counts at which a play may change


@dataclass(frozen=True)
class IndexPlay:
    """Replaces one cell with `play` when the count is at least `index`, or else `below` it."""

    hand: str  # a row of the chart, or INSURANCE
    upcard: str
    index: int
    play: str  # a cell of a chart, a bare D or R, or TAKE
    below: bool = False
    gain: float | None = field(default=None, compare=False)  # in bets a round, if it was derived
    typed: str = field(default="", compare=False)  # its place, if a person wrote it in a file
    signed_by: str = field(default="cell", compare=False)  # or "heading", or "" for a bare number
    otherwise: str = field(default="", compare=False)  # the play beyond the index, if it is given

    @property
    def cell(self) -> tuple[str, str]:
        return self.hand, self.upcard

    @property
    def when(self) -> str:
        return f"{'<' if self.below else '>='}{self.index}"

    def holds(self, count: int) -> bool:
        return count < self.index if self.below else count >= self.index

    def usual(self, chart: Cells) -> str:
        """The cell of `chart` that this replaces."""
        return chart[ROWS.index(self.hand)][UPCARDS.index(self.upcard)]

    def code(self, chart: Cells) -> str:
        """The new cell. A bare D or R falls back on what `chart` does without it."""
        usual = self.usual(chart)
        fallback = usual[0].lower() if usual[0] == "P" else usual[-1].lower()
        fallbacks = {"D": "hs", "R": "hsp"}.get(self.play, "")
        return self.play + (fallback if fallback in fallbacks else fallbacks[:1])

    def __str__(self) -> str:
        return f"{self.hand} v {self.upcard}: {self.play} at {self.when}"


def chart_at(count: int, chart: Cells, plays: Sequence[IndexPlay]) -> Cells:
    """`chart` with the plays that hold at `count`. A later one overrides an earlier one."""
    cells = [list(row) for row in chart]
    for play in plays:
        if play.hand != INSURANCE and play.holds(count):
            cells[ROWS.index(play.hand)][UPCARDS.index(play.upcard)] = play.code(chart)
    return tuple(map(tuple, cells))


def fitted(plays: Sequence[IndexPlay], chart: Cells) -> list[IndexPlay]:
    """A table's plays as departures from `chart`. What is unclear is refused.

    Tables give the count at which a play changes, whichever side of it the chart is on. Where
    they both stand and surrender a hand, surrender comes first. Hard 10 takes in a pair of fives.
    """
    cells = {play.cell for play in plays}
    fives = [replace(p, hand="pair 5") for p in plays if p.typed and p.hand == "hard 10"]
    fives = [play for play in fives if play.cell not in cells and play.usual(chart)[0] != "P"]
    found, beyond = [_with_side(play, chart) for play in (*plays, *fives)], []
    typed = [play for play in found if play.typed and play.hand != INSURANCE]
    stands = {play.cell: play.index for play in typed if play.play == "S" and not play.below}
    for play in typed:
        if play.play in ("R", "Rh") and not play.below and play.cell in stands:
            found.append(IndexPlay(*play.cell, max(play.index, stands[play.cell]), "Rs"))
        if code := _beyond(play, [other for other in found if other.cell == play.cell], chart):
            beyond.append(IndexPlay(*play.cell, play.index, code, not play.below))
    return [*beyond, *found]


def _with_side(play: IndexPlay, chart: Cells) -> IndexPlay:
    """A stand in place of a double or a split, at a bare 0 or less, is for the counts below."""
    is_bare_stand = not play.signed_by and play.play == "S" and play.index <= 0
    is_below = is_bare_stand and (play.otherwise or play.usual(chart))[0] in "DP"
    return replace(play, below=True) if is_below else play


def _beyond(play: IndexPlay, of_cell: list[IndexPlay], chart: Cells) -> str:
    """The play on the other side of the index, or "" if the chart or another line gives it."""
    usual, counts = play.usual(chart), [count for count in INDICES if not play.holds(count)]
    if play.otherwise[:1] not in ("", play.play[0]):
        return play.otherwise
    others = [each.index for each in of_cell if any(map(each.holds, counts))]
    if play.code(chart) != usual or play.index in others:
        return ""
    # A chart is made for a count of 0. A line that repeats it there says how far its play goes.
    if play.signed_by == "cell" and (others or not play.holds(0)):
        return ""
    code = _instead(play, chart)
    # Some pairs split only below their index, so a bare one above 0 may be meant either way.
    if others or (not play.signed_by and (not code or (usual == "P" and play.index > 0))):
        cause = f"the chart has {usual} for {play.hand} v {play.upcard} already"
        raise VecgameError(f"{play.typed}: {cause}; give the play that replaces it, with >= or <")
    return code


def _instead(play: IndexPlay, chart: Cells) -> str:
    """What a player does instead of the chart's play beyond its index, or "" if that is unknown."""
    usual, is_stiff = play.usual(chart), play.hand in (*HARD[HARD.index("hard 12") :], "soft 18")
    if play.below:
        return "" if usual != "H" or play.hand in PAIRS else "S" if is_stiff else "Dh"
    if usual == "P":
        return replace(play, hand=TOTALS[play.hand]).usual(chart)
    return "H" * is_stiff if usual == "S" else usual[1:].upper() if usual[0] in "DR" else ""


def insures_at(count: int, plays: Sequence[IndexPlay]) -> bool:
    return any(play.hand == INSURANCE and play.holds(count) for play in plays)


# Don Schlesinger's Illustrious 18 and Fab 4 for Hi-Lo. A pair of fives follows hard 10.
_ILLUSTRIOUS_18 = (
    IndexPlay(INSURANCE, "A", 3, TAKE),
    IndexPlay("hard 16", "10", 0, "S"),
    IndexPlay("hard 15", "10", 4, "S"),
    IndexPlay("pair 10", "5", 5, "P"),
    IndexPlay("pair 10", "6", 4, "P"),
    IndexPlay("hard 10", "10", 4, "Dh"),
    IndexPlay("pair 5", "10", 4, "Dh"),
    IndexPlay("hard 12", "3", 2, "S"),
    IndexPlay("hard 12", "2", 3, "S"),
    IndexPlay("hard 11", "A", 1, "Dh"),
    IndexPlay("hard 9", "2", 1, "Dh"),
    IndexPlay("hard 10", "A", 4, "Dh"),
    IndexPlay("pair 5", "A", 4, "Dh"),
    IndexPlay("hard 9", "7", 3, "Dh"),
    IndexPlay("hard 16", "9", 5, "S"),
    IndexPlay("hard 13", "2", -1, "H", below=True),
    IndexPlay("hard 12", "4", 0, "H", below=True),
    IndexPlay("hard 12", "5", -2, "H", below=True),
    IndexPlay("hard 12", "6", -1, "H", below=True),
    IndexPlay("hard 13", "3", -2, "H", below=True),
)
_FAB_4 = (
    IndexPlay("hard 14", "10", 3, "Rh"),
    IndexPlay("hard 15", "10", 0, "Rh"),
    IndexPlay("hard 15", "10", 0, "H", below=True),
    IndexPlay("hard 15", "9", 2, "Rh"),
    IndexPlay("hard 15", "A", 1, "Rh"),
    IndexPlay("hard 15", "A", 1, "H", below=True),
    # Where the Illustrious 18 stand, surrender still comes first.
    IndexPlay("hard 16", "10", 0, "Rs"),
    IndexPlay("hard 15", "10", 4, "Rs"),
    IndexPlay("hard 16", "9", 5, "Rs"),
)
NAMED_SETS = {"none": (), "i18": _ILLUSTRIOUS_18, "i18_fab4": _ILLUSTRIOUS_18 + _FAB_4}
