"""Trains both default runs, and draws the README's learning curves and learned chart.

It also draws the picture of a count.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

from benchmarks.commands import ROOT, RUNS, train
from benchmarks.options import add_figure_format
from vecgame import Blackjack, Counter, Run, count
from vecgame.display import write_figure
from vecgame.grading.exact import solver_for

_TITLES = {"twenty_one": "four-player 21, one deck", "blackjack": "six-deck blackjack"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.figures", description=__doc__)
    add_figure_format(parser)
    kind = parser.parse_args().figures
    images, figure = ROOT / "docs" / "images", Figure(figsize=(9, 3.2), layout="constrained")
    images.mkdir(exist_ok=True)
    for axis, (game, (keys, metric, _)) in zip(figure.subplots(1, 2), RUNS.items(), strict=True):
        with TemporaryDirectory() as out:
            _, rows = train(Path(out), keys)
            run = Run(out)
        axis.plot(
            *zip(*((r["seconds"], r[metric]) for r in rows if metric in r), strict=True), ".-"
        )
        axis.set_yscale("symlog", linthresh=1e-5, linscale=0.3)  # regret can fall below 0
        axis.set(title=_TITLES[game], xlabel="seconds of training", ylabel=f"exact {metric}")
        axis.grid(alpha=0.3)
        if game == "blackjack":
            sketch = solver_for(run.game).sketch(run.policy, "Learned from self-play alone")
            assert sketch
            write_figure(sketch(), images / "learned-chart.png", kind, dpi=75)
    write_figure(figure, images / "learning-curve.png", kind)
    hilo = count(Blackjack(cut_card=234), Counter(indices="i18"), games=10**9)
    title = "Hi-Lo with the Illustrious 18: six decks, cut card at 234, the best ramp from 1 to 12"
    write_figure(hilo.figure(title), images / "count.png", kind, dpi=80)


if __name__ == "__main__":
    main()
