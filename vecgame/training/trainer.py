"""The training loop, for N >= 1 runs. The command, its sweeps and `vecgame.train` all run it."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from vecgame import progress
from vecgame.checks import FROM_A_CALLBACK, VecgameError, as_vecgame_errors
from vecgame.core import Game
from vecgame.display import short
from vecgame.engines.devices import sync_is_slow
from vecgame.engines.threads import threads
from vecgame.models import Learner
from vecgame.models.rl.ranks import joined, lost_ranks_reported
from vecgame.runs.folder import plain
from vecgame.runs.run import Run
from vecgame.signals import Signals, caught_signals, exception_for
from vecgame.training.compose import compose
from vecgame.training.evaluator import Evaluator, is_due
from vecgame.training.logger import drawing_processes
from vecgame.training.member import Member
from vecgame.training.spec import RunSpec
from vecgame.training.stack import LearnerFactory, Stack

T = TypeVar("T")
Callback: TypeAlias = Callable[[dict[str, Any]], object]
Config: TypeAlias = Mapping[str, Any]

_LOGGED_POINTS = 200  # on a curve of losses
_FLUSH_SECONDS = 1
_POLL_INTERVAL = 16  # updates between two polls of the ranks on whether to stop
_GRADED_TOGETHER = 8  # on a GPU, enough that launching a solver's operations takes little time
_MOST_DRAWING_PROCESSES = 16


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
        self._members: list[Member] = []  # those that are still training
        self._resources, self._is_open, self.done = ExitStack(), True, False
        self._signals: Signals | None = None  # only during `_training`
        self._signal = 0  # one that has arrived in an earlier `step`, before the ranks were polled
        self.faults: dict[Path, Exception] = {}  # by the runs' folders
        with caught_signals(), self._closing_on_errors():
            specs = [each for each in settings if isinstance(each, RunSpec)]
            self._specs = specs or [compose(settings, game=game, model=model, learner=learner)]
            # The ranks join first, so that the others notice any failure from here on.
            self._ranks = self._resources.enter_context(joined())
            with threads(self._specs[0].config.threads), self._heartbeat("starting"):
                self._open_runs()
        if self._is_open and self.learner.games:
            with self._training():
                self._end_resumed_runs()

    @property
    def learner(self) -> Learner:
        """That of the run, or of the whole stack."""
        return self._stack.learner

    def step(self) -> None:
        """Make one update, and then log, grade and save, as far as each is due."""
        with self._training():
            learner, games = self.learner, self.learner.games
            curves = learner.next_update()

            grades = logs = keeps = saves = False
            if self._members:
                grades = self._evaluator.is_grade_due(learner)
                logs = grades or is_due(learner, _LOGGED_POINTS, games)
                keeps = is_due(learner, self._specs[0].config.keep or 0, games)
                saves = time.monotonic() >= self._save_at
            if self._stack.overflows.has_unchecked_updates and any(
                self._ranks.highest(logs, keeps, saves)
            ):
                curves = self._stack.overflows.check() or curves

            if keeps:
                self._for_each(lambda run: run.checkpointer.keep_generation(run.saved_policy()))
            if logs:
                self._log(curves, grades)
            signal, ending = self._agree_on_ending()
            if ending is not None:
                self._finish(ending)
            elif saves:
                self._save()
            self._drop_ended_runs()
            if signal:  # Ctrl-C has waited for the update to end
                self.close()
                raise exception_for(signal)

    def fit(self) -> Run:
        """Train to the end, and return the run."""
        self.train_to_end()
        with as_vecgame_errors():
            return Run(self._folder, trust=True)

    def train_to_end(self) -> None:
        if self.done:
            return
        with self._training(), self._heartbeat("training"), ExitStack() as display:
            if self._ranks.is_first:
                display.enter_context(progress.progress_bar(self.learner.budget))
            while not self.done:
                self.step()

    def close(self) -> None:
        """Save a run that is not done, so that `resume=` can continue it, and free its folder."""
        if not self._is_open:
            return
        with self._training():
            self._save()
            self._for_each(lambda run: run.logger.flush(waits=True))
            self._for_each(Member.record_end)
            if runs := self._open_members():
                spec, which = runs[0].spec, f" {len(runs)} runs" * (len(self._specs) > 1)
                how = "" if spec.is_in_sweep else f"; continue with resume={spec.name}"
                progress.say(f"saved{which} at {self.learner.games:,} games{how}")
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_runs(self) -> None:
        """Lock their folders, build their learners, and write their first checkpoints."""
        specs, ranks = self._specs, self._ranks
        for spec in specs if ranks.is_first else ():
            with self._keeping_fault(spec):
                self._members.append(Member(spec, self._clock, len(specs)))
        factory = LearnerFactory(specs[0], ranks)
        learners = self._for_each(lambda run: factory.build(run.spec))
        finished = ranks.is_first and len(specs) == 1 and specs[0].why_finished()
        self._folder, finished = ranks.from_first((specs[0].name.absolute(), finished))
        if learners and not finished:
            setup = next(iter(learners.values())).setup
            self._evaluator = evaluator = Evaluator(specs[0], setup)
            processes = min(len(specs), torch.get_num_threads(), _MOST_DRAWING_PROCESSES)
            if drawing := drawing_processes(
                processes if processes > 1 else setup.device.type == "cuda"
            ):
                self._resources.callback(drawing.shutdown, wait=False, cancel_futures=True)
            self._for_each(lambda run: run.begin(learners[run], evaluator, drawing))
            evaluator.graded_at = max(run.graded_at for run in self._members)
        if finished and ranks.is_first:
            print(finished)
            self._members.pop().close()
        self._members = self._open_members()
        lone = [learners[run] for run in self._members] or [factory.build(specs[0])]
        self._stack_up(lone)
        self._save_at = self._flush_at = time.monotonic()
        self._save_at += specs[0].config.checkpoint_seconds
        if finished or (ranks.is_first and not self._members):
            self.done = True
            self._release()
        elif ranks.is_first:
            learner, engine = self.learner, self.learner.setup.engine
            where = f"{len(lone)} runs together" if len(specs) > 1 else f"in {specs[0].name}"
            print(
                f"{type(learner).__name__} on {engine.game.id}: {short(learner.budget)} games, "
                f"device={engine.device} backend={engine.backend}, {where}",
                flush=True,
            )

    def _stack_up(self, lone: Sequence[Learner]) -> None:
        self._stack = Stack(self._members[0].spec if self._members else self._specs[0], lone)
        for row, run in enumerate(self._members):
            run.stack, run.row = self._stack, row

    def _end_resumed_runs(self) -> None:
        """One may have been killed after its last checkpoint, or be given a goal that it meets."""
        games = self.learner.games
        has_new_goal = [r for r in self._members if r.spec.has_new_goal and r.graded_at < games]
        self._grade(has_new_goal, is_last=True)
        if (ending := self._agree_on_ending(polls=True)[1]) is not None:
            self._finish(ending)
        self._drop_ended_runs()

    def _log(self, curves: Mapping[str, Tensor | float], grades: bool) -> None:
        """Add a row to each run's metrics. This synchronises a GPU."""
        learner, stack = self.learner, self._stack
        losses, diagnostics = stack.on_host(curves), stack.on_host(learner.diagnostics())
        rows = self._for_each(lambda run: run.new_row(losses[run.row] | diagnostics[run.row]))
        learner.setup.engine.check()
        if grades:
            for run, scores in self._grade([*rows], learner.games >= learner.budget).items():
                rows[run] |= scores
        self._for_each(lambda run: run.log(rows[run]))
        if grades:
            self._evaluator.graded_at = learner.games
            self._for_each(Member.keep_if_best)
        if self._callbacks or time.monotonic() >= self._flush_at:
            self._for_each(lambda run: run.logger.flush())
            self._flush_at = time.monotonic() + _FLUSH_SECONDS
        self._show_progress(grades)
        for run in self._open_members() if self._callbacks else ():
            self._run_callbacks(run, rows[run])

    def _grade(self, runs: Sequence[Member], is_last: bool) -> dict[Member, dict[str, float]]:
        """A GPU solves several of their policies at once."""
        at_once = _GRADED_TOGETHER if sync_is_slow(self.learner.setup.device) else 1
        scores: dict[Member, dict[str, float]] = {}
        for start in range(0, len(runs), at_once):
            scores |= self._grade_together(runs[start : start + at_once], is_last)
        return scores

    def _grade_together(
        self, runs: Sequence[Member], is_last: bool
    ) -> dict[Member, dict[str, float]]:
        evaluator, began, exact = self._evaluator, self._clock.seconds, {}
        policies = self._for_each(partial(Member.policy_to_grade, is_last=is_last), runs)
        if len(policies) > 1:
            with suppress(
                Exception
            ):  # each is then solved alone, so that a fault ends only its run
                exact = dict(
                    zip(policies, evaluator.exact_scores([*policies.values()]), strict=True)
                )
        exact = exact or self._for_each(
            lambda run: evaluator.exact_scores([policies[run]])[0], runs
        )
        evaluator.seconds += (self._clock.seconds - began) * any(exact.values())
        return self._for_each(lambda run: run.grade(policies[run], exact[run], is_last), runs)

    def _show_progress(self, is_graded: bool) -> None:
        """Move the progress bar, or else give each grade a line. It shows the best run."""
        if not (runs := self._open_members()):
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
        learner, runs, ranks = self.learner, self._open_members(), self._ranks
        if learner.games >= learner.budget:
            return self._signals.number, runs
        if ranks.count > 1 and not polls and learner.updates % _POLL_INTERVAL:
            return 0, None
        ending = [run for run in runs if run.should_stop_early()]
        signal, any_ends = ranks.highest(self._signals.number, bool(ending))
        return signal, ending if any_ends else None

    def _finish(self, ending: list[Member]) -> None:
        """End these runs as done. All are saved, so that the others resume as the same stack."""
        self._stack.overflows.check()
        # Such a grade stays off the curves, so that they are unbroken if the run trains on.
        self._grade([run for run in ending if run.graded_at < self.learner.games], is_last=True)
        self._for_each(Member.keep_if_best, ending)
        self._for_each(Member.draw, ending)
        self._save()
        self._for_each(Member.finish, ending)
        if not self._open_members():
            self._ranks.highest(0)  # a barrier, after which the other ranks can open the run
            self.done = True
            self._release()

    def _save(self) -> None:
        """All checkpoints are written before any replaces its last, so a kill leaves them level."""
        self._stack.overflows.check()
        self._for_each(Member.stage_checkpoint)
        self._for_each(lambda run: run.checkpointer.commit())
        self._save_at = time.monotonic() + self._specs[0].config.checkpoint_seconds

    def _drop_ended_runs(self) -> None:
        """Go on with a stack of the others, which is the one that a resume would build."""
        runs = self._open_members()
        if len(runs) == len(self._members):
            return
        if not runs:
            self.done = True
            return self._release()
        self._stack.overflows.check()
        lone, self._members = [self._stack.alone(run.row) for run in runs], runs
        self._stack_up(lone)

    def _open_members(self) -> list[Member]:
        return [run for run in self._members if run.is_open]

    def _for_each(
        self, work: Callable[[Member], T], runs: Iterable[Member] | None = None
    ) -> dict[Member, T]:
        """Do `work` for each of these runs, by default all, that is still open."""
        results = {}
        for run in self._members if runs is None else runs:
            try:
                if run.is_open:
                    results[run] = work(run)
            except Exception as error:
                with self._keeping_fault(run.spec):
                    raise
                run.record_end(error)
                run.close()
        return results

    @contextmanager
    def _keeping_fault(self, spec: RunSpec) -> Iterator[None]:
        """The fault of one of several runs does not reach the others."""
        try:
            with as_vecgame_errors():
                yield
        except Exception as error:
            if len(self._specs) == 1:
                raise
            self.faults[spec.name] = error

    @contextmanager
    def _closing_on_errors(self) -> Iterator[None]:
        """If this block fails, record that in every run's result, and release all that it holds."""
        try:
            with as_vecgame_errors(), lost_ranks_reported():
                yield
        except BaseException as error:
            self._record_ends(error)
            self._release(error)
            raise

    def _record_ends(self, error: BaseException | None = None) -> None:
        for run in self._open_members():
            run.record_end(error)

    def _release(self, error: BaseException | None = None) -> None:
        for run in self._open_members():
            run.close()
        self._members, self._is_open = [], False
        self._resources.__exit__(type(error) if error else None, error, None)

    @contextmanager
    def _heartbeat(self, note: str) -> Iterator[None]:
        with ExitStack() as stack:
            if self._ranks.is_first:
                stack.enter_context(progress.heartbeat(note))
            yield

    @contextmanager
    def _training(self) -> Iterator[None]:
        """Run the clock, use the run's threads, and keep signals for the end of the update.

        The caller gets its own threads, signal handlers and random generators back afterwards.
        """
        if not self._is_open:
            ending = "is done" if self.done else "has stopped; continue it with resume="
            raise VecgameError(f"the run {self._specs[0].name} {ending}")
        if self._signals:  # `fit` has done all this for its steps
            yield
            return
        device = self.learner.setup.device
        gpus, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
        with (
            caught_signals() as self._signals,
            self._closing_on_errors(),
            threads(self._specs[0].config.threads),
            torch.random.fork_rng(gpus, device_type=kind),
            torch.enable_grad(),
            self._clock.running(),
        ):
            self._signals.deferred, self._signals.before_abort = True, self._record_ends
            self._signals.number = self._signals.number or self._signal
            try:
                yield
                self._for_each(lambda run: run.logger.flush())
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
