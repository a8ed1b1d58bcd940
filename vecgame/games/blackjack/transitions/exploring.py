"""Finds all that can happen in a round, by playing the game's own tensor methods on every card.

A *move* is the deal or one decision, and may take several cards. A *point* is a table before a
move, with the cards that the move has taken so far. Each point is given each of the ten cards, and
the key of a point tells whether it has been met before.

A player may have several *cases*, as a card counter has counts. A point at which they differ is a
*question*. Instead of cards it is given the ten answers: five actions, uninsured and then insured.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from vecgame.core import COUNTER, LEGAL, legal_mask
from vecgame.games import cards
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.blackjack.shoe.kernel import insurance_pay
from vecgame.games.blackjack.transitions import progress as p
from vecgame.games.cards import CARD_BITS

_COMING = cards.LOW  # a stacked game has no shoe, so this word lists its cards, the next one lowest
_SCORES = 1 << k.SCORE_BITS
_ACTIONS = len(BlackjackRules.actions)
_ASK = _ACTIONS  # the action of a question


@dataclass(frozen=True)
class _Stacked(BlackjackRules):
    """Blackjack with its cards given beforehand. COUNTER tells how many it has taken."""

    def draw(self, s: Tensor, where: Tensor | int = 1) -> Tensor:
        card = k.newest_card(s[_COMING]).clamp(min=1)  # when they are used up, any card will do
        s[_COMING] >>= CARD_BITS * where
        s[COUNTER] += where
        return card * where


class Points(NamedTuple):
    """Each part has the points along its last axis."""

    words: Tensor
    action: Tensor  # of the move
    taken: Tensor  # the cards that the move has taken so far, the first one lowest
    size: Tensor  # how many those are
    needs_dealer: Tensor  # whether the result of a finished hand depends on the dealer's total

    @staticmethod
    def before_the_deal() -> "Points":
        nothing = torch.zeros(1, dtype=torch.int64)
        return Points(nothing.repeat(k.WORDS, 1), nothing, nothing, nothing, nothing.bool())

    def select(self, rows: Tensor) -> "Points":
        return Points(*(part[..., rows] for part in self))


class Explorer:
    """Plays for someone who takes `lookups[case, place]`, and insures where `insures[case]`."""

    def __init__(self, game: BlackjackRules, lookups: Tensor, insures: Tensor) -> None:
        self._game, self._lookups, self._insures = _Stacked(**game.house_rules), lookups, insures
        self._is_possible = one_hot(lookups.unique(dim=0).long(), _ACTIONS).any(0)
        self._usual = lookups[0].long()
        self._hand_results = self._settle_each_hand()

    def _settle_each_hand(self) -> Tensor:
        """What a hand adds `[dealer's natural, hands before it, score, outcome]` to the result."""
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

    def _place(self, s: Tensor) -> Tensor:
        return self._game.index(self._game.observe(s), legal_mask(self._game, s[LEGAL]))

    def _may_insure(self, s: Tensor) -> Tensor:
        is_first_decision = (s[k.HANDS] == 1) & k.has_two_cards(s[k.CARDS])
        return is_first_decision & (s[k.UPCARD] == 1) & self._insures.any()

    def _moved(self, s: Tensor, action: Tensor | None, coming: Tensor | int) -> Tensor:
        """The tables after an action, or after the deal."""
        s = s.clone()
        s[COUNTER], s[_COMING] = 0, coming
        self._game.deal(s) if action is None else self._game.step(s, action)
        return s

    def _next_action(self, s: Tensor, is_answered: Tensor, answer: Tensor) -> Tensor:
        """An answer that no case gives is replaced, so that it adds no points."""
        place, action = self._place(s), answer % _ACTIONS
        is_question = (self._is_possible[place].sum(1) > 1) | self._may_insure(s)
        action = action.where(is_answered & self._is_possible[place, action], self._usual[place])
        return action.masked_fill(is_question & ~is_answered, _ASK)

    def _won_between(self, before: Tensor, after: Tensor) -> Tensor:
        """The results `[outcome, table]` of the hand that a move has finished, if any."""
        natural = k.has_natural(after[k.UPCARD], after[k.HOLE]).long()
        earlier = _finished_hands(before).clamp(max=self._game.max_split_hands - 1)
        results = self._hand_results[natural, earlier, after[k.SCORES] % _SCORES]
        return results.T * (_finished_hands(after) > _finished_hands(before))

    def follow(self, points: Points) -> tuple[Points, Tensor, Tensor]:
        """Where each point leads with each card or answer, what that adds, and if it ends play."""
        is_deal = not points.words[k.HANDS].any()  # every deal ends at the same depth
        rows, given = torch.cartesian_prod(*map(torch.arange, (len(points.size), p.ROW_LENGTH))).T
        before, action, taken, size, needs_dealer = points.select(rows)
        is_answered, taken = action == _ASK, taken + ((given + 1) << (CARD_BITS * size))
        moved = before.where(is_answered, self._moved(before, None if is_deal else action, taken))
        is_whole = is_answered | (moved[COUNTER] == size + 1)

        next_action = self._next_action(moved, is_answered, given)
        then = self._moved(moved, next_action, 0)
        needs_no_card = (moved[LEGAL] != 0) & (next_action != _ASK) & (then[COUNTER] == 0)
        then = then.where(needs_no_card, moved)  # as with a last stand

        won = (self._won_between(before, moved) + self._won_between(moved, then)) * is_whole
        insurance = insurance_pay(self._game.constants, before) // (self._game.constants.bet // 2)
        won += insurance * (is_answered & (given >= _ACTIONS) & self._may_insure(before))
        dealt = dealer_row(self._game, moved[k.DEALER]) * (is_whole & is_deal)
        after = Points(
            then.where(is_whole, before),
            next_action.where(is_whole, action),
            taken * ~is_whole,
            (size + 1) * ~is_whole,
            needs_dealer | (won != won[0]).any(0),
        )
        return after, p.with_results(won) + p.with_dealer_row(dealt), is_whole & (then[LEGAL] == 0)

    def answers(self, points: Points) -> list[tuple[int, ...]]:
        """For each point, the answer of each case; or nothing, if it is no question."""
        questions = (points.action == _ASK).nonzero()[:, 0]
        s = points.words[:, questions]
        insured = self._insures[:, None] & self._may_insure(s)
        given = self._lookups[:, self._place(s)] + _ACTIONS * insured
        by_point = dict(zip(questions.tolist(), map(tuple, given.T.tolist()), strict=True))
        return [by_point.get(point, ()) for point in range(len(points.size))]

    def keys(self, points: Points) -> Tensor:
        """A number for each point, made of all that the rest of its round can depend on."""
        s, is_dealt = points.words, points.words[k.HANDS] > 0
        key = self._place(s) * is_dealt
        for part, values in (
            (points.action, _ASK + 1),
            (points.taken, 1 << (3 * CARD_BITS)),
            (points.needs_dealer, 2),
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
    """The hand itself while the dealer draws to it, and then the row of its outcome."""
    outcome = cards.total(hand).clamp(max=p.DEALER_TOTALS[-1]) - p.DEALER_TOTALS[0]
    return hand.where(game.dealer_draws(hand), p.FIRST_OUTCOME + outcome)
