"""Other simulators, each hitting below 17 and returning its observations.

EnvPool and Gymnasium have the rules of `blackjack_gymnasium`. OpenSpiel and RLCard deal
hit-or-stand blackjack from one deck, which is the nearest that they offer.
"""

import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

from benchmarks.timing import Figure, measure


def _envpool(envpool: Any, tables: int, threads: int) -> Callable[[], int]:
    env = envpool.make_gymnasium("Blackjack-v1", num_envs=tables, num_threads=threads)
    seen, _ = env.reset()

    def work() -> int:
        nonlocal seen
        seen, _, ended, _, _ = env.step((seen[:, 0] < 17).astype(np.int32))
        return int(ended.sum())

    return work


def _gymnasium(gymnasium: Any) -> Callable[[], int]:
    env = gymnasium.make("Blackjack-v1").unwrapped

    def work() -> int:
        (seen, _), ended = env.reset(), False
        while not ended:
            seen, _, ended, _, _ = env.step(int(seen[0] < 17))
        return 1

    return work


def _open_spiel(pyspiel: Any) -> Callable[[], int]:
    game = pyspiel.load_game("blackjack")
    return open_spiel_games(game, lambda state: int(state.get_best_player_total(0) >= 17))


def open_spiel_games(game: Any, choose: Callable[[Any], int]) -> Callable[[], int]:
    """Plays one game of OpenSpiel at each call, and fetches every observation."""

    def work() -> int:
        state = game.new_initial_state()
        while not state.is_terminal():
            if state.is_chance_node():
                state.apply_action(random.choice(state.legal_actions()))
            else:
                state.observation_tensor()
                state.apply_action(choose(state))
        return 1

    return work


def _rlcard(rlcard: Any, name: str, **config: int) -> Callable[[], int]:
    env = rlcard.make(name, config)

    def work() -> int:
        state, _ = env.reset()
        while not env.is_over():
            legal = list(state["legal_actions"])
            state, _ = env.step(int(state["obs"][0] >= 17) if not config else random.choice(legal))
        return 1

    return work


def peers(samples: int) -> Iterator[Figure]:
    """Each peer that is installed, on the CPU. EnvPool gets several sizes and thread counts."""
    trials: list[tuple[str, tuple[str, str, int], Callable[..., Callable[[], int]]]] = [
        ("gymnasium", ("blackjack_gymnasium", "Gymnasium", 1), _gymnasium),
        ("pyspiel", ("blackjack_gymnasium", "OpenSpiel", 1), _open_spiel),
        ("rlcard", ("blackjack_gymnasium", "RLCard", 1), partial(_rlcard, name="blackjack")),
        (
            "rlcard",
            ("holdem", "RLCard, random", 1),
            partial(_rlcard, name="no-limit-holdem", game_num_players=6),
        ),
    ]
    for threads in sorted({1, torch.get_num_threads()}):
        for tables in (256, 1024, 8192):
            label = "blackjack_gymnasium", f"EnvPool, {threads} threads", tables
            trials.append(("envpool", label, partial(_envpool, tables=tables, threads=threads)))
    for module, label, prepare in trials:
        try:
            library = import_module(module)
        except ImportError:
            print(f"{label[1]} is left out: install the `bench` extra", file=sys.stderr)
            continue
        yield measure(("steps", *label), partial(prepare, library), torch.device("cpu"), samples)
