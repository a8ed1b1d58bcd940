"""task=crossplay: every policy against every other, on the same deals."""

import math
import textwrap
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vecgame.arena import Arena, Match, seated
from vecgame.checks import VecgameError
from vecgame.cli.spreadsheets import write_csv
from vecgame.cli.tasks.evaluation import Evaluation, Report, Task
from vecgame.core import title_of
from vecgame.display import Figure, aligned, new_figure
from vecgame.progress import progress_bar, show
from vecgame.runs.names import find_run
from vecgame.runs.run import Run
from vecgame.teams import Policies

_MOST = 32
_USUAL_GAMES = 200_000  # in each cell, unless `games` gives the total of all cells


def _contestants(job: Evaluation) -> dict[str, str]:
    """The policies' names by their labels. One run alone means all its generations."""
    names = job.names
    if len(names) == 1 and (found := find_run(names[0])):
        folder, part = found
        run = Run(folder, trust=job.config.trust)
        if part == "members":
            if not run.members:
                raise VecgameError(f"{folder} has no members, since it is not a league")
            return {name: f"{folder}:{name}" for name in run.members}
        if (generations := run.generations) and not part and not job.opponent_names:
            return {name: f"{names[0]}:{name}" for name in generations} | {"final": names[0]}
    if len(set(names + job.opponent_names)) < 2 or not names:
        raise VecgameError(
            "task=crossplay needs several policies, as in policy=[random,threshold:17], "
            "or a run with generations"
        )
    return {name: name for name in names}


def crossplay(job: Evaluation) -> Report:
    """Each row's policy takes one seat, rotated, and a column's takes all the others."""
    rows, engine, others = _contestants(job), job.engine, job.game.seats - 1
    columns = {name: name for name in job.opponent_names} or (rows if others else {"dealer": ""})
    if job.opponent_names and not others:
        raise VecgameError(f"{job.game.name} has one seat, so there are no opponents")
    if max(len(rows), len(columns)) > _MOST:
        raise VecgameError(f"task=crossplay takes at most {_MOST} policies")
    names = [name for name in dict.fromkeys([*rows.values(), *columns.values()]) if name]
    everyone = Policies(engine, [job.load(name) for name in names])  # tabulates each only once

    def arena(row: str, column: str) -> Arena:
        if others and everyone.program:
            seating = [names.index(row)] + [names.index(column)] * others
            return Arena(engine, everyone, seating, job.config.tables)
        pair = seated(engine, job.load(row), job.load(column) if others else None)
        return Arena(engine, *pair, job.config.tables)

    pairs = list(product(rows, columns))
    each = -(-job.config.games // len(pairs)) if job.config.games else _USUAL_GAMES
    cells: dict[tuple[str, str], Match] = {}
    with progress_bar(len(pairs)):
        for row, column in pairs:
            show(len(cells), f"{row} against {column}")
            cells[row, column] = arena(rows[row], columns[column]).play(each, job.config.seed)

    mean = [[cells[row, column].mean for column in columns] for row in rows]
    stderr = [[cells[row, column].stderr for column in columns] for row in rows]
    margins = [[cells[row, column].margin for column in columns] for row in rows]
    counts = [[cells[row, column].games for column in columns] for row in rows]
    games = sum(map(sum, counts))
    _write_cells(job.folder / "crossplay.csv", cells, games)
    fewest, most = min(map(min, counts)), max(map(max, counts))
    played = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    title = (
        f"mean reward of the row against the column, +- half its 95% interval\n"
        f"{title_of(job.game)}\n{played} games in each cell, {games:,} in all"
    )
    self_play = [cells[row, column].mean for row, column in pairs if rows[row] == columns[column]]
    figure = draw_crossplay(
        title.replace("+-", "±", 1), [*rows], [*columns], mean, margins, self_play
    )
    files = job.add_figure(figure, "crossplay")
    text = {pair: f"{c.mean:+.4f} +- {_margin(c.margin)}" for pair, c in cells.items()}
    table = [["", *columns], *([row, *(text[row, column] for column in columns)] for row in rows)]
    fields = {"policies": [*rows], "opponents": [*columns], "mean": mean, "stderr": stderr}
    summary = f"{title}\n{aligned(table)}\nsee {files} and crossplay.csv"
    return {**fields, "games": games, "cell_games": counts}, summary


def _margin(margin: float) -> str:
    """Half of a 95% interval. A single shoe does not tell it."""
    return "?" if math.isnan(margin) else f"{margin:.4f}"


def _write_cells(path: Path, cells: dict[tuple[str, str], Match], total_games: int) -> None:
    header = "policy", "opponents", "games", "mean", "stderr", "low95", "high95", "win_rate"
    records = []
    for pair, c in cells.items():
        interval = c.mean - c.margin, c.mean + c.margin
        records.append([*pair, c.games, c.mean, c.stderr, *interval, c.win_rate, total_games])
    write_csv(path, [[*header, "total_games"], *records])


def _colours(mean: list[list[float]], self_play: list[float]) -> tuple[str, float, float, str]:
    """A colour map, the rewards at its two ends, and its caption. Blue is always the better end."""
    low, high = min(map(min, mean)), max(map(max, mean))
    centre, caption = 0.0, "mean reward (white: 0)"
    if low > 0 or high < 0 or (low == 0 and any(self_play)):
        if not self_play:
            return "Blues" if low > 0 else "Reds_r", low, high, "mean reward"
        centre = max(self_play)  # the fair share, where good play wastes none of the pot
        caption = f"mean reward\n(white: {centre:.3g}, the best in self-play)"
    reach = max(high - centre, centre - low) or 1
    return "RdBu", centre - reach, centre + reach, caption


def _ink(background: ArrayLike) -> str:
    """Black or white, whichever has more contrast with a colour."""
    luminance = np.dot(np.power(background, 2.2)[:3], (0.2126, 0.7152, 0.0722))
    return "black" if luminance > 0.18 else "white"


def draw_crossplay(
    title: str,
    rows: list[str],
    columns: list[str],
    mean: list[list[float]],
    margins: list[list[float]],
    self_play: list[float],
) -> Figure:
    """The table in colours. `self_play` has the means of the policies that met themselves."""
    rows, columns = ([textwrap.fill(name, 36) for name in names] for names in (rows, columns))
    left, below = (0.08 * min(max(map(len, names)), 36) for names in (rows, columns))
    pitch = max(0.6, 0.2 * max(name.count("\n") + 1 for name in rows + columns))
    width = max(2.4 + left + 1.5 * pitch * len(columns), 7)
    figure = new_figure(width, 2.2 + below / 2 + pitch * len(rows))
    axis = figure.subplots()
    colours, low, high, caption = _colours(mean, self_play)
    edges = (np.arange(len(names) + 1) - 0.5 for names in (columns, rows))
    mesh = axis.pcolormesh(*edges, mean, cmap=colours, vmin=low, vmax=high, edgecolors="white")
    figure.colorbar(mesh, label=caption)
    for (row, column), value in np.ndenumerate(mean):
        text = f"{value:+.4f}\n±{_margin(margins[row][column])}"
        ink = _ink(mesh.to_rgba(np.array(value)))
        axis.text(column, row, text, ha="center", va="center", fontsize=8, color=ink)
    slanted: dict[str, Any] = {"rotation": 30, "rotation_mode": "anchor", "ha": "right"}
    axis.set_xticks(range(len(columns)), columns, parse_math=False, **slanted)
    axis.set_yticks(range(len(rows)), rows, parse_math=False)
    axis.set(xlabel="opponents", ylabel="policy", ylim=(len(rows) - 0.5, -0.5))
    lines = (textwrap.fill(line, int(12 * width)) for line in title.splitlines())
    figure.suptitle("\n".join(lines), fontsize=10, parse_math=False)
    return figure


CROSSPLAY = Task(crossplay, reads=("policy", "opponents"), writes=("crossplay.*",))
