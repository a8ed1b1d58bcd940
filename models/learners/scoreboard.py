"""Ranks networks by the rollouts that were made for training, so that it takes no more games."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vecgame.models.learners.rollouts import Batch
from vecgame.models.networks.outputs import values_of

_SIGNIFICANT = 2.5  # standard errors


class Scoreboard(nn.Module):
    """Scores each network by the rollouts of the action that it would take in each state.

    All meet the same states and rollouts, so luck enters only where they choose differently. It is
    a module so that a `NetworkLearner` saves its sums.
    """

    states: Tensor
    sums: Tensor  # [2, network]: of the rewards and of the wins
    products: Tensor  # [network, network]: of two networks' rewards, for the standard errors
    latest: Tensor  # [2, network]: the scores and win rates of the last ranking

    def __init__(self, networks: Sequence[nn.Module], device: torch.device) -> None:
        super().__init__()
        self._networks, count = tuple(networks), len(networks)  # as a tuple, they are not saved
        shapes = {
            "states": (),
            "sums": (2, count),
            "products": (count, count),
            "latest": (2, count),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, device=device))

    @torch.no_grad()
    def add(self, batch: Batch) -> None:
        """Score every network on a batch from which none has learned."""
        batch = batch.without_padding()
        values = [values_of(network, batch.observation, batch.legal) for network in self._networks]
        rewards, wins = (
            torch.stack([batch.of_greedy_action(labels, each) for each in values]).where(
                batch.has_state, 0
            )
            for labels in (batch.value, batch.win)
        )
        rewards = rewards - rewards.mean(0)
        self.states += batch.has_state.sum()
        self.sums += torch.stack([rewards.sum(1), wins.sum(1)])
        self.products += rewards @ rewards.T

    def close(self, births: Tensor) -> Tensor:
        """The networks from the best to the worst. The sums then start again.

        Late in a run they differ by far less than the noise. So a network loses a place only to one
        that is significantly better. Otherwise the later born, which has learned more, goes first.
        `latest` is left in the order of this ranking.
        """
        rewards, squares = self.sums[0], self.products.diagonal()
        errors = (squares[:, None] + squares - 2 * self.products).clamp(min=0).sqrt()
        defeats = (rewards - rewards[:, None] > _SIGNIFICANT * errors).sum(1)
        order = _ascending(defeats, -births, -rewards)
        self.latest.copy_(self.sums.index_select(1, order) / self.states.clamp(min=1))
        for sums in (self.states, self.sums, self.products):
            sums.zero_()
        return order


def _ascending(*keys: Tensor) -> Tensor:
    """The order that sorts by the first key, then by the second and so on, and last by place."""
    places = torch.arange(len(keys[0]), device=keys[0].device)
    is_after = places[:, None] > places
    for key in reversed(keys):
        is_after = (key[:, None] > key) | ((key[:, None] == key) & is_after)
    return (is_after.sum(1) * len(places) + places).argsort()
