"""All observations of a game as one batch, so that a policy can be tabulated in one pass."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from vecgame.core import Game
from vecgame.engines.devices import CPU
from vecgame.engines.engine import View


class Listing(NamedTuple):
    """Every view of a game, and the index of each in a lookup of `game.table_size` entries."""

    views: View
    places: Tensor


@lru_cache(maxsize=4)
def listing(game: Game, device: torch.device) -> Listing:
    """The game's listing on `device`. Whoever reads it in a CUDA graph must keep a reference."""
    if device != CPU:
        views, places = listing(game, CPU)
        return Listing(views.to(device), places.to(device))
    observation, legal = game.observations()
    return Listing(View(observation, legal, game=game), game.index(observation, legal))


def as_lookups(game: Game, entries: Tensor) -> Tensor:
    """Scatter `entries[player, row of the listing, ...]` into a lookup for each player."""
    lookups = entries.new_zeros((len(entries), game.table_size, *entries.shape[2:]))
    lookups[:, listing(game, entries.device).places] = entries
    return lookups


def rows_in_listing(game: Game, view: View) -> Tensor:
    """For each of the view's observations, its row in the game's listing."""
    places = game.index(view.observation, view.legal)
    return row_at_each_place(game, places.device).index_select(0, places)


@lru_cache(maxsize=4)
def row_at_each_place(game: Game, device: torch.device) -> Tensor:
    """The inverse of `Listing.places`. Here too, a CUDA graph needs a reference to be kept."""
    rows = torch.arange(len(listing(game, device).places), device=device)
    return as_lookups(game, rows[None])[0]
