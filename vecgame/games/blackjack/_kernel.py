"""Blackjack for one table, in plain control flow. `_game` is its twin on tensors."""

from typing import NamedTuple

from vecgame.chance import Integers, below
from vecgame.core import COUNTER, CUT, LEGAL, Row, jitable
from vecgame.games import _cards as cards
from vecgame.games._cards import AFTER_SHOE, HIGH, LEFT, LOW, add, softness, total, two_cards

STAND, HIT, DOUBLE, SPLIT, SURRENDER = range(5)

(
    LOW_AT_DEAL,  # the shoe before this round; what it lacks are the discards
    HIGH_AT_DEAL,
    UPCARD,
    HOLE,
    DEALER,  # the dealer's hand, hole card included
    HAND,  # the hand in play
    CARDS,  # its latest 15 cards, four bits each, the newest lowest
    SPLIT_CARD,  # the value that was split, or 0
    HANDS,  # hands in this round
    WAITING,  # split hands that still have one card
    SCORES,  # finished hands, six bits each: a score, plus DOUBLED
    PAYOFF,
    WORDS,
) = range(AFTER_SHOE, AFTER_SHOE + 13)

SEATS = 1
CARDS_MASK = (1 << 56) - 1

# A hand's score is its total, or one of these.
BUST, SURRENDERED, NATURAL = 0, 1, 22
DOUBLED = 32


class Constants(NamedTuple):
    """The rules as integers. Payoffs are in units of 1/`bet`."""

    decks: int
    cut_card: int
    hit_soft17: int
    double_from: int
    double_to: int
    double_after_split: int
    max_split_hands: int
    resplit_aces: int
    hit_split_aces: int
    late_surrender: int
    player_21_wins: int
    shows_total: int
    peeks: int  # a dealer's two-card 21 ends the round before the player decides
    casino_naturals: int  # a player's natural stands, and a dealer's beats any other 21
    natural_beats_21: int
    natural_pays: int
    bet: int


@jitable
def is_pair(held: Integers) -> Integers:
    """1 if CARDS holds two equal cards and no more."""
    return (held == (held & 15) * 17) * 1


@jitable
def dealer_hits(r: Constants, hand: Integers) -> Integers:
    """1 if the dealer draws to `hand`."""
    return (total(hand) < softness(hand) * r.hit_soft17 + 17) * 1


@jitable
def discards(r: Constants, low: Integers, high: Integers) -> tuple[Integers, Integers, Integers]:
    """The shoe made of all cards that the shoe `low`, `high` lacks."""
    full_low, full_high, size = cards.full_shoe(r.decks)
    left = size - cards.running_count(high, 4)
    return full_low - low + cards.EMPTY, full_high - high + cards.EMPTY, left


@jitable
def draw(r: Constants, s: Row) -> int:
    """The next card. A shoe that runs out mid-round is replaced by its discards."""
    if s[LEFT] == 0:
        s[LOW], s[HIGH], s[LEFT] = discards(r, s[LOW_AT_DEAL], s[HIGH_AT_DEAL])
    return cards.draw_one(r.decks, s)


@jitable
def _start_hand(r: Constants, s: Row, first: int, second: int) -> None:
    s[HAND] = two_cards(first, second)
    s[CARDS] = first << 4 | second
    points = total(s[HAND])
    may_double = (points >= r.double_from) & (points <= r.double_to)
    may_split = (first == second) & (s[HANDS] < r.max_split_hands)
    if s[HANDS] == 1:
        legal = 1 << HIT | may_double << DOUBLE | may_split << SPLIT | r.late_surrender << SURRENDER
    elif first == 1:
        legal = r.hit_split_aces << HIT | (may_split & r.resplit_aces) << SPLIT
    else:
        legal = 1 << HIT | (may_double & r.double_after_split) << DOUBLE | may_split << SPLIT
    s[LEGAL] = 1 << STAND | (0 if r.player_21_wins and points == 21 else legal)


@jitable
def shuffle(r: Constants, s: Row) -> None:
    s[LOW], s[HIGH], s[LEFT] = cards.full_shoe(r.decks)
    s[CUT] = s[COUNTER] + r.cut_card


@jitable
def deal(r: Constants, s: Row) -> None:
    s[LOW_AT_DEAL], s[HIGH_AT_DEAL] = s[LOW], s[HIGH]
    s[SPLIT_CARD] = s[WAITING] = s[SCORES] = s[PAYOFF] = 0
    s[HANDS] = 1
    first = draw(r, s)
    s[UPCARD] = draw(r, s)
    second = draw(r, s)
    s[HOLE] = draw(r, s)
    s[DEALER] = two_cards(s[UPCARD], s[HOLE])
    _start_hand(r, s, first, second)
    if (r.casino_naturals & (total(s[HAND]) == 21)) | (r.peeks & (total(s[DEALER]) == 21)):
        s[LEGAL] = 1 << STAND


@jitable
def step(r: Constants, s: Row, action: int) -> None:
    if action == SPLIT:
        s[SPLIT_CARD] = s[CARDS] & 15
        s[HANDS] += 1
        s[WAITING] += 2
    else:
        if action == HIT or action == DOUBLE:  # noqa: SIM109
            card = draw(r, s)
            s[HAND] = add(s[HAND], card)
            s[CARDS] = (s[CARDS] & CARDS_MASK) << 4 | card
        points = total(s[HAND])
        if action == HIT and points <= 21:
            s[LEGAL] = 1 << STAND | (0 if r.player_21_wins and points == 21 else 1 << HIT)
            return
        score = BUST if points > 21 else points
        if action == SURRENDER:
            score = SURRENDERED
        elif (points == 21) & (s[CARDS] < 256) & (s[HANDS] == 1):
            score = NATURAL
        s[SCORES] = s[SCORES] << 6 | score | (action == DOUBLE) * DOUBLED
    if s[WAITING]:
        s[WAITING] -= 1
        _start_hand(r, s, s[SPLIT_CARD], draw(r, s))
    else:
        s[LEGAL] = 0


@jitable
def _needs_dealer(r: Constants, score: int) -> bool:
    """Whether the cards that the dealer draws can change what this hand is paid."""
    if score == NATURAL:
        return not (r.natural_beats_21 or r.player_21_wins)
    return score > SURRENDERED and not (r.player_21_wins and score == 21)


@jitable
def _pay(r: Constants, score: int, dealer: int, dealer_natural: bool) -> int:
    """What one undoubled hand wins against the dealer's total, which is 0 for a bust."""
    if score == NATURAL:
        pushes = dealer_natural if r.natural_beats_21 else dealer == 21
        return 0 if pushes and not r.player_21_wins else r.natural_pays
    if r.player_21_wins and score == 21:
        return r.bet
    if score == BUST or (r.casino_naturals and dealer_natural):
        return -r.bet
    if score == SURRENDERED:
        return -(r.bet >> 1)
    return r.bet * ((score > dealer) * 1 - (score < dealer) * 1)


@jitable
def settle(r: Constants, s: Row) -> None:
    dealer_natural = total(two_cards(s[UPCARD], s[HOLE])) == 21
    needed = False
    for hand in range(s[HANDS]):
        needed |= _needs_dealer(r, s[SCORES] >> 6 * hand & 31)
    while needed and dealer_hits(r, s[DEALER]):
        s[DEALER] = add(s[DEALER], draw(r, s))
    dealer = total(s[DEALER]) * (total(s[DEALER]) <= 21)
    s[PAYOFF] = 0
    for hand in range(s[HANDS]):
        entry = s[SCORES] >> 6 * hand
        s[PAYOFF] += _pay(r, entry & 31, dealer, dealer_natural) * (2 if entry & DOUBLED else 1)


@jitable
def payoff(r: Constants, s: Row, seat: int) -> int:
    result: int = s[PAYOFF]
    return result


@jitable
def _shown(r: Constants, s: Row) -> int:
    hand: int = two_cards(s[UPCARD], s[HOLE] * r.shows_total)
    return hand


@jitable
def observe(r: Constants, s: Row, out: Row) -> None:
    out[0], out[1], out[2] = total(s[HAND]), softness(s[HAND]), is_pair(s[CARDS])
    out[3], out[4] = total(_shown(r, s)), softness(_shown(r, s))


@jitable
def index(r: Constants, s: Row) -> int:
    hand: int = total(s[HAND]) + 10 * softness(s[HAND])
    shown = _shown(r, s)
    dealer = total(shown) + 11 * softness(shown) - 2
    key: int = s[LEGAL] >> 1 << 11 | is_pair(s[CARDS]) << 10 | dealer << 5 | hand
    return key


@jitable
def redraw(r: Constants, s: Row) -> None:
    if r.shows_total or (r.peeks and total(s[DEALER]) == 21):
        return
    if r.decks:
        to_low, to_high = cards.lanes_of(s[HOLE])
        s[LOW] += to_low
        s[HIGH] += to_high
        s[LEFT] += 1
    # After a peek there is no ten under an ace and no ace under a ten. They sort first and last.
    start = cards.running_count(s[LOW], 0) if r.peeks and s[UPCARD] == 1 else 0
    stop = cards.running_count(s[HIGH], 3) if r.peeks and s[UPCARD] == 10 else s[LEFT]
    s[HOLE] = cards.take_one(r.decks, s, start + below(s[COUNTER], stop - start))
    s[DEALER] = two_cards(s[UPCARD], s[HOLE])
