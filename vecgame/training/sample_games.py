"""Measures a policy in training by a few matches, on the same deals every time."""

from collections.abc import Sequence
from statistics import fmean

from vecgame.arena import Arena, Match
from vecgame.checks import VecgameError
from vecgame.engines import Engine
from vecgame.models import Random
from vecgame.policy import Policy
from vecgame.runs.curves import against
from vecgame.runs.names import load_policy
from vecgame.teams import Policies

_SEED = 2**62
_GAMES, _GAMES_IF_LARGE, _MOST_RANKING_GAMES = 30_000, 12_000, 1_000_000
_LARGE_LOOKUP = 1 << 17


def is_large(engine: Engine) -> bool:
    """Whether asking a policy about every observation takes long, or cannot be done."""
    return not 0 < engine.game.table_size < _LARGE_LOOKUP


class SampleGames:
    """Plays one policy after another against the same baselines, which are tabulated only once."""

    def __init__(self, engine: Engine, opponents: Sequence[Policy]) -> None:
        self._engine, game = engine, engine.game
        if isinstance(game.baselines, str):
            raise VecgameError("a game's `baselines` must be a tuple of names")
        baselines = [load_policy(name, game, engine.device) for name in game.baselines]
        self._team = Policies(engine, [Random(), *opponents, *baselines])
        # The players behind each curve. Player 0 is the policy.
        self._curves = {"opponents": range(1, 1 + len(opponents))} if opponents else {}
        for number, name in enumerate(game.baselines, 1 + len(opponents)):
            self._curves[name] = range(number, number + 1)

    def scores(self, policy: Policy, ranking_games: int = 0) -> dict[str, float]:
        """Each seat's results in self-play, and what the policy earns above the baselines.

        With several seats that is its mean reward against them. With one, it is its mean reward
        less theirs on the same deals. The first baseline is played for `ranking_games`, if that is
        more than usual.
        """
        self._team.replace(0, policy)
        own = self._play(0, 0, 0)
        scores: dict[str, float] = {}
        for seat, score in enumerate(own.seats):
            scores |= {f"value/seat_{seat}": score.mean, f"win_rate/seat_{seat}": score.win_rate}
        for place, (name, players) in enumerate(self._curves.items()):
            games = min(ranking_games, _MOST_RANKING_GAMES) // len(players) if place == 0 else 0
            scores[against(name).name] = fmean(self._lead(other, games) for other in players)
        return scores

    def _lead(self, other: int, games: int) -> float:
        if self._engine.game.seats > 1:
            return self._play(0, other, games).mean
        return self._play(0, 0, games).mean - self._play(other, other, games).mean

    def _play(self, player: int, opponents: int, games: int) -> Match:
        engine = self._engine
        arena = Arena(engine, self._team, [player] + [opponents] * (engine.game.seats - 1))
        return arena.play(max(games, _GAMES_IF_LARGE if is_large(engine) else _GAMES), _SEED)
