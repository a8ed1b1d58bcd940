"""Learners for the tests: built by hand, or trained by the one loop."""

from dataclasses import replace
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from torch import nn

from vecgame import Trainer, TwentyOne
from vecgame.engines import open_engine
from vecgame.grading import exact
from vecgame.models import MLP, Setup
from vecgame.training import evaluator

TWO = TwentyOne(players=2, decks=0)


class Residual(nn.Module):
    """A user's network, with an embedding, LayerNorm and a residual block."""

    def __init__(self, game):
        super().__init__()
        starts = torch.tensor([0, *game.observation_sizes]).cumsum(0)
        self.register_buffer("starts", starts[:-1], persistent=False)
        self.embedding = nn.Embedding(int(starts[-1]), 8)
        self.block = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.Tanh())
        self.head = nn.Linear(8, len(game.actions) + 1)

    def forward(self, observation, legal):
        x = self.embedding(observation.long() + self.starts).mean(1)
        return self.head(x + self.block(x))


def setup_for(game, games=None, network=lambda game: MLP(game, [64, 64]), backend="auto", **more):
    return Setup(open_engine(game, "cpu", backend), lambda: network(game), games=games, **more)


def no_sample_scores(evaluator, policies, games_trained=0):
    return [{} for _ in policies]


def trained(learner, game, games="null", *settings, model=None, **own_settings):
    """A learner of this class at the end of a run with no solver and no sample games."""
    keys = f"games={games}", "device=cpu", "grades=1", *settings
    keys += tuple(f"learner.{key}={value}" for key, value in own_settings.items())
    with (
        TemporaryDirectory() as out,
        patch.object(exact, "_solver_or_reason", return_value=""),
        patch.object(evaluator.Evaluator, "sample_scores", no_sample_scores),
    ):
        trainer = Trainer(*keys, f"out={out}", game=game, model=model, learner=learner)
        trainer.train_to_end()
    return trainer.learner


def stacked(kind, setup, own_settings, **settings):
    """One learner for runs with the seeds 0, 1 and so on, each of which has its own settings."""
    seeds = range(len(own_settings))
    return kind(replace(setup, seeds=seeds, own_settings=own_settings), **settings)


def of_run(tensors, run):
    """One run's part of a stack's curves or state."""
    return {name: tensor[run] for name, tensor in tensors.items()}


def assert_same_state(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)
