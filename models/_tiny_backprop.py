"""The 38-5-1 blackjack network, kept as a baseline. docs/agents.md describes it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vecgame._backends.devices import require_memory
from vecgame._checks import Count, Rate, VecgameError
from vecgame._playouts import deal, finish
from vecgame.core import Game
from vecgame.games.blackjack import Blackjack
from vecgame.models._learner import Setup
from vecgame.models._network_learner import NetworkLearner
from vecgame.models._recorder import record
from vecgame.policy import Policies

_SCORES = 19  # 2 to 20


class TinyNetwork(nn.Module):
    """One-hot scores of player and dealer, five sigmoid units, and one output: hit above 0.5."""

    def __init__(self, game: Game) -> None:
        super().__init__()
        if not isinstance(game, Blackjack):
            raise VecgameError("the 38-5-1 network plays blackjack")
        self.layers = nn.Sequential(
            nn.Linear(2 * _SCORES, 5), nn.Sigmoid(), nn.Linear(5, 1), nn.Sigmoid()
        )

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        """The output as the value of hitting, beside 0.5 for standing and less for all else."""
        scores = torch.arange(2, 2 + _SCORES, device=observation.device)
        hit = self.layers((observation[:, (0, 3), None] == scores).flatten(1).float())
        return torch.cat([torch.full_like(hit, 0.5), hit, hit.new_zeros((len(hit), 4))], 1)


class TinyBackprop(NetworkLearner):
    """Repeats the decisions of won rounds and reverses those of lost ones."""

    def __init__(self, setup: Setup, lr: Rate = 2.0, batch: Count = 256) -> None:
        self._network = setup.network()
        if not isinstance(self._network, TinyNetwork):
            raise VecgameError("learner=tiny_backprop needs model=tiny")
        super().__init__(setup, 1_000_000, network=self._network)
        require_memory(setup.device, batch * 4096, f"learner.batch={batch}")
        self._lr, self._batch = lr, batch

    def update(self) -> Mapping[str, Tensor | float]:
        engine = self.setup.engine
        tables = deal(engine, self.setup.seed, self.games, self._batch)
        lineups = torch.zeros_like(tables.counters)[:, None]
        moves, end = record(tables, Policies(engine, [self.policy()]), lineups)
        chosen = moves.legal[:, 1]  # a forced stand is no decision
        game, hit = moves.game[chosen], moves.action[chosen] == 1

        # Decision t of T carries t/T of the error, and a push teaches nothing.
        counts, order = game.bincount(minlength=self._batch), game.argsort(stable=True)
        t = order.argsort() - (counts.cumsum(0) - counts)[game] + 1
        result = end.payoff[game, 0]
        weight = t / counts[game] * (result != 0)
        output = self._network(moves.observation[chosen], moves.legal[chosen])[:, 1]
        loss = (weight * (output - (hit == (result > 0)).float()) ** 2).sum() / self._batch

        weights = list(self._network.parameters())
        with torch.no_grad():
            for part, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
                part.sub_(gradient, alpha=self._lr)
        self.games += self._batch
        self._keep(self.updates + 1, ratio=4)
        return {"loss/choice": loss.detach()}

    def closing_report(self) -> dict[str, Any]:
        """The win rate on fresh rounds: of all of them, and of those that were not pushes."""
        engine, games = self.setup.engine, 200_000
        tables = deal(engine, self.setup.seed, self.games, games)
        lineups = torch.zeros_like(tables.counters)[:, None]
        payoff = finish(tables, Policies(engine, [self.policy()]), lineups).payoff
        wins, decided = int((payoff > 0).sum()), int((payoff != 0).sum())
        rates = {"win_rate": wins / games, "win_rate_decided": wins / decided}
        summary = (
            f"wins {wins / games:.1%} of {games:,} rounds, {wins / decided:.1%} of decided ones"
        )
        return {**rates, "summary": summary}

    def _best(self) -> nn.Module:
        return self._network

    def _start_from(self, network: nn.Module) -> None:
        self._network.load_state_dict(network.state_dict())
