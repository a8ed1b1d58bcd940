"""Reads the chart's own codes from its legend."""

import re
from dataclasses import replace

from vecgame.games.blackjack.charts.reader import labels
from vecgame.games.blackjack.charts.reader.entries import Block
from vecgame.games.blackjack.charts.reader.plays import ANSWERS, IF_DOUBLING, play
from vecgame.games.blackjack.charts.reader.reports import refusal
from vecgame.games.blackjack.charts.reader.sheets import Sheet

_CODE = r"[A-Za-z]-[A-Za-z]\b|[A-Za-z/]{1,3}|[0-4]"
_DEFINITION = re.compile(rf"[-#*\s]*({_CODE})\s*[-=:,]\s*([A-Za-z]{{3}}.*)")
_TITLE = r"(?i)^\W*(?:legend|key|codes?|notes?)\b\W*"
_NEXT_DEFINITION = rf"[\s,;|.]+(?=(?:{_CODE})(?:\s*[=:]|\s+-\s))"


def definitions(cells: list[str]) -> dict[str, str]:
    """The codes that these cells explain, as in "B = double, else stand", with their plays."""
    cells = [*filter(None, (re.sub(_TITLE, "", cell) for cell in cells))]
    if not cells or len(cells) > 24:
        return {}
    in_twos = [",".join(cells[at : at + 2]) for at in range(0, len(cells), 2)]
    whole = ",".join(cells)
    for parts in ([whole], cells, in_twos, re.split(_NEXT_DEFINITION, whole)):
        found = [_DEFINITION.fullmatch(part) for part in parts]
        codes = {each[1]: code for each in found if each and (code := play(each[2]))}
        if len(codes) == len(parts) and not any(labels.is_name(c) and c.isalpha() for c in codes):
            return codes
    return {}


def apply(sheets: list[Sheet], blocks: list[Block]) -> list[Block]:
    """Replace the chart's own codes with the standard ones that its legend gives for them.

    A legend's code matches cells in any letter case, unless some cell matches it exactly.
    """
    legend, texts = _legend(sheets), {entry.text for block in blocks for entry in block}
    any_case = {key.lower(): code for key, code in legend.items() if key not in texts}
    plain = {}
    for text in sorted(texts):
        code = legend.get(text) or any_case.get(text.lower())
        # A legend such as "Ds = double" says less than the code does, and takes nothing from it.
        if code and not (play(text) or "?").startswith(code):
            plain[text] = text if play(text) in ANSWERS and code != IF_DOUBLING else code
    return [[replace(e, text=plain.get(e.text, e.text)) for e in block] for block in blocks]


def _legend(sheets: list[Sheet]) -> dict[str, str]:
    legend: dict[str, str] = {}
    for line in (line for sheet in sheets for line in sheet.lines):
        for key, code in definitions([*line.unused.values()]).items():
            shorter, longer = sorted((legend.get(key, code), code), key=len)
            if not longer.startswith(shorter) and play(key) not in ANSWERS:
                cause = f"{line.place}: the legend gives {key} as both {legend[key]} and {code}"
                raise refusal(cause, "B = double, else stand")
            legend[key] = longer
            line.taken |= line.unused.keys()
    return legend
