"""Reads what stands around the blocks of a chart, so that no play there is passed over."""

import re
from dataclasses import replace

from vecgame.games.blackjack.charts import labels
from vecgame.games.blackjack.charts.entries import HEADER_EXAMPLE, ROW_EXAMPLE, Block, refusal
from vecgame.games.blackjack.charts.plays import IF_DOUBLING, NO, YES, play
from vecgame.games.blackjack.charts.sheets import Line, Sheet

_DEFINITION = re.compile(r"[#\s]*([A-Za-z/]{1,3}|[0-4](?=\D))\s*[-=:,]\s*([A-Za-z]{3}.*)")
_RULE = r"^dealer|^[hs]17$|^soft 17$|\b(?:das|rsa|peeks?|insurance|after|allowed|aces)\b"
_ACTION = r"\b(?:hit|stand|double|split|surrender)\b"
_ADVICE = rf"\d (?:vs?|versus|against)\b|^(?=.*{_ACTION}).*\b(?:vs|versus|against|always|never)\b"


def definitions(cells: list[str]) -> dict[str, str]:
    """The codes that these cells explain, as in "B = double, else stand", with their plays."""
    if not cells or len(cells) > 24:
        return {}
    in_twos = [",".join(cells[at : at + 2]) for at in range(0, len(cells), 2)]
    for parts in ([",".join(cells)], cells, in_twos):
        found = [_DEFINITION.fullmatch(part) for part in parts]
        codes = {each[1].lower(): code for each in found if each and (code := play(each[2]))}
        if len(codes) == len(parts) and not any(labels.is_name(c) and c.isalpha() for c in codes):
            return codes
    return {}


def is_list_of_codes(cells: list[str]) -> bool:
    """Whether these cells list codes as a legend does: once each, and with no hand."""
    codes = [cell for cell in cells if play(cell)]
    opens = (
        play(cells[0])
        or len(cells[0]) < 3
        or re.match(r"(?i)\W*(legend|key|code|note|action)", cells[0])
    )
    return bool(opens) and len(set(codes)) == len(codes) and not any(map(labels.is_name, cells))


def is_rule(cells: list[str]) -> bool:
    """Whether these cells state a rule of the game, as "Dealer hits soft 17,No" does."""
    is_short = len(cells) <= 3 and sum(bool(play(cell)) for cell in cells[1:]) <= 1
    return is_short and bool(re.search(_RULE, cells[0].lower()))


def read(sheet: Sheet, legend: dict[str, str], assumed: list[str]) -> None:
    """Add a sheet's own codes to `legend`, and refuse any play that no block has taken."""
    for line in sheet.lines:
        cells = [cell for at, cell in enumerate(line.cells) if cell and at not in line.taken]
        if codes := definitions(cells):
            legend |= {key: code for key, code in codes.items() if _is_news(play(key), code)}
        elif cells:
            _check_note(line, cells, assumed)


def explained(block: Block, legend: dict[str, str], assumed: list[str]) -> Block:
    """The block with the legend's codes written as plain ones."""
    for text in sorted({entry.text for entry in block if entry.text.lower() in legend}):
        assumed.append(f"{text} is read as {legend[text.lower()]}, as the legend says")
    return [replace(entry, text=legend.get(entry.text.lower(), entry.text)) for entry in block]


def _is_news(usual: str | None, code: str) -> bool:
    """Whether a legend says something else, or more, than a code does by itself."""
    if usual in (YES, NO, IF_DOUBLING):
        return False
    if usual is None or usual[0] != code.replace(IF_DOUBLING, "P")[0]:
        return True
    return usual in ("D", "R") and code != usual


def _check_note(line: Line, cells: list[str], assumed: list[str]) -> None:
    text = ",".join(cells)
    pieces = [piece for piece in re.split(r"[,;|\s]+", text) if piece]
    codes = [cell for cell in cells if play(cell) and not labels.heading(cell)]
    is_bare = all(labels.is_name(each) or play(each) or labels.heading(each) for each in pieces)
    has_hand = any(map(labels.is_name, cells if not is_bare else pieces))
    has_plays = codes or (is_bare and any(map(play, pieces[1:])))
    if has_hand and has_plays and not is_rule(cells):
        cause = f"{line.place}: found no header for the plays in {text[:40]!r}"
        raise refusal(cause, HEADER_EXAMPLE)
    if len(codes) > 4 and len(set(codes)) < len(codes):
        raise refusal(
            f"{line.place}: the plays have no label that names their hand, and no header that "
            "names the dealer's cards",
            f"{ROW_EXAMPLE} below the header {HEADER_EXAMPLE}",
        )
    if (has_hand and has_plays) or re.search(_ADVICE, text.lower()):
        assumed.append(f"{line.place} is taken as a note, and is not played: {text[:60]!r}")
