"""Twenty-one for two to six players, with no dealer."""

from vecgame.games.twenty_one.game import TwentyOne

__all__ = ["TwentyOne"]
