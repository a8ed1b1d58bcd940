"""Ranks networks by the rollouts that were made for training, so that it takes no more games."""

import torch
from torch import Tensor, nn

from vecgame.models.networks.ensemble import Ensemble
from vecgame.models.networks.outputs import values_of
from vecgame.models.rl.rollouts import Batch

_SIGNIFICANT = 2.5  # standard errors


class Scoreboard(nn.Module):
    """Scores each network by the rollouts of the action that it would take in each state.

    All meet the same states and rollouts, so luck enters only where they choose differently. It is
    a module so that a `NetworkLearner` saves its sums. They have the axis of the runs, `shape`,
    each of which has an equal part of the `networks`.
    """

    states: Tensor
    sums: Tensor  # [2, network]: of the rewards and of the wins
    products: Tensor  # [network, network]: of two networks' rewards, for the standard errors
    latest: Tensor  # [2, network]: the scores and win rates of the last ranking

    def __init__(self, networks: Ensemble, shape: tuple[int, ...], device: torch.device) -> None:
        super().__init__()
        self._networks = (networks,)  # in a tuple, they are not saved
        count = networks.size // torch.Size(shape).numel()
        own = {"states": (), "sums": (2, count), "products": (count, count), "latest": (2, count)}
        for name, sizes in own.items():
            self.register_buffer(name, torch.zeros((*shape, *sizes), device=device))

    @torch.no_grad()
    def add(self, batch: Batch) -> None:
        """Score every network on a batch from which none has learned."""
        batch, axes = batch.without_padding(), self.products.shape[:-1]
        each = Batch(*(x.unsqueeze(-3).expand(*axes, -1, -1) for x in batch))
        seen = (x.flatten(0, -3) for x in (each.observation, each.legal))
        values = values_of(*self._networks, *seen).reshape(each.value.shape)
        rewards, wins = (
            each.of_greedy_action(labels, values).where(each.has_state, 0)
            for labels in (each.value, each.win)
        )
        rewards = rewards - rewards.mean(-2, keepdim=True)
        self.states += batch.has_state.sum(-1)
        self.sums += torch.stack([rewards.sum(-1), wins.sum(-1)], -2)
        self.products += rewards @ rewards.mT

    def close(self, births: Tensor) -> Tensor:
        """The networks from the best to the worst. The sums then start again.

        Late in a run they differ by far less than the noise. So a network loses a place only to one
        that is significantly better. Otherwise the later born, which has learned more, goes first.
        `latest` is left in the order of this ranking.
        """
        rewards, squares = self.sums[..., 0, :], self.products.diagonal(0, -2, -1)
        variances = squares[..., None] + squares[..., None, :] - 2 * self.products
        leads = rewards[..., None, :] - rewards[..., None]
        defeats = (leads > _SIGNIFICANT * variances.clamp(min=0).sqrt()).sum(-1)
        order = _ascending(defeats, -births, -rewards)
        ranked = self.sums.gather(-1, order[..., None, :].expand_as(self.sums))
        self.latest.copy_(ranked / self.states.clamp(min=1)[..., None, None])
        for sums in (self.states, self.sums, self.products):
            sums.zero_()
        return order


def _ascending(*keys: Tensor) -> Tensor:
    """The order that sorts by the first key, then by the second and so on, and last by place."""
    places = torch.arange(keys[0].shape[-1], device=keys[0].device)
    is_after = places[:, None] > places
    for key in reversed(keys):
        mine, theirs = key[..., None], key[..., None, :]
        is_after = (mine > theirs) | ((mine == theirs) & is_after)
    return (is_after.sum(-1) * len(places) + places).argsort(-1)
