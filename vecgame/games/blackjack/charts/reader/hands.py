"""Works out the rows that each label stands for. A bare number may depend on its whole block."""

import re
from dataclasses import replace

from vecgame.games.blackjack.charts.layout import ROWS
from vecgame.games.blackjack.charts.reader import labels
from vecgame.games.blackjack.charts.reader.entries import Block, Entry
from vecgame.games.blackjack.charts.reader.plays import YES, play
from vecgame.games.blackjack.charts.reader.reports import Example, refusal


def assign_rows(block: Block) -> Block:
    """The same block, with the `rows` of every entry filled in."""
    splitting = {entry.label for entry in block if play(entry.text) in ("P", YES)}
    if splitting and all(labels.columns(entry.label) and not entry.heading for entry in block):
        block = [replace(entry, heading="pair") for entry in block]  # since only a pair can split
    return _with_rows(_renumbered(block), splitting)


def _number(entry: Entry, kind: str) -> int:
    """The bare number that names a hand of this kind, or 0. A name such as 88 spells out cards."""
    own, rest = labels.kind_and_rest(entry.label, entry.heading)
    return int(rest) if own == kind and rest.isdecimal() and int(rest) <= 22 else 0


def _renumbered(block: Block) -> Block:
    """Rename pairs that go by their totals, as 16 for 8,8, and soft hands that omit the ace."""
    pairs, softs = ({_number(entry, kind) for entry in block} - {0} for kind in ("pair", "soft"))
    by_total, renamed = len(pairs & {12, 14, 16, 18, 20}) > 1, []
    for entry in block:
        label = entry.label
        if by_total and (total := _number(entry, "pair")):
            label = "pair A" if total in (2, 22) else f"pair {total / 2:g}"
        elif (card := _number(entry, "soft")) and max(softs) <= 11:
            if 2 not in softs or 11 in softs:
                cause = f"soft {card} may count the ace as 1, or leave it out"
                raise refusal(f"{entry.place}: {cause}", Example.SOFT)
            label = f"soft {card + 11}"
        renamed.append(replace(entry, label=label))
    return renamed


def _with_rows(block: Block, splitting: set[str]) -> Block:
    named = []
    for entry in block:
        rows = labels.rows(entry.label, entry.heading)
        if (rows, entry.heading) == (("pair A",), "soft") and entry.label not in splitting:
            rows = ("soft 12",)
        if not rows and entry.heading == "pair" and labels.rows(entry.label, "hard"):
            cause = f"{entry.label[:40]!r} is no pair, but the last known heading says pairs"
            raise refusal(f"{entry.place}: {cause}; put Hard, Soft or Surrender above it")
        if not rows and re.search(r"\d{4}-\d\d-\d\d|^\d+-[A-Z][a-z]{2}$", entry.label):
            cause = f"a spreadsheet has made the date {entry.label[:40]!r} of a name such as 5-8"
            raise refusal(f"{entry.place}: {cause}; type it as text, or as 5 to 8")
        if not rows:
            advice = "a row is a total or a pair, like hard 16, 5-8, 17+, soft 18, A7 or 8,8"
            raise refusal(f"{entry.place}: unknown row {entry.label[:40]!r}; {advice}")
        if rows[0] in ROWS:  # no hand makes any other row, such as hard 3
            named.append(replace(entry, rows=rows))
    return named
