"""The engine that runs a game's tensor methods, on any device. It plays games step by step."""

from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor

from vecgame.chance import STRIDE
from vecgame.core import COUNTER, CUT, LEGAL, SEAT, State, legal_mask
from vecgame.engines.engine import Engine, PlayShoes, Tables, Team
from vecgame.engines.stepwise import finish_stepwise

_WORTH_A_SHORTCUT = 100_000  # games; a shorter match is not worth preparing one


class TensorEngine(Engine):
    """Applies each move to all tables at once, and restores those that it was not meant for."""

    backend = "torch"
    copies = 12

    def deal(self, s: Tensor, where: Tensor, shoes: Tensor) -> State:
        where = where.bool()
        spent = where & (s[COUNTER] >= s[CUT])
        dealt = self.shuffled(shoes).where(spent, s)
        shoes += spent * (len(shoes) * STRIDE)
        self.game.deal(dealt)
        s.copy_(dealt.where(where, s))
        return self._state(s)

    def step(
        self, s: Tensor, action: Tensor, shoes: Tensor | None = None, settle: bool = True
    ) -> State:
        chosen = action[:, None] == torch.arange(len(self.game.actions), device=self.device)
        allowed = (legal_mask(self.game, s[LEGAL]) & chosen).any(1)
        self.illegal |= ((s[LEGAL] != 0) & ~allowed).any()
        stepped = s.clone()
        self.game.step(stepped, action * allowed)
        s.copy_(stepped.where(allowed, s))
        state = self.look(s) if settle else self._state(s)
        if shoes is None:
            return state
        dealt = self.deal(s, state.done, shoes)
        return replace(state, seat=dealt.seat, observation=dealt.observation, legal=dealt.legal)

    def look(self, s: Tensor) -> State:
        settled = s.clone()
        self.game.settle(settled)
        s.copy_(settled.where(s[LEGAL] == 0, s))
        return self._state(s)

    def _state(self, s: Tensor) -> State:
        game, done = self.game, s[LEGAL] == 0
        observation = game.observe(s).short()
        payoff = (game.payoffs(s) * done[:, None]).int()
        legal = legal_mask(game, s[LEGAL])
        seat = s[SEAT].clone()
        return State(seat, observation, legal, done, payoff, game.scale, observation, game.fields)

    def finish(self, tables: Tables, team: Team, lineups: Tensor) -> State:
        finish_stepwise(tables, team, lineups, self._state(tables.words))
        return self.look(tables.words)

    def fast_path(
        self, team: Team, lineups: Tensor, games_in_all: int, payoffs: Counter[int] | None
    ) -> PlayShoes | None:
        if shortcut := self.shortcut(team, lineups, games_in_all >= _WORTH_A_SHORTCUT):
            # The only seat's own sums repeat those over all seats.
            return lambda seed, shoes: shortcut.play_on_tensors(seed, shoes, payoffs).repeat(2)
        return None
