"""What the learners of networks share: a loss, saving, warm starts and earlier generations."""

import copy
import warnings
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from vecgame.checks import VecgameError
from vecgame.models.networks.memory import bytes_of_a_row, weight_bytes
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.rl import attributes
from vecgame.models.rl.learner import Learner, Setup
from vecgame.models.rl.losses import Loss
from vecgame.models.rl.settings import per_run_keys, with_values
from vecgame.models.rl.torch_optimiser import TorchOptimiser
from vecgame.policy import Policy

_ATTRIBUTES = "attributes"  # their name in a checkpoint


class NetworkLearner(Learner):
    """A learner whose state is the `modules` that it names: networks and optimisers.

    A user's subclass also has its other tensors, modules and optimisers saved.
    """

    def __init__(self, setup: Setup, default_games: int, **modules: nn.Module) -> None:
        super().__init__(setup, default_games)
        self._kept = nn.ModuleDict()
        # What is no module, such as an optimiser of `torch.optim`, is saved as an attribute.
        for name in [name for name, part in modules.items() if not isinstance(part, nn.Module)]:
            setattr(self, f"_named_{name}", modules.pop(name))
        self.modules = nn.ModuleDict({**modules, "kept": self._kept})
        for part in self.modules.modules():
            if isinstance(part, TorchOptimiser) and not part.is_capturable:
                setup.graphs.enabled = False

    def loss(self, *arguments: Any, **named: Any) -> Loss:
        """What one run minimises, for each row of a batch; and curves by name, for each row too."""
        raise NotImplementedError

    @property
    def is_built_in(self) -> bool:
        """Whether its class is one of ours, and not a user's subclass."""
        return type(self).__module__.startswith("vecgame.")

    @property
    def has_users_loss(self) -> bool:
        """Whether a user's subclass has overridden `loss`."""
        return not type(self).loss.__module__.startswith("vecgame.")

    def loss_of_each_run(self, batch: Any, *outputs: Tensor, is_real: Tensor) -> Loss:
        """Call `loss`, for a batch in which the rows outside `is_real` are padding.

        A user's own loss is written for one run, and may take a mean over the batch. So on the CPU
        it gets the real rows of each run in turn. A GPU needs fixed shapes, so there the padding
        repeats real rows, and `vmap` makes one call for all runs.
        """
        if not self.has_users_loss:
            return self.loss(batch, *outputs)
        inputs = batch, *outputs
        if not self.setup.shape:
            return self._loss_of_one_run({}, is_real, inputs)
        columns = {key: getattr(self.settings, key) for key in per_run_keys(self.Settings)}
        stacked = tree_map(lambda column: column[:, 0], columns), is_real, inputs
        if not is_real.is_cpu:
            return torch.vmap(self._loss_of_one_run, randomness="different")(*stacked)
        runs = (tree_map(itemgetter(run), stacked) for run in range(self.setup.runs))
        losses = [self._loss_of_one_run(*run) for run in runs]
        return cast(Loss, tree_map(lambda *rows: torch.stack(rows), *losses))

    def _loss_of_one_run(self, own_settings: dict[str, Any], is_real: Tensor, inputs: Any) -> Loss:
        if is_real.is_cpu:
            inputs = tree_map(itemgetter(is_real), inputs)
        else:
            inputs = _padded_with_real_rows(inputs, is_real)
        shared = self.settings
        try:
            self.settings = with_values(shared, own_settings)
            found = self.loss(*inputs)
        finally:
            self.settings = shared
        parts = [found[0], *found[1].values()] if isinstance(found, tuple) else []
        if {getattr(part, "shape", None) for part in parts} != {inputs[0].legal.shape[:-1]}:
            raise VecgameError(
                f"{type(self).__name__}.loss must return a loss for each row, and a dictionary of "
                "curves with a value for each row"
            )
        if is_real.is_cpu:  # the padding gets zeros
            found = tree_map(lambda x: x.new_zeros(len(is_real)).masked_scatter(is_real, x), found)
        return found

    @property
    def progress(self) -> float:
        """The share of the budget that is spent."""
        return self.games / self.budget

    def best_network(self) -> nn.Module:
        """The network that `policy` follows: by default, the first of the modules."""
        return next(iter(self.modules.values()))

    def take_weights(self, network: nn.Module) -> None:
        """Start from the weights of another run's network."""
        self.best_network().load_state_dict(network.state_dict())

    def keep_generation(self, number: int, ratio: int = 2) -> None:
        """Keep the best network as generation `number`, if that is a power of `ratio`."""
        if any(number == ratio**power for power in range(number.bit_length())):
            self._kept[str(number)] = copy.deepcopy(self.best_network())

    def memory_for(self, rows: int, generations: int = 8) -> float:
        """The bytes for steps on so many decisions, for kept generations and for a checkpoint."""
        setup, network = self.setup, self.best_network()
        kept = max(generations - len(self._kept), 0) * weight_bytes(network)
        state = kept + sum(tensor.nbytes for tensor in self.state_dict().values())
        step = rows * bytes_of_a_row(network, setup.game, setup.device) + 4 * weight_bytes(network)
        checkpoint = 2 * state if setup.device.type == "cpu" else 0  # a copy, and then its bytes
        return kept + max(step, checkpoint)

    def policy(self) -> Policy:
        return NetworkPolicy(self.best_network())

    def generations(self) -> dict[str, Policy]:
        temperature = getattr(self.policy(), "temperature", 0)
        return {name: NetworkPolicy(network, temperature) for name, network in self._kept.items()}

    def warm_start(self, policy: Policy) -> None:
        shapes = _shapes(self.best_network())
        if not isinstance(policy, NetworkPolicy) or _shapes(policy.network) != shapes:
            raise VecgameError("the run to start from has another model; use the same `model`")
        if isinstance(mine := self.policy(), NetworkPolicy) and mine.acting != policy.acting:
            warnings.warn(
                f"the run to start from learned {policy.acting} play, and {type(self).__name__} "
                f"reads the same weights for {mine.acting} play, so it may start out weaker",
                stacklevel=2,
            )
        self.take_weights(policy.network)

    def unnamed_state(self) -> dict[str, Any]:
        """The tensors, modules and optimisers that a user's subclass keeps beside `modules`."""
        return {} if self.is_built_in else attributes.unnamed_attributes(self, self.modules)

    def state_dict(self) -> dict[str, Tensor]:
        state = self.modules.state_dict()
        if unnamed := self.unnamed_state():
            state[_ATTRIBUTES] = attributes.pack(unnamed)
        return state

    def policy_state(self) -> dict[str, Tensor]:
        return self.best_network().state_dict() if self._needs_one_network() else self.state_dict()

    def load_policy_state(self, state: Mapping[str, Tensor]) -> None:
        (self.best_network() if self._needs_one_network() else self).load_state_dict(state)

    def _needs_one_network(self) -> bool:
        policy = self.policy()
        return type(policy) is NetworkPolicy and policy.network is self.best_network()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._kept.clear()
        for number in sorted({int(key.split(".")[1]) for key in state if key.startswith("kept.")}):
            self._kept[str(number)] = copy.deepcopy(self.best_network())
        self.modules.load_state_dict({key: t for key, t in state.items() if key != _ATTRIBUTES})
        if _ATTRIBUTES in state:
            attributes.unpack(state[_ATTRIBUTES], self, self.setup.device)


def _padded_with_real_rows(columns: Any, is_real: Tensor) -> Any:
    """These tensors of one run, in which each row of padding has become a copy of a real row."""
    real_first = (~is_real).byte().argsort(stable=True)
    rows = real_first[
        torch.arange(len(is_real), device=is_real.device) % is_real.sum().clamp(min=1)
    ]
    # The copies are detached, since a GPU would add up their gradients in no fixed order.
    return tree_map(
        lambda x: x.where(is_real.view(-1, *[1] * (x.dim() - 1)), x.detach()[rows]), columns
    )


def _shapes(network: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tuple(weights.shape) for name, weights in network.state_dict().items()}
