"""Casino blackjack."""

from vecgame.games.blackjack._chart import Chart
from vecgame.games.blackjack._game import Blackjack

__all__ = ["Blackjack", "Chart"]
