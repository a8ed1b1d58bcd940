"""Many tables of one game, stepped together."""

from typing import Any

import torch
from torch import Tensor

from vecgame._backends import open_engine
from vecgame._checks import Seed, VecgameError, checked
from vecgame.chance import STRIDE, Stream
from vecgame.core import Game, State
from vecgame.policy import Policy, Tables, View, probabilities, sample

__all__ = ["Env"]


class Env:
    """`tables` games at once. Table i plays shoes i, i + tables, i + 2 tables, ... of the seed.

    With `autoreset`, a step that ends a game also deals the next one: `done`, `reward` and
    `final_observation` then belong to the old game, and the rest of the state to the new one.
    """

    def __init__(
        self,
        game: Game,
        tables: int | None = None,
        *,
        seed: int = 0,
        device: str | torch.device = "auto",
        backend: str = "auto",
        autoreset: bool = False,
    ) -> None:
        self._engine = open_engine(game, device, backend)
        self.game, self.device, self.backend = game, self._engine.device, self._engine.backend
        self.tables = self._engine.tables(tables)
        self._autoreset = autoreset
        self._rewind(seed)

    def _rewind(self, seed: int) -> None:
        seed, engine = checked("seed", seed, Seed), self._engine
        self._words = engine.empty(self.tables)
        self._shoes = engine.counters(seed, Stream.CARDS, 0, self.tables)
        self._actions = engine.counters(seed, Stream.ACTIONS, 0, self.tables)
        self._state: State | None = None

    def reset(self, where: Tensor | None = None, *, seed: int | None = None) -> State:
        """Deal the next game at all tables, or where `where[table]`. A `seed` starts afresh."""
        self.check()
        if where is not None and (seed is not None or self._state is None):
            raise VecgameError("a first or newly seeded reset must deal to all tables")
        if seed is not None:
            self._rewind(seed)
        marked = self._shoes >= 0 if where is None else self._one_a_table("where", where).bool()
        self._state = self._engine.deal(self._words, marked, self._shoes)
        return self._state

    def step(self, action: Tensor) -> State:
        """Take `action[table]` at each live table; finished tables ignore theirs.

        An illegal action leaves its table as it was. The CPU raises at once. A GPU is never waited
        for here, so it raises at the next `reset` or `check`.
        """
        self._started()
        action = self._one_a_table("action", action).long()
        shoes = self._shoes if self._autoreset else None
        self._state = self._engine.step(self._words, action, shoes)
        if self.device.type == "cpu":
            self.check()
        return self._state

    def act(self, policy: Policy) -> Tensor:
        """Sample an action from `policy` for each table, reproducibly."""
        state = self._started()
        policy._require(self.game)
        live = state.legal.any(1).nonzero()[:, 0]
        action = torch.zeros_like(state.seat)
        if len(live):
            tables = Tables(self._engine, self._words, self._actions)
            view = View(state.observation, state.legal, tables)[live]
            action[live] = sample(probabilities(policy, view), self._actions[live])
        self._actions += self.tables * STRIDE + 1
        return action

    def check(self) -> None:
        """Wait for the device, and raise if a step was given an illegal action."""
        self._engine.check()

    def _started(self) -> State:
        if self._state is None:
            raise VecgameError("call reset() first")
        return self._state

    def _one_a_table(self, name: str, given: Any) -> Tensor:
        values = torch.as_tensor(given, device=self.device)
        if values.shape != (self.tables,) or values.is_floating_point():
            raise VecgameError(
                f"{name} must hold {self.tables} integers or booleans, one a table, "
                f"not {values.dtype} of shape {list(values.shape)}"
            )
        return values
