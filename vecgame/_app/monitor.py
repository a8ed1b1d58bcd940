"""Measures a policy in training: exactly where a solver exists, and in a few sample games."""

from vecgame._backends import Engine
from vecgame._solver import Solver
from vecgame.arena import Arena, Match
from vecgame.models import Random, Threshold
from vecgame.policy import Policies, Policy

_SEED = 2**62  # the same deals every time, so that the curves move only with the policy
_LARGE_TABLE = 1 << 17


def is_large(engine: Engine) -> bool:
    """Whether asking a policy about every observation takes long, or cannot be done."""
    return not 0 < engine.game.table_size < _LARGE_TABLE


def exact_scores(solver: Solver, policy: Policy) -> dict[str, float]:
    """The solver's grade, and each seat's value."""
    grade = solver.grade(policy)
    values = {f"value/seat_{seat}": value for seat, value in enumerate(grade["value"])}
    return {solver.metric: grade[solver.metric], **values}


def sampled_scores(engine: Engine, policy: Policy) -> dict[str, float]:
    """Each seat's results in self-play, and what the policy earns above fixed baselines.

    With several seats that is its mean reward against them. With one, it is its mean reward less
    theirs on the same deals.
    """
    game, large = engine.game, is_large(engine)
    baselines: dict[str, Policy] = {"random": Random()}
    if Threshold.plays(game):
        baselines["threshold_17"] = Threshold(game, 17)

    def play(*policies: Policy) -> Match:
        team = Policies(engine, policies, tables=False)
        seating = [0] + [len(policies) - 1] * (game.seats - 1)
        return Arena(engine, team, seating).play(12_000 if large else 30_000, _SEED)

    own = play(policy)
    scores: dict[str, float] = {}
    for seat, score in enumerate(own.seats):
        scores |= {f"value/seat_{seat}": score.mean, f"win_rate/seat_{seat}": score.win_rate}
    for name, baseline in baselines.items():
        margin = play(policy, baseline).mean if game.seats > 1 else own.mean - play(baseline).mean
        scores[f"baseline/{name}"] = margin
    return scores
