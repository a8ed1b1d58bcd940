"""Composition-dependent play: the best action for the exact cards held."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.analysis import odds, preferences
from vecgame.games.blackjack.analysis.tree import Tree, greedy, payoffs, upcards
from vecgame.games.blackjack.charts import layout
from vecgame.games.blackjack.kernel import STAND
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.cards import ACE, total
from vecgame.policy import Needs, Policy, Program, View

_KEYS = torch.cat([torch.tensor([0]), odds.KEYS])  # by card, with 0 for no card
_NATURAL = _KEYS[1] + _KEYS[10]


class Optimal(Policy):
    """Plays each hand as is best off the top of a new shoe, after a split as before one."""

    view_needs = Needs.EXACT_CARDS  # the observation has only the total of the hand

    def __init__(self, game: BlackjackRules, tree: Tree, values: Tensor) -> None:
        self._game, self._split_21, self._pay = game, tree.split_21(), payoffs(game)
        self._hands, order = tree.hands.sort()
        self._values, self.made_for = values[order], game
        self._naturals = tree.natural_chances()[order]

    def __call__(self, view: View) -> Tensor:
        return greedy(self.action_values(view), view.legal)

    def kernel_program(self, game: Game, device: torch.device) -> Program | None:
        if type(self) is not Optimal:  # a subclass may play otherwise
            return None
        return Program(self._program.decider, self._program.parameters.to(device))

    @cached_property
    def _program(self) -> Program:
        shown = k.code_of_shown(*layout.shown(layout.columns_of(self._game)).T)
        return preferences.program(self._hands.unique(), shown, self._in_every_column)

    def _in_every_column(self, hands: Tensor, was_split: bool) -> Tensor:
        """What `action_values` gives `[hand, column, action]`, wherever there is a choice."""
        hands = hands[:, None]
        is_early = k.surrenders_early(self._game.constants, upcards(self._game))
        is_first_decision = (odds.counts(hands).sum(2) == 2) & (not was_split)
        values = self.values(hands, torch.arange(len(is_early)), is_early & is_first_decision)
        if was_split:
            values[..., STAND] = self._split_21.where(hands == _NATURAL, values[..., STAND])
        return values.float()

    def was_solved_for(self, game: Game) -> bool:
        """Whether `game` has the rules that were solved, wherever its cut card lies."""
        solved = replace(self._game, cut_card=0)
        return isinstance(game, BlackjackRules) and replace(game, cut_card=0) == solved

    def require_fit(self, game: Game) -> None:
        if not self.was_solved_for(game):
            raise VecgameError("this optimal policy was solved for other rules")

    def values(self, hands: Tensor, columns: Tensor, awaits_peek: Tensor) -> Tensor:
        """The value `[hand, action]` of every action, for sets of cards given as keys.

        Where the dealer has yet to look for a natural, they include what that would take.
        """
        rows = torch.searchsorted(self._hands, hands)
        is_open = awaits_peek | bool(self._game.constants.original_bets_only)
        natural = (self._naturals[rows, columns] * is_open)[..., None]
        loses = (hands != _NATURAL)[..., None]
        return self._values[rows, columns] * (1 - natural) - natural * loses

    def action_values(self, view: View) -> Tensor:
        """The value `[table, action]` of each action for the hand in play; -inf if illegal."""
        s, shown = view.known_words().cpu(), (view.field("dealer_total"), view.field("dealer_soft"))
        column = layout.column(*shown, layout.columns_of(self._game)).cpu()
        held = torch.stack(k.held_cards(s[k.CARDS]), 1)
        # CARDS keeps 15 cards. A longer hand is nearly all aces, so take those it forgot for aces.
        forgotten = s[k.HAND] % ACE - held.sum(1)
        awaits_peek = k.awaits_peek(self._game.constants, s)
        values = self.values(_KEYS[held].sum(1) + forgotten * _KEYS[1], column, awaits_peek)

        points = total(s[k.HAND])
        two_card_21 = (points == 21) & k.has_two_cards(s[k.CARDS])
        stand = self._split_21[column].where(two_card_21 & (s[k.HANDS] > 1), values[:, STAND])
        if self._game.constants.peeks:
            lost = self._pay[points.masked_fill(two_card_21, k.NATURAL), odds.NATURAL]
            stand = lost.where((total(s[k.DEALER]) == 21) & ~awaits_peek, stand)
        values[:, STAND] = stand
        return values.float().to(view.legal.device).masked_fill(~view.legal, -torch.inf)
