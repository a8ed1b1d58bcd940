"""Defines a `Game`, and the `State` that a batch of its tables shows to the caller.

A *table* is one game in progress. Its whole state is a fixed number of 64-bit integers, called its
*words*, and a batch of tables is one tensor `s[word, table]`. Every game starts with the four words
named here and names the rest itself. The words hold which cards remain, never their order.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from vecgame.checks import VecgameError, checked_arguments, suggestion
from vecgame.subclasses import outgrows_listing, overridden_since, owner_of

__all__ = ["COUNTER", "CUT", "LEGAL", "OWN", "SEAT", "Game", "Row", "State", "jitable"]

COUNTER = 0  # position in the random stream; every draw moves it on by one
CUT = 1  # another game is dealt from the same shoe while COUNTER is below this
SEAT = 2  # the seat to act
LEGAL = 3  # bit a is set if action a is legal; 0 once the game is over
OWN = 4  # the first word that a game may define

Row: TypeAlias = np.ndarray[Any, np.dtype[Any]]
"""An array as a kernel sees it, most often the words of one table."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jitable(function: _Function) -> _Function:
    """Let CPU and CUDA kernels call `function`, inlined so that a table stays in registers."""
    return cast(_Function, register_jitable(forceinline=True)(function))


@jitable
def do_nothing(r: Any, s: Row) -> None:
    """The `shuffle` or `settle` of a kernel that has no need of one."""


@jitable
def allows(legal: int, action: int) -> int:
    """1 if the LEGAL word `legal` marks `action`, else 0."""
    return (legal >> action) & 1


@dataclass(frozen=True)
class Game(ABC):
    """Frozen rules, and their implementation on tensors.

    The tensor methods edit `s` in place and never wait for the device. They may do anything to
    tables that are finished or were given an illegal action: the backend restores those. No game
    ends at the deal; one that the deal decides offers a single legal action.
    """

    name: ClassVar[str]
    version: ClassVar[int]  # goes up whenever a seed would give other games
    actions: ClassVar[tuple[str, ...]]
    words: ClassVar[int]
    kernel: ClassVar[Any] = None  # a module with the same methods for one table, for Numba
    private_cards: ClassVar[bool] = False  # whether seats act on cards that others cannot see
    observes_shoe: ClassVar[bool] = False  # whether the observation shows earlier games' cards
    # The policies that training is measured by, the strongest first.
    baselines: ClassVar[tuple[str, ...]] = ("random",)
    default_policy: ClassVar[str] = "optimal"  # what `evaluate.py` takes without `policy=`
    # The preset that `train.py` takes without `learner=`. None goes by `private_cards`.
    default_learner: ClassVar[str | None] = None
    _hooks: ClassVar[tuple[str, ...]] = ()  # rules whose overrides its kernel and solver follow
    _lost_kernel_to: ClassVar[tuple[str, ...]] = ()  # the overridden rules that cost it a kernel

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass that overrides a rule inherits no kernel or listing that would ignore it."""
        super().__init_subclass__(**options)
        if owner_of(cls, "table_size") is not Game and outgrows_listing(cls):
            cls.table_size = 0  # type: ignore[method-assign, assignment]
        if "observe" in overridden_since(cls, owner_of(cls, "situation")):
            cls.situation = Game.situation  # type: ignore[method-assign]
        if overridden_since(cls, owner_of(cls, "reward_range")):
            cls.reward_range = Game.reward_range  # type: ignore[method-assign]
        if "kernel" in vars(cls):
            cls._lost_kernel_to = ()
        elif cls.kernel is not None and (rules := overridden_since(cls, owner_of(cls, "kernel"))):
            cls.kernel, cls._lost_kernel_to = None, tuple(rules)

    def __post_init__(self) -> None:
        for rule, value in checked_arguments(type(self), asdict(self), "game.").items():
            object.__setattr__(self, rule, value)
        if self._lost_kernel_to:
            warnings.warn(
                f"{type(self).__name__} overrides {', '.join(self._lost_kernel_to)}, so it is "
                "played on tensors, without its parent's kernel. Set `kernel = None` to confirm",
                stacklevel=1,
            )

    @property
    def id(self) -> str:
        """The name and version, such as `blackjack-v1`."""
        return f"{self.name}-v{self.version}"

    @property
    def seats(self) -> int:
        """How many players sit at a table."""
        return 1

    @property
    def scale(self) -> int:
        """Integer payoffs are divided by this to give rewards."""
        return 1

    @property
    def stake(self) -> float:
        """The size of an ordinary reward, so that a learner's settings suit every game."""
        return 1

    @property
    def reward_range(self) -> tuple[float, float]:
        """Bounds on the reward of a game, within which a network's values are kept."""
        return -math.inf, math.inf

    @property
    def longest_shoe(self) -> int:
        """An upper bound on the games dealt from one shoe."""
        return 1

    @property
    @abstractmethod
    def observation_sizes(self) -> tuple[int, ...]:
        """How many values, counted from 0, each field of the observation can take."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the observation's fields, in order."""
        return ()

    @property
    def chance_outcomes(self) -> tuple[int, ...] | None:
        """The `n` of each call of `below` in a game, in order. They let the tree solver run."""
        return None

    @property
    def constants(self) -> tuple[Any, ...]:
        """The rules as the kernel reads them: a named tuple of integers, and of CPU tensors."""
        return ()

    def shuffle(self, s: Tensor) -> None:  # noqa: B027
        """Fill a new shoe. All words but COUNTER start at 0."""

    @abstractmethod
    def deal(self, s: Tensor) -> None:
        """Start a game from the shoe."""

    @abstractmethod
    def step(self, s: Tensor, action: Tensor) -> None:
        """Take `action[table]` for the seat to act."""

    def settle(self, s: Tensor) -> None:  # noqa: B027
        """Finish up after the last decision, as by the dealer's play. It must be idempotent."""

    @abstractmethod
    def payoffs(self, s: Tensor) -> Tensor:
        """The integer results `[table, seat]` of settled games."""

    @abstractmethod
    def observe(self, s: Tensor) -> Tensor:
        """What the seat in SEAT sees, as integers `[table, field]`."""

    def redraw(self, s: Tensor) -> None:  # noqa: B027
        """Deal again every card that the seat to act cannot see. COUNTER is already fresh."""

    @property
    def table_size(self) -> int:
        """The length of a lookup with an entry for each observation, or 0 if there are too many."""
        return 0

    def observations(self) -> tuple[Tensor, Tensor]:
        """Every observation that can occur, int16 `[n, field]`, and its mask `[n, action]`."""
        raise VecgameError(f"{self} has too many observations to list")

    def index(self, observation: Tensor, legal: Tensor) -> Tensor:
        """The index in a lookup of each observation with its mask."""
        raise VecgameError(f"{self} has too many observations to index")

    def situation(self, *args: Any, **situation: Any) -> tuple[Tensor, Tensor]:
        """The observation and mask, one row each, of a decision that a person describes."""
        raise VecgameError(f"{self.name} cannot be asked about a situation; call the policy")

    # Policies, solvers and narrators are built on games, so their types cannot be named here.

    def make_policies(self) -> Mapping[str, Any]:
        """Each `Policy` that this game brings along, by the name that `policy=` takes."""
        return {}

    def make_solver(self) -> Any:
        """The `Solver` for these rules, or None if there is none."""
        return None

    def make_narrator(self) -> Any:
        """The `Narrator` that tells this game to people, or None for the plain one."""
        return None


@dataclass(frozen=True)
class State:
    """A batch of tables after a reset or a step. Finished tables keep their last state."""

    seat: Tensor  # int64 [table]: who acts next
    observation: Tensor  # int16 [table, field]: what that seat sees
    legal: Tensor  # bool [table, action]
    done: Tensor  # bool [table]
    payoff: Tensor  # int32 [table, seat]: the reward times `scale`; 0 until the game ends
    scale: int
    final_observation: Tensor  # like `observation`, but from before any automatic reset
    names: tuple[str, ...] = ()  # of the observation's fields

    def field(self, name: str) -> Tensor:
        """One field `[table]` of the observation, such as "total"."""
        return read_field(self.observation, self.names, name)

    @property
    def reward(self) -> Tensor:
        """float32 `[table, seat]`."""
        return self.payoff / self.scale


def require_game(game: Any) -> None:
    """Refuse anything but an instance of a game."""
    if not isinstance(game, Game):
        raise VecgameError(f"expected a game such as vecgame.Blackjack(), not {game!r}")


def read_field(observation: Tensor, names: tuple[str, ...], name: str) -> Tensor:
    """The field called `name` of observations whose fields have these `names`."""
    if not names:
        raise VecgameError("this game has not named its observation's `fields`")
    if name not in names:
        raise VecgameError(f"the observation has no field '{name}'. {suggestion(name, names)}")
    return observation[:, names.index(name)]


def title_of(game: Game) -> str:
    """The game with the rules that are not its defaults, as in `blackjack-v1 decks=2`."""
    rules = [(rule, getattr(game, rule.name)) for rule in fields(game)]
    changed = [f"{rule.name}={value}".lower() for rule, value in rules if value != rule.default]
    return " ".join([game.id, *(each.replace(", ", ",") for each in changed)])


def legal_mask(game: Game, legal: Tensor) -> Tensor:
    """LEGAL words as bool `[table, action]`."""
    return torch.stack([(legal & (1 << action)) != 0 for action in range(len(game.actions))], 1)
