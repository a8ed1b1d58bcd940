"""The settings of a card counter."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from vecgame.checks import Range, VecgameError, checked_arguments, suggestion
from vecgame.games.blackjack.charts.chart import Chart
from vecgame.games.blackjack.charts.index_plays import INSURANCE, NAMED_SETS, IndexPlay, fitted
from vecgame.games.blackjack.charts.reader import read_index_plays
from vecgame.games.blackjack.counting.players import IndexPlayer, basic_strategy
from vecgame.games.blackjack.counting.ramps import WIDEST_SPREAD, Ramp
from vecgame.games.blackjack.counting.systems import SYSTEMS, TAG_SCALE, Tags, imbalance, tags_of
from vecgame.games.blackjack.counting.tally import COUNTS, Rounding, Tally, tally_of
from vecgame.games.blackjack.shoe.rules import ShoeRules

TWO_BANKROLLS = "counter.money and counter.bankroll both give the bankroll; keep one"
_DECK = 52
_ESTIMATED_TO = {"exact": 1, "quarter": 13, "half": 26, "full": 52}  # in cards
_Count = Annotated[int, Range(COUNTS[0], COUNTS[-1])]


@dataclass(frozen=True)
class Counter:
    """How someone counts, plays and bets. docs/counting.md explains each setting."""

    system: Any = "hilo"  # a name, or ten tags
    indices: Any = "none"  # a name, a file, or a list of IndexPlay
    deck_estimate: Literal["exact", "quarter", "half", "full"] = "half"
    rounding: Rounding = "floor"
    spread: Annotated[float, Range(1, WIDEST_SPREAD)] = 12
    ramp: tuple[Annotated[float, Range(0, 1e9)], ...] | None = None
    wong: _Count | None = None
    bankroll: Annotated[float, Range(1, 1e12)] = 1000
    ramp_from: _Count = 0
    start: _Count | None = None
    other_players: Annotated[int, Range(0, 6)] = 0
    money: Annotated[float, Range(1e-6, 1e15)] | None = None
    rounds_per_hour: Annotated[float, Range(1, 100_000)] = 100
    hours: Annotated[float, Range(0, 1e6)] = 40
    risk: Annotated[float, Range(1e-12, 1)] = 0.05

    def __post_init__(self) -> None:
        given = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        optional = "ramp", "wong", "start", "money"
        given |= {key: None for key in optional if str(given[key]).lower() == "none"}
        for setting, value in checked_arguments(Counter, given, "counter.").items():
            object.__setattr__(self, setting, value)
        if self.money is not None and self.bankroll != Counter.bankroll:
            raise VecgameError(TWO_BANKROLLS)
        if self.given_ramp is None and self.ramp_from:
            raise VecgameError("counter.ramp_from says where counter.ramp begins, which is not set")
        if self.given_ramp and self.spread != Counter.spread:
            raise VecgameError("counter.spread bounds a ramp that is found, so not counter.ramp")
        if self.start is not None and self.is_balanced:
            raise VecgameError("counter.start is for an unbalanced system, and this one balances")
        if not (self.is_balanced or isinstance(self.system, str)):
            warnings.warn(
                f"these tags add up to {imbalance(self.tags):+g} in a deck, so they give no true "
                "count. The running count is used instead, from counter.start",
                stacklevel=3,
            )
        is_hilo_set = self.plays in NAMED_SETS.values() and isinstance(self.indices, str)
        if self.plays and is_hilo_set and self.tags != SYSTEMS["hilo"]:
            warnings.warn(
                f"counter.indices={self.indices} are for Hi-Lo, and task=indices derives this "
                "system's own",
                stacklevel=3,
            )

    @cached_property
    def tags(self) -> Tags:
        """The tags of the ace, of 2 to 9 and of the ten."""
        return tags_of(self.system)

    @property
    def is_balanced(self) -> bool:
        return imbalance(self.tags) == 0

    @cached_property
    def plays(self) -> tuple[IndexPlay, ...]:
        given = self.indices
        if isinstance(given, list | tuple) and all(isinstance(p, IndexPlay) for p in given):
            return tuple(given)
        if given is None or (isinstance(given, str) and given.lower() in NAMED_SETS):
            return NAMED_SETS[str(given).lower()]
        # Unlike those of Path, these two functions raise nothing for a name that is no path.
        is_text = isinstance(given, str | os.PathLike)
        if not (is_text and os.path.exists(path := os.path.expanduser(given))):  # noqa: PTH110, PTH111
            raise VecgameError(
                f"counter.indices={given} is neither a file nor a set of index plays. "
                + suggestion(str(given), NAMED_SETS)
            )
        return read_index_plays(Path(path), self.is_balanced)

    @property
    def given_ramp(self) -> Ramp | None:
        return None if self.ramp is None else Ramp(self.ramp, self.ramp_from, self.wong)

    @property
    def trip_rounds(self) -> int:
        return round(self.hours * self.rounds_per_hour)

    def money_with(self, ramp: Ramp) -> float:
        """The bankroll in the units of `ramp`."""
        return self.bankroll * ramp.smallest if self.money is None else self.money

    def first_count(self, decks: int) -> float:
        """The initial running count. By default a whole shoe ends at one deck's imbalance."""
        per_deck = imbalance(self.tags)
        return per_deck - per_deck * decks if self.start is None else self.start

    def tally(self, game: ShoeRules) -> Tally:
        """The true count or, for an unbalanced system, the running count."""
        tags = [round(tag * TAG_SCALE) for tag in self.tags]
        of_all = sum(tag * count for tag, count in zip(tags, game.shoe_counts, strict=True))
        offset = of_all + round(self.first_count(game.decks) * TAG_SCALE)
        unit, is_balanced = _ESTIMATED_TO[self.deck_estimate], self.is_balanced

        def divisor(unseen: int) -> float:
            decks = max((2 * unseen + unit) // (2 * unit), 1) * unit / _DECK
            return TAG_SCALE * (decks if is_balanced else 1)

        return tally_of([-tag for tag in tags], offset, divisor, self.rounding)

    def player(self, game: ShoeRules, chart: Chart | None = None) -> IndexPlayer:
        """A player of `chart`, or of basic strategy, with these index plays and a flat bet."""
        plays = self.plays
        if any(play.typed for play in plays):
            plays = tuple(fitted(plays, (chart or basic_strategy(game.plain)).cells))
        return IndexPlayer(game, self.tally(game), plays, chart)

    def index_warnings(self, player: IndexPlayer) -> Iterator[str]:
        """Warnings about plays that are for other rules, give up a surrender, or seem reversed."""
        r, is_named = player.game.plain.constants, self.plays in NAMED_SETS.values()
        if self.plays and is_named and (r.early_upcards or not r.peeks):
            yield (
                "the Illustrious 18 and the Fab 4 are for a dealer who peeks before any surrender, "
                "and some of them lose money here; task=indices derives these rules' own"
            )
            return
        if self.plays and is_named and player.game.hit_soft17:
            yield (
                "the Illustrious 18 and the Fab 4 are for a dealer who stands on soft 17, and "
                "some differ here, above all against an ace; task=indices derives these rules' own"
            )
        chart, plays = player.chart.cells, [play for play in player.plays if play.hand != INSURANCE]
        cells = [play.cell for play in plays]
        alone = [play for play in plays if cells.count(play.cell) == 1]
        if lost := [p for p in alone if p.usual(chart)[0] == "R" and p.play == "S" and not p.below]:
            yield (
                f"the index play {lost[0]} takes the place of a surrender. To keep that, write "
                "Rs, as counter.indices=i18_fab4 does"
            )
        idle = [play for play in alone if play.code(chart) == play.usual(chart)]
        if idle and not is_named:
            yield (
                f"these index plays change nothing, since the chart plays so at every count: "
                f"{'; '.join(map(str, idle))}. A line has to give the departure from the chart"
            )
        typed = [play for play in alone if play not in idle and play.gain is None]
        if self.is_balanced and (too_wide := [p for p in typed if not p.below and p.index < -1]):
            yield (
                f"the index play {too_wide[0]} overrides the chart in most rounds. If it "
                f"is meant for low counts, write <{too_wide[0].index}"
            )
