"""Casino blackjack."""

from vecgame.games.blackjack.charts.chart import Chart
from vecgame.games.blackjack.game import Blackjack

__all__ = ["Blackjack", "Chart"]
