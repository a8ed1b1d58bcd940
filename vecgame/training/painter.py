"""Paints the pictures of runs, in helper processes if training would otherwise wait.

Matplotlib takes about as long for a run's pictures as a large GPU takes for its training.
"""

import gc
import multiprocessing
import signal
import sys
import warnings
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, cast

from vecgame.display import as_png
from vecgame.grading.solver import Sketch


class Png(NamedTuple):
    """A finished picture."""

    data: bytes
    width: int
    height: int


class _Order(NamedTuple):
    sketch: Sketch
    picture: Future[Png]


def _painted(sketch: Sketch) -> Png:
    figure = sketch()
    width, height = map(int, figure.bbox.size)
    return Png(as_png(figure), width, height)


def _serve(connection: Connection, parents_ends: list[Connection]) -> None:
    """A helper. It ends when the run does, however that ends."""
    gc.freeze()  # what it inherits lives on a GPU that it cannot reach, and must never be freed
    for end in parents_ends:
        end.close()
    signal.set_wakeup_fd(-1)  # its signals are not the run's
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(Exception):  # the run then paints the picture itself, and meets the same fault
        import matplotlib.backends.backend_agg
        import matplotlib.figure  # noqa: F401

        while True:
            connection.send(_painted(connection.recv()))


class Painter:
    """Turns sketches into pictures. Without `helpers`, or once one has died, it paints itself."""

    def __init__(self, helpers: int) -> None:
        self._waiting: deque[_Order] = deque()
        self._helpers: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, _Order] = {}
        if helpers and sys.platform == "linux":  # macOS can fork, but its libraries may then crash
            gc.collect()  # the graphs of a sweep's earlier jobs
            with suppress(OSError, AssertionError):  # no memory, or a launcher's daemon process
                for _ in range(helpers):
                    self._fork_a_helper()

    def add(self, sketch: Sketch) -> Future[Png]:
        """Order a picture. Only calls of `advance` finish it."""
        self._waiting.append(order := _Order(sketch, Future()))
        return order.picture

    def advance(self, waits: bool = False) -> None:
        """Collect the finished pictures and hand out more. With `waits`, first wait for one."""
        try:
            if self._busy:
                for helper in cast(list[Connection], wait([*self._busy], None if waits else 0)):
                    png = Png(*helper.recv())
                    self._busy.pop(helper).picture.set_result(png)
            for helper in self._helpers.keys() - self._busy.keys():
                if self._waiting:
                    self._busy[helper] = self._waiting.popleft()
                    helper.send(self._busy[helper].sketch)
        except (EOFError, OSError):
            self.close()
        while self._waiting and not self._helpers:
            sketch, picture = self._waiting.popleft()
            try:
                picture.set_result(_painted(sketch))
            except Exception as fault:  # it belongs to the run that ordered the picture
                picture.set_exception(fault)

    def close(self) -> None:
        """End the helpers, and take back what they were painting."""
        for connection, process in self._helpers.items():
            connection.close()
            process.kill()
            process.join()
        self._waiting.extend(self._busy.values())
        self._helpers, self._busy = {}, {}

    def _fork_a_helper(self) -> None:
        """A new interpreter would need longer to import PyTorch than the whole run takes."""
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, [ours, *self._helpers]), daemon=True)
        with warnings.catch_warnings(action="ignore"):  # of other threads, which it never needs
            process.start()
        theirs.close()
        self._helpers[ours] = process
