"""Ctrl-C and SIGTERM: the first lets a run finish its update and save, and the second does not."""

import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

SIGNALS = signal.SIGINT, signal.SIGTERM
_GRACE = 0.5  # seconds for Python to stop by itself after a second signal
_SHOW_CURSOR = "\x1b[?25h"  # which the progress bar has hidden


def exception_for(number: int) -> BaseException:
    """What a signal raises. Hydra catches only `Exception`, so either also ends a sweep."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


def _is_repeat(first: float) -> bool:
    """Whether a signal is a new one. torchrun and make pass on the same Ctrl-C moments later."""
    return time.monotonic() - first > (2 if "WORLD_SIZE" in os.environ else 0.25)


class Signals:
    """Raises at a signal. Once `deferred`, it only notes the signal, unless that is repeated."""

    def __init__(self) -> None:
        self.deferred, self.number, self._first = False, 0, math.inf
        self.before_abort: Callable[[], None] = lambda: None

    def note(self, number: int, _: Any) -> None:
        is_first = not self.number
        self.number, self._first = number, min(self._first, time.monotonic())
        if (is_first and not self.deferred) or _is_repeat(self._first):
            raise exception_for(number)

    def watch(self, arrivals: socket.socket, is_over: threading.Event) -> None:
        """End the process at a second signal. `note` cannot run during a kernel or a compile."""
        first = math.inf
        while data := arrivals.recv(1):
            if data[0] not in SIGNALS:
                continue
            if _is_repeat(first) and not is_over.wait(_GRACE):
                with suppress(OSError):
                    self.before_abort()
                    print(_SHOW_CURSOR * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)
                os._exit(128 + data[0])
            first = min(first, time.monotonic())


@contextmanager
def _watched(signals: Signals) -> Iterator[None]:
    """Have Python tell each signal to a thread as soon as it arrives."""
    (arrivals, bell), is_over = socket.socketpair(), threading.Event()
    bell.setblocking(False)
    watcher = threading.Thread(target=signals.watch, args=(arrivals, is_over), daemon=True)
    before = signal.set_wakeup_fd(bell.fileno())
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        signal.set_wakeup_fd(before)
        with arrivals, bell:
            bell.shutdown(socket.SHUT_WR)
            watcher.join()


@contextmanager
def caught_signals(may_end_process: bool = False) -> Iterator[Signals]:
    """Handle Ctrl-C and SIGTERM, unless the caller does: Submitit's handler requeues the job.

    With `may_end_process`, a second signal works even in a kernel. That would not do in a notebook.
    """
    if isinstance(outer := getattr(signal.getsignal(signal.SIGINT), "__self__", None), Signals):
        was_deferred, before_abort = outer.deferred, outer.before_abort  # a command has caught them
        try:
            yield outer
            if outer.number and outer.deferred and not was_deferred:  # it came as the run ended
                raise exception_for(outer.number)
        finally:
            outer.deferred, outer.before_abort = was_deferred, before_abort
        return
    signals, before = Signals(), {}
    if threading.current_thread() is threading.main_thread():
        unclaimed = signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler
        for number in SIGNALS:
            if signal.getsignal(number) in unclaimed:
                before[number] = signal.signal(number, signals.note)
    try:
        is_watched = may_end_process and len(before) == len(SIGNALS)
        with _watched(signals) if is_watched else nullcontext():
            yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
