"""Blackjack for one table, in plain control flow. `rules` is its twin on tensors."""

from typing import NamedTuple

from vecgame.chance import Integers, below, fraction
from vecgame.core import COUNTER, CUT, LEGAL, Row, jitable
from vecgame.games import cards
from vecgame.games.cards import AFTER_SHOE, HIGH, LEFT, LOW, add, softness, total, two_cards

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
    dealer_hits: int  # a bit for each hand that the dealer draws to
    contested: int  # a bit for each score whose pay depends on the dealer's total
    may_run_out: int


@jitable
def is_pair(held: Integers) -> Integers:
    """1 if CARDS holds two equal cards and no more."""
    return (held == (held & 15) * 17) * 1


@jitable
def discards(r: Constants, low: Integers, high: Integers) -> tuple[Integers, Integers, Integers]:
    """The shoe made of all cards that the shoe `low`, `high` lacks."""
    full_low, full_high, size = cards.full_shoe(r.decks)
    left = size - cards.running_count(high, 4)
    return full_low - low + cards.EMPTY, full_high - high + cards.EMPTY, left


@jitable
def draw(r: Constants, s: Row) -> int:
    """The next card. A shoe that runs out mid-round is replaced by its discards."""
    if r.may_run_out and s[LEFT] == 0:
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
    cards.shuffle(r.decks, s)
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
def pay(r: Constants, entry: int, dealer: int, dealer_natural: bool) -> int:
    """What a hand of SCORES wins against the dealer's total. The usual case takes no branch."""
    score, bet = entry & 31, r.bet << (entry & DOUBLED != 0)
    if score == NATURAL:
        pushes = dealer_natural if r.natural_beats_21 else dealer == 21
        return 0 if pushes and not r.player_21_wins else r.natural_pays
    if r.player_21_wins and score == 21:
        return bet
    if r.casino_naturals and dealer_natural:
        return -bet
    if score == SURRENDERED:
        return -(bet >> 1)
    return bet * ((score > dealer) * 1 - (score < dealer) * 1)


@jitable
def settle(r: Constants, s: Row) -> None:
    contested, scores = r.contested >> (s[SCORES] & 31), s[SCORES] >> 6
    while scores:
        contested, scores = contested | r.contested >> (scores & 31), scores >> 6
    while contested & r.dealer_hits >> s[DEALER] & 1:
        s[DEALER] = add(s[DEALER], draw(r, s))
    dealer = total(s[DEALER]) if total(s[DEALER]) <= 21 else BUST + 1  # a player's bust came first
    dealer_natural = total(two_cards(s[UPCARD], s[HOLE])) == 21
    s[PAYOFF], hands = pay(r, s[SCORES], dealer, dealer_natural), s[HANDS]
    while hands > 1:
        hands -= 1
        s[PAYOFF] += pay(r, s[SCORES] >> 6 * hands, dealer, dealer_natural)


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
        s[cards.NEXT] = fraction(s[COUNTER])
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
