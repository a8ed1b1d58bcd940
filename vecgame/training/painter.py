"""Paints a run's pictures, in a helper process if a GPU would otherwise wait.

Matplotlib takes about as long for a run's pictures as a large GPU takes for its training.
"""

import gc
import multiprocessing
import signal
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Generic, NamedTuple, TypeVar

from vecgame.display import as_png
from vecgame.grading.solver import Sketch

Label = TypeVar("Label")


class Png(NamedTuple):
    """A finished picture."""

    data: bytes
    width: int
    height: int


def _painted(sketch: Sketch) -> Png:
    figure = sketch()
    width, height = map(int, figure.bbox.size)
    return Png(as_png(figure), width, height)


def _serve(connection: Connection, parents_end: Connection) -> None:
    """The helper. It ends when the run does, however that ends."""
    gc.freeze()  # what it inherits lives on a GPU that it cannot reach, and must never be freed
    parents_end.close()
    signal.set_wakeup_fd(-1)  # its signals are not the run's
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(Exception):  # the run then paints the picture itself, and meets the same fault
        import matplotlib.backends.backend_agg
        import matplotlib.figure  # noqa: F401

        while True:
            connection.send(_painted(connection.recv()))


class Painter(Generic[Label]):
    """Takes sketches, and gives back their pictures in the same order."""

    def __init__(self, with_helper: bool) -> None:
        self._waiting: deque[tuple[Label, Sketch]] = deque()
        self._helper: tuple[multiprocessing.process.BaseProcess, Connection] | None = None
        self._is_helper_busy = False
        if with_helper and "fork" in multiprocessing.get_all_start_methods():
            with suppress(OSError, AssertionError):  # no memory, or a launcher's daemon process
                self._helper = _forked_helper()

    def add(self, label: Label, sketch: Sketch) -> None:
        """Order a picture."""
        self._waiting.append((label, sketch))

    def finished(self, wait: bool = False) -> Iterator[tuple[Label, Png]]:
        """The pictures that are ready, with their labels; with `wait`, all that were ordered."""
        while self._waiting:
            label, sketch = self._waiting[0]
            try:
                png = self._from_helper(sketch, wait) if self._helper else _painted(sketch)
            except (EOFError, OSError):
                if not self._helper:
                    raise
                self.close()
                continue
            if png is None:
                return
            self._waiting.popleft()
            yield label, png

    def _from_helper(self, sketch: Sketch, wait: bool) -> Png | None:
        assert self._helper
        _, connection = self._helper
        if not self._is_helper_busy:
            connection.send(sketch)
        self._is_helper_busy = not (wait or connection.poll())
        return None if self._is_helper_busy else Png(*connection.recv())

    def close(self) -> None:
        """End the helper, if there is one."""
        if self._helper:
            (process, connection), self._helper = self._helper, None
            connection.close()
            process.kill()
            process.join()


def _forked_helper() -> tuple[multiprocessing.process.BaseProcess, Connection]:
    """A new interpreter would need longer to import PyTorch than the whole run takes."""
    gc.collect()  # the graphs of a sweep's earlier jobs
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, ours), daemon=True)
    with warnings.catch_warnings(action="ignore"):  # of other threads, which the helper never needs
        process.start()
    theirs.close()
    return process, ours
