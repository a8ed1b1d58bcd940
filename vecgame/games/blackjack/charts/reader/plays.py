"""The spellings of plays."""

import re
from collections.abc import Iterable
from functools import lru_cache

from vecgame.games.blackjack.charts.layout import CODES

ANSWERS = YES, NO, IF_DOUBLING = "Y", "N", "Y/N"  # to the question whether to split or surrender

_SPELLINGS = {
    "s": "stand stands stay stick st std",
    "h": "hit hits draw",
    "p": "split splits sp spl",
    "d": "double doubles dd db dbl doubledown",
    "r": "surrender surrenders sur surr su sr u",
    "y": "yes true",
    "n": "no false",
    "": "down if when allowed possible permitted available able can you is it otherwise else or "
    "then the pair always only offered",
}
_WORDS = {word: letter for letter, words in _SPELLINGS.items() for word in words.split()}
_SURRENDERS, _FALLBACKS = ("r", "u", "sr", "sur", "su"), ("h", "s", "p", "sp")
_WORDS |= {first + last: f"r{last[-1]}" for first in _SURRENDERS for last in _FALLBACKS}
_PLAYS = {code.lower(): code for code in (*CODES, "D", "R", YES, NO)} | {"yn": IF_DOUBLING}
_DOUBLE_AFTER_SPLIT = r"\bdas\b|doubl\w+ (?:down )?after (?:a )?split\w*"


@lru_cache(maxsize=4096)
def play(text: str) -> str | None:
    """One of `CODES`; a bare D or R; `YES`, `NO` or `IF_DOUBLING`; or None for other text."""
    if len(text) > 100:
        return None
    text = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", text).lower().replace("_", " ")
    if re.fullmatch(r"(?:don.?t|do not|no|never) split(?: the pair)?", text):
        return NO
    text, conditions = re.subn(_DOUBLE_AFTER_SPLIT, " ", text)
    text = re.sub(r"\bif not(?: allowed| possible)?\b", " else ", text)
    words = re.split(r"[ /,;()-]+", re.sub(r"^\*\*(.*)\*\*$", r"\1", text).strip("'\". "))
    found = _PLAYS.get("".join(_WORDS.get(word, word) for word in words))
    if conditions:
        return IF_DOUBLING if found in ("P", YES) else found if splits_if_doubling(found) else None
    if splits_if_doubling(found) and "if" in words:
        return "P"  # "split if allowed" is what every P means
    return found


def are_a_row(cells: Iterable[str]) -> bool:
    """Whether these cells are a row of plays, and not a legend, which lists each code once."""
    plays = [*filter(play, cells)]
    return len(plays) > max(4, len(set(plays)))


def splits_if_doubling(code: str | None) -> bool:
    """Whether a cell splits only in a game that lets a split hand double."""
    return code in ("Ph", "Ps", "Pd", IF_DOUBLING)


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or has a mark that says so."""
    return not text.strip("-.\u2013\u2014")
