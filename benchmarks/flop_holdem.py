"""Times a grade of flop hold'em, and draws a run's curve beside the published figures."""

import argparse
import resource
import time
from pathlib import Path

from benchmarks.commands import ROOT
from vecgame import Run, grade
from vecgame.display import new_figure, short, write_figure
from vecgame.runs.curves import curve

_PUBLISHED = {"NFSP": 47, "Deep CFR": 37}  # in mbb; Brown et al., 2019, arXiv:1811.00164


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.flop_holdem", description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of experiment=flop_holdem")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=ROOT / "docs/images/flop-holdem.png")
    given = parser.parse_args()
    run, began = Run(given.run, given.device), time.perf_counter()
    found, seconds = grade(run.game, run.policy), time.perf_counter() - began
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{1000 * found['nash_conv']:.1f} mbb, graded in {seconds:.1f} s and {gigabytes:.1f} GB")

    hands, _, grades = zip(*curve(run.metrics, "nash_conv"), strict=True)
    figure = new_figure(6, 3.2)
    axes = figure.subplots()
    axes.plot(hands, [1000 * each for each in grades], "o-", label="mirror")
    for (name, mbb), style in zip(_PUBLISHED.items(), (":", "--"), strict=True):
        axes.axhline(mbb, color="0.3", ls=style, label=f"{name}, as published")
    axes.set(xlabel="hands trained on", ylabel="NashConv in mbb", xlim=0, ylim=0)
    axes.xaxis.set_major_formatter(lambda hands, _: short(hands))
    axes.legend(frameon=False)
    write_figure(figure, given.out, dpi=130)


if __name__ == "__main__":
    main()
