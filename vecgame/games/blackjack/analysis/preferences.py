"""Lets a kernel play by the exact cards held, from each hand's actions in order of preference.

Hands form a tree. A row has the rows that follow it with each card, and then its preferences.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vecgame.core import LEGAL, Row, allows, jitable
from vecgame.engines import Program
from vecgame.engines.drivers import Decide, not_negative
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.analysis import odds
from vecgame.games.cards import ACE, CARD_BITS

_ACTION_BITS = 3
_FIRST_CHOICE = (1 << _ACTION_BITS) - 1  # the bits of the action that is liked best
_PREFERENCES = len(odds.CARDS)  # where they start in a row
_SHOWN = 1 << (k.PAIR_SHIFT - k.DEALER_SHIFT)  # how many hands of the dealer an index can hold


def by_preferences(kernel: Any) -> Decide:
    @jitable
    def decide(r: Any, s: Row, hands: Row, player: int, counter: int) -> int:
        row, held, points = 0, s[k.CARDS], s[k.HAND] & (ACE - 1)
        while points > 0:
            card = max(k.newest_card(held), 1)  # the cards that CARDS forgot are taken for aces
            row = not_negative(hands[player, row, card - 1])
            held, points = held >> CARD_BITS, points - card
        choices: int = hands[player, row, _place(k.shown_code(r, s), s[k.HANDS] > 1)]
        while not allows(s[LEGAL], choices & _FIRST_CHOICE):
            choices >>= _ACTION_BITS
        return choices & _FIRST_CHOICE

    return decide


@jitable
def _place(shown: Any, was_split: Any) -> Any:
    return not_negative(_PREFERENCES + shown + _SHOWN * was_split)


def program(keys: Tensor, shown: Tensor, values: Callable[[Tensor, bool], Tensor]) -> Program:
    """`keys` are all hands, and `shown` has the `shown_code` of each column of the chart.

    `values(keys, was_split)` gives `[hand, column, action]`.
    """
    rows = torch.cat([keys.new_zeros(1), odds.KEYS, keys]).unique()
    hands = torch.zeros((len(rows), _PREFERENCES + 2 * _SHOWN), dtype=torch.int16)
    following = torch.searchsorted(rows, rows[:, None] + odds.KEYS)
    hands[:, :_PREFERENCES] = following.clamp(max=len(rows) - 1)
    for was_split in False, True:
        order = values(keys, was_split).nan_to_num(-1e9).argsort(stable=True, descending=True)
        packed = (order << (_ACTION_BITS * torch.arange(order.shape[2]))).sum(2)
        hands[torch.searchsorted(rows, keys)[:, None], _place(shown, was_split)] = packed.short()
    return Program(by_preferences, hands[None])
