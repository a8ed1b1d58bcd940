"""Many tables of one game, stepped together."""

from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from vecgame.chance import STRIDE, Stream
from vecgame.checks import Seed, VecgameError, checked
from vecgame.core import SEAT, Game, State
from vecgame.engines import Engine, Graphs, Tables, open_engine
from vecgame.engines.devices import marked_rows
from vecgame.engines.processes import CopiedBetweenProcesses
from vecgame.policy import Policy, probabilities, require_fit
from vecgame.teams import sample

__all__ = ["Env"]

# Beyond this a step takes the GPU longer than it takes the host, so a graph would only add a copy.
_MAX_GRAPH_TABLES = 1 << 22
_tensors_of = attrgetter("seat", "observation", "legal", "done", "payoff", "final_observation")


def _step(engine: Engine, words: Tensor, action: Tensor, shoes: Tensor | None) -> Any:
    """Take one step, and return its state as a tuple of tensors, which a graph can return."""
    return _tensors_of(engine.step(words, action, shoes))


class Env(CopiedBetweenProcesses):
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
        graphs: bool = True,
    ) -> None:
        self._engine = engine = open_engine(game, device, backend)
        self.game, self.device, self.backend = game, engine.device, engine.backend
        self.tables = engine.tables(tables)
        # These are only ever edited in place, because a CUDA graph keeps their addresses.
        with torch.inference_mode(False):
            self._words = engine.empty(self.tables)
            self._shoes, self._action_counters, self._action = (
                self._words.new_zeros(self.tables) for _ in range(3)
            )
        self._reseed(seed)
        step = partial(_step, engine, self._words, self._action, self._shoes if autoreset else None)
        graphs = checked("graphs", graphs, bool) and self.tables <= _MAX_GRAPH_TABLES
        self._step = Graphs(self.device, graphs).wrap(step, self.tensors(), recheck=False)

    def _reseed(self, seed: int) -> None:
        seed, engine = checked("seed", seed, Seed), self._engine
        self._words.zero_()
        self._shoes.copy_(engine.counters(seed, Stream.CARDS, 0, self.tables))
        self._action_counters.copy_(engine.counters(seed, Stream.ACTIONS, 0, self.tables))
        self._is_dealt = False

    def tensors(self) -> list[Tensor]:
        """The tensors that a step changes, for the `changes` of `Graphs.wrap`."""
        return [self._words, self._shoes, self._engine.illegal]

    def reset(self, where: Tensor | None = None, *, seed: int | None = None) -> State:
        """Deal the next game at all tables, or at those that `where` marks. A `seed` restarts."""
        self.check()
        if where is not None and (seed is not None or not self._is_dealt):
            raise VecgameError("a first or newly seeded reset must deal to all tables")
        if seed is not None:
            self._reseed(seed)
        marked = self._shoes >= 0 if where is None else self._per_table("where", where).bool()
        state, self._is_dealt = self._engine.deal(self._words, marked, self._shoes), True
        self._step.warm_up()  # done here because it synchronises, which a step must not
        return state

    def step(self, action: Tensor) -> State:
        """Take `action[table]` at each live table; finished tables ignore theirs.

        An illegal action leaves its table as it was. On the CPU that raises at once. A step never
        synchronises a GPU, so there the next `reset` or `check` raises.
        """
        self._require_dealt()
        self._action.copy_(self._per_table("action", action))
        seat, observation, legal, done, payoff, final = self._step()
        if self.device.type == "cpu":
            self.check()
        game = self.game
        return State(seat, observation, legal, done, payoff, game.scale, final, game.fields)

    def act(self, policy: Policy) -> Tensor:
        """Sample an action from `policy` for each table, reproducibly."""
        self._require_dealt()
        # The caller may have edited the last state, or stepped since from a graph of their own.
        state = self._engine.look(self._words)
        require_fit(policy, self.game)
        live = marked_rows(state.legal.any(1))
        action = torch.zeros_like(state.seat)
        if len(live):
            tables = Tables(self._engine, self._words, self._action_counters)
            view = tables.view(state.observation, state.legal)[live]
            action[live] = sample(probabilities(policy, view), self._action_counters[live])
        self._action_counters += self.tables * STRIDE + 1
        return action

    def seen_by(self, seat: int) -> Tensor:
        """What `seat` observes at each table, whether or not it is to act."""
        self._require_dealt()
        s = self._words.clone()
        s[SEAT] = seat
        return self.game.observe(s).short()

    def check(self) -> None:
        """Synchronise, and raise if a step was given an illegal action."""
        self._engine.check()

    def _require_dealt(self) -> None:
        if not self._is_dealt:
            raise VecgameError("call reset() first")

    def _per_table(self, name: str, given: Any) -> Tensor:
        values = torch.as_tensor(given, device=self.device)
        if values.shape != (self.tables,) or values.is_floating_point():
            raise VecgameError(
                f"{name} must hold {self.tables} integers or booleans, one a table, "
                f"not {values.dtype} of shape {list(values.shape)}"
            )
        return values
