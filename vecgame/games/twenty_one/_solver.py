"""Solves twenty-one on the infinite deck by backward induction over seats and hands.

While seat i acts, the state is one hand code a seat, so values are arrays with an axis a seat (see
`TwentyOne.axes`). Holding leads to the next seat's array, and hitting to a later code on axis i.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vecgame._solver import Solver
from vecgame.games._cards import two_cards
from vecgame.games.twenty_one._game import DEALT, FINISHED, PLAYING, TwentyOne
from vecgame.games.twenty_one._kernel import after_hit, encode, total
from vecgame.policy import Policy, View, certainly, listing, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Array: TypeAlias = NDArray[np.float64]

_CPU = torch.device("cpu")
_CARDS = [min(rank, 10) for rank in range(1, 14)]
_TIE = 1e-12  # real gaps between hitting and holding are far larger, and rounding far smaller

# Hitting adds to the total with aces as 1, so this order meets a hand after all it can become.
_BACKWARDS = sorted(PLAYING, key=lambda code: code - 20 * (code > 21), reverse=True)


def _chances(codes: list[int], outcomes: list[int]) -> Array:
    return np.array([outcomes.count(code) / len(outcomes) for code in codes])


_DEAL = _chances(PLAYING, [encode(two_cards(a, b)) for a in _CARDS for b in _CARDS])
_HIT = {code: _chances([*PLAYING, 0], [after_hit(code, c) for c in _CARDS]) for code in PLAYING}
_DEALT_AT = [PLAYING.index(code) for code in DEALT]
_HELD_AT = [FINISHED.index(total(code)) for code in PLAYING]


class TwentyOneSolver(Solver):
    """The equilibrium, the value of any policy, and each seat's best response to it."""

    metric = "nash_conv"

    def __init__(self, game: TwentyOne) -> None:
        self.game, self._decks = replace(game, decks=0), game.decks

    @property
    def assumes(self) -> str:
        if self._decks:
            return f"the infinite deck, although the game is played with decks={self._decks}"
        return "the infinite deck"

    @cached_property
    def _final(self) -> Array:
        """Rewards `[seat, code of seat 0, ...]` when all have finished."""
        totals = torch.meshgrid([torch.tensor(FINISHED)] * self.game.players, indexing="ij")
        return np.asarray(self.game.score(torch.stack(totals)).double() / self.game.scale)

    def by_seat(self, flat: NDArray[Any]) -> list[NDArray[Any]]:
        """Split rows in the order of `game.observations()` into one array a seat."""
        shapes = [[len(axis) for axis in self.game.axes(seat)] for seat in range(self.game.players)]
        parts = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        return [p.reshape(*shape, *flat.shape[1:]) for p, shape in zip(parts, shapes, strict=True)]

    def _solve(self, p_hit: list[Array] | None) -> tuple[Array, list[Array]]:
        """Values at the deal, and each seat's values of holding and hitting at its best.

        Channel j of a value is seat j's reward. With a policy, each seat on the way back adds a
        channel: its reward if it alone responds best. Without one, all play their best.
        """
        after, best_values = self._final, []
        for seat in reversed(range(self.game.players)):
            ends = np.moveaxis(after, 1 + seat, 0)  # [own final code, channel, others...]
            responder = seat if p_hit is None else len(after)
            if p_hit is not None:
                ends = np.concatenate([ends, ends[:, seat : seat + 1]], 1)
            value = np.zeros((len(PLAYING) + 1, *ends.shape[1:]))
            value[-1] = ends[0]
            best = np.empty((len(PLAYING), *ends.shape[2:], 2))
            for code in _BACKWARDS:
                at = PLAYING.index(code)
                hold, hit = ends[_HELD_AT[at]], _expectation(_HIT[code], value)
                best[at, ..., 0], best[at, ..., 1] = hold[responder], hit[responder]
                if p_hit is None:
                    value[at] = np.where(hit[seat] > hold[seat] + _TIE, hit, hold)
                else:
                    value[at] = hold + p_hit[seat].take(at, seat) * (hit - hold)
                    value[at, responder] = np.maximum(hit[responder], hold[responder])
            best_values.append(np.moveaxis(best, 0, seat))
            after = np.moveaxis(value[_DEALT_AT], 0, 1 + seat)
        for _ in range(self.game.players):
            after = _expectation(_DEAL[_DEALT_AT], np.moveaxis(after, 1, 0))
        return after, best_values[::-1]

    def _p_hit(self, policy: Policy) -> list[Array]:
        return self.by_seat(tabulate(policy, self.game)[:, 1].numpy())

    @cached_property
    def _equilibrium(self) -> Tensor:
        """The values of holding and hitting, as a table for `game.index`."""
        values = np.concatenate([part.reshape(-1, 2) for part in self._solve(None)[1]])
        table = torch.zeros(self.game.table_size, 2, dtype=torch.float64)
        table[listing(self.game, _CPU)[1]] = torch.from_numpy(values)
        return table

    def action_values(self, view: View) -> Tensor:
        return self._equilibrium[self.game.index(view.observation, view.legal).cpu()]

    def policies(self) -> dict[str, Policy]:
        return {"optimal": _Optimal(self)}

    def grade(self, policy: Policy) -> dict[str, Any]:
        at_deal, _ = self._solve(self._p_hit(policy))
        value, response = np.split(at_deal, 2)
        gain = np.maximum(response[::-1] - value, 0)
        return {
            "value": value.tolist(),
            "best_response_gain": gain.tolist(),
            "nash_conv": float(gain.sum()),
        }

    def _visits(self, p_hit: list[Array]) -> list[Array]:
        """The chance that a game passes through each state."""
        before: Array = np.ones(())
        visits = []
        for _ in range(self.game.players):
            before = np.multiply.outer(before, _DEAL[_DEALT_AT])
        for seat, p in enumerate(p_hit):
            starts = np.moveaxis(before, seat, 0)
            reach = np.zeros((len(PLAYING) + 1, *starts.shape[1:]))
            reach[_DEALT_AT] = starts
            ends = np.zeros((len(FINISHED), *starts.shape[1:]))
            for code in reversed(_BACKWARDS):
                at = PLAYING.index(code)
                hits = reach[at] * p.take(at, seat)
                ends[_HELD_AT[at]] += reach[at] - hits
                reach += np.multiply.outer(_HIT[code], hits)
            ends[0] = reach[-1]
            visits.append(np.moveaxis(reach[:-1], 0, seat))
            before = np.moveaxis(ends, 0, seat)
        return visits

    def decisions(self, policy: Policy) -> tuple[Array, Array, Array]:
        """For each observation: its visits a game, p(hit), and what a best response gains there.

        The gains, weighted by the visits, add up to NashConv.
        """
        p_hit = self._p_hit(policy)
        visits, p = (np.concatenate(parts, axis=None) for parts in (self._visits(p_hit), p_hit))
        hold, hit = np.concatenate([part.reshape(-1, 2) for part in self._solve(p_hit)[1]]).T
        return visits, p, np.maximum(hold, hit) - (hold + p * (hit - hold))

    def picture(self, policy: Policy, title: str) -> "Figure":
        from vecgame.games.twenty_one._picture import draw

        optimal = tabulate(_Optimal(self), self.game)[:, 1].numpy()
        observation = listing(self.game, _CPU)[0].observation.numpy()
        return draw(title, observation, *self.decisions(policy), optimal)

    def export(self, policy: Policy, folder: Path) -> Path:
        observation = listing(self.game, _CPU)[0].observation
        totals, soft = self.game.hands(observation)
        p_hit, path = tabulate(policy, self.game)[:, 1], folder / "strategy.npz"
        np.savez_compressed(
            path, seat=observation[:, 0], totals=totals, soft=soft.bool(), p_hit=p_hit
        )
        return path


def _expectation(chances: Array, values: Array) -> Array:
    """The mean over the first axis. PyTorch does it so that NumPy starts no thread pool."""
    used = np.flatnonzero(chances)
    span = slice(used[0], used[-1] + 1)
    return np.asarray(
        torch.tensordot(torch.from_numpy(chances[span]), torch.from_numpy(values[span]), 1)
    )


class _Optimal(Policy):
    """The equilibrium, holding wherever that is as good as hitting."""

    def __init__(self, solver: TwentyOneSolver) -> None:
        self._solver = solver

    def __call__(self, view: View) -> Tensor:
        hold, hit = self._solver.action_values(view).T
        return certainly((hit > hold + _TIE).to(view.legal.device), view)
