"""Tells a game to people: at the terminal, and in history files."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class Narrator(ABC):
    """Replays one game from `words`, its table just before the deal, and the `actions` so far.

    A kernel's functions also run as plain Python on a list of integers, which is quick enough.
    """

    keys = ""

    def __init__(self, game: Any) -> None:
        self.game = game

    @abstractmethod
    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        """Everything that happened in a finished game, as JSON."""

    @abstractmethod
    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        """The table as `seat` sees it, in a few lines; the outcome too, if the game is over."""

    def write(self, records: Iterable[dict[str, Any]], folder: Path) -> Path:
        """Write records to a new file in `folder`, and return it."""
        path = folder / "histories.jsonl"
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        return path
