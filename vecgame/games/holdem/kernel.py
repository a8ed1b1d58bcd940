"""Hold'em for one table, for Numba to compile. `rules` is the same game on tensors.

The deal draws the whole board and works out all that depends on the cards alone, so a hand that is
played many times pays for that once. Stacks are equal, so every seat still in the hand must match
one STAKE, and there are no side pots. Words that differ by seat give each seat a byte or a bit.
"""

from itertools import accumulate
from typing import NamedTuple, TypeAlias

from vecgame.arithmetic import Integers
from vecgame.chance import small_below
from vecgame.core import COUNTER, LEGAL, OWN, SEAT, Row, do_nothing, jitable
from vecgame.games import pots
from vecgame.games.holdem import hands
from vecgame.games.holdem.hands import TEXTURE_BITS, as_set, count, rank_of, suit_of
from vecgame.games.packing import BYTE_BITS, all_below, byte, has, has_several, in_byte, legal_if

ACTIONS = "fold", "call", "min_raise", "half_pot", "pot", "all_in"
FOLD, CALL, MIN_RAISE, HALF_POT, FULL_POT, ALL_IN = range(6)
PREFLOP, FLOP, TURN, RIVER = range(4)
SMALL_BLIND, BIG_BLIND = 5, 10
SEATS = 6
DECK, BOARD_CARDS = 52, 5

HIGH_CARD, LOW_CARD, BOARD = range(OWN, OWN + 3)  # a card a byte
HANDS = OWN + 3  # a word a street: a seat's points or made hand and draw, then the board's texture
BEATEN_BY = HANDS + 4  # for each seat, the seats that would beat it at a showdown
PAID = BEATEN_BY + 1  # two words: what each seat has put in, in lanes of PAID_BITS
(
    POT,
    STAKE,  # the most that any seat has put in, over all streets
    RAISE,  # the smallest raise allowed
    RAISES,  # bets and raises on this street
    RAISER,  # the set of the last seat to bet or raise, on any street
    STREET,
    LIVE,  # the set of the seats that have not folded
    WAITING,  # the set of the seats that have yet to act on the current stake
    EARLY_MOVES,  # with `shows_betting`: the latest moves before and on the flop, the newest lowest
    LATE_MOVES,  # the same for the turn and the river
    WORDS,
) = range(PAID + 2, PAID + 13)

MOVE_BITS, MOST_MOVES = 3, 10  # a move is its action plus 1, and a street keeps so many
STREET_BITS = MOVE_BITS * MOST_MOVES

PAID_BITS, SEATS_A_WORD = 16, 4
_LAST_LANE = SEATS_A_WORD - 1  # masked with this, a seat gives its lane in a word of PAID
MADE_BITS = 4  # a seat's byte of HANDS has its made hand in these low bits, and its draw above

_EACH_BYTE = 0x0101_0101_0101  # a number times this is that number in each byte
_CARD_BITS = 6
_OVERFLOW = 1 << _CARD_BITS  # the bit of a byte that no card reaches

# The column where each part of an observation starts. `HoldemRules.fields` names them all.
_BETTING, _STARTING_HAND, _MADE_HAND, _OWN_SUITS, _BOARD_RANKS, _BOARD_SUITS, _CHIPS, _BY_SEAT = (
    accumulate((0, 8, 5, 5, 2, BOARD_CARDS, BOARD_CARDS, 3))
)

Five: TypeAlias = tuple[int, int, int, int, int]

shuffle = settle = do_nothing


class Constants(NamedTuple):
    """The rules as integers."""

    players: int
    stack: int
    moves_shown: int  # of each street


@jitable
def board_cards(street: Integers) -> Integers:
    """How many cards of the board lie face up."""
    return (street + 2) * (street > PREFLOP)


@jitable
def blinds(players: int) -> tuple[int, int]:
    """The seats of the small and the big blind. The last seat is always the button."""
    return (1, 0) if players == 2 else (0, 1)


@jitable
def position(players: int, seat: Integers) -> Integers:
    """0 for the button, 1 to 3 for the seats before it, 4 for the big blind and 5 for the small."""
    is_blind = seat < min(players - 1, 2)  # heads-up, the small blind counts as the button
    return players - 1 - seat + is_blind * (SEATS - max(players, 3))


@jitable
def price(owed: Integers, pot: Integers) -> Integers:
    """The bet to call: 0 for none, then up to a third, two thirds, 1.2 times the pot, or more."""
    rest = pot - owed
    return (owed > 0) * 1 + (3 * owed > rest) + (3 * owed > 2 * rest) + (5 * owed > 6 * rest)


@jitable
def level(stake: Integers) -> Integers:
    """0 for a stake of one big blind, then up to 5, 15, 40, or more."""
    blind = BIG_BLIND
    return (stake > blind) * 1 + (stake > 5 * blind) + (stake > 15 * blind) + (stake > 40 * blind)


@jitable
def legal(room: Integers, owed: Integers, pot: Integers, least: Integers) -> Integers:
    """The LEGAL word, with `room` chips left after a call. Only all in may use them up."""
    pot = pot + owed
    half_pot = pot >> 1
    raises = legal_if(MIN_RAISE, least < room) + legal_if(HALF_POT, half_pot < room)
    raises = raises + legal_if(FULL_POT, pot < room) + legal_if(ALL_IN, room > 0)
    return raises + legal_if(FOLD, owed > 0) + legal_if(CALL, True)


@jitable
def paid(s: Row, seat: int) -> int:
    """The chips that `seat` has put in."""
    word = (s[PAID] * (seat < SEATS_A_WORD)) | (s[PAID + 1] * (seat >= SEATS_A_WORD))
    chips: int = (word >> (PAID_BITS * (seat & _LAST_LANE))) & all_below(PAID_BITS)
    return chips


@jitable
def _pay(s: Row, seat: int, chips: int) -> None:
    in_lane = chips << (PAID_BITS * (seat & _LAST_LANE))
    s[PAID] += in_lane * (seat < SEATS_A_WORD)
    s[PAID + 1] += in_lane * (seat >= SEATS_A_WORD)
    s[POT] += chips


@jitable
def _make_room(cards: int, card: int) -> int:
    """Add 1 to every card that is at least `card`. Only those bytes overflow in the sum below."""
    topped_up = cards + (_OVERFLOW - card) * _EACH_BYTE
    return cards + ((topped_up >> _CARD_BITS) & _EACH_BYTE)


@jitable
def _first_cards(cards: int, number: int) -> int:
    return cards & all_below(BYTE_BITS * number)


@jitable
def _draw_cards(r: Constants, s: Row) -> tuple[int, int, int]:
    """Draw the hole cards and the board uniformly, without replacement.

    The deck starts short by the cards to deal. Each is put in at a random place, which moves the
    later places on, and the place where it ends up names the card.
    """
    first = second = board = 0
    places = DECK - 2 * r.players - BOARD_CARDS
    for seat in range(r.players):
        one, two = small_below(s[COUNTER], places + 1), small_below(s[COUNTER] + 1, places + 2)
        first = _first_cards(_make_room(first, one), seat) | in_byte(one, seat)
        first, second = _make_room(first, two), _make_room(second, one)
        second = _first_cards(_make_room(second, two), seat) | in_byte(two, seat)
        s[COUNTER] += 2
        places += 2
    for index in range(BOARD_CARDS):
        card = small_below(s[COUNTER], DECK - BOARD_CARDS + 1 + index)
        first, second = _make_room(first, card), _make_room(second, card)
        board = _first_cards(_make_room(board, card), index) | in_byte(card, index)
        s[COUNTER] += 1
    return first, second, board


@jitable
def _hole(s: Row, seat: int) -> int:
    cards: int = as_set(byte(s[HIGH_CARD], seat)) | as_set(byte(s[LOW_CARD], seat))
    return cards


@jitable
def _hands_word(r: Constants, s: Row, board: int, more_to_come: bool) -> int:
    """The word of HANDS for the street that shows the set of cards `board`."""
    word = in_byte(hands.texture(board), SEATS)
    for seat in range(r.players):
        hole = _hole(s, seat)
        hand = hands.made(hole, board) | ((hands.draw(hole, board) * more_to_come) << MADE_BITS)
        word |= in_byte(hand, seat)
    return word


@jitable
def _set_cards(r: Constants, s: Row, first: int, second: int, board: int) -> None:
    """Set every word that depends on the cards."""
    s[HIGH_CARD] = s[LOW_CARD] = s[HANDS + PREFLOP] = s[BEATEN_BY] = 0
    for seat in range(r.players):
        one, two = byte(first, seat), byte(second, seat)
        high, low = max(one, two), min(one, two)
        s[HIGH_CARD] |= in_byte(high, seat)
        s[LOW_CARD] |= in_byte(low, seat)
        s[HANDS + PREFLOP] |= in_byte(hands.points(high, low), seat)
    s[BOARD] = board
    shown = as_set(byte(board, 0)) | as_set(byte(board, 1))
    for street in range(FLOP, RIVER + 1):  # each street's word moves up to its place
        shown |= as_set(byte(board, street + 1))
        s[HANDS + FLOP], s[HANDS + TURN] = s[HANDS + TURN], s[HANDS + RIVER]
        s[HANDS + RIVER] = _hands_word(r, s, shown, street < RIVER)

    earlier = (0, 0, 0, 0, 0)  # the strengths of the seats before, nearest first
    for seat in range(r.players):
        mine = hands.strength(_hole(s, seat) | shown)
        for back in range(SEATS - 1):
            other = seat - 1 - back
            if other >= 0:
                s[BEATEN_BY] |= (earlier[back] > mine) << (BYTE_BITS * seat + other)
                s[BEATEN_BY] |= (mine > earlier[back]) << (BYTE_BITS * other + seat)
        earlier = mine, earlier[0], earlier[1], earlier[2], earlier[3]


@jitable
def first_seat(seats: int) -> int:
    """The lowest of `seats`, found by counting the empty places below it."""
    return count(~seats & (seats - 1))


@jitable
def _pass_turn(r: Constants, s: Row, start: int) -> None:
    """Give the turn to the first waiting seat from `start` on, round the table."""
    later = (s[WAITING] >> start) << start  # the seats before `start` drop out
    s[SEAT] = first_seat(later if later else s[WAITING])
    s[LEGAL] = legal(r.stack - s[STAKE], s[STAKE] - paid(s, s[SEAT]), s[POT], s[RAISE])


@jitable
def deal(r: Constants, s: Row) -> None:
    first, second, board = _draw_cards(r, s)
    _set_cards(r, s, first, second, board)
    small, big = blinds(r.players)
    _pay(s, small, SMALL_BLIND)
    _pay(s, big, BIG_BLIND)
    s[STAKE] = s[RAISE] = BIG_BLIND
    s[LIVE] = s[WAITING] = all_below(r.players)
    _pass_turn(r, s, big + 1)


@jitable
def with_move(moves: Integers, action: Integers) -> Integers:
    """One street's moves, with one more. A full street forgets its oldest."""
    return ((moves << MOVE_BITS) | (action + 1)) & all_below(STREET_BITS)


@jitable
def _moves_on(s: Row, street: int) -> int:
    word = s[EARLY_MOVES] if street < TURN else s[LATE_MOVES]
    moves: int = (word >> (STREET_BITS * (street & 1))) & all_below(STREET_BITS)
    return moves


@jitable
def _record_move(s: Row, action: int) -> None:
    before = _moves_on(s, s[STREET])
    change = (with_move(before, action) - before) * (1 << (STREET_BITS * (s[STREET] & 1)))
    s[EARLY_MOVES] += change * (s[STREET] < TURN)
    s[LATE_MOVES] += change * (s[STREET] >= TURN)


@jitable
def step(r: Constants, s: Row, action: int) -> None:
    if r.moves_shown:
        _record_move(s, action)
    seat = s[SEAT]
    actor, before = 1 << seat, paid(s, seat)  # the set of this seat alone, and its chips so far
    if action > CALL:
        pot = s[POT] + s[STAKE] - before
        if action == ALL_IN:
            s[RAISE] = r.stack - s[STAKE]
        elif action != MIN_RAISE:
            s[RAISE] = (pot >> 1) if action == HALF_POT else pot
        s[STAKE] += s[RAISE]
        s[RAISES] += 1
        s[RAISER], s[WAITING] = actor, s[LIVE]
    if action == FOLD:
        s[LIVE] ^= actor
    else:
        _pay(s, seat, s[STAKE] - before)
    s[WAITING] ^= actor

    last_street = s[STREET] == RIVER or s[STAKE] == r.stack
    if not has_several(s[LIVE]) or (s[WAITING] == 0 and last_street):
        s[LEGAL] = 0
    elif s[WAITING]:
        _pass_turn(r, s, seat + 1)
    else:
        s[STREET] += 1
        s[WAITING], s[RAISE], s[RAISES] = s[LIVE], BIG_BLIND, 0
        _pass_turn(r, s, 0)


@jitable
def _is_unbeaten(s: Row, seat: int) -> bool:
    """Whether no seat that is still in the hand has better cards than `seat`."""
    better: int = byte(s[BEATEN_BY], seat) & s[LIVE]
    return better == 0


@jitable
def payoff(r: Constants, s: Row, seat: int) -> int:
    if not (has(s[LIVE], seat) and _is_unbeaten(s, seat)):
        return -paid(s, seat)
    winners = 0
    for other in range(SEATS):
        winners |= _is_unbeaten(s, other) << other
    winners &= s[LIVE]
    share = pots.share(s[POT], count(winners))
    if (winners & all_below(seat)) == 0:  # the first winner also gets the odd chips
        share = s[POT] - share * (count(winners) - 1)
    return share - paid(s, seat)


@jitable
def betting(r: Constants, s: Row) -> tuple[int, int, int, int, int, int, int, int]:
    """The observation from `street` to `stake`."""
    seat = s[SEAT]
    others = ~(1 << seat)
    raiser = (s[RAISER] != 0) * 1 + ((s[RAISER] & others) != 0)  # nobody, this seat or another
    return (
        s[STREET],
        position(r.players, seat),
        count(s[LIVE] & others),
        count(s[LIVE] >> (seat + 1)),  # the opponents in later seats
        min(s[RAISES], 3),
        raiser,
        price(s[STAKE] - paid(s, seat), s[POT]),
        level(s[STAKE]),
    )


@jitable
def starting_hand(s: Row) -> Five:
    """The observation from `points` to `suited`."""
    high, low = byte(s[HIGH_CARD], s[SEAT]), byte(s[LOW_CARD], s[SEAT])
    gap, suited = min(rank_of(high) - rank_of(low), 4), (suit_of(high) == suit_of(low)) * 1
    return byte(s[HANDS + PREFLOP], s[SEAT]), rank_of(high), rank_of(low), gap, suited


@jitable
def made_hand(s: Row) -> Five:
    """The observation from `made` to `board_paired`."""
    word = (s[HANDS + FLOP] * (s[STREET] == FLOP)) | (s[HANDS + TURN] * (s[STREET] == TURN))
    word |= s[HANDS + RIVER] * (s[STREET] == RIVER)
    mine, board = byte(word, s[SEAT]), byte(word, SEATS)
    made, draw = mine & all_below(MADE_BITS), mine >> MADE_BITS
    suited, rest = board & all_below(TEXTURE_BITS), board >> TEXTURE_BITS
    return made, draw, suited, rest & all_below(TEXTURE_BITS), rest >> TEXTURE_BITS


@jitable
def _write(out: Row, start: int, values: tuple[int, ...]) -> None:
    for offset in range(len(values)):
        out[start + offset] = values[offset]


@jitable
def observe(r: Constants, s: Row, out: Row) -> None:
    seat = s[SEAT]
    _write(out, _BETTING, betting(r, s))
    _write(out, _STARTING_HAND, starting_hand(s))
    _write(out, _MADE_HAND, made_hand(s))
    out[_OWN_SUITS] = suit_of(byte(s[HIGH_CARD], seat))
    out[_OWN_SUITS + 1] = suit_of(byte(s[LOW_CARD], seat))
    for index in range(BOARD_CARDS):
        card, shown = byte(s[BOARD], index), index < board_cards(s[STREET])
        out[_BOARD_RANKS + index] = (rank_of(card) + 1) * shown
        out[_BOARD_SUITS + index] = (suit_of(card) + 1) * shown
    out[_CHIPS], out[_CHIPS + 1], out[_CHIPS + 2] = s[POT], s[STAKE] - paid(s, seat), s[RAISE]
    for place in range(r.players):
        other = seat + place - r.players * (seat + place >= r.players)  # round the table
        out[_BY_SEAT + place] = paid(s, other)
        out[_BY_SEAT + r.players + place] = has(s[LIVE], other)
    for street in range(RIVER + 1 if r.moves_shown else 0):
        moves, start = _moves_on(s, street), _BY_SEAT + 2 * r.players + street * r.moves_shown
        for age in range(r.moves_shown):
            out[start + age] = (moves >> (MOVE_BITS * age)) & all_below(MOVE_BITS)


@jitable
def _exchange(cards: int, one: int, other: int) -> int:
    """Swap two cards wherever they occur in a word."""
    almost_full = (_OVERFLOW - 1) * _EACH_BYTE  # added to this, any byte but 0 overflows
    not_one = (cards ^ (one * _EACH_BYTE)) + almost_full
    not_other = (cards ^ (other * _EACH_BYTE)) + almost_full
    is_either = (~(not_one & not_other) >> _CARD_BITS) & _EACH_BYTE
    return cards ^ (is_either * (one ^ other))


@jitable
def redraw(r: Constants, s: Row) -> None:
    """Deal afresh, then exchange each card that the seat has seen back into its place."""
    first, second, board = _draw_cards(r, s)
    for place in range(2 + board_cards(s[STREET])):
        if place == 0:
            dealt, seen = byte(first, s[SEAT]), byte(s[HIGH_CARD], s[SEAT])
        elif place == 1:
            dealt, seen = byte(second, s[SEAT]), byte(s[LOW_CARD], s[SEAT])
        else:
            dealt, seen = byte(board, place - 2), byte(s[BOARD], place - 2)
        first, second = _exchange(first, dealt, seen), _exchange(second, dealt, seen)
        board = _exchange(board, dealt, seen)
    _set_cards(r, s, first, second, _first_cards(board, BOARD_CARDS))
