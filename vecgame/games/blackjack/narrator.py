"""Tells a round of blackjack."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from vecgame.core import LEGAL
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.histories import at_the_deal, hands_of, lines
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.narration import cards_between, spelled, total
from vecgame.narrator import Narrator, Played, write_lines


class BlackjackNarrator(Narrator):
    keys = "shdpr"

    def __init__(self, game: BlackjackRules) -> None:
        super().__init__(game)
        self._game = game

    def _replay(self, words: list[int], actions: list[int]) -> tuple[Any, dict[str, Any]]:
        """The table after `actions`, and the round so far."""
        r = self._game.constants
        s: Any = words.copy()
        k.deal(r, s)
        for action in actions:
            k.step(r, s, action)
        if not s[LEGAL]:
            k.settle(r, s)
        draw = partial(k.draw, r)
        first, upcard, second, hole, *later = cards_between(at_the_deal(words.copy()), s, draw)
        hands, left = hands_of([first, second, *later], actions)
        names = [self._game.actions[action] for action in actions]
        return s, {"hands": hands, "dealer": [upcard, hole, *left], "actions": names}

    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        s, told = self._replay(words, actions)
        totals = {"totals": [*map(total, told["hands"])], "dealer_total": total(told["dealer"])}
        return {**told, **totals, "reward": s[k.PAYOFF] / self._game.scale}

    def write_played(self, batches: Iterable[Played], folder: Path) -> Path:
        if type(self) is not BlackjackNarrator:  # a subclass may record or write otherwise
            return super().write_played(batches, folder)
        return write_lines((line for each in batches for line in lines(self._game, each)), folder)

    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        s, told = self._replay(words, actions)
        dealer = spelled(told["dealer"])
        if s[LEGAL] and self._game.dealer_shows == "upcard":
            dealer = dealer.split()[0] + " [?]"
        shown = [f"dealer  {dealer}", *(f"you     {spelled(hand)}" for hand in told["hands"])]
        if s[k.WAITING]:
            shown.append(f"        {s[k.WAITING]} more split to play")
        return "\n".join(shown)
