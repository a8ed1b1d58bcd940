"""Trains leagues and self-play for the same time, and prints their grades and their cross-play."""

from statistics import fmean

from benchmarks.learners import Trial, in_stages
from vecgame import Policy, grade
from vecgame.display import aligned, short
from vecgame.grading.exact import values_against

_SECONDS, _SEEDS = 15, 3
_LEARNERS = {
    "self-play": ("selfplay", ()),
    "1 child of 4": ("league", ("learner.survivors=3",)),
    "2 children of 4": ("league", ()),
    "3 children of 6": ("league", ("learner.size=6",)),
}


def main() -> None:
    rows = [["", "games", "NashConv", "gain on self-play"]]
    rivals: dict[int, tuple[Policy, list[float]]] = {}  # by seed: self-play's, with its values
    for name, (kind, settings) in _LEARNERS.items():
        grades, gains = [], []
        for seed in range(_SEEDS):
            ((_, learner),) = in_stages(Trial("twenty_one", kind, settings, seed, _SECONDS))
            game, policy = learner.setup.game, learner.policy()
            found = grade(game, policy)
            rival, its_values = rivals.setdefault(seed, (policy, found["value"]))
            grades.append(f"{found['nash_conv']:.6f}")
            gains.append(fmean(values_against(game, policy, [rival])) - fmean(its_values))
        rows.append([name, short(learner.games), " ".join(grades), f"{fmean(gains):+.6f}"])
    print(aligned(rows))


if __name__ == "__main__":
    main()
