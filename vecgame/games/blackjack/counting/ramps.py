"""Bet ramps: how much to bet at each count, and the best ramp within a spread."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vecgame.checks import VecgameError
from vecgame.games.blackjack.counting.tally import COUNTS

Sums = NDArray[np.float64]
"""`[..., bin of the count, 3]`: the rounds, their flat-bet rewards, and the squares of those."""
ROUNDS, REWARDS, SQUARES = range(3)

WIDEST_SPREAD = 1000


@dataclass(frozen=True)
class Ramp:
    """`bets[0]` at the count `first` or less, and one more entry for each count above."""

    bets: tuple[float, ...] = (1,)
    first: int = 0
    wong: int | None = None  # below this count the player sits out

    def __post_init__(self) -> None:
        bets = self.bets
        if not any(bets):
            raise VecgameError("counter.ramp needs a bet above 0, as in [1,2,4,8,12]")
        for count, (before, bet) in enumerate(pairwise(bets), self.first + 1):
            if bet < before:
                raise VecgameError(
                    f"counter.ramp falls from {before:g} to {bet:g} at a count of {count}; "
                    "it goes from the lowest count to the highest"
                )
        if self.smallest < 1e-6:
            raise VecgameError(
                f"counter.ramp takes bets of 0 or at least 1e-06, not {self.smallest:g}"
            )
        if bets[-1] > WIDEST_SPREAD * self.smallest:
            raise VecgameError(f"counter.ramp may spread at most 1 to {WIDEST_SPREAD}")
        if self.first + len(bets) > COUNTS.stop:
            raise VecgameError(f"counter.ramp goes on beyond the highest count, {COUNTS[-1]}")

    @property
    def smallest(self) -> float:
        """The smallest bet above 0."""
        return min(bet for bet in self.bets if bet)

    def by_place(self) -> NDArray[np.float64]:
        """The bet at each of `COUNTS`."""
        counts = np.array(COUNTS)
        bets = np.array(self.bets, float)[np.clip(counts - self.first, 0, len(self.bets) - 1)]
        return np.where(_is_playing(self.wong), bets, 0)


def _is_playing(wong: int | None) -> NDArray[np.bool_]:
    return np.array([wong is None or count >= wong for count in COUNTS])


def mean_and_sd(sums: Sums, bets: NDArray[np.float64]) -> tuple[Sums, Sums]:
    """The mean and SD of a round's win with `bets[..., bin]`. A round that is sat out wins 0."""
    rounds = sums[..., ROUNDS].sum(-1)
    mean = (sums[..., REWARDS] * bets).sum(-1) / rounds
    return mean, np.sqrt((sums[..., SQUARES] * bets**2).sum(-1) / rounds - mean**2)


def score_of(mean_in_sds: float) -> float:
    """SCORE, with the sign of the mean."""
    return 1e6 * mean_in_sds * abs(mean_in_sds)


def best_ramp(sums: Sums, spread: float, wong: int | None = None) -> Ramp:
    """The ramp from 1 to at most `spread` that has the highest SCORE, to a tenth of a bet.

    Between its limits, the best bet is the Kelly bet: it is in proportion to the mean reward over
    its mean square. Isotonic regression keeps noise from making it fall as the count rises.
    """
    from scipy.optimize import isotonic_regression  # which is slow to import

    is_playing = _is_playing(wong)
    met = np.flatnonzero((sums[:, SQUARES] > 0) & is_playing)
    if not len(met):
        return Ramp(wong=wong)
    rewards, squares = sums[met, REWARDS], sums[met, SQUARES]
    rising = isotonic_regression(rewards / squares, weights=squares).x
    wanted = np.interp(range(len(COUNTS)), met, rising) * np.geomspace(1, 1e6, 2000)[:, None]
    candidates = wanted.round(1).clip(1, spread)
    mean, sd = mean_and_sd(sums, candidates * is_playing)
    bets = candidates[np.argmax(mean / sd)]
    rises_after = [COUNTS[place] for place in np.flatnonzero(np.diff(bets))]
    first, last = min([0, *rises_after]), max([-1, *rises_after]) + 1
    listed = bets[COUNTS.index(first) : COUNTS.index(last) + 1]
    return Ramp(tuple((listed / listed[0]).round(2).tolist()), first, wong)
