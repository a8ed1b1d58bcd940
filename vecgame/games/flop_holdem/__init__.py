"""Flop hold'em, the large poker game in which a network can still be graded exactly."""

from vecgame.games.flop_holdem.game import FlopHoldem

__all__ = ["FlopHoldem"]
