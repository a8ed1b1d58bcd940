"""A game, its solver and a network from outside the package. docs/extending.md explains them.

From the top of the repository, `python examples/higher_lower.py [key=value ...]` checks the game,
then trains the network on it. The two files under examples/conf name the classes.
"""

import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from vecgame import Game, Policy, View
from vecgame.chance import below
from vecgame.core import COUNTER, LEGAL, OWN
from vecgame.policy import tabulate
from vecgame.solver import Solver
from vecgame.testing import check_game

SHOWN, HIDDEN, GUESS, WORDS = range(OWN, OWN + 4)


@dataclass(frozen=True)
class HigherLower(Game):
    """See a card, and guess if a hidden one is lower or higher. Right wins 1, wrong loses 1."""

    ranks: int = 13

    name = "higher_lower"
    version = 1
    actions = ("lower", "higher")
    words = WORDS
    baselines = ("random", "optimal")

    @property
    def fields(self) -> tuple[str, ...]:
        return ("shown",)

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self.ranks,)

    def _draw(self, s: Tensor) -> Tensor:
        card = below(s[COUNTER], self.ranks)
        s[COUNTER] += 1
        return card

    def deal(self, s: Tensor) -> None:
        s[SHOWN], s[HIDDEN] = self._draw(s), self._draw(s)
        s[LEGAL] = 0b11

    def step(self, s: Tensor, action: Tensor) -> None:
        s[GUESS] = 2 * action - 1
        s[LEGAL] = 0

    def payoffs(self, s: Tensor) -> Tensor:
        return (s[GUESS] * (s[HIDDEN] - s[SHOWN]).sign())[:, None]

    def observe(self, s: Tensor) -> Tensor:
        return s[SHOWN, :, None]

    def redraw(self, s: Tensor) -> None:
        s[HIDDEN] = self._draw(s)

    # The rest is optional. It lets a policy be asked once about each observation.

    @property
    def table_size(self) -> int:
        return self.ranks

    def observations(self) -> tuple[Tensor, Tensor]:
        shown = torch.arange(self.ranks, dtype=torch.int16)[:, None]
        return shown, torch.ones(self.ranks, 2, dtype=torch.bool)

    def index(self, observation: Tensor, legal: Tensor) -> Tensor:
        return observation[:, 0].long()

    def make_solver(self) -> Solver:
        return HigherLowerSolver(self)


class HigherLowerSolver(Solver):
    """Grades a policy by its regret: what it wins less than perfect play does."""

    def __init__(self, game: HigherLower) -> None:
        self.game, ranks = game, torch.arange(game.ranks)
        higher = (ranks - ranks[:, None]).sign().double().mean(1)
        self.values = torch.stack([-higher, higher], 1)  # [shown card, action]

    def grade(self, policy: Policy) -> dict[str, Any]:
        value = float((tabulate(policy, self.game) * self.values).sum(1).mean())
        return {"value": [value], "regret": float(self.values.amax(1).mean()) - value}

    def action_values(self, view: View) -> Tensor:
        return self.values[view.field("shown").long().cpu()]

    def policies(self) -> dict[str, Policy]:
        return {"optimal": TowardsTheMiddle(self.game.ranks)}


class TowardsTheMiddle(Policy):
    """Guesses higher on a low card, and lower on a high one."""

    def __init__(self, ranks: int) -> None:
        self.ranks = ranks

    def __call__(self, view: View) -> Tensor:
        is_low = 2 * view.field("shown") < self.ranks
        return torch.stack([~is_low, is_low], 1).float()


class Embeddings(nn.Module):
    """Adds up a learned vector for each field of the observation. It fits any game."""

    def __init__(self, game: Game, width: int = 16) -> None:
        super().__init__()
        self.fields = nn.ModuleList(nn.Embedding(size, width) for size in game.observation_sizes)
        self.head = nn.Linear(width, len(game.actions) + 1)

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        """A value for each action, then the logit of winning."""
        vectors = [embed(observation[:, f].long()) for f, embed in enumerate(self.fields)]
        out: Tensor = self.head(torch.stack(vectors).sum(0).relu())
        return out


if __name__ == "__main__":
    check_game(HigherLower())
    print("HigherLower keeps the contract", flush=True)
    train = [sys.executable, "train.py", "--config-dir", "examples/conf"]
    keys = ["game=higher_lower", "model=embeddings", "games=400000", "learner.lr=0.03"]
    sys.exit(subprocess.call([*train, *keys, *sys.argv[1:]]))
