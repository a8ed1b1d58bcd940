"""Measures vecgame and its peers, prints a table, and saves benchmark.json and benchmark.png."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import numba
import torch
from matplotlib.figure import Figure as Plot

from benchmarks import commands, paths, peers, poker, simulator, sweeps
from benchmarks.options import add_figure_format
from benchmarks.timing import Figure, processor
from vecgame import VecgameError
from vecgame.display import short, write_figure
from vecgame.engines.devices import find_device
from vecgame.runs.folder import plain

_PARTS = (
    "casino",
    "counting",
    "paths",
    "scaling",
    "peers",
    "poker",
    "grid",
    "start",
    "training",
    "sweeps",
)
_ROW = "{:20}{:21}{:20}{:>8}{:>11} {:10}{:>22}{:>9}{:>7}"


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{processor()}, {device}, {torch.get_num_threads()} threads"


def _line(f: Figure) -> str:
    median, low, high = map(short, (f.median, f.low, f.high))
    memory = "" if f.megabytes is None else f"{f.megabytes:.0f}"
    numbers = median, f.unit, f"{low} to {high}", f"{f.compile_seconds:.1f}", memory
    return _ROW.format(f.work, f.game, f.engine, f.tables or "", *numbers)


def _draw(figures: list[Figure], title: str) -> Plot:
    """Games a second by tables: a row for each kind of work, and a column for each game."""
    works = "whole games", "steps", "training"
    plot = Plot(figsize=(14, 9), layout="constrained")
    grid = plot.subplots(len(works), len(simulator.GAMES), sharex=True, sharey=True)
    engines = list(dict.fromkeys(f.engine for f in figures if f.work in works))
    for work, axes in zip(works, grid, strict=True):
        for game, axis in zip(simulator.GAMES, axes, strict=True):
            axis.set(title=f"{work}: {game}", xscale="log", yscale="log", xlim=(100, 2e6))
            axis.grid(alpha=0.3)
            for number, engine in enumerate(engines):
                line = [f for f in figures if (f.work, f.game, f.engine) == (work, game, engine)]
                if line and line[0].tables == 1:
                    axis.axhline(line[0].median, ls=":", color=f"C{number}", label=engine)
                elif line:
                    x, y = [f.tables for f in line], [f.median for f in line]
                    spread = [[f.median - f.low for f in line], [f.high - f.median for f in line]]
                    axis.errorbar(x, y, spread, fmt="o-", color=f"C{number}", label=engine)
            if axis.has_data():
                axis.legend(fontsize=7)
    plot.supxlabel("tables")
    plot.supylabel("finished games a second: the median, with bars from lowest to highest")
    plot.suptitle(title, parse_math=False)
    return plot


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--quick", action="store_true", help="fewer sizes, samples and seeds")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--out", type=Path, default=time.strftime("outputs/benchmark-%F-%H-%M-%S"))
    add_figure_format(parser)
    options = parser.parse_args()
    device, quick = find_device(options.device), options.quick
    if (options.out / "benchmark.json").exists():
        raise VecgameError(f"{options.out} already holds a benchmark; choose another --out")
    options.out.mkdir(parents=True, exist_ok=True)
    samples = 3 if quick else 5
    sizes = [1 << 16, 1 << 20] if quick else [1 << 10, 1 << 13, 1 << 16, 1 << 20]
    parts: dict[str, Callable[[], Iterator[Figure]]] = {
        "casino": lambda: simulator.casino(device, samples),
        "counting": lambda: simulator.counting(device, samples),
        "paths": lambda: paths.paths(device, samples),
        "scaling": lambda: paths.scaling(device, 3),
        "poker": lambda: poker.poker(samples),
        "peers": lambda: peers.peers(samples),
        "grid": lambda: simulator.grid(device, sizes, 3),
        "start": lambda: commands.start_up(device, 1 if quick else 3),
        "training": lambda: commands.training(device, 1 if quick else 3),
        "sweeps": lambda: sweeps.sweeps(device, 1 if quick else 3),
    }
    versions = {"torch": torch.__version__, "numba": numba.__version__}
    hardware, figures = _hardware(device), []
    print(hardware)
    print(_ROW.format("work", "game", "engine", "tables", "median", "", "range", "compile", "MB"))
    for part in options.only:
        for figure in parts[part]():
            print(_line(figure), flush=True)
            figures.append(figure)
            record = {"hardware": hardware, **versions, "figures": [*map(asdict, figures)]}
            (options.out / "benchmark.json").write_text(json.dumps(plain(record), indent=1))
    write_figure(_draw(figures, hardware), options.out / "benchmark.png", options.figures)
    print(f"written to {options.out}")


if __name__ == "__main__":
    try:
        main()
    except (VecgameError, OSError) as error:
        sys.exit(f"error: {error}")
