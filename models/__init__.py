"""Networks, policies and learners. The names here are the ones that `_target_` keys use."""

from vecgame.models.classic.original_league import OriginalLeague, OriginalNetwork
from vecgame.models.classic.tiny_backprop import TinyBackprop, TinyNetwork
from vecgame.models.counting.learner import Counting
from vecgame.models.evolution.genome import Genome
from vecgame.models.evolution.learner import Evolution
from vecgame.models.learners.cfr import CFR
from vecgame.models.learners.dqn import DQN
from vecgame.models.learners.league import League
from vecgame.models.learners.mirror import Mirror
from vecgame.models.learners.ppo import PPO
from vecgame.models.learners.selfplay import SelfPlay
from vecgame.models.networks.mlp import MLP
from vecgame.models.policies.baselines import Random, Threshold
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.policies.planners import DrawCount, Rollout
from vecgame.models.rl.batch_learner import BatchLearner
from vecgame.models.rl.collector import Collector
from vecgame.models.rl.decisions import Decisions
from vecgame.models.rl.learner import Learner, Setup
from vecgame.models.rl.network_learner import NetworkLearner
from vecgame.models.rl.optimiser import Optimiser
from vecgame.models.rl.settings import PerRun

__all__ = [
    "CFR",
    "DQN",
    "MLP",
    "PPO",
    "BatchLearner",
    "Collector",
    "Counting",
    "Decisions",
    "DrawCount",
    "Evolution",
    "Genome",
    "League",
    "Learner",
    "Mirror",
    "NetworkLearner",
    "NetworkPolicy",
    "Optimiser",
    "OriginalLeague",
    "OriginalNetwork",
    "PerRun",
    "Random",
    "Rollout",
    "SelfPlay",
    "Setup",
    "Threshold",
    "TinyBackprop",
    "TinyNetwork",
]
