"""Learners for the tests: built by hand, or trained by the one loop."""

from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from vecgame import Trainer, TwentyOne
from vecgame.engines import open_engine
from vecgame.grading import exact
from vecgame.models import MLP, Setup
from vecgame.training import evaluator

TWO = TwentyOne(players=2, decks=0)


def setup_for(game, games=None, network=lambda game: MLP(game, [64, 64]), backend="auto", **more):
    return Setup(open_engine(game, "cpu", backend), lambda: network(game), games=games, **more)


def trained(learner, game, games="null", *settings, model=None, **own_settings):
    """A learner of this class at the end of a run with no solver and no sample games."""
    keys = f"games={games}", "device=cpu", "grades=1", *settings
    keys += tuple(f"learner.{key}={value}" for key, value in own_settings.items())
    with (
        TemporaryDirectory() as out,
        patch.object(exact, "_solver_or_reason", return_value=""),
        patch.object(evaluator.Evaluator, "sample_scores", lambda *_: {}),
    ):
        trainer = Trainer(*keys, f"out={out}", game=game, model=model, learner=learner)
        trainer.train_to_end()
    return trainer.learner


def assert_same_state(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)
