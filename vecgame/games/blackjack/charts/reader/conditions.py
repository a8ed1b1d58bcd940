"""The spellings of conditions on the count."""

import math
import re

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.index_plays import INDICES

BELOW = "<", "<="
_CONDITION = re.compile(r"(>=|>|<=|<|)([+-]?\d{1,6}(?:[.,]\d+)?)(\+|-|)")
_SIGNS = {">": ">", "<": "<", ">=": ">=", "<=": "<=", "+": ">=", "-": "<="}
_WORDS_AS_SIGNS = {
    r"\b(?:true|running|count|tc|rc|when|if|is)\b|^'|\*+$": "",
    r"≥|=>|at least|at or above|from": ">=",
    r"≤|=<|at most|at or below": "<=",
    r"(?:or|and|&) (?:more|higher|greater|up|above|over)": "+",
    r"(?:or|and|&) (?:less|lower|below|under)": "-",
    r"above|over|(?:more|greater) than": ">",
    r"below|under|less than": "<",
    r"[\u2010-\u2015\u2212]": "-",
    r"\bat\b|\s": "",
}


def _in_signs(text: str) -> str:
    text = text[:100].lower()
    for words, signs in _WORDS_AS_SIGNS.items():
        text = re.sub(words, signs, text)
    return text


def is_condition(text: str) -> bool:
    return bool(_CONDITION.fullmatch(_in_signs(text)))


def sign(text: str) -> str:
    """The sign that a cell such as "at or below" stands for, or ""."""
    return _SIGNS.get(_in_signs(text), "")


def sign_in(heading: str) -> str:
    """The sign that a heading mentions, if it mentions just one."""
    found = re.findall("[<>]=?", _in_signs(re.sub(r"(?i)\bmax|or (?:less|lower)", "<=", heading)))
    return found[0] if len(found) == 1 else ""


def with_sign(text: str, given: str) -> str:
    """A condition, with the sign that is `given` elsewhere if it has none of its own."""
    found = _CONDITION.fullmatch(_in_signs(text))
    return given + text if found and not (found[1] or found[3]) else text


def parse(text: str, play: str, assumed: list[str]) -> tuple[int, bool]:
    """The index, and whether `play` holds below it."""
    if not (found := _CONDITION.fullmatch(_in_signs(text))) or (found[1] and found[3]):
        raise VecgameError(f"{text[:40]!r} is not a condition on the count, such as >=3 or <-1")
    number, side = float(found[2].replace(",", ".")), _SIGNS.get(found[1] or found[3], "")
    if not side:
        side = "<" if play == "H" else ">="
        meaning = "a hit is taken to hold below it" if play == "H" else "a play holds from there up"
        assumed.append(f"where an index has no sign such as >= or <, {meaning}")
    index = math.floor(number) + 1 if side in (">", "<=") else math.ceil(number)
    if index not in INDICES:
        raise VecgameError(f"an index lies between {INDICES[0]} and {INDICES[-1]}, not at {text}")
    if number % 1:
        read_as = f"{'<' if side in BELOW else '>='}{index}"
        assumed.append(f"counts are whole numbers, so {text} is read as {read_as}")
    return index, side in BELOW
