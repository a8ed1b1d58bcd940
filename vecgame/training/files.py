"""Writes a run's files in order: at once, or in the background while the device trains on."""

from collections.abc import Callable
from concurrent.futures import Executor, Future


class FileQueue:
    """`background` has one thread. After a fault, such as a full disk, nothing more is written.

    So a checkpoint never gets ahead of the curves. The fault is raised by the next call.
    """

    def __init__(self, background: Executor | None = None) -> None:
        self._background = background
        self._last: Future[None] | None = None
        self._fault: Exception | None = None

    @property
    def is_in_background(self) -> bool:
        return self._background is not None

    def add(self, write: Callable[[], None]) -> None:
        """Have `write` called. It must not read anything that training changes."""
        if not self._background:
            return write()
        self._raise_fault()
        self._last = self._background.submit(self._attempt, write)

    def wait(self) -> None:
        """Return once nothing is being written."""
        if self._last:
            self._last.result()

    def flush(self) -> None:
        """Return once everything has been written."""
        self.wait()
        self._raise_fault()

    def _attempt(self, write: Callable[[], None]) -> None:
        try:
            if not self._fault:
                write()
        except Exception as fault:
            self._fault = fault

    def _raise_fault(self) -> None:
        if self._fault:
            raise self._fault
