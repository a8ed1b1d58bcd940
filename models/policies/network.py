"""The policy that follows a network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, cast

import torch
from torch import Tensor, nn

from vecgame.checks import Range, checked
from vecgame.engines.devices import CPU
from vecgame.models.networks import in_kernel
from vecgame.models.networks.mlp import MLP, is_plain_mlp
from vecgame.models.networks.outputs import in_chunks, of_legal_actions, outputs
from vecgame.policy import Policy, Program, View, one_hot


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    """Put a network in eval mode for a while, and then restore the mode of each module."""
    learning = [part for part in network.modules() if part.training] if network.training else []
    for part in learning:
        part.training = False
    try:
        yield
    finally:
        for part in learning:
            part.training = True


class NetworkPolicy(Policy):
    """Takes the legal action of highest value or, with a temperature, samples their softmax."""

    # Whether the outputs estimate rewards and wins. Those of a mixed strategy are only logits.
    gives_estimates = True

    def __init__(self, network: nn.Module, temperature: float = 0) -> None:
        self.network = network
        self.temperature = checked("temperature", temperature, Annotated[float, Range(0)])
        self.gives_estimates = not temperature and getattr(network, "gives_estimates", True)

    @property
    def acting(self) -> str:
        """How it chooses its actions: "sampled" or "greedy"."""
        return "sampled" if self.temperature else "greedy"

    @property
    def _is_plain(self) -> bool:
        """Whether neither it nor its network has any code of a user's."""
        is_unchanged = type(self) is NetworkPolicy and "values" not in vars(self)
        return is_unchanged and is_plain_mlp(self.network)

    @property
    def is_thread_safe(self) -> bool:  # type: ignore[override]
        return self._is_plain and next(self.network.parameters()).is_cpu

    @property
    def quickest_device(self) -> torch.device:
        device = next(self.network.parameters()).device
        return device if device.type == "cuda" else CPU

    def pausing_program(self) -> Program | None:
        return (
            in_kernel.program(cast(MLP, self.network), self.temperature) if self._is_plain else None
        )

    def __repr__(self) -> str:
        weights = sum(part.numel() for part in self.network.parameters())
        network = f"{type(self.network).__name__} of {weights:,} weights"
        return super().__repr__().replace("(", f"({network}, ", 1)

    @torch.no_grad()
    def values(self, view: View) -> tuple[Tensor, Tensor]:
        """The value of each action, -inf if it is illegal, and the chance of winning."""
        device = next(self.network.parameters()).device
        there = view.to(device)
        with _evaluating(self.network):
            values, win = (part.to(view.legal.device) for part in outputs(self.network, there))
        game, are_rewards = (
            view.game or self.made_for,
            self.gives_estimates and not self.temperature,
        )
        bounds = game.reward_range if game and are_rewards else None
        return of_legal_actions(values, view.legal, bounds), win.sigmoid()

    def estimates(self, view: View) -> Tensor:
        return in_chunks(lambda part: torch.column_stack(self.values(part)), self.network, view)

    def __call__(self, view: View) -> Tensor:
        values, _ = self.values(view)
        if self.temperature:
            gaps = values - values.amax(-1, keepdim=True)
            logits = gaps / min(max(self.temperature, 1e-20), 1e20)  # within float32
            if logits.is_cpu:  # where a softmax along a short last axis is very slow
                return logits.mT.softmax(-2).mT.contiguous()
            return logits.softmax(-1)
        return one_hot(values.argmax(-1), view)
