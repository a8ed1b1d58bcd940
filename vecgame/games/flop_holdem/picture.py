"""Draws how the small blind opens, in the usual grid of starting hands."""

from vecgame.display import Figure
from vecgame.games.canvas import INK, Canvas, render
from vecgame.games.holdem.hands import RANK_NAMES

_ACTIONS = {"fold": "#c9d7e8", "call": "#8fd19e", "raise": "#f59f8b"}
_CELL, _MARGIN, _TOP = 0.36, 0.1, 0.75  # inches


def draw(title: str, hands: list[list[int]], mixes: list[list[float]]) -> Figure:
    """A cell for each hand's high rank, low rank and suitedness, with a bar for each action."""
    top_rank, grid, keys = max(high for high, _, _ in hands), Canvas(_CELL, 9), Canvas(0.25, 10)
    for (high, low, suited), mix in zip(hands, mixes, strict=True):
        row, column = (high, low) if suited else (low, high)
        left, y = _MARGIN + (top_rank - column) * _CELL, _TOP + (top_rank - row) * _CELL
        name = RANK_NAMES[high] + RANK_NAMES[low] + ("" if high == low else "os"[suited])
        grid.label(left + _CELL / 2, y - _CELL / 10, name)
        for colour, chance in zip(_ACTIONS.values(), mix, strict=True):
            grid.box(left, y, chance * _CELL, colour)
            left += chance * _CELL
    for place, (action, colour) in enumerate(_ACTIONS.items()):
        keys.box(_MARGIN + 0.9 * place, 0.42, 0.8, colour)
        keys.label(_MARGIN + 0.9 * place + 0.4, 0.42, action)
    side = (top_rank + 1) * _CELL
    size = max(side, 13 * _CELL) + 2 * _MARGIN, _TOP + side + _MARGIN
    return render(size, [grid, keys], [(_MARGIN, 0.1, f"Opening play: {title}"[:52], 11, INK)])
