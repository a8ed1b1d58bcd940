"""What the learners of networks share: saving, warm starts and earlier generations."""

import copy
from abc import abstractmethod
from collections.abc import Mapping

from torch import Tensor, nn

from vecgame.checks import VecgameError
from vecgame.engines.startup import check_network
from vecgame.models.learners.base import Learner, Setup
from vecgame.models.policies.network import NetworkPolicy
from vecgame.policy import Policy


class NetworkLearner(Learner):
    """A learner whose whole state is the modules in `self.modules`."""

    def __init__(self, setup: Setup, default_games: int, **modules: nn.Module) -> None:
        super().__init__(setup, default_games)
        self._kept = nn.ModuleDict()
        self.modules = nn.ModuleDict({**modules, "kept": self._kept})
        check_network(self._best(), setup.game, setup.device)

    @abstractmethod
    def _best(self) -> nn.Module:
        """The network that `policy` follows."""

    @abstractmethod
    def _start_from(self, network: nn.Module) -> None:
        """Give every network these weights."""

    def _has_table_of_policy(self) -> bool:
        """Whether a table of the best network is one of `policy`, which a subclass may replace."""
        return bool(self.setup.game.table_size) and type(self).policy is NetworkLearner.policy

    def _keep(self, number: int, ratio: int = 2) -> None:
        """Keep the best network as generation `number`, if that is a power of `ratio`."""
        if any(number == ratio**power for power in range(number.bit_length())):
            self._kept[str(number)] = copy.deepcopy(self._best())

    def policy(self) -> Policy:
        return NetworkPolicy(self._best())

    def generations(self) -> dict[str, Policy]:
        return {name: NetworkPolicy(network) for name, network in self._kept.items()}

    def warm_start(self, policy: Policy) -> None:
        if not isinstance(policy, NetworkPolicy) or _shapes(policy.network) != _shapes(
            self._best()
        ):
            raise VecgameError("the run to start from has another model; use the same `model`")
        self._start_from(policy.network)

    def state_dict(self) -> dict[str, Tensor]:
        return self.modules.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for number in sorted({int(key.split(".")[1]) for key in state if key.startswith("kept.")}):
            self._kept[str(number)] = copy.deepcopy(self._best())
        self.modules.load_state_dict(state)


def _shapes(network: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tuple(weights.shape) for name, weights in network.state_dict().items()}
