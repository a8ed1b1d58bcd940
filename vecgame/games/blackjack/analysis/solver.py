"""Exact answers for a round of blackjack off the top of a new shoe, full or not."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import torch
from torch import Tensor

from vecgame.checks import Range, VecgameError, checked
from vecgame.core import allows
from vecgame.engines.devices import CPU
from vecgame.engines.listing import listing, rows_in_listing
from vecgame.games.blackjack import kernel as k
from vecgame.games.blackjack.analysis import charting, odds
from vecgame.games.blackjack.analysis.optimal import Optimal
from vecgame.games.blackjack.analysis.picture import draw, draw_thumbnail
from vecgame.games.blackjack.analysis.tree import Tree
from vecgame.games.blackjack.charts import layout
from vecgame.games.blackjack.charts.chart import Chart
from vecgame.games.blackjack.kernel import STAND
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.cards import hand_of, softness, total
from vecgame.grading.accuracy import PolicyValues
from vecgame.grading.solver import REGRET, Sketch, Solver
from vecgame.policy import Policy, View, tabulate

_Card = Annotated[int, Range(1, 10)]


class BlackjackSolver(Solver):
    """Grades policies against basic strategy. What depends on the rules alone is worked out once.

    A card is its value, with 1 for an ace. Values are in initial bets.
    """

    metric = REGRET

    def __init__(self, game: BlackjackRules) -> None:
        self._game = game

    @property
    def assumes(self) -> str:
        game = self._game
        shoe = f"a fresh {game.decks}-deck shoe each round" if game.decks else "an infinite deck"
        parts = [f"these {sum(game.shoe)} cards at each deal" if game.shoe else shoe]
        if game.cut_card:
            parts.append("the cut card is ignored, as its effect needs simulation (task=match)")
        if game.max_split_hands > 1:
            parts.append(
                "splits and resplits are valued exactly, "
                "but no hand is played by the cards of the other hands"
            )
        if game.dealer_shows == "total":
            parts.append("of the dealer's two cards only the total and its softness are used")
        return "; ".join(parts)

    def policies(self) -> dict[str, Policy]:
        return {"basic": self._usual_chart, "optimal": self._optimal}

    def grade(self, policy: Policy) -> dict[str, Any]:
        value = self._value(policy)
        figures = {"value": [value], "regret": self._basic_value - value}
        insurance = self.insurance()
        return figures if insurance is None else figures | {"insurance": insurance}

    def best_value(self) -> float:
        """The mean reward of `optimal`."""
        return self._value(self._optimal)

    def insurance(self, cards: Sequence[int] = ()) -> float | None:
        """What insuring a bet of 1 wins under an ace, with `cards` in hand. None if not offered."""
        game, left = self._game, torch.tensor(self._game.shoe_counts)
        if game.naturals != "casino" or game.dealer_shows != "upcard" or not left[0]:
            return None
        seen = _cards("hand", [*cards, 1])
        game.require_in_shoe(seen.tolist())
        left -= torch.bincount(seen - 1, minlength=len(left)) * (game.decks > 0)
        tens, others = int(left[-1]), int(left[:-1].sum())
        return (tens - others / 2) / (tens + others)

    def lineup_values(self, lineup: Sequence[Policy]) -> list[float]:
        return [self._value(lineup[0])]

    def best_response(self, policy: Policy) -> Policy:
        """With one seat there is nobody to respond to, so this is always `optimal`."""
        return self._optimal

    def remarks(self, grade: dict[str, Any]) -> dict[str, str]:
        return {"house edge": f"{-grade['value'][0]:.4%}"}

    def action_values(self, view: View) -> Tensor:
        return self._optimal.action_values(view)

    def policy_values(self, policy: Policy) -> PolicyValues:
        """Of the decisions before any split, whose rewards are those of one hand."""
        views, sums = listing(self._game, CPU).views, self._tree.decisions(self._play(policy))
        totals = sums.new_zeros((len(views.legal), sums.shape[2]))
        totals.index_add_(0, self._listed_at.flatten(), sums.flatten(0, 1))
        values, visits = totals[:, :-1] / totals[:, -1:], totals[:, -1]
        values[:, :-1].masked_fill_(~views.legal, -torch.inf)
        return PolicyValues(views, visits, values)

    def hand(self, cards: Sequence[int], upcard: int | Sequence[int]) -> dict[str, float]:
        """What each action is worth to a hand, if the best play for the exact cards follows.

        After a peek the dealer is known to have no natural. A split takes every resplit, and a
        natural gets the actions of any two cards. With `dealer_shows=total`, `upcard` is both of
        the dealer's cards.
        """
        game = self._game
        held = _cards("hand", cards)
        shown = _cards("upcard", upcard if isinstance(upcard, Sequence) else [upcard])
        if len(held) < 2:
            raise VecgameError(f"a hand has at least two cards, not {len(held)}")
        if held.sum() > 21:
            raise VecgameError(f"the hand is bust, with {int(held.sum())}")
        game.require_in_shoe(torch.cat([held, shown]).tolist())
        if len(held) == 2:
            legal = int(game.opening_actions(held[0], held[1], torch.tensor(1), shown[0]))
        else:
            has_won = total(hand_of(held.tolist())) == 21 and game.player_21_wins
            legal = k.ONLY_STAND if has_won else k.STAND_OR_HIT
        awaits_peek = k.surrenders_early(game.constants, shown[0]) & (len(held) == 2)
        key = odds.KEYS[held - 1].sum()
        values = self._optimal.values(key, self._column(shown), awaits_peek).tolist()
        if math.isnan(values[STAND]):
            raise VecgameError("with this shoe, the dealer would have a natural")
        return {name: values[a] for a, name in enumerate(game.actions) if allows(legal, a)}

    def sketch(self, policy: Policy, title: str) -> Sketch:
        play, basic = self._play(policy), Chart(self._basic.cells)
        chart, costs = self._chart_and_costs(policy, play)
        values = self._tree.value(play), self._basic_value
        reference = "Best chart for this shoe" if self._game.shoe else "Basic strategy"
        return partial(draw, title, chart, basic, costs, *values, reference)

    def thumbnail(self, policy: Policy, title: str) -> Sketch:
        return partial(draw_thumbnail, title, *self._chart_and_costs(policy, self._play(policy)))

    def _chart_and_costs(self, policy: Policy, play: Tensor) -> tuple[Chart, list[list[float]]]:
        """As plain data: a new `Chart` has none of the tensors that a used one has cached."""
        chart = self._basic if isinstance(policy, Optimal) else charting.nearest(self._tree, play)
        costs = charting.costs(self._tree, play, self._play(self._basic))
        return Chart(chart.cells), costs.tolist()

    def export(self, policy: Policy, folder: Path) -> Path:
        """Write the nearest chart. For `optimal` that is the best chart for the shoe."""
        play = self._play(policy)
        if isinstance(policy, Optimal):
            policy = self._basic
        chart = policy if isinstance(policy, Chart) else charting.nearest(self._tree, play)
        chart.write(folder / "strategy.csv")
        return folder / "strategy.csv"

    def _value(self, policy: Policy) -> float:
        return self._tree.value(self._play(policy))

    def _play(self, policy: Policy) -> Tensor:
        """The probabilities `[situation, column, action]` of `policy`."""
        if isinstance(policy, Optimal) and policy.was_solved_for(self._game):
            return self._tree.best_play(self._best_values)
        p = tabulate(policy, self._game, CPU).double()
        return (p / p.sum(1, keepdim=True))[self._listed_at]

    def _column(self, shown: Tensor) -> Tensor:
        needed = 1 + self._game.constants.shows_total
        if len(shown) != needed:
            raise VecgameError(
                f"with game.dealer_shows={self._game.dealer_shows}, "
                f"upcard must be {('one card', 'two cards, such as [10,6]')[needed - 1]}"
            )
        hand = torch.tensor(hand_of(shown.tolist()))
        if total(hand) == 21:
            raise VecgameError("the dealer's face-up 21 ends the round before any decision")
        return layout.column(total(hand), softness(hand), layout.columns_of(self._game))

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._game)

    @cached_property
    def _listed_at(self) -> Tensor:
        """Where each situation and column stands among the game's observations."""
        return rows_in_listing(self._game, self._tree.view).view(len(self._tree.hands), -1)

    @cached_property
    def _best_values(self) -> Tensor:
        return self._tree.best_values()

    @cached_property
    def _optimal(self) -> Optimal:
        return Optimal(self._game, self._tree, self._best_values)

    @cached_property
    def _basic(self) -> Chart:
        chart = charting.basic(self._tree, self._best_values)
        if not self._game.shoe:
            return chart
        return charting.with_undealt_rows(self._tree, self._best_values, chart, self._usual_chart)

    @cached_property
    def _usual_chart(self) -> Chart:
        """Basic strategy for whole decks, where `_basic` is for the shoe that is solved."""
        full = BlackjackSolver(replace(self._game, shoe=None)) if self._game.shoe else self
        return full._basic

    @cached_property
    def _basic_value(self) -> float:
        return self._value(self._basic)


def _cards(name: str, cards: Sequence[int]) -> Tensor:
    return torch.tensor(checked(name, cards, list[_Card]), dtype=torch.int64)
