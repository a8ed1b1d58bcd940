"""Tabular policies that are made anew for each batch, without reading from the device."""

from functools import cached_property

from torch import Tensor

from vecgame.core import Game
from vecgame.engines import Program, View, drivers
from vecgame.engines.listing import as_lookups, listing, rows_in_listing
from vecgame.models.networks.ensemble import flat_rows
from vecgame.teams import sample, thresholds


class TabularTeam:
    """A policy, or one for each run of a stack. It is also a team, with a player for each.

    `probabilities[..., row, action]` has a row for each of `game.observations()`.
    """

    def __init__(self, game: Game, probabilities: Tensor) -> None:
        self._game, self._observations = game, probabilities.shape[-2]
        self._rows = probabilities.flatten(0, -2)
        self.runs = len(self._rows) // self._observations

    def __call__(self, view: View) -> Tensor:
        """The probabilities of `view[..., table]`. Each run has an equal part of the tables."""
        tables = View(view.observation.flatten(0, -2), view.legal.flatten(0, -2))
        by_run = rows_in_listing(self._game, tables).view(self.runs, -1)
        rows = flat_rows(by_run, self._observations)
        return self._rows.index_select(0, rows).view(view.legal.shape)

    @cached_property
    def program(self) -> Program:
        """A kernel checks no action, so a network that has diverged plays at random there."""
        legal = listing(self._game, self._rows.device).views.legal
        p = self._rows.unflatten(0, (self.runs, -1))
        entries = thresholds(p.where(p >= 0, 1).where(legal, 0).flatten(0, 1))
        return Program(drivers.sampled, as_lookups(self._game, entries.unflatten(0, p.shape[:2])))

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        rows = player * self._observations + rows_in_listing(self._game, view)
        return sample(self._rows.index_select(0, rows), counters)
