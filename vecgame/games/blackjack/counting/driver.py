"""The loop that plays whole shoes for a counter, on CPU threads and CUDA.

It calls the plain game's kernel and plays at a bet of 1, since bets never change the cards.
"""

from typing import Any

from vecgame.chance import STRIDE
from vecgame.core import COUNTER, CUT, LEGAL, Row, jitable
from vecgame.engines.drivers import Body, shoe_opener
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.counting.players import INSURANCE_KEY, Choose
from vecgame.games.blackjack.counting.ramps import REWARDS, ROUNDS, SQUARES
from vecgame.games.blackjack.counting.tally import count_bin
from vecgame.games.blackjack.kernel import HANDS, HOLE, SCORES, Constants
from vecgame.games.blackjack.shoe.kernel import INSURE, INSURE_OR_DECLINE, insurance_pay, unseen
from vecgame.games.cards import CARD_BITS, HIGH, LEFT, LOW


@jitable
def _deal_to_others(r: Constants, s: Row, others: int) -> int:
    """Deal two cards to each other player, and return them packed like the word CARDS."""
    dealt = 0
    for _ in range(2 * others):
        dealt = k.with_card(dealt, k.draw(r, s))
    return dealt


@jitable
def _play_others(r: Constants, s: Row, dealt: int, basic: Row) -> None:
    """Play the other players' hands by the lookup `basic`, and then the dealer's if needed."""
    scores, hands, contested = s[SCORES], s[HANDS], 0
    while dealt:
        s[SCORES], s[HANDS] = 0, 1
        k.start_hand(r, s, k.newest_card(dealt >> CARD_BITS), k.newest_card(dealt))
        k.check_naturals(r, s)
        while s[LEGAL]:
            k.step(r, s, basic[k.index(r, s)])
        contested |= k.is_contested(r, s[SCORES])
        dealt >>= 2 * CARD_BITS
    k.play_dealer(r, s, contested)
    s[SCORES], s[HANDS] = scores, hands


def count_shoes(kernel: Any, choose: Choose) -> Body:
    """Adds each round to `sums[lane, bin of its count]`. The lanes take the shoes in turn.

    A lane is also a trip with the `bets` of each bin, which ends after `most_rounds`. Its deepest
    loss goes into `losses`.
    """
    open_shoe = shoe_opener(kernel)

    @jitable
    def decide(s: Row, player: Any, key: int, legal: int) -> int:
        low, high, left = unseen(s, s[HOLE])
        return choose(player, key, legal, low, high, left)

    @jitable
    def play_round(r: Constants, s: Row, player: Any, others: int, basic: Row) -> int:
        k.deal_cards(r, s)
        dealt, payoff = _deal_to_others(r, s, others), 0
        if s[k.UPCARD] == 1:
            insures = decide(s, player, INSURANCE_KEY, INSURE_OR_DECLINE) == INSURE
            payoff = insures * insurance_pay(r, s)
        k.check_naturals(r, s)
        while s[LEGAL]:
            k.step(r, s, decide(s, player, k.index(r, s), s[LEGAL]))
        if dealt:
            _play_others(r, s, dealt, basic)
        k.settle(r, s)
        return payoff + k.payoff(r, s, 0)

    def body(worker: int, i: int, stop: int, stride: int, s: Row, r: Any, arguments: Any) -> None:
        player, tally, others, basic, first_counter, shoes, sums, trip = arguments
        bets, most_rounds, losses = trip
        while i < stop:
            shoe, rounds, won, lowest = i, 0, 0, 0
            while shoe < shoes and rounds < most_rounds:
                open_shoe(r, s, first_counter + shoe * STRIDE)
                while s[COUNTER] < s[CUT] and rounds < most_rounds:
                    place = count_bin(tally, s[LOW], s[HIGH], s[LEFT])
                    payoff = play_round(r, s, player, others, basic)
                    sums[i, place, ROUNDS] += 1
                    sums[i, place, REWARDS] += payoff
                    sums[i, place, SQUARES] += payoff * payoff
                    rounds, won = rounds + 1, won + bets[place] * payoff
                    lowest = min(lowest, won)
                shoe += len(sums)
            losses[i] = -lowest
            i += stride

    return body
