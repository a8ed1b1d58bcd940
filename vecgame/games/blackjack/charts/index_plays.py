"""Index plays: cells of the chart that change with the count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vecgame.games.blackjack.charts.layout import HARD, ROWS, TOTALS, UPCARDS, Cells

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
    typed: str = field(default="", compare=False)  # its condition, if it was read from a file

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


def joined(plays: Sequence[IndexPlay]) -> dict[IndexPlay, str]:
    """The plays to add where a table both stands and surrenders a hand, each with its reason."""
    rising, added = [play for play in plays if not play.below], {}
    stands = {play.cell: play for play in rising if play.play == "S"}
    for play in rising:
        if play.play in ("R", "Rh") and (stand := stands.get(play.cell)):
            both = IndexPlay(*play.cell, max(play.index, stand.index), "Rs")
            if both not in plays:
                added[both] = f"a stand and a surrender for one hand are taken together as {both}"
    return added


def fitted(plays: Sequence[IndexPlay], chart: Cells) -> tuple[list[IndexPlay], list[str]]:
    """A table's plays as departures from `chart`, and what had to be assumed for that.

    Tables give the count at which a play changes, whichever side of it the chart is on.
    """
    falling = {play.cell for play in plays if play.below}
    found, assumed = list(plays), []
    for play in plays:
        if not play.typed or play.hand == INSURANCE or play.index > 0 or play.cell in falling:
            continue
        usual, is_bare = play.usual(chart), not re.search(r"[^\d+\u2212-]|\d\W", play.typed)
        if play.code(chart) == usual and (code := _at_low_counts(play, chart)):
            meant = IndexPlay(*play.cell, play.index, code, below=True)
            found.insert(0, meant)
        elif is_bare and play.play == "S" and usual[0] in "DP":
            found[found.index(play)] = meant = replace(play, below=True)
        else:
            continue
        assumed.append(f"the chart has {usual} there, so {play} is taken to mean {meant}")
    return found, assumed


def _at_low_counts(play: IndexPlay, chart: Cells) -> str:
    """What a player does instead of the chart's play when few tens are left, or "" if unknown."""
    usual = play.usual(chart)
    if usual == "S":
        return "H" if play.hand in HARD else ""
    if usual == "P":
        return replace(play, hand=TOTALS[play.hand]).usual(chart)
    return usual[1:].upper() if usual[0] in "DR" else ""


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
