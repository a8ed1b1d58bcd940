"""The original league recipe for twenty-one, as a baseline. docs/comparison.md describes it."""

import copy
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.arena import Arena
from vecgame.checks import Count, Rate, VecgameError
from vecgame.core import Game
from vecgame.games.twenty_one import TwentyOne
from vecgame.games.twenty_one.kernel import FIRST_HAND_FIELD
from vecgame.models.policies.baselines import Random
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.network_learner import NetworkLearner
from vecgame.models.rl.recorder import record
from vecgame.policy import Policy
from vecgame.teams import Policies

SIZE = 4


def _reorder(members: nn.ModuleList, order: list[int]) -> None:
    """Give member i the state that member `order[i]` had."""
    states = [{key: t.clone() for key, t in members[i].state_dict().items()} for i in order]
    for member, state in zip(members, states, strict=True):
        member.load_state_dict(state)


def _four_player(game: Game) -> TwentyOne:
    if not isinstance(game, TwentyOne) or game.players != SIZE:
        raise VecgameError("the original league plays game=twenty_one with four players")
    return game


def _rank_payoffs(totals: Tensor) -> Tensor:
    """The game's `rank` payoffs `[table, seat]`, written out because TorchScript cannot call it."""
    ordered = totals.sort(1).values
    distinct = ordered.diff(dim=1, prepend=ordered[:, :1] * 0) > 0
    higher = ((ordered[:, None] > totals[:, :, None]) & distinct[:, None]).sum(2)
    return (10 - 3 * higher) * (higher < 3) * (totals > 0)


class OriginalNetwork(nn.Module):
    """8-16-24-16-3, on each seat's distance from 21 and its current `rank` payoff."""

    gives_estimates = False  # it imitates actions

    def __init__(self, game: Game) -> None:
        super().__init__()
        self._seats, self._first_total = _four_player(game).players, FIRST_HAND_FIELD
        layers = [m for a, b in pairwise([8, 16, 24, 16, 3]) for m in (nn.Linear(a, b), nn.ReLU())]
        self.layers = nn.Sequential(*layers[:-1])

    def inputs(self, observation: Tensor) -> Tensor:
        """The eight inputs: the player's two, then the others' in seat order."""
        seat = observation[:, :1].long()
        totals = observation[:, self._first_total : self._first_total + self._seats].long()
        others = torch.arange(self._seats - 1, device=seat.device)
        totals = totals.gather(1, torch.cat([seat, others + (others >= seat)], 1))
        distance = (10 * (21 - totals) / 21).masked_fill(totals == 0, -10)
        payoff = _rank_payoffs(totals).float()
        payoff[:, 1:] /= 10
        return torch.stack([distance, payoff], 2).flatten(1)

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        out: Tensor = self.layers(self.inputs(observation))
        return out


class OriginalLeague(NetworkLearner):
    """Behaviour cloning with truncation selection.

    Four networks in fixed seats imitate every move of the last generation, good or bad.
    """

    suits_gpu = False  # its batches are tiny

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 0.005,
        epochs: Count = 2000,
        first_games: Count = 500,
        generation: Count = 200,
        test_games: Count = 1000,
    ) -> None:
        self._game = _four_player(setup.game)
        self._members = nn.ModuleList(setup.network(number) for number in range(SIZE))
        if not isinstance(self._members[0], OriginalNetwork):
            raise VecgameError("learner=original_league needs model=original")
        self._first = copy.deepcopy(self._members[:2])
        default_games = first_games + 20 * generation
        super().__init__(setup, default_games, members=self._members, first=self._first)
        self._lr, self._epochs = lr, epochs
        self._first_games, self._generation, self._test_games = first_games, generation, test_games

    def update(self) -> Mapping[str, Tensor | float]:
        games = self._generation if self.updates else self._first_games
        players: list[Policy] = [NetworkPolicy(member) for member in self._members]
        observation, target, wins = self._play(players if self.updates else [Random()] * 4, games)
        if self.updates:
            best, second = wins.argsort(descending=True, stable=True)[:2].tolist()
            _reorder(self._members, [best, best, second, second])
        shuffled = torch.randperm(len(target), generator=self.setup.generator(self.updates))
        quarters = shuffled.to(target.device).tensor_split(SIZE)
        loss = self._fit([(observation[rows], target[rows]) for rows in quarters])
        if not self.updates:
            self._first.load_state_dict(self._members[:2].state_dict())
        self.games += games
        self.keep_generation(self.updates + 1)
        return {"loss/imitation": loss, "league/hit_rate": target[:, 1].mean()}

    def _play(self, players: list[Policy], games: int) -> tuple[Tensor, Tensor, Tensor]:
        """Observations, their targets (hold, hit, won), and each seat's wins."""
        engine = self.setup.engine
        lineups = torch.arange(SIZE, device=engine.device).expand(games, -1)
        tables = engine.first_games(self.setup.training_seed, engine.numbers(self.games, games))
        moves, end = record(tables, Policies(engine, players), lineups)
        seat, won = moves.observation[:, 0].long(), end.payoff > 0
        hit = moves.action.float()
        target = torch.stack([1 - hit, hit, won[moves.game, seat].float()], 1)

        # A bust adds a row marked hold: the table as it was when that seat's turn ended.
        game, busted = (self._game.hands(end.observation)[0] == 0).nonzero().T
        turn = (moves.game * SIZE + seat).cpu()  # MPS has no "amax" for int64
        last = turn.new_zeros(games * SIZE).scatter_reduce(0, turn, torch.arange(len(turn)), "amax")
        after = moves.observation[last.to(engine.device)[game * SIZE + busted]]
        self._game.hands(after)[0].scatter_(1, busted[:, None], 0)
        holds = target.new_tensor([1, 0, 0]).expand(len(after), -1)
        return torch.cat([moves.observation, after]), torch.cat([target, holds]), won.sum(0)

    def _fit(self, quarters: list[tuple[Tensor, Tensor]]) -> Tensor:
        """Full-batch gradient descent on the L1 loss, each member on its own rows."""
        losses = []
        for member, (observation, target) in zip(self._members, quarters, strict=True):
            assert isinstance(member, OriginalNetwork)
            inputs, weights = member.inputs(observation), list(member.parameters())
            for _ in range(self._epochs):
                loss = nn.functional.l1_loss(member.layers(inputs), target)
                gradients = torch.autograd.grad(loss, weights)
                with torch.no_grad():
                    for weight, gradient in zip(weights, gradients, strict=True):
                        weight.sub_(gradient, alpha=self._lr)
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def closing_report(self) -> dict[str, Any]:
        """Two final networks against two first ones: in seats 0 and 1, and then rotated."""
        networks = [self._members[0], self._members[2], *self._first]
        team = Policies(self.setup.engine, [NetworkPolicy(n) for n in networks], lookups=False)
        results = [
            Arena(self.setup.engine, team, [(number + seat) % SIZE for seat in range(SIZE)]).play(
                SIZE * self._test_games, self.setup.seed ^ 1
            )
            for number in range(SIZE)
        ]
        fixed = [result.seats[seat].win_rate for seat, result in enumerate(results)]
        rotated = [result.win_rate for result in results]
        lines = [
            f"closing test, {self._test_games:,} deals; win rates of final, final, first, first"
        ]
        for name, rates in (("fixed seats", fixed), ("rotated", rotated)):
            lines.append(f"  {name:12}" + "".join(f"{rate:7.3f}" for rate in rates))
        test = {"games": self._test_games, "win_rate": fixed, "win_rate_rotated": rotated}
        return {"closing_test": test, "summary": "\n".join(lines)}

    def best_network(self) -> nn.Module:
        return self._members[0]

    def take_weights(self, network: nn.Module) -> None:
        for member in self._members:
            member.load_state_dict(network.state_dict())
