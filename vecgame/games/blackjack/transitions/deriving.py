"""Derives a transition table by playing the game's own tensor methods on every possible card.

A *move* is the deal or one decision, and may take several cards. A *point* is a table before a
move, with the cards that the move has taken so far. Each point is given each of the ten cards, and
points that nothing later can tell apart share a row.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.core import COUNTER, LEGAL, legal_mask
from vecgame.games import cards
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.blackjack.transitions import progress as p
from vecgame.games.cards import CARD_BITS, VALUES

_COMING = cards.LOW  # a stacked game has no shoe, so this word lists its cards, the next one lowest
_SCORES = 1 << k.SCORE_BITS
_MOST_POINTS = 1 << 18  # beyond this many, the rows would not fit even after merging


@dataclass(frozen=True)
class _Stacked(BlackjackRules):
    """Blackjack with its cards given beforehand. COUNTER tells how many it has taken."""

    def draw(self, s: Tensor, where: Tensor | int = 1) -> Tensor:
        card = k.newest_card(s[_COMING]).clamp(min=1)  # when they are used up, any card will do
        s[_COMING] >>= CARD_BITS * where
        s[COUNTER] += where
        return card * where


class _Points(NamedTuple):
    """Each part has the points along its last axis."""

    words: Tensor
    taken: Tensor  # the cards that the move has taken so far, the first one lowest
    size: Tensor  # how many those are
    needs_dealer: Tensor  # whether the result of a finished hand depends on the dealer's total

    def select(self, rows: Tensor) -> "_Points":
        return _Points(*(part[..., rows] for part in self))


class _Explorer:
    """Plays one chart under one set of rules."""

    def __init__(self, game: BlackjackRules, lookup: Tensor) -> None:
        self._game, self._lookup = _Stacked(**game.house_rules), lookup.long()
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

    def _moved(self, s: Tensor, coming: Tensor | int, is_deal: bool = False) -> Tensor:
        s = s.clone()
        s[COUNTER], s[_COMING] = 0, coming
        if is_deal:
            self._game.deal(s)
        else:
            self._game.step(s, self._lookup[self._place(s)])
        return s

    def _won_between(self, before: Tensor, after: Tensor) -> Tensor:
        """The results `[outcome, table]` of the hand that a move has finished, if any."""
        natural = k.has_natural(after[k.UPCARD], after[k.HOLE]).long()
        earlier = _finished_hands(before).clamp(max=self._game.max_split_hands - 1)
        results = self._hand_results[natural, earlier, after[k.SCORES] % _SCORES]
        return results.T * (_finished_hands(after) > _finished_hands(before))

    def give_each_card(self, points: _Points) -> tuple[_Points, Tensor, Tensor]:
        """Where each point and card lead, what they add to the word, and who is done there."""
        is_deal = not points.words[k.HANDS].any()  # every deal ends at the same depth
        before, taken, size, needs_dealer = points.select(
            torch.arange(len(points.size)).repeat_interleave(len(VALUES))
        )
        taken = taken + (torch.tensor(VALUES).repeat(len(points.size)) << (CARD_BITS * size))
        moved = self._moved(before, taken, is_deal)
        is_whole = moved[COUNTER] == size + 1
        then = self._moved(moved, 0)
        needs_no_card = (moved[LEGAL] != 0) & (then[COUNTER] == 0)  # as a last stand does
        then = then.where(needs_no_card, moved)

        won = (self._won_between(before, moved) + self._won_between(moved, then)) * is_whole
        dealt = _dealer_row(self._game, moved[k.DEALER]) * (is_whole & is_deal)
        after = _Points(
            then.where(is_whole, before),
            taken * ~is_whole,
            (size + 1) * ~is_whole,
            needs_dealer | (won != won[0]).any(0),
        )
        return after, p.with_results(won) + p.with_dealer_row(dealt), is_whole & (then[LEGAL] == 0)

    def keys(self, points: _Points) -> Tensor:
        """A number for each point, made of all that the rest of its round can depend on."""
        s, is_dealt = points.words, points.words[k.HANDS] > 0
        key = self._place(s) * is_dealt
        for part, values in (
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


def _dealer_row(game: BlackjackRules, hand: Tensor) -> Tensor:
    """The hand itself while the dealer draws to it, and then the row of its outcome."""
    outcome = cards.total(hand).clamp(max=p.DEALER_TOTALS[-1]) - p.DEALER_TOTALS[0]
    return hand.where(game.dealer_draws(hand), p.FIRST_OUTCOME + outcome)


def _dealer_entries(game: BlackjackRules) -> Tensor:
    hands, drawn = torch.tensor([*product(range(p.FIRST_PLAYER_ROW), VALUES)]).T
    moves: Tensor = _dealer_row(game, cards.add(hands, drawn)) - hands
    return p.with_dealer_row(moves)


def _explore(explorer: _Explorer) -> tuple[list[list[int]], list[list[int]]] | None:
    """For each point and card: the next point, and what is added. None if there are too many.

    Points are numbered from FIRST_PLAYER_ROW on, so a lower number is the row of a finished player.
    """
    nothing = torch.zeros(1, dtype=torch.int64)
    points = _Points(nothing.repeat(k.WORDS, 1), nothing, nothing, nothing.bool())
    numbers = {int(explorer.keys(points)): p.FIRST_PLAYER_ROW}
    leads_to, adds = [], []
    while len(points.size):
        if len(numbers) > _MOST_POINTS:
            return None
        after, added, is_done = explorer.give_each_card(points)
        going = (~is_done).nonzero()[:, 0]
        keys, kinds = explorer.keys(after)[going].unique(return_inverse=True)
        first_new = p.FIRST_PLAYER_ROW + len(numbers)
        found = torch.tensor(
            [numbers.setdefault(key, p.FIRST_PLAYER_ROW + len(numbers)) for key in keys.tolist()],
            dtype=torch.int64,
        )
        following = torch.where(after.needs_dealer, p.DEALERS_TURN, p.DEALER_NOT_NEEDED)
        leads_to.append(following.index_put((going,), found[kinds]))
        adds.append(added)
        one_of_each = torch.empty_like(keys).scatter_(0, kinds, going)
        points = after.select(one_of_each[found >= first_new])
    targets, additions = (torch.cat(each).view(-1, len(VALUES)) for each in (leads_to, adds))
    return targets.tolist(), additions.tolist()


def _merge(leads_to: list[list[int]], adds: list[list[int]]) -> Tensor:
    """The same `[2, row, card]` with one row for all points that agree. The first point's leads."""
    rows: dict[tuple[tuple[int, ...], tuple[int, ...]], int] = {}

    @cache
    def row_of(point: int) -> int:
        if point < p.FIRST_PLAYER_ROW:
            return point
        at = point - p.FIRST_PLAYER_ROW
        row = tuple(map(row_of, leads_to[at])), tuple(adds[at])
        return rows.setdefault(row, p.FIRST_PLAYER_ROW + 1 + len(rows))

    row_of(p.FIRST_PLAYER_ROW)
    *later, first = rows  # a row is finished after all those that it leads to
    return torch.tensor([first, *later]).transpose(0, 1)


def derive(game: BlackjackRules, lookup: Tensor) -> Tensor | None:
    """The table for the actions in `lookup`, at `[row * ROW_LENGTH + card]`; None if too large."""
    if (explored := _explore(_Explorer(game, lookup))) is None:
        return None
    leads_to, adds = _merge(*explored)
    rows = p.FIRST_PLAYER_ROW + torch.arange(len(adds))
    if rows[-1] >= 1 << p.PLAYER_BITS:
        return None
    player_entries = adds + leads_to - rows[:, None]
    no_card = adds.new_zeros(1)
    return torch.cat([no_card, _dealer_entries(game), player_entries.flatten()])
