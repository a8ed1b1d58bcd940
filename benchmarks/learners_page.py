"""Turns the comparison of learners into a section of the manual and its figure."""

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.timing import processor
from vecgame.display import new_figure, short, write_figure
from vecgame.grading.solver import NASH_CONV, REGRET, Metric
from vecgame.runs.curves import Point
from vecgame.sweeps.figure import draw_curves
from vecgame.sweeps.statistics import Estimate, estimate


class Contest(NamedTuple):
    """A game on which the learners are compared."""

    title: str
    keys: tuple[str, ...]
    metric: Metric
    unable: tuple[str, ...] = ()  # the learners that cannot play it


class Outcome(NamedTuple):
    """A learner's chosen settings, and a curve for each seed."""

    settings: tuple[str, ...]
    curves: list[list[Point]]

    def final(self, metric: Metric) -> Estimate:
        return estimate([curve[-1].value for curve in self.curves], metric)


GAMES = {
    "twenty_one": Contest("Four-player 21", ("game=twenty_one", "game.decks=0"), NASH_CONV),
    "blackjack": Contest("Six-deck blackjack", ("game=blackjack",), REGRET, unable=("league",)),
    "leduc": Contest("Leduc poker", ("game=leduc",), NASH_CONV),
}
_OURS = "selfplay", "league", "mirror"
_HEADING = "## At equal time"


def write_page(
    results: Mapping[str, Mapping[str, Outcome]],
    grids: Mapping[str, Mapping[str, list[float]]],
    folder: Path,
    figures: str,
) -> Path:
    """Write the section and its figure, from each game's outcomes. The rest of the page stays."""
    figure = new_figure(4.3 * len(results), 5.6)
    for axes, (game, outcomes) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        curves = {learner: outcome.curves for learner, outcome in outcomes.items()}
        draw_curves(axes, curves, GAMES[game].metric, along="seconds", spans_runs=True)
        axes.set_title(GAMES[game].title)
    write_figure(figure, folder / "images" / "learners.png", figures)
    runs = next(iter(outcomes.values())).curves
    parts = [
        _HEADING,
        _paragraph(
            f"Each learner trains for {runs[0][-1].seconds:g} seconds on one core ({processor()}), "
            f"and is graded exactly. Curves are means over {len(runs)} seeds, a band spans the "
            "seeds, and the tables give 95% intervals. Twenty-one uses the infinite deck. "
            "`make compare` writes this section."
        ),
        "![Exact grades of the learners against time](images/learners.png)",
        *(part for game, outcomes in results.items() for part in _section(GAMES[game], outcomes)),
        "### Tuning",
        _paragraph(
            "On each game, every learner tried each combination of these values for the same time, "
            "on a seed of its own, and the best was trained afresh. All else is the default. A "
            "league needs opponents, so it skips blackjack."
        ),
        _table(["Learner", "Values tried"], [[f"`{name}`", _tried(grids[name])] for name in grids]),
    ]
    page = folder / "comparison.md"
    before, _, rest = (page.read_text("utf-8") if page.exists() else "").partition(_HEADING)
    _, next_heading, after = rest.partition("\n## ")
    page.write_text(before + "\n\n".join(parts) + "\n" + next_heading + after, encoding="utf-8")
    return page


def _section(game: Contest, outcomes: Mapping[str, Outcome]) -> list[str]:
    finals = {learner: outcome.final(game.metric) for learner, outcome in outcomes.items()}
    ranked = sorted(finals, key=lambda learner: finals[learner].mean)
    rows = [
        [
            f"`{learner}`",
            f"{_rounded(finals[learner].mean)} ± {_rounded(finals[learner].half_width)}",
            short(fmean(curve[-1].games for curve in outcomes[learner].curves)),
            " ".join(f"`{setting}`" for setting in outcomes[learner].settings),
        ]
        for learner in ranked
    ]
    head = ["Learner", f"Final `{game.metric.name}`", "Games", "Chosen settings"]
    return [f"### {game.title}", _table(head, rows), _paragraph(_losses(ranked))]


def _losses(ranked: list[str]) -> str:
    """Say which baselines are ahead of each of our learners."""
    sentences = []
    for place, learner in enumerate(ranked):
        ahead = [f"`{other}`" for other in ranked[:place] if other not in _OURS]
        if learner in _OURS and ahead:
            sentences.append(f"Our `{learner}` ends behind {', '.join(ahead)}.")
    return " ".join(sentences) or "No baseline ends ahead of one of our learners."


def _rounded(number: float) -> str:
    """Two significant digits, without an exponent."""
    return f"{number:.{max(1 - math.floor(math.log10(abs(number))), 0)}f}" if number else "0"


def _tried(grid: Mapping[str, list[float]]) -> str:
    return "; ".join(f"`{key}` {', '.join(map(str, values))}" for key, values in grid.items())


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False)


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])
