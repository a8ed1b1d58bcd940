"""The exact effect of removing one card, and how well a system's tags follow those effects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vecgame.checks import VecgameError
from vecgame.core import Game, title_of
from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.blackjack.house import HouseRules, require_usual_rules
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.cards import full_counts

INSURANCE_EFFECTS = (*[4] * 9, -9)  # in proportion: only the tens matter


def removal_effects(game: Game) -> list[float]:
    """What the best play gains, in bets a round, without one ace, one 2 and so on to one ten."""
    require_usual_rules(game, "task=removal")
    if not isinstance(game, HouseRules):
        raise VecgameError(f"effects of removal are for blackjack, not {title_of(game)}")
    if not game.decks:
        raise VecgameError("no card can be removed from the infinite deck; set game.decks above 0")
    if not all(game.shoe_counts):
        raise VecgameError("effects of removal need a shoe that has a card of every value")

    plain = replace(BlackjackRules(**game.house_rules), cut_card=0)

    def value(removed: int | None) -> float:
        shoe = tuple(count - (at == removed) for at, count in enumerate(game.shoe_counts))
        return BlackjackSolver(replace(plain, shoe=shoe)).best_value()

    whole = value(None)
    return [value(at) - whole for at in range(len(game.shoe_counts))]


def correlation(tags: Sequence[float], effects: Sequence[float]) -> float:
    """Over the cards of a deck, in which tens count four times."""
    covariance = np.cov(tags, effects, fweights=full_counts(1))
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
