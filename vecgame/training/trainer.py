"""The training loop. The command, `task=exploit` and `vecgame.train` all run it."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeAlias

import torch
from torch import nn

from vecgame import progress
from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines.threads import threads
from vecgame.models import Learner
from vecgame.runs.checkpoint import BEST, Checkpoint
from vecgame.runs.folder import claim, failures_recorded, plain, read_result
from vecgame.runs.run import Run
from vecgame.training.clock import Stopwatch
from vecgame.training.compose import compose
from vecgame.training.config import Job
from vecgame.training.errors import FROM_A_CALLBACK, as_vecgame_errors
from vecgame.training.grader import Grader
from vecgame.training.logs import Logs
from vecgame.training.prepare import prepare_learner, solved_game
from vecgame.training.ranks import joined, lost_ranks_reported
from vecgame.training.report import Report
from vecgame.training.resolve import find_folder, has_finished, resolve_config
from vecgame.training.signals import Signals, caught_signals, exception_for
from vecgame.training.writer import RunWriter, new_run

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
    called with each row of the run's metrics, and ends the run by returning true.
    """
    return Trainer(*settings, game=game, model=model, learner=learner, callbacks=callbacks).fit()


class Trainer:
    """What `train` does, one update at a time. It holds its folder until it is done or closed."""

    _writer: RunWriter
    _logs: Logs
    _grader: Grader
    _report: Report

    def __init__(
        self,
        *settings: str | Job,
        game: Game | Config | None = None,
        model: type[nn.Module] | Config | None = None,
        learner: type[Learner] | Config | None = None,
        callbacks: Iterable[Callback] = (),
    ) -> None:
        began = time.perf_counter()
        self._callbacks = _checked_callbacks(callbacks)
        self._resources = ExitStack()  # held from one step to the next, until the run ends
        self._is_open, self._signal = True, 0
        self._stopped_by: str | None = None  # what has asked the run to end within its budget
        self._signals: Signals | None = None  # only during `_training`
        with self._guarded(), ExitStack() as start_up:
            job = compose(settings, game=game, model=model, learner=learner)
            self._name, saved = find_folder(job)
            self._folder = self._name.absolute()  # the caller may change its working folder
            # The ranks join first, so that the others notice any failure from here on.
            self._ranks = ranks = self._resources.enter_context(joined())
            if ranks.is_first:
                start_up.enter_context(progress.heartbeat("starting"))
                self._resources.enter_context(claim(self._name))
                if not saved:
                    start_up.enter_context(new_run(self._name, job.values))
            config = resolve_config(job, self._name, saved)
            start_up.enter_context(threads(config.threads))
            self.learner = prepare_learner(config, saved, ranks)
            self._config, self._clock = config, Stopwatch(saved.seconds if saved else 0)
            is_done = ranks.is_first and has_finished(job, self._name, saved, self.learner.budget)
            if ranks.is_first and not is_done:
                self._start_reporting(saved, began)
            self._folder, self.done = ranks.from_first((self._folder, is_done))
        if self.done:
            self._release()
        elif self.learner.games >= self.learner.budget:
            with self._training():  # it was killed between its last checkpoint and its result
                self._finish()

    def step(self) -> None:
        """Make one update, and then log, grade and save, as far as each is due."""
        with self._training():
            losses = self.learner.next_update()

            if self._ranks.is_first:  # under torchrun, the other ranks only update
                self._writer.keeper.after_update()
                policy = self._grader.policy_if_due()
                if policy is not None or self._logs.is_due():
                    row = self._logs.new_row(losses)
                    if policy is not None:
                        row |= self._grader.grade(policy)
                    self._logs.append(row)
                    self._report.logged(is_graded=policy is not None)
                    if policy is not None:
                        self._after_grade()
                    self._run_callbacks(row)
                if self._writer.is_save_due():
                    self._writer.save()

            signal, stops_early = self._agree_on_stop()
            if stops_early or self.learner.games >= self.learner.budget:
                self._finish()
            if signal:  # Ctrl-C has waited for the update to end
                self.close()
                raise exception_for(signal)

    def fit(self) -> Run:
        """Train to the end, and return the run."""
        self.train_to_end()
        with as_vecgame_errors():
            return Run(self._folder, trust=True)

    def train_to_end(self) -> float | None:
        """What `fit` does, but return only the final value of the run's metric, if it has one."""
        if not self.done:
            with self._training(), ExitStack() as display:
                if self._ranks.is_first:
                    display.enter_context(progress.heartbeat("training"))
                    display.enter_context(progress.progress_bar(self.learner.budget))
                while not self.done:
                    self.step()
        return read_result(self._folder).get("objective")

    def close(self) -> None:
        """Save a run that is not done, so that `resume=` can continue it, and free its folder."""
        if self._is_open:
            with self._training():
                if self._ranks.is_first:
                    self._final_save()
                    self._report.interrupted()
                    games = self.learner.games
                    progress.say(f"saved at {games:,} games; continue with resume={self._name}")
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_reporting(self, saved: Checkpoint | None, began: float) -> None:
        """Give the first rank what it logs, grades and saves with."""
        folder, learner, config, clock = self._folder, self.learner, self._config, self._clock
        self._writer = RunWriter(folder, learner, config, clock, saved)
        self._logs = Logs(folder, learner, self._writer.config, clock)
        self._resources.callback(self._logs.close)
        game = solved_game(learner.setup.game, saved)
        self._grader = Grader(learner, game, config.grades, self._logs, clock)
        if config.stop_at is not None:
            self._grader.warn_if_out_of_reach(config.stop_at)
        self._report = Report(folder, learner, self._grader, clock, time.perf_counter() - began)
        self._resources.enter_context(failures_recorded(folder, self._report.fields))
        self._report.started(self._name)

    def _after_grade(self) -> None:
        """Keep the policy if it is the best so far, and end the run if it is good enough."""
        metric, grade, goal = self._grader.metric, self._grader.objective, self._config.stop_at
        if metric and grade is not None:
            self._writer.keeper.after_grade(metric, grade)
            if goal is not None and metric.is_as_good(grade, goal):
                self._stopped_by = self._stopped_by or "stop_at"

    def _run_callbacks(self, row: Mapping[str, float]) -> None:
        try:
            for callback in self._callbacks:
                if callback(plain(row)):
                    self._stopped_by = self._stopped_by or "callback"
        except BaseException as error:  # the update is whole, so nothing need be lost
            self._writer.save()
            error.add_note(FROM_A_CALLBACK)
            raise

    def _agree_on_stop(self) -> tuple[int, bool]:
        """The signal that has arrived, or 0, and whether the run is to end within its budget.

        All ranks have to stop after the same update, and asking them all takes time.
        """
        assert self._signals
        self._signal = self._signal or self._signals.number
        limit = self._config.max_seconds
        if self._ranks.is_first and limit is not None and self._clock.seconds >= limit:
            self._stopped_by = self._stopped_by or "max_seconds"
        if self._ranks.count > 1 and self.learner.updates % _POLL_INTERVAL:
            return 0, False
        signal, stops_early = self._ranks.highest(self._signal, bool(self._stopped_by))
        return signal, bool(stops_early)

    def _finish(self) -> None:
        is_early = self.learner.games < self.learner.budget
        if self._ranks.is_first:
            if is_early and self._grader.graded_at < self.learner.games:
                # This grade stays off the curves, so that they are unbroken if the run trains on.
                self._logs.latest |= self._grader.grade(self.learner.policy(), is_last=True)
                self._after_grade()
            elif is_early:
                self._grader.draw()
            self._final_save()
            best = self._writer.keeper.policies.get(BEST)
            self._report.finished(self._stopped_by if is_early else None, best)
        self._ranks.highest(0)  # a barrier, after which the other ranks can open the run
        self.done = True
        self._release()

    def _final_save(self) -> None:
        self._writer.save()
        self._logs.write_pictures(wait=True)

    def _release(self) -> None:
        self._is_open = False
        self._resources.close()

    @contextmanager
    def _training(self) -> Iterator[None]:
        """Run the clock, use the run's threads, and keep signals for the end of the update.

        The caller gets its own threads, signal handlers and random generators back afterwards.
        """
        if not self._is_open:
            ending = "is done" if self.done else "has stopped; continue it with resume="
            raise VecgameError(f"the run {self._name} {ending}")
        if self._signals:  # `fit` has done all this for its steps
            yield
            return
        device = self.learner.setup.device
        with (
            self._guarded() as self._signals,
            threads(self._config.threads),
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.enable_grad(),
            self._clock.running(),
        ):
            self._signals.deferred = True
            if self._ranks.is_first:
                self._signals.before_abort = self._report.interrupted
            try:
                yield
            finally:
                self._signals = None

    @contextmanager
    def _guarded(self) -> Iterator[Signals]:
        """If this block fails, record that in the run's result, and release all that it holds."""
        with caught_signals() as signals, as_vecgame_errors(), self._resources:
            try:
                with as_vecgame_errors(), lost_ranks_reported():
                    yield signals
            except BaseException:
                self._is_open = False
                raise
            self._resources = self._resources.pop_all()


def _checked_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    if isinstance(callbacks, Iterable) and all(map(callable, listed := list(callbacks))):
        return listed
    raise VecgameError("callbacks= takes a list of functions, each of which takes a row of metrics")
