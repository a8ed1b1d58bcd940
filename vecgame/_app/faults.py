"""The ways in which a job ends early."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from vecgame._checks import VecgameError

# Faults that get a line and no traceback. Anything else is a bug, ours or in a user's class.
EXPECTED = VecgameError, OSError, MemoryError, torch.OutOfMemoryError


class Interrupted(BaseException):
    """A signal ended the job. Hydra catches only `Exception`, so this also ends a sweep."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number


def describe(error: BaseException) -> str:
    """The cause of a fault, in a line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, VecgameError) else f"{type(error).__name__}: {error}"


@contextmanager
def caught_signals(patient: bool) -> Iterator[list[int]]:
    """Turn Ctrl-C and SIGTERM into `Interrupted` or, if `patient`, note them in the list.

    A handler that a launcher has installed stays: Submitit's requeues the job.
    """
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        received.append(number)
        if not patient:
            raise Interrupted(number)

    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) in (
                signal.SIG_DFL,
                signal.SIG_IGN,
                signal.default_int_handler,
            ):
                before[number] = signal.signal(number, note)
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
