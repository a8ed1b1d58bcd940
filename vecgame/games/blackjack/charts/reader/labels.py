"""The spellings of hands, of the dealer's cards, and of headings such as "Soft totals"."""

import re
from functools import lru_cache

from vecgame.games.blackjack.charts.layout import COLUMNS, PAIRS, ROWS, UPCARDS
from vecgame.games.blackjack.charts.reader import conditions

_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_CARD_WORDS = {word: str(value) for value, word in enumerate(_NUMBERS, 2)}
_CARD_WORDS |= {"deuce": "2", "jack": "j", "queen": "q", "king": "k", "face": "k", "eleven": "11"}
_CARD_WORD = re.compile(rf"\b({'|'.join(_CARD_WORDS)})(?:e?(s))?\b")

_HEADINGS = {"hard": "hard", "soft": "soft", "pair": "pair", "split": "pair", "splitting": "pair"}
_HEADINGS |= {"surrender": "surrender", "surrendering": "surrender"}
_FILLERS = (
    "total hand table chart strategy basic player your you late early value sum card of for the s "
    "decision play option vs dealer up upcard blackjack section when to deviation index indice key "
    "legend note count true running tc rc condition threshold trigger number action move do change "
    "positive negative other my and or at is down shoe game rule situation sheet best correct "
    "optimal recommended new then what"
)
TITLE_WORDS = {*_FILLERS.split()}  # which say nothing of how to play

_CARD = r"(10|[2-9atjqk])"
_KIND = r"hard|soft|pairs?(?: of)?|[hsp](?= ?(?:\d|[at]\b))"
_BOUNDS = {"hard": (4, 21), "soft": (12, 21), "pair": (2, 11)}


def _normalised(text: str) -> str:
    """In lower case, with single spaces, one kind of dash, and cards as figures or letters."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", text[:60].lower().replace("_", " "))
    text = re.sub(r"(?<=\d)[.,]00?$|(?<![\d.,])0(?=\d)", "", re.sub(r"\baces?\b", "a", text))
    text = _CARD_WORD.sub(lambda found: _CARD_WORDS[found[1]] + (found[2] or ""), text)
    return _without_total(" ".join(text.strip("'\". *()[]:").split()))


def _without_total(text: str) -> str:
    """Only the cards of a name that gives their total too, as A2 (13) and 16 (8,8) do."""
    first, _, second = (part.strip() for part in text.partition("("))
    for cards, total in ((first, second), (second, first)):
        if total and (hand := two_cards(cards)):
            points = hand[1] if hand[0] == "soft" else 12 if hand[1] == 11 else 2 * hand[1]
            if re.fullmatch(rf"(?:soft )?{points}", total):
                return cards
    return text


@lru_cache(maxsize=4096)
def columns(text: str) -> tuple[str, ...]:
    """The dealer's columns that a name covers, or none."""
    text = re.sub(r"^(?:(?:dealer(?:'s)?|upcard|up|card|shows|vs?\.?|d) ?)+", "", _normalised(text))
    if text in COLUMNS["total"]:
        return (text,)
    name = re.sub(r"^(?:(10|t)[-/, jqk]*k|f)$", "10", re.sub(r"^(?:a/11?|1/11)$", "a", text))
    if card := _rank(name):
        return (UPCARDS[card - 2],)
    if span := re.fullmatch(r"(\w+) ?(?:-|to) ?(\w+)", text):
        low, high = map(_rank, span.groups())
        return UPCARDS[low - 2 : high - 1] if 0 < low < high else ()
    return ()


def are_all_columns(names: list[str]) -> bool:
    """Whether these names make up all the columns of a chart, and nothing else."""
    covered = {column for name in names for column in columns(name)}
    return all(map(columns, names)) and any(covered == set(each) for each in COLUMNS.values())


def words(text: str) -> list[str]:
    """In lower case, and without the s of a plural."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return [re.sub(r"(?<=..)s$", "", word) for word in re.findall(r"[^\W\d_]+|\d+", spaced)]


@lru_cache(maxsize=4096)
def heading(text: str) -> str:
    """What a heading such as "Soft totals" announces: hard, soft, pair, surrender, or ""."""
    found = " ".join(words(re.sub(r"^\W*\d\. |(?<=\w) ?\(.*\)", "", text[:100])))
    found = re.sub(r"\bgiv(?:e|ing) up\b", "surrender", found)
    kinds = {_HEADINGS.get(word, "") for word in found.split() if word not in TITLE_WORDS}
    return kinds.pop() if len(kinds) == 1 else ""


def heading_in_name(name: str) -> str:
    """The heading that a file's name gives. Rules such as "hits soft 17" give none."""
    found = re.sub(r"soft 17|after split|no surrender", "", " ".join(words(name)))
    kinds = {kind for word, kind in _HEADINGS.items() if re.search(rf"\b{word}", found)}
    kinds = kinds - {"surrender"} or kinds
    return kinds.pop() if len(kinds) == 1 else ""


def is_name(text: str) -> bool:
    """Whether a cell could name a hand or a dealer's card."""
    return bool(text and (rows(text, "hard") or columns(text)))


def kind_and_rest(text: str, heading: str) -> tuple[str, str]:
    """The kind of hand that a name or else its heading gives, and the rest of the name."""
    text = _normalised(text)
    if found := re.search(rf"\b(?:{_KIND})", text):
        kind = next(kind for kind in _BOUNDS if kind[0] == found[0][0])
        return kind, text.replace(found[0], "").strip(" :").removeprefix("-")
    return heading if heading in _BOUNDS else "hard", text


@lru_cache(maxsize=4096)
def rows(text: str, heading: str) -> tuple[str, ...]:
    """The rows that a name covers, or none. A bare number is of the kind that `heading` says.

    A total that is too low for any hand, such as hard 3, gives a name that is not in `ROWS`.
    """
    section, text = kind_and_rest(text, heading)
    if text in ("blackjack", "bj"):
        return ("soft 21",)
    if hand := _hand(text, section):
        if hand[0] != "pair" and 0 < hand[1] < _BOUNDS[hand[0]][0]:
            return (f"{hand[0]} {hand[1]}",)
        return _span(*hand, hand[1])
    signs, rest = conditions.signs_and_rest(text)
    if len(signs) == 1 and (hand := _hand(rest.strip(), section)):
        (kind, end), sign = hand, signs.pop()
        low, high = _BOUNDS[kind]
        low, high = (end + (sign == ">"), high) if ">" in sign else (low, end - (sign == "<"))
        return _span(kind, low, high)
    for dash in re.finditer("-|to", text):
        first = _hand(text[: dash.start()].strip(), section)
        rest = text[dash.end() :].strip()
        if first and text.startswith("a") and re.fullmatch(_CARD, rest):  # as in A2-5
            rest = f"a{rest}"
        if first and (last := _hand(rest, first[0])) and last[0] == first[0]:
            return _span(*first, last[1])
    return ()


def _rank(text: str) -> int:
    """A card's value, with 11 for an ace; 0 if `text` is no card."""
    if text in ("a", "1", "11"):
        return 11
    return (int(text) if text.isdigit() else 10) if re.fullmatch(_CARD, text) else 0


def two_cards(text: str) -> tuple[str, int] | None:
    """The pair or the soft total that a name such as 8,8 or A7 spells out."""
    if re.fullmatch(r"1111|(11?) ?[-,/+;:& ] ?\1", text):
        return "pair", 11
    if two := re.fullmatch(rf"{_CARD} ?(?:[-,/+;:&]|and)? ?{_CARD}", text.replace("'", "")):
        low, high = sorted(map(_rank, two.groups()))
        if low == high:
            return "pair", low
        if high == 11:
            return "soft", low + high
    return None


def _hand(text: str, kind: str) -> tuple[str, int] | None:
    """The kind of one hand, and its total or the rank of its pair."""
    if hand := two_cards(text):
        return hand
    if total := re.fullmatch(r"([0-9]+) ?h|(1[2-9]|2[01]) ?s", text):
        return ("hard", int(total[1])) if total[1] else ("soft", int(total[2]))
    if kind == "pair" or text == "a" or text.endswith("s"):
        rank = _rank(re.sub("'?s$", "", text))
        return ("pair", rank) if rank else None
    return (kind, int(text)) if re.fullmatch("[0-9]+", text) else None


def _span(kind: str, low: int, high: int) -> tuple[str, ...]:
    if kind == "pair":
        return PAIRS[low - 2 : high - 1]
    if high > 21:
        return ()
    return tuple(row for points in range(low, high + 1) if (row := f"{kind} {points}") in ROWS)
