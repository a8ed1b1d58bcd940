"""The rules of hold'em, and the game on tensors. `kernel` is the same game for one table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from vecgame.chance import small_below
from vecgame.checks import Range
from vecgame.core import COUNTER, LEGAL, SEAT, Game
from vecgame.games.holdem import hands
from vecgame.games.holdem import kernel as k
from vecgame.games.holdem.hands import rank_of, suit_of
from vecgame.games.holdem.kernel import BOARD_CARDS, PAID_BITS, SEATS_A_WORD
from vecgame.games.packing import BYTE_BITS, all_below, has_several, in_byte

# The first fields of the observation, with their sizes. docs/games.md explains them.
BETTING = {
    "street": 4,
    "position": 6,
    "opponents": 6,
    "behind": 6,
    "raises": 4,
    "raiser": 3,
    "price": 5,
    "stake": 5,
}
STARTING_HAND = {"points": 21, "high": 13, "low": 13, "gap": 5, "suited": 2}
MADE_HAND = {
    "made": len(hands.Made),
    "draw": len(hands.Draw),
    "board_suited": 4,
    "board_connected": 3,
    "board_paired": 3,
}
SUMMARY = BETTING | STARTING_HAND | MADE_HAND

_STREETS = "preflop", "flop", "turn", "river"
_LAP = 8  # the length of one trip round the table, as a power of two so that a mask drops laps


@dataclass(frozen=True)
class HoldemRules(Game):
    """No-limit Texas hold'em with blinds of 5 and 10, and the same `stack` for all in each hand.

    The last seat is the button, and rewards are in big blinds. The observation is a summary of the
    betting and of the seat's hand; its two suits; the board's ranks, then its suits (0 until
    shown); the pot, the chips to call and the smallest raise; then, for the seat and those to its
    left, the chips put in; then whether each is still in the hand. With `shows_betting`, the
    latest moves of each street follow, newest first.
    """

    players: Annotated[int, Range(2, 6)] = 6
    stack: Annotated[int, Range(20, 5000)] = 1000  # the pot has to fit an int16 observation
    shows_betting: bool = False

    name = "holdem"
    version = 1
    actions = k.ACTIONS
    words = k.WORDS
    kernel: ClassVar[Any] = k
    private_cards = True
    scale = k.BIG_BLIND

    @property
    def seats(self) -> int:
        return self.players

    @property
    def stake(self) -> float:
        return self.stack / (5 * k.BIG_BLIND)

    @property
    def reward_range(self) -> tuple[float, float]:
        return -self.stack / self.scale, (self.players - 1) * self.stack / self.scale

    @cached_property
    def fields(self) -> tuple[str, ...]:
        board = (f"board_{name}_{card}" for name in ("rank", "suit") for card in range(5))
        seats = (f"{name}_{seat}" for name in ("paid", "in_hand") for seat in range(self.players))
        ages = range(self.constants.moves_shown)
        moves = (f"{street}_move_{age}" for street in _STREETS for age in ages)
        chips = "pot", "to_call", "min_raise", *seats
        return *SUMMARY, "high_suit", "low_suit", *board, *chips, *moves

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        cards = 4, 4, *[14] * 5, *[5] * 5
        chips = self.players * self.stack + 1, *[self.stack + 1] * (2 + self.players)
        moves = [len(self.actions) + 1] * len(_STREETS) * self.constants.moves_shown
        return *SUMMARY.values(), *cards, *chips, *[2] * self.players, *moves

    @cached_property
    def constants(self) -> k.Constants:
        moves_shown = min(3 * self.players, k.MOST_MOVES) * self.shows_betting
        return k.Constants(self.players, self.stack, moves_shown)

    def _paid(self, s: Tensor) -> Tensor:
        first = _unpack(s[k.PAID], SEATS_A_WORD, PAID_BITS)
        rest = _unpack(s[k.PAID + 1], k.SEATS - SEATS_A_WORD, PAID_BITS)
        return torch.cat([first, rest])[: self.players]

    def _pay(self, s: Tensor, chips: Tensor) -> None:
        """Put `chips[seat, table]` into the pot."""
        s[k.PAID] += _pack(chips[:SEATS_A_WORD], PAID_BITS)
        if self.players > SEATS_A_WORD:
            s[k.PAID + 1] += _pack(chips[SEATS_A_WORD:], PAID_BITS)
        s[k.POT] += chips.sum(0)

    def _draw_cards(self, s: Tensor) -> Tensor:
        """Different cards `[card, table]`: two for each seat in turn, then the board."""
        order = _numbers(2 * self.players + BOARD_CARDS, s)
        cards = small_below(s[COUNTER] + order, k.DECK + 1 - len(order) + order)
        for drawn in range(1, len(order)):
            cards[:drawn] += cards[:drawn] >= cards[drawn]
        s[COUNTER] += len(order)
        return cards

    def _set_cards(self, s: Tensor, cards: Tensor) -> None:
        """Set every word that depends on the cards."""
        first, second, board_cards = _parts(cards)
        high, low = first.maximum(second), first.minimum(second)
        s[k.HIGH_CARD], s[k.LOW_CARD], s[k.BOARD] = _pack(high), _pack(low), _pack(board_cards)
        s[k.HANDS + k.PREFLOP] = _pack(hands.points(high, low))
        first_sets, second_sets, board_sets = _parts(as_sets(cards))
        hole, board = first_sets | second_sets, board_sets[0] | board_sets[1]
        for street, card in enumerate(board_sets[2:], k.FLOP):
            board = board | card
            hand = hands.made(hole, board)
            if street < k.RIVER:
                hand |= hands.draw(hole, board) << k.MADE_BITS
            s[k.HANDS + street] = _pack(hand) | in_byte(hands.texture(board), k.SEATS)
        strength = hands.strength(hole | board)
        s[k.BEATEN_BY] = _pack(_pack((strength[:, None] > strength).long(), 1))

    def _pass_turn(self, s: Tensor, start: Tensor | int, goes_on: Tensor) -> None:
        """Give the turn to the first waiting seat from `start` on, round the table."""
        seats = _numbers(self.players, s)
        has_acted = 1 - _unpack(s[k.WAITING], self.players, 1)
        laps = (seats < start) + 2 * has_acted  # a seat that has acted goes behind all others
        queue = seats + _LAP * laps
        s[SEAT] = (queue.amin(0) & (_LAP - 1)).where(goes_on, s[SEAT])
        owed = s[k.STAKE] - _own(self._paid(s), s)
        s[LEGAL] = k.legal(self.stack - s[k.STAKE], owed, s[k.POT], s[k.RAISE]) * goes_on

    def deal(self, s: Tensor) -> None:
        self._set_cards(s, self._draw_cards(s))
        seats, (small, big) = _numbers(self.players, s), k.blinds(self.players)
        self._pay(s, (seats == small) * k.SMALL_BLIND + (seats == big) * k.BIG_BLIND)
        s[k.STAKE] = s[k.RAISE] = k.BIG_BLIND
        s[k.LIVE] = s[k.WAITING] = all_below(self.players)
        self._pass_turn(s, big + 1, s[k.LIVE] != 0)

    def _moves(self, s: Tensor) -> Tensor:
        """The packed moves `[street, table]`."""
        words = s[k.EARLY_MOVES], s[k.LATE_MOVES]
        return torch.cat([_unpack(word, 2, k.STREET_BITS) for word in words])

    def _record_move(self, s: Tensor, action: Tensor) -> None:
        moves, is_now = self._moves(s), _numbers(len(_STREETS), s) == s[k.STREET]
        early, late = k.with_move(moves, action).where(is_now, moves).chunk(2)
        s[k.EARLY_MOVES], s[k.LATE_MOVES] = _pack(early, k.STREET_BITS), _pack(late, k.STREET_BITS)

    def step(self, s: Tensor, action: Tensor) -> None:
        if self.shows_betting:
            self._record_move(s, action)
        acting = (_numbers(self.players, s) == s[SEAT]).long()
        actor, before = _pack(acting, 1), _own(self._paid(s), s)
        folds, raises = action == k.FOLD, action > k.CALL
        pot = s[k.POT] + s[k.STAKE] - before
        size = (pot >> 1).where(action == k.HALF_POT, pot.where(action == k.FULL_POT, s[k.RAISE]))
        s[k.RAISE] = (self.stack - s[k.STAKE]).where(action == k.ALL_IN, size)
        s[k.STAKE] += s[k.RAISE] * raises
        s[k.RAISES] += raises
        s[k.RAISER] = actor.where(raises, s[k.RAISER])
        s[k.LIVE] ^= actor * folds
        s[k.WAITING] = s[k.LIVE].where(raises, s[k.WAITING]) ^ actor
        self._pay(s, acting * ((s[k.STAKE] - before) * ~folds))

        matched, contested = s[k.WAITING] == 0, has_several(s[k.LIVE])
        next_street = contested & matched & (s[k.STREET] < k.RIVER) & (s[k.STAKE] < self.stack)
        s[k.STREET] += next_street
        s[k.WAITING] += s[k.LIVE] * next_street
        s[k.RAISE].masked_fill_(next_street, k.BIG_BLIND)
        s[k.RAISES] *= ~next_street
        self._pass_turn(s, (s[SEAT] + 1) * ~next_street, contested & (s[k.WAITING] != 0))

    def payoffs(self, s: Tensor) -> Tensor:
        unbeaten = (_unpack(s[k.BEATEN_BY], self.players) & s[k.LIVE]) == 0
        wins = _unpack(s[k.LIVE], self.players, 1) * unbeaten
        winners = wins.sum(0).clamp(min=1)
        odd_chips = (s[k.POT] % winners) * (wins.cumsum(0) == 1)
        return (wins * (s[k.POT] // winners + odd_chips) - self._paid(s)).T

    def observe(self, s: Tensor) -> Tensor:
        seats, paid = _numbers(self.players, s), self._paid(s)
        live, owed = _unpack(s[k.LIVE], self.players, 1), s[k.STAKE] - _own(paid, s)
        betting = (
            s[k.STREET],
            k.position(self.players, s[SEAT]),
            (live * (seats != s[SEAT])).sum(0),
            (live * (seats > s[SEAT])).sum(0),
            s[k.RAISES].clamp(max=3),
            (s[k.RAISER] != 0) * 2 - _own(_unpack(s[k.RAISER], self.players, 1), s),
            k.price(owed, s[k.POT]),
            k.level(s[k.STAKE]),
        )
        now = (s[k.HANDS + k.FLOP : k.BEATEN_BY] * (_numbers(3, s) + k.FLOP == s[k.STREET])).sum(0)
        words = s[k.HIGH_CARD], s[k.LOW_CARD], s[k.HANDS + k.PREFLOP], now
        high, low, points, hand = (_own(_unpack(word, self.players), s) for word in words)
        high_rank, low_rank = rank_of(high), rank_of(low)
        gap, suited = (high_rank - low_rank).clamp(max=4), (suit_of(high) == suit_of(low)).long()
        starting = points, high_rank, low_rank, gap, suited
        texture = _unpack(now >> (BYTE_BITS * k.SEATS), 3, hands.TEXTURE_BITS)
        made = hand & all_below(k.MADE_BITS), hand >> k.MADE_BITS
        board = _unpack(s[k.BOARD], BOARD_CARDS)
        shown = _numbers(BOARD_CARDS, s) < k.board_cards(s[k.STREET])
        ranks, suits = (rank_of(board) + 1) * shown, (suit_of(board) + 1) * shown
        cards = suit_of(high), suit_of(low), *ranks, *suits
        leftward = (seats + s[SEAT]) % self.players
        chips = s[k.POT], owed, s[k.RAISE], *paid.gather(0, leftward), *live.gather(0, leftward)
        seen = [*betting, *starting, *made, *texture, *cards, *chips]
        for moves in self._moves(s) if self.shows_betting else ():
            seen += _unpack(moves, self.constants.moves_shown, k.MOVE_BITS).unbind()
        return torch.stack(seen).T.contiguous()

    def redraw(self, s: Tensor) -> None:
        """Deal afresh, then exchange each card that the seat has seen back into its place."""
        cards = self._draw_cards(s)

        def exchange(dealt: Tensor, seen: Tensor) -> Tensor:
            is_either = (cards == dealt) | (cards == seen)
            return cards ^ (is_either * (dealt ^ seen))

        for place, word in enumerate((k.HIGH_CARD, k.LOW_CARD)):
            dealt = _own(_parts(cards)[place], s)
            cards = exchange(dealt, _own(_unpack(s[word], self.players), s))
        for place, seen in enumerate(_unpack(s[k.BOARD], BOARD_CARDS)):
            dealt = cards[place - BOARD_CARDS]
            cards = exchange(dealt, seen.where(place < k.board_cards(s[k.STREET]), dealt))
        self._set_cards(s, cards)


def as_sets(cards: Tensor) -> Tensor:
    """Each card as a set of one. This shifts by constants only, which every device gets right."""
    place, bit = hands.LANE_BITS * suit_of(cards) + rank_of(cards), torch.ones_like(cards)
    for shift in (1, 2, 4, 8, 16, 32):
        bit = (bit << shift).where((place & shift) != 0, bit)
    return bit


def _numbers(count: int, s: Tensor) -> Tensor:
    """The column 0, 1, ..., `count` - 1."""
    return torch.arange(count, device=s.device)[:, None]


def _parts(cards: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From the cards of a deal: every seat's first, every seat's second, and the board."""
    return cards[:-BOARD_CARDS:2], cards[1:-BOARD_CARDS:2], cards[-BOARD_CARDS:]


def _pack(lanes: Tensor, width: int = BYTE_BITS) -> Tensor:
    return torch.stack([value << (width * lane) for lane, value in enumerate(lanes)]).sum(0)


def _unpack(word: Tensor, lanes: int, width: int = BYTE_BITS) -> Tensor:
    return torch.stack([word >> (width * lane) for lane in range(lanes)]) & all_below(width)


def _own(by_seat: Tensor, s: Tensor) -> Tensor:
    """From `by_seat[seat, table]`, the entries of the seats to act."""
    return by_seat.gather(0, s[SEAT, None])[0]
