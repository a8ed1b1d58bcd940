"""The engine that runs a game's tensor methods, on any device. It plays games step by step."""

from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor

from vecgame.chance import STRIDE
from vecgame.core import COUNTER, CUT, LEGAL, SEAT, State, legal_mask
from vecgame.engines.devices import marked_rows
from vecgame.engines.drivers import PAUSE
from vecgame.engines.engine import Engine, Redraws, Tables, Team

_MOST_COPIES = 1 << 17  # tables that playouts hold at once


def _pieces(rows: Tensor, copies: int) -> tuple[Tensor, ...]:
    """`rows` in pieces that are small enough to hold `copies` of each row."""
    return rows.split(-(-_MOST_COPIES // copies)) if len(rows) else ()


class TensorEngine(Engine):
    """Edits all tables at once, and restores those that a move does not apply to."""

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

    def plays_in_kernel(self, team: Team) -> bool:
        return False

    def finish(self, tables: Tables, team: Team, lineups: Tensor) -> State:
        s, counters = tables.words, tables.counters
        live = marked_rows(s[LEGAL] != 0)
        playing = tables[live]
        observation = self.game.observe(playing.words).short()
        legal = legal_mask(self.game, playing.words[LEGAL])
        while len(live):
            player = lineups[live, playing.words[SEAT]]
            action = team.act(playing.view(observation, legal), player, playing.counters)
            if (action == PAUSE).any():
                acts = marked_rows(action != PAUSE)
                live, action, playing = live[acts], action[acts], playing[acts]
            state = self.step(playing.words, action, settle=False)
            self.check()
            s[:, live], counters[live] = playing.words, playing.counters + 1
            going = marked_rows(~state.done)
            live, observation, legal = live[going], state.observation[going], state.legal[going]
            playing = Tables(self, self.select(playing.words, going), counters[live])
        return self.look(s)

    def try_actions(self, tables: Tables, team: Team, lineups: Tensor, redraws: Redraws) -> Tensor:
        samples, legal = redraws.samples, legal_mask(self.game, tables.words[LEGAL])
        sums = lineups.new_zeros((2, *legal.shape))
        for choices in _pieces(marked_rows(legal.flatten()), samples):
            rows, action = choices // legal.shape[1], choices % legal.shape[1]
            copies = tables[rows].redrawn(redraws)
            seat = copies.words[SEAT, :, None].clone()
            self.step(copies.words, action.repeat_interleave(samples), settle=False)
            state = self.finish(copies, team, lineups[rows].repeat_interleave(samples, 0))
            results = state.payoff.gather(1, seat).view(len(rows), samples)
            sums[:, rows, action] = torch.stack([results.sum(1), (results > 0).sum(1)])
        return sums

    def audition(
        self, tables: Tables, team: Team, lineups: Tensor, seats: Tensor, candidates: Tensor
    ) -> Tensor:
        payoffs = lineups.new_empty((len(lineups), len(candidates)), dtype=torch.int32)
        for rows in _pieces(self.numbers(0, len(lineups)), len(candidates)):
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
        totals = lineups.new_zeros((len(lineups), 3, len(shoes)))  # games, payoff and wins
        for seat, lineup in enumerate(lineups):
            for playing, _, tables in self.rounds(seed, shoes.start, len(shoes), may_repeat=True):
                payoff = self.finish(tables, team, lineup.expand(len(playing), -1)).payoff[:, seat]
                results = torch.ones_like(payoff), payoff, (payoff > 0).int()
                totals[seat][:, playing] += torch.stack(results)
                if payoffs is not None:
                    real = playing.diff(prepend=playing[:1] - 1) > 0  # the last may stand again
                    values, counts = payoff[real].cpu().unique(return_counts=True)
                    payoffs.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        n, x, wins = torch.cat([totals.sum(0, keepdim=True), totals]).unbind(1)
        return torch.stack([n, x, x * x, x * n, n * n, wins], 1).sum(2).flatten()
