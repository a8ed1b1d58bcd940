"""task=crossplay: every policy against every other, on the same deals."""

from itertools import product
from pathlib import Path

import numpy as np

from vecgame.arena import Arena, Match, seated
from vecgame.checks import VecgameError
from vecgame.cli.progress import progress_bar
from vecgame.cli.spreadsheets import write_csv
from vecgame.cli.tasks.evaluation import Evaluation, Report
from vecgame.core import title_of
from vecgame.display import Z95, aligned, new_figure
from vecgame.runs.names import find_run
from vecgame.runs.run import Run
from vecgame.teams import Policies

_MOST = 32


def _contestants(job: Evaluation) -> dict[str, str]:
    """The policies' names by their labels. One run alone means all its generations."""
    names = job.names
    if len(names) == 1 and not job.opponent_names and (found := find_run(names[0])):
        generations = Run(found[0]).generations
        if generations and not found[1]:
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
    each = -(-job.config.games // len(pairs)) if job.config.games else 200_000
    cells: dict[tuple[str, str], Match] = {}
    with progress_bar(len(pairs)) as show:
        for row, column in pairs:
            show(len(cells), f"{row} against {column}")
            cells[row, column] = arena(rows[row], columns[column]).play(each, job.config.seed)

    mean = [[cells[row, column].mean for column in columns] for row in rows]
    stderr = [[cells[row, column].stderr for column in columns] for row in rows]
    header = ["policy", "opponents", "games", "mean", "stderr", "low95", "high95", "win_rate"]
    records = [
        [
            *pair,
            c.games,
            c.mean,
            c.stderr,
            c.mean - Z95 * c.stderr,
            c.mean + Z95 * c.stderr,
            c.win_rate,
        ]
        for pair, c in cells.items()
    ]
    write_csv(job.folder / "crossplay.csv", [header, *records])
    title = f"mean reward of the row against the column, with 95% intervals\n{title_of(job.game)}"
    _draw(job.folder / "crossplay.png", title, [*rows], [*columns], mean, stderr)
    text = {pair: f"{c.mean:+.4f} +- {Z95 * c.stderr:.4f}" for pair, c in cells.items()}
    table = [["", *columns], *([row, *(text[row, column] for column in columns)] for row in rows)]
    fields = {"policies": [*rows], "opponents": [*columns], "mean": mean, "stderr": stderr}
    games = sum(cell.games for cell in cells.values())
    return {**fields, "games": games}, f"{title}\n{aligned(table)}\nsee crossplay.png"


def _draw(
    path: Path,
    title: str,
    rows: list[str],
    columns: list[str],
    mean: list[list[float]],
    stderr: list[list[float]],
) -> None:
    label = 0.08 * max(map(len, rows))
    size = max(3 + label + 0.9 * len(columns), 7), 2 + label / 2 + 0.6 * len(rows)
    figure = new_figure(*size)
    axis = figure.subplots()
    image = axis.imshow(mean, cmap="viridis", aspect="auto")
    for (row, column), value in np.ndenumerate(mean):
        colour = "black" if value - np.min(mean) > 0.55 * np.ptp(mean) else "white"
        text = f"{value:+.4f}\n±{Z95 * stderr[row][column]:.4f}"
        axis.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    axis.set_xticks(range(len(columns)), columns, rotation=30, ha="right", parse_math=False)
    axis.set_yticks(range(len(rows)), rows, parse_math=False)
    axis.set(xlabel="opponents", ylabel="policy")
    figure.suptitle(title, fontsize=10)
    figure.colorbar(image)
    figure.savefig(path)
