"""Steps of Kuhn and Leduc poker beside Pgx and OpenSpiel, on the CPU.

Both seats always check, and each library deals anew and returns an observation at every step.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch

from benchmarks.peers import open_spiel_games
from benchmarks.timing import Figure, measure
from vecgame import Env, Game, Kuhn, Leduc
from vecgame.engines.devices import CPU

# Each game's name in the other libraries, and their number for a check.
_GAMES: dict[Game, dict[str, tuple[str, int]]] = {
    Kuhn(): {"pgx": ("kuhn_poker", 1), "pyspiel": ("kuhn_poker", 0)},
    Leduc(): {"pgx": ("leduc_holdem", 0), "pyspiel": ("leduc_poker", 1)},
}
_TABLES, _STEPS = (1 << 10, 1 << 13, 1 << 16), 16


def _vecgame(game: Game, tables: int) -> Callable[[], int]:
    env = Env(game, tables, device="cpu", autoreset=True)
    checks = torch.full_like(env.reset().seat, game.actions.index("call"))
    return lambda: sum(int(env.step(checks).done.count_nonzero()) for _ in range(_STEPS))


def _pgx(name: str, check: int, tables: int) -> Callable[[], int]:
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    jax, env = import_module("jax"), import_module("pgx").make(name)
    resetting = jax.vmap(import_module("pgx.experimental").auto_reset(env.step, env.init))
    keys, checks = jax.random.split(jax.random.PRNGKey(0), tables), jax.numpy.full(tables, check)
    step, state = jax.jit(resetting), jax.jit(jax.vmap(env.init))(keys)

    def work() -> int:  # the same keys at each step spare Pgx the time to split them
        nonlocal state
        finished = 0
        for _ in range(_STEPS):
            state = step(state, checks, keys)
            finished += state.terminated.sum()
        return int(finished)

    return work


def _open_spiel(name: str, check: int) -> Callable[[], int]:
    return open_spiel_games(import_module("pyspiel").load_game(name), lambda _: check)


def poker(samples: int) -> Iterator[Figure]:
    """Each library that is installed, at several sizes if it plays many tables at once."""
    for game, names in _GAMES.items():
        trials = [("vecgame", "vecgame", n, partial(_vecgame, game, n)) for n in _TABLES]
        trials += [("pgx", "Pgx", n, partial(_pgx, *names["pgx"], n)) for n in _TABLES]
        trials += [("pyspiel", "OpenSpiel", 1, partial(_open_spiel, *names["pyspiel"]))]
        for module, library, tables, prepare in trials:
            if find_spec(module):
                yield measure(("poker steps", game.name, library, tables), prepare, CPU, samples)
            else:
                print(f"{library} is left out: install the `bench` extra", file=sys.stderr)
