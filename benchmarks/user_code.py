"""A network and a game such as users bring, for which no kernel of ours can stand in."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vecgame import Game, TwentyOne
from vecgame.games import cards


class Residual(nn.Module):
    """The small network of docs/extending.md."""

    starts: Tensor

    def __init__(self, game: Game, width: int = 32) -> None:
        super().__init__()
        sizes = torch.tensor(game.observation_sizes)
        self.register_buffer("starts", sizes.cumsum(0) - sizes)
        self.embedding = nn.Embedding(int(sizes.sum()), width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.head = nn.Linear(width, len(game.actions) + 1)

    def forward(self, observation: Tensor, legal: Tensor) -> Tensor:
        x = self.embedding(observation + self.starts).mean(1)
        out: Tensor = self.head(x + self.block(x))
        return out


@dataclass(frozen=True)
class OpenDeck(TwentyOne):
    """Twenty-one in which everyone sees how many cards of each value are left."""

    name = "open_deck"
    table_size = 0
    kernel = None

    @property
    def fields(self) -> tuple[str, ...]:
        of_deck = tuple(f"{name}_left" for name in cards.NAMES)
        return TwentyOne(self.players).fields + of_deck

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        of_deck = tuple(1 + full for full in cards.full_counts(self.decks))
        return super().observation_sizes + of_deck

    def observe(self, s: Tensor) -> Tensor:
        left = cards.counts_in(s[cards.LOW], s[cards.HIGH])
        return torch.column_stack([super().observe(s), *left])
