"""Measures a policy in training by a few matches, on the same deals every time."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from vecgame.arena import Arena, Match
from vecgame.checks import VecgameError
from vecgame.engines import Engine
from vecgame.models import Random
from vecgame.policy import Policy
from vecgame.runs.curves import against
from vecgame.runs.names import load_policy
from vecgame.teams import Policies

_SEED, _FRESH_SEED = 2**62, 2**62 + 1
_GAMES, _GAMES_IF_LARGE, _MOST_RANKING_GAMES = 30_000, 12_000, 1_000_000
_LARGE_LOOKUP = 1 << 17


def is_large(engine: Engine) -> bool:
    """Whether asking a policy about every observation takes long, or cannot be done."""
    return not 0 < engine.game.table_size < _LARGE_LOOKUP


def strongest_first(baselines: Sequence[str]) -> list[str]:
    """A game lists them in that order, except for `random`, which any weak policy beats."""
    return sorted(baselines, key=lambda name: name == "random")


class SampleGames:
    """Plays one policy after another against the same baselines, which are tabulated only once."""

    def __init__(self, engine: Engine, opponents: Sequence[Policy]) -> None:
        self._engine, game = engine, engine.game
        if isinstance(game.baselines, str):
            raise VecgameError("a game's `baselines` must be a tuple of names")
        names = strongest_first(game.baselines)
        baselines = [load_policy(name, game, engine.device) for name in names]
        self._team = Policies(engine, [Random(), *opponents, *baselines])
        # The players behind each curve. Player 0 is the policy.
        self._curves = {"opponents": range(1, 1 + len(opponents))} if opponents else {}
        for number, name in enumerate(names, 1 + len(opponents)):
            self._curves[name] = range(number, number + 1)

    def scores(self, policy: Policy, ranking_games: int = 0) -> dict[str, float]:
        """Each seat's results in self-play, and what the policy earns above the baselines.

        With several seats that is its mean reward against them. With one, it is its mean reward
        less theirs on the same deals. The strongest baseline is played for `ranking_games`, if
        that is more than usual.
        """
        self._team.replace(0, policy)
        own = self._play(0, 0)
        scores: dict[str, float] = {}
        for seat, score in enumerate(own.seats):
            scores |= {f"value/seat_{seat}": score.mean, f"win_rate/seat_{seat}": score.win_rate}
        for place, (name, players) in enumerate(self._curves.items()):
            scores[against(name).name] = self._lead(players, 0 if place else ranking_games, _SEED)
        return scores

    def fresh_score(self, policy: Policy, games: int) -> float:
        """The first curve of `scores`, on other deals."""
        self._team.replace(0, policy)
        return self._lead(next(iter(self._curves.values())), games, _FRESH_SEED)

    def _lead(self, others: range, games: int, seed: int) -> float:
        play = partial(self._play, games=min(games, _MOST_RANKING_GAMES) // len(others), seed=seed)
        if self._engine.game.seats > 1:
            return fmean(play(0, other).mean for other in others)
        return play(0, 0).mean - fmean(play(other, other).mean for other in others)

    def _play(self, player: int, opponents: int, games: int = 0, seed: int = _SEED) -> Match:
        engine = self._engine
        arena = Arena(engine, self._team, [player] + [opponents] * (engine.game.seats - 1))
        return arena.play(max(games, _GAMES_IF_LARGE if is_large(engine) else _GAMES), seed)
