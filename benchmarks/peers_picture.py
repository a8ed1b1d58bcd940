"""Draws the table of peers in docs/performance.md, so that the picture and the page agree."""

import argparse
import re
from itertools import groupby
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.commands import ROOT
from benchmarks.options import add_figure_format
from vecgame.display import short, write_figure

_ROW = re.compile(r"^\| ([^|]+) \| ([^|]+) \| ([\d.]+) \| ([\d.]+) \| [\d,.]+ \|$", re.M)


class _Contest(NamedTuple):
    work: str
    peer: str
    theirs: str  # in millions of games a second
    ours: str


def draw(page: str) -> Figure:
    """For each kind of work, a bar for vecgame and one for each peer."""
    section = page.partition("## Beside the peers")[2].partition("\n## ")[0]
    contests = [_Contest(*row) for row in _ROW.findall(section)]
    figure = Figure(figsize=(8.5, 0.42 * len(contests) + 2.4), layout="constrained")
    axes, height = figure.subplots(), 0.0
    places, works = [], []
    for work, group in groupby(contests, key=lambda contest: contest.work):
        peers, top = list(group), height
        bars = [("vecgame", peers[0].ours), *((each.peer, each.theirs) for each in peers)]
        for name, millions in bars:
            rate = float(millions) * 1e6
            bar = axes.barh(height, rate, color="C0" if name == "vecgame" else "0.7")
            axes.bar_label(bar, [f"{name}  {short(rate)}"], padding=4, fontsize=9)
            height += 1
        places.append((top + height - 1) / 2)
        works.append(work.replace(", ", ",\n"))
        height += 0.7
    axes.set_yticks(places, works)
    axes.set(xscale="log", xlim=(1e3, 2e9), xlabel="finished games a second", ylim=(height - 1, -1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers_picture", description=__doc__)
    add_figure_format(parser)
    page = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    write_figure(draw(page), ROOT / "docs" / "images" / "peers.png", parser.parse_args().figures)


if __name__ == "__main__":
    main()
