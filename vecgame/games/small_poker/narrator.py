"""Describes a game of limit poker, at the terminal and in history files."""

from typing import Any

from vecgame.core import LEGAL, SEAT, allows
from vecgame.games.narration import trajectory
from vecgame.games.small_poker import kernel as k
from vecgame.games.small_poker.notation import CARDS, LETTERS
from vecgame.narrator import Narrator


class LimitPokerNarrator(Narrator):
    """For Kuhn and Leduc. A game with other cards has its own `kernel` and `cards`."""

    keys = LETTERS
    kernel: Any = k

    def cards(self, s: Any, word: int) -> str:
        """Those that a seat holds, or the board."""
        return CARDS[k.rank(s[word])]

    def _replay(self, words: list[int], actions: list[int]) -> tuple[Any, list[str]]:
        """The table after `actions`, and the betting of each round that has begun, in letters."""
        *earlier, s = trajectory(self.kernel, self.game, words, actions)
        rounds = [""] * (s[k.ROUND] + 1)
        for before, action in zip(earlier, actions, strict=True):
            rounds[before[k.ROUND]] += LETTERS[action]
        return s, rounds

    def record(self, words: list[int], actions: list[int]) -> dict[str, Any]:
        (s, rounds), game = self._replay(words, actions), self.game
        payoffs = [self.kernel.payoff(game.constants, s, seat) for seat in range(k.SEATS)]
        return {
            "cards": [self.cards(s, k.CARD_0), self.cards(s, k.CARD_1)],
            "board": self.cards(s, k.BOARD) if s[k.ROUND] else "",
            "history": "/".join(rounds),
            "rewards": payoffs if game.scale == 1 else [each / game.scale for each in payoffs],
        }

    def show(self, words: list[int], actions: list[int], seat: int) -> str:
        (s, rounds), scale = self._replay(words, actions), self.game.scale
        r: Any = self.game.constants
        lines = [f"You hold {self.cards(s, k.CARD_0 + seat)} in seat {seat}."]
        for number, betting in enumerate(rounds):
            if number:
                lines.append(f"The board is {self.cards(s, k.BOARD)}.")
            if betting:
                lines.append(_describe(betting, seat, number, r.has_blinds))
        if s[LEGAL]:
            owed, size = k.owed(r, s) / scale, k.raise_size(r, s[k.ROUND]) / scale
            lines.append(f"The pot is {k.SEATS * k.lost_by_folding(r, s) / scale + owed:g}.")
            if s[SEAT] == seat:
                lines[-1] += f" A call costs {owed:g}" if owed else " A call is a free check"
                may_raise = allows(s[LEGAL], k.RAISE)
                lines[-1] += f", and a raise costs {owed + size:g}." if may_raise else "."
        elif not s[k.FOLDED]:
            lines.append(f"Seat {1 - seat} shows {self.cards(s, k.CARD_1 - seat)}.")
        return "\n".join(lines)


def _describe(betting: str, seat: int, round_number: int, has_blinds: int) -> str:
    """A round in words, as in `You check, seat 1 bets.`"""
    moves, after_blinds = [], has_blinds and not round_number
    for turn, letter in enumerate(betting):
        owes = "r" in betting[:turn] or (after_blinds and not turn)
        verbs = "fold", "call" if owes else "check", "raise" if owes or after_blinds else "bet"
        verb, actor = verbs[LETTERS.index(letter)], (turn + has_blinds * round_number) % k.SEATS
        moves.append(f"you {verb}" if actor == seat else f"seat {actor} {verb}s")
    return f"{', '.join(moves).capitalize()}."
