"""The risk of losing a bankroll within a trip of so many rounds."""

import numpy as np
from numpy.typing import NDArray

from vecgame.display import Z95
from vecgame.games.blackjack.counting.ramps import ROUNDS, SQUARES, Sums, mean_and_sd

# Big bets come in runs, which makes a diffusion wrong by as much as 0.16 for an hour's trip, and
# by 0.01 for forty hours. So trips of up to this many rounds are played.
LONGEST_PLAYED = 10_000
_MOST_TRIPS = 1 << 15  # which give a standard error of at most 0.003
_OVERSHOOT = 0.5826  # of a random walk over a barrier, in SDs of a step (Siegmund, 1979)


def trips_to_play(rounds: int, games: int) -> int:
    """How many trips of this length to play, if `games` rounds give the other figures."""
    return min(4 * games // rounds + 1, _MOST_TRIPS) if 0 < rounds <= LONGEST_PLAYED else 0


def played_risk(losses: NDArray[np.float64], money: float) -> tuple[float, tuple[float, float]]:
    """The share of trips whose deepest loss reaches `money`, and its 95% Wilson interval."""
    share, prior = float(np.mean(losses >= money * (1 - 1e-9))), Z95**2 / len(losses)
    centre, half = share + prior / 2, (prior * share * (1 - share) + prior**2 / 4) ** 0.5
    return share, (max(centre - half, 0) / (1 + prior), min((centre + half) / (1 + prior), 1))


def diffusion_risk(sums: Sums, bets: NDArray[np.float64], rounds: int, money: float) -> Sums:
    """The chance that Brownian motion with a round's mean and SD falls by `money` in `rounds`."""
    from scipy.special import log_ndtr, ndtr  # which is slow to import

    mean, sd = mean_and_sd(sums, bets)
    # Ruin comes at a count in proportion to its share of the variance.
    variances = sums[..., SQUARES] * bets**2
    steps = np.sqrt(variances / sums[..., ROUNDS].clip(1))
    depth = money + _OVERSHOOT * (variances * steps).sum(-1) / variances.sum(-1)
    drift, spread = mean * rounds, sd * rounds**0.5
    recovered = np.exp(-2 * mean * depth / sd**2 + log_ndtr((drift - depth) / spread))
    risk: Sums = ndtr((-drift - depth) / spread) + recovered
    return risk
