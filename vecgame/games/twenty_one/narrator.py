"""Tells a game of twenty-one."""

from functools import partial
from typing import Any

from vecgame.core import LEGAL, SEAT
from vecgame.games import cards
from vecgame.games.narration import cards_between, spelled, total
from vecgame.games.twenty_one import kernel
from vecgame.games.twenty_one.rules import TwentyOneRules
from vecgame.narrator import Narrator


class TwentyOneNarrator(Narrator):
    keys = "sh"

    def __init__(self, game: TwentyOneRules) -> None:
        super().__init__(game)
        self._game = game

    def _replay(self, words: list[int], actions: list[int]) -> tuple[Any, list[dict[str, Any]]]:
        """The table after `actions`, and each seat's cards and actions."""
        game, draw = self._game, partial(cards.draw_one, self._game.decks)
        s: Any = words.copy()
        kernel.deal(game.constants, s)
        dealt = cards_between(words, s, draw)
        seats: list[dict[str, Any]]
        seats = [{"cards": dealt[i : i + 2], "actions": []} for i in range(0, len(dealt), 2)]
        for action in actions:
            before = s.copy()
            kernel.step(game.constants, s, action)
            seats[before[SEAT]]["cards"] += cards_between(before, s, draw)
            seats[before[SEAT]]["actions"].append(game.actions[action])
        return s, seats

    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        game, (s, seats) = self._game, self._replay(words, actions)
        for number, seat in enumerate(seats):
            seat["total"] = total(seat["cards"])
            seat["reward"] = kernel.payoff(game.constants, s, number) / game.scale
        return {"seats": seats}

    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        s, seats = self._replay(words, actions)
        lines = []
        for number, each in enumerate(seats):
            if s[LEGAL]:
                note = "to act" if number == s[SEAT] else "waiting" if number > s[SEAT] else ""
            else:
                payoff = kernel.payoff(self._game.constants, s, number)
                note = f"wins {payoff / self._game.scale:.3g}" if payoff > 0 else ""
            name = "you" if number == seat else f"seat {number}"
            lines.append(f"{name:8}{spelled(each['cards']):32}{note}".rstrip())
        return "\n".join(lines)
