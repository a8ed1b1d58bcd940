"""Joblib's processes, made to save their jobs when a sweep stops.

Joblib kills all its workers as soon as one of them raises or dies, or their parent is interrupted.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from joblib.parallel import LokyBackend

from vecgame.signals import SIGNALS, Signals, caught_signals


class SavingBackend(LokyBackend):  # type: ignore[misc]
    """Passes a signal on to the workers, and kills them only once their jobs have ended."""

    def configure(self, *args: Any, **options: Any) -> Any:
        self._jobs: list[Future[Any]] = []
        return super().configure(*args, **options, initializer=_START, initargs=(os.getpid(),))

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Future[Any]:
        job: Future[Any] = super().submit(partial(_unless_stopped, func), callback)
        self._jobs.append(job)
        return job

    def abort_everything(self, ensure_ready: bool = True) -> None:
        with caught_signals() as signals:
            signals.deferred = True  # only a second signal cuts the wait short
            try:
                for worker in multiprocessing.active_children():
                    worker.terminate()
                wait(self._jobs)
            finally:
                super().abort_everything(ensure_ready)


def _initializer() -> type:
    """Nested code is pickled whole, so a worker can run it at once, without importing PyTorch."""

    class Idle:
        """Handles signals while a worker has no job. It ends only a worker that has no parent."""

        number = 0

        def __init__(self, parent: int) -> None:
            self._parent = parent
            for number in SIGNALS:
                signal.signal(number, self)
            threading.Thread(target=self._watch_parent, daemon=True).start()

        def __call__(self, number: int, _: Any) -> None:
            self.number = number
            if os.getppid() != self._parent:
                os._exit(128 + number)

        def _watch_parent(self) -> None:
            while True:
                if os.getppid() != self._parent:
                    os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(0.1)

    return Idle


_START = _initializer()  # Joblib keeps its workers between rounds only if this stays the same


class _FirstSignal(Signals):
    """One Ctrl-C reaches a worker twice, so only the parent can tell that there was a second."""

    def note(self, number: int, frame: Any) -> None:
        if not self.number:
            super().note(number, frame)


def _unless_stopped(jobs: Callable[[], Any]) -> Any:
    """Run these jobs in a worker, unless it has had a signal since Joblib queued them."""
    idle: Any = signal.getsignal(signal.SIGTERM)
    signals = _FirstSignal()
    try:
        for number in SIGNALS:
            signal.signal(number, signals.note)
        if idle.number:
            signals.note(idle.number, None)
        return jobs()
    finally:
        signals.deferred = True
        for number in SIGNALS:
            signal.signal(number, idle)
        idle.number = idle.number or signals.number
