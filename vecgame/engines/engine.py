"""The interface of an engine, and the types that pass between it and the players.

An engine runs one game on one device. `TensorEngine` and `KernelEngine` give the same results, bit
for bit, so no caller needs to know which of them it has.

Two arguments recur. `shoes[table]` is the random counter of the table's next shoe. Opening that
shoe skips the counter past those of all other tables, so no two tables share one. `lineups[table,
seat]` is the number of the team's player who has that seat.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

import torch
from torch import Tensor

from vecgame.arithmetic import Integers
from vecgame.chance import STRIDE, Stream, below, branch, rollout_start, shoe_starts, stratum_width
from vecgame.checks import Count, VecgameError, checked
from vecgame.core import COUNTER, CUT, LEGAL, SEAT, Game, State, jitable, legal_mask, read_field
from vecgame.engines.devices import marked_rows, require_memory
from vecgame.engines.drivers import Decider, greedy
from vecgame.engines.shortcuts import HasShortcut, Shortcut, count_payoffs, shoe_sums

PlayShoes: TypeAlias = Callable[[int, range], Tensor]  # from a seed and shoes to their sums

# The tables that step-by-step rollouts hold in memory at once.
_MAX_ROLLOUT_TABLES, _MAX_ROLLOUT_TABLES_ON_CUDA = 1 << 17, 1 << 21


@dataclass(frozen=True)
class Redraws:
    """How many times a rollout resamples the unseen cards. With 0, it keeps those of the deal."""

    count: int
    stratified: bool = False  # whether the first card is stratified; see `chance.rollout_start`

    @property
    def samples(self) -> int:
        return max(self.count, 1)

    @property
    def spacing(self) -> int:
        return stratum_width(self.count) if self.stratified and self.count else 0


@dataclass(frozen=True)
class Tables:
    """Games in progress: their state `words`, and the random `counters` that sample actions."""

    engine: "Engine"
    words: Tensor
    counters: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "Tables":
        return Tables(self.engine, self.engine.select(self.words, rows), self.counters[rows])

    def copy(self) -> "Tables":
        """The same games, which can be continued without changing these."""
        return Tables(self.engine, self.words.clone(), self.counters.clone())

    def view(self, observation: Tensor, legal: Tensor) -> "View":
        """The `View` that policies get at these tables."""
        return View(observation, legal, self, self.engine.game)

    def redrawn(self, redraws: Redraws) -> "Tables":
        """`redraws.samples` consecutive copies of each table, each with its own unseen cards."""
        samples = self.engine.numbers(0, redraws.samples)
        starts = rollout_start(branch(self.counters)[:, None], samples, redraws.spacing).flatten()
        rows = torch.arange(len(starts), device=starts.device) // len(samples)
        s = self.engine.select(self.words, rows)
        if redraws.count:
            s[COUNTER] = starts
            self.engine.game.redraw(s)
        return Tables(self.engine, s, starts + STRIDE // 2)


@dataclass(frozen=True)
class View:
    """What the seats to act know, at a batch of live tables."""

    observation: Tensor  # int16 [table, field]
    legal: Tensor  # bool [table, action]
    _tables: Tables | None = dataclasses.field(default=None, repr=False)  # with the hidden cards
    game: Game | None = None  # a view that is made by hand may lack it

    def __getitem__(self, rows: Tensor | slice) -> "View":
        tables = self._tables and self._tables[rows]
        return View(self.observation[rows], self.legal[rows], tables, self.game)

    def copy(self) -> "View":
        """A view whose tensors may be edited freely."""
        return View(self.observation.clone(), self.legal.clone(), self._tables, self.game)

    def to(self, device: torch.device) -> "View":
        """The observations and masks on `device`, without their tables."""
        return View(self.observation.to(device), self.legal.to(device), game=self.game)

    def field(self, name: str) -> Tensor:
        """One field `[table]` of the observation, such as "total"."""
        if self.game is None:
            raise VecgameError("to read fields by name, make the View with `game=game`")
        return read_field(self.observation, self.game.fields, name)

    def redraw(self) -> Tables:
        """Copies of the tables in which all hidden and future cards are dealt anew."""
        tables = self._live_tables("looks ahead", "LOOKAHEAD").copy()
        s = tables.words
        s[COUNTER] = branch(tables.counters)
        tables.engine.game.redraw(s)
        return Tables(tables.engine, s, branch(s[COUNTER]))

    def known_words(self) -> Tensor:
        """The words `[word, table]`, with random cards in the place of those that are hidden."""
        self._live_tables("reads the exact cards", "EXACT_CARDS")
        return self.redraw().words

    def seat_lot(self, choices: int) -> Tensor:
        """A random number below `choices` for each seat, which is fixed until a card is drawn."""
        s = self._live_tables("tells its seats apart", "SEAT_IDENTITY").words
        return lot_of_seat(s[COUNTER], s[SEAT], choices)

    def _live_tables(self, doing: str, need: str) -> Tables:
        if self._tables is None:
            raise VecgameError(
                f"this policy {doing}, so it needs live tables: "
                f"set `view_needs = Needs.{need}` or `plans = True`"
            )
        return self._tables


@jitable
def lot_of_seat(counter: Integers, seat: Integers, choices: Integers | int) -> Integers:
    """Compute `View.seat_lot` from a table's COUNTER and SEAT."""
    return below(branch(counter) + seat, choices)


@dataclass(frozen=True)
class Program:
    """Policies in a form that a kernel can run: a decider and its `parameters[player, ...]`.

    To stack programs of one decider, the shorter ones are padded with zeros on their second axis.
    """

    decider: Decider
    parameters: Any  # a tensor; a joined program has a tuple that holds those of its parts


class Team(Protocol):
    """Numbered players, whom a lineup assigns to seats."""

    @property
    def program(self) -> Program | None:
        """The players as a program for a kernel, or None if a kernel cannot run them all."""

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        """The action of `player[table]`, exactly as the program would choose it.

        The last table may be repeated as padding; see `devices.marked_rows`.
        """


class Engine(ABC):
    """Deals, steps and plays batches of tables. Dealing and stepping never synchronise."""

    backend: ClassVar[str]
    copies: ClassVar[int]  # how many copies of the words a step holds at its peak

    def __init__(self, game: Game, device: torch.device) -> None:
        self.game, self.device = game, device
        self.illegal = torch.zeros(1, dtype=torch.int32, device=device)  # 1 after an illegal action

    def tables(self, wanted: int | None) -> int:
        """The batch size: `wanted` if that fits in memory, or a default for the device."""
        if wanted is None:
            return 1 << (16 if self.device.type == "cpu" else 20)
        tables: int = checked("tables", wanted, Count)
        require_memory(self.device, tables * self.game.words * 8 * self.copies, f"tables={tables}")
        return tables

    def numbers(self, first: int, count: int) -> Tensor:
        """`count` numbers from `first` on, made on the device."""
        return torch.arange(first, first + count, device=self.device)

    def counters(self, seed: int, stream: Stream, first: int, count: int) -> Tensor:
        """The first random counter in `stream` of `count` shoes, numbered from `first`."""
        return shoe_starts(seed, stream, self.numbers(first, count))

    def empty(self, tables: int) -> Tensor:
        """The words of tables that have no shoe yet."""
        return torch.zeros(self.game.words, tables, dtype=torch.int64, device=self.device)

    def select(self, s: Tensor, rows: Tensor | slice) -> Tensor:
        """The words of some tables, laid out as `empty` does."""
        return s[:, rows].contiguous()

    def put(self, tables: Tables, rows: Tensor, part: Tables) -> None:
        """Write `part` over these rows of `tables`."""
        tables.words[:, rows], tables.counters[rows] = part.words, part.counters

    def shuffled(self, shoes: Tensor) -> Tensor:
        """The words of tables with a new shoe, before any deal."""
        s = self.empty(len(shoes))
        s[COUNTER] = shoes
        self.game.shuffle(s)
        return s

    def start(self, shoes: Tensor) -> tuple[Tensor, State]:
        """Deal the first game of each shoe, and return the words and the state."""
        s = self.empty(len(shoes))
        return s, self.deal(s, torch.ones_like(shoes), shoes.clone())

    def first_games(self, seed: int, numbers: Tensor) -> Tables:
        """Deal the first game of each shoe of `seed` that has one of these numbers."""
        s, _ = self.start(shoe_starts(seed, Stream.CARDS, numbers))
        return Tables(self, s, shoe_starts(seed, Stream.ACTIONS, numbers))

    def rounds(
        self, seed: int, first: int, count: int, may_repeat: bool = False
    ) -> Iterator[tuple[Tensor, Tensor, Tables]]:
        """Deal whole shoes, a game at a time. The caller finishes each batch before the next.

        Yields the indices of the shoes in play, their words before the deal, and their tables.
        With `may_repeat`, the last shoe may be repeated as padding; see `devices.marked_rows`.
        """
        shoes, tables = self.numbers(0, count), self.first_games(seed, self.numbers(first, count))
        undealt = self.shuffled(self.counters(seed, Stream.CARDS, first, count))
        while len(shoes):
            yield shoes, undealt, tables
            more = tables.words[COUNTER] < tables.words[CUT]
            rows = marked_rows(more) if may_repeat else more.nonzero()[:, 0]
            shoes, tables = shoes[rows], tables[rows]
            undealt = tables.words.clone()
            self.deal(tables.words, torch.ones_like(shoes), torch.zeros_like(shoes))

    def all_games(self, team: Team, seed: int, first: int, count: int) -> tuple[Tables, Tensor]:
        """Every game of these shoes as it was dealt, and its payoffs. Player 0 has all seats."""
        dealt, payoffs = [], []
        for shoes, _, tables in self.rounds(seed, first, count):
            dealt.append(tables.copy())
            lineups = shoes.new_zeros((len(shoes), self.game.seats))
            payoffs.append(self.finish(tables, team, lineups).payoff)
        words = self.select(torch.cat([each.words.T for each in dealt]).T, slice(None))
        counters = torch.cat([each.counters for each in dealt])
        return Tables(self, words, counters), torch.cat(payoffs)

    def check(self) -> None:
        """Synchronise, and raise if any step since the last check had an illegal action."""
        if self.illegal.item():
            self.illegal.zero_()
            raise VecgameError(
                f"illegal action in {self.game.name}: choose among those that `legal` marks, "
                f"numbered from 0 as {', '.join(self.game.actions)}"
            )

    @abstractmethod
    def deal(self, s: Tensor, where: Tensor, shoes: Tensor) -> State:
        """Start the next game at the tables where `where` is not 0."""

    @abstractmethod
    def step(
        self, s: Tensor, action: Tensor, shoes: Tensor | None = None, settle: bool = True
    ) -> State:
        """Act at every live table. Given `shoes`, also deal the next game wherever one ends.

        Without `settle`, the payoffs are not valid until `look` is called.
        """

    @abstractmethod
    def look(self, s: Tensor) -> State:
        """Settle the finished games, and return the state of all tables."""

    @abstractmethod
    def finish(self, tables: Tables, team: Team, lineups: Tensor) -> State:
        """Continue the games in place, until each has ended or its player has paused it."""

    @abstractmethod
    def fast_path(
        self, team: Team, lineups: Tensor, games_in_all: int, payoffs: Counter[int] | None
    ) -> PlayShoes | None:
        """A function that does the work of `play_shoes` faster, if this engine has one."""

    def plays_in_kernel(self, team: Team) -> bool:
        """Whether the team plays whole games in one launch, with fixed shapes and no sync."""
        return False

    def roll_out_actions(
        self, tables: Tables, team: Team, lineups: Tensor, redraws: Redraws
    ) -> Tensor:
        """Roll out each action of the seat to act on the same redraws (common random numbers).

        Returns the sums `[2, table, action]` of that seat's payoffs and of its wins. Illegal
        actions and finished tables get 0.
        """
        samples, legal = redraws.samples, legal_mask(self.game, tables.words[LEGAL])
        sums = lineups.new_zeros((2, *legal.shape))
        for choices in _chunks(marked_rows(legal.flatten()), samples):
            rows, action = choices // legal.shape[1], choices % legal.shape[1]
            copies = tables[rows].redrawn(redraws)
            seat = copies.words[SEAT, :, None].clone()
            self.step(copies.words, action.repeat_interleave(samples), settle=False)
            state = self.finish(copies, team, lineups[rows].repeat_interleave(samples, 0))
            results = state.payoff.gather(1, seat).view(len(rows), samples)
            sums[:, rows, action] = torch.stack([results.sum(1), (results > 0).sum(1)])
        return sums

    def try_candidates(
        self, tables: Tables, team: Team, lineups: Tensor, seats: Tensor, candidates: Tensor
    ) -> Tensor:
        """The payoffs `[table, candidate]` of each candidate in `seats[table]`, on one deal."""
        payoffs = lineups.new_empty((len(lineups), len(candidates)), dtype=torch.int32)
        for rows in _chunks(self.numbers(0, len(lineups)), len(candidates)):
            copies = rows.repeat_interleave(len(candidates))
            seat, candidate = seats[copies, None], candidates.repeat(len(rows))[:, None]
            state = self.finish(tables[copies], team, lineups[copies].scatter(1, seat, candidate))
            payoffs[rows] = state.payoff.gather(1, seat).view(len(rows), -1)
        return payoffs

    def play_shoes(
        self,
        team: Team,
        lineups: Tensor,
        seed: int,
        shoes: range,
        games_in_all: int,
        payoffs: Counter[int] | None = None,
    ) -> Tensor:
        """The sums that `drivers.play` describes. `lineups[seat]` has the scored player in `seat`.

        `games_in_all` is the length of the whole match, which decides how much preparation pays.
        If `payoffs` is given, each payoff of the scored player is counted in it, which is slower.
        """
        if play := self.fast_path(team, lineups, games_in_all, payoffs):
            return play(seed, shoes)
        totals = lineups.new_zeros((len(lineups), 3, len(shoes)))  # games, payoff and wins
        for seat, lineup in enumerate(lineups):
            for playing, _, tables in self.rounds(seed, shoes.start, len(shoes), may_repeat=True):
                payoff = self.finish(tables, team, lineup.expand(len(playing), -1)).payoff[:, seat]
                results = torch.ones_like(payoff), payoff, (payoff > 0).int()
                totals[seat][:, playing] += torch.stack(results)
                if payoffs is not None:
                    count_payoffs(payoffs, playing, payoff)
        return shoe_sums(*torch.cat([totals.sum(0, keepdim=True), totals]).unbind(1)).flatten()

    def shortcut(self, team: Team, lineups: Tensor, is_worth_it: bool) -> Shortcut | None:
        """The game's shortcut for the scored player, if it has one and that is a greedy lookup."""
        if not (is_worth_it and isinstance(self.game, HasShortcut)):
            return None
        try:
            program = team.program
        except VecgameError:  # a policy that cannot be tabulated may still be called at its tables
            return None
        if program is None or program.decider is not greedy:
            return None
        return self.game.make_shortcut(program.parameters[int(lineups[0, 0])])

    def action_values(
        self, tables: Tables, team: Team, lineups: Tensor, redraws: Redraws
    ) -> tuple[Tensor, Tensor]:
        """Each action's mean reward and win rate `[table, action]`, by `roll_out_actions`."""
        payoffs, wins = self.roll_out_actions(tables, team, lineups, redraws)
        return payoffs / (redraws.samples * self.game.scale), wins / redraws.samples


def _chunks(rows: Tensor, copies: int) -> tuple[Tensor, ...]:
    """Split `rows` into chunks that are small enough to hold `copies` of each row in memory."""
    most = _MAX_ROLLOUT_TABLES_ON_CUDA if rows.is_cuda else _MAX_ROLLOUT_TABLES
    return rows.split(math.ceil(most / copies)) if len(rows) else ()
