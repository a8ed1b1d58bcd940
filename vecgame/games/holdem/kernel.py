"""Hold'em for one table, in plain control flow. `rules` is its twin on tensors.

The deal draws the whole board and works out all that depends on the cards alone, so a hand that is
played many times pays for that once. Stacks are equal, so every seat still in the hand must match
one STAKE, and there are no side pots. Words that differ by seat give each seat a byte or a bit.
"""

from typing import NamedTuple, TypeAlias

from vecgame.chance import Integers, below
from vecgame.core import COUNTER, LEGAL, OWN, SEAT, Row, jitable
from vecgame.games.holdem import hands
from vecgame.games.holdem.hands import count

ACTIONS = "fold", "call", "min_raise", "half_pot", "pot", "all_in"
FOLD, CALL, MIN_RAISE, HALF_POT, FULL_POT, ALL_IN = range(6)
PREFLOP, FLOP, TURN, RIVER = range(4)
SMALL_BLIND, BIG_BLIND = 5, 10
SEATS = 6

HIGH_CARD, LOW_CARD, BOARD = range(OWN, OWN + 3)  # a card a byte
HANDS = OWN + 3  # a word a street: a seat's points or made hand and draw, then the board's texture
BEATEN_BY = HANDS + 4  # for each seat, the seats that would beat it at a showdown
PAID = BEATEN_BY + 1  # two words: what each seat has put in, in 16 bits
(
    POT,
    STAKE,  # the most that any seat has put in, over all streets
    RAISE,  # the smallest raise allowed
    RAISES,  # bets and raises on this street
    RAISER,  # the bit of the last seat to bet or raise, on any street
    STREET,
    LIVE,  # a bit for each seat that has not folded
    WAITING,  # a bit for each seat that has yet to act on the current stake
    WORDS,
) = range(PAID + 2, PAID + 11)

_BYTES = 0x0101_0101_0101

Five: TypeAlias = tuple[int, int, int, int, int]


class Constants(NamedTuple):
    """The rules as integers."""

    players: int
    stack: int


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
    return players - 1 - seat + (seat < min(players - 1, 2)) * (6 - max(players, 3))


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
    sizes = (least < room) * 4 + (pot >> 1 < room) * 8 + (pot < room) * 16 + (room > 0) * 32
    return sizes + (owed > 0) * 1 + 2


@jitable
def byte(word: int, index: int) -> int:
    return word >> 8 * index & 255


@jitable
def paid(s: Row, seat: int) -> int:
    """The chips that `seat` has put in."""
    chips: int = (s[PAID] * (seat < 4) | s[PAID + 1] * (seat >= 4)) >> 16 * (seat & 3) & 0xFFFF
    return chips


@jitable
def _pay(s: Row, seat: int, chips: int) -> None:
    s[PAID] += (chips << 16 * (seat & 3)) * (seat < 4)
    s[PAID + 1] += (chips << 16 * (seat & 3)) * (seat >= 4)
    s[POT] += chips


@jitable
def _make_room(cards: int, card: int) -> int:
    """Move every card from `card` up one place on."""
    return cards + ((cards + (64 - card) * _BYTES) >> 6 & _BYTES)


@jitable
def _draw_cards(r: Constants, s: Row) -> tuple[int, int, int]:
    """Different cards for both hole cards and the board, every deal as likely as the next.

    The deck starts short by the cards to deal. Each is put in at a random place, which moves the
    later places on, and the place where it ends up names the card.
    """
    first = second = board = 0
    places = 52 - 2 * r.players - 5
    for seat in range(r.players):
        one, two = below(s[COUNTER], places + 1), below(s[COUNTER] + 1, places + 2)
        earlier = (1 << 8 * seat) - 1
        first = _make_room(_make_room(first, one) & earlier | one << 8 * seat, two)
        second = _make_room(_make_room(second, one), two) & earlier | two << 8 * seat
        s[COUNTER] += 2
        places += 2
    for index in range(5):
        card = below(s[COUNTER], 48 + index)
        first, second = _make_room(first, card), _make_room(second, card)
        board = _make_room(board, card) & (1 << 8 * index) - 1 | card << 8 * index
        s[COUNTER] += 1
    return first, second, board


@jitable
def as_set(card: int) -> int:
    return 1 << (16 * (card & 3) + (card >> 2))


@jitable
def _hole(s: Row, seat: int) -> int:
    return as_set(byte(s[HIGH_CARD], seat)) | as_set(byte(s[LOW_CARD], seat))


@jitable
def _describe(r: Constants, s: Row, board: int, more_to_come: bool) -> int:
    word = hands.texture(board) << 8 * SEATS
    for seat in range(r.players):
        hole = _hole(s, seat)
        word |= (hands.made(hole, board) | hands.draw(hole, board) * more_to_come << 4) << 8 * seat
    return word


@jitable
def _lay_out(r: Constants, s: Row, first: int, second: int, board: int) -> None:
    """Set every word that depends on the cards."""
    s[HIGH_CARD] = s[LOW_CARD] = s[HANDS + PREFLOP] = s[BEATEN_BY] = 0
    for seat in range(r.players):
        one, two = byte(first, seat), byte(second, seat)
        s[HIGH_CARD] |= max(one, two) << 8 * seat
        s[LOW_CARD] |= min(one, two) << 8 * seat
        s[HANDS + PREFLOP] |= hands.points(max(one, two), min(one, two)) << 8 * seat
    s[BOARD] = board
    shown = as_set(byte(board, 0)) | as_set(byte(board, 1))
    for street in range(FLOP, RIVER + 1):  # each street's word moves up to its place
        shown |= as_set(byte(board, street + 1))
        s[HANDS + FLOP], s[HANDS + TURN] = s[HANDS + TURN], s[HANDS + RIVER]
        s[HANDS + RIVER] = _describe(r, s, shown, street < RIVER)

    earlier = (0, 0, 0, 0, 0)  # the strengths of the seats before, nearest first
    for seat in range(r.players):
        mine = hands.strength(_hole(s, seat) | shown)
        for back in range(SEATS - 1):
            other = seat - 1 - back
            if other >= 0:
                s[BEATEN_BY] |= (earlier[back] > mine) << 8 * seat + other
                s[BEATEN_BY] |= (mine > earlier[back]) << 8 * other + seat
        earlier = mine, earlier[0], earlier[1], earlier[2], earlier[3]


@jitable
def _pass_turn(r: Constants, s: Row, start: int) -> None:
    """Give the turn to the first waiting seat from `start` on, round the table."""
    later = s[WAITING] >> start << start
    seats = later if later else s[WAITING]
    s[SEAT] = count(~seats & seats - 1)
    s[LEGAL] = legal(r.stack - s[STAKE], s[STAKE] - paid(s, s[SEAT]), s[POT], s[RAISE])


@jitable
def shuffle(r: Constants, s: Row) -> None:
    pass


@jitable
def deal(r: Constants, s: Row) -> None:
    first, second, board = _draw_cards(r, s)
    _lay_out(r, s, first, second, board)
    small, big = blinds(r.players)
    _pay(s, small, SMALL_BLIND)
    _pay(s, big, BIG_BLIND)
    s[STAKE] = s[RAISE] = BIG_BLIND
    s[LIVE] = s[WAITING] = (1 << r.players) - 1
    _pass_turn(r, s, big + 1)


@jitable
def step(r: Constants, s: Row, action: int) -> None:
    seat = s[SEAT]
    before = paid(s, seat)
    if action > CALL:
        pot = s[POT] + s[STAKE] - before
        if action == ALL_IN:
            s[RAISE] = r.stack - s[STAKE]
        elif action != MIN_RAISE:
            s[RAISE] = pot >> 1 if action == HALF_POT else pot
        s[STAKE] += s[RAISE]
        s[RAISES] += 1
        s[RAISER], s[WAITING] = 1 << seat, s[LIVE]
    if action == FOLD:
        s[LIVE] ^= 1 << seat
    else:
        _pay(s, seat, s[STAKE] - before)
    s[WAITING] ^= 1 << seat

    last_street = s[STREET] == RIVER or s[STAKE] == r.stack
    if s[LIVE] & s[LIVE] - 1 == 0 or (s[WAITING] == 0 and last_street):
        s[LEGAL] = 0
    elif s[WAITING]:
        _pass_turn(r, s, seat + 1)
    else:
        s[STREET] += 1
        s[WAITING], s[RAISE], s[RAISES] = s[LIVE], BIG_BLIND, 0
        _pass_turn(r, s, 0)


@jitable
def settle(r: Constants, s: Row) -> None:
    pass


@jitable
def payoff(r: Constants, s: Row, seat: int) -> int:
    if s[LIVE] >> seat & 1 == 0 or byte(s[BEATEN_BY], seat) & s[LIVE]:
        return -paid(s, seat)
    winners = 0
    for other in range(SEATS):
        winners |= (byte(s[BEATEN_BY], other) & s[LIVE] == 0) << other
    winners &= s[LIVE]
    # 60 / winners, a byte each, times 2^32 / 60: exact for any pot, and quicker than a division.
    share: int = s[POT] * byte(0x0A0C0F141E3C00, count(winners)) * 71582789 >> 32
    if winners & (1 << seat) - 1 == 0:
        share = s[POT] - share * (count(winners) - 1)
    return share - paid(s, seat)


@jitable
def betting(r: Constants, s: Row) -> tuple[int, int, int, int, int, int, int, int]:
    """The observation from `street` to `stake`."""
    seat = s[SEAT]
    raiser = (s[RAISER] != 0) * 1 + (s[RAISER] & ~(1 << seat) != 0)
    return (
        s[STREET],
        position(r.players, seat),
        count(s[LIVE] & ~(1 << seat)),
        count(s[LIVE] >> seat + 1),
        min(s[RAISES], 3),
        raiser,
        price(s[STAKE] - paid(s, seat), s[POT]),
        level(s[STAKE]),
    )


@jitable
def starting_hand(s: Row) -> Five:
    """The observation from `points` to `suited`."""
    high, low = byte(s[HIGH_CARD], s[SEAT]), byte(s[LOW_CARD], s[SEAT])
    gap, suited = min((high >> 2) - (low >> 2), 4), ((high ^ low) & 3 == 0) * 1
    return byte(s[HANDS + PREFLOP], s[SEAT]), high >> 2, low >> 2, gap, suited


@jitable
def made_hand(s: Row) -> Five:
    """The observation from `made` to `board_paired`."""
    word = s[HANDS + FLOP] * (s[STREET] == FLOP) | s[HANDS + TURN] * (s[STREET] == TURN)
    word |= s[HANDS + RIVER] * (s[STREET] == RIVER)
    mine, board = byte(word, s[SEAT]), byte(word, SEATS)
    return mine & 15, mine >> 4, board & 3, board >> 2 & 3, board >> 4


@jitable
def observe(r: Constants, s: Row, out: Row) -> None:
    seat = s[SEAT]
    out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = betting(r, s)
    out[8], out[9], out[10], out[11], out[12] = starting_hand(s)
    out[13], out[14], out[15], out[16], out[17] = made_hand(s)
    out[18], out[19] = byte(s[HIGH_CARD], seat) & 3, byte(s[LOW_CARD], seat) & 3
    for index in range(5):
        card, shown = byte(s[BOARD], index), index < board_cards(s[STREET])
        out[20 + index], out[25 + index] = ((card >> 2) + 1) * shown, ((card & 3) + 1) * shown
    out[30], out[31], out[32] = s[POT], s[STAKE] - paid(s, seat), s[RAISE]
    for place in range(r.players):
        other = seat + place - r.players * (seat + place >= r.players)
        out[33 + place], out[33 + r.players + place] = paid(s, other), s[LIVE] >> other & 1


@jitable
def _exchange(cards: int, one: int, other: int) -> int:
    """Give two cards each other's places."""
    differ = (cards ^ one * _BYTES) + 63 * _BYTES & (cards ^ other * _BYTES) + 63 * _BYTES
    return cards ^ (~differ >> 6 & _BYTES) * (one ^ other)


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
    _lay_out(r, s, first, second, board & (1 << 40) - 1)
