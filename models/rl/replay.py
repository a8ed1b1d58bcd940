"""The replay buffer of DQN."""

import torch
from torch import Tensor, nn

from vecgame.chance import below
from vecgame.engines.devices import require_memory
from vecgame.models.networks.ensemble import flat_rows, take_rows
from vecgame.models.rl.decisions import Decisions
from vecgame.models.rl.learner import Setup


class ReplayBuffer(nn.Module):
    """A ring of `size` transitions, from a decision to its seat's next. A checkpoint holds all."""

    added: Tensor

    def __init__(self, setup: Setup, size: int) -> None:
        super().__init__()
        fields, actions = len(setup.game.observation_sizes), len(setup.game.actions)
        require_memory(setup.device, size * (4 * fields + 2 * actions + 13), f"buffer_size={size}")
        seen, mask = ((fields,), torch.int16), ((actions,), torch.bool)
        self._size, self._ranks = size, setup.among_ranks
        self._columns = {
            "observation": seen,
            "legal": mask,
            "action": ((), torch.int64),
            "reward": ((), torch.float32),
            "goes_on": ((), torch.bool),
            "next_observation": seen,
            "next_legal": mask,
        }
        for name, (shape, kind) in self._columns.items():
            stored = torch.zeros((*setup.shape, size, *shape), dtype=kind, device=setup.device)
            self.register_buffer(name, stored)
        self.register_buffer("added", torch.full(setup.shape, 0, device=setup.device))

    def add(self, played: Decisions) -> None:
        """Store the decisions of all ranks in the place of the oldest."""
        goes_on = played.following >= 0
        own_rows = torch.arange(len(played), device=self.added.device)
        following = played.following.where(goes_on, own_rows)
        now = played.observation, played.legal, played.action, played.reward, goes_on
        later = take_rows(played.observation, following), take_rows(played.legal, following)
        mask, *columns = map(self._ranks.gather, (played.mask, *now, *later))

        # If they are too many, an even sample is kept. The places beyond it stay as they are.
        order = torch.arange(min(mask.shape[-1], self._size), device=mask.device)
        so_far = mask.cumsum(-1)
        count = so_far[..., -1:].clamp(max=self._size)
        wanted = order.expand(*mask.shape[:-1], -1)
        if mask.shape[-1] > self._size:
            wanted = order * so_far[..., -1:] // count.clamp(min=1)
        rows = torch.searchsorted(so_far, 1 + wanted).clamp(max=mask.shape[-1] - 1)
        places = flat_rows((self.added[..., None] + order) % self._size, self._size)
        is_new = (order < count).flatten()
        for name, column in zip(self._columns, columns, strict=True):
            stored = self.get_buffer(name).flatten(0, self.added.dim())
            new = take_rows(column, rows).flatten(0, self.added.dim())
            stored[places] = new.where(is_new.view(-1, *[1] * (new.dim() - 1)), stored[places])
        self.added += count[..., 0]

    def random_rows(self, counters: Tensor) -> Tensor:
        """A stored row for each random counter. While none is stored, it has no legal action."""
        return below(counters, self.added.clamp(1, self._size)[..., None])

    def take(self, rows: Tensor) -> list[Tensor]:
        """The columns of these rows, in the order in which `__init__` lists them."""
        return [take_rows(self.get_buffer(name), rows) for name in self._columns]
