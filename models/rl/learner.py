"""What `Trainer` asks of a learner, and what it gives one.

A learner trains one run or a stack of them. In a stack every tensor has a first axis of runs: the
weights, the batches, the curves and all of `state_dict`. A lone run has no such axis, so the same
code serves both by counting its axes from the end.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from vecgame.chance import STRIDE, Stream, origin
from vecgame.checks import VecgameError
from vecgame.core import Game
from vecgame.engines import Engine, Graphs, Tables, View
from vecgame.engines.graphs.replay import SerialGraphs
from vecgame.engines.listing import Listing, listing, row_at_each_place
from vecgame.grading.solver import Metric, Sketch
from vecgame.models.networks.ensemble import Ensemble
from vecgame.models.networks.memory import refusing_huge_models
from vecgame.models.networks.precision import Precision, training_in
from vecgame.models.rl.capacity import Growth
from vecgame.models.rl.ranks import Ranks
from vecgame.models.rl.settings import as_columns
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
    seeds: Sequence[int] = ()  # of a stack's runs; `seed` is the first
    own_settings: Sequence[Mapping[str, Any]] = ()  # those in which a stack's runs differ

    @property
    def shape(self) -> tuple[int, ...]:
        """The axis of a stack's runs, which precedes each tensor's own. A lone run has none."""
        return (len(self.seeds),) if self.seeds else ()

    @property
    def runs(self) -> int:
        return len(self.seeds) or 1

    @cached_property
    def training_seeds(self) -> list[int]:
        """Each run's seed for its training games, so that a match with `seed` has other cards."""
        seeds = self.seeds or [self.seed]
        return [origin(seed, Stream.TRAINING) if self.has_own_deals else seed for seed in seeds]

    @property
    def training_seed(self) -> int:
        return self.training_seeds[0]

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
    def among_ranks(self) -> Ranks:
        return Ranks(self.rank, self.ranks)

    @cached_property
    def _listing(self) -> tuple[Listing, Tensor]:
        """These stay on the device from now on, since a graph may read them."""
        return listing(self.game, self.device), row_at_each_place(self.game, self.device)

    def every_view(self) -> View:
        """A copy of all the game's observations, or in a stack one for each run."""
        views = self._listing[0].views
        observation, legal = (x.repeat(*self.shape, 1, 1) for x in (views.observation, views.legal))
        return View(observation, legal, game=self.game)

    @cached_property
    def growth(self) -> Growth:
        """Of the batches that have a fixed shape."""
        return Growth(self.device)

    @cached_property
    def _origins(self) -> Tensor:
        """Of the random streams of the cards, the actions and the learner: `[3, *shape, 1]`."""
        origins = [
            [origin(seed, Stream.CARDS) for seed in self.training_seeds],
            [origin(seed, Stream.ACTIONS) for seed in self.training_seeds],
            [origin(seed, Stream.LEARNER) for seed in self.seeds or [self.seed]],
        ]
        return torch.tensor(origins, device=self.device).view(3, *self.shape, 1)

    @cached_property
    def learner_origin(self) -> int:
        """Where the learner's own random stream begins."""
        return origin(self.seed, Stream.LEARNER)

    def first_games(self, numbers: Tensor) -> Tables:
        """Deal the training games with these numbers: those of the first run, then the next's."""
        cards, actions = (self._origins[:2] + numbers * STRIDE).flatten(1)
        return Tables(self.engine, self.engine.start(cards)[0], actions)

    def counters(self, numbers: Tensor) -> Tensor:
        """The counters for `below` at these places in each run's own random stream."""
        return self._origins[2] + numbers

    def network(self, number: int = 0) -> nn.Module:
        """A new network on the device, with weights that depend on the seed and `number` alone."""
        if self.seeds:
            return self.networks([number])
        return self._new_network(self.seed, number).to(self.device)

    def networks(self, numbers: Sequence[int]) -> nn.Module:
        """An ensemble of each run's networks with these numbers, run by run."""
        seeds = self.seeds or [self.seed]
        networks = [self._new_network(seed, number) for seed in seeds for number in numbers]
        return Ensemble.of(networks).to(self.device)

    def _new_network(self, seed: int, number: int) -> nn.Module:
        with torch.random.fork_rng(devices=[]), refusing_huge_models():
            torch.default_generator.manual_seed(origin(seed, Stream.LEARNER) - 1 - number)
            return self.make_network()

    def generator(self, update: int) -> torch.Generator:
        """A CPU generator for one update, so that a resumed run needs no generator state."""
        return torch.Generator().manual_seed(self.learner_origin + update)


class Learner(ABC):
    """Collects its own games and improves a policy, one update at a time.

    A subclass takes a `Setup` and then its settings, whose annotations are checked against the
    config. Its constructor must be quick, because a run is opened by building its learner and
    loading the state. It sets `budget`, and its `update` adds to `games`.
    """

    # The dataclass of its settings. Only a learner that has one trains several runs as a stack.
    Settings: ClassVar[type[Any] | None] = None
    settings: Any
    distributes: ClassVar[bool] = False  # whether it can share its games among several ranks
    suits_gpu: ClassVar[bool] = True  # if not, `device=auto` takes the CPU
    takes_opponents: ClassVar[bool] = False  # whether it trains against `setup.opponents`
    metric: ClassVar[Metric | None] = None  # one of its own curves, if that is to rank the run
    # For TensorBoard's Custom Scalars: each chart's title, and a pattern for its curves.
    charts: ClassVar[Mapping[str, str]] = {"losses": "loss/.*", "calibration": "calibration/.*"}

    def __init__(self, setup: Setup, default_games: int = 1_000_000) -> None:
        self.setup = setup
        self.default_games, self.budget = default_games, setup.games or default_games
        self.games = 0
        self.updates = 0

    def read_settings(self, setup: Setup, given: Mapping[str, Any]) -> list[Any]:
        """Set `settings` from the constructor's keywords, and return each run's own."""
        assert self.Settings
        each_run = [self.Settings(**{**given, **own}) for own in setup.own_settings or [{}]]
        self.settings = as_columns(each_run, setup.device) if setup.shape else each_run[0]
        return each_run

    def next_update(self) -> Mapping[str, Tensor | float]:
        """Make one update and count it. `Trainer` calls this, and a subclass writes `update`."""
        # For networks that use the global generators, as dropout does.
        seed, device = self.setup.learner_origin + self.games, self.setup.device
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

    @property
    def keeps_lookup(self) -> bool:
        """Whether `fresh_lookup` now and then has one, which grades then wait for."""
        return False

    def has_fresh_lookup(self) -> bool:
        """Whether the last update has left a lookup of the policy, which makes a grade cheap."""
        return False

    def fresh_lookup(self, run: int = 0) -> Lookup | None:
        """That lookup of one of its runs, if there is one."""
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

    @property
    def has_league_members(self) -> bool:
        return type(self).league_members is not Learner.league_members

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
