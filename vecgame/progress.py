"""Shows that a job is alive: by a bar on a terminal or in a notebook, or by a line now and then."""

import html
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

from numba.core import event

LONGEST_SILENCE = 10.0  # seconds

_MoveBar: TypeAlias = Callable[[int], None]


@dataclass
class _Status(event.Listener):  # type: ignore[misc]
    """What the job is doing. Numba tells it when it starts and stops compiling."""

    note: str = "starting"
    compiles: int = 0
    spoke_at: float = 0
    move_bar: _MoveBar | None = None

    def on_start(self, _: Any) -> None:
        self.compiles += 1

    def on_end(self, _: Any) -> None:
        self.compiles -= 1

    def __str__(self) -> str:
        return "compiling a kernel, which is then cached" if self.compiles else self.note


_status = _Status()


class Stopwatch:
    """Adds up the seconds of its `running` blocks. Compiling kernels in them is timed apart."""

    def __init__(self) -> None:
        self._earlier, self._compiling = 0.0, event.TimingListener()
        self._made_at, self._started_at = time.perf_counter(), math.inf

    @contextmanager
    def running(self) -> Iterator[None]:
        self._started_at = time.perf_counter()
        try:
            with event.install_listener("numba:compiler_lock", self._compiling):
                yield
        finally:
            self._earlier += time.perf_counter() - self._started_at
            self._started_at = math.inf

    @property
    def age(self) -> float:
        """The seconds since it was made."""
        return time.perf_counter() - self._made_at

    @property
    def seconds(self) -> float:
        running = max(time.perf_counter() - self._started_at, 0)
        return self._earlier + running - self.compile_seconds

    @property
    def compile_seconds(self) -> float:
        """Spent on compiling kernels or loading them from the cache."""
        return float(self._compiling.duration) if self._compiling.done else 0.0


@contextmanager
def compiling() -> Iterator[None]:
    """Have another compiler's work timed and shown as Numba's is."""
    with event.trigger_event("numba:compiler_lock"), event.trigger_event("numba:compile"):
        yield


def say(text: str) -> None:
    """Print a line about the job's progress."""
    _status.spoke_at = time.monotonic()
    print(text, file=sys.stderr, flush=True)


@contextmanager
def heartbeat(note: str) -> Iterator[None]:
    """Say what the job is doing whenever it has been silent for long."""
    _status.note, is_over = note, threading.Event()
    _status.spoke_at = began = time.monotonic()

    def beat() -> None:
        while not is_over.wait(LONGEST_SILENCE / 10):
            if not has_bar() and time.monotonic() - _status.spoke_at > LONGEST_SILENCE:
                say(f"still working after {time.monotonic() - began:.0f} s: {_status}")

    threading.Thread(target=beat, daemon=True).start()
    try:
        with event.install_listener("numba:compile", _status):
            yield
    finally:
        is_over.set()


def show(completed: int, note: str) -> None:
    """Move the progress bar, if there is one. Otherwise the heartbeat says the note."""
    _status.note = note
    if _status.move_bar:
        _status.move_bar(completed)


def has_bar() -> bool:
    """Whether a progress bar is being drawn."""
    return _status.move_bar is not None


@contextmanager
def progress_bar(total: int) -> Iterator[None]:
    """Draw a bar for `show` to move, on a terminal or in a notebook. It vanishes at the end."""
    with (_notebook_bar if _is_in_notebook() else _terminal_bar)(total) as move_bar:
        outer, _status.move_bar = _status.move_bar, move_bar
        try:
            yield
        finally:
            _status.move_bar, _status.spoke_at = outer, time.monotonic()


def _is_in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


@contextmanager
def _terminal_bar(total: int) -> Iterator[_MoveBar | None]:
    from rich.console import Console  # here, so that `import vecgame` does not wait for it

    if not (console := Console(stderr=True)).is_terminal:
        yield None
        return
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    note = TextColumn("{task.fields[status]}", markup=False)
    columns = TimeElapsedColumn(), *Progress.get_default_columns(), note
    above_bar = sys.stdout.isatty()  # what is printed to a file or a pipe has to stay there
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=above_bar
    ) as bar:
        task = bar.add_task("", total=total, status=_status)
        yield lambda completed: bar.update(task, completed=completed)


@contextmanager
def _notebook_bar(total: int) -> Iterator[_MoveBar]:
    """Plain HTML, since Rich would need ipywidgets here."""
    display = import_module("IPython.display")
    output, drawn_at = display.display(display.HTML(""), display_id=True), -math.inf

    def move(completed: int) -> None:
        nonlocal drawn_at
        if time.monotonic() - drawn_at > 0.25:
            drawn_at, note = time.monotonic(), html.escape(str(_status))
            output.update(display.HTML(f'<progress value="{completed / total}"></progress> {note}'))

    move(0)
    try:
        yield move
    finally:
        output.update(display.HTML(""))
