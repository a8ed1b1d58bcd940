"""The exact solver for any game that is small enough to walk its whole tree."""
