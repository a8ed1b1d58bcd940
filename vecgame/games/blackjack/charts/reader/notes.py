"""Judges the text that was not read. It is passed over only if it cannot change play."""

import re
from collections.abc import Mapping

from vecgame.checks import VecgameError
from vecgame.games.blackjack.charts.reader import labels
from vecgame.games.blackjack.charts.reader.plays import is_blank, play
from vecgame.games.blackjack.charts.reader.sheets import Line

_ONE_GAME = "makes some plays depend on the rules; keep a file for each game, with only its plays"
_RULES = re.compile(
    r"""\b(?:
    (?:dealer|bank)\W*(?:must\ |on\ |hits?|stands?|draws?)(?:\W*(?:
        hits?|stands?|draws?|on|to|and|all|soft|1[67]s?)\b)*
    |(?:hits?|stands?)\ (?:on\ )?soft\ ?17(?=\W*(?:$|[,;:)]))|[hs]\ ?-?17|soft\ 17\ rules?
    |(?:\d\W*(?:to\ |or\ )?){0,3}(?:\d|single|double|multi|one|two|four|six|eight)\W*decks?|[1-8]d
    |decks?\W+\d|pitch|(?:no\ )?(?:n?das|rsa|enhc|[nl]s|es|peek|hole\ card)
    |(?:no\ )?doubl\w+\ (?:down\ )?after\ split\w*
    |doubl\w+\ (?:down\ )?(?:on\ )?(?:any(?:\ first)?(?:\ two|\ 2)?|(?:9|10)\W11\ only)
    |(?:no\ )?re-?split\w*(?:\ aces)?|split\w*\ (?:up\ )?to\ \d\ hands|split\ aces\ get\ \w+\ card
    |no\ surrender(?:\ against\ an\ ace)?|(?<=[,;/]\ )(?:late|early)\ surrender
    |(?:late\ |early\ )?surrender\W+(?:is\ )?(?:not\ )?(?:allowed|offered|yes|no|true|false)
    |(?:insurance\ )?(?:pays\ )?(?:3\ ?(?::|to|/)\ ?2|6\ ?(?::|to|/)\ ?5|2\ ?(?::|to)\ ?1)
    |hi\W?lo|hi\W?opt\W?\w*|ko|zen|omega\ ?\w*|halves
    )\b(?:\W*(?:not\ )?(?:allowed|yes|no)\b)?""",
    re.VERBOSE,
)
_NUMBERS_OF_NO_HAND = re.compile(
    r"https?:\S+|\b\d{4}\b[-/.\d:t ]*|\d+[./-]\d+[./-]\d{4}|\d+:\d\d\S*|\d[\d.]* ?%|\$\d+"
    r"|\b(?:\d\d? )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b(?: \d\d?(?=,))?"
    r"|(?:\b(?:table|chart|part|page|pp?|chapter|version|rev|sheet|top)|^v)\W*\d[\d.]*(?: of \d+)?"
    r"|\d(?:st|nd|rd|th)\b|(?:illustrious|\bi)\W?18|fab\w* ?4|with\w* an ace| 21\W*$|^\W*\d\. "
)
_HAND_OR_COUNT = re.compile(
    r"(?<![^\W_avths])\d\d?(?!\d)|[<>≥≤]|, (?:[shdpr]|[dr][hsp]|sur)(?:,|$)"
    r"|\b(?:aa|tt|aces?|tens?|\w+teens?|eleven|twelve|twenty"
    r"|(?:two|three|four|five|sixe|seven|eight|nine)s|(?:two|three|four|more|multi)\W+cards?)\b"
)
_PLAY = re.compile(r"\b(?:hit|stand(?!ard)|stay|draw|doubl|split|surrender|insur|giv\w+ up|fold)")
_SIDE, _COUNT = "(?:above|below|over|under|exceeds?|more|less|higher|lower)", "(?:count|index|tc)"
_LIMIT = re.compile(
    r"\b(?:only|always|never|not|unless|except|instead|if|skip\w*|ignor\w+|disabled?|enabled|add"
    r"|subtract|(?:in)?active|unused|optional|obsolete|off(?! the top)|revers\w+|opposite"
    rf"|{_SIDE}\b.*\b{_COUNT}|{_COUNT}\b.*\b{_SIDE})\b|n't\b"
)
_QUALIFIER = re.compile(  # which is harmless in a title, but not beside a play
    r"\b(?:when\w*|no|with(?:out)?|after|before|until|against|rules?|europe\w*|needs?|requir\w+"
    r"|drop\w*|remov\w+|delet\w+|exclud\w+|old|used?)\b"
)


def rules_in(text: str) -> set[str]:
    """The house rules and counting systems that a text names."""
    return {*_RULES.findall(text.lower().replace("_", " "))}


def without_rules(text: str) -> str:
    """In lower case, and without rules, dates and other numbers that stand for no hand."""
    return _NUMBERS_OF_NO_HAND.sub(" ", _RULES.sub(" ", text.lower().replace("_", " ")))


def _may_change_play(text: str) -> bool:
    """Whether a text names a hand or a count, sets a limit, or says more of a play than a title."""
    rest = without_rules(text).replace("(", " ")
    others = {*labels.words(rest)} - labels.TITLE_WORDS - {"hard", "soft", "pair"}
    states_play = _PLAY.search(rest) and not (labels.heading(rest) or all(map(_PLAY.match, others)))
    return bool(states_play or _HAND_OR_COUNT.search(rest) or _LIMIT.search(rest))


def is_harmless(remark: str, played: set[str]) -> bool:
    """Whether a remark beside the plays `played` is no mark or play, or repeats the only one."""
    if is_blank(remark) or {(play(remark) or "?")[0]} == {code[0] for code in played}:
        return True
    is_mark, rest = play(remark) or not re.search(r"[^\W_]{2}", remark), without_rules(remark)
    names_play = _PLAY.search(rest) and not labels.heading(remark)
    return not (is_mark or names_play or _QUALIFIER.search(rest) or _may_change_play(remark))


def unread(text: str, place: str, what: str = "") -> VecgameError:
    """The error for a text that may change play."""
    return VecgameError(
        f"{place}: {what}{text[:80]!r} may change a play, and cannot be read; put what it says "
        "into the plays and delete it. A remark may have a line of its own that starts with #"
    )


def check(lines: list[Line], is_optional: Mapping[str, bool]) -> None:
    """Refuse all unread text that may change play, and plays for more than one set of rules.

    `is_optional` has the places of the plays, and tells whether the file would be whole without
    each. Rules that are named for such a play make it depend on the game, which is not known here.
    """
    rules, others, has_plays = set[str](), "", False
    titles = {x.cell(0).lower().strip("#: "): x.place for x in lines}
    if {"early surrender", "late surrender"} <= titles.keys():
        raise VecgameError(f"{titles['early surrender']}: early surrender {_ONE_GAME}")
    has_footnote = any(re.fullmatch(r"[^*]+\*+", cell) for line in lines for cell in line.cells)
    for line in lines:
        is_play, text = line.place in is_optional, ", ".join(line.unused.values())
        named = rules_in(text if is_play else ", ".join(line.filled))
        if named and (is_play or (has_plays and named != rules)):
            others = f"{line.place}: {min(named)!r} {_ONE_GAME}"
        rules = rules if has_plays else named or rules
        is_prose = not line.is_comment or text.startswith("##")  # which is a title in Markdown
        if is_play:
            is_beside = named and any(at - 1 in line.taken for at in line.unused)
            if others and (is_optional[line.place] or is_beside):
                raise VecgameError(others)
            has_plays, others = True, ""
            played = {code for at in line.taken if (code := play(line.cell(at)))}
            for remark in (each for each in line.unused.values() if not is_harmless(each, played)):
                raise unread(remark, line.place)
        elif is_prose and (_may_change_play(text) or (has_footnote and text.startswith("*"))):
            raise unread(text, line.place)
