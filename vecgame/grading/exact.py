"""Finds a game's solver, and grades a policy with it."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from vecgame.checks import VecgameError
from vecgame.core import Game, title_of
from vecgame.grading.accuracy import PolicyValues
from vecgame.grading.game_tree import TooLargeError
from vecgame.grading.solver import Metric, Solver
from vecgame.grading.tree_solver import TreeSolver
from vecgame.policy import Policy, UnrepeatableError, require_fit
from vecgame.subclasses import unknown_to_solver
from vecgame.teams import seat_order


@lru_cache(maxsize=2)
def _solver_or_reason(game: Game) -> Solver | str:
    """The game's solver, or why it has none. The cache lets a solver reuse its results."""
    try:
        solver, reason = game.make_solver(), ""
        plays_own_methods = solver is None or isinstance(solver, TreeSolver)
        if not plays_own_methods and (rules := unknown_to_solver(type(game))):
            solver, reason = None, f", because {type(game).__name__} overrides {', '.join(rules)}"
            warnings.warn(f"the solver of the parent class is not used{reason}", stacklevel=1)
        if solver is None:
            return reason if game.chance_outcomes is None else TreeSolver(game)
    except TooLargeError as error:
        return f", because {error}"
    if not isinstance(solver, Solver):
        raise VecgameError(f"make_solver must return a Solver or None, not {solver!r}")
    if not isinstance(solver.metric, Metric):
        raise VecgameError(f"a solver's metric must be a Metric, not {solver.metric!r}")
    return solver


def find_solver(game: Game) -> Solver | None:
    """The game's own solver, the tree solver if the game is small, or else None."""
    found = _solver_or_reason(game)
    return None if isinstance(found, str) else found


def solver_for(game: Game) -> Solver:
    """Like `find_solver`, but raise if there is none."""
    if isinstance(found := _solver_or_reason(game), str):
        raise VecgameError(
            f"there is no exact solver for {title_of(game)}{found}. Measure a policy with a "
            "match, or bound its distance from perfect play with task=exploit"
        )
    return found


def grade(game: Game, policy: Policy) -> dict[str, Any]:
    """Solve for `policy` in every seat. The keys are those that `task=exact` writes."""
    require_fit(policy, game)
    solver = solver_for(game)
    return checked_figures(solver, game, solver.grade(policy)) | solver.for_curves().errors(policy)


def checked_figures(solver: Solver, game: Game, found: dict[str, Any]) -> dict[str, Any]:
    """What a solver has found for one policy, once it is known to hold what every grade must."""
    figures = {name: _plain(figure) for name, figure in found.items()}
    for key in ("value", solver.metric.name):
        if key not in figures:
            raise VecgameError(f"{type(solver).__name__}.grade must return the key '{key}'")
    if not isinstance(figures["value"], list) or len(figures["value"]) != game.seats:
        raise VecgameError(f"the 'value' of {type(solver).__name__} must be a list, one a seat")
    return {**figures, "assumes": solver.assumes}


def policy_values(game: Game, policy: Policy) -> PolicyValues | None:
    """What each decision is worth with `policy` in every seat, if a solver can work that out."""
    if (solver := find_solver(game)) and not policy.plans:
        with suppress(UnrepeatableError):
            return solver.for_curves().policy_values(policy)
    return None


def values_against(game: Game, policy: Policy, opponents: Sequence[Policy]) -> list[float]:
    """The exact reward of `policy` in each seat in turn. The `opponents` sit as in a match."""
    players = seat_order(game, policy, opponents[0] if len(opponents) == 1 else opponents)
    for player in players:
        require_fit(player, game)
    solver, values = solver_for(game), []
    for seat in range(game.seats):
        found = _plain(solver.lineup_values(players[-seat:] + players[:-seat]))
        if found is None:
            raise VecgameError(
                f"{type(solver).__name__} has no `lineup_values`, so it cannot value a policy "
                "against opponents; use task=match"
            )
        if not isinstance(found, list) or len(found) != game.seats:
            raise VecgameError(f"{type(solver).__name__}.lineup_values must give one value a seat")
        values.append(found[seat])
    return values


def best_response(game: Game, policy: Policy) -> Policy:
    """The policy that wins most in any one seat while `policy` plays all the others."""
    require_fit(policy, game)
    solver = solver_for(game)
    if (response := solver.best_response(policy)) is None:
        raise VecgameError(
            f"{type(solver).__name__} has no `best_response`; learn one with task=exploit"
        )
    require_fit(response, game)
    return response


def _plain(figure: Any) -> Any:
    """Convert the tensors and arrays in `figure` to Python's numbers and lists."""
    if isinstance(figure, list | tuple):
        return [*map(_plain, figure)]
    return figure.tolist() if hasattr(figure, "tolist") else figure
