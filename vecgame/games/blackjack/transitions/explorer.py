"""Enumerates the states of a round, by running the game's own tensor methods on every card.

A *move* is the deal or one decision, and may need several cards. A *state* is the table before a
move, together with the cards that the move has drawn so far.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.core import COUNTER, LEGAL, legal_mask
from vecgame.games import cards
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.blackjack.transitions import progress as p
from vecgame.games.cards import CARD_BITS

_NEXT_CARDS = cards.LOW  # a stacked deck needs no shoe, so this word lists its cards, next lowest
_SCORES = 1 << k.SCORE_BITS
_CARDS = torch.tensor(cards.VALUES)


@dataclass(frozen=True)
class _StackedDeck(BlackjackRules):
    """Blackjack whose cards are fixed in advance. COUNTER counts the cards drawn."""

    kernel = None

    def draw(self, s: Tensor, where: Tensor | int = 1) -> Tensor:
        card = k.newest_card(s[_NEXT_CARDS]).clamp(min=1)  # when they are used up, any card will do
        s[_NEXT_CARDS] >>= CARD_BITS * where
        s[COUNTER] += where
        return card * where


class States(NamedTuple):
    """A batch of states. The last axis of each field runs over the states."""

    words: Tensor
    taken: Tensor  # the cards that the move has drawn so far, the first in the lowest bits
    size: Tensor  # how many those are
    needs_dealer: Tensor  # whether the result of a finished hand depends on the dealer's total

    @staticmethod
    def before_the_deal() -> "States":
        nothing = torch.zeros(1, dtype=torch.int64)
        return States(nothing.repeat(k.WORDS, 1), nothing, nothing, nothing.bool())

    def select(self, rows: Tensor) -> "States":
        return States(*(part[..., rows] for part in self))


class Explorer:
    """Finds the successors of states, for a player who takes the actions in `lookup`."""

    def __init__(self, game: BlackjackRules, lookup: Tensor) -> None:
        self._game, self._lookup = _StackedDeck(**game.house_rules), lookup.long()
        self._hand_results = self._settle_each_hand()

    def _settle_each_hand(self) -> Tensor:
        """The half bets that one hand wins: `[dealer natural, hands before, score, outcome]`."""
        game, r = self._game, self._game.constants
        axes = range(2), range(game.max_split_hands), range(_SCORES), p.DEALER_TOTALS
        natural, earlier, score, dealer = torch.cartesian_prod(*map(torch.tensor, axes)).T
        s = torch.zeros((game.words, len(score)), dtype=torch.int64)
        s[k.UPCARD], s[k.HOLE], s[k.DEALER] = 10, torch.where(natural == 1, 1, 10), dealer
        s[k.HANDS], s[k.SCORES] = earlier + 1, score  # the earlier hands are bust
        game.settle(s)
        results = s[k.PAYOFF] // (r.bet // 2)
        results[(score == k.NATURAL) & (earlier == 0) & (s[k.PAYOFF] > 0)] = p.NATURAL_WON
        results = results.view(*map(len, axes))
        results[:, 1:] -= results[:, :-1, k.BUST, None].clone()
        return results

    def _lookup_index(self, s: Tensor) -> Tensor:
        return self._game.index(self._game.observe(s), legal_mask(self._game, s[LEGAL]))

    def _after_move(self, s: Tensor, next_cards: Tensor | int, is_deal: bool = False) -> Tensor:
        """A copy of the tables after the deal or the player's action, with these cards to draw."""
        s = s.clone()
        s[COUNTER], s[_NEXT_CARDS] = 0, next_cards
        if is_deal:
            self._game.deal(s)
        else:
            self._game.step(s, self._lookup[self._lookup_index(s)])
        return s

    def _won_between(self, before: Tensor, after: Tensor) -> Tensor:
        """The results `[outcome, table]` of the hand that a move has finished, if any."""
        natural = k.has_natural(after[k.UPCARD], after[k.HOLE]).long()
        earlier = _finished_hands(before).clamp(max=self._game.max_split_hands - 1)
        results = self._hand_results[natural, earlier, after[k.SCORES] % _SCORES]
        return results.T * (_finished_hands(after) > _finished_hands(before))

    def expand(self, states: States) -> tuple[States, Tensor, Tensor]:
        """Give each state each of the ten cards.

        Returns the next states, what each adds to the progress word, and where the player is done.
        """
        is_deal = not states.words[k.HANDS].any()  # every deal ends at the same depth of the search
        rows, card = torch.cartesian_prod(torch.arange(len(states.size)), _CARDS).T
        before, taken, size, needs_dealer = states.select(rows)
        taken = taken + (card << (CARD_BITS * size))
        moved = self._after_move(before, taken, is_deal)
        is_whole = moved[COUNTER] == size + 1  # the move needed no more cards than it was given

        # A following move that draws no card, such as the last stand, joins this transition.
        then = self._after_move(moved, 0)
        then = then.where((moved[LEGAL] != 0) & (then[COUNTER] == 0), moved)

        won = (self._won_between(before, moved) + self._won_between(moved, then)) * is_whole
        dealt = dealer_row(self._game, moved[k.DEALER]) * (is_whole & is_deal)
        after = States(
            then.where(is_whole, before),
            taken * ~is_whole,
            (size + 1) * ~is_whole,
            needs_dealer | (won != won[0]).any(0),
        )
        return after, p.with_results(won) + p.with_dealer_row(dealt), is_whole & (then[LEGAL] == 0)

    def keys(self, states: States) -> Tensor:
        """A number for each state, which encodes all that the rest of its round can depend on."""
        s, is_dealt = states.words, states.words[k.HANDS] > 0
        key = self._lookup_index(s) * is_dealt
        for part, values in (
            (states.taken, 1 << (3 * CARD_BITS)),
            (states.needs_dealer, 2),
            (k.has_two_cards(s[k.CARDS]), 2),
            (k.has_natural(s[k.UPCARD], s[k.HOLE]), 2),
            (s[k.HANDS], 16),
            (s[k.WAITING], 16),
            (s[k.SPLIT_CARD] * (s[k.WAITING] > 0), 16),
        ):
            key = key * values + part
        return key


def _finished_hands(s: Tensor) -> Tensor:
    return s[k.HANDS] - s[k.WAITING] - (s[LEGAL] != 0).long()


def dealer_row(game: BlackjackRules, hand: Tensor) -> Tensor:
    """The row of a dealer's hand: the hand itself if it must draw, or else its outcome's row."""
    outcome = cards.total(hand).clamp(max=p.DEALER_TOTALS[-1]) - p.DEALER_TOTALS[0]
    return hand.where(game.dealer_draws(hand), p.FIRST_OUTCOME + outcome)
