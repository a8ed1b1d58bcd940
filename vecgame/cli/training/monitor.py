"""Measures a policy in training: exactly where a solver exists, and in a few sample games."""

from contextlib import suppress

from vecgame.arena import Arena, Match
from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine
from vecgame.grading import grade
from vecgame.models import Random
from vecgame.policy import Lookup, Policy, UnrepeatableError, fits_a_lookup, require_fit, tabulate
from vecgame.runs.curves import against
from vecgame.runs.names import load_policy
from vecgame.solver import Metric
from vecgame.teams import Policies

_SEED = 2**62  # the same deals every time, so that the curves move only with the policy
_LARGE_LOOKUP = 1 << 17


def is_large(engine: Engine) -> bool:
    """Whether asking a policy about every observation takes long, or cannot be done."""
    return not 0 < engine.game.table_size < _LARGE_LOOKUP


def tabulated(engine: Engine, policy: Policy) -> Policy:
    """`policy` as a lookup on the device if it can be one, so that it is asked only once."""
    require_fit(policy, engine.game)
    if fits_a_lookup(policy, engine.game):
        with suppress(UnrepeatableError):  # the sample games will warn of it
            return Lookup(engine.game, tabulate(policy, engine.game, engine.device))
    return policy


def exact_scores(game: Game, metric: Metric, policy: Policy) -> dict[str, float]:
    """The solver's grade, and each seat's value; nothing if the policy does not repeat."""
    try:
        figures = grade(game, policy)
    except UnrepeatableError:
        return {}
    values = {f"value/seat_{seat}": float(value) for seat, value in enumerate(figures["value"])}
    return {metric.name: float(figures[metric.name]), **values}


class SampleGames:
    """Plays one policy after another against the same baselines, which are tabulated only once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        if isinstance(engine.game.baselines, str):
            raise VecgameError("a game's `baselines` must be a tuple of names")
        baselines = [
            load_policy(name, engine.game, engine.device) for name in engine.game.baselines
        ]
        self._team = Policies(engine, [Random(), *baselines])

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
        for number, name in enumerate(self._engine.game.baselines, 1):
            if self._engine.game.seats > 1:
                scores[against(name).name] = self._play(0, number).mean
            else:
                scores[against(name).name] = own.mean - self._play(number, number).mean
        return scores

    def _play(self, player: int, opponents: int) -> Match:
        engine = self._engine
        arena = Arena(engine, self._team, [player] + [opponents] * (engine.game.seats - 1))
        return arena.play(12_000 if is_large(engine) else 30_000, _SEED)
