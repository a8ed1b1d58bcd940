"""The 38-5-1 blackjack network, kept as a baseline. docs/comparison.md describes it."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Rate, VecgameError
from vecgame.core import Game
from vecgame.games.blackjack import Blackjack
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.network_learner import NetworkLearner
from vecgame.models.rl.optimiser import ema_update
from vecgame.models.rl.recorder import record
from vecgame.teams import Policies

_SCORES = 19  # 2 to 20
_EMA_RATE = 0.01
_BYTES_A_ROUND = 4096  # generously


class TinyNetwork(nn.Module):
    """One-hot scores of player and dealer, five sigmoid units, and one output: hit above 0.5."""

    gives_estimates = False

    def __init__(self, game: Game) -> None:
        super().__init__()
        if not isinstance(game, Blackjack):
            raise VecgameError("the 38-5-1 network plays blackjack")
        self._fields = [game.fields.index(name) for name in ("total", "dealer_total")]
        self._scores = _SCORES  # TorchScript reads attributes, but no globals
        hidden, output = nn.Linear(2 * _SCORES, 5), nn.Linear(5, 1)
        self.layers = nn.Sequential(hidden, nn.Sigmoid(), output, nn.Sigmoid())
        for layer in (hidden, output):  # with smaller weights, all hands swing to one action
            nn.init.uniform_(layer.weight, -1, 1)

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        """The output as the value of hitting, beside 0.5 for standing and less for all else."""
        scores = torch.arange(2, 2 + self._scores, device=observation.device)
        totals = torch.stack([observation[:, field] for field in self._fields], 1)
        hit = self.layers((totals[:, :, None] == scores).flatten(1).float())
        return torch.cat([torch.full_like(hit, 0.5), hit, torch.zeros_like(hit).expand(-1, 4)], 1)


class TinyBackprop(NetworkLearner):
    """Reward-penalty learning: it repeats the decisions of won rounds and reverses the others.

    Where both actions mostly lose, each teaches the other and the output hovers about 0.5, so the
    weights of any one moment choose there by chance. The result is their EMA.
    """

    suits_gpu = False  # its batches are tiny

    def __init__(self, setup: Setup, lr: Rate = 4.0, batch: Count = 256) -> None:
        self._network = setup.network()
        if not isinstance(self._network, TinyNetwork):
            raise VecgameError("learner=tiny_backprop needs model=tiny")
        self._average = copy.deepcopy(self._network)
        super().__init__(setup, 500_000, network=self._network, average=self._average)
        self._lr, self._batch = lr, batch

    def memory_needed(self) -> float:
        return self._batch * _BYTES_A_ROUND

    def update(self) -> Mapping[str, Tensor | float]:
        engine = self.setup.engine
        rounds = engine.numbers(self.games, self._batch)
        tables = engine.first_games(self.setup.training_seed, rounds)
        team = Policies(engine, [NetworkPolicy(self._network)])
        moves, end = record(tables, team, torch.zeros_like(rounds)[:, None])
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
        ema_update(self._average, self._network, _EMA_RATE)
        self.games += self._batch
        self.keep_generation(self.updates + 1, ratio=4)
        return {"loss/choice": loss.detach()}

    def best_network(self) -> nn.Module:
        return self._average

    def take_weights(self, network: nn.Module) -> None:
        for mine in (self._network, self._average):
            mine.load_state_dict(network.state_dict())
