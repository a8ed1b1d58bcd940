"""One-seat games as Gymnasium environments, single and vector.

Gymnasium's agents may take any action of the space, so an illegal one is played as the first legal
one, which in blackjack is to stand. `info["illegal_action"]` tells.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.core import Game, State
from vecgame.env import Env
from vecgame.games.blackjack import Blackjack
from vecgame.policy import Policy, View, certainly

Array: TypeAlias = NDArray[Any]
Info: TypeAlias = dict[str, Any]

BLACKJACK_V1 = Blackjack(decks=0, double_on="none", max_split_hands=1, naturals="gymnasium")


class _Spaces:
    """A game's observations and actions as Gymnasium's agents know them."""

    def __init__(self, game: Game) -> None:
        if game.seats != 1:
            raise VecgameError(f"{game.name} has {game.seats} seats: use PettingZooEnv")
        self.like_v1 = (
            isinstance(game, Blackjack)
            and (game.naturals, game.dealer_shows) == ("gymnasium", "upcard")
            and (game.double_on, game.max_split_hands, game.late_surrender) == ("none", 1, False)
        )
        self.actions = 2 if self.like_v1 else len(game.actions)
        self.action: spaces.Space[Any] = spaces.Discrete(self.actions)
        self.observation: spaces.Space[Any] = (
            spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)])
            if self.like_v1
            else spaces.MultiDiscrete([*game.observation_sizes, *[2] * self.actions])
        )

    def rows(self, observation: Tensor, legal: Tensor) -> Array:
        """int64 `[table, field]`. The mask is part of it: two cards that make 11 are not three."""
        seen = observation.numpy().astype(np.int64)
        if not self.like_v1:
            return np.concatenate([seen, legal.numpy()], 1)
        total, soft, _, shown, shows_ace = seen.T
        return np.stack([total, shown - 10 * shows_ace, soft], 1)

    def batch(self, observation: Tensor, legal: Tensor) -> Any:
        """`rows` as a member of the batched space."""
        rows = self.rows(observation, legal)
        return tuple(rows.T) if self.like_v1 else rows

    def mask(self, legal: Tensor) -> Array:
        return legal.numpy()[:, : self.actions].astype(np.int8)

    def played(self, actions: ArrayLike, legal: Tensor) -> tuple[Tensor, Array]:
        """What is played for `actions`, and which of them were illegal."""
        wanted, mask = np.asarray(actions), legal.numpy()
        fits = wanted.shape == (len(mask),) and wanted.dtype.kind in "biu"
        if not fits or wanted.min() < 0 or wanted.max() >= self.actions:
            raise VecgameError(
                f"expected {len(mask)} action(s) from 0 to {self.actions - 1}, not {wanted}"
            )
        wanted = wanted.astype(np.int64)
        allowed = mask[np.arange(len(mask)), wanted]
        return torch.from_numpy(np.where(allowed, wanted, mask.argmax(1))), ~allowed & mask.any(1)


class _Agent(Policy):
    def __init__(self, known: _Spaces, act: Callable[[Any], ArrayLike]) -> None:
        self._spaces, self._act = known, act

    def __call__(self, view: View) -> Tensor:
        observation, legal = view.observation.cpu(), view.legal.cpu()
        action, _ = self._spaces.played(self._act(self._spaces.batch(observation, legal)), legal)
        return certainly(action.to(view.legal.device), view)


class _Tables:
    """What the single and the vector environment share."""

    np_random: np.random.Generator

    def __init__(self, game: Game, tables: int, autoreset: bool = False) -> None:
        self._env = Env(game, tables, device="cpu", autoreset=autoreset)
        self._spaces = _Spaces(game)
        self._last: State | None = None
        self.game = game

    @property
    def _state(self) -> State:
        if self._last is None:
            raise VecgameError("call reset() first")
        return self._last

    def _deal(self, seed: int | None, where: Any = None) -> State:
        if seed is None and self._last is None:  # unseeded environments must differ
            seed = int(self.np_random.integers(2**63))
        self._last = self._env.reset(where, seed=seed)
        return self._last

    def _play(self, actions: ArrayLike) -> tuple[State, Array]:
        action, illegal = self._spaces.played(actions, self._state.legal)
        self._last = self._env.step(action)
        return self._last, illegal

    def as_policy(self, act: Callable[[Any], ArrayLike]) -> Policy:
        """An agent as a policy to grade or match. `act` maps a batch of observations to actions."""
        return _Agent(self._spaces, act)


class GymnasiumEnv(_Tables, gymnasium.Env[Any, Any]):
    """One table, one game an episode. By default it has the rules and spaces of `Blackjack-v1`."""

    def __init__(self, game: Game = BLACKJACK_V1, *, render_mode: None = None) -> None:
        if render_mode is not None:
            raise VecgameError(f"there is no render_mode {render_mode!r}")
        super().__init__(game, 1)
        self.observation_space, self.action_space = self._spaces.observation, self._spaces.action

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        return self._seen(self._deal(seed))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._state.done:
            raise VecgameError("the game is over: call reset()")
        state, illegal = self._play([action])
        observation, info = self._seen(state)
        info["illegal_action"] = bool(illegal[0])
        return observation, state.payoff.item() / state.scale, bool(state.done), False, info

    def action_masks(self) -> Array:
        """The legal actions, where maskable agents such as sb3-contrib's look for them."""
        return np.asarray(self._spaces.mask(self._state.legal)[0], bool)

    def _seen(self, state: State) -> tuple[Any, Info]:
        row = self._spaces.rows(state.observation, state.legal)[0]
        observation = tuple(row.tolist()) if self._spaces.like_v1 else row
        return observation, {"action_mask": self._spaces.mask(state.legal)[0]}


class GymnasiumVectorEnv(_Tables, VectorEnv[Any, Any, Array]):
    """`num_envs` tables in one batch, under any of Gymnasium's three autoreset modes."""

    def __init__(
        self,
        game: Game = BLACKJACK_V1,
        num_envs: int = 1024,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        modes = [mode.value for mode in AutoresetMode]
        if autoreset_mode not in [*AutoresetMode, *modes]:
            raise VecgameError(f"autoreset_mode must be one of {modes}, not {autoreset_mode!r}")
        self._mode = AutoresetMode(autoreset_mode)
        super().__init__(game, num_envs, autoreset=self._mode is AutoresetMode.SAME_STEP)
        self.metadata = {"autoreset_mode": self._mode}
        self.num_envs = self._env.tables
        self.single_observation_space = self._spaces.observation
        self.single_action_space = self._spaces.action
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Deal to all tables, or to those of `options["reset_mask"]`. One seed serves them all."""
        state = self._deal(seed, (options or {}).get("reset_mask"))
        super().reset(seed=seed)
        return self._seen(state)

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        over = ~self._state.legal.any(1)
        if self._mode is AutoresetMode.DISABLED and over.any():
            raise VecgameError("a game is over: call reset() with options={'reset_mask': ...}")
        state, illegal = self._play(actions)
        if over.any():
            state = self._deal(None, over)
        observation, info = self._seen(state, illegal_action=illegal)
        done = state.done.numpy()
        if self._mode is AutoresetMode.SAME_STEP and done.any():
            final = self._spaces.rows(state.final_observation, torch.zeros_like(state.legal))
            info |= {"final_obs": final, "_final_obs": done, "final_info": {}, "_final_info": done}
        reward = state.payoff.numpy()[:, 0] / state.scale
        return observation, reward, done.copy(), np.zeros_like(done), info

    def _seen(self, state: State, **info: Array) -> tuple[Any, Info]:
        info["action_mask"] = self._spaces.mask(state.legal)
        present = {f"_{key}": np.ones(self.num_envs, bool) for key in info}
        return self._spaces.batch(state.observation, state.legal), info | present
