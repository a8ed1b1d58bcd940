"""Draws a policy's mix of fold, call and raise at every decision, above that of an equilibrium."""

from bisect import insort
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from vecgame.display import Figure
from vecgame.games import thumbnail
from vecgame.games.canvas import INK, LOSS, Canvas, render
from vecgame.games.small_poker.notation import CARDS, InfoState
from vecgame.games.thumbnail import Panel

# Lengths are in inches, from the top left corner.
_THICK, _THIN, _SLIT, _ROW, _GAP = 0.18, 0.07, 0.02, 0.34, 0.1
_LEFT, _TOP, _MARGIN, _NUMBER = 1.5, 1.2, 0.25, 0.32
_PANELS_ACROSS = 3  # in a thumbnail
_GAMES = 1000  # losses are shown for this many games

# For each action: its name, its colour, and its pale colour for a decision that never comes up.
_LEGEND = (
    ("fold", "#c9a0e0", "#f4edf9"),
    ("call or check", "#f7dc6f", "#fdf8e3"),
    ("raise or bet", "#6fb3e8", "#e4f0fa"),
)
_PALE_INK = "#a5a5a5"
_NOTE = (
    "A row is the betting so far: c is a call or check, r a raise or bet, and / ends the first "
    "round.\nThe thick bar is the policy, in percent, and the thin bar below it is an equilibrium. "
    "Equilibria are not unique, so a difference\nneed not be a mistake. A bar is pale where the "
    "player's own earlier actions never lead. A red number is the chips that a best\nresponse to "
    f"the policy gains by choosing otherwise there, in {_GAMES:,} games. These gains add up to "
    "NashConv."
)


class Mix(NamedTuple):
    """How one player acts at a decision."""

    probabilities: list[float]  # by action
    is_reached: bool  # false if the player's own earlier actions never lead here


class Cell(NamedTuple):
    """One decision in the picture."""

    state: InfoState
    policy: Mix
    equilibrium: Mix
    loss: float  # in chips a game


def draw(title: str, cells: list[Cell]) -> Figure:
    """A row for each history, and a column for each card with each board."""
    thick, thin = Canvas(_THICK, 8), Canvas(_THIN, 8)
    has_board = any(cell.state.board for cell in cells)
    column = 1.15 if has_board else 2.3
    block, bar = len(CARDS) * column + _GAP, column - _NUMBER
    tops = _tops([cell.state.history for cell in cells])
    for history, y in tops.items():
        thick.label(_LEFT - 1, y, f"seat {len(history.rpartition('/')[2]) % 2}")
        thick.label(_LEFT - 0.4, y, history or "start", bold=True)
    for (card, board, history), policy, equilibrium, loss in cells:
        x, y = _LEFT + CARDS.index(board) * block + CARDS.index(card) * column, tops[history]
        if history in ("", "rc/"):  # the first row of each round
            heading = f"{card}, board {board}" if board else f"holding {card}"
            thin.label(x + bar / 2, y - 2 * _THIN, heading, bold=True)
        _bar(thick, x, y, bar, policy, has_numbers=True)
        _bar(thin, x, y + _THICK + _SLIT, bar, equilibrium, has_numbers=False)
        if loss * _GAMES >= 0.5:
            thick.label(x + bar + _NUMBER / 2, y, f"{loss * _GAMES:.0f}", LOSS, bold=True)

    bottom = max(tops.values()) + _ROW
    for place, (name, fill, _) in enumerate(_LEGEND):
        thick.box(_LEFT + 1.25 * place, bottom + _GAP, 1.15, fill)
        thick.label(_LEFT + 1.25 * place + 0.575, bottom + _GAP, name)
    width, height = _LEFT + block * (len(CARDS) if has_board else 1), bottom + 1.2
    title = title if len(title) <= 76 else f"{title[:37]}\u2026{title[-38:]}"
    texts = (
        (_MARGIN, 0.25, title, 13, INK),
        (_MARGIN, 0.6, f"NashConv {sum(cell.loss for cell in cells):.4f} chips a game", 10, INK),
        (_MARGIN, bottom + 0.45, _NOTE, 8.5, INK),
    )
    return render((width, height), [thick, thin], texts)


def draw_thumbnail(
    title: str, states: list[InfoState], mixes: list[Mix], losses: list[float]
) -> Figure:
    """The policy alone. A panel has one round of betting, by the bets in it and the own card."""
    rounds: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    columns = [(CARDS.index(state.board), CARDS.index(state.card)) for state in states]
    for at, state in enumerate(states):
        first_round, _, bets = state.history.rpartition("/")
        insort(rounds[first_round][bets or "-"], at, key=columns.__getitem__)
    chances, panels = np.array([mix.probabilities for mix in mixes]), list[Panel]()
    for first_round, rows in rounds.items():
        grid = np.array([*rows.values()])
        name = f"{first_round}/ board J, Q, K" if first_round else "own card"
        labels = [] if len(panels) % _PANELS_ACROSS else [*rows]
        cards = [states[at].card for at in grid[0]]
        panels.append(Panel(name, labels, cards, chances[grid], np.array(losses)[grid]))
    lines = [panels[at : at + _PANELS_ACROSS] for at in range(0, len(panels), _PANELS_ACROSS)]
    return thumbnail.draw(title, lines, {name: fill for name, fill, _ in _LEGEND})


def _tops(histories: list[str]) -> dict[str, float]:
    """Where each history's row begins. A gap sets apart those that follow each first round."""
    tops, y = {}, _TOP
    for history in dict.fromkeys(histories):
        if history.endswith("/"):
            y += _ROW if history == "rc/" else _GAP
        tops[history], y = y, y + _ROW
    return tops


def _bar(canvas: Canvas, x: float, y: float, width: float, mix: Mix, has_numbers: bool) -> None:
    ink = INK if mix.is_reached else _PALE_INK
    for chance, (_, fill, pale) in zip(mix.probabilities, _LEGEND, strict=True):
        part = chance * width
        if part > 0.002:
            canvas.box(x, y, part, fill if mix.is_reached else pale)
        if has_numbers and part > 0.16:
            canvas.label(x + part / 2, y, f"{100 * chance:.0f}", ink)
        x += part
