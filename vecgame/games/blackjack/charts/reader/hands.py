"""Works out the rows that each label stands for. A bare number may depend on its whole block."""

import re
from dataclasses import replace
from itertools import groupby

from vecgame.games.blackjack.charts.layout import ROWS, SOFT
from vecgame.games.blackjack.charts.reader import labels
from vecgame.games.blackjack.charts.reader.entries import Block, Entry
from vecgame.games.blackjack.charts.reader.plays import YES, play
from vecgame.games.blackjack.charts.reader.reports import Example, refusal

_ACES = ("pair A",)


def assign_rows(blocks: list[Block], assumptions: list[str]) -> list[Block]:
    """The same blocks, with the `rows` of every entry filled in."""
    blocks = _with_headings(blocks, assumptions)
    blocks = [_soft_by_card(_pairs_by_total(block, assumptions), assumptions) for block in blocks]
    blocks = [_with_rows(block, assumptions) for block in blocks]
    if any(each.rows == _ACES and _splits(each) for block in blocks for each in block):
        return [_with_soft_aces(block, assumptions) for block in blocks]
    return blocks


def _splits(entry: Entry) -> bool:
    return play(entry.text) in ("P", YES)


def _with_soft_aces(block: Block, assumptions: list[str]) -> Block:
    """Read a second A,A as soft 12, if it is among the soft hands and never splits."""
    lines = [list(line) for _, line in groupby(block, lambda entry: (entry.place, entry.label))]
    for at, line in enumerate(lines):
        beside = {other[0].rows for other in lines[max(at - 1, 0) : at + 2]}
        is_soft = line[0].heading == "soft" or (("soft 13",) in beside and len(line) > 1)
        if line[0].rows == _ACES and is_soft and not any(map(_splits, line)):
            lines[at] = [replace(entry, rows=("soft 12",)) for entry in line]
            assumptions.append("the A,A among the soft hands is taken as aces that may not split")
    return [entry for line in lines for entry in line]


def _with_headings(blocks: list[Block], assumptions: list[str]) -> list[Block]:
    """Give a heading to a block that has none and can only be the pairs or the soft totals."""
    rows = {
        row for block in blocks for each in block for row in labels.rows(each.label, each.heading)
    }
    headed, has_hard = [], False
    for block in blocks:
        totals, kind = {int(n) for each in block for n in _numbers(each, "hard")}, ""
        if not any(entry.heading for entry in block):
            is_cards = all(labels.columns(entry.label) for entry in block)
            if is_cards and any(map(_splits, block)):
                kind = "pair"
            elif has_hard and not rows & {*SOFT} and {*range(13, 20)} <= totals <= {*range(12, 22)}:
                kind = "soft"
        has_hard |= {11, 13} <= totals
        if kind:
            assumptions.append(f"the rows from {block[0].place} on are taken to be {kind} hands")
        headed.append([replace(entry, heading=kind or entry.heading) for entry in block])
    return headed


def _numbers(entry: Entry, kind: str) -> list[str]:
    """The numbers in a name of this kind, unless it spells out cards."""
    own, rest = labels.kind_and_rest(entry.label, entry.heading)
    if own != kind or re.match(r"[atjqk]|.*\ba$", rest):
        return []
    if labels.two_cards(rest) and (kind, rest) != ("pair", "22"):
        return []
    return re.findall("[0-9]+", rest)


def _renumbered(block: Block, kind: str, names: dict[int, str]) -> Block:
    def renumbered(entry: Entry) -> Entry:
        rest = labels.kind_and_rest(entry.label, entry.heading)[1]
        rest = re.sub("[0-9]+", lambda number: names[int(number[0])], rest)
        return replace(entry, label=f"{kind} {rest}")

    return [renumbered(entry) if _numbers(entry, kind) else entry for entry in block]


def _pairs_by_total(block: Block, assumptions: list[str]) -> Block:
    """Rename pairs that are labelled by their totals, as in 16 for 8,8."""
    numbers = {int(number) for entry in block for number in _numbers(entry, "pair")}
    if len(numbers & {12, 14, 16, 18, 20}) < 2:
        return block
    for entry in block:
        if any(int(number) not in range(2, 23, 2) for number in _numbers(entry, "pair")):
            cause = f"pairs are named by their totals here, and none makes {entry.label[:40]!r}"
            raise refusal(f"{entry.place}: {cause}", Example.PAIR)
    aces = "".join(f", and {number} is A,A" for number in sorted(numbers & {2, 22}))
    assumptions.append(f"pairs are taken to be named by their totals: 16 is 8,8{aces}")
    return _renumbered(block, "pair", {n: "a" if n in (2, 22) else str(n // 2) for n in numbers})


def _soft_by_card(block: Block, assumptions: list[str]) -> Block:
    """Rename soft hands that are labelled by the card beside the ace, as in 7 for A,7."""
    numbers = {int(number) for entry in block for number in _numbers(entry, "soft")}
    if not numbers or max(numbers) > 11:
        return block
    if 2 not in numbers or 11 in numbers:
        place = next(entry.place for entry in block if _numbers(entry, "soft"))
        cause = f"soft {min(numbers)} to {max(numbers)} may count the ace as 1, or leave it out"
        raise refusal(f"{place}: {cause}", Example.SOFT)
    assumptions.append("soft hands are taken to be named by the card beside the ace: 7 is A,7")
    return _renumbered(block, "soft", {number: str(number + 11) for number in numbers})


def _with_rows(block: Block, assumptions: list[str]) -> Block:
    named, impossible = [], {}
    for entry in block:
        rows = labels.rows(entry.label, entry.heading)
        if not rows and entry.heading == "pair" and labels.rows(entry.label, "hard"):
            raise refusal(
                f"{entry.place}: {entry.label[:40]!r} is no pair, but the last known heading says "
                "pairs; put Hard, Soft or Surrender above it"
            )
        if not rows and re.search(r"\d{4}-\d\d-\d\d|^\d+-[A-Z][a-z]{2}$", entry.label):
            cause = f"a spreadsheet has made the date {entry.label[:40]!r} of a name such as 5-8"
            raise refusal(f"{entry.place}: {cause}; type it as text, or as 5 to 8")
        if not rows:
            raise refusal(
                f"{entry.place}: unknown row {entry.label[:40]!r}; a row is a total or a pair, "
                "written like hard 16, 5-8, 17+, soft 18, A7, pair 8 or 8,8"
            )
        if rows[0] in ROWS:
            named.append(replace(entry, rows=rows))
        else:
            impossible[rows[0]] = entry.place
    if impossible:
        assumptions.append(f"no hand makes {' or '.join(impossible)}, so no such row is played")
    return named
