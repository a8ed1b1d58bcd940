"""Writes a run's config.yaml and its checkpoints."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from vecgame.engines.devices import CPU
from vecgame.models import Learner
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import (
    RESULT,
    failures_recorded,
    require_unused,
    write_config,
    write_result,
)
from vecgame.training.clock import Stopwatch
from vecgame.training.config import TrainConfig
from vecgame.training.files import FileQueue
from vecgame.training.keeper import Keeper


@contextmanager
def new_run(folder: Path, config: Mapping[str, Any], together: int) -> Iterator[None]:
    """Begin a run in an unused folder. If this block fails, the folder says why and stays free."""
    require_unused(folder)
    with failures_recorded(folder, lambda: {"together": together}):
        # This result stays only if the process is killed.
        write_result(folder, "failed", {"error": "it stopped before its first game"})
        write_config(folder, config)
        yield


class RunWriter:
    """Saves the learner at once, and then on request. `config` has every default filled in."""

    def __init__(
        self,
        folder: Path,
        learner: Learner,
        config: TrainConfig,
        clock: Stopwatch,
        saved: Checkpoint | None,
        files: FileQueue,
    ) -> None:
        self._files, self.place_in_stack = files, saved.place_in_stack if saved else None
        self._earlier_budgets = saved.budgets_before(learner.budget) if saved else []
        self.keeper = Keeper(learner, config.keep, saved)
        self._is_graded_on_its_deck = saved.is_graded_on_its_deck if saved else True
        self._folder, self._learner, self._clock = folder, learner, clock
        self._interval = config.checkpoint_seconds
        self.config = asdict(config) | {
            "game": config.game | asdict(learner.setup.game),
            "games": learner.budget,
            "trust": False,  # a run cannot vouch for itself
        }
        self.save()
        files.flush()
        write_config(folder, self.config)
        (folder / RESULT).unlink(missing_ok=True)

    def is_save_due(self) -> bool:
        """Checkpoints follow the clock, unlike logs and grades."""
        return time.perf_counter() - self._saved_at >= self._interval

    def save(self) -> None:
        """Replace the checkpoint."""
        learner = self._learner
        checkpoint = Checkpoint(
            config=self.config,
            game_id=learner.setup.game.id,
            games=learner.games,
            updates=learner.updates,
            seconds=self._clock.seconds,
            state=learner.state_dict(),
            has_own_deals=learner.setup.has_own_deals,
            is_graded_on_its_deck=self._is_graded_on_its_deck,
            policies=dict(self.keeper.policies),
            earlier_budgets=self._earlier_budgets,
            place_in_stack=self.place_in_stack,
            batch_growth=learner.setup.growth.factors,
        )
        if self._files.is_in_background:
            self._files.flush()  # so that a slow disk never lets checkpoints pile up
            copies = {key: t.detach().to(CPU, copy=True) for key, t in checkpoint.state.items()}
            checkpoint = replace(checkpoint, state=copies)
        self._files.add(partial(checkpoint.save, self._folder))
        self._saved_at = time.perf_counter()
