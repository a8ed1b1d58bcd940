"""Kuhn and Leduc poker, the two small games on which research into hidden cards is tested."""

from vecgame.games.small_poker.game import Kuhn, Leduc

__all__ = ["Kuhn", "Leduc"]
