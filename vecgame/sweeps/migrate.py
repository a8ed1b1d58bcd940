"""What a ranking has to know of the runs of checkpoint formats 1 and 2.

They were graded on the infinite deck's solver, even if they played twenty-one from real decks.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vecgame.grading.solver import Metric
from vecgame.runs.checkpoint import Checkpoint


def implied_settings(saved: Checkpoint) -> dict[str, Any]:
    """Every league of those formats had two survivors, whatever today's default is."""
    is_league = "survivors" in saved.config["learner"]
    return {"learner.survivors": 2} if is_league and not saved.is_graded_on_its_deck else {}


def lacks_real_deck(settings: Mapping[str, Any], result: Mapping[str, Any]) -> bool:
    """Whether a finished run was graded so. An older result says it only in words."""
    if not (settings.get("game.decks") and "nash_conv" in result):
        return False
    return result.get("graded_decks") == 0 or "the infinite deck" in str(result.get("assumes"))


def on_the_infinite_deck(metric: Metric) -> Metric:
    """What such a run's metric is called among newer runs."""
    name = re.sub(r"^nash_conv$|(?<![\w/])optimal(?![\w/])", r"\g<0>_infinite", metric.name)
    return replace(metric, name=name)
