"""Joins the rules of the shoe game to their narrator and their baselines."""

from dataclasses import dataclass

from vecgame.games.blackjack.counting.counter import Counter
from vecgame.games.blackjack.counting.ramps import Ramp
from vecgame.games.blackjack.shoe.narrator import ShoeNarrator
from vecgame.games.blackjack.shoe.rules import ShoeRules
from vecgame.policy import Policy


@dataclass(frozen=True)
class BlackjackShoe(ShoeRules):
    """Blackjack for a card counter, who bets, insures and plays with the unseen cards in view."""

    baselines = ("hilo", "basic")
    default_policy = "hilo"

    def make_narrator(self) -> ShoeNarrator:
        return ShoeNarrator(self)

    def make_policies(self) -> dict[str, Policy]:
        basic, hilo = Counter().player(self), Counter(indices="i18_fab4").player(self)
        hilo.ramp = Ramp((1, 2, 4, 8, 12))
        return {"basic": basic, "hilo": hilo}
