"""The run loop: updates a learner, and logs, grades and saves it on the way."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from numba.core import event
from torch import Tensor

from vecgame._app import monitor
from vecgame._app.checkpoint import Checkpoint
from vecgame._app.config import flattened
from vecgame._app.faults import Signals
from vecgame._app.logs import Logs
from vecgame._app.progress import short
from vecgame._app.ranks import Ranks
from vecgame._checks import VecgameError
from vecgame.chance import Stream, origin
from vecgame.models import Learner

_POINTS = 200  # on a curve of losses
_PICTURES = 4
_EARLY = 0.4  # grades are even in this power of the games, as most changes early
_UNLISTED = "out", "resume", "if_exists", "checkpoint_seconds", "grades"  # as hyperparameters


def advance(
    learner: Learner,
    ranks: Ranks,
    signals: Signals,
    after_update: Callable[[Mapping[str, Tensor | float]], None],
) -> int:
    """Update until the budget is spent, and return 0; or until a signal, and return its number."""
    signals.patient = True
    while learner.games < learner.budget:
        # Ranks must stop at the same update, and asking them makes a GPU wait.
        asks = ranks.count == 1 or learner.updates % 16 == 0
        if asks and (number := ranks.highest(signals.number)):
            return number
        # For networks that use the global generator, as dropout does.
        torch.default_generator.manual_seed(
            origin(learner.setup.seed, Stream.LEARNER) + learner.games
        )
        before, scalars = learner.games, learner.update()
        if learner.games <= before:
            raise VecgameError(f"{type(learner).__name__}.update must add to `games`")
        learner.updates += 1
        after_update(scalars)
    return 0


class Reporter:
    """What rank 0 does between updates.

    Logs and grades fall at fixed numbers of games, so a resumed run has an unbroken run's curves.
    Checkpoints follow the clock.
    """

    def __init__(
        self,
        learner: Learner,
        config: dict[str, Any],
        folder: Path,
        seconds: float,
        show: Callable[[int, str], None],
    ) -> None:
        self._learner, self._config, self._folder, self._show = learner, config, folder, show
        self._engine = learner.setup.engine
        self.solver = self._engine.game._solver()
        self.compiling = event.TimingListener()
        self.grading_seconds = 0.0
        self._origin = time.perf_counter() - seconds
        self.save()
        settings = {key: value for key, value in config.items() if key not in _UNLISTED}
        self.logs = Logs(folder, learner.games, flattened(settings))
        self._games, self._logged = learner.games, (learner.games, self.seconds)
        share = math.sqrt(learner.budget / learner.default_games)
        usual = 6 if monitor.is_large(self._engine) else 24
        self._grades = config["grades"] or min(max(round(usual * share), 3), 100)

    @property
    def compile_seconds(self) -> float:
        """Spent compiling kernels, or loading them from the cache."""
        return float(self.compiling.duration) if self.compiling.done else 0.0

    @property
    def seconds(self) -> float:
        """Since the run began, over all its starts, without compiling."""
        return time.perf_counter() - self._origin - self.compile_seconds

    def save(self) -> None:
        """Write the checkpoint."""
        learner = self._learner
        position = learner.games, learner.updates, self.seconds
        state = learner.state_dict()
        Checkpoint(self._config, self._engine.game.id, *position, state).save(self._folder)
        self._saved = time.perf_counter()

    def _passed(self, marks: int, power: float = 1) -> bool:
        """Whether the last update passed one of `marks` points, the last of which is the end."""
        budget = self._learner.budget
        before, now = ((min(n / budget, 1)) ** power for n in (self._games, self._learner.games))
        return int(marks * now) > int(marks * before)

    def after_update(self, scalars: Mapping[str, Tensor | float]) -> None:
        """Log, grade and save, if any is due."""
        grades = self._passed(self._grades, _EARLY)
        if grades or self._passed(_POINTS):
            self._log({**scalars, **self._learner.diagnostics()}, grades)
        self._games = self._learner.games
        if time.perf_counter() - self._saved >= self._config["checkpoint_seconds"]:
            self.save()

    def _log(self, scalars: Mapping[str, Tensor | float], grades: bool) -> None:
        games = self._learner.games
        values = {name: float(value) for name, value in scalars.items()}
        self._engine.check()
        for name, value in values.items():
            if not math.isfinite(value):
                raise VecgameError(
                    f"{name} is {value} after {games:,} games; try a lower learner.lr. "
                    "The last good checkpoint is kept."
                )
        seconds = self.seconds
        speed = (games - self._logged[0]) / max(seconds - self._logged[1], 1e-9)
        values["speed/games_per_second"] = speed
        self.logs.scalars(games, seconds, values | (self._grade() if grades else {}))
        self._logged = games, self.seconds
        note = f"{short(games)} games  {short(games / seconds)} games/s  {self.grade_text()}"
        self._show(games, note)
        if grades and not sys.stderr.isatty():
            print(f"{seconds:6.1f} s  {note}", file=sys.stderr, flush=True)

    def _grade(self) -> dict[str, float]:
        policy, games = self._learner.policy(), self._learner.games
        scores = monitor.sampled_scores(self._engine, policy)
        if self.solver and not policy.plans:
            began = self.seconds
            scores |= monitor.exact_scores(self.solver, policy)
            self.grading_seconds += self.seconds - began
            pictures = 1 if monitor.is_large(self._engine) else _PICTURES
            if games >= self._learner.budget or self._passed(
                min(pictures, self._grades // 4), _EARLY
            ):
                self.logs.figure(games, "strategy", self.solver.picture(policy, f"{games:,} games"))
        return scores

    def grade(self) -> dict[str, float]:
        """The latest exact grade by its name, if there is one."""
        metric = self.solver.metric if self.solver else ""
        return {metric: self.logs.latest[metric]} if metric in self.logs.latest else {}

    def grade_text(self) -> str:
        """The latest grade: exact if possible, or else against random play."""
        name = "baseline/random"
        sampled = {name: self.logs.latest[name]} if name in self.logs.latest else {}
        return "".join(f"{key} {value:.6f}" for key, value in (self.grade() or sampled).items())
