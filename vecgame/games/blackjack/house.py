"""The rules that a casino sets for blackjack, and the integers that stand for them in a kernel."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal

from vecgame.arithmetic import Integers
from vecgame.checks import Range, VecgameError
from vecgame.core import Game, require_game
from vecgame.games import cards
from vecgame.games.blackjack import kernel as k
from vecgame.games.cards import softness, total
from vecgame.subclasses import overridden_built_in_rules

_DOUBLE_TOTALS = {"any": (4, 21), "9-11": (9, 11), "10-11": (10, 11), "none": (1, 0)}
_EARLY_UPCARDS = {"none": range(0), "ten": range(2, 11), "any": range(1, 11)}


@dataclass(frozen=True)
class HouseRules(Game):
    """The rules that all games of blackjack share. docs/games.md explains each rule."""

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
    early_surrender: Literal["none", "ten", "any"] = "none"
    original_bets_only: bool = False
    double_split_aces: bool = False
    shoe: tuple[Annotated[int, Range(0)], ...] | None = None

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
        if self.early_surrender != "none" and self.dealer_shows != "upcard":
            raise VecgameError("game.early_surrender needs game.dealer_shows=upcard")
        if self.shoe is not None:
            self._check_shoe(self.shoe)

    def _check_shoe(self, shoe: tuple[int, ...]) -> None:
        if not self.decks or self.cut_card:
            raise VecgameError("a given shoe needs game.decks above 0, and no game.cut_card")
        if len(shoe) != len(cards.VALUES):
            raise VecgameError(f"a shoe is ten counts, from aces to tens, and not {len(shoe)}")
        for name, count, most in zip(cards.NAMES, shoe, cards.full_counts(self.decks), strict=True):
            if count > most:
                raise VecgameError(
                    f"the shoe has {count} cards of {name}, but game.decks={self.decks} has {most}"
                )
        points = sum(value * count for value, count in zip(cards.VALUES, shoe, strict=True))
        if points < self._most_points:
            raise VecgameError(
                f"the shoe could run out: its cards add up to {points} points, and a round can "
                f"take {self._most_points}. A lower game.max_split_hands needs fewer"
            )

    @property
    def house_rules(self) -> dict[str, Any]:
        """These rules by name, to make another game of blackjack with."""
        return {rule.name: getattr(self, rule.name) for rule in fields(HouseRules)}

    @property
    def shoe_counts(self) -> tuple[int, ...]:
        """The cards of each value in a new shoe, aces first."""
        return self.shoe or cards.full_counts(self.decks)

    @property
    def players(self) -> int:
        """The number of players who draw from the shoe."""
        return 1

    @property
    def _most_points(self) -> int:
        """The most points that a round can use. A player may hit up to 21, and a dealer 16."""
        return 31 * self.max_split_hands * self.players + 26

    @property
    def _payout(self) -> Fraction:
        return Fraction(self.blackjack_payout).limit_denominator(1000)

    @property
    def _may_run_out(self) -> bool:
        """Whether the cards behind the cut could hold fewer points than a round can take."""
        shoe = sorted(cards.RANK_VALUES * 4 * self.decks)
        behind = shoe[: len(shoe) - self.cut_card + 1]
        return self.cut_card > 0 and sum(behind) < self._most_points

    @cached_property
    def scale(self) -> int:
        return math.lcm(2, self._payout.denominator)

    @property
    def longest_shoe(self) -> int:
        return max(1, math.ceil(self.cut_card / 4))

    @cached_property
    def constants(self) -> k.Constants:
        casino, gymnasium = self.naturals == "casino", self.naturals == "gymnasium"
        bonus = casino or (gymnasium and self.natural and not self.sab)
        shows_total = self.dealer_shows == "total"
        natural_beats_21 = casino or (gymnasium and self.sab)
        highest = 20 if self.player_21_wins else 21 if natural_beats_21 else k.NATURAL
        low, high, left = cards.packed_shoe(self.shoe_counts)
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
            dealer_hits=sum(1 << hand for hand in range(63) if self.dealer_draws(hand)),
            contested=sum(1 << score for score in range(k.SURRENDERED_EARLY + 1, highest + 1)),
            may_run_out=int(self._may_run_out),
            early_upcards=sum(1 << card for card in _EARLY_UPCARDS[self.early_surrender]),
            original_bets_only=int(self.original_bets_only and casino and not self.dealer_peek),
            double_split_aces=int(self.double_split_aces),
            full_low=low,
            full_high=high,
            full_size=left,
        )

    def require_in_shoe(self, given: Iterable[int | str]) -> None:
        """Refuse cards that cannot be dealt together."""
        if self.decks:
            cards.require_in_shoe(given, self.shoe_counts)

    def dealer_draws(self, hand: Integers) -> Integers:
        return total(hand) < 17 + softness(hand) * self.hit_soft17


def require_usual_rules(game: Game, work: str) -> None:
    """Refuse a subclass that has overridden rules, for `work` that knows only the house's."""
    require_game(game)
    if isinstance(game, HouseRules) and (rules := overridden_built_in_rules(type(game))):
        raise VecgameError(
            f"{work} plays by the built-in rules, but {type(game).__name__} overrides "
            + ", ".join(rules)
        )
