"""The tasks that measure one policy: match, exact and strategy."""

from dataclasses import asdict

from vecgame.arena import Arena, Score
from vecgame.cli.progress import progress_bar, short
from vecgame.cli.tasks.evaluation import Evaluation, Report
from vecgame.games.blackjack import Blackjack
from vecgame.solver import solver_for


def _line(label: str, score: Score) -> str:
    return f"{label:8}{score.mean:+.5f} +- {score.stderr:.5f}   wins {score.win_rate:.2%}"


def match(job: Evaluation) -> Report:
    """Play the policy in each seat against its opponents."""
    games, (fields, heading) = job.config.games or 1_000_000, job.heading()
    arena = Arena(job.engine, *job.seated(), job.config.tables)
    with progress_bar(games) as show:
        result = arena.play(games, job.config.seed, lambda n: show(n, f"{short(n)} games"))
    lines = [heading, _line("mean", result) + "   (+- is one standard error)"]
    if job.game.seats > 1:
        fields["opponents"] = job.opponent_names or [job.name]
        lines[0] += f", against {', '.join(job.opponent_names) or 'itself'}"
        lines += [_line(f"seat {seat}", score) for seat, score in enumerate(result.seats)]
    lines.append(f"{result.games:,} games at {short(result.games_per_second)} games/s")
    return fields | asdict(result), "\n".join(lines)


def exact(job: Evaluation) -> Report:
    """Solve for the policy in every seat."""
    solver = solver_for(job.game)
    grade = solver.grade(job.policy)
    fields, heading = job.heading()
    lines = [heading]
    for name, value in grade.items():
        numbers = value if isinstance(value, list) else [value]
        lines.append(f"{name:20}" + "".join(f"{number:11.6f}" for number in numbers))
    if isinstance(job.game, Blackjack):
        lines.append(f"{'house edge':20}{-grade['value'][0]:11.4%}")
    lines.append(f"assumes {solver.assumes}")
    return fields | grade | {"assumes": solver.assumes}, "\n".join(lines)


def strategy(job: Evaluation) -> Report:
    """Draw the policy beside the optimum, and export its choices."""
    fields, summary = exact(job)
    solver = solver_for(job.game)
    figure = solver.picture(job.policy, job.heading()[1])
    exported = solver.export(job.policy, job.folder)
    figure.savefig(job.folder / "strategy.png")
    return fields, f"{summary}\nsee strategy.png and {exported.name}"
