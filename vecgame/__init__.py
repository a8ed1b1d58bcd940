"""Card games by the thousand as tensors. docs/python.md lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vecgame import links, openmp  # noqa: F401
from vecgame.arena import Match, Score, match
from vecgame.checks import VecgameError
from vecgame.core import Game, State
from vecgame.engines import Graphs
from vecgame.env import Env
from vecgame.games.blackjack import (
    Blackjack,
    BlackjackShoe,
    Chart,
    Counter,
    count,
    derive_indices,
    removal_effects,
)
from vecgame.games.flop_holdem import FlopHoldem
from vecgame.games.holdem import Holdem
from vecgame.games.small_poker import Kuhn, Leduc
from vecgame.games.twenty_one import TwentyOne
from vecgame.grading.exact import grade
from vecgame.policy import Policy, View
from vecgame.runs.names import load_policy
from vecgame.runs.run import Run

if TYPE_CHECKING:
    from vecgame.sweeps.results import Sweep
    from vecgame.training.trainer import Trainer, train

__all__ = [
    "Blackjack",
    "BlackjackShoe",
    "Chart",
    "Counter",
    "Env",
    "FlopHoldem",
    "Game",
    "Graphs",
    "Holdem",
    "Kuhn",
    "Leduc",
    "Match",
    "Policy",
    "Run",
    "Score",
    "State",
    "Sweep",
    "Trainer",
    "TwentyOne",
    "VecgameError",
    "View",
    "count",
    "derive_indices",
    "grade",
    "load_policy",
    "match",
    "removal_effects",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import training only on first use, as the simulator needs neither Hydra nor TensorBoard."""
    if name in ("Trainer", "train"):
        return getattr(import_module("vecgame.training.trainer"), name)
    if name == "Sweep":
        return import_module("vecgame.sweeps.results").Sweep
    raise AttributeError(f"module 'vecgame' has no attribute '{name}'")
