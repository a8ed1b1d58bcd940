"""Tells the user what was understood of a file, what was not played, and why one is refused."""

import csv
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.reader import labels
from vecgame.games.blackjack.charts.reader.sheets import Sheet

_MOST_QUOTED = 8


class Example(StrEnum):
    """Well-formed lines for error messages to show."""

    HEADER = "hand,2,3,4,5,6,7,8,9,10,A"
    HARD = "hard 9,H,Dh,Dh,Dh,Dh,H,H,H,H,H"
    SOFT = "soft 18,S,Ds,Ds,Ds,Ds,S,S,H,H,H"
    PAIR = "pair 9,P,P,P,P,P,S,P,P,S,S"
    LISTED = "hard 16,10,H below the header hand,dealer,play"
    INDEX = "hard 16,10,>=0,S below the header hand,upcard,when,play"


def refusal(cause: str, example: str = Example.HARD) -> VecgameError:
    """An error that gives its cause and shows a line as it should be."""
    return VecgameError(f"{cause}. A line should look like this: {example}")


@contextmanager
def errors_naming(what: str, path: Path) -> Iterator[None]:
    """Raise every failure to read `path` as a VecgameError that names the file."""
    try:
        yield
    except OSError as error:
        culprit = error.filename or path
        raise VecgameError(f"cannot read {what} {culprit}: {error.strerror}") from None
    except (VecgameError, csv.Error) as error:
        raise VecgameError(f"{path}: {error}") from None


def announce(path: Path, plays: int, sheets: list[Sheet], assumed: list[str]) -> tuple[str, ...]:
    """Log the number of plays. Warn of each assumption and of the unused text, and return those."""
    unplayed = [each for sheet in sheets for each in _unplayed(sheet)]
    if len(unplayed) > _MOST_QUOTED:
        unplayed[_MOST_QUOTED:] = [f"and {len(unplayed) - _MOST_QUOTED} more"]
    said = (*dict.fromkeys(assumed), *([f"not played: {'; '.join(unplayed)}"] if unplayed else []))
    logging.getLogger(__name__).info("%s: read %d play%s", path, plays, "s" * (plays != 1))
    for text in said:
        warnings.warn(f"{path}: {text}", stacklevel=4)
    return said


def _unplayed(sheet: Sheet) -> Iterator[str]:
    """Each line that was not understood, and the top cell of each such column."""
    columns = set[int]()
    for line in sheet.lines:
        if line.is_comment or all(map(labels.is_caption, line.unused.values())):
            continue
        if not line.taken:
            yield f"{line.place}, {sheet.glue.join(line.filled)[:60]!r}"
        for at in sorted(line.unused.keys() - columns) if line.taken else ():
            columns.add(at)
            yield f"the column with {line.cells[at][:60]!r} in {line.place}"
