"""Describes games to people, at the terminal and in history files."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vecgame.checks import VecgameError, naming
from vecgame.core import LEGAL, SEAT, Game

__all__ = ["Narrator"]

NO_ACTION = -1


class Played(NamedTuple):
    """Finished games, one a row."""

    shoe: Tensor  # its number
    policy_seat: Tensor
    undealt: Tensor  # the words just before the deal
    finished: Tensor  # the words at the end
    actions: Tensor  # in order, padded with NO_ACTION


class Narrator:
    """Describes one game from `words`, its table just before the deal, and the `actions` so far.

    This base class suits any game, since it only lists the fields of each observation.
    """

    keys: Sequence[str] = ""  # what to type for each action in `task=play`; else 1, 2 and so on

    def __init__(self, game: Game) -> None:
        self.game = game

    def replay(self, words: list[int], actions: list[int]) -> list[int]:
        """The table's words after the deal and `actions`. A game that is over is also settled."""
        s = _one_table(words)
        self.game.deal(s)
        for action in actions:
            self.game.step(s, torch.tensor([action]))
        if not s[LEGAL]:
            self.game.settle(s)
        return s[:, 0].tolist()

    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        """The table as `seat` sees it, in a few lines; the outcome too, if the game is over."""
        seen = self._seen(self.replay(words, actions), seat)
        return "  ".join(f"{name} {value}" for name, value in seen.items())

    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        """Everything that happened in a finished game, as JSON."""
        game, moves = self.game, []
        for number, action in enumerate(actions):
            s = self.replay(words, actions[:number])
            seen = self._seen(s, s[SEAT])
            moves.append({"seat": s[SEAT], "observation": seen, "action": game.actions[action]})
        payoffs = game.payoffs(_one_table(self.replay(words, actions)))[0].tolist()
        return {"moves": moves, "rewards": [payoff / game.scale for payoff in payoffs]}

    def _seen(self, words: list[int], seat: int) -> dict[str, int]:
        s = _one_table(words)
        s[SEAT] = seat
        named = zip_longest(self.game.fields, self.game.observe(s)[0].long().tolist())
        return {name or f"field_{at}": value for at, (name, value) in enumerate(named)}

    def write(self, records: Iterable[dict[str, Any]], folder: Path) -> Path:
        """Write records to a new file in `folder`, and return it."""
        return write_lines((json.dumps(record) + "\n" for record in records), folder)

    def write_played(self, batches: Iterable[Played], folder: Path) -> Path:
        """Write the `record` of each of these games. A subclass may have a faster way."""
        return self.write((each for batch in batches for each in self._records(batch)), folder)

    def _records(self, games: Played) -> Iterator[dict[str, Any]]:
        columns = games.shoe, games.policy_seat, games.undealt, games.actions
        for shoe, seat, words, padded in zip(*map(Tensor.tolist, columns), strict=True):
            actions = [action for action in padded if action != NO_ACTION]
            yield {"shoe": shoe, "policy_seat": seat} | self.record(words, actions)


def write_lines(lines: Iterable[str], folder: Path) -> Path:
    """Write the lines of a history file."""
    path = folder / "histories.jsonl"
    with naming(path), path.open("w", encoding="utf-8") as file:
        file.writelines(lines)
    return path


def narrator_for(game: Game) -> Narrator:
    """The game's own narrator, or else the plain one."""
    narrator = game.make_narrator() or Narrator(game)
    if not isinstance(narrator, Narrator):
        raise VecgameError(f"make_narrator must return a Narrator or None, not {narrator!r}")
    return narrator


def _one_table(words: list[int]) -> Tensor:
    return torch.tensor(words)[:, None]
