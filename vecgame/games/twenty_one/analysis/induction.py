"""Dynamic programming over the seats of twenty-one, in all decks of a mixture at once.

Between two turns, the state is the hand code of every seat, so chances and values are arrays with
an axis for the decks and one for each seat (see the rules' `axes`). `turns` leads from each such
array to the next.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecgame.engines.devices import require_memory
from vecgame.games.cards import VALUES, two_cards
from vecgame.games.twenty_one.analysis.mixture import mixture
from vecgame.games.twenty_one.analysis.turn_kernel import KernelTurns
from vecgame.games.twenty_one.analysis.turns import HANDS, ROWS, SCALE, Turns
from vecgame.games.twenty_one.kernel import after_hit, encode
from vecgame.games.twenty_one.rules import DEALT, FINISHED, PLAYING, TwentyOneRules

_ARRAYS = 3  # a pass holds about this many numbers for each observation and deck


class Play(NamedTuple):
    """How the games of a policy go."""

    p_hit: Tensor  # [observation]
    rewards: Tensor  # [policy, seat]
    visits: Tensor  # [observation]: the probability that a game gets there
    reach: list[Tensor]  # for each turn, the same in each deck, from which its beliefs follow


def _is_large(game: TwentyOneRules) -> bool:
    """Fewer seats, and the infinite deck, are quick on tensors and in double precision."""
    return game.players == 4 and game.decks > 0


def _is_worth_a_kernel(game: TwentyOneRules, device: torch.device) -> bool:
    return device.type == "cpu" and _is_large(game)


class Induction:
    """The passes for one game, with a mixture of this `order`, on one device.

    Tensors by observation follow `game.observations()`. Several policies are solved at once as
    further combinations of the earlier seats; see `side_by_side`.
    """

    def __init__(self, game: TwentyOneRules, order: int, device: torch.device) -> None:
        odds, weights = mixture(game.decks, order)
        deal = np.zeros((len(odds), len(DEALT)), odds.dtype)
        hit = np.zeros((len(odds), len(ROWS), len(ROWS)), odds.dtype)
        for card, chance in zip(VALUES, odds.T, strict=True):
            for other, its_chance in zip(VALUES, odds.T, strict=True):
                deal[:, DEALT.index(encode(two_cards(card, other)))] += chance * its_chance
            for row, code in enumerate(HANDS):
                hit[:, row, ROWS.index(after_hit(code, card))] += chance

        kind = KernelTurns if _is_worth_a_kernel(game, device) else Turns
        dtype = torch.complex64 if kind is KernelTurns or _is_large(game) else None
        self._weights, self._deal, hit_odds = (
            torch.tensor(array, dtype=dtype, device=device) for array in (weights, deal, hit)
        )
        tie = 1e-5 * game.stake if game.decks else 1e-12  # a smaller gain may be a rounding error
        self._turns = kind(hit_odds, float(weights[0].real), tie)

        seats = game.players
        # For each turn, how many combinations of codes the earlier seats have, and the later ones.
        self._others = [(len(FINISHED) ** s, len(DEALT) ** (seats - 1 - s)) for s in range(seats)]
        self._sizes = [len(PLAYING) * math.prod(others) for others in self._others]
        self.observations = sum(self._sizes)
        self.bytes = _ARRAYS * len(odds) * self.observations * self._weights.itemsize  # of a pass
        self._rewards = (game.payoff_table.T.double() / game.scale).to(device)  # [seat, codes]

    def by_turn(self, listed: Tensor) -> list[Tensor]:
        """Split a tensor `[..., observation]` into views `[..., earlier, own, later]`."""
        policies = listed.shape[-1] // self.observations
        parts = listed.split([policies * size for size in self._sizes], -1)
        return [
            part.unflatten(-1, (policies * earlier, -1, later))
            for part, (earlier, later) in zip(parts, self._others, strict=True)
        ]

    def side_by_side(self, listed: Sequence[Tensor]) -> Tensor:
        """Join the tensors of several policies, so that each turn has the policies in order."""
        turns = zip(*(each.split(self._sizes) for each in listed), strict=True)
        return torch.cat([part for turn in turns for part in turn])

    def one_by_one(self, joined: Tensor) -> tuple[Tensor, ...]:
        """The reverse of `side_by_side`, for a tensor `[..., observation]`."""
        policies = joined.shape[-1] // self.observations
        turns = [turn.flatten(-3).unflatten(-1, (policies, -1)) for turn in self.by_turn(joined)]
        return torch.cat(turns, -1).unbind(-2)

    def is_worth_hitting(self, advantage: Tensor) -> Tensor:
        """A best response holds wherever that is as good as hitting."""
        return advantage > self._turns.tie

    def forward(self, p_hit: Tensor) -> Play:
        """Play all games of a policy, seat by seat."""
        decks, empty, p_hit = len(self._weights), self._turns.empty, p_hit.contiguous()
        policies = len(p_hit) // self.observations
        require_memory(p_hit.device, policies * self.bytes, "solving twenty-one on its real deck")
        chances = SCALE * self._weights[:, None].expand(-1, policies)
        for _ in self._others:  # the deal
            one_more = empty(decks, chances.shape[1], len(DEALT))
            chances = torch.mul(chances[:, :, None], self._deal[:, None], out=one_more).flatten(1)

        visits, reach = torch.empty_like(p_hit), []
        for p, seen in zip(self.by_turn(p_hit), self.by_turn(visits), strict=True):
            earlier, _, later = p.shape
            dealt = chances.view(decks, earlier, len(DEALT), later)
            chances = empty(decks, earlier, len(FINISHED), later)
            reach.append(self._turns.forward(p, dealt, chances, seen))
        outcomes = chances.sum(0).real.reshape(policies, -1).double()
        whole = outcomes.sum(1, keepdim=True)  # SCALE, but for rounding errors that all share
        return Play(p_hit, outcomes @ self._rewards.T / whole, visits.div_(whole.mean()), reach)

    def responses(self, play: Play, all_respond: bool = False) -> Tensor:
        """`[2, observation]`: the value of holding, and the advantage of hitting, to a responder.

        The other seats follow the policy. With `all_respond` they improve it, towards equilibrium.
        """
        return self._backward(play, self._rewards[:, None], 1, all_respond)[0]

    def responses_and_values(self, play: Play) -> Tensor:
        """`[3, 2, observation]`: those, and the same of the policy's rewards and of its wins."""
        return self._backward(play, torch.stack([self._rewards, self._rewards > 0], 1), 3, False)

    def _backward(self, play: Play, outcomes: Tensor, count: int, all_respond: bool) -> Tensor:
        """`count` results of `Turns.backward` for each turn.

        Working back from the end, a turn values the `outcomes[seat, kind, codes]` of its own seat
        and of the earlier ones, which still wait for theirs.
        """
        results = self._weights.real.new_empty((count, 2, len(play.p_hit)))
        turns = zip(self.by_turn(play.p_hit), play.reach, self.by_turn(results), strict=True)
        # [deck, outcome, codes], so far in any deck
        values = outcomes.flatten(0, 1).to(self._weights.dtype).repeat(1, len(play.rewards))[None]
        for seat, (p, reach, own) in reversed([*enumerate(turns)]):
            (earlier, _, later), others = p.shape, seat * outcomes.shape[1]
            finished = values.view(len(values), -1, earlier, len(FINISHED), later)
            values = self._turns.empty(len(self._weights), others, earlier, len(DEALT), later)
            self._turns.backward(all_respond, p, reach, finished, values, own)
        return results
