"""The public names of a solver. The code is in `vecgame.grading`."""

from vecgame.grading.accuracy import PolicyValues
from vecgame.grading.solver import Metric, Solver

__all__ = ["Metric", "PolicyValues", "Solver"]
