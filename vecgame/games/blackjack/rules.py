"""The rules of blackjack, and the game on tensors. `kernel` is its twin for one table."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor

from vecgame.chance import Integers, below, fraction
from vecgame.checks import Range, VecgameError
from vecgame.core import COUNTER, CUT, LEGAL, Game, legal_mask
from vecgame.games import cards
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.kernel import DOUBLE, HIT, ONLY_STAND, SPLIT, STAND_OR_HIT, SURRENDER
from vecgame.games.cards import HIGH, LEFT, LOW, add, softness, total, two_cards
from vecgame.games.packing import legal_if

FIELDS = "total", "soft", "pair", "dealer_total", "dealer_soft"

_DOUBLE_TOTALS = {"any": (4, 21), "9-11": (9, 11), "10-11": (10, 11), "none": (1, 0)}

# After the first two cards a dealer takes at most 11 more: A,A, five aces, a five and five aces.
_MOST_DEALER_DRAWS = 11


@dataclass(frozen=True)
class BlackjackRules(Game):
    """One player against the dealer. Rewards are in initial bets; docs/games.md has the rules.

    The observation is the hand's total, whether it is soft, whether it is a pair, the total that
    the dealer shows (11 for an ace) and whether that is soft.
    """

    decks: Annotated[int, Range(0, 8)] = 6
    hit_soft17: bool = False
    double_on: Literal["any", "9-11", "10-11", "none"] = "any"
    double_after_split: bool = True
    max_split_hands: Annotated[int, Range(1, 8)] = 4
    resplit_aces: bool = False
    hit_split_aces: bool = False
    late_surrender: bool = False
    dealer_peek: bool = True
    blackjack_payout: Annotated[float, Range(1, 10)] = 1.5
    naturals: Literal["casino", "none", "gymnasium"] = "casino"
    sab: bool = True
    natural: bool = False
    player_21_wins: bool = False
    dealer_shows: Literal["upcard", "total"] = "upcard"
    cut_card: Annotated[int, Range(0)] = 0

    name = "blackjack"
    version = 1
    actions = ("stand", "hit", "double", "split", "surrender")
    words = k.WORDS
    kernel: ClassVar[Any] = k

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cut_card and not self.decks:
            raise VecgameError("game.cut_card needs a finite shoe, but game.decks is 0")
        if self.cut_card > 52 * self.decks:
            raise VecgameError(
                f"game.cut_card={self.cut_card} lies beyond the {52 * self.decks} cards of the shoe"
            )
        if self.naturals != "gymnasium" and (not self.sab or self.natural):
            raise VecgameError("game.sab and game.natural apply only to game.naturals=gymnasium")
        if not math.isclose(self._payout, self.blackjack_payout, rel_tol=1e-12):
            raise VecgameError(
                f"game.blackjack_payout={self.blackjack_payout} has more than three decimals"
            )

    @property
    def _payout(self) -> Fraction:
        return Fraction(self.blackjack_payout).limit_denominator(1000)

    @property
    def _may_run_out(self) -> bool:
        """Whether the cards behind the cut could hold fewer points than a round can take."""
        shoe = sorted([min(rank, 10) for rank in range(1, 14)] * 4 * self.decks)
        behind = shoe[: len(shoe) - self.cut_card + 1]
        most_points = 31 * self.max_split_hands + 26  # a hand hits 21 at most, and a dealer 16
        return self.cut_card > 0 and sum(behind) < most_points

    @cached_property
    def scale(self) -> int:
        return math.lcm(2, self._payout.denominator)

    @property
    def longest_shoe(self) -> int:
        return max(1, math.ceil(self.cut_card / 4))

    @property
    def fields(self) -> tuple[str, ...]:
        return FIELDS

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return 32, 2, 2, 22, 2

    @cached_property
    def constants(self) -> k.Constants:
        casino, gymnasium = self.naturals == "casino", self.naturals == "gymnasium"
        bonus = casino or (gymnasium and self.natural and not self.sab)
        shows_total = self.dealer_shows == "total"
        natural_beats_21 = casino or (gymnasium and self.sab)
        highest = 20 if self.player_21_wins else 21 if natural_beats_21 else k.NATURAL
        return k.Constants(
            decks=self.decks,
            cut_card=self.cut_card,
            double_from=_DOUBLE_TOTALS[self.double_on][0],
            double_to=_DOUBLE_TOTALS[self.double_on][1],
            double_after_split=int(self.double_after_split),
            max_split_hands=self.max_split_hands,
            resplit_aces=int(self.resplit_aces),
            hit_split_aces=int(self.hit_split_aces),
            late_surrender=int(self.late_surrender),
            player_21_wins=int(self.player_21_wins),
            shows_total=int(shows_total),
            peeks=int(shows_total or (casino and self.dealer_peek)),
            casino_naturals=int(casino),
            natural_beats_21=int(natural_beats_21),
            natural_pays=int(self._payout * self.scale) if bonus else self.scale,
            bet=self.scale,
            dealer_hits=sum(1 << hand for hand in range(63) if self._dealer_draws(hand)),
            contested=sum(1 << score for score in range(k.SURRENDERED + 1, highest + 1)),
            may_run_out=int(self._may_run_out),
        )

    def _dealer_draws(self, hand: Integers) -> Integers:
        return total(hand) < 17 + softness(hand) * self.hit_soft17

    def _draw(self, s: Tensor, where: Tensor | int = 1) -> Tensor:
        if self.constants.may_run_out:
            discards = torch.stack(k.discards(self.constants, s[k.LOW_AT_DEAL], s[k.HIGH_AT_DEAL]))
            s[LOW : LEFT + 1] = discards.where((s[LEFT] == 0) * where != 0, s[LOW : LEFT + 1])
        return cards.draw(self.decks, s, where)

    def opening_actions(self, first: Tensor, second: Tensor, hands: Tensor) -> Tensor:
        """The LEGAL word of a two-card hand."""
        r = self.constants
        points = total(two_cards(first, second))
        unsplit = hands == 1
        split_aces = ~unsplit & (first == 1)
        hit = ~split_aces | self.hit_split_aces
        double = (points >= r.double_from) & (points <= r.double_to)
        double &= (unsplit | self.double_after_split) & ~split_aces
        split = (first == second) & (hands < r.max_split_hands) & (~split_aces | self.resplit_aces)
        surrender = unsplit & self.late_surrender
        legal = legal_if(HIT, hit) | legal_if(DOUBLE, double) | legal_if(SPLIT, split)
        legal |= legal_if(SURRENDER, surrender)
        return ONLY_STAND + legal * ~((points == 21) & self.player_21_wins)

    def _start_hand(self, s: Tensor, first: Tensor, second: Tensor, where: Tensor) -> None:
        s[k.HAND] = two_cards(first, second).where(where, s[k.HAND])
        s[k.CARDS] = ((first << cards.CARD_BITS) | second).where(where, s[k.CARDS])
        s[LEGAL] = self.opening_actions(first, second, s[k.HANDS]).where(where, s[LEGAL])

    def shuffle(self, s: Tensor) -> None:
        cards.shuffle(self.decks, s)
        s[CUT] = s[COUNTER] + self.cut_card

    def deal(self, s: Tensor) -> None:
        r = self.constants
        s[k.LOW_AT_DEAL], s[k.HIGH_AT_DEAL] = s[LOW], s[HIGH]
        s[k.SPLIT_CARD] = s[k.WAITING] = s[k.SCORES] = s[k.PAYOFF] = 0
        s[k.HANDS] = 1
        first, s[k.UPCARD], second, s[k.HOLE] = (self._draw(s) for _ in range(4))
        s[k.DEALER] = two_cards(s[k.UPCARD], s[k.HOLE])
        self._start_hand(s, first, second, first > 0)
        decided = (total(s[k.HAND]) == 21) & bool(r.casino_naturals)
        decided |= (total(s[k.DEALER]) == 21) & bool(r.peeks)
        s[LEGAL].masked_fill_(decided, ONLY_STAND)

    def deal_hand(self, s: Tensor, hand: Sequence[int | str], upcard: int | str) -> None:
        """Start a game with these cards, which leave a newly shuffled shoe. The hole is random.

        A player with three cards or more has hit, so a dealer who peeks has no natural then.
        """
        held, shown = [cards.card_value(card) for card in hand], cards.card_value(upcard)
        points = total(cards.hand_of(held))
        if len(held) < 2 or points > 21:
            raise VecgameError(f"{hand} is not a live hand of two or more cards")
        given = [*held, shown]
        for card in given:  # a live hand and an upcard never have too many tens
            if self.decks and given.count(card) > 4 * self.decks:
                raise VecgameError(
                    f"{hand} against {upcard} needs {given.count(card)} cards of one rank, "
                    f"but the shoe has {4 * self.decks}"
                )

        s[k.LOW_AT_DEAL], s[k.HIGH_AT_DEAL] = s[LOW], s[HIGH]
        s[k.SPLIT_CARD] = s[k.WAITING] = s[k.SCORES] = s[k.PAYOFF] = 0
        s[k.HANDS], s[k.UPCARD] = 1, shown
        s[COUNTER] += len(given)  # they bring the cut card nearer, as any others do
        for card in given if self.decks else ():
            from_low, from_high = cards.lanes_of(card)
            s[LOW] -= from_low
            s[HIGH] -= from_high
            s[LEFT] -= 1

        r, has_hit = self.constants, len(held) > 2
        start, stop = torch.zeros_like(s[LEFT]), s[LEFT]
        if has_hit and r.peeks and shown == 1:
            start = cards.cumulative_count(s[LOW], cards.TENS_LANE)
        if has_hit and r.peeks and shown == 10:
            stop = cards.cumulative_count(s[HIGH], cards.NON_ACES_LANE)
        s[k.HOLE] = cards.take(self.decks, s, start + below(s[COUNTER], stop - start))
        s[k.DEALER] = two_cards(s[k.UPCARD], s[k.HOLE])

        first, second, *hits = (torch.full_like(s[LEFT], card) for card in held)
        self._start_hand(s, first, second, first > 0)
        for hit in hits:
            s[k.HAND], s[k.CARDS] = add(s[k.HAND], hit), k.with_card(s[k.CARDS], hit)
            s[LEGAL] = STAND_OR_HIT
        if points == 21 and (self.player_21_wins or (r.casino_naturals and not has_hit)):
            s[LEGAL] = ONLY_STAND
        s[LEGAL].masked_fill_((total(s[k.DEALER]) == 21) & bool(r.peeks), ONLY_STAND)

    def step(self, s: Tensor, action: Tensor) -> None:
        splits, draws = action == SPLIT, (action == HIT) | (action == DOUBLE)
        s[k.SPLIT_CARD] = k.newest_card(s[k.CARDS]).where(splits, s[k.SPLIT_CARD])
        s[k.HANDS] += splits
        s[k.WAITING] += 2 * splits

        card = self._draw(s, draws)
        s[k.HAND] = add(s[k.HAND], card)
        s[k.CARDS] = k.with_card(s[k.CARDS], card).where(draws, s[k.CARDS])
        points = total(s[k.HAND])
        goes_on = (action == HIT) & (points <= 21)
        has_won = (points == 21) & self.player_21_wins
        s[LEGAL] = goes_on * (ONLY_STAND | legal_if(HIT, ~has_won))

        natural = (points == 21) & k.has_two_cards(s[k.CARDS]) & (s[k.HANDS] == 1)
        score = points.masked_fill(points > 21, k.BUST).masked_fill(natural, k.NATURAL)
        score = score.masked_fill(action == SURRENDER, k.SURRENDERED)
        scores = k.with_score(s[k.SCORES], score, action == DOUBLE)
        s[k.SCORES] = s[k.SCORES].where(goes_on | splits, scores)

        if self.max_split_hands > 1:
            starts = ~goes_on & (s[k.WAITING] > 0)
            s[k.WAITING] -= starts.long()
            self._start_hand(s, s[k.SPLIT_CARD], self._draw(s, starts), starts)

    def settle(self, s: Tensor) -> None:
        r = self.constants
        most = self.max_split_hands
        scores = torch.stack([s[k.SCORES] >> (k.SCORE_BITS * hand) for hand in range(most)])
        played = torch.arange(most, device=s.device)[:, None] < s[k.HANDS]
        score = k.newest_score(scores)
        natural = score == k.NATURAL
        sure_win = (score >= 21) & self.player_21_wins
        needed = (score > k.SURRENDERED) & ~sure_win & ~(natural & bool(r.natural_beats_21))
        needed = needed.any(0)
        for _ in range(_MOST_DEALER_DRAWS):
            hits = needed & self._dealer_draws(s[k.DEALER])
            s[k.DEALER] = add(s[k.DEALER], self._draw(s, hits))

        dealer = total(s[k.DEALER])
        dealer = dealer.masked_fill(dealer > 21, 0)
        dealer_natural = total(two_cards(s[k.UPCARD], s[k.HOLE])) == 21
        pay = r.bet * (score - dealer).sign()
        pay.masked_fill_(score == k.SURRENDERED, -r.bet // 2)
        pay.masked_fill_((score == k.BUST) | (dealer_natural & bool(r.casino_naturals)), -r.bet)
        pay.masked_fill_(sure_win, r.bet)
        pushes = (dealer_natural if r.natural_beats_21 else dealer == 21) & ~sure_win
        pay = (r.natural_pays * ~pushes).where(natural, pay)
        s[k.PAYOFF] = (pay * played * (1 + ((scores & k.DOUBLED) != 0))).sum(0)

    def payoffs(self, s: Tensor) -> Tensor:
        return s[k.PAYOFF, :, None]

    def observe(self, s: Tensor) -> Tensor:
        hand = s[k.HAND]
        shown = two_cards(s[k.UPCARD], s[k.HOLE] * self.constants.shows_total)
        fields = total(hand), softness(hand), k.is_pair(s[k.CARDS]), total(shown), softness(shown)
        return torch.stack(fields, 1)

    def redraw(self, s: Tensor) -> None:
        if self.dealer_shows == "total":
            s[cards.NEXT] = fraction(s[COUNTER])
            return
        peeks = bool(self.constants.peeks)
        hidden = ~((total(s[k.DEALER]) == 21) & peeks)
        if self.decks:
            s[LOW : HIGH + 1] += torch.stack(cards.lanes_of(s[k.HOLE])) * hidden
            s[LEFT] += hidden
        no_ten, no_ace = (s[k.UPCARD] == 1) & peeks, (s[k.UPCARD] == 10) & peeks
        start = cards.cumulative_count(s[LOW], cards.TENS_LANE) * no_ten
        stop = cards.cumulative_count(s[HIGH], cards.NON_ACES_LANE).where(no_ace, s[LEFT])
        hole = cards.take(self.decks, s, start + below(s[COUNTER], stop - start), hidden.long())
        s[k.HOLE] = hole.where(hidden, s[k.HOLE])
        s[k.DEALER] = two_cards(s[k.UPCARD], s[k.HOLE])

    @property
    def table_size(self) -> int:
        return 1 << (k.ACTIONS_SHIFT + len(self.actions[HIT:]))

    def observations(self) -> tuple[Tensor, Tensor]:
        values = range(1, 11)
        counts = range(1, self.max_split_hands + 1)
        first, second, hands = torch.tensor(list(itertools.product(values, values, counts))).T
        hand, pair = two_cards(first, second), (first == second).long()
        opening = torch.stack([hand, pair, self.opening_actions(first, second, hands)], 1)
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
        hand, dealer = points + 10 * soft, shown + 11 * shown_soft - 2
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
        first, second = torch.tensor([[cards.card_value(card)] for card in hand[:2]])
        opening = self.opening_actions(first, second, torch.ones_like(first))
        legal = opening if len(hand) == 2 else torch.tensor([STAND_OR_HIT])
        pair = len(hand) == 2 and bool(first == second)
        observation = [total(held), softness(held), pair, total(shown), softness(shown)]
        return torch.tensor([observation], dtype=torch.int16), legal_mask(self, legal)
