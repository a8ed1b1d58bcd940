"""Measures what a counter earns: it chooses a bet ramp, and evaluates it by simulation."""

import warnings
from collections.abc import Callable

import torch

from vecgame.checks import Count, Seed, VecgameError, checked
from vecgame.core import Game
from vecgame.engines.devices import CPU, find_device
from vecgame.engines.jit import cuda
from vecgame.games.blackjack.charts.chart import Chart
from vecgame.games.blackjack.counting.counter import Counter
from vecgame.games.blackjack.counting.players import CountingPlayer
from vecgame.games.blackjack.counting.ramps import ROUNDS, Ramp, best_ramp
from vecgame.games.blackjack.counting.result import CountResult, evaluate_ramp
from vecgame.games.blackjack.counting.simulation import Simulation
from vecgame.games.blackjack.counting.tally import COUNTS
from vecgame.games.blackjack.counting.trips import trips_to_play
from vecgame.games.blackjack.house import require_usual_rules
from vecgame.games.blackjack.shoe.rules import ShoeRules, countable
from vecgame.policy import Policy

USUAL_ROUNDS = 200_000_000
_PILOT_SHARE, _SMALLEST_PILOT = 2, 20_000_000  # a pilot run chooses the ramp; see `pilot_rounds`
_FIRST_PILOT_SHOE = 1 << 44  # far beyond any shoe that evaluates the ramp
_FEWEST_ROUNDS_ON_GPU = 1_000_000_000  # fewer do not repay the time that a GPU takes to start
_PLAYING_SETTINGS = "system", "indices", "deck_estimate", "rounding", "start"


def shoe_game(game: Game) -> ShoeRules:
    """The game with bets and insurance that has the rules of `game`."""
    require_usual_rules(game, "counting")
    return game if isinstance(game, ShoeRules) else ShoeRules(**countable(game).house_rules)


def checked_inputs(
    game: Game, counter: Counter | None, games: int, seed: int
) -> tuple[ShoeRules, Counter, int, int]:
    """Validate the arguments that `count` and `derive_indices` share."""
    rules = shoe_game(game)
    if not isinstance(counter := counter or Counter(), Counter):
        raise VecgameError(f"expected a vecgame.Counter, not {counter!r}")
    return rules, counter, checked("games", games, Count), checked("seed", seed, Seed)


def player_of(game: ShoeRules, counter: Counter, policy: Policy | None) -> CountingPlayer:
    """The player to simulate: `policy` if it is a learned counter, or `counter` with a chart."""
    if isinstance(policy, CountingPlayer):
        for key in _PLAYING_SETTINGS:
            if getattr(counter, key) != getattr(Counter, key):
                raise VecgameError(f"this policy has its own count, so counter.{key} has no use")
        policy.require_fit(game)
        return policy
    if policy is not None and not isinstance(policy, Chart):
        raise VecgameError(
            "counting takes a chart or a run of experiment=counting as its policy, "
            f"not a {type(policy).__name__}"
        )
    if policy is not None:
        policy.require_fit(game.plain)
    player = counter.player(game, policy)
    for message in counter.index_warnings(player):
        warnings.warn(message, stacklevel=2)
    return player


def counting_device(device: str | torch.device, rounds: int) -> torch.device:
    """Counting runs only as a kernel, so it takes the CPU unless CUDA can run one."""
    if device == "auto" and rounds < _FEWEST_ROUNDS_ON_GPU:
        return CPU
    found = find_device(device)
    reason = cuda.missing(found) if found.type == "cuda" else "it has no kernels"
    if found != CPU and reason:
        warnings.warn(f"counting uses the CPU instead of {found}: {reason}", stacklevel=2)
    return CPU if reason else found


def ramp_for(
    counter: Counter,
    simulation: Simulation,
    rounds: int,
    seed: int,
    progress: Callable[[int], None] | None = None,
) -> Ramp:
    """The given ramp, or else the best one on separate shoes, which avoids selection bias."""
    if ramp := counter.given_ramp:
        return ramp
    pilot = simulation.run(rounds, seed, _FIRST_PILOT_SHOE, progress)
    return best_ramp(pilot.sums.sum(0), counter.spread, counter.wong)


def pilot_rounds(counter: Counter, games: int) -> int:
    """How many rounds are played to choose the ramp, besides the `games` that evaluate it."""
    return 0 if counter.given_ramp else max(games // _PILOT_SHARE, _SMALLEST_PILOT)


def count(
    game: Game,
    counter: Counter | None = None,
    policy: Policy | None = None,
    *,
    games: int = USUAL_ROUNDS,
    seed: int = 0,
    device: str | torch.device = "auto",
    progress: Callable[[int], None] | None = None,
) -> CountResult:
    """Evaluate `counter` over at least `games` rounds of blackjack with a cut card.

    `policy` is the chart that its index plays depart from, or a learned counter. The result depends
    on the seed, but not on the device or the threads. `progress` is called with the rounds so far.
    """
    rules, counter, games, seed = checked_inputs(game, counter, games, seed)
    player, pilot = player_of(rules, counter, policy), pilot_rounds(counter, games)
    where = counting_device(device, games)
    simulation = Simulation(rules, player, counter.other_players, where, games + pilot)
    ramp = ramp_for(counter, simulation, pilot, seed, progress)
    run = simulation.run(games, seed, 0, progress and (lambda played: progress(pilot + played)))
    rounds = run.sums[..., ROUNDS].sum(0)
    if not rounds @ ramp.by_place():
        raise VecgameError("no round reached a count with a bet; lower counter.wong or the ramp")
    if rounds[0] + rounds[-1] > rounds.sum() / 100:
        warnings.warn(
            f"counts beyond {COUNTS[0]} and {COUNTS[-1]} are pooled, and these tags often reach "
            "them; use smaller tags",
            stacklevel=2,
        )
    trips = trips_to_play(counter.trip_rounds, games)
    losses = simulation.deepest_losses(ramp, counter.trip_rounds, trips, seed) if trips else None
    return evaluate_ramp(run, ramp, counter, losses, simulation.device.type)
