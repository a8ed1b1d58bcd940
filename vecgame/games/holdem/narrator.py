"""Describes hands at the terminal, and writes them in the Poker Hand History (PHH) format."""

import json
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from vecgame.checks import naming
from vecgame.core import LEGAL, SEAT, allows
from vecgame.games.holdem import hands
from vecgame.games.holdem import kernel as k
from vecgame.games.holdem.rules import HoldemRules
from vecgame.games.narration import trajectory
from vecgame.games.packing import byte, has
from vecgame.narrator import Narrator

_PHH_KEYS = (
    "variant",
    "antes",
    "blinds_or_straddles",
    "min_bet",
    "starting_stacks",
    "actions",
    "finishing_stacks",
)
_STREETS = "Preflop", "Flop", "Turn", "River"
_POSITIONS = "button", "cutoff", "hijack", "under the gun", "big blind", "small blind"
_CATEGORIES = (
    "high card",
    "a pair",
    "two pair",
    "three of a kind",
    "a straight",
    "a flush",
    "a full house",
    "four of a kind",
    "a straight flush",
)


class _Move(NamedTuple):
    street: int
    seat: int
    action: int
    owed: int
    to: int  # the bet to match on this street, after the move


class HoldemNarrator(Narrator):
    def __init__(self, game: HoldemRules) -> None:
        super().__init__(game)
        self._rules, self._seats = game.constants, range(game.players)

    def _replay(self, words: list[int], actions: list[int]) -> tuple[Any, list[_Move]]:
        states = trajectory(k, self.game, words, actions)
        moves, earlier_streets = [], 0
        for action, (s, after) in zip(actions, pairwise(states), strict=True):
            street, seat, owed = s[k.STREET], s[SEAT], s[k.STAKE] - k.paid(s, s[SEAT])
            moves.append(_Move(street, seat, action, owed, after[k.STAKE] - earlier_streets))
            if after[k.STREET] > street:
                earlier_streets = after[k.STAKE]
        return states[-1], moves

    def _showdown(self, s: Any) -> list[int]:
        """The seats that show their cards, starting with the last street's last raiser."""
        live = [seat for seat in self._seats if has(s[k.LIVE], seat)]
        first = k.first_seat(s[k.RAISER]) if s[k.RAISES] else 0
        return sorted(live, key=lambda seat: seat < first) if len(live) > 1 and not s[LEGAL] else []

    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        s, moves = self._replay(words, actions)
        lines = [f"d dh p{seat + 1} {_text(_hole(s, seat))}" for seat in self._seats]
        showdown = self._showdown(s)
        for street in range((k.RIVER if showdown else s[k.STREET]) + 1):
            if street > k.PREFLOP:
                lines.append(f"d db {_text(_board(s, street)[k.board_cards(street - 1) :])}")
            for move in (move for move in moves if move.street == street):
                code = {k.FOLD: "f", k.CALL: "cc"}.get(move.action, f"cbr {move.to}")
                lines.append(f"p{move.seat + 1} {code}")
            if street == s[k.STREET]:
                lines += [f"p{seat + 1} sm {_text(_hole(s, seat))}" for seat in showdown]
        players, stack = self._rules.players, self._rules.stack
        return {
            "variant": "NT",
            "antes": [0] * players,
            "blinds_or_straddles": [k.SMALL_BLIND, k.BIG_BLIND] + [0] * (players - 2),
            "min_bet": k.BIG_BLIND,
            "starting_stacks": [stack] * players,
            "actions": lines,
            "finishing_stacks": [stack + k.payoff(self._rules, s, seat) for seat in self._seats],
        }

    def write(self, records: Iterable[dict[str, Any]], folder: Path) -> Path:
        path = folder / "hands.phhs"
        with naming(path), path.open("w", encoding="utf-8") as file:
            for number, record in enumerate(records, 1):
                file.write(f"[{number}]\n")
                for key, value in record.items():
                    # PHH puts an underscore before custom keys. These JSON values are valid TOML.
                    name = key if key in _PHH_KEYS else f"_{key}"
                    file.write(f"{name} = {json.dumps(value)}\n")
                file.write("\n")
        return path

    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        s, moves = self._replay(words, actions)
        names = [_POSITIONS[k.position(self._rules.players, other)] for other in self._seats]
        lines = [f"You hold {_text(_hole(s, seat), ' ')} ({names[seat]})"]
        names[seat] += " (you)"
        showdown = self._showdown(s)
        for street in range((k.RIVER if showdown else s[k.STREET]) + 1):
            taken = [f"{names[m.seat]} {_describe(m)}" for m in moves if m.street == street]
            title = f"{_STREETS[street]} {_text(_board(s, street), ' ')}".strip()
            if taken or street > k.PREFLOP:
                lines.append(f"{title}: {', '.join(taken)}" if taken else title)
        for other in showdown:
            cards = sum(hands.as_set(card) for card in _hole(s, other) + _board(s, k.RIVER))
            category = _CATEGORIES[hands.strength(cards) >> hands.CATEGORY_SHIFT]
            lines.append(f"{names[other]} shows {_text(_hole(s, other), ' ')}: {category}")
        if s[LEGAL]:
            lines.append(self._choices(s, seat))
        else:
            results = ((names[other], k.payoff(self._rules, s, other)) for other in self._seats)
            lines.append("Chips: " + ", ".join(f"{name} {won:+}" for name, won in results if won))
        return "\n".join(lines)

    def _choices(self, s: Any, seat: int) -> str:
        """The pot, and what each action would cost if it is the turn of `seat`."""
        line = f"Pot {s[k.POT]}, your stack {self._rules.stack - k.paid(s, seat)}."
        costs = []
        for action, name in enumerate(k.ACTIONS):
            if s[SEAT] == seat and action != k.FOLD and allows(s[LEGAL], action):
                after: Any = list(s)
                k.step(self._rules, after, action)
                costs.append(f"{name} {after[k.POT] - s[k.POT] or '0 (check)'}")
        return f"{line} Costs: {', '.join(costs)}" if costs else line


def _describe(move: _Move) -> str:
    if move.action == k.FOLD:
        return "folds"
    if move.action == k.CALL:
        return f"calls {move.owed}" if move.owed else "checks"
    verb = "raises to" if move.owed or move.street == k.PREFLOP else "bets"
    return f"{verb} {move.to}" + (" (all in)" if move.action == k.ALL_IN else "")


def _hole(s: Any, seat: int) -> list[int]:
    return [byte(s[k.HIGH_CARD], seat), byte(s[k.LOW_CARD], seat)]


def _board(s: Any, street: int) -> list[int]:
    return [byte(s[k.BOARD], index) for index in range(k.board_cards(street))]


def _text(cards: list[int], between: str = "") -> str:
    return between.join(map(hands.card_name, cards))
