"""What a sweep shows: which keys matter, and whether its winner is better than the others."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from vecgame.runs.curves import is_number
from vecgame.sweeps.jobs import SweepJob, label, setting_text
from vecgame.sweeps.ranking import Setting

_SIGNIFICANCE = 0.05
_MOST_NAMED = 5
_MOSTLY_NEW = 0.8  # in a random search, more than this share of the settings bring a new value


def importance(settings: Sequence[Setting], keys: Sequence[str]) -> dict[str, float]:
    """For each key, the share of the variance of the runs' scores that it explains by itself.

    That is its main effect, or eta squared. The rest is due to seeds and to interactions.
    """
    jobs = [job for setting in settings for job in setting.jobs]
    scores = np.array([setting.score(job) for setting in settings for job in setting.jobs])
    shares = {}
    for key in keys:
        levels = _levels(jobs, key, len(settings) if len(keys) > 1 else math.inf)
        means = np.bincount(levels, scores) / np.bincount(levels)
        shares[key] = float(means[levels].var() / scores.var()) if np.ptp(scores) else 0.0
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _levels(jobs: Sequence[SweepJob], key: str, settings: float) -> Any:
    """Number each job's value of `key`.

    In a random search hardly a value recurs among the `settings`, and each key would seem to
    explain everything. So there, neighbouring values are pooled.
    """
    values = [job.settings.get(key) for job in jobs]
    distinct, levels = np.unique([*map(setting_text, values)], return_inverse=True)
    if len(distinct) <= max(_MOSTLY_NEW * settings, 4) or not all(map(is_number, values)):
        return levels
    ranks = np.unique(np.array(values, dtype=float), return_inverse=True)[1]
    return ranks * max(int(math.sqrt(len(distinct))), 2) // len(distinct)


def comparisons(settings: Sequence[Setting]) -> list[dict[str, Any]]:
    """Test the first setting against each other one, by Student's test on the seeds that both have.

    `p` is corrected for the number of tests by Holm's method, and is NaN with fewer than two seeds.
    """
    winner, rows = _scores_by_seed(settings[0]), list[dict[str, Any]]()
    for setting in settings[1:]:
        other = _scores_by_seed(setting)
        leads = [winner[seed] - other[seed] for seed in other if seed in winner]
        is_ahead = bool(leads) and (sum(leads) < 0) == setting.ranked_by.lower_is_better
        p = _paired_p(leads) if len(leads) > 1 else math.nan
        rows.append({"settings": setting.label, "seeds": len(leads), "p": p, "is_worse": is_ahead})
    tested, highest = sorted((row for row in rows if row["seeds"] > 1), key=lambda r: r["p"]), 0.0
    for done, row in enumerate(tested):
        row["p"] = highest = min(max(highest, (len(tested) - done) * row["p"]), 1)
    return [row | {"is_worse": row["is_worse"] and row["p"] < _SIGNIFICANCE} for row in rows]


def _scores_by_seed(setting: Setting) -> dict[str, float]:
    return {label(job, ["seed"]): setting.score(job) for job in setting.jobs}


def _paired_p(differences: Sequence[float]) -> float:
    """The two-sided p-value for a mean of 0."""
    from scipy.special import stdtr  # which is slow to import

    mean, spread = abs(statistics.fmean(differences)), statistics.stdev(differences)
    if not spread:
        return float(not mean)
    return float(2 * stdtr(len(differences) - 1, -mean / spread * math.sqrt(len(differences))))


def verdict(rows: Sequence[dict[str, Any]]) -> str:
    """The result of `comparisons`, in words."""
    if all(row["seeds"] < 2 for row in rows):
        return "The seeds can't tell these settings apart: a test needs two seeds that they share."
    if not (close := [row["settings"] for row in rows if not row["is_worse"]]):
        return f"The winner beats every other setting (paired by seed, p < {_SIGNIFICANCE})."
    which = f"{len(close)} of the {len(rows)} other settings" if rows[1:] else "the other setting"
    more = [f"and {len(close) - _MOST_NAMED} more"] * (len(close) > _MOST_NAMED)
    return "\n  ".join(
        [
            f"The seeds can't tell the winner apart from {which} (paired by seed, "
            f"p >= {_SIGNIFICANCE}), so add more seeds:",
            *close[:_MOST_NAMED],
            *more,
        ]
    )
