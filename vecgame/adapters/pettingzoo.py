"""Any game as a PettingZoo AEC environment."""

import secrets
import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from vecgame.checks import VecgameError
from vecgame.core import Game, State
from vecgame.env import Env


class PettingZooEnv(AECEnv):  # type: ignore[misc]
    """One table, where `player_i` has seat i. All agents end together, with the game's rewards.

    An illegal action raises, and leaves the game as it was.
    """

    render_mode = None

    def __init__(self, game: Game) -> None:
        super().__init__()
        self._env = Env(game, 1, seed=secrets.randbits(63), device="cpu")
        self.game = game
        self._state: State | None = None
        self.metadata = {"name": game.id, "render_modes": [], "is_parallelizable": False}
        self.possible_agents = [f"player_{seat}" for seat in range(game.seats)]
        self.agents: list[str] = []
        highest, actions = np.array(game.observation_sizes) - 1, len(game.actions)
        self.action_spaces = {agent: spaces.Discrete(actions) for agent in self.possible_agents}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=spaces.Box(0, highest, dtype=np.int16),
                action_mask=spaces.Box(0, 1, (actions,), np.int8),
            )
            for agent in self.possible_agents
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        if options:  # no error, since PettingZoo's own `api_test` gives every environment some
            warnings.warn(f"reset() has no options, and ignores {options}", stacklevel=2)
        state = self._state = self._env.reset(seed=seed)
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[int(state.seat)]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}

    def step(self, action: Any) -> None:
        if not self.agents:
            raise VecgameError("no game is in play: call reset()")
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        if not self.action_space(self.agent_selection).contains(action):
            raise VecgameError(f"{action!r} is not one of the actions of {self.game.name}")
        state = self._state = self._env.step(torch.tensor([int(action)]))
        self.agent_selection = self.agents[int(state.seat)]
        if state.done:
            rewards = (payoff / state.scale for payoff in state.payoff[0].tolist())
            self.rewards = dict(zip(self.agents, rewards, strict=True))
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

    def observe(self, agent: str) -> dict[str, NDArray[Any]]:
        """What `agent` sees. Its mask is empty unless it is to act."""
        if (state := self._state) is None:
            raise VecgameError("call reset() first")
        seat = self.possible_agents.index(agent)
        acts = seat == int(state.seat)
        observation = state.observation if acts else self._env.seen_by(seat)
        return {
            "observation": observation[0].numpy().astype(np.int16),
            "action_mask": state.legal[0].numpy().astype(np.int8) * acts,
        }
