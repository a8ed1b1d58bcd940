"""The spellings of conditions on the count."""

import re

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.index_plays import INDICES

_CONDITION = re.compile(r"(>=|>|<=|<|)([+-]?\d{1,6}(?:[.,]\d+)?)(\+|-|)")
_SIGNS = {">": ">", "<": "<", ">=": ">=", "<=": "<=", "+": ">=", "-": "<="}
_MORE, _LESS = "(?:more|higher|greater|above|over)", "(?:less|lower|fewer|below|under)"
_WORDS_AS_SIGNS = {
    rf"≥|=>|> =|at least|(?:at|equal to) or {_MORE}( than)?|{_MORE} than or equal( to)?": ">=",
    rf"≤|=<|< =|at most|(?:at|equal to) or {_LESS}( than)?|{_LESS} than or equal( to)?": "<=",
    r"\bfrom\b|\bmin(?:imum)?\b": ">=",
    r"\bup to\b|\bmax(?:imum)?\b": "<=",
    rf"(?<![a-z])(?:or|and|&) (?:{_MORE}|up)\b": "≥",  # these two follow their number
    rf"(?<![a-z])(?:or|and|&) {_LESS}\b": "≤",
    r"\babove\b|\bover\b|(?:more|greater|higher) than": ">",
    r"\bbelow\b|\bunder\b|(?:less|lower) than": "<",
    r"[\u2010-\u2015\u2212]": "-",
}


def _in_signs(text: str) -> str:
    text = text.lower().replace("_", " ")
    for words, signs in _WORDS_AS_SIGNS.items():
        text = re.sub(words, signs, text)
    return text


def _compact(text: str) -> str:
    text = _in_signs(text).replace("≥", "+").replace("≤", "-")
    return re.sub(r"\b(?:true|running|count|tc|rc|when|if|is|at)\b|^'|[\s()]", "", text)


def is_condition(text: str) -> bool:
    return bool(_CONDITION.fullmatch(_compact(text)))


def sign(text: str) -> str:
    """The sign of a condition, or that a cell such as "at or below" stands for; or ""."""
    found = _CONDITION.fullmatch(_compact(text))
    return _SIGNS.get((found[1] or found[3]) if found else _compact(text), "")


def signs_and_rest(heading: str) -> tuple[set[str], str]:
    """The signs that a heading such as "TC or less" mentions, and its other text."""
    text = re.sub(r"≤|-$", "<=", re.sub(r"≥|\+\W*$", ">=", _in_signs(heading)))
    return {*re.findall("[<>]=?", text)}, re.sub("[<>]=?", " ", text)


def parse(text: str, side: str) -> tuple[int, bool]:
    """The index of a condition whose sign is `side`, and whether it holds below that index."""
    if not (found := _CONDITION.fullmatch(_compact(text))) or (found[1] and found[3]):
        raise VecgameError(f"{text[:40]!r} is not a condition on the count, such as >=3 or <-1")
    if (number := float(found[2].replace(",", "."))) % 1:
        raise VecgameError(f"the count is a whole number, so {text} cannot be played; round it")
    if (index := int(number) + (side in (">", "<="))) not in INDICES:
        raise VecgameError(f"an index lies between {INDICES[0]} and {INDICES[-1]}, not at {text}")
    return index, side[0] == "<"
