"""Card games by the thousand as tensors. docs/python.md lists what is public."""

from vecgame._checks import VecgameError
from vecgame.arena import Match, Score, match
from vecgame.core import Game, State
from vecgame.env import Env
from vecgame.games.blackjack import Blackjack
from vecgame.games.holdem import Holdem
from vecgame.games.twenty_one import TwentyOne
from vecgame.policy import Policy, View

__all__ = [
    "Blackjack",
    "Env",
    "Game",
    "Holdem",
    "Match",
    "Policy",
    "Score",
    "State",
    "TwentyOne",
    "VecgameError",
    "View",
    "match",
]
