"""What all tables with a line for each play share: they may give the kind of hand apart."""

import re

from vecgame.games.blackjack.charts.reader import labels
from vecgame.games.blackjack.charts.reader.sheets import Line

TRUE = ("1", "1.0", "true", "yes", "y", "t", "x", "\u2713")
FALSE = ("0", "0.0", "false", "no", "n", "f", "")
_LETTERS = {"h": "hard", "s": "soft", "p": "pair"}


def named_kind(text: str) -> str:
    """The kind of hand that a cell names, or ""."""
    return _LETTERS.get(text.lower()) or labels.heading(text)


def is_flag(text: str) -> bool:
    return text.lower() in TRUE + FALSE


def kind_columns(header: Line, lines: list[Line], among: list[int]) -> dict[int, str]:
    """The columns that tell the kind of hand: "" if one names it, or else what its flags ask."""
    found = {}
    for at in among:
        values = [line.cell(at) for line in lines]
        asked = re.search("soft|pair|hard|ace|can.?split", header.cell(at).lower())
        if asked and all(map(is_flag, values)):
            found[at] = {"s": "soft", "a": "soft", "h": "hard"}.get(asked[0][0], "pair")
        elif sum(map(bool, map(named_kind, values))) > 0.3 * sum(map(bool, values)):
            found[at] = ""
    return found


def take_hand(line: Line, hand: str, columns: dict[int, str], heading: str) -> tuple[str, str]:
    """The name and the kind of a line's hand, by its `kind_columns` or else by the heading."""
    kinds = []
    for at, asked in columns.items():
        if asked:
            is_true = line.cell(at).lower() in TRUE
            kinds += [asked] if is_true else ["soft"] if asked == "hard" else []
        elif kind := named_kind(line.cell(at)):
            kinds.append(kind)
        else:
            continue
        line.taken.add(at)
    if {"soft", "pair"} <= set(kinds):
        return "A,A", "pair"
    return hand, "pair" if "pair" in kinds else next(iter(kinds), heading)
