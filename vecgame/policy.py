"""Policies: what a seat sees goes in, action probabilities come out."""

import reprlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from enum import Flag, auto
from functools import cached_property, partial
from operator import attrgetter
from typing import cast

import numpy as np
import torch
from torch import Tensor

from vecgame.chance import global_rng_state
from vecgame.checks import VecgameError
from vecgame.core import Game, require_game, title_of
from vecgame.display import as_png
from vecgame.engines import Program, View
from vecgame.engines.devices import CPU
from vecgame.engines.listing import as_lookups, listing
from vecgame.engines.observing import simple_program
from vecgame.subclasses import unknown_to_solver

__all__ = ["Needs", "Policy", "Program", "View", "simple_program", "tabulate"]

_PROBE_ROWS, _MAX_REPEATS, _MAX_SECONDS = 4096, 500, 1.0
_TOLERANCE, _MAX_FLIPPED_ROWS = 1e-2, 20


class Needs(Flag):
    """What a policy takes from its view besides the observation and the legal actions."""

    NOTHING = 0
    LOOKAHEAD = auto()  # `View.redraw`
    EXACT_CARDS = auto()  # `View.known_words`
    SEAT_IDENTITY = auto()  # `View.seat_lot`


_REASONS = {
    Needs.EXACT_CARDS: "goes by the exact cards",
    Needs.SEAT_IDENTITY: "plays each seat in its own way",
}


class _HasNeeds:
    """The default of `Policy.plans`: true if the policy has any `view_needs`.

    It is a descriptor and not a property, so that a subclass or a wrapper can assign its own value.
    """

    def __get__(self, policy: "Policy | None", cls: "type[Policy]") -> bool:
        return bool((cls if policy is None else policy).view_needs)


class Policy(ABC):
    """A pure function from views to action probabilities.

    If a game can list its observations, the policy is evaluated once on each and then played from a
    lookup. A policy that has `view_needs`, or sets `plans`, is called at every decision instead.
    """

    view_needs: Needs = Needs.NOTHING
    plans: bool = cast(bool, _HasNeeds())
    made_for: Game | None = None  # if set, games with other observations are refused
    suits_gpu: bool = True  # if not, `device=auto` takes the CPU
    gives_estimates: bool = False  # whether it has `estimates`
    is_thread_safe: bool = False  # whether a solver may call it from several threads at once

    @abstractmethod
    def __call__(self, view: View) -> Tensor:
        """Probabilities `[table, action]`, with 0 for illegal actions."""

    def require_fit(self, game: Game) -> None:
        """Refuse a game whose observations this policy would misread."""
        mine, layout = self.made_for, attrgetter("name", "observation_sizes")
        if isinstance(mine, Game) and layout(mine) != layout(game):
            raise VecgameError(
                f"this {type(self).__name__} was made for {title_of(mine)}, "
                f"not for {title_of(game)}, whose observation differs"
            )

    @property
    def quickest_device(self) -> torch.device:
        """Where a solver should put its views."""
        return CPU

    def estimates(self, view: View) -> Tensor:
        """`[table, action + 1]`: what it expects of each action, and then `win_chances`."""
        raise NotImplementedError

    def win_chances(self, view: View) -> Tensor | None:
        """The policy's own estimate `[table]` of its chance of a positive reward, if it has one."""
        return self.estimates(view)[:, -1] if self.gives_estimates else None

    def kernel_program(self, game: Game, device: torch.device) -> Program | None:
        """This policy as a program for a kernel, if it has a better form than a lookup."""
        return None

    def pausing_program(self) -> Program | None:
        """A program for the CPU kernel that may pause and leave a decision to `__call__`."""
        return None

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        settings = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name[0] != "_" and isinstance(value, int | float | str | Policy)
        ]
        game = f" for {title_of(self.made_for)}" if isinstance(self.made_for, Game) else ""
        return f"{type(self).__name__}({', '.join(settings)}){game}"

    def _repr_png_(self) -> bytes | None:
        """For a notebook: the policy beside the optimum, if its game's solver can draw that."""
        game = self.made_for
        solver = isinstance(game, Game) and not unknown_to_solver(type(game)) and game.make_solver()
        with suppress(VecgameError):  # a policy that can only be simulated
            if solver and (sketch := solver.for_curves().sketch(self, repr(self))):
                return as_png(sketch())
        return None


def require_fit(policy: Policy, game: Game) -> None:
    """Refuse anything but a policy that can play `game`."""
    require_game(game)
    if not isinstance(policy, Policy):
        advice = "load_policy(name, game) finds one by name"
        if callable(policy):
            advice = "subclass it, and return probabilities from `__call__`"
        raise VecgameError(f"expected a vecgame.Policy, not {policy!r}; {advice}")
    policy.require_fit(game)


def fits_a_lookup(policy: Policy, game: Game) -> bool:
    """Whether the game lists its observations, and the policy depends on nothing else."""
    return bool(game.table_size) and not policy.plans


class Lookup(Policy):
    """A tabular policy, given by its probabilities for each row of `game.observations()`.

    `source` is the policy that was tabulated, which is still asked for its estimates.
    """

    def __init__(self, game: Game, probabilities: Tensor, source: Policy | None = None) -> None:
        self.probabilities, self._game, self._source = probabilities, game, source
        self.gives_estimates = bool(source and source.gives_estimates)

    def estimates(self, view: View) -> Tensor:
        return cast(Policy, self._source).estimates(view)

    def win_chances(self, view: View) -> Tensor | None:
        return self._source.win_chances(view) if self._source else None

    @cached_property
    def _by_place(self) -> Tensor:
        return as_lookups(self._game, self.probabilities[None])[0]

    def __call__(self, view: View) -> Tensor:
        places = self._game.index(view.observation, view.legal)
        return self._by_place[places.to(self._by_place.device)].to(view.legal.device)


class UnrepeatableError(VecgameError):
    """A policy gave different probabilities for the same view."""


def in_batches(function: Callable[[View], Tensor], view: View, size: int = 0) -> Tensor:
    """Apply `function` to chunks of `size` rows, by default as many as fit a CPU's cache."""
    size = size or 1 << (14 if view.legal.is_cpu else 18)
    return torch.cat([function(view[i : i + size]) for i in range(0, len(view.legal), size)])


def _ask(policy: Policy, view: View) -> Tensor:
    """Call the policy. Input and output are copied, since it may edit one and reuse the other."""
    answer = policy(view.copy())
    name, wanted = type(policy).__name__, list(view.legal.shape)
    try:
        p = torch.as_tensor(answer.copy() if isinstance(answer, np.ndarray) else answer)
    except (TypeError, ValueError, RuntimeError):
        raise VecgameError(f"{name} gave a {type(answer).__name__}, not probabilities") from None
    if list(p.shape) != wanted:
        raise VecgameError(
            f"{name} gave shape {list(p.shape)}, not {wanted}: a probability for each action"
        )
    # A solver on the CPU keeps all the digits that it is given.
    is_precise = p.dtype == torch.float64 and view.legal.is_cpu
    return p.to(view.legal.device, p.dtype if is_precise else torch.float32, copy=True)


@torch.no_grad()
def unchecked_probabilities(policy: Policy, view: View) -> Tensor:
    return in_batches(partial(_ask, policy), view)


def is_distribution(p: Tensor) -> Tensor:
    """Whether each row is non-negative and sums to 1."""
    return (p.amin(1) >= 0) & ((p.sum(1) - 1).abs() < 1e-3)


def probabilities(policy: Policy, view: View) -> Tensor:
    """Call `policy`, and raise unless it gives a distribution over the legal actions."""
    p, name = unchecked_probabilities(policy, view), type(policy).__name__
    if not is_distribution(p).all():
        raise VecgameError(f"{name} gave probabilities that are NaN, negative or do not sum to 1")
    if (p * ~view.legal).any():
        raise VecgameError(f"{name} gave an illegal action a probability above 0")
    return p


def tabulate(policy: Policy, game: Game, device: torch.device | None = None) -> Tensor:
    """The probabilities of `policy` for each row of `game.observations()`.

    Without a `device`, a `Lookup` stays where it is, and any other policy is asked on the CPU.
    """
    if isinstance(policy, Lookup):
        return policy.probabilities.to(device, copy=True)
    return answers(policy, listing(game, device or CPU).views).float()


def answers(policy: Policy, views: View) -> Tensor:
    """The probabilities of a policy, which must be deterministic and use only the observations."""
    if policy.plans:
        reason = _REASONS.get(policy.view_needs, "plans ahead")
        raise VecgameError(f"{type(policy).__name__} {reason}, so it can only be simulated")
    _require_deterministic(policy, views)
    return probabilities(policy, views)


def _require_deterministic(policy: Policy, views: View) -> None:
    """Refuse a policy that samples, since a table of single samples would be another policy."""
    rows = torch.arange(_PROBE_ROWS, device=views.legal.device) * len(views.legal) // _PROBE_ROWS
    probe, generators = views[rows], global_rng_state()
    first, deadline = probabilities(policy, probe), time.monotonic() + _MAX_SECONDS
    # A policy that draws random numbers may act on them only rarely, so it is called many times.
    for _ in range(1 if generators == global_rng_state() else _MAX_REPEATS):
        repeats = torch.allclose(first, probabilities(policy, probe), atol=1e-4)
        if not repeats or time.monotonic() > deadline:
            break
    # In a different batch, rounding may flip a few near-ties, but batch normalisation changes many.
    part = slice(_PROBE_ROWS // 4)
    changed = (first[part] - probabilities(policy, probe[part])).abs().amax(1) > _TOLERANCE
    if not repeats or len(rows[part][changed].unique()) > _MAX_FLIPPED_ROWS:
        raise UnrepeatableError(
            f"{type(policy).__name__} gave two answers to the same view, so it has no exact "
            "grade. Return probabilities instead of sampling from them, and put a network with "
            "dropout or batch normalisation in eval() mode"
        )


def one_hot(action: Tensor, view: View) -> Tensor:
    """The probabilities that always choose `action[table]`."""
    return (action[..., None] == torch.arange(view.legal.shape[-1], device=action.device)).float()
