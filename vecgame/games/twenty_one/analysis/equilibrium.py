"""The equilibrium of twenty-one among the policies that see totals."""

from dataclasses import replace
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from vecgame.engines.devices import CPU
from vecgame.engines.listing import rows_in_listing
from vecgame.games.twenty_one.analysis.induction import Induction
from vecgame.games.twenty_one.rules import TwentyOneRules
from vecgame.policy import Policy, View, one_hot

# A seat's beliefs follow from the play, which follows from its beliefs. After so many rounds, what
# still changes is usually worth less than the series' error. The play may also swing between a good
# and a worse policy, so it goes on until one loses little.
_FEWEST_ROUNDS, _MOST_ROUNDS, _SMALL_LOSS = 3, 8, 1e-6


def affordable_order(game: TwentyOneRules) -> int:
    """The highest order of the mixture at which a pass takes well under a second."""
    return {2: 3, 3: 2, 4: 1}[game.players]


class Solution:
    """The equilibrium's play and values, as tensors by observation on one device.

    Backward induction finds it at once on the infinite deck, where beliefs do not matter. Policy
    iteration goes on from there to the real deck.
    """

    def __init__(self, game: TwentyOneRules, device: torch.device) -> None:
        self._induction = induction = Induction(game, affordable_order(game), device)
        if game.decks:
            self.hits: Tensor = solution(replace(game, decks=0), device).hits
        else:
            self.hits = torch.zeros(induction.observations, dtype=torch.bool, device=device)
        for rounds in range(_MOST_ROUNDS if game.decks else 1):
            play = induction.forward(self.hits.double())
            hold, advantage = induction.responses(play, all_respond=True).double()
            hits = induction.is_worth_hitting(advantage)
            loss = play.visits @ (advantage * (hits.double() - play.p_hit))
            if rounds >= _FEWEST_ROUNDS and loss < _SMALL_LOSS * game.stake:
                break
            # Where hitting leads by no more than a rounding error, the two are equal.
            hit = hold + advantage.where(hits, advantage.clamp(max=0))
            self.hits, self.values = hits, torch.stack([hold, hit], 1)

    @cached_property
    def win_chances(self) -> Tensor:
        """The chance that the seat to act gets a reward, if all seats play the equilibrium."""
        induction = self._induction
        play = induction.forward(self.hits.double())
        hold, advantage = induction.responses_and_values(play)[2].double()
        return torch.clamp(hold + advantage * self.hits, 0, 1)


@lru_cache(maxsize=4)
def solution(game: TwentyOneRules, device: torch.device) -> Solution:
    """The game's `Solution`, which is worked out only once."""
    return Solution(game, device)


class Equilibrium(Policy):
    """The equilibrium, holding wherever that is as good as hitting."""

    made_for: TwentyOneRules

    def __init__(self, game: TwentyOneRules) -> None:
        self.made_for = game

    def __call__(self, view: View) -> Tensor:
        hits = solution(self.made_for, CPU).hits[rows_in_listing(self.made_for, view).cpu()]
        return one_hot(hits.to(view.legal.device), view)
