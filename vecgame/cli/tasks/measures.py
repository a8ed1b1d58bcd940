"""The tasks that measure one policy: match, exact and strategy."""

import math
from collections import Counter
from dataclasses import asdict
from statistics import fmean
from typing import Any

from vecgame.arena import Arena
from vecgame.checks import VecgameError
from vecgame.cli.tasks.evaluation import SHOE_KEYS, Evaluation, Report, Task
from vecgame.display import short
from vecgame.grading.exact import grade, solver_for, values_against
from vecgame.grading.solver import Metric
from vecgame.progress import progress_bar, show

_MOST_TOLD_APART, _RAREST_PRINTED = 1_000_000, 0.01


def match(job: Evaluation) -> Report:
    """Play the policy in each seat against its opponents."""
    games, (fields, heading) = job.config.games or 1_000_000, job.heading()
    (team, seating), payoffs = job.seated(), Counter[int]()
    arena = Arena(job.engine, team, seating, job.config.tables)
    in_kernel = job.engine.plays_in_kernel(team)
    with progress_bar(games):
        told = None if in_kernel else payoffs
        result = arena.play(games, job.config.seed, lambda n: show(n, f"{short(n)} games"), told)
    if in_kernel:  # which keeps only sums, so its first games are played once more
        again = Arena(job.engine, team, seating, job.engine.tables(job.config.tables))
        again.play(min(games, _MOST_TOLD_APART), job.config.seed, payoffs=payoffs)
    spread, spread_lines = _spread(payoffs, job.game.scale)
    if job.game.seats > 1:
        fields["opponents"] = job.opponent_names or [job.name]
        heading += f", against {job.opponents_in_words()}"
    fields |= asdict(result) | spread | {"objective": result.mean}
    low, high = result.mean - result.margin, result.mean + result.margin
    interval = [f"95% interval of the mean: {low:+.5f} to {high:+.5f}"] * (result.shoes > 1)
    lines = [heading, str(result), *interval, *spread_lines]
    return fields | {"low95": low, "high95": high}, "\n".join(lines)


def _spread(payoffs: Counter[int], scale: int) -> tuple[dict[str, Any], list[str]]:
    """The standard deviation of one game's reward, and the share of each reward."""
    games = payoffs.total()
    shares = {payoff / scale: payoffs[payoff] / games for payoff in sorted(payoffs)}
    mean = sum(reward * share for reward, share in shares.items())
    sd = math.sqrt(sum((reward - mean) ** 2 * share for reward, share in shares.items()))
    common = [f"{r:+.3g} {share:.1%}" for r, share in shares.items() if share >= _RAREST_PRINTED]
    results = [{"reward": reward, "share": share} for reward, share in shares.items()]
    lines = [f"sd {sd:.4f} in {games:,} games; usual results: {', '.join(common) or 'none'}"]
    return {"sd": sd, "results": results, "results_games": games}, lines


def exact(job: Evaluation) -> Report:
    """Solve for the policy in every seat, or in each seat in turn against its opponents."""
    if job.opponent_names:
        return _exact_match(job)
    solver = solver_for(job.game)
    figures = grade(job.game, job.policy)
    fields, heading = job.heading()
    lines = [heading, *_lines(figures)]
    lines += [f"{label:20}{text:>11}" for label, text in solver.remarks(figures).items()]
    fields["objective"] = figures[solver.metric.name]
    return fields | figures, "\n".join([*lines, f"assumes {solver.assumes}"])


def _exact_match(job: Evaluation) -> Report:
    """What `match` estimates."""
    values = values_against(job.game, job.policy, [*map(job.load, job.opponent_names)])
    figures = {"value": values, "mean": fmean(values)}
    (fields, heading), assumes = job.heading(), solver_for(job.game).assumes
    fields |= {"opponents": job.opponent_names, "objective": figures["mean"], "assumes": assumes}
    heading += f", against {job.opponents_in_words()}"
    return fields | figures, "\n".join([heading, *_lines(figures), f"assumes {assumes}"])


def _lines(figures: dict[str, Any]) -> list[str]:
    """A line for each figure that is a number or a list of them."""
    lines = []
    for name, value in figures.items():
        numbers = value if isinstance(value, list) else [value]
        if isinstance(value, bool):
            lines.append(f"{name:20}{str(value).lower():>11}")
        elif all(isinstance(number, int | float) for number in numbers):
            lines.append(f"{name:20}" + "".join(f"{number:11.6f}" for number in numbers))
    return lines


def strategy(job: Evaluation) -> Report:
    """Draw the policy beside the optimum, and export its choices."""
    fields, summary = exact(job)
    solver, files = solver_for(job.game), []
    if sketch := solver.sketch(job.policy, job.heading()[1]):
        files.append(job.add_figure(sketch(), "strategy"))
    if exported := solver.export(job.policy, job.folder):
        files.append(exported.name)
    if not files:
        raise VecgameError(f"{type(solver).__name__} has no `sketch` or `export`; use task=exact")
    return fields, f"{summary}\nsee {' and '.join(files)}"


def _exact_metric(job: Evaluation) -> Metric:
    return _MEAN if job.opponent_names else solver_for(job.game).metric


_MEAN = Metric("mean", lower_is_better=False, floor=None)
MATCH = Task(match, reads=("policy", "opponents", *SHOE_KEYS), metric=lambda _: _MEAN)
EXACT = Task(exact, reads=("policy", "opponents", *SHOE_KEYS), metric=_exact_metric)
STRATEGY = Task(strategy, reads=("policy", *SHOE_KEYS), writes=("strategy.*",))
