"""Tells the user how much of a file was read, or why it is refused."""

import csv
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from vecgame.checks import VecgameError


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


def announce(path: Path, plays: int) -> None:
    """Log the number of plays that were read."""
    logging.getLogger(__name__).info("%s: read %d play%s", path, plays, "s" * (plays != 1))
