"""Enumerates every hand that a player can hold, and evaluates any policy by backward induction.

A node is a hand, as a set of cards, with some `mates`: cards of the rank that was split, which
other hands hold. Its values are kept by the dealer's column and are multiplied by the chance of
being dealt all those cards in one given order. So what a hit is worth is the plain sum over the
next card, and only standing needs the odds, which depend on the rules alone.

Splits are exact. By symmetry, cards that other hands draw change nothing about a hand on average,
except for their second cards, which decide the resplits. Each of those is a mate, or else it is
"any card, less a mate". A split is thus a signed sum of single hands with known numbers of mates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from vecgame.core import legal_mask
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.analysis import odds
from vecgame.games.blackjack.analysis.odds import CARDS, KEY_BITS, KEYS, counts
from vecgame.games.blackjack.charts import layout
from vecgame.games.blackjack.kernel import DOUBLE, HIT, ONLY_STAND, SPLIT, STAND
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.cards import ACE, full_counts, softness, total, two_cards
from vecgame.games.packing import legal_if
from vecgame.policy import View

# A key has a hand in its low bits, and a tag above them. A situation's tag is its LEGAL word. A
# node's tag is the card that was split (0 for none), plus _MATE for each mate.
_HAND, _MATE = (1 << KEY_BITS) - 1, 16
_DEALS = len(CARDS) ** 2  # the first nodes are the ways to be dealt two cards
_ACE_AND_TEN = 9  # one of those nodes
_ACTIONS = len(BlackjackRules.actions)
_TREMBLE = 1e-12  # added to the chance of hitting, so that hands off a policy's path have values

_Decide: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]


def _following(play: Tensor) -> _Decide:
    p_hit = play[..., HIT].contiguous()
    return lambda at, stand, hit: stand.lerp(hit, p_hit.index_select(0, at))


def _tagged(keys: Tensor, tags: Tensor) -> Tensor:
    return (keys & _HAND) + (tags << KEY_BITS)


def _tag(keys: Tensor) -> Tensor:
    return keys >> KEY_BITS


@dataclass(frozen=True)
class _Level:
    """The nodes with one number of cards."""

    keys: Tensor
    children: Tensor  # the nodes of the next level that each can draw to, in one list
    starts: Tensor  # where each node's part of that list starts

    def draw(self, values: Tensor) -> Tensor:
        """The sum of the next level's `values` over the cards that do not bust."""
        return embedding_bag(self.children, values, self.starts, mode="sum")

    def lead_to(self, reach: Tensor, nodes: int) -> Tensor:
        """The transpose of `draw`: for each of the next level's `nodes`, its parents' `reach`."""
        children = self.starts.diff(append=self.starts.new_tensor([len(self.children)]))
        sums = reach.new_zeros((nodes, reach.shape[1]))
        return sums.index_add_(0, self.children, reach.repeat_interleave(children, 0))


class Tree:
    """The player's side of one set of rules.

    A situation is a hand with its legal actions. A play is the probability
    `[situation, column, action]` of each action, and `legal` has that shape too. Columns
    are those of a chart.
    """

    def __init__(self, game: BlackjackRules) -> None:
        self._game, self._repeats = game, _split_hands(game.max_split_hands)
        self._levels = _levels(game, most_mates=self._repeats.shape[1])
        sizes = [len(level.keys) for level in self._levels]
        nodes = torch.cat([level.keys for level in self._levels])
        self._settle(nodes, sizes)

        openings = _tagged(nodes[:_DEALS], _opening_masks(game))
        may_hit = (_points(nodes[sizes[0] :]) < 21) | (not game.player_21_wins)
        drawn = _tagged(nodes[sizes[0] :], ONLY_STAND | legal_if(HIT, may_hit))
        situations, at = torch.unique(torch.cat([openings.flatten(), drawn]), return_inverse=True)
        self._opening_at = at[: openings.numel()].view(-1, 10, 10)
        self._drawn_at = torch.split(at[openings.numel() :], sizes[1:])
        self.dealt: Tensor = self._opening_at[0]  # the situation of each `[first, second]` card
        self.dealt_chance: Tensor = self._chance[0][:_DEALS].view(10, 10, -1)  # and a column
        self.hands: Tensor = situations & _HAND
        self.legal: Tensor = _by_column(game, legal_mask(game, _tag(situations)))
        self.view = _view(game, self.hands, self.legal)

    def _settle(self, nodes: Tensor, sizes: list[int]) -> None:
        """Precompute the values of standing, doubling and surrendering, which no policy changes.

        Standing is kept as the payoff plus 1, so that a bust is worth 0 and needs no node.
        """
        pay, points = payoffs(self._game), _points(nodes)
        endings = odds.dealer_odds(self._game, _cards_gone(nodes))
        dealt = points[:_DEALS].masked_fill(points[:_DEALS] == 21, k.NATURAL)
        r, naturals = self._game.constants, torch.zeros_like(endings[..., odds.NATURAL])
        if r.peeks or r.original_bets_only:  # a natural then takes the same, whatever is played
            naturals += endings[..., odds.NATURAL]
            endings[..., odds.NATURAL] = 0
        self._decided = float(naturals[:_DEALS].sum(1) @ pay[dealt, odds.NATURAL])
        self._naturals = torch.split(naturals, sizes)
        self._chance = torch.split(endings.sum(2), sizes)
        self._stand = torch.split(torch.einsum("nco,no->nc", endings, pay[points] + 1), sizes)
        self._stand_dealt = torch.einsum("nco,no->nc", endings[:_DEALS], pay[dealt])
        beats = (pay[torch.cat([dealt, points[_DEALS:]])] > 0).double()
        self._wins = torch.split(torch.einsum("nco,no->nc", endings, beats), sizes)
        self._double = 2 * (self._levels[0].draw(self._stand[1]) - self._chance[0])
        is_early = k.surrenders_early(r, upcards(self._game))
        surrendered = pay[torch.where(is_early, k.SURRENDERED_EARLY, k.SURRENDERED)]
        saved = is_early * self._naturals[0] / 2  # of the bet that `_decided` counts as lost
        self._surrender = (endings[: sizes[0]] * surrendered).sum(2) + saved

    def value(self, play: Tensor) -> float:
        """The mean reward of a round."""
        return float(self.columns(play).sum()) + self._decided

    def columns(self, play: Tensor) -> Tensor:
        """What each column adds to `value`. None depends on the play in another."""
        return (play[self.dealt] * self._dealt_values(play)).sum((0, 1, 3))

    def _dealt_values(self, play: Tensor) -> Tensor:
        """The values `[first, second, column, action]` of a first action, with `play` after it."""
        hits = self._hits(self._stand, _following(play))
        values = self._opening_values(hits[0])
        split = self._split(play, values[1:]) * torch.eye(10)[..., None]
        return values[0] + split[..., None] * (torch.arange(_ACTIONS) == SPLIT)

    def _hits(self, stand: Sequence[Tensor], decide: _Decide) -> list[Tensor]:
        """What a hit returns at each level, if `decide(situations, stand, hit)` follows it."""
        hits = [torch.zeros_like(stand[-1])]
        for level in reversed(range(len(self._drawn_at))):
            after = decide(self._drawn_at[level], stand[level + 1], hits[0])
            hits.insert(0, self._levels[level].draw(after))
        return hits

    def _opening_values(self, hit: Tensor) -> Tensor:
        """The values `[mates, first, second, column, action]` of two cards; 0 for a split."""
        chance = self._chance[0]
        stand = torch.cat([self._stand_dealt, (self._stand[0] - chance)[_DEALS:]])
        values = stand, hit - chance, self._double, torch.zeros_like(hit), self._surrender
        return torch.stack(values, 2).view(-1, 10, 10, hit.shape[1], len(values))

    def _split(self, play: Tensor, values: Tensor) -> Tensor:
        """What splitting each pair is worth `[card, column]`, given the values of single hands."""
        plays = play[self._opening_at[1:]]
        resplits = plays[0, ..., SPLIT].diagonal().T
        weights = resplits.pow(torch.arange(len(values))[:, None, None])
        hands = (plays[:, None] * values).sum((3, 5))
        return (self._repeats[..., None, None] * weights * hands).sum((0, 1))

    def decisions(self, play: Tensor) -> Tensor:
        """Sums `[situation, column, action + 2]` over the hands that `play` gets without a split.

        They are of the rewards of each action, of the wins and of the visits. Where `play`
        splits, the wins are NaN, since they do not add up over the split hands as rewards do.
        """
        hits, wins = (self._hits(stand, _following(play)) for stand in (self._stand, self._wins))
        sums = play.new_zeros((*play.shape[:2], _ACTIONS + 2))
        reach = torch.ones_like(hits[0]) * (torch.arange(len(hits[0])) < _DEALS)[:, None]
        r, shown = self._game.constants, upcards(self._game)
        for level, at in enumerate([self._opening_at[0].flatten(), *self._drawn_at]):
            nodes = slice(len(at))
            chance, p = self._chance[level][nodes], play[at]
            values, won = torch.zeros_like(p), torch.zeros_like(p)
            values[..., STAND], values[..., HIT] = self._stand[level][nodes], hits[level][nodes]
            won[..., STAND], won[..., HIT] = self._wins[level][nodes], wins[level][nodes]
            values -= chance[..., None]
            if level == 0:
                values = self._dealt_values(play).flatten(0, 1)
                won[..., DOUBLE] = self._levels[0].draw(self._wins[1])[nodes]
            # A natural that the player cannot rule out yet takes one bet.
            is_open = (k.surrenders_early(r, shown) & (level == 0)) | bool(r.original_bets_only)
            natural = self._naturals[level][nodes] * is_open
            last = torch.stack([(won * p).sum(2), chance + natural], 2)
            found = torch.cat([values - natural[..., None], last], 2)
            sums.index_add_(0, at, reach[nodes, :, None] * found)
            if level < len(self._drawn_at):
                reach[nodes] *= p[..., HIT] + _TREMBLE
                reach = self._levels[level].lead_to(reach, len(self._drawn_at[level]))
        sums[..., -2].masked_fill_(play[..., SPLIT] > 0, torch.nan)
        return sums

    def best_values(self) -> Tensor:
        """What each action is worth `[situation, column, action]` to a hand that was not split.

        The best play for the exact cards follows, and a split takes every resplit. Two cards get
        a value even for actions that are not legal. Cards that cannot be dealt together get NaN.
        """
        hits = self._hits(self._stand, lambda _, stand, hit: stand.maximum(hit))
        chance = self.dealt_chance[..., None]
        shape = len(self.hands), chance.shape[2], _ACTIONS
        values = torch.full(shape, -torch.inf, dtype=torch.float64)
        for level, at in enumerate(self._drawn_at, 1):
            unsplit = _tag(self._levels[level].keys) == 0
            both = torch.stack([self._stand[level], hits[level]], 2)[unsplit]
            values[at[unsplit], :, :2] = both / self._chance[level][unsplit, :, None] - 1
        values[self._opening_at] = self._opening_values(hits[0])[0] / chance
        values[self._opening_at, :, SPLIT] = torch.inf  # so that the play below always resplits
        split = self._dealt_values(self.best_play(values)) / chance
        values[self._opening_at, :, SPLIT] = split[..., SPLIT]
        return values

    def best_play(self, values: Tensor) -> Tensor:
        """The play that follows `best_values`, in which a 21 after a split is no natural."""
        dealt, *after_split = self._opening_at[:, -1, 0].tolist()  # a ten, and then an ace
        values = values.clone()
        values[list({*after_split} - {dealt}), :, STAND] = self.split_21()
        return greedy(values, self.legal)

    def natural_chances(self) -> Tensor:
        """The chance `[situation, column]` of the naturals that `best_values` leaves out."""
        found = self._chance[0].new_zeros((len(self.hands), self._chance[0].shape[1]))
        shares = [n / (n + rest) for n, rest in zip(self._naturals, self._chance, strict=True)]
        found[self._opening_at] = shares[0][:_DEALS].view(10, 10, -1)
        for level, at in enumerate(self._drawn_at, 1):
            unsplit = _tag(self._levels[level].keys) == 0
            found[at[unsplit]] = shares[level][unsplit]
        return found

    def split_21(self) -> Tensor:
        """What an ace and a ten are worth `[column]` after a split, when they are no natural."""
        return self._stand[0][_ACE_AND_TEN] / self._chance[0][_ACE_AND_TEN] - 1


def greedy(values: Tensor, legal: Tensor) -> Tensor:
    """The probabilities that choose the legal action of the highest value."""
    best = values.nan_to_num(-1e9).masked_fill(~legal, -torch.inf).argmax(-1, keepdim=True)
    return torch.zeros_like(values).scatter_(-1, best, 1)


def _split_hands(most: int) -> Tensor:
    """How often `[2, further mates]` a split counts a hand that may, or may not, split again.

    These are polynomials in t, which stands for a second card that is a mate and is split.
    """
    terms = max(2 * most - 3, 0)
    one = torch.eye(2)[..., None].double() * (torch.arange(terms) == 0)

    @cache
    def rest(hands: int, waiting: int) -> Tensor:
        if hands >= most or not waiting:
            return waiting * one[1]
        kept, split = rest(hands, waiting - 1), rest(hands + 1, waiting + 1)
        return one[0] + kept + (split - kept).roll(1, 1)

    return rest(2, 2)


def _levels(game: BlackjackRules, most_mates: int) -> list[_Level]:
    """All nodes by their number of cards. Those with two stand as `[mates, first, second]`."""
    mates = torch.arange(most_mates + 1)[:, None, None]
    tags = _MATE * mates + CARDS[:, None] * (mates > 0)
    keys = _tagged(KEYS[:, None] + KEYS, tags).flatten()
    levels = []
    while len(keys):
        fits = (counts(keys) * CARDS).sum(1, keepdim=True) + CARDS <= 21
        if game.decks:
            left = torch.tensor(full_counts(game.decks)) - _cards_gone(keys)
            fits &= (left > 0) & (left >= 0).all(1, keepdim=True)
        if not (game.hit_split_aces or game.double_split_aces):
            fits &= (_tag(keys) % _MATE != 1)[:, None]  # unless aces were split
        drawn, children = torch.unique((keys[:, None] + KEYS)[fits], return_inverse=True)
        levels.append(_Level(keys, children, fits.sum(1).cumsum(0) - fits.sum(1)))
        keys = drawn
    return levels


def _cards_gone(nodes: Tensor) -> Tensor:
    """The cards `[node, card]` of each hand and its mates."""
    mates, split_card = _tag(nodes) // _MATE, _tag(nodes) % _MATE
    return counts(nodes) + mates[:, None] * (split_card[:, None] == CARDS)


def _hand(keys: Tensor) -> Tensor:
    """Sets of cards as the simulator's hands."""
    held = counts(keys)
    return (held * CARDS).sum(1) + ACE * (held[:, 0] > 0)


def _points(keys: Tensor) -> Tensor:
    return total(_hand(keys))


def _opening_masks(game: BlackjackRules) -> Tensor:
    """The LEGAL words `[3, 100]` of two cards: as dealt, split, and split as often as allowed.

    They are those against a ten.
    """
    first, second = torch.cartesian_prod(CARDS, CARDS).T
    hands = torch.tensor([1, min(2, game.max_split_hands), game.max_split_hands])
    first, second, hands = torch.broadcast_tensors(first, second, hands[:, None])
    masks = game.opening_actions(first, second, hands, CARDS[-1])
    if game.constants.casino_naturals:
        masks[0, total(two_cards(first[0], second[0])) == 21] = ONLY_STAND
    return masks


def upcards(game: BlackjackRules) -> Tensor:
    """The upcard of each column, with 1 for an ace. It means nothing if both cards are shown."""
    shown = layout.shown(layout.columns_of(game))[:, 0]
    return shown.masked_fill(shown == 11, 1)


def _by_column(game: BlackjackRules, legal: Tensor) -> Tensor:
    """Masks `[situation, action]` against a ten, as `[situation, column, action]`."""
    offers_surrender = k.surrenders_early(game.constants, upcards(game)) | game.late_surrender
    return legal[:, None] & (offers_surrender[:, None] | (torch.arange(_ACTIONS) != k.SURRENDER))


def payoffs(game: BlackjackRules) -> Tensor:
    """What one bet wins `[score, outcome]`, by the simulator's own rule."""
    dealer = [(points, False) for points in range(17, 22)] + [(21, True), (0, False)]
    scores = range(k.NATURAL + 1)
    pay = [[k.pay(game.constants, score, *end) for end in dealer] for score in scores]
    return torch.tensor(pay).double() / game.scale


def _view(game: BlackjackRules, hands: Tensor, legal: Tensor) -> View:
    """What a policy sees of each situation and column, in one list."""
    shown = layout.shown(layout.columns_of(game))
    mine = torch.stack([_points(hands), softness(_hand(hands)), torch.isin(hands, 2 * KEYS)], 1)
    observation = torch.cat([mine.repeat_interleave(len(shown), 0), shown.repeat(len(mine), 1)], 1)
    return View(observation.short(), legal.flatten(0, 1))
