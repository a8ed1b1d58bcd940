"""Builds a run's learner on its device, ready for the next update."""

from dataclasses import asdict, replace
from typing import cast

import torch

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine, fastest_device, open_engine
from vecgame.engines.devices import find_device, require_memory
from vecgame.games.twenty_one.analysis.solver import TwentyOneSolver
from vecgame.games.twenty_one.rules import TwentyOneRules
from vecgame.grading.exact import find_solver
from vecgame.grading.solver import Metric
from vecgame.models import Learner
from vecgame.policy import Policy
from vecgame.runs.building import build_game, build_learner
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.names import load_policy
from vecgame.runs.run import Run
from vecgame.runs.targets import named_class
from vecgame.runs.trust import remember_as_own
from vecgame.training.config import TrainConfig, policy_names
from vecgame.training.grader import ranking_metrics
from vecgame.training.ranks import Ranks


def prepare_learner(config: TrainConfig, saved: Checkpoint | None, ranks: Ranks) -> Learner:
    """The learner where `saved` left it, or with the weights of `init_from`, or untrained."""
    game = build_game(config.game)
    engine = training_engine(config, game, ranks)
    engine.tables(config.tables)  # refuses more than fit
    opponents = _opponents(config, engine, solved_game(game, saved))
    learner = build_learner(
        asdict(config), engine, saved, rank=ranks.rank, ranks=ranks.count, opponents=opponents
    )
    remember_as_own(asdict(config))
    if ranks.count > 1 and not learner.distributes:
        raise VecgameError(
            f"{type(learner).__name__} runs in one process; use learner=selfplay, mirror, ppo, "
            "dqn or cfr"
        )
    if learner.games < learner.budget:
        needed = with_graphs(learner, learner.memory_needed())
        require_memory(engine.device, needed, "this model with this batch")
    if config.init_from and not saved:
        learner.warm_start(Run(config.init_from, trust=config.trust).policy_for(game))
    return learner


def with_graphs(learner: Learner, size: float) -> float:
    """The memory for steps of this `size`. Graphs keep a pool beside that of the eager calls."""
    return 2 * size if learner.setup.graphs.enabled else size


def solved_game(game: Game, saved: Checkpoint | None) -> Game:
    """The game whose solver grades a run, and gives it such opponents as `optimal`.

    A run of twenty-one that began on the infinite deck's solver goes on with it.
    """
    if saved and not saved.is_graded_on_its_deck and isinstance(find_solver(game), TwentyOneSolver):
        return replace(cast(TwentyOneRules, game), decks=0)
    return game


def ranking_metric(config: TrainConfig) -> Metric | None:
    """What will rank a run with this config."""
    game, learner = build_game(config.game), named_class("learner", config.learner)
    metrics = ranking_metrics(learner, config.opponents is not None, find_solver(game), game)
    return next(iter(metrics), None)


def training_engine(config: TrainConfig, game: Game, ranks: Ranks) -> Engine:
    """The engine on the device that the config names, or that is fastest for its learner."""
    device: str | torch.device = config.device
    learner = named_class("learner", config.learner)
    if ranks.count > 1:
        device = ranks.own_device(config.device)
    elif device == "auto":
        device = fastest_device(game, config.backend, learner.suits_gpu, learner.needs)
    if (device := find_device(device)).type == "cuda":
        torch.cuda.set_device(device)
    return open_engine(game, device, config.backend, learner.needs)


def _opponents(config: TrainConfig, engine: Engine, solved: Game) -> list[Policy]:
    if config.opponents is None:
        return []
    if not (names := policy_names("opponents", config.opponents)):
        raise VecgameError("opponents= is an empty list; leave it out for self-play")
    if engine.game.seats == 1:
        raise VecgameError(f"{engine.game.name} has one seat, so there are no opponents")
    if not (learner := named_class("learner", config.learner)).takes_opponents:
        raise VecgameError(
            f"{learner.__name__} takes no opponents; use learner=selfplay, mirror, ppo or dqn"
        )
    return [load_policy(name, solved, engine.device, trust=config.trust) for name in names]
