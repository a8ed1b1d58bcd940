"""Networks, policies and learners. The names here are the ones that `_target_` keys use."""

from vecgame.models.classic.original_league import OriginalLeague, OriginalNetwork
from vecgame.models.classic.tiny_backprop import TinyBackprop, TinyNetwork
from vecgame.models.evolution.genome import Genome
from vecgame.models.evolution.learner import Evolution
from vecgame.models.learners.base import Learner, Setup
from vecgame.models.learners.league import League
from vecgame.models.learners.selfplay import SelfPlay
from vecgame.models.networks.mlp import MLP
from vecgame.models.policies.baselines import Random, Threshold
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.policies.planners import DrawCount, Rollout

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
