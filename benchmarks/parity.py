"""Compares a GPU's kernels with the CPU, bit for bit, for `make gpu-check` and for the tests."""

from collections.abc import Iterator

import numpy as np
import torch

from vecgame import (
    Blackjack,
    BlackjackShoe,
    Counter,
    FlopHoldem,
    Game,
    Holdem,
    Kuhn,
    Leduc,
    TwentyOne,
)
from vecgame.engines import Engine, KernelEngine, TensorEngine
from vecgame.engines.devices import CPU
from vecgame.engines.drivers import SUMS
from vecgame.engines.kernels import LONG_MATCH, WORTH_A_SHORTCUT
from vecgame.engines.selftest import parity
from vecgame.games.blackjack.counting.simulation import Simulation

_TABLES = 300  # three CUDA blocks, the last one partly empty
_LONG = max(*LONG_MATCH.values(), *WORTH_A_SHORTCUT.values())  # games

# Between them, the rule sets of a game take every branch of its code.
BLACKJACK_VARIANTS = (
    Blackjack(),
    Blackjack(
        decks=1,
        cut_card=52,
        hit_soft17=True,
        max_split_hands=8,
        resplit_aces=True,
        hit_split_aces=True,
        late_surrender=True,
        blackjack_payout=1.2,
    ),
    Blackjack(
        decks=8,
        dealer_peek=False,
        double_on="9-11",
        double_after_split=False,
        original_bets_only=True,
        early_surrender="any",
    ),
    Blackjack(early_surrender="ten", double_split_aces=True, shoe=(24, *[6] * 8, 48)),
    Blackjack(double_on="none", max_split_hands=1, naturals="gymnasium", sab=False, natural=True),
    Blackjack(
        decks=0, double_on="10-11", naturals="none", player_21_wins=True, dealer_shows="total"
    ),
)
VARIANTS: tuple[Game, ...] = (
    *BLACKJACK_VARIANTS,
    BlackjackShoe(),
    BlackjackShoe(decks=1, cut_card=52, early_surrender="any", double_split_aces=True),
    BlackjackShoe(hit_soft17=True, dealer_peek=False, original_bets_only=True),
    TwentyOne(4, 1, "share"),
    TwentyOne(2, 0, "win"),
    TwentyOne(6, 8, "rank"),
    Holdem(6, 1000),
    Holdem(2, 5000, shows_betting=True),
    Holdem(3, 20),
    Kuhn(),
    Leduc(),
    FlopHoldem(),
)
# Blackjack has a transition table, and all of them a kernel with their rules compiled in.
LONG_MATCHES: tuple[Game, ...] = Blackjack(cut_card=100), TwentyOne(), Holdem()


def run_every_driver(engine: Engine, tables: int) -> parity.Results:
    """The results of a short run of every driver."""
    yield from parity.step_results(engine, tables, 12)
    yield from parity.whole_game_results(engine, tables)


def driver_difference(game: Game, device: torch.device) -> str | None:
    """Where the general kernels first differ from tensors on the CPU. MPS runs only tensors."""
    engine = TensorEngine if device.type == "mps" else KernelEngine
    expected = run_every_driver(TensorEngine(game, CPU), _TABLES)
    return parity.first_difference(expected, run_every_driver(engine(game, device), _TABLES))


def long_match_difference(game: Game, device: torch.device) -> str | None:
    """Where the faster kernels of a long match first differ from the general one."""
    engine = KernelEngine(game, device)
    lineups = 1 - torch.eye(game.seats, dtype=torch.int64, device=device)

    def results(games_in_all: int) -> parity.Results:
        for kind in ("greedy", "sampled"):
            team = parity.team(engine, mixes=kind == "sampled")
            sums = engine.play_shoes(team, lineups, 0, range(_TABLES), games_in_all)
            yield f"a long match of {kind} players", sums if game.seats > 1 else sums[:SUMS]

    return parity.first_difference(results(_TABLES), results(_LONG))


def counting_difference(game: BlackjackShoe, device: torch.device) -> str | None:
    """How counting differs from the CPU's, in the general kernel or with its rules compiled in."""
    player = Counter(indices="i18").player(game)
    expected = Simulation(game, player, 1, CPU, 0).run(1, 0).sums
    for kind, rounds_in_all in ("short", 0), ("long", _LONG):
        simulation = Simulation(game, player, 1, device, rounds_in_all)
        if simulation.device != device:
            return f"a {kind} run of a counter, which has moved to the CPU"
        if not np.array_equal(simulation.run(1, 0).sums, expected):
            return f"a {kind} run of a counter"
    return None


def differences(device: torch.device) -> Iterator[tuple[Game, str | None]]:
    """The game of each comparison that suits `device`, and what differed, if anything."""
    for game in VARIANTS:
        yield game, driver_difference(game, device)
    if device.type != "mps":
        for game in LONG_MATCHES:
            yield game, long_match_difference(game, device)
        yield BlackjackShoe(), counting_difference(BlackjackShoe(), device)
