"""No-limit Texas hold'em for two to six players."""

from vecgame.games.holdem.game import Holdem

__all__ = ["Holdem"]
