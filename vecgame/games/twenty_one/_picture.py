"""Draws a twenty-one policy beside the equilibrium."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vecgame.games.twenty_one._game import PLAYING

_HANDS = [f"soft {code - 10}" if code > 21 else str(code) for code in PLAYING]
_SHOWN = [0, *range(12, 22)]  # the best earlier total; all that are lower share the first column


def draw(
    title: str,
    observation: NDArray[Any],
    visits: NDArray[Any],
    p_hit: NDArray[Any],
    loss: NDArray[Any],
    optimal: NDArray[Any],
) -> Figure:
    """A panel for each seat: own hand by best earlier total, averaged over the policy's games."""
    seat, points, soft, best = observation[:, :4].astype(np.int64).T
    shape = (seat[-1] + 1, len(PLAYING), len(_SHOWN))
    column = np.maximum(best - _SHOWN[1] + 1, 0)
    cell = np.ravel_multi_index((seat, points + 10 * soft - PLAYING[0], column), shape)

    def summed(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(cell, visits * values, np.prod(shape)).reshape(shape)

    weight = summed(np.ones(1))
    weight[weight == 0] = np.nan
    cost = summed(loss) * 1e6 * weight / weight
    rows = [
        ("policy", summed(p_hit) / weight, "RdYlBu_r", 1, "chance of hitting"),
        ("equilibrium", summed(optimal) / weight, "RdYlBu_r", 1, "chance of hitting"),
        ("mistakes", cost, "Purples", max(np.nanmax(cost), 1), "cost, millionths a game"),
    ]
    figure = Figure(figsize=(2 + 2.3 * shape[0], 11), dpi=90, layout="constrained")
    grid = figure.subplots(len(rows), shape[0], sharex=True, sharey=True)
    for axes, (name, values, colours, top, unit) in zip(grid, rows, strict=True):
        for number, axis in enumerate(axes):
            image = axis.imshow(values[number], cmap=colours, vmin=0, vmax=top, aspect="auto")
            axis.set_facecolor("0.88")
            axis.set_title(f"{name}, seat {number}", fontsize=10)
            axis.tick_params(labelsize=7, length=0)
        figure.colorbar(image, ax=axes, label=unit)
    grid[0, 0].set_yticks(range(len(PLAYING)), _HANDS)
    grid[0, 0].set_xticks(range(len(_SHOWN)), ["<12", *map(str, _SHOWN[1:])])
    figure.supxlabel("best total of the earlier seats, if any (grey: never met)", fontsize=10)
    figure.supylabel("own hand", fontsize=10)
    figure.suptitle(f"{title}: NashConv {np.nansum(cost) / 1e6:.6f}", parse_math=False)
    return figure
