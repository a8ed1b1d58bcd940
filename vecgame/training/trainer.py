"""The training loop. The command, `task=exploit` and `vecgame.train` all run it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import nn

from vecgame import progress
from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines.threads import threads
from vecgame.models import Learner
from vecgame.models.learners.overflow import OverflowGuard
from vecgame.runs.folder import plain, read_result
from vecgame.runs.run import Run
from vecgame.training.compose import compose
from vecgame.training.config import Job
from vecgame.training.errors import FROM_A_CALLBACK, as_vecgame_errors
from vecgame.training.open_run import OpenRun
from vecgame.training.signals import Signals, caught_signals, exception_for

Callback: TypeAlias = Callable[[dict[str, Any]], object]
Config: TypeAlias = Mapping[str, Any]

_POLL_INTERVAL = 16  # updates between two polls of the ranks on whether to stop


def train(
    *settings: str,
    game: Game | Config | None = None,
    model: type[nn.Module] | Config | None = None,
    learner: type[Learner] | Config | None = None,
    callbacks: Iterable[Callback] = (),
) -> Run:
    """Train as `train.py` does with these settings, such as `train("game=kuhn", "out=runs/a")`.

    `game` is a game of your own, and `model` and `learner` are your own classes. Each callback is
    called with each row of the run's metrics, and ends the run by returning `True`.
    """
    return Trainer(*settings, game=game, model=model, learner=learner, callbacks=callbacks).fit()


class Trainer:
    """What `train` does, one update at a time. It holds its folder until it is done or closed."""

    def __init__(
        self,
        *settings: str | Job,
        game: Game | Config | None = None,
        model: type[nn.Module] | Config | None = None,
        learner: type[Learner] | Config | None = None,
        callbacks: Iterable[Callback] = (),
    ) -> None:
        self._callbacks, self._signal = _checked_callbacks(callbacks), 0
        self._signals: Signals | None = None  # only during `_training`
        with caught_signals(), as_vecgame_errors():
            self._run = run = OpenRun(compose(settings, game=game, model=model, learner=learner))
        self.learner = run.learner
        if run.ranks.is_first and not run.done:
            run.report.started()
        if not run.done:
            with self._training():
                self._overflows = OverflowGuard([self.learner], self.learner.next_update)
                # It may have been killed between its last checkpoint and its result.
                if self.learner.games and run.ranks.highest(run.should_end())[0]:
                    run.finish()

    @property
    def done(self) -> bool:
        """Whether the run has reached its end."""
        return self._run.done

    def step(self) -> None:
        """Make one update, and then log, grade and save, as far as each is due."""
        run = self._run
        with self._training():
            losses = self.learner.next_update()
            saves = run.ranks.is_first and run.writer.is_save_due()
            if self._overflows.has_unchecked_updates:
                reads = saves or (run.ranks.is_first and run.is_anything_due())
                if run.ranks.highest(reads)[0]:
                    losses = self._overflows.check() or losses

            if run.ranks.is_first:  # under torchrun, the other ranks only update
                if entry := run.after_update(lambda: losses):
                    row = run.log(entry)
                    run.report.logged(is_graded=entry.policy is not None)
                    self._run_callbacks(row)
                if saves:
                    run.writer.save()

            signal, stops_early = self._agree_on_stop()
            if stops_early or run.has_spent_budget:
                self._overflows.check()
                run.finish()
            if signal:  # Ctrl-C has waited for the update to end
                self.close()
                raise exception_for(signal)

    def fit(self) -> Run:
        """Train to the end, and return the run."""
        self.train_to_end()
        with as_vecgame_errors():
            return Run(self._run.folder, trust=True)

    def train_to_end(self) -> float | None:
        """What `fit` does, but return only the final value of the run's metric, if it has one."""
        if not self.done:
            with self._training(), ExitStack() as display:
                if self._run.ranks.is_first:
                    display.enter_context(progress.heartbeat("training"))
                    display.enter_context(progress.progress_bar(self.learner.budget))
                while not self.done:
                    self.step()
        return read_result(self._run.folder).get("objective")

    def close(self) -> None:
        """Save a run that is not done, so that `resume=` can continue it, and free its folder."""
        if self._run.is_open:
            with self._training():
                self._overflows.check()
                self._run.interrupt()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_callbacks(self, row: Mapping[str, float]) -> None:
        try:
            for callback in self._callbacks:
                if _is_true(callback(plain(row))):
                    self._run.stopped_by = self._run.stopped_by or "callback"
        except BaseException as error:  # the update is whole, so nothing need be lost
            self._run.writer.save()
            error.add_note(FROM_A_CALLBACK)
            raise

    def _agree_on_stop(self) -> tuple[int, bool]:
        """The signal that has arrived, or 0, and whether the run is to end within its budget.

        All ranks have to stop after the same update, and asking them all takes time.
        """
        assert self._signals
        self._signal, ranks = self._signal or self._signals.number, self._run.ranks
        if ranks.count > 1 and self.learner.updates % _POLL_INTERVAL:
            return 0, False
        signal, stops_early = ranks.highest(self._signal, self._run.should_stop_early())
        return signal, bool(stops_early)

    @contextmanager
    def _training(self) -> Iterator[None]:
        """Run the clock, use the run's threads, and keep signals for the end of the update.

        The caller gets its own threads, signal handlers and random generators back afterwards.
        """
        run = self._run
        if not run.is_open:
            ending = "is done" if run.done else "has stopped; continue it with resume="
            raise VecgameError(f"the run {run.name} {ending}")
        if self._signals:  # `fit` has done all this for its steps
            yield
            return
        device = self.learner.setup.device
        gpus, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
        with (
            caught_signals() as self._signals,
            run.guarded(),
            threads(run.config.threads),
            torch.random.fork_rng(gpus, device_type=kind),
            torch.enable_grad(),
            run.clock.running(),
        ):
            self._signals.deferred = True
            if run.ranks.is_first:
                self._signals.before_abort = run.report.interrupted
            try:
                yield
            finally:
                self._signals = None


def _is_true(answer: object) -> bool:
    """Only a boolean counts, since a callback may pass on what `file.write` or the like returns."""
    is_scalar = isinstance(answer, np.bool_ | torch.Tensor) and answer.ndim == 0
    return (answer.item() if is_scalar else answer) is True  # type: ignore[attr-defined]


def _checked_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    if isinstance(callbacks, Iterable) and all(map(callable, listed := list(callbacks))):
        return listed
    raise VecgameError("callbacks= takes a list of functions, each of which takes a row of metrics")
