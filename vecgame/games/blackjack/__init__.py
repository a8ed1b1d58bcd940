"""Casino blackjack."""

from vecgame.games.blackjack.charts.chart import Chart
from vecgame.games.blackjack.counting.counter import Counter
from vecgame.games.blackjack.counting.deriving import derive_indices
from vecgame.games.blackjack.counting.pricing import count
from vecgame.games.blackjack.counting.removal import removal_effects
from vecgame.games.blackjack.game import Blackjack
from vecgame.games.blackjack.shoe.game import BlackjackShoe

__all__ = [
    "Blackjack",
    "BlackjackShoe",
    "Chart",
    "Counter",
    "count",
    "derive_indices",
    "removal_effects",
]
