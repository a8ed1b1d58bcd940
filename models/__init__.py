"""Networks, policies and learners. The names here are the ones that `_target_` keys use."""

from vecgame.models._baselines import Random, Threshold
from vecgame.models._evolution import Evolution
from vecgame.models._genome import Genome
from vecgame.models._league import League
from vecgame.models._learner import Learner, Setup
from vecgame.models._networks import MLP, NetworkPolicy
from vecgame.models._original_league import OriginalLeague, OriginalNetwork
from vecgame.models._planners import DrawCount, Rollout
from vecgame.models._selfplay import SelfPlay
from vecgame.models._tiny_backprop import TinyBackprop, TinyNetwork

__all__ = [
    "MLP",
    "DrawCount",
    "Evolution",
    "Genome",
    "League",
    "Learner",
    "NetworkPolicy",
    "OriginalLeague",
    "OriginalNetwork",
    "Random",
    "Rollout",
    "SelfPlay",
    "Setup",
    "Threshold",
    "TinyBackprop",
    "TinyNetwork",
]
