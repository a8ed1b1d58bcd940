"""Turns a plain function of the observation into a program for any game's kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from torch import Tensor

from vecgame.core import LEGAL, Game, Row, jitable
from vecgame.engines.drivers import Decide, Decider
from vecgame.engines.engine import Program
from vecgame.engines.scratch import stack_array

Choose: TypeAlias = Callable[[Row, int, Row], int]


def simple_program(game: Game, choose: Choose, settings: Tensor) -> Program:
    """The program that takes `choose(observation, legal, settings)` for each decision.

    `legal` has bit `a` set if action `a` is legal. `settings` is a tensor with one axis.
    """
    return Program(_observing(choose, len(game.observation_sizes)), settings[None])


@cache
def _observing(choose: Choose, fields: int) -> Decider:
    inlined = jitable(choose)

    def decider(kernel: Any) -> Decide:
        @jitable
        def decide(r: Any, s: Row, settings: Row, player: int, counter: int) -> int:
            observation = stack_array(fields, 0)
            kernel.observe(r, s, observation)
            return inlined(observation, s[LEGAL], settings[player])

        return decide

    decider.__module__ = choose.__module__  # which tells whether it has to be tried out
    return decider
