"""Blackjack on tensors. `kernel` is the same game for one table."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from vecgame.chance import below
from vecgame.checks import VecgameError
from vecgame.core import COUNTER, LEGAL, legal_mask
from vecgame.games import cards
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.house import HouseRules
from vecgame.games.blackjack.kernel import DOUBLE, HIT, ONLY_STAND, SPLIT, STAND_OR_HIT, SURRENDER
from vecgame.games.cards import HIGH, LEFT, LOW, add, softness, total, two_cards
from vecgame.games.packing import legal_if

FIELDS = "total", "soft", "pair", "dealer_total", "dealer_soft"

# After the first two cards a dealer takes at most 11 more: A,A, five aces, a five and five aces.
_MOST_DEALER_DRAWS = 11


@dataclass(frozen=True)
class BlackjackRules(HouseRules):
    """One player against the dealer. Rewards are in initial bets; docs/games.md has the rules.

    The observation is the hand's total, whether it is soft, whether it is a pair, the total that
    the dealer shows (11 for an ace) and whether that is soft.
    """

    name = "blackjack"
    version = 1
    actions = ("stand", "hit", "double", "split", "surrender")
    words = k.WORDS
    kernel: ClassVar[Any] = k
    fields = FIELDS
    observation_sizes = 32, 2, 2, 22, 2

    @property
    def reward_range(self) -> tuple[float, float]:
        doubled = 2 * self.max_split_hands
        return -doubled, max(doubled, self.constants.natural_pays / self.scale)

    def draw(self, s: Tensor, where: Tensor | int = 1) -> Tensor:
        """The next card at the tables that `where` marks; the others get 0."""
        if self.constants.may_run_out:
            discards = torch.stack(k.discards(self.constants, s[k.LOW_AT_DEAL], s[k.HIGH_AT_DEAL]))
            s[LOW : LEFT + 1] = discards.where((s[LEFT] == 0) * where != 0, s[LOW : LEFT + 1])
        return cards.draw(self.decks, s, where)

    def opening_actions(
        self, first: Tensor, second: Tensor, hands: Tensor, upcard: Tensor
    ) -> Tensor:
        """The LEGAL word of a two-card hand."""
        r = self.constants
        points = total(two_cards(first, second))
        unsplit = hands == 1
        split_aces = ~unsplit & (first == 1)
        hit = ~split_aces | self.hit_split_aces
        double = (points >= r.double_from) & (points <= r.double_to)
        double &= (split_aces & self.double_split_aces) | (
            ~split_aces & (unsplit | self.double_after_split)
        )
        split = (first == second) & (hands < r.max_split_hands) & (~split_aces | self.resplit_aces)
        surrender = unsplit & (k.surrenders_early(r, upcard) | self.late_surrender)
        legal = legal_if(HIT, hit) | legal_if(DOUBLE, double) | legal_if(SPLIT, split)
        legal = legal | legal_if(SURRENDER, surrender)
        return ONLY_STAND + legal * ~((points == 21) & self.player_21_wins)

    def _start_hand(self, s: Tensor, first: Tensor, second: Tensor, where: Tensor) -> None:
        s[k.HAND] = two_cards(first, second).where(where, s[k.HAND])
        s[k.CARDS] = ((first << cards.CARD_BITS) | second).where(where, s[k.CARDS])
        opening = self.opening_actions(first, second, s[k.HANDS], s[k.UPCARD])
        s[LEGAL] = opening.where(where, s[LEGAL])

    def shuffle(self, s: Tensor) -> None:
        k.shuffle(self.constants, s)

    def deal(self, s: Tensor) -> None:
        self.deal_cards(s)
        self.check_naturals(s)

    def deal_cards(self, s: Tensor) -> None:
        k.start_round(s)
        first, s[k.UPCARD], second, s[k.HOLE] = (self.draw(s) for _ in range(4))
        s[k.DEALER] = two_cards(s[k.UPCARD], s[k.HOLE])
        self._start_hand(s, first, second, first > 0)

    def check_naturals(self, s: Tensor) -> None:
        """A natural on either side leaves nothing to decide, once it is known."""
        decided = (total(s[k.HAND]) == 21) & k.has_two_cards(s[k.CARDS])
        decided &= bool(self.constants.casino_naturals)
        decided |= (total(s[k.DEALER]) == 21) & self.has_peeked(s)
        s[LEGAL].masked_fill_(decided, ONLY_STAND)

    def has_peeked(self, s: Tensor) -> Tensor:
        awaits: Tensor = k.awaits_peek(self.constants, s)
        return ~awaits & bool(self.constants.peeks)

    def deal_hand(self, s: Tensor, hand: Sequence[int | str], upcard: int | str) -> None:
        """Start a game with these cards, which leave a newly shuffled shoe. The hole is random.

        A player with three cards or more has hit, so a dealer who peeks has no natural then.
        """
        held, shown = [cards.card_value(card) for card in hand], cards.card_value(upcard)
        points = total(cards.hand_of(held))
        if len(held) < 2 or points > 21:
            raise VecgameError(f"{hand} is not a live hand of two or more cards")
        given = [*held, shown]
        self.require_in_shoe(given)

        k.start_round(s)
        s[k.UPCARD] = shown
        s[COUNTER] += len(given)  # these cards count towards the cut card too
        for card in given if self.decks else ():
            from_low, from_high = cards.lanes_of(card)
            s[LOW] -= from_low
            s[HIGH] -= from_high
            s[LEFT] -= 1

        has_peeked = len(held) > 2 and bool(self.constants.peeks)
        s[k.HOLE] = self._draw_hole(s, has_peeked)
        s[k.DEALER] = two_cards(s[k.UPCARD], s[k.HOLE])

        first, second, *hits = (torch.full_like(s[LEFT], card) for card in held)
        self._start_hand(s, first, second, first > 0)
        for hit in hits:
            s[k.HAND], s[k.CARDS] = add(s[k.HAND], hit), k.with_card(s[k.CARDS], hit)
            s[LEGAL] = STAND_OR_HIT
        if points == 21 and self.player_21_wins:
            s[LEGAL] = ONLY_STAND
        self.check_naturals(s)

    def step(self, s: Tensor, action: Tensor) -> None:
        r = self.constants
        if r.early_upcards and r.peeks:  # the peek comes only now, and may end the round
            action = action.masked_fill((total(s[k.DEALER]) == 21) & (action != SURRENDER), k.STAND)
        splits, draws = action == SPLIT, (action == HIT) | (action == DOUBLE)
        s[k.SPLIT_CARD] = k.newest_card(s[k.CARDS]).where(splits, s[k.SPLIT_CARD])
        s[k.HANDS] += splits
        s[k.WAITING] += 2 * splits

        card = self.draw(s, draws)
        s[k.HAND] = add(s[k.HAND], card)
        s[k.CARDS] = k.with_card(s[k.CARDS], card).where(draws, s[k.CARDS])
        points = total(s[k.HAND])
        goes_on = (action == HIT) & (points <= 21)
        has_won = (points == 21) & self.player_21_wins
        s[LEGAL] = goes_on * (ONLY_STAND | legal_if(HIT, ~has_won))

        natural = (points == 21) & k.has_two_cards(s[k.CARDS]) & (s[k.HANDS] == 1)
        score = points.masked_fill(points > 21, k.BUST).masked_fill(natural, k.NATURAL)
        surrendered = torch.where(
            k.surrenders_early(r, s[k.UPCARD]), k.SURRENDERED_EARLY, k.SURRENDERED
        )
        score = surrendered.where(action == SURRENDER, score)
        scores = k.with_score(s[k.SCORES], score, action == DOUBLE)
        s[k.SCORES] = s[k.SCORES].where(goes_on | splits, scores)

        if self.max_split_hands > 1:
            starts = ~goes_on & (s[k.WAITING] > 0)
            s[k.WAITING] -= starts.long()
            self._start_hand(s, s[k.SPLIT_CARD], self.draw(s, starts), starts)

    def settle(self, s: Tensor) -> None:
        r = self.constants
        most = self.max_split_hands
        scores = torch.stack([s[k.SCORES] >> (k.SCORE_BITS * hand) for hand in range(most)])
        played = torch.arange(most, device=s.device)[:, None] < s[k.HANDS]
        score = k.newest_score(scores)
        natural = score == k.NATURAL
        sure_win = (score >= 21) & self.player_21_wins
        needed = (score > k.SURRENDERED_EARLY) & ~sure_win & ~(natural & bool(r.natural_beats_21))
        needed = needed.any(0)
        for _ in range(_MOST_DEALER_DRAWS):
            hits = needed & self.dealer_draws(s[k.DEALER])
            s[k.DEALER] = add(s[k.DEALER], self.draw(s, hits))

        dealer = total(s[k.DEALER])
        dealer = dealer.masked_fill(dealer > 21, 0)
        dealer_natural = k.has_natural(s[k.UPCARD], s[k.HOLE])
        pay = r.bet * (score - dealer).sign()
        pay.masked_fill_(k.has_surrendered(score), -r.bet // 2)
        is_taken = dealer_natural & ~k.is_settled_early(score) & bool(r.casino_naturals)
        pay.masked_fill_((score == k.BUST) | is_taken, -r.bet)
        pay.masked_fill_(sure_win, r.bet)
        pushes = (dealer_natural if r.natural_beats_21 else dealer == 21) & ~sure_win
        pay = (r.natural_pays * ~pushes).where(natural, pay)
        s[k.PAYOFF] = (pay * played * (1 + ((scores & k.DOUBLED) != 0))).sum(0)
        if r.original_bets_only:
            s[k.PAYOFF].masked_fill_(is_taken[0], -r.bet)

    def payoffs(self, s: Tensor) -> Tensor:
        return s[k.PAYOFF, :, None]

    def observe(self, s: Tensor) -> Tensor:
        hand, shown = s[k.HAND], k.shown_hand(self.constants, s)
        fields = total(hand), softness(hand), k.is_pair(s[k.CARDS]), total(shown), softness(shown)
        return torch.stack(fields, 1)

    def redraw(self, s: Tensor) -> None:
        self.redraw_hole(s, self.has_peeked(s))

    def redraw_hole(self, s: Tensor, has_peeked: Tensor) -> None:
        if self.dealer_shows == "total":
            cards.prepare_draw(s)
            return
        hidden = ~((total(s[k.DEALER]) == 21) & has_peeked)
        if self.decks:
            s[LOW : HIGH + 1] += torch.stack(cards.lanes_of(s[k.HOLE])) * hidden
            s[LEFT] += hidden
        s[k.HOLE] = self._draw_hole(s, has_peeked, hidden.long()).where(hidden, s[k.HOLE])
        s[k.DEALER] = two_cards(s[k.UPCARD], s[k.HOLE])

    def _draw_hole(self, s: Tensor, has_peeked: Tensor | bool, where: Tensor | int = 1) -> Tensor:
        """A random hole card, which after a peek cannot make a natural."""
        no_ten, no_ace = (s[k.UPCARD] == 1) & has_peeked, (s[k.UPCARD] == 10) & has_peeked
        start = cards.cumulative_count(s[LOW], cards.TENS_LANE) * no_ten
        stop = cards.cumulative_count(s[HIGH], cards.NON_ACES_LANE).where(no_ace, s[LEFT])
        return cards.take(self.decks, s, start + below(s[COUNTER], stop - start), where)

    @property
    def table_size(self) -> int:
        return 1 << (k.ACTIONS_SHIFT + len(self.actions[HIT:]))

    def observations(self) -> tuple[Tensor, Tensor]:
        values = range(1, 11)
        counts = range(1, self.max_split_hands + 1)
        deals = itertools.product(values, values, counts, (1, 10))  # surrender may go by the upcard
        first, second, hands, upcard = torch.tensor(list(deals)).T
        hand, pair = two_cards(first, second), (first == second).long()
        opening = torch.stack([hand, pair, self.opening_actions(first, second, hands, upcard)], 1)
        decided = torch.stack([hand, pair, torch.full_like(hand, ONLY_STAND)], 1)
        drawn = [(points, 0, STAND_OR_HIT) for points in range(6, 22)]
        drawn += [(cards.ACE + points, 0, STAND_OR_HIT) for points in range(3, 12)]
        drawn += [(21, 0, ONLY_STAND)]
        mine = torch.cat([opening, decided, torch.tensor(drawn)])
        shown = two_cards(first, second * self.constants.shows_total)

        hand, pair, legal = mine.T
        mine = torch.stack([total(hand), softness(hand), pair, legal], 1).unique(dim=0)
        shown = torch.stack([total(shown), softness(shown)], 1).unique(dim=0)
        mine, shown = mine.repeat_interleave(len(shown), 0), shown.repeat(len(mine), 1)
        own_fields, legal = mine[:, :-1], mine[:, -1]
        return torch.cat([own_fields, shown], 1).short(), legal_mask(self, legal)

    def index(self, observation: Tensor, legal: Tensor) -> Tensor:
        points, soft, pair, shown, shown_soft = observation.long().unbind(1)
        hand, dealer = points + 10 * soft, k.code_of_shown(shown, shown_soft)
        key = (pair << k.PAIR_SHIFT) + (dealer << k.DEALER_SHIFT) + hand
        for action in range(HIT, len(self.actions)):
            key += legal[:, action] * (1 << (k.ACTIONS_SHIFT + action - HIT))
        return key

    def situation(self, hand: Sequence[int | str], upcard: int | str) -> tuple[Tensor, Tensor]:
        held, shown = cards.hand_of(hand), cards.hand_of([upcard])
        if self.dealer_shows == "total":
            raise VecgameError("with dealer_shows=total, call the policy with a View")
        if len(hand) < 2 or total(held) > 21:
            raise VecgameError(f"{hand} is not a live hand of two or more cards")
        self.require_in_shoe([*hand, upcard])
        first, second = torch.tensor([[cards.card_value(card)] for card in hand[:2]])
        opening = self.opening_actions(
            first, second, torch.ones_like(first), torch.tensor(cards.card_value(upcard))
        )
        legal = opening if len(hand) == 2 else torch.tensor([STAND_OR_HIT])
        pair = len(hand) == 2 and bool(first == second)
        observation = [total(held), softness(held), pair, total(shown), softness(shown)]
        return torch.tensor([observation], dtype=torch.int16), legal_mask(self, legal)
