"""Compares a policy's estimates with exact values: at one decision, over all, and in a picture."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from vecgame.display import Figure, new_figure
from vecgame.policy import Policy, View, probabilities

ERROR = "error/"  # how the name of each error begins
_NEVER = 1e-10  # a decision with fewer visits is reached only by a solver's trembles
_POINTS = 4000  # of each output in the picture


class PolicyValues(NamedTuple):
    """A row for each observation, under the play of one policy in every seat."""

    views: View
    visits: Tensor  # how often a game meets it
    # [row, action + 1]: each action's value, and then the chance of a positive reward. An entry is
    # not finite if its action is illegal, or if the solver cannot work it out.
    values: Tensor

    def at(self, view: View) -> Tensor | None:
        """The row of `values` for a view of one table, unless no game can lead there."""
        assert view.game
        is_same = (self.views.observation == view.observation).all(1)
        rows = self.values[is_same & (self.views.legal == view.legal).all(1)]
        if not len(rows) or rows[0, :-1].isnan().any():
            return None
        # A series may overshoot a certain result.
        return torch.cat([rows[0, :-1].clamp(*view.game.reward_range), rows[0, -1:].clamp(0, 1)])


def explained(policy: Policy, view: View, truth: PolicyValues | None) -> dict[str, Any]:
    """For one table: the likeliest `action`, the policy's `values` and `win`, and the `exact` ones.

    What the policy does not estimate, or the solver cannot work out, is None.
    """
    game = view.game
    assert game

    def named(row: Tensor) -> dict[str, Any]:
        *values, win = row.tolist()
        legal = zip(game.actions, values, view.legal[0], strict=True)
        by_action = {name: value for name, value, is_legal in legal if is_legal}
        return {"values": by_action, "win": win if math.isfinite(win) else None}

    if policy.gives_estimates:
        said = named(policy.estimates(view)[0])
    else:
        win = policy.win_chances(view)
        said = {"values": None, "win": None if win is None else float(win)}
    action, row = game.actions[int(probabilities(policy, view).argmax())], truth and truth.at(view)
    return {"action": action, **said, "exact": None if row is None else named(row)}


class _Comparison(NamedTuple):
    """Tensors `[output, row]`, in which `exact` is 0 wherever the weight is."""

    names: list[str]
    estimated: Tensor
    exact: Tensor
    weights: Tensor

    def errors(self) -> dict[str, float]:
        """The root mean square error of each output that has any weight."""
        squares = (self.estimated - self.exact).square_().mul_(self.weights)
        sums = torch.stack([squares.sum(1), self.weights.sum(1)], 1).tolist()
        by_name = zip(self.names, sums, strict=True)
        return {name: (total / weight) ** 0.5 for name, (total, weight) in by_name if weight}


def _compare(policy: Policy, truth: PolicyValues) -> _Comparison:
    """At the decisions that the policy meets. A turn with one legal action is no decision."""
    assert truth.views.game
    rows = (truth.visits > _NEVER).nonzero()[:, 0]
    columns = truth.views.observation, truth.views.legal, truth.visits
    observation, legal, visits = (column.index_select(0, rows) for column in columns)
    estimated = policy.estimates(View(observation, legal, game=truth.views.game))
    # Output by output, since a CPU is slow along a short last axis.
    exact = torch.stack([output.index_select(0, rows) for output in truth.values.T]).float()
    estimated = estimated.float().T.contiguous()
    is_known = exact.isfinite() & (legal.T.contiguous().sum(0) > 1)
    known = (each.where(is_known, 0) for each in (estimated, exact, visits.float()))
    return _Comparison([*truth.views.game.actions, "win"], *known)


def errors(policy: Policy, truth: PolicyValues) -> dict[str, float]:
    """`error/ACTION` and `error/win`, in which a decision counts as often as it is met."""
    return {ERROR + name: error for name, error in _compare(policy, truth).errors().items()}


def sketch(policy: Policy, truth: PolicyValues) -> Callable[[], Figure]:
    """Predicted against exact, at decisions that are drawn as often as they are met."""
    found, points = _compare(policy, truth), {}
    for name, error in found.errors().items():
        output = found.names.index(name)
        totals = found.weights[output].double().cumsum(0)
        quantiles = (torch.arange(_POINTS, device=totals.device) + 0.5) / _POINTS
        rows = torch.searchsorted(totals, quantiles * totals[-1])
        both = torch.stack([found.exact[output, rows], found.estimated[output, rows]])
        points[f"{name}, error {error:.4f}"] = both.cpu().numpy()
    return partial(_draw, points)


def _draw(points: dict[str, NDArray[Any]]) -> Figure:
    figure = new_figure(3.5, 2.3, dpi=200)  # the size at which TensorBoard shows it
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color="0.2", lw=0.8, zorder=3)
    for label, (exact, estimated) in points.items():
        axes.plot(exact, estimated, ".", ms=2.5, mew=0, alpha=0.6, label=label)
    axes.set_xlabel("exact", size=7.5)
    axes.set_ylabel("predicted", size=7.5)
    axes.tick_params(labelsize=7.5)
    axes.legend(
        loc="upper left",
        markerscale=4,
        handletextpad=0.1,
        frameon=False,
        fontsize=7.5,
        labelspacing=0.2,
        borderpad=0,
    )
    return figure
