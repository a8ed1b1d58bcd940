"""Monte Carlo policies. They resample the cards that their seat cannot see, and never read them."""

import torch
from torch import Tensor

from vecgame.checks import Samples, VecgameError, checked
from vecgame.core import Game
from vecgame.engines import Engine, Redraws
from vecgame.games.blackjack import Blackjack
from vecgame.games.blackjack.kernel import DOUBLE, HIT, STAND
from vecgame.policy import Needs, Policy, View, in_batches, one_hot
from vecgame.teams import Policies


class Rollout(Policy):
    """Rolls out each legal action on the same redraws, with `base` then playing every seat."""

    view_needs = Needs.LOOKAHEAD

    def __init__(self, base: Policy, samples: int = 200) -> None:
        self.base, self.samples = base, checked("the samples of rollout", samples, Samples)
        self._team: tuple[Engine, Policies] | None = None

    def __call__(self, view: View) -> Tensor:
        tables = view.redraw()
        engine = tables.engine
        if self._team is None or self._team[0] is not engine:
            self._team = engine, Policies(engine, [self.base])
        lineups = tables.words.new_zeros((len(view.legal), engine.game.seats))
        values, _ = engine.action_values(tables, self._team[1], lineups, Redraws(self.samples))
        return one_hot(values.where(view.legal, -torch.inf).argmax(1), view)


class DrawCount(Policy):
    """Finds how many cards to draw blindly for the most wins: 0 stands, 1 doubles, more hits."""

    view_needs = Needs.LOOKAHEAD

    def __init__(self, game: Game, samples: int = 50) -> None:
        if not isinstance(game, Blackjack):
            raise VecgameError(f"draw_count plays blackjack, not {game.name}")
        self.made_for = game
        self.samples = checked("the samples of draw_count", samples, Samples)

    def __call__(self, view: View) -> Tensor:
        size = max(1, (1 << 16) // self.samples)
        count = in_batches(self._count, view, size)
        action = torch.where((count == 1) & view.legal[:, DOUBLE], DOUBLE, HIT)
        return one_hot(action.where((count > 0) & view.legal[:, HIT], STAND), view)

    def _count(self, view: View) -> Tensor:
        rounds = view.redraw().redrawn(Redraws(self.samples))
        engine, s = rounds.engine, rounds.words
        most = (20 - view.field("total")).clamp(min=0)
        live = torch.arange(s.shape[1], device=s.device)
        won, can_hit = torch.zeros_like(live), view.legal[:, HIT].repeat_interleave(self.samples)
        wins = []
        for count in range(int(most.max()) + 1):
            stood = engine.step(s.clone(), torch.full_like(live, STAND))
            won[live] = (stood.payoff[:, 0] > 0).long()
            wins.append(won.view(len(most), -1).sum(1).where(count <= most, -1))
            state = engine.step(s, torch.where(can_hit, HIT, STAND))
            won[live] = (state.payoff[:, 0] > 0).long()  # a finished round keeps its result
            going = (~state.done).nonzero()[:, 0]
            live, s, can_hit = live[going], engine.select(s, going), state.legal[going, HIT]
        return torch.stack(wins, 1).argmax(1)
