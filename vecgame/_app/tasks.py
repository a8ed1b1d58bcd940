"""The tasks that measure one policy: match, exact, strategy and hand."""

from dataclasses import asdict

from vecgame._app.evaluation import Evaluation, Report
from vecgame._app.progress import progress_bar, short
from vecgame._checks import VecgameError
from vecgame._solver import solver_for
from vecgame.arena import Arena, Score
from vecgame.games._cards import card_value
from vecgame.games.blackjack import Blackjack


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


def hand(job: Evaluation) -> Report:
    """Value each action for one blackjack hand."""
    from vecgame.games.blackjack._solver import BlackjackSolver

    config, solver = job.config, job.game._solver()
    if not isinstance(solver, BlackjackSolver):
        raise VecgameError(f"task=hand is for blackjack, not {job.game.name}")
    if config.hand is None or config.upcard is None:
        raise VecgameError("task=hand needs a hand and an upcard, as in hand=[8,8] upcard=10")
    for name in job.names:  # it only brings its game, but must exist
        job.load(name)
    shown = config.upcard if isinstance(config.upcard, list) else [config.upcard]
    actions = solver.hand([*map(card_value, config.hand)], [*map(card_value, shown)])
    ranked = sorted(actions.items(), key=lambda item: -item[1])
    lines = [f"{','.join(config.hand)} against {','.join(map(str, shown))} on {job.game_text()}"]
    lines += [f"{action:10}{value:+.6f}" for action, value in ranked]
    fields = {"hand": config.hand, "upcard": config.upcard, "actions": actions}
    return fields | {"best": ranked[0][0], "assumes": solver.assumes}, "\n".join(lines)
