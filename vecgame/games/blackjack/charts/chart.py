"""A strategy chart as a policy."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.display import aligned
from vecgame.games.blackjack.charts import layout
from vecgame.games.blackjack.charts.layout import COLUMNS, LETTERS, UPCARDS, WITHOUT_DOUBLING, Cells
from vecgame.games.blackjack.charts.reader import read_chart
from vecgame.games.blackjack.house import HouseRules
from vecgame.games.blackjack.kernel import SPLIT, STAND
from vecgame.games.blackjack.rules import FIELDS, BlackjackRules
from vecgame.policy import Policy, View, one_hot

# The name and the colour of each cell's first letter.
LEGEND = {
    "H": ("hit", "#f4f4f1"),
    "S": ("stand", "#f7dc6f"),
    "D": ("double", "#8fd19e"),
    "P": ("split", "#8ec5f0"),
    "R": ("surrender", "#d7b5e8"),
}


@dataclass(frozen=True, repr=False)
class Chart(Policy):
    """Plays blackjack by the hand's total or pair and what the dealer shows. See `read`.

    A cell is S (stand), H (hit), P (split), Dh or Ds (double, else hit or stand), or Rh, Rs or Rp
    (surrender, else hit, stand or split). A pair that should split and may not uses the row of its
    total. A hand that should hit and may not stands. Ph, Ps and Pd split if the game has
    `double_after_split`, and otherwise hit, stand or double.
    """

    cells: Cells

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Chart":
        """Read a file or a folder as docs/blackjack-analysis.md describes, or refuse it."""
        return cls(read_chart(Path(path)))

    def write(self, path: str | PathLike[str]) -> None:
        """Write a CSV file that reads back as an equal chart."""
        text = "".join(",".join(line) + "\n" for line in self._lines())
        try:
            Path(path).write_text(text, "utf-8", newline="")
        except OSError as error:
            raise VecgameError(f"cannot write the chart {path}: {error.strerror}") from None

    def _lines(self) -> list[tuple[str, ...]]:
        """The header and the rows. Hard 4 and soft 12 are left out if they always hit."""
        lines = [("hand", *self.columns)]
        for row, codes in zip(layout.ROWS, self.cells, strict=True):
            if row not in layout.UNLISTED or set(codes) != {"H"}:
                lines.append((row, *codes))
        return lines

    def check(self, game: Game) -> None:
        """Raise a VecgameError unless this chart can play `game`."""
        if not isinstance(game, BlackjackRules):
            raise VecgameError(f"a blackjack chart cannot play {game.name}")
        if layout.columns_of(game) != self.columns:
            raise self._wrong_columns()

    def require_fit(self, game: Game) -> None:
        self.check(game)

    def __repr__(self) -> str:
        return aligned(self._lines())

    def _repr_html_(self) -> str:
        def cell(code: str) -> str:
            return f'<td style="background:{LEGEND[code[0]][1]};color:black">{code}</td>'

        header, *rows = self._lines()
        lines = ["".join(f"<th>{name}</th>" for name in header)]
        lines += [f"<th>{name}</th>{''.join(map(cell, codes))}" for name, *codes in rows]
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"

    def __call__(self, view: View) -> Tensor:
        observation, legal = view.observation, view.legal
        if observation.shape[1] != len(FIELDS) or legal.shape[1] != len(BlackjackRules.actions):
            raise VecgameError("a blackjack chart cannot play another game")
        _, _, _, shown, soft = observation.unbind(1)
        column = layout.column(shown, soft, self.columns)
        is_outside = shown > 11 if self.columns == UPCARDS else (shown < 4) | (shown * soft == 11)
        if is_outside.any():
            raise self._wrong_columns()
        choices = self._choices_for(view, column)
        own = choices[layout.own_row(observation), column]
        by_total = choices[layout.total_row(observation), column]
        by_total = by_total.where(own[:, 1:] == SPLIT, STAND)
        action = torch.full_like(column, STAND)  # the first legal choice overwrites the later ones
        for choice in reversed(torch.cat([own, by_total], 1).unbind(1)):
            action = choice.where(legal.gather(1, choice[:, None])[:, 0], action)
        return one_hot(action, view)

    @property
    def columns(self) -> tuple[str, ...]:
        return next(each for each in COLUMNS.values() if len(each) == len(self.cells[0]))

    @cached_property
    def choices(self) -> Tensor:
        """The first and second choice `[row, column, 2]` of each cell, with Ph as a split."""
        return _choices(self.cells, dict.fromkeys(WITHOUT_DOUBLING, "P"))

    @cached_property
    def _choices_without_doubling(self) -> Tensor:
        return _choices(self.cells, WITHOUT_DOUBLING)

    def _choices_for(self, view: View, column: Tensor) -> Tensor:
        """The choices under the rules of the view's game."""
        device = view.legal.device
        if isinstance(view.game, HouseRules):
            doubles = view.game.double_after_split
            return (self.choices if doubles else self._choices_without_doubling).to(device)
        depends = (self.choices != self._choices_without_doubling).to(device)
        if depends[layout.own_row(view.observation), column].any():
            raise VecgameError(
                "this hand's cell goes by double_after_split, so its view needs a game: "
                "View(observation, legal, game=game)"
            )
        return self.choices.to(device)

    def _wrong_columns(self) -> VecgameError:
        needs = "upcard" if self.columns == UPCARDS else "total"
        return VecgameError(
            f"this chart has a column for each dealer {needs}, "
            f"so it needs game.dealer_shows={needs}"
        )


def _choices(cells: Cells, instead: dict[str, str]) -> Tensor:
    """The first and second choice of each cell, with some codes played as others."""
    plain = [[instead.get(code, code).upper() for code in row] for row in cells]
    return torch.tensor(
        [[(LETTERS.index(code[0]), LETTERS.index(code[-1])) for code in row] for row in plain]
    )
