"""Tells a round of blackjack."""

from functools import partial
from typing import Any

from vecgame.core import LEGAL
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.narration import cards_between, spelled, total
from vecgame.narrator import Narrator


class BlackjackNarrator(Narrator):
    keys = "shdpr"

    def __init__(self, game: BlackjackRules) -> None:
        super().__init__(game)
        self._game = game

    def _replay(self, words: list[int], actions: list[int]) -> tuple[Any, dict[str, Any]]:
        """The table after `actions`, and the round so far. The dealer's upcard comes first."""
        r = self._game.constants
        draw = partial(k.draw, r)
        s: Any = words.copy()
        k.deal(r, s)
        before = words.copy()
        before[k.LOW_AT_DEAL], before[k.HIGH_AT_DEAL] = s[k.LOW_AT_DEAL], s[k.HIGH_AT_DEAL]
        first, upcard, second, hole = cards_between(before, s, draw)
        hands, dealer = [[first, second]], [upcard, hole]
        ends_at_peek = r.peeks and k.has_natural(upcard, hole)
        for action in actions:
            before = s.copy()
            k.step(r, s, action)
            drawn = cards_between(before, s, draw)
            if ends_at_peek:
                break
            if action == k.SPLIT:
                hands.pop()
            elif action in (k.HIT, k.DOUBLE):
                hands[-1].append(drawn.pop(0))
            hands += [[s[k.SPLIT_CARD], card] for card in drawn]
        if not s[LEGAL]:
            before = s.copy()
            k.settle(r, s)
            dealer += cards_between(before, s, draw)
        names = [self._game.actions[action] for action in actions]
        return s, {"hands": hands, "dealer": dealer, "actions": names}

    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        s, told = self._replay(words, actions)
        totals = {"totals": [*map(total, told["hands"])], "dealer_total": total(told["dealer"])}
        return {**told, **totals, "reward": s[k.PAYOFF] / self._game.scale}

    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        s, told = self._replay(words, actions)
        dealer = spelled(told["dealer"])
        if s[LEGAL] and self._game.dealer_shows == "upcard":
            dealer = dealer.split()[0] + " [?]"
        lines = [f"dealer  {dealer}", *(f"you     {spelled(hand)}" for hand in told["hands"])]
        if s[k.WAITING]:
            lines.append(f"        {s[k.WAITING]} more split to play")
        return "\n".join(lines)
