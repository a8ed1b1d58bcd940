"""Any game as a batched TorchRL environment, on any device."""

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Binary, Categorical, Composite, MultiCategorical, Unbounded
from torchrl.envs import EnvBase

from vecgame.chance import Stream
from vecgame.checks import Seed, VecgameError, checked
from vecgame.core import CUT, LEGAL, Game, State, legal_mask
from vecgame.engines import open_engine


class TorchRLEnv(EnvBase):  # type: ignore[misc]
    """`tables` games at once: the same ones that `Env` deals for the seed.

    `seat` says who acts, `observation` what it sees and `action_mask` what it may do. `reward` has
    a column for each seat. An illegal action raises: at once on the CPU, else at the next reset.
    """

    def __init__(
        self,
        game: Game,
        tables: int = 1024,
        *,
        seed: int = 0,
        device: str | torch.device = "auto",
        backend: str = "auto",
    ) -> None:
        engine = open_engine(game, device, backend)
        tables = engine.tables(tables)
        super().__init__(device=engine.device, batch_size=[tables])
        self.game, self._engine, self._words = game, engine, engine.empty(tables)
        self._dealt = False
        self._set_seed(seed)

        sizes, actions = game.observation_sizes, len(game.actions)
        self.observation_spec = Composite(
            seat=Categorical(game.seats, (tables,)),
            observation=MultiCategorical(sizes, (len(sizes),)).expand(tables, len(sizes)),
            action_mask=Binary(actions, (tables, actions), dtype=torch.bool),
            shape=(tables,),
        )
        self.action_spec = Categorical(actions, (tables,))
        self.reward_spec = Unbounded((tables, game.seats))
        self.done_spec = Categorical(2, (tables, 1), dtype=torch.bool)

    def _set_seed(self, seed: int | None) -> None:
        """Games in progress go on, and each table's next one opens a shoe of `seed`."""
        if seed is not None:
            seed = checked("seed", seed, Seed)
            self._shoes = self._engine.counters(seed, Stream.CARDS, 0, self.batch_size[0])
            self._words[CUT] = 0

    def _reset(self, tensordict: TensorDictBase | None = None, **_: object) -> TensorDictBase:
        self._engine.check()
        where = None if tensordict is None else tensordict.get("_reset", None)
        if where is None or not self._dealt:
            where = torch.ones_like(self._shoes, dtype=torch.bool)
        self._dealt = True
        return self._described(self._engine.deal(self._words, where.flatten(), self._shoes))

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        if not self._dealt:
            raise VecgameError("call reset() first")
        action, live = tensordict["action"], self._words[LEGAL] != 0
        if action.shape != live.shape or action.is_floating_point():
            raise VecgameError(f"action must hold {len(live)} integers, one a table")
        if "_step" in tensordict and (live & ~tensordict["_step"].flatten()).any():
            raise VecgameError("a partial step can leave out only finished tables")
        state = self._engine.step(self._words, action.to(self.device, torch.int64))
        if live.is_cpu:
            self._engine.check()
        return self._described(state, reward=state.reward * live[:, None])

    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        """A random legal action for each table."""
        legal = legal_mask(self.game, self._words[LEGAL])
        action = (torch.rand(legal.shape, device=self.device) + 2 * legal).argmax(1)
        if tensordict is None:
            tensordict = TensorDict(batch_size=self.batch_size, device=self.device)
        return tensordict.set("action", action)

    def _described(self, state: State, **more: Tensor) -> TensorDictBase:
        entries = {
            "seat": state.seat,
            "observation": state.observation.long(),
            "action_mask": state.legal,
            "done": state.done[:, None],
            "terminated": state.done[:, None].clone(),
        }
        return TensorDict(entries | more, self.batch_size, self.device)
