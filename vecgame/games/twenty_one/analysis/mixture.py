"""A real deck as a weighted sum of infinite ones.

From a deck with n[r] cards of value r, a run of cards with k[r] of each has the probability
E[prod p[r] ** k[r]], where p follows a Dirichlet distribution with the negative parameters -n. That
is no true distribution, but it has Gauss quadrature rules, whose nodes are complex. Each node is an
infinite deck with complex odds, and the real part of their weighted sum plays like the real deck.

A Dirichlet splits into independent Betas by stick-breaking: each value takes its share of what the
lower values have left. A sparse grid (Smolyak, 1963) combines the rules for those nine shares.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecgame.games.cards import full_counts


class Mixture(NamedTuple):
    """The first deck is always the ordinary infinite one."""

    odds: NDArray[Any]  # [deck, card value], aces first
    weights: NDArray[Any]  # [deck]


@cache
def mixture(decks: int, order: int) -> Mixture:
    """Infinite decks that match `decks` real ones in all terms up to 1 / cards ** order.

    Order 1 takes 10 of them, and order 2 takes 100. With `decks=0` there is one, and it is exact.
    """
    counts = np.array(full_counts(decks))
    if not decks:
        return Mixture(counts[None] / counts.sum(), np.ones(1))
    odds, weights = [], []
    for shares, weight in _sparse_grid(counts, order):
        # Conjugate nodes add the same real part, so one of each pair counts for both.
        imaginary = next((share.imag for share in shares if share.imag), 0)
        if imaginary >= 0:
            left = np.cumprod([1, *(1 - share for share in shares)])
            odds.append(left * [*shares, 1])
            weights.append(2 * weight if imaginary else weight)
    return Mixture(np.array(odds, dtype=complex), np.array(weights, dtype=complex))


def _sparse_grid(counts: NDArray[Any], order: int) -> Iterator[tuple[tuple[complex, ...], complex]]:
    """Yield each node's shares and its weight. The rules get up to `order` extra points in all."""
    values = range(len(counts) - 1)  # the last value takes all that is left
    for extra in range(order + 1):
        factor = (-1) ** (order - extra) * math.comb(len(values) - 1, order - extra)
        for refined in combinations_with_replacement(values, extra):
            rules = [_gauss_rule(counts[v], counts[v:].sum(), 1 + refined.count(v)) for v in values]
            for node in product(*rules):
                shares, weights = zip(*node, strict=True)
                yield shares, factor * math.prod(weights)


def _gauss_rule(count: int, cards: int, points: int) -> list[tuple[complex, complex]]:
    """Nodes and weights for the share of one value, which `count` of these `cards` have.

    The rule's moment of degree k is the probability that the first k cards all have that value.
    """
    moments = np.cumprod([1, *((count - k) / (cards - k) for k in range(2 * points - 1))])
    hankel = [moments[row : row + points] for row in range(points)]
    orthogonal_polynomial = [1, *np.linalg.solve(hankel, -moments[points:])[::-1]]
    nodes = np.roots(orthogonal_polynomial)
    weights = np.linalg.solve(np.vander(nodes, increasing=True).T, moments[:points])
    return list(zip(nodes, weights, strict=True))
