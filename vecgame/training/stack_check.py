"""Finds out, before a group trains, whether its stack is right on this device and how many fit."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vecgame.engines.devices import free_memory, sync_is_slow
from vecgame.models import CFR, DQN, PPO, Learner, Mirror
from vecgame.models.learners.graphed_stack import CFRStack, DQNStack, MirrorStack, PPOStack
from vecgame.models.learners.selfplay import SelfPlay, SelfPlayStack
from vecgame.models.learners.stack import Stack
from vecgame.training.config import TrainConfig
from vecgame.training.prepare import prepare_learner, with_graphs
from vecgame.training.ranks import Ranks

# By the exact class, since a stack would ignore what a subclass has changed.
STACKS: dict[type, type[Stack[Any]]] = {
    SelfPlay: SelfPlayStack,
    PPO: PPOStack,
    Mirror: MirrorStack,
    DQN: DQNStack,
    CFR: CFRStack,
}

_UPDATES = 3
# Of the change that those updates make. Adam enlarges the rounding errors of tiny gradients.
_TOLERANCE = 0.05
_MEMORY_SHARE = 0.5  # of the free memory; the rest is for tabulating and grades
_failed_devices: set[torch.device] = set()


def most_members(configs: Sequence[TrainConfig]) -> int:
    """How many runs like these a stack may have: 1 if it learns otherwise than they do alone."""
    alone, members = ([prepare_learner(each, None, Ranks()) for each in configs] for _ in range(2))
    device, kind = alone[0].setup.device, STACKS[type(alone[0])]
    if device not in _failed_devices and not _learn_alike(alone, members, kind):
        _failed_devices.add(device)
        warnings.warn(
            f"on {device}, runs that train together learn otherwise than they do alone, so this "
            "sweep runs its jobs in turn; together=false does so from the start",
            stacklevel=2,
        )
    if device in _failed_devices:
        return 1
    needed = with_graphs(alone[0], kind.bytes_of_a_member(alone[0]))
    return max(int(_MEMORY_SHARE * free_memory(device) / needed), 1)


def _learn_alike(alone: list[Learner], members: list[Learner], kind: type[Stack[Any]]) -> bool:
    # Only on a GPU does a stack of self-play tabulate in a way of its own.
    if kind is SelfPlayStack and sync_is_slow(alone[0].setup.device):
        for learner in (*alone, *members):
            learner.warm_start(learner.policy())
    starts = [{key: t.clone() for key, t in learner.state_dict().items()} for learner in alone]
    stack = kind(members)
    with warnings.catch_warnings(action="ignore"):  # the real runs will say the same
        for _ in range(_UPDATES):
            stack.next_update()
            for learner in alone:
                learner.next_update()
    for start, learner, member in zip(starts, alone, members, strict=True):
        expected, found = learner.state_dict(), member.state_dict()
        has_diverged = not all(tensor.float().norm().isfinite() for tensor in expected.values())
        if not (has_diverged or all(_agree(start[k], expected[k], found[k]) for k in start)):
            return False
    return True


def _agree(start: Tensor, expected: Tensor, found: Tensor) -> bool:
    error, change = ((expected.float() - other.float()).norm() for other in (found, start))
    rounding = torch.finfo(torch.float32).eps * expected.float().norm()
    return bool(error <= _TOLERANCE * change + rounding)
