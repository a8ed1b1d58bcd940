"""The rules of twenty-one, and the game on tensors. `kernel` is the same game for one table."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor

from vecgame.checks import Range, VecgameError, checked
from vecgame.core import LEGAL, SEAT, Game
from vecgame.games import cards
from vecgame.games.twenty_one import kernel as k
from vecgame.games.twenty_one import table_kernel

MOST_LISTED_PLAYERS = 4
_MOST_PLAYERS_IN_PAYOFF_TABLE = 5  # which then takes 50 MB

# The codes that a hand can have before, during and after its seat's turn.
DEALT = [*range(4, 21), *range(22, 32)]
PLAYING = [*range(4, 32)]
FINISHED = [k.BUST, *range(4, 22)]


class _KernelForScore:
    """The `kernel` of a game, which looks payoffs up if a subclass has its own `score`."""

    def __get__(self, game: "TwentyOneRules | None", cls: type) -> Any:
        if game is None or not game.has_own_score:
            return k
        return table_kernel if game.players <= _MOST_PLAYERS_IN_PAYOFF_TABLE else None


@dataclass(frozen=True)
class TwentyOneRules(Game):
    """Seats draw in turn with all cards face up, and the best total of 21 or less wins.

    The observation is the seat to act, its total, whether that is soft, the best total of the
    earlier seats and how many hold it; then every seat's total (0 for a bust); then whether each
    is soft. A finished hand is never soft.
    """

    players: Annotated[int, Range(2, 6)] = 4
    decks: Annotated[int, Range(0, 8)] = 1
    payoff: Literal["share", "win", "rank"] = "share"

    name = "twenty_one"
    version = 1
    actions = ("hold", "hit")
    words = k.WORDS
    kernel: ClassVar[Any] = _KernelForScore()
    _hooks = "score", "scale"

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self).kernel and not self.kernel:
            warnings.warn(
                f"{type(self).__name__} overrides score, and {self.players} players have too many "
                "totals for a table, so it is played on tensors. Set `kernel = None` to confirm",
                stacklevel=1,
            )

    @property
    def has_own_score(self) -> bool:
        return type(self).score is not TwentyOneRules.score

    @property
    def seats(self) -> int:
        return self.players

    @property
    def scale(self) -> int:
        return k.POT if self.payoff == "share" else 1

    @property
    def stake(self) -> float:
        return 10 if self.payoff == "rank" else 1

    @cached_property
    def fields(self) -> tuple[str, ...]:
        by_seat = (f"{name}_{seat}" for name in ("total", "soft") for seat in range(self.players))
        return "seat", "total", "soft", "best_total", "best_ties", *by_seat

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return self.players, 22, 2, 22, self.players, *[22] * self.players, *[2] * self.players

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        if not self.has_own_score:
            return 0, {"share": k.POT, "win": 1, "rank": 10}[self.payoff] / self.scale
        if self.players > _MOST_PLAYERS_IN_PAYOFF_TABLE:
            return super().reward_range
        return int(self.payoff_table.min()) / self.scale, int(self.payoff_table.max()) / self.scale

    @cached_property
    def constants(self) -> k.Constants | table_kernel.Constants:
        if self.kernel is table_kernel:
            return table_kernel.Constants(self.decks, self.players, self.payoff_table)
        payoff = {"share": k.SHARE, "win": k.WIN, "rank": k.RANK}[self.payoff]
        return k.Constants(self.decks, self.players, payoff)

    def _codes(self, s: Tensor) -> Tensor:
        return torch.stack([k.code_of(s[k.CODES], seat) for seat in range(self.players)])

    def shuffle(self, s: Tensor) -> None:
        cards.shuffle(self.decks, s)

    def deal(self, s: Tensor) -> None:
        for seat in range(self.players):
            hand = cards.two_cards(cards.draw(self.decks, s), cards.draw(self.decks, s))
            s[k.CODES] += k.encode(hand) << (k.CODE_BITS * seat)
        s[LEGAL] = k.HOLD_OR_HIT

    def step(self, s: Tensor, action: Tensor) -> None:
        hits = action == k.HIT
        before = self._codes(s).gather(0, s[SEAT, None])[0]
        after = k.after_hit(before, cards.draw(self.decks, s, hits)).where(hits, k.total(before))
        for seat in range(self.players):
            s[k.CODES] ^= ((before ^ after) << (k.CODE_BITS * seat)) * (s[SEAT] == seat)
        ends, last = ~hits | (after == k.BUST), s[SEAT] == self.players - 1
        s[LEGAL] *= ~(ends & last)
        s[SEAT] += ends & ~last

    def payoffs(self, s: Tensor) -> Tensor:
        return self.score(self._codes(s)).T

    def score(self, totals: Tensor) -> Tensor:
        """The integer payoffs `[seat, ...]` for `totals[seat, ...]`, where a bust is 0."""
        if self.payoff == "rank":
            ordered = totals.sort(0).values
            distinct = ordered.diff(dim=0, prepend=ordered[:1] * 0) > 0
            higher = ((ordered > totals[:, None]) & distinct).sum(1)
            return k.rank_points(higher) * (totals > 0)
        wins = (totals == totals.amax(0)) & (totals > 0)
        return wins * (k.POT // wins.sum(0).clamp(min=1) if self.payoff == "share" else 1)

    @cached_property
    def payoff_table(self) -> Tensor:
        """`score` as int32 `[totals, seat]`, for the product of `FINISHED` over the seats."""
        totals = torch.cartesian_prod(*[torch.tensor(FINISHED)] * self.players).T
        payoffs, name = self.score(totals.contiguous()), f"{type(self).__name__}.score"
        if not isinstance(payoffs, Tensor) or payoffs.shape != totals.shape:
            raise VecgameError(
                f"{name} must return a tensor with the shape of `totals`, [seat, table]"
            )
        if (wrong := payoffs[payoffs != payoffs.int()]).numel():
            raise VecgameError(
                f"{name} must return 32-bit integers, not {wrong[0]:g}. A reward of 1 is a "
                f"payoff of `self.scale`, which is {self.scale}"
            )
        return payoffs.int().T.contiguous()

    def observe(self, s: Tensor) -> Tensor:
        return _observation(s[SEAT], self._codes(s))

    def redraw(self, s: Tensor) -> None:
        cards.prepare_draw(s)

    @property
    def table_size(self) -> int:
        size = self.players << (k.CODE_BITS * self.players)
        return size if self.players <= MOST_LISTED_PLAYERS else 0

    def axes(self, seat: int) -> list[list[int]]:
        """The codes that each seat can have while `seat` acts."""
        return [FINISHED] * seat + [PLAYING] + [DEALT] * (self.players - seat - 1)

    def observations(self) -> tuple[Tensor, Tensor]:
        """Seat by seat, the product of `axes(seat)`."""
        if not self.table_size:
            return super().observations()
        parts = []
        for seat in range(self.players):
            axes = [torch.tensor(axis, dtype=torch.int16) for axis in self.axes(seat)]
            codes = torch.stack(torch.meshgrid(axes, indexing="ij")).flatten(1)
            parts.append(_observation(torch.full_like(codes[0], seat), codes))
        observation = torch.cat(parts)
        return observation, torch.ones(len(observation), 2, dtype=torch.bool)

    def hands(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """Every seat's total and softness, `[table, seat]`, from observations."""
        totals, soft = observation[:, k.FIRST_HAND_FIELD :].chunk(2, 1)
        return totals, soft

    def index(self, observation: Tensor, legal: Tensor) -> Tensor:
        totals, soft = self.hands(observation)
        key = observation[:, k.SEAT_FIELD].int()
        for seat in reversed(range(self.players)):
            key = key * (1 << k.CODE_BITS) + totals[:, seat] + k.SOFT_OFFSET * soft[:, seat]
        return key.long()

    def situation(self, hands: Sequence[Sequence[int | str]], seat: int) -> tuple[Tensor, Tensor]:
        codes = [k.encode(cards.hand_of(held)) for held in hands]
        if len(codes) != self.players or checked("seat", seat, int) not in range(self.players):
            raise VecgameError(f"give the cards of {self.players} hands, and a seat counted from 0")
        if self.decks:
            cards.require_in_shoe(chain(*hands), cards.full_counts(self.decks))
        codes[:seat] = map(k.total, codes[:seat])
        if any(code not in axis for code, axis in zip(codes, self.axes(seat), strict=True)):
            raise VecgameError(f"seat {seat} cannot be to act with the hands {hands}")
        observation = _observation(torch.tensor([seat]), torch.tensor(codes)[:, None])
        return observation.short(), torch.ones(1, 2, dtype=torch.bool)


def _observation(seat: Tensor, codes: Tensor) -> Tensor:
    """Observations `[table, field]` for `seat[table]` and `codes[seat, table]`."""
    seats = torch.arange(len(codes), device=codes.device, dtype=seat.dtype)[:, None]
    soft = k.is_soft(codes).to(codes.dtype)
    totals = codes - k.SOFT_OFFSET * soft
    mine, earlier = seats == seat, totals * (seats < seat)
    best = earlier.amax(0)
    ties = ((earlier == best) & (best > 0)).sum(0, dtype=codes.dtype)
    own = seat, (totals * mine).amax(0), (soft * mine).amax(0), best, ties
    return torch.stack([*own, *totals, *soft], 1)
