"""Counting systems: a tag for each card, from the ace to the ten."""

import re
import warnings
from typing import Annotated, Any, TypeAlias

from vecgame.checks import Range, VecgameError, checked, suggestion
from vecgame.games.cards import full_counts

Tags: TypeAlias = tuple[float, ...]

TAG_SCALE = 100  # tags times this are whole numbers

SYSTEMS: dict[str, Tags] = {
    "hilo": (-1, 1, 1, 1, 1, 1, 0, 0, 0, -1),
    "ko": (-1, 1, 1, 1, 1, 1, 1, 0, 0, -1),
    "hiopt1": (0, 0, 1, 1, 1, 1, 0, 0, 0, -1),
    "hiopt2": (0, 1, 1, 2, 2, 1, 1, 0, 0, -2),
    "omega2": (0, 1, 1, 2, 2, 2, 1, 0, -1, -2),
    "zen": (-1, 1, 1, 2, 2, 2, 1, 0, 0, -2),
    "halves": (-1, 0.5, 1, 1, 1.5, 1, 0.5, 0, -0.5, -1),
}


def tags_of(system: Any) -> Tags:
    """The tags of a system that is given by its name, such as Hi-Opt II, or by ten numbers."""
    if isinstance(system, str):
        name = re.sub(r"[\W_]", "", system.lower())
        name = re.sub(r"i+$", lambda numeral: str(len(numeral[0])), name)
        if name not in SYSTEMS:
            raise VecgameError(
                f"counter.system={system} is neither a system nor a list of ten tags. "
                + suggestion(name, SYSTEMS)
            )
        return SYSTEMS[name]
    tags: Tags = checked("counter.system", system, tuple[Annotated[float, Range(-10, 10)], ...])
    if len(tags) != len(SYSTEMS["hilo"]):
        raise VecgameError(f"counter.system takes ten tags, for A, 2 to 9 and ten, not {len(tags)}")
    if any(abs(tag * TAG_SCALE - round(tag * TAG_SCALE)) > 1e-6 for tag in tags):
        raise VecgameError("the tags of counter.system may have at most two decimals")
    if len(set(tags)) == 1:
        raise VecgameError("the tags of counter.system are all alike, so they count nothing")
    ace, *_, nine, ten = tags
    if ten > 0 or ace > 0 > nine:
        warnings.warn(
            "these tags look misplaced: their order is A, 2 to 9, ten, and tens count below 0",
            stacklevel=2,
        )
    return tags


def imbalance(tags: Tags) -> float:
    """The running count of one whole deck."""
    by_card = zip(tags, full_counts(1), strict=True)
    return sum(round(tag * TAG_SCALE) * count for tag, count in by_card) / TAG_SCALE
