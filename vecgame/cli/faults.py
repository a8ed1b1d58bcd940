"""The ways in which a job ends early."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from vecgame.checks import VecgameError

# Faults that get a line and no traceback. Anything else is a bug, ours or in a user's class.
EXPECTED = VecgameError, OSError, MemoryError, torch.OutOfMemoryError


class Interrupted(BaseException):
    """A signal ended the job. Hydra catches only `Exception`, so this also ends a sweep."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number


class Signals:
    """Raises `Interrupted`. Once `patient`, it only notes the signal, unless that is repeated."""

    def __init__(self) -> None:
        self.patient, self.number, self._first = False, 0, math.inf

    def note(self, number: int, _: Any) -> None:
        # A repeat within moments is the same Ctrl-C, passed on by torchrun or make.
        if not self.patient or time.monotonic() - self._first > 2:
            raise Interrupted(number)
        self.number, self._first = number, min(self._first, time.monotonic())


@contextmanager
def caught_signals() -> Iterator[Signals]:
    """Handle Ctrl-C and SIGTERM, unless a launcher does: Submitit's handler requeues the job."""
    signals = Signals()
    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) in (
                signal.SIG_DFL,
                signal.SIG_IGN,
                signal.default_int_handler,
            ):
                before[number] = signal.signal(number, signals.note)
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
