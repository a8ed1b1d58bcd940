"""Measures a policy in training: exactly where a solver exists, and in a few sample games."""

from vecgame.arena import Arena, Match
from vecgame.engines import Engine
from vecgame.models import Random, Threshold
from vecgame.policy import Lookup, Policies, Policy, tabulate
from vecgame.solver import Solver

_SEED = 2**62  # the same deals every time, so that the curves move only with the policy
_LARGE_TABLE = 1 << 17


def is_large(engine: Engine) -> bool:
    """Whether asking a policy about every observation takes long, or cannot be done."""
    return not 0 < engine.game.table_size < _LARGE_TABLE


def tabulated(engine: Engine, policy: Policy) -> Policy:
    """`policy` as a table on the device if it can be one, so that it is asked only once."""
    if policy.plans or not engine.game.table_size:
        return policy
    policy._require(engine.game)
    return Lookup(engine.game, tabulate(policy, engine.game, engine.device))


def exact_scores(solver: Solver, policy: Policy) -> dict[str, float]:
    """The solver's grade, and each seat's value."""
    grade = solver.grade(policy)
    values = {f"value/seat_{seat}": value for seat, value in enumerate(grade["value"])}
    return {solver.metric: grade[solver.metric], **values}


class SampleGames:
    """Plays one policy after another against the same baselines, which are tabulated only once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._baselines: dict[str, Policy] = {"random": Random()}
        if Threshold.plays(engine.game):
            self._baselines["threshold_17"] = Threshold(engine.game, 17)
        self._team = Policies(engine, [Random(), *self._baselines.values()])

    def scores(self, policy: Policy) -> dict[str, float]:
        """Each seat's results in self-play, and what the policy earns above the baselines.

        With several seats that is its mean reward against them. With one, it is its mean reward
        less theirs on the same deals.
        """
        self._team.replace(0, policy)
        own = self._play(0, 0)
        scores: dict[str, float] = {}
        for seat, score in enumerate(own.seats):
            scores |= {f"value/seat_{seat}": score.mean, f"win_rate/seat_{seat}": score.win_rate}
        for number, name in enumerate(self._baselines, 1):
            if self._engine.game.seats > 1:
                scores[f"baseline/{name}"] = self._play(0, number).mean
            else:
                scores[f"baseline/{name}"] = own.mean - self._play(number, number).mean
        return scores

    def _play(self, player: int, opponents: int) -> Match:
        engine = self._engine
        arena = Arena(engine, self._team, [player] + [opponents] * (engine.game.seats - 1))
        return arena.play(12_000 if is_large(engine) else 30_000, _SEED)
