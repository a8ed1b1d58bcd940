"""The task that only blackjack has: task=hand."""

from vecgame.checks import VecgameError
from vecgame.cli.tasks.evaluation import Evaluation, Report
from vecgame.core import title_of
from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.cards import card_value
from vecgame.grading import find_solver


def hand(job: Evaluation) -> Report:
    """Value each action for one blackjack hand."""
    config, solver = job.config, find_solver(job.game)
    if not isinstance(solver, BlackjackSolver):
        raise VecgameError(f"task=hand is for blackjack, not {job.game.name}")
    if config.hand is None or config.upcard is None:
        raise VecgameError("task=hand needs a hand and an upcard, as in hand=[8,8] upcard=10")
    for name in job.names:  # it only brings its game, but must exist
        job.load(name)
    shown = config.upcard if isinstance(config.upcard, list) else [config.upcard]
    actions = solver.hand([*map(card_value, config.hand)], [*map(card_value, shown)])
    ranked = sorted(actions.items(), key=lambda item: -item[1])
    lines = [f"{','.join(config.hand)} against {','.join(map(str, shown))} on {title_of(job.game)}"]
    lines += [f"{action:10}{value:+.6f}" for action, value in ranked]
    fields = {"hand": config.hand, "upcard": config.upcard, "actions": actions}
    return fields | {"best": ranked[0][0], "assumes": solver.assumes}, "\n".join(lines)
