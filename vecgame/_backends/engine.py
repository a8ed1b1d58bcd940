"""Deals and steps batches of tables. The two engines give the same words, bit for bit."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from vecgame._backends import drivers, launch
from vecgame._backends.devices import require_memory
from vecgame._checks import Count, VecgameError, checked
from vecgame.chance import STRIDE, Stream, origin
from vecgame.core import COUNTER, CUT, LEGAL, SEAT, Game, State, legal_mask


class Engine:
    """Runs a game's tensor methods. Only `check` waits for the device.

    `shoes[table]` is always the counter of the next shoe that a table would open. Opening it moves
    that on by one shoe for every table, so no two tables ever share one.
    """

    backend = "torch"
    _copies = 12  # of the words, in temporaries at the worst moment

    def __init__(self, game: Game, device: torch.device) -> None:
        self.game, self.device = game, device
        self._illegal = torch.zeros(1, dtype=torch.int32, device=device)

    def tables(self, wanted: int | None) -> int:
        """How many tables to run at once: `wanted` if they fit, or a number that suits."""
        if wanted is None:
            return 1 << (16 if self.device.type == "cpu" else 20)
        tables: int = checked("tables", wanted, Count)
        require_memory(self.device, tables * self.game.words * 8 * self._copies, f"tables={tables}")
        return tables

    def counters(self, seed: int, stream: Stream, first: int | Tensor, count: int) -> Tensor:
        """Where the shoes numbered from `first` start in a stream."""
        return (torch.arange(count, device=self.device) + first) * STRIDE + origin(seed, stream)

    def empty(self, tables: int) -> Tensor:
        """The words of tables that have no shoe yet."""
        return torch.zeros(self.game.words, tables, dtype=torch.int64, device=self.device)

    def select(self, s: Tensor, rows: Tensor | slice) -> Tensor:
        """The words of some tables, laid out as `empty` does."""
        return s[:, rows].contiguous()

    def shuffled(self, shoes: Tensor) -> Tensor:
        """The words of tables with a new shoe, before any deal."""
        s = self.empty(len(shoes))
        s[COUNTER] = shoes
        self.game.shuffle(s)
        return s

    def start(self, shoes: Tensor) -> tuple[Tensor, State]:
        """The words and state of the first game of each shoe."""
        s = self.empty(len(shoes))
        return s, self.deal(s, torch.ones_like(shoes, dtype=torch.bool), shoes.clone())

    def deal(self, s: Tensor, where: Tensor, shoes: Tensor) -> State:
        """Start the next game at the marked tables."""
        spent = where & (s[COUNTER] >= s[CUT])
        dealt = self.shuffled(shoes).where(spent, s)
        shoes += spent * (len(shoes) * STRIDE)
        self.game.deal(dealt)
        s.copy_(dealt.where(where, s))
        return self._state(s)

    def step(
        self, s: Tensor, action: Tensor, shoes: Tensor | None = None, settle: bool = True
    ) -> State:
        """Act at every live table, and with `shoes` start the next game wherever one ends.

        Without `settle`, payoffs mean nothing until `look` is called.
        """
        chosen = action[:, None] == torch.arange(len(self.game.actions), device=self.device)
        allowed = (legal_mask(self.game, s[LEGAL]) & chosen).any(1)
        self._illegal |= ((s[LEGAL] != 0) & ~allowed).any()
        stepped = s.clone()
        self.game.step(stepped, action * allowed)
        s.copy_(stepped.where(allowed, s))
        state = self.look(s) if settle else self._state(s)
        if shoes is None:
            return state
        dealt = self.deal(s, state.done, shoes)
        return replace(state, seat=dealt.seat, observation=dealt.observation, legal=dealt.legal)

    def look(self, s: Tensor) -> State:
        """Settle the finished games and describe all tables."""
        settled = s.clone()
        self.game.settle(settled)
        s.copy_(settled.where(s[LEGAL] == 0, s))
        return self._state(s)

    def _state(self, s: Tensor) -> State:
        game, done = self.game, s[LEGAL] == 0
        observation = game.observe(s).short()
        payoff = (game.payoffs(s) * done[:, None]).int()
        legal = legal_mask(game, s[LEGAL])
        return State(s[SEAT].clone(), observation, legal, done, payoff, game.scale, observation)

    def check(self) -> None:
        """Raise if any step since the last check was given an illegal action."""
        if self._illegal.item():
            self._illegal.zero_()
            raise VecgameError(
                f"illegal action in {self.game.name}: choose among those that `legal` marks, "
                f"numbered from 0 as {', '.join(self.game.actions)}"
            )


class KernelEngine(Engine):
    """Runs a game's kernel on CPU threads or CUDA.

    On CUDA the same word of neighbouring tables lies together, so that reads coalesce. On the CPU
    the words of one table do, so that they fill few cache lines. Drivers get `s.T` either way.
    """

    backend = "numba"
    _copies = 3

    def empty(self, tables: int) -> Tensor:
        if self.device.type == "cpu":
            return torch.zeros(tables, self.game.words, dtype=torch.int64).T
        return super().empty(tables)

    def select(self, s: Tensor, rows: Tensor | slice) -> Tensor:
        return s.T[rows].contiguous().T if self.device.type == "cpu" else super().select(s, rows)

    def launch(
        self,
        driver: drivers.Driver,
        count: int,
        *arguments: Any,
        decider: drivers.Decider | None = None,
        fixed: bool = False,
    ) -> None:
        """Run a driver over `count` tables or shoes."""
        launch.run(self.game, self.device, driver, decider, count, arguments, fixed)

    def deal(self, s: Tensor, where: Tensor, shoes: Tensor) -> State:
        return self._advance(drivers.DEAL, s, where.long(), shoes)

    def step(
        self, s: Tensor, action: Tensor, shoes: Tensor | None = None, settle: bool = True
    ) -> State:
        if shoes is None:
            return self._advance(drivers.STEP, s, action, action)
        return self._advance(drivers.STEP_AND_DEAL, s, action, shoes)

    def look(self, s: Tensor) -> State:
        return self._advance(drivers.LOOK, s, s[SEAT], s[SEAT])

    def _advance(self, mode: int, s: Tensor, given: Tensor, shoes: Tensor) -> State:
        game, n = self.game, s.shape[1]
        seat = s.new_empty(n)
        seen = s.new_empty((n, len(game.observation_sizes)), dtype=torch.int16)
        final = torch.empty_like(seen) if mode == drivers.STEP_AND_DEAL else seen
        legal = s.new_empty((n, len(game.actions)), dtype=torch.bool)
        done = s.new_empty(n, dtype=torch.bool)
        payoff = s.new_empty((n, game.seats), dtype=torch.int32)
        outputs = seat, seen, final, legal, done, payoff
        self.launch(
            drivers.advance, n, mode, s.T, given.contiguous(), shoes, self._illegal, *outputs
        )
        return State(seat, seen, legal, done, payoff, game.scale, final)
