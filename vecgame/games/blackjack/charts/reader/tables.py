"""Finds the columns of a table with a line for each play, by their headings and their cells."""

import re
from collections import defaultdict
from collections.abc import Callable

from vecgame.games.blackjack.charts.reader import labels, notes
from vecgame.games.blackjack.charts.reader.conditions import is_condition, sign
from vecgame.games.blackjack.charts.reader.plays import is_blank, play
from vecgame.games.blackjack.charts.reader.sheets import Line

# No letter may touch the v, except the A or T of a card, as in TTv6 and 11vA.
VERSUS = re.compile(r"\s*(?<![b-su-z])(?:vs?\.?|versus|against)(?![b-su-z])\s*", re.I)
INSURES = re.compile(r"(?:take |buy )?ins(?:urance|ure)?\.?$|take$", re.I)
TRUE = ("1", "1.0", "true", "yes", "y", "t", "on", "x", "\u2713", "\u2714")
FALSE = ("0", "0.0", "false", "no", "n", "f", "off", "")
_LETTERS = {"h": "hard", "s": "soft", "p": "pair"}
_VERBS, _MINE = "stand|hit|double|split|surrender", "hard|soft|pair|you|my|mine"
_ASKS_KIND = r"(?:(?:is|has|usable|can|player|hand) )*(soft|pair|hard|ace|split)(?: hand| total)?"


def _kind(text: str) -> str:
    """The kind of hand that a cell names, or ""."""
    return _LETTERS.get(text.lower()) or labels.heading(text)


def _is_hand(text: str) -> bool:
    hand = VERSUS.split(text)[0]
    return labels.is_name(hand) or ("ins" in hand.lower() and bool(INSURES.match(hand)))


# The words in the heading of each kind of column, and what its cells hold. A heading with the
# words of several has the role that most cells fit, or else the first.
_ROLES: dict[str, tuple[str, Callable[[str], object]]] = {
    "figure": (r"rank\w*|order|priority|importance|gain|ev|freq\w*|page|id|date", bool),
    "note": ("note|remark|comment|description|explanation|reason|why|tip|source", bool),
    "kind": ("kind|type|category|h", _kind),
    "otherwise": ("basic|base|bs|standard|normal|usual|default|otherwise|else|low", play),
    "upcard": (r"upcard|up|deal\w*|bank|house|vs?", labels.columns),
    "play": ("deviation|action|decision|move|do|play|change", play),
    "when": (f"when|index|indice|count|tc|rc|condition|threshold|trigger|{_VERBS}", is_condition),
    "hand": (rf"hand|player\w*|situation|scenario|holding|total|sum|play|card|{_MINE}", _is_hand),
    "direction": ("direction|side|sign|op|operator", sign),
}


def roles_named(title: str) -> list[str]:
    """The roles that a heading may stand for."""
    if re.fullmatch(r"(?i)(?:\w+ )?#|no\.?|nr\.?|num(?:ber)?|row|value|unnamed.*", title):
        return ["figure"]
    text = " ".join(labels.words(title.partition("(")[0]))
    return [role for role, (words, _) in _ROLES.items() if re.search(rf"\b(?:{words})\b", text)]


def _share(role: str, values: list[str]) -> float:
    return sum(bool(_ROLES[role][1](value)) for value in values) / len(values)


def _role(title: str, values: list[str]) -> str:
    """What a column with these cells, none of them blank, holds by its heading, or ""."""
    words, named = " ".join(labels.words(title)), roles_named(title)
    if all(value.lower() in TRUE + FALSE for value in values):
        if asked := re.fullmatch(_ASKS_KIND, words):
            return {"ace": "soft", "split": "pair"}.get(asked[1], asked[1])
        if re.fullmatch(r"(?:is |in )?(?:enabled?|active|used?|included?|on off)", words):
            return "switch"
        if play(title) == "R":
            return "surrender"
    if not title and values == [str(n + (values[0] == "1")) for n in range(len(values))]:
        return "figure"
    return max(named, key=lambda role: _share(role, values), default="")


class Table:
    """Where each part of a play stands on the lines below one header."""

    def __init__(self, header: Line, lines: list[Line]) -> None:
        self.header, self.at = header, defaultdict[str, list[int]](list)
        self._values, self._above = dict[int, list[str]](), Line("", [])
        for at in range(max(len(line.cells) for line in (header, *lines))):
            values = [line.cell(at) for line in lines if not is_blank(line.cell(at))]
            if values or roles_named(header.cell(at))[:1] in (["hand"], ["when"]):
                self._values[at] = values or [""]
                self.at[_role(header.cell(at), self._values[at])].append(at)
        # H, S and P name both plays and kinds of hand, so a column with other plays goes first.
        self.find_by_cells("play", lambda values: not all(map(_kind, values)))
        self.find_by_cells("kind")

    def cell(self, line: Line, role: str) -> str:
        return line.cell(self.at[role][0]) if self.at[role] else ""

    def find_by_cells(self, role: str, prefer: Callable[[list[str]], bool] = any) -> None:
        """If no heading names `role`, give it to the columns left over whose cells fit it."""
        fitting = [at for at in self.at[""] if _share(role, self._values[at]) > 0.8]
        if not self.at[role]:
            self.at[role] = [at for at in fitting if prefer(self._values[at])] or fitting
            self.at[""] = [at for at in self.at[""] if at not in self.at[role]]

    def allow_only(self, *roles: str) -> None:
        """Refuse a headed column that is not understood, since it may say which plays hold."""
        known = {*roles, "hand", "upcard", "play", "kind", "hard", "soft", "pair", "figure", "note"}
        for at in (at for role in self.at.keys() - known for at in self.at[role]):
            if title := self.header.cell(at):
                raise notes.unread(title, self.header.place, "the column ")

    def fitting(self, line: Line) -> int:
        """How many of a line's hand, upcard, index and play are well formed."""
        roles = "hand", "upcard", "when", "play"
        return sum(any(_ROLES[r][1](line.cell(at)) for at in self.at[r]) for r in roles)

    def rejoin(self, line: Line, width: int) -> None:
        """Join a hand such as 10,10 that the delimiter has cut, in a table of `width` columns."""
        whole, at = Line(line.place, line.cells.copy()), self.at["hand"][0]
        whole.join(at, at + 2)
        is_better = self.fitting(whole) + (len(line.cells) > width) > self.fitting(line)
        if is_better and labels.two_cards(VERSUS.split(whole.cell(at).lower())[0]):
            line.cells = whole.cells

    def is_play(self, line: Line, parts: int) -> bool:
        """Whether so many `parts` of a play fit. If they do, its merged cells are filled in."""
        self.rejoin(line, len(self.header.cells))
        if line.is_comment or self.fitting(line) < parts:
            return False
        # A merged cell has its text only on top. Kinds count as merged if none is repeated.
        merged = [at for at in self.at["kind"] if len({*self._values[at]}) == len(self._values[at])]
        for at in (at for at in (*self.at["hand"], *merged) if line.cells[at : at + 1] == [""]):
            line.cells[at] = self._above.cell(at)
        self._above = line
        return True

    def take(self, line: Line, hand: str) -> tuple[str, str]:
        """Mark what is understood of a line. Return its hand, and its kind if a column has that."""
        for role, positions in self.at.items():
            for at in positions:
                is_text = role == "figure" and re.search(r"[^\W\d_]{2}", line.cell(at))
                is_no_kind = role == "kind" and not _kind(line.cell(at))
                if not (is_text or is_no_kind or role in ("", "note")):
                    line.taken.add(at)
        kinds = [_kind(line.cell(at)) for at in self.at["kind"]]
        kinds += [kind for kind in ("soft", "pair") if self.cell(line, kind).lower() in TRUE]
        if self.at["hard"] and "pair" not in kinds:
            kinds.append("hard" if self.cell(line, "hard").lower() in TRUE else "soft")
        if {"soft", "pair"} <= set(kinds):
            return "A,A", "pair"
        return hand, "pair" if "pair" in kinds else next(filter(None, kinds), "")
