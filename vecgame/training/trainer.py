"""The training loop, for N >= 1 runs. The command, its sweeps and `vecgame.train` all run it.

`Trainer.step` is one pass of that loop.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from vecgame import progress
from vecgame.checks import FROM_A_CALLBACK, VecgameError, as_vecgame_errors
from vecgame.core import Game
from vecgame.display import short
from vecgame.engines.threads import threads
from vecgame.models import Learner
from vecgame.models.rl.ranks import joined, lost_ranks_reported
from vecgame.runs.folder import plain
from vecgame.runs.run import Run
from vecgame.signals import Signals, caught_signals, exception_for
from vecgame.training.compose import compose
from vecgame.training.evaluator import Evaluator, is_due
from vecgame.training.logger import drawing_processes
from vecgame.training.member import Member, Members
from vecgame.training.spec import RunSpec
from vecgame.training.stack import LearnerFactory, Stack

Callback: TypeAlias = Callable[[dict[str, Any]], object]
Config: TypeAlias = Mapping[str, Any]

_LOGGED_POINTS = 200  # on a curve of losses
_FLUSH_SECONDS = 1
_POLL_INTERVAL = 16  # updates between two polls of the ranks on whether to stop
_MOST_DRAWING_PROCESSES = 16


class _Due(NamedTuple):
    """What is to be done after an update."""

    grade: bool = False
    log: bool = False
    keep: bool = False  # the policy, as a generation
    save: bool = False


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
    """What `train` does, one update at a time.

    It locks the run's folder until training ends or `close` is called. A sweep gives it the
    `RunSpec`s of several runs that are equally far, which it trains as one stack. A run that fails
    then ends alone, and its error is kept in `faults`. Under torchrun only the first rank has
    members, and the others only update.
    """

    def __init__(
        self,
        *settings: str | RunSpec,
        game: Game | Config | None = None,
        model: type[nn.Module] | Config | None = None,
        learner: type[Learner] | Config | None = None,
        callbacks: Iterable[Callback] = (),
    ) -> None:
        self._callbacks, self._clock = _checked_callbacks(callbacks), progress.Stopwatch()
        self._resources, self._is_open, self.done = ExitStack(), True, False
        self._signals: Signals | None = None  # only during `_training`
        self._signal = 0  # one that has arrived in an earlier `step`, before the ranks were polled
        self._is_saving = False
        self._flush_at = self._save_at = 0.0  # by `time.monotonic`
        specs = [each for each in settings if isinstance(each, RunSpec)]
        self._members = Members(self._clock, together=len(specs) or 1)
        self.faults = self._members.faults
        with caught_signals(), self._closing_on_errors():
            self._specs = specs or [compose(settings, game=game, model=model, learner=learner)]
            self._config = self._specs[0].config  # for the keys that all runs share
            # The ranks join first, so that the others notice any failure from here on.
            self._ranks = self._resources.enter_context(joined())
            with threads(self._config.threads), self._heartbeat("starting"):
                self._open_runs()
        if self._is_open and self.learner.games:
            with self._training():
                self._end_resumed_runs()

    def step(self) -> None:
        """Make one update, and then log, grade and save, as far as each is due."""
        with self._training():
            games_before = self.learner.games
            curves = self.learner.next_update()

            due = self._what_is_due(games_before)
            overflows = self._stack.overflows
            if overflows.has_unchecked_updates and any(self._ranks.highest(*due)):
                curves = overflows.check() or curves
            if due.keep:
                self._members.for_each(Member.keep_generation)
            if due.log:
                self._log(curves, due.grade)

            signal, ending = self._agree_on_ending()
            if ending is not None:
                self._finish(ending)
            elif due.save:
                self._begin_saving()
            elif self._is_saving and not any(
                run.checkpointer.is_writing for run in self._members.open
            ):
                self._finish_saving()
            self._drop_ended_runs()
            if signal:  # Ctrl-C has waited for the update to end
                self.close()
                raise exception_for(signal)
            if self._specs[0].is_at_rung(self.learner.games, self.learner.budget):
                self.close()

    def train_to_end(self) -> None:
        """Call `step` until all runs are done, or have been saved at a rung of their sweep."""
        if self.done:
            return
        with self._training(), self._heartbeat("training"), ExitStack() as display:
            if self._ranks.is_first:
                display.enter_context(progress.progress_bar(self.learner.budget))
            while self._is_open:
                self.step()

    def fit(self) -> Run:
        """Train to the end, and return the run."""
        self.train_to_end()
        with as_vecgame_errors():
            return Run(self._folder, trust=True)

    @property
    def learner(self) -> Learner:
        """The learner of the run, or of the whole stack."""
        return self._stack.learner

    def close(self) -> None:
        """Save a run that is not done, so that `resume=` can continue it, and free its folder."""
        if not self._is_open:
            return
        with self._training():
            self._save()
            self._members.for_each(lambda run: run.logger.flush(waits=True))
            self._members.for_each(Member.record_end)
            if runs := self._members.open:
                which = f" {len(runs)} runs" if len(self._specs) > 1 else ""
                spec = runs[0].spec
                how = "" if spec.is_in_sweep else f"; continue with resume={spec.name}"
                progress.say(f"saved{which} at {self.learner.games:,} games{how}")
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The parts of a step.

    def _what_is_due(self, games_before: int) -> _Due:
        if not self._members.open:
            return _Due()
        grade = self._evaluator.is_grade_due(self.learner)
        return _Due(
            grade=grade,
            log=grade or is_due(self.learner, _LOGGED_POINTS, games_before),
            keep=is_due(self.learner, self._config.keep or 0, games_before),
            save=time.monotonic() >= self._save_at,
        )

    def _log(self, curves: Mapping[str, Tensor | float], with_grade: bool) -> None:
        """Add a row to each run's metrics. This synchronises a GPU."""
        learner, stack, members = self.learner, self._stack, self._members
        losses, diagnostics = stack.on_host(curves), stack.on_host(learner.diagnostics())
        rows = members.for_each(lambda run: run.new_row(losses[run.place] | diagnostics[run.place]))
        learner.setup.engine.check()
        if with_grade:
            is_last = learner.games >= learner.budget
            for run, scores in members.grade(members.open, is_last).items():
                rows[run] |= scores
        members.for_each(lambda run: run.log(rows[run]))
        if with_grade:
            self._evaluator.graded_at = learner.games
            members.for_each(Member.keep_if_best)
        if self._callbacks or time.monotonic() >= self._flush_at:
            members.for_each(lambda run: run.logger.flush())
            self._flush_at = time.monotonic() + _FLUSH_SECONDS
        self._show_progress(with_grade)
        for run in members.open:
            self._run_callbacks(run, rows[run])

    def _show_progress(self, is_graded: bool) -> None:
        """Move the progress bar, or else give each grade a line. It shows the best run."""
        if not (runs := self._members.open):
            return
        games, seconds, grade = self.learner.games, runs[0].seconds, ""
        if metric := runs[0].metric:
            best = (min if metric.lower_is_better else max)(run.objective or 0 for run in runs)
            grade = f"best of {len(runs)}: " * (len(runs) > 1) + f"{metric.name} {best:.6f}"
        note = f"{short(games)} games  {short(len(runs) * games / seconds)} games/s  {grade}"
        progress.show(games, note)
        if is_graded and not progress.has_bar():
            progress.say(f"{seconds:6.1f} s  {note}")

    def _run_callbacks(self, run: Member, row: Mapping[str, float]) -> None:
        try:
            for callback in self._callbacks:
                if _is_true(callback(plain(row))):
                    run.stopped_by = run.stopped_by or "callback"
        except BaseException as error:  # the update is whole, so nothing need be lost
            self._save()
            error.add_note(FROM_A_CALLBACK)
            raise

    def _agree_on_ending(self, polls: bool = False) -> tuple[int, list[Member] | None]:
        """The signal that has arrived, or 0; and the runs that end now, or None if none does.

        All ranks have to stop after the same update, and asking them all takes time.
        """
        assert self._signals
        learner, runs, ranks = self.learner, self._members.open, self._ranks
        if learner.games >= learner.budget:
            return self._signals.number, runs
        if ranks.count > 1 and not polls and learner.updates % _POLL_INTERVAL:
            return 0, None
        ending = [run for run in runs if run.should_stop_early()]
        signal, any_ends = ranks.highest(self._signals.number, bool(ending))
        return signal, ending if any_ends else None

    def _finish(self, ending: list[Member]) -> None:
        """End these runs as done. All are saved, so that the others resume as the same stack."""
        members = self._members
        self._stack.overflows.check()
        # Such a grade stays off the curves, so that they are unbroken if the run trains on.
        members.grade([run for run in ending if run.graded_at < self.learner.games], is_last=True)
        members.for_each(Member.keep_if_best, ending)
        members.draw([run for run in ending if run.is_open])
        self._save()
        members.for_each(Member.finish, ending)
        if not members.open:
            self._ranks.highest(0)  # a barrier, after which the other ranks can open the run
            self._end()

    def _save(self) -> None:
        self._begin_saving()
        self._finish_saving()

    def _begin_saving(self) -> None:
        """Other threads write the checkpoints beside the last ones, while training goes on."""
        self._finish_saving()
        self._stack.overflows.check()
        self._members.for_each(Member.stage_checkpoint)
        self._is_saving = True
        self._save_at = time.monotonic() + self._config.checkpoint_seconds

    def _finish_saving(self) -> None:
        """All checkpoints are written before any replaces its last, so a kill leaves them level."""
        self._members.for_each(lambda run: run.checkpointer.wait_until_staged())
        self._members.for_each(lambda run: run.checkpointer.commit())
        self._is_saving = False

    def _drop_ended_runs(self) -> None:
        """Go on with a stack of the others, which is the one that a resume would build."""
        runs = self._members.open
        if self.done or not self._ranks.is_first or len(runs) == self.learner.setup.runs:
            return
        if not runs:
            return self._end()
        self._stack.overflows.check()
        self._build_stack([self._stack.alone(run.place) for run in runs])

    # The start and the end.

    def _open_runs(self) -> None:
        """Lock their folders, build their learners, and write their first checkpoints."""
        specs, ranks, members = self._specs, self._ranks, self._members
        if ranks.is_first:
            members.lock_folders(specs)
        factory = LearnerFactory(specs[0], ranks)
        learners = members.for_each(lambda run: factory.build(run.spec))
        finished = ranks.is_first and len(specs) == 1 and specs[0].why_finished()
        self._folder, finished = ranks.from_first((specs[0].name.absolute(), finished))
        if learners and not finished:
            self._begin(learners)
        self._build_stack([learners[run] for run in members.open] or [factory.build(specs[0])])
        self._save_at = time.monotonic() + self._config.checkpoint_seconds
        if finished or (ranks.is_first and not members.open):
            self._end()
        if ranks.is_first and (line := finished or self._opening_line()):
            print(line, flush=True)

    def _begin(self, learners: Mapping[Member, Learner]) -> None:
        """Give the runs the evaluator and the drawing processes that they share."""
        setup = next(iter(learners.values())).setup
        self._evaluator = Evaluator(self._specs[0], setup, len(learners))
        processes = min(len(self._specs), torch.get_num_threads(), _MOST_DRAWING_PROCESSES)
        has_idle_cores = processes > 1 or setup.device.type == "cuda"
        if drawing := drawing_processes(processes if has_idle_cores else 0):
            self._resources.callback(drawing.shutdown, wait=False, cancel_futures=True)
        self._members.for_each(lambda run: run.begin(learners[run], self._evaluator, drawing))
        self._evaluator.graded_at = max(run.graded_at for run in learners)

    def _opening_line(self) -> str:
        if not (runs := self._members.open):
            return ""
        learner, engine = self.learner, self.learner.setup.engine
        where = f"{len(runs)} runs together" if len(self._specs) > 1 else f"in {runs[0].spec.name}"
        return (
            f"{type(learner).__name__} on {engine.game.id}: {short(learner.budget)} games, "
            f"device={engine.device} backend={engine.backend}, {where}"
        )

    def _build_stack(self, lone: Sequence[Learner]) -> None:
        """Stack the learners of the open runs. A rank without members has one learner."""
        runs = self._members.open
        self._stack = Stack(runs[0].spec if runs else self._specs[0], lone)
        self._members.move_into(self._stack)

    def _end_resumed_runs(self) -> None:
        """One may have been killed after its last checkpoint, or be given a goal that it meets."""
        ungraded = [run for run in self._members.open if run.graded_at < self.learner.games]
        self._members.grade([run for run in ungraded if run.spec.has_new_goal], is_last=True)
        _, ending = self._agree_on_ending(polls=True)
        if ending is not None:
            self._finish(ending)
        self._drop_ended_runs()

    def _end(self) -> None:
        self.done = True
        self._release()

    def _release(self, error: BaseException | None = None) -> None:
        self._members.close()
        self._is_open = False
        self._resources.__exit__(type(error) if error else None, error, None)

    # What surrounds the loop.

    @contextmanager
    def _closing_on_errors(self) -> Iterator[None]:
        """If this block fails, record that in every run's result, and release all that it holds."""
        try:
            with as_vecgame_errors(), lost_ranks_reported():
                yield
        except BaseException as error:
            self._members.record_ends(error)
            self._release(error)
            raise

    def _heartbeat(self, note: str) -> AbstractContextManager[object]:
        return progress.heartbeat(note) if self._ranks.is_first else nullcontext()

    @contextmanager
    def _training(self) -> Iterator[None]:
        """Run the clock, use the run's threads, and keep signals for the end of the update.

        The caller gets its own threads, signal handlers and random generators back afterwards.
        """
        if not self._is_open:
            ending = "is done" if self.done else "has stopped; continue it with resume="
            raise VecgameError(f"the run {self._specs[0].name} {ending}")
        if self._signals:  # `train_to_end` has done all this for its steps
            yield
            return
        device = self.learner.setup.device
        gpus, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
        with (
            caught_signals() as self._signals,
            self._closing_on_errors(),
            threads(self._config.threads),
            torch.random.fork_rng(gpus, device_type=kind),
            torch.enable_grad(),
            self._clock.running(),
        ):
            self._signals.deferred, self._signals.before_abort = True, self._members.record_ends
            self._signals.number = self._signals.number or self._signal
            try:
                yield
                self._finish_saving()
                self._members.for_each(lambda run: run.logger.flush())
            finally:
                self._signal, self._signals = self._signals.number, None


def _is_true(answer: Any) -> bool:
    """Only a boolean counts, since a callback may pass on what `file.write` or the like returns."""
    is_scalar = isinstance(answer, np.bool_ | Tensor) and answer.ndim == 0
    return (answer.item() if is_scalar else answer) is True


def _checked_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    if isinstance(callbacks, Iterable) and all(map(callable, listed := list(callbacks))):
        return listed
    raise VecgameError("callbacks= takes a list of functions, each of which takes a row of metrics")
