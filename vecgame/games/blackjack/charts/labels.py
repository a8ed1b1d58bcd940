"""The many ways in which people spell a chart's rows, columns and cells."""

import re

from vecgame.games.blackjack.charts.layout import CODES, COLUMNS, PAIRS, ROWS, UPCARDS

_WORDS = {
    "stand": "s",
    "stay": "s",
    "hit": "h",
    "split": "p",
    "sp": "p",
    "double": "d",
    "surrender": "r",
    "sur": "r",
    "su": "r",
}
_CODES = {code.lower(): code for code in CODES} | {"d": "Dh", "r": "Rh"}

_CARD = r"(10|[2-9atjqk])"
_KIND = r"hard|soft|pairs?(?: of)?|[hsp](?= ?(?:\d|[at]\b))"
_BOUNDS = {"hard": (4, 21), "soft": (12, 21), "pair": (2, 11)}

# Open ranges: the pattern, whether it runs upwards, and whether it leaves out its end.
_OPEN = (
    (r"(.+?) ?(?:\+|(?:or|and|&) (?:more|higher|up|above|over))", True, False),
    (r"(.+?) ?(?:-|(?:or|and|&) (?:less|lower|fewer|below|under))", False, False),
    (r"(?:>=|≥) ?(.+)", True, False),
    (r"(?:<=|≤) ?(.+)", False, False),
    (r"> ?(.+)", True, True),
    (r"< ?(.+)", False, True),
)


def _plain(text: str) -> str:
    """In lower case, with single spaces, one kind of dash and no needless decimals."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", text[:60].lower().replace("_", " "))
    text = re.sub(r"(?<=\d)\.0+$", "", re.sub(r"\baces?\b", "a", text))
    return " ".join(text.strip("'\". ").split())


def code(text: str) -> str | None:
    """The one of `CODES` that a cell means."""
    words = re.split(r"[ /]+", _plain(text))
    return _CODES.get("".join(_WORDS.get(word, word) for word in words))


def column(text: str) -> str | None:
    """The dealer's column that a cell of the header names."""
    text = re.sub(r"^(?:dealer|upcard|up|vs?\.?) ?", "", _plain(text))
    if text in COLUMNS["total"]:
        return text
    card = _rank(re.sub(r"^(10|t)[-/jqk]*k$", "10", text))
    return UPCARDS[card - 2] if card else None


def section(cells: list[str]) -> str | None:
    """The kind of hand that a heading such as "Soft totals" announces."""
    first = _plain(next(filter(None, cells), ""))
    heading = re.fullmatch(r"(hard|soft|pair|split)s?(?: totals?| hands?| splitting)?:?", first)
    return heading[1].replace("split", "pair") if heading else None


def rows(text: str, section: str) -> list[str]:
    """The rows that a name covers, or none. A bare number is a hand of the kind `section`."""
    text = _plain(text)
    if text in ("blackjack", "bj"):
        return ["soft 21"]
    if said := re.search(rf"\b(?:{_KIND})", text):
        section = next(kind for kind in _BOUNDS if kind[0] == said[0][0])
        text = text.replace(said[0], "").strip()
    if hand := _hand(text, section):
        return _span(*hand, hand[1])
    for pattern, upwards, exclusive in _OPEN:
        if (found := re.fullmatch(pattern, text)) and (hand := _hand(found[1], section)):
            kind, end = hand
            low, high = _BOUNDS[kind]
            low, high = (end + exclusive, high) if upwards else (low, end - exclusive)
            return _span(kind, low, high)
    for dash in re.finditer("-|to", text):
        first = _hand(text[: dash.start()].strip(), section)
        rest = text[dash.end() :].strip()
        if first and text.startswith("a") and re.fullmatch(_CARD, rest):  # as in A2-5
            rest = f"a{rest}"
        if first and (last := _hand(rest, first[0])) and last[0] == first[0]:
            return _span(*first, last[1])
    return []


def _rank(text: str) -> int:
    """A card's value, with 11 for an ace; 0 if `text` is no card."""
    if text in ("a", "1", "11"):
        return 11
    return (int(text) if text.isdigit() else 10) if re.fullmatch(_CARD, text) else 0


def _hand(text: str, kind: str) -> tuple[str, int] | None:
    """The kind of one hand, and its total or the rank of its pair."""
    if two := re.fullmatch(rf"{_CARD} ?[-,/+;]? ?{_CARD}", text):
        low, high = sorted(map(_rank, two.groups()))
        if low == high:
            return "pair", low
        if high == 11:
            return "soft", low + high
    if kind == "pair" or text == "a" or text.endswith("s"):
        rank = _rank(re.sub("'?s$", "", text))
        return ("pair", rank) if rank else None
    return (kind, int(text)) if re.fullmatch("[0-9]+", text) else None


def _span(kind: str, low: int, high: int) -> list[str]:
    if kind == "pair":
        return list(PAIRS[low - 2 : high - 1])
    if high > 21:
        return []
    return [row for points in range(low, high + 1) if (row := f"{kind} {points}") in ROWS]
