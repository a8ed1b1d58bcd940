"""What `Trainer` asks of a learner."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from vecgame.chance import Stream, origin
from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine, Graphs, Tables, View, Work
from vecgame.engines.graphs.replay import SerialGraphs
from vecgame.engines.listing import Listing, listing, row_at_each_place
from vecgame.grading.solver import Metric, Sketch
from vecgame.models.learners.capacity import Growth
from vecgame.models.learners.distributed import Rank
from vecgame.models.networks.memory import refusing_huge_models
from vecgame.models.networks.precision import Precision, training_in
from vecgame.policy import Lookup, Policy


@dataclass(frozen=True)
class Setup:
    """What a learner is given besides its own settings."""

    engine: Engine
    make_network: Callable[[], nn.Module]  # the configured model, on the CPU
    seed: int = 0
    games: int | None = None  # the budget; None leaves it to the learner
    tables: int | None = None  # how many to play at once, which never changes a result
    rank: int = 0
    ranks: int = 1
    wants_graphs: bool = True
    has_own_deals: bool = True  # false for runs that were begun in checkpoint format 1
    opponents: Sequence[Policy] = ()  # the pool to train against; without one, it is self-play
    precision: Precision = "fp32"

    @property
    def training_seed(self) -> int:
        """The seed to deal training games from, so that a match with `seed` has other cards."""
        return origin(self.seed, Stream.TRAINING) if self.has_own_deals else self.seed

    @property
    def game(self) -> Game:
        return self.engine.game

    @property
    def device(self) -> torch.device:
        return self.engine.device

    @cached_property
    def graphs(self) -> Graphs:
        """Wrap the steps of an update with this, and they follow the `graphs` key."""
        return SerialGraphs(self.device, self.wants_graphs)

    @property
    def among_ranks(self) -> Rank:
        return Rank(self.rank, self.ranks)

    @property
    def members(self) -> tuple[int, ...]:
        """The shape that a stack puts before that of each tensor. A lone learner has none."""
        return ()

    @cached_property
    def _listing(self) -> tuple[Listing, Tensor]:
        """These stay on the device from now on, since a graph may read them."""
        return listing(self.game, self.device), row_at_each_place(self.game, self.device)

    def every_view(self) -> View:
        """A copy of all the game's observations, or in a stack one for each member."""
        views = self._listing[0].views
        observation, legal = (
            x.repeat(*self.members, 1, 1) for x in (views.observation, views.legal)
        )
        return View(observation, legal, game=self.game)

    @cached_property
    def growth(self) -> Growth:
        """Of the batches that have a fixed shape."""
        return Growth(self.device)

    def first_games(self, numbers: Tensor) -> Tables:
        """Deal the training games with these numbers."""
        return self.engine.first_games(self.training_seed, numbers)

    def counters(self, numbers: Tensor) -> Tensor:
        """The counters for `below` at these places in the learner's own random stream."""
        return origin(self.seed, Stream.LEARNER) + numbers

    def network(self, number: int = 0) -> nn.Module:
        """A new network on the device, with weights that depend on the seed and `number` alone."""
        with torch.random.fork_rng(devices=[]), refusing_huge_models():
            torch.default_generator.manual_seed(origin(self.seed, Stream.LEARNER) - 1 - number)
            return self.make_network().to(self.device)

    def generator(self, update: int) -> torch.Generator:
        """A CPU generator for one update, so that a resumed run needs no generator state."""
        return torch.Generator().manual_seed(origin(self.seed, Stream.LEARNER) + update)


class Learner(ABC):
    """Collects its own games and improves a policy, one update at a time.

    A subclass takes a `Setup` and then its settings, whose annotations are checked against the
    config. Its constructor must be quick, because a run is opened by building its learner and
    loading the state. It sets `budget`, and its `update` adds to `games`.
    """

    distributes: ClassVar[bool] = False  # whether it can share its games among several ranks
    suits_gpu: ClassVar[bool] = True  # if not, `device=auto` takes the CPU
    needs: ClassVar[Work] = Work.MATCHES | Work.ROLLOUTS  # what a GPU is checked for at the start
    takes_opponents: ClassVar[bool] = False  # whether it trains against `setup.opponents`
    metric: ClassVar[Metric | None] = None  # one of its own curves, if that is to rank the run
    # For TensorBoard's Custom Scalars: each chart's title, and a pattern for its curves.
    charts: ClassVar[Mapping[str, str]] = {"losses": "loss/.*", "calibration": "calibration/.*"}
    keeps_lookup = False  # whether `fresh_lookup` now and then has one, which grades then wait for

    def __init__(self, setup: Setup, default_games: int = 1_000_000) -> None:
        self.setup = setup
        self.default_games, self.budget = default_games, setup.games or default_games
        self.games = 0
        self.updates = 0

    def next_update(self) -> Mapping[str, Tensor | float]:
        """Make one update and count it. `Trainer` calls this, and a subclass writes `update`."""
        # For networks that use the global generators, as dropout does.
        seed, device = origin(self.setup.seed, Stream.LEARNER) + self.games, self.setup.device
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda" and torch.cuda.is_initialized():
            torch.cuda.default_generators[device.index].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        with training_in(self.setup.precision):
            before, scalars = self.games, self.update()
        if self.games <= before:
            raise VecgameError(f"{type(self).__name__}.update must add to `games`")
        self.updates += 1
        return scalars

    @abstractmethod
    def update(self) -> Mapping[str, Tensor | float]:
        """Play and learn for a few seconds at most. Returns scalars such as `loss/value`."""

    @abstractmethod
    def policy(self) -> Policy:
        """The best player so far."""

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]:
        """All that the next update depends on, apart from `games` and `updates`."""

    @abstractmethod
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Continue from `state_dict`, whose tensors arrive on the CPU."""

    def policy_state(self) -> dict[str, Tensor]:
        """What `policy` depends on, which a run stores for `keep` and `RUN:best`."""
        return self.state_dict()

    def load_policy_state(self, state: Mapping[str, Tensor]) -> None:
        """Make a new learner's `policy` the one that `policy_state` described."""
        self.load_state_dict(state)

    def memory_needed(self) -> float:
        """About how many more bytes training will take. A run is refused if they are not free."""
        return 0

    def fresh_lookup(self) -> Lookup | None:
        """`policy()` as a lookup, if the last update has left one. A grade then costs far less."""
        return None

    def diagnostics(self) -> Mapping[str, Tensor | float]:
        """More scalars about the last update, worked out only when they are logged."""
        return {}

    def warm_start(self, policy: Policy) -> None:
        """Start from another run's `policy()`."""
        raise VecgameError(f"{type(self).__name__} cannot start from another run")

    def generations(self) -> dict[str, Policy]:
        """Earlier players that are worth keeping, oldest first, by name."""
        return {}

    def league_members(self) -> dict[str, Policy]:
        """The present players of a population, by name. They can be loaded, and are graded too."""
        return {}

    def sketches(self) -> dict[str, Sketch]:
        """Pictures of its own for TensorBoard, by their tags."""
        return {}

    def unused_settings(self) -> dict[str, str]:
        """The keys, such as `learner.redraws`, that have no effect in this run, and why."""
        return {}

    def closing_report(self) -> dict[str, Any]:
        """More for `result.json`, once the budget is spent. Text under `summary` is printed."""
        return {}


def warn_if_greedy_play_fails(learner: Learner) -> None:
    """Where cards are private, a player who never bluffs at random gives them away."""
    game = learner.setup.game
    if game.private_cards and not learner.setup.opponents:
        warnings.warn(
            f"{type(learner).__name__} always takes its best action, which can be exploited in "
            f"{game.name}, where cards are private. learner=mirror learns a mixed strategy.",
            stacklevel=2,
        )
