"""Estimates how much memory a network needs, before it is allocated."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from vecgame.core import Game
from vecgame.engines import TensorEngine
from vecgame.engines.devices import CPU, free_memory, require_memory

MIN_WEIGHT_COPIES = 3  # a learner holds its weights, a gradient and a checkpoint
_BYTES_PER_GAME = 1024  # a generous bound on its words, rollouts and inputs


@contextmanager
def refusing_huge_models() -> Iterator[None]:
    """Raise while a model is being built, at the first layer that would not fit in memory.

    PyTorch registers a layer's weights before it fills them, and until then they take no memory.
    """
    total, free = 0, free_memory(CPU)

    def count(module: nn.Module, name: str, weights: Tensor | None) -> None:
        nonlocal total
        total += 0 if weights is None or nn.parameter.is_lazy(weights) else weights.nbytes
        if MIN_WEIGHT_COPIES * total > free:
            require_memory(CPU, MIN_WEIGHT_COPIES * total, "the model, with only its first layers,")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def weight_bytes(network: nn.Module) -> int:
    """The size of one copy of the network."""
    return sum(weights.nbytes for weights in network.parameters())


@torch.no_grad()
def bytes_of_a_row(network: nn.Module, game: Game, device: torch.device) -> int:
    """The memory of one row of a training batch: every layer's output, and two gradients."""
    network = copy.deepcopy(network).eval()  # a call may change it, as with batch normalisation
    sizes, rows = [0], 2

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        sizes.append(output.nbytes // rows if isinstance(output, Tensor) else 0)

    _, state = TensorEngine(game, CPU).start(torch.arange(rows))
    with ExitStack() as hooks:
        for layer in network.modules():
            if not list(layer.children()) and not isinstance(layer, torch.jit.ScriptModule):
                hooks.enter_context(layer.register_forward_hook(note))
        network(state.observation.to(device), state.legal.to(device))
    return _BYTES_PER_GAME + sum(sizes) + 2 * max(sizes)
