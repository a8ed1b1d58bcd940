"""Compares a learned counter with Hi-Lo and with the exact effects of removal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vecgame.display import aligned
from vecgame.games.blackjack import Counter, count, removal_effects
from vecgame.games.blackjack.counting.players import CountingPlayer
from vecgame.games.blackjack.counting.removal import correlation
from vecgame.games.blackjack.counting.result import CountResult
from vecgame.games.blackjack.counting.systems import SYSTEMS
from vecgame.games.blackjack.shoe.rules import ShoeRules
from vecgame.games.cards import NAMES, full_counts

_MOST_ROUNDS = 400_000_000


def count_hilo(game: ShoeRules, rounds: int, seed: int) -> CountResult:
    """Evaluate Hi-Lo with the Illustrious 18, and the Fab 4 if the rules have surrender."""
    counter = Counter(indices="i18_fab4", hours=0)
    return count(game, counter, games=min(rounds, _MOST_ROUNDS), seed=seed, device="cpu")


def _like_hilo(tags: Sequence[float]) -> list[float]:
    """The same count, balanced and with the spread of Hi-Lo's tags."""
    deck = full_counts(1)
    balanced = np.array(tags) - np.average(tags, weights=deck)
    ours, hilos = np.average(np.square([balanced, SYSTEMS["hilo"]]), axis=1, weights=deck)
    return list((balanced * np.sqrt(hilos / ours)).tolist())


def final_report(
    game: ShoeRules, player: CountingPlayer, tags: Sequence[float], rounds: int, seed: int
) -> dict[str, Any]:
    """Evaluate both counters on the same fresh shoes, with their best ramps from 1 to 12."""
    without_trips, games = Counter(hours=0), min(rounds, _MOST_ROUNDS)
    learned = count(game, without_trips, player, games=games, seed=seed, device="cpu")
    hilo, effects = count_hilo(game, rounds, seed), removal_effects(game)
    shown = {"learned": _like_hilo(tags), "Hi-Lo": SYSTEMS["hilo"], "exact": _like_hilo(effects)}
    rows = [["tags", *NAMES, "correlation"]] + [
        [name, *(f"{tag:+.2f}" for tag in each), f"{correlation(each, effects):.3f}"]
        for name, each in shown.items()
    ]
    lines = [aligned(rows), "`exact` is the effects of removal. All three have the same scale."]
    for name, result in ("the learned counter", learned), ("Hi-Lo with its index plays", hilo):
        low, high = result.intervals["score"]
        lines.append(f"SCORE {result.score:.1f} (95%: {low:.1f} to {high:.1f}) for {name}")
    lines.append(f"on {learned.games:,} fresh rounds, with the best ramps from 1 to 12")
    return {
        "objective": learned.score,  # the curve has fewer rounds, and those of earlier players
        "score": learned.score,
        "score_interval": learned.intervals["score"],
        "hilo_score": hilo.score,
        "tags": shown["learned"],
        "effects": effects,
        "summary": "\n".join(lines),
    }
