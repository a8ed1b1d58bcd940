"""Draws a twenty-one policy beside the equilibrium: its play, its mistakes and its chances."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecgame.display import Figure
from vecgame.games import thumbnail
from vecgame.games.canvas import INK, LOSS, Canvas, Rgb, render
from vecgame.games.thumbnail import Panel

LOW = 11  # the totals up to this one share a row, and a column
_TOTALS = [f"4\u2013{LOW}", *map(str, range(LOW + 1, 22))]
HANDS = [*(f"hard {total}" for total in _TOTALS), *(f"soft {total}" for total in _TOTALS[1:])]
TO_BEAT = ["none", *_TOTALS]  # the best total of the earlier seats

_GAMES = 100_000  # costs are shown for this many games
_NOISE = 1e-12  # a smaller cost is a rounding error
_LISTED = 8  # how many mistakes are listed

# Lengths are in inches, from the top left corner.
_ROW, _COLUMN, _FIRST_SEAT, _GAP, _LABELS, _MARGIN = 0.185, 0.34, 0.55, 0.12, 0.8, 0.2
_TAB = 0.11  # the width of the tab that shows a mistake's rank
_HEADING = 0.85  # the space above a chart's cells
_CHART = _HEADING + len(HANDS) * _ROW + _GAP

_HIT, _STAND = (0.953, 0.953, 0.941), (0.969, 0.863, 0.435)
_WHITE, _TOO_HIGH, _TOO_LOW = (1.0, 1.0, 1.0), (0.96, 0.55, 0.42), (0.45, 0.7, 0.9)
_FULL_TINT = 0.1  # the error of a chance of winning at which its cell has the full colour
_FAINT = "#858585"


class Cells(NamedTuple):
    """Arrays `[seat, hand, total to beat]`. The first seat has only the first column."""

    is_reached: NDArray[Any]  # whether the policy's games ever get there
    hits: NDArray[Any]  # the chance of hitting
    optimal_hits: NDArray[Any]
    cost: NDArray[Any]  # the reward lost in an average game; all cells add up to NashConv
    wins: NDArray[Any] | None  # the chance of winning as the policy estimates it, if it does
    optimal_wins: NDArray[Any]  # the exact one, at equilibrium


def costliest(cells: Cells) -> list[tuple[int, ...]]:
    """The indices of the cells that lose most, worst first."""
    order = np.argsort(-cells.cost, axis=None, kind="stable")[:_LISTED]
    places = [tuple(map(int, np.unravel_index(at, cells.cost.shape))) for at in order]
    return [place for place in places if cells.cost[place] > _NOISE]


def draw(title: str, cells: Cells, error: float = 0) -> Figure:
    """Three charts of own hand by total to beat, with a block for each seat, and the mistakes.

    `error` is the least NashConv that the solver can tell from 0.
    """
    seats, worst = len(cells.cost), costliest(cells)
    canvas = Canvas(_ROW, 8)
    across = _LABELS + _FIRST_SEAT + (seats - 1) * (_GAP + len(TO_BEAT) * _COLUMN)
    top, left = 0.5, _MARGIN + _LABELS
    # The charts of two seats fit side by side.
    second = (left + across + _GAP, top) if seats == 2 else (left, top + _CHART + 0.15)
    bottom = second[1] + _CHART + 0.15
    third = bottom + 2.75
    width, height = second[0] - _LABELS + across + _MARGIN, third + _CHART + 0.55
    _play_chart(canvas, left, top, cells.hits, cells.is_reached, cells.cost, worst)
    _play_chart(canvas, *second, cells.optimal_hits, cells.is_reached, 0 * cells.cost, [])
    _win_chart(canvas, left, third, cells)
    keys = ("H  hit", 1), ("S  stand (hold)", 0), ("40%  how often it hits", 0.4)
    for place, (text, chance) in enumerate(keys):
        canvas.box(left + 1.7 * place, bottom, 1.6, _fill(chance, True))
        canvas.label(left + 1.7 * place + 0.8, bottom, text)
    canvas.box(left + 5.1, bottom, 2.3, _fill(0, False))
    canvas.label(left + 6.25, bottom, "pale: never met in the policy's games", _FAINT)

    total, room = max(cells.cost.sum(), 0), int(4.7 * (width - left))
    if len(title) > 2 * room:
        title = f"{title[:room]}\u2026{title[-room:]}"
    grade = f"NashConv {total:.6f}" if total >= error else f"NashConv below {error:.0e}"
    share = min(sum(cells.cost[place] for place in worst) / max(total, _NOISE), 1)
    listed = f"Costliest mistakes, as reward lost in {_GAMES:,} games ({share:.0%} of NashConv)"
    mistakes = [_mistake(rank, place, cells) for rank, place in enumerate(worst, 1)]
    half, middle = _LISTED // 2, left + min((width - left) / 2, 5)
    note = (
        "Rows are the seat's own hand. Columns are the total to beat: the best of the earlier "
        "seats, or none if all are bust.\nA cell averages over all that the other seats may hold, "
        "as often as the policy, or a rare slip of it, leads there.\nA mistake costs what "
        "the seat would gain by its best reply to the policy in the other seats, which may differ "
        "from the equilibrium.\nRed corners mark lesser mistakes, sized by cost. The "
        "equilibrium stands where hitting is no better."
    )
    chances, tints = "Exact chance of winning at equilibrium, in percent", "W stands for 100."
    if cells.wins is not None:
        chances = "Chance of winning in percent: the network's in bold, then the equilibrium's"
        tints += f" Red: the network's is higher. Blue: lower. Full colour: by {_FULL_TINT:.0%}."
    texts = (
        (left, 0.15, title, 13, INK),
        (left, top + 0.05, f"Policy: {grade}", 11, INK),
        (second[0], second[1] + 0.05, "Equilibrium, in the same situations", 11, INK),
        (left, bottom + 0.4, listed if worst else "The policy makes no mistakes.", 11, INK),
        (left, bottom + 0.7, "\n".join(mistakes[:half]), 8.5, LOSS),
        (middle, bottom + 0.7, "\n".join(mistakes[half:]), 8.5, LOSS),
        (left, bottom + 1.75, note, 8.5, INK),
        (left, third + 0.05, chances, 11, INK),
        (left, third + _CHART + 0.15, f"A win is any reward above 0. {tints}", 8.5, INK),
    )
    return render((width, height), [canvas], texts, dpi=90, linespacing=1.6)


def draw_thumbnail(title: str, hits: NDArray[Any], cost: NDArray[Any]) -> Figure:
    """The policy's play alone, by own hand and total to beat."""
    chances = np.stack([hits, 1 - hits], -1)
    rows = [hand.removeprefix("hard ") for hand in HANDS]
    panels = [Panel("seat 0", rows, [" "], chances[0, :, :1], cost[0, :, :1])]
    for seat in range(1, len(chances)):
        columns = ["-", str(LOW), *TO_BEAT[2:]]
        panels.append(Panel(f"seat {seat}", [], columns, chances[seat], cost[seat]))
    title += ": own total by total to beat"
    return thumbnail.draw(title, [panels], {"hit": thumbnail.GREY, "hold": _STAND})


def _mistake(rank: int, place: tuple[int, ...], cells: Cells) -> str:
    seat, hand, column = place
    against = f" against {TO_BEAT[column]}" if column else " after busts" if seat else ""
    cost, percent = cells.cost[place] * _GAMES, round(100 * cells.hits[place])
    play = {0: "stands", 100: "hits"}.get(percent, f"hits {percent}%")
    lost = f"{cost:,.0f}" if cost >= 9.95 else f"{cost:.2g}"
    return f"{rank}.  Seat {seat}, {HANDS[hand]}{against}: {play}, loses {lost}"


def _mixed(first: Rgb, second: Rgb, share: float) -> Rgb:
    """The colour that has this `share` of the second."""
    red, green, blue = (a + share * (b - a) for a, b in zip(first, second, strict=True))
    return red, green, blue


def _fill(chance: float, is_reached: bool) -> Rgb:
    return _mixed(_mixed(_STAND, _HIT, chance), _WHITE, 0 if is_reached else 0.55)


def _grid(
    canvas: Canvas, left: float, top: float, seats: int
) -> Iterator[tuple[tuple[int, int, int], float, float, float]]:
    """Label a chart's rows and columns, and yield each cell's index, x, y and width."""
    top += _HEADING
    tops = [top + row * _ROW + _GAP * hand.startswith("soft") for row, hand in enumerate(HANDS)]
    for hand, y in zip(HANDS, tops, strict=True):
        canvas.label(left - _LABELS / 2, y, hand)
    for seat in range(seats):
        names, width = (TO_BEAT, _COLUMN) if seat else (["first"], _FIRST_SEAT)
        heading = f"Seat {seat}, by the total to beat" if seat else "Seat 0"
        canvas.label(left + len(names) * width / 2, top - 2.3 * _ROW, heading, bold=True)
        for column, name in enumerate(names):
            x = left + column * width
            canvas.label(x + width / 2, top - 1.1 * _ROW, name, bold=name.isdigit())
            for row, y in enumerate(tops):
                yield (seat, row, column), x, y, width
        left += len(names) * width + _GAP


def _play_chart(
    canvas: Canvas,
    left: float,
    top: float,
    hits: NDArray[Any],
    is_reached: NDArray[Any],
    cost: NDArray[Any],
    worst: list[tuple[int, ...]],
) -> None:
    highest = max(cost.max(), _NOISE)
    for place, x, y, width in _grid(canvas, left, top, len(hits)):
        percent, met = round(100 * float(hits[place])), bool(is_reached[place])
        play = {0: "S", 100: "H"}.get(percent, f"{percent}%")
        canvas.box(x, y, width, _fill(percent / 100, met), LOSS if place in worst else None)
        if place in worst:
            canvas.box(x, y, _TAB, LOSS, frame=LOSS)
            canvas.label(x + _TAB / 2, y, str(worst.index(place) + 1), _WHITE, bold=True)
            canvas.label(x + (_TAB + width) / 2, y, play.rstrip("%") if place[0] else play)
            continue
        canvas.label(x + width / 2, y, play, INK if met else _FAINT)
        if cost[place] > max(highest / 100, _NOISE):
            canvas.corner(x + width, y, 0.02 + 0.11 * (cost[place] / highest) ** 0.5, LOSS)


def _win_chart(canvas: Canvas, left: float, top: float, cells: Cells) -> None:
    def percent(chance: float) -> str:
        return str(round(100 * chance)).replace("100", "W")

    for place, x, y, width in _grid(canvas, left, top, len(cells.cost)):
        exact, met = float(cells.optimal_wins[place]), bool(cells.is_reached[place])
        ink, fill = INK if met else _FAINT, _WHITE
        if cells.wins is None:
            canvas.label(x + width / 2, y, percent(exact), ink)
        else:
            estimate = float(np.nan_to_num(cells.wins[place]))
            tint = min(abs(estimate - exact) / _FULL_TINT, 1) * met
            fill = _mixed(_WHITE, _TOO_HIGH if estimate > exact else _TOO_LOW, tint)
            canvas.label(x + 0.28 * width, y, percent(estimate), ink, bold=True, size=7)
            canvas.label(x + 0.76 * width, y, percent(exact), ink, size=7)
        canvas.box(x, y, width, fill)
