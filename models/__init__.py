"""Networks, policies and learners. The names here are the ones that `_target_` keys use."""

from vecgame.models._baselines import Random, Threshold
from vecgame.models._evolution import Evolution
from vecgame.models._genome import Genome
from vecgame.models._original_league import OriginalLeague, OriginalNetwork
from vecgame.models._planners import DrawCount, Rollout
from vecgame.models._tiny_backprop import TinyBackprop, TinyNetwork
from vecgame.models.learners.base import Learner, Setup
from vecgame.models.learners.league import League
from vecgame.models.learners.selfplay import SelfPlay
from vecgame.models.mlp import MLP
from vecgame.models.networks import NetworkPolicy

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
