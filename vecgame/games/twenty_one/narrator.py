"""Describes a game of twenty-one, at the terminal and in history files."""

from functools import partial
from itertools import pairwise
from typing import Any

import torch

from vecgame.core import LEGAL, SEAT
from vecgame.games import cards
from vecgame.games.narration import cards_between, describe, total, trajectory
from vecgame.games.twenty_one import kernel
from vecgame.games.twenty_one.rules import TwentyOneRules
from vecgame.narrator import Narrator


class TwentyOneNarrator(Narrator):
    game: TwentyOneRules
    keys = "sh"

    def _replay(self, words: list[int], actions: list[int]) -> tuple[Any, list[dict[str, Any]]]:
        """The table after `actions`, and each seat's cards and actions."""
        states = trajectory(kernel, self.game, words, actions)
        draw = partial(cards.draw_one, self.game.decks)
        dealt = cards_between(words, states[0], draw)
        seats: list[dict[str, Any]]
        seats = [{"cards": dealt[i : i + 2], "actions": []} for i in range(0, len(dealt), 2)]
        for action, (before, after) in zip(actions, pairwise(states), strict=True):
            seats[before[SEAT]]["cards"] += cards_between(before, after, draw)
            seats[before[SEAT]]["actions"].append(self.game.actions[action])
        return states[-1], seats

    def _rewards(self, s: Any) -> list[float]:
        game = self.game
        if game.kernel:
            payoffs = [game.kernel.payoff(game.constants, s, seat) for seat in range(game.seats)]
        else:
            payoffs = game.payoffs(torch.tensor(s)[:, None])[0].tolist()
        return [int(payoff) / game.scale for payoff in payoffs]

    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        s, seats = self._replay(words, actions)
        for seat, reward in zip(seats, self._rewards(s), strict=True):
            seat |= {"total": total(seat["cards"]), "reward": reward}
        return {"seats": seats}

    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        s, seats = self._replay(words, actions)
        lines = []
        for number, each in enumerate(seats):
            if s[LEGAL]:
                note = "to act" if number == s[SEAT] else "waiting" if number > s[SEAT] else ""
            else:
                reward = self._rewards(s)[number]
                note = f"{'wins' if reward > 0 else 'loses'} {abs(reward):.3g}" if reward else ""
            name = "you" if number == seat else f"seat {number}"
            lines.append(f"{name:8}{describe(each['cards']):32}{note}".rstrip())
        return "\n".join(lines)
