"""Checks the solver of four-player 21 against paired simulations on the real deck.

It trains the default run, unless `--run` names one, and fails if a check is missed.
"""

import argparse
import math
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from benchmarks.commands import train
from vecgame import Policy, Run, TwentyOne, View, load_policy
from vecgame.display import aligned
from vecgame.engines import Engine, Program, Redraws, drivers, open_engine
from vecgame.engines.listing import as_lookups
from vecgame.grading.exact import solver_for
from vecgame.grading.exploitability import Gain
from vecgame.policy import tabulate

_POLICY, _RESPONDER, _UNTIL_THEY_DIFFER = range(3)
_REDRAWS = Redraws(64, stratified=True)
_FEWEST_BATCHES = 8  # so that the standard error is known well
_STDERR, _TOLERANCE = 0.02, 0.1  # as shares of the gain


@dataclass(frozen=True)
class _Players:
    """A team that plays from `lookups[player, place]`."""

    game: TwentyOne
    lookups: Tensor

    @property
    def program(self) -> Program:
        return Program(drivers.greedy, self.lookups)

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return self.lookups[player, self.game.index(view.observation, view.legal)].long()


def _gains(engine: Engine, team: _Players, seat: int, games: Tensor) -> Tensor:
    """What the responder gains in `seat`, in those of the games in which it plays otherwise.

    Each is played up to its first difference, and then to its end both ways on the same redraws.
    """
    tables = engine.first_games(seat, games)
    is_seat = engine.numbers(0, engine.game.seats) == seat
    state = engine.finish(tables, team, (_UNTIL_THEY_DIFFER * is_seat).repeat(len(games), 1))
    paused = state.legal.any(1).nonzero()[:, 0]
    places, values = team.game.index(state.observation[paused], state.legal[paused]), []
    for player in (_RESPONDER, _POLICY):
        lineups = (player * is_seat).repeat(len(paused), 1)
        by_action, _ = engine.action_values(tables[paused], team, lineups, _REDRAWS)
        values.append(by_action.gather(1, team.lookups[player, places, None].long()))
    return (values[0] - values[1]).double()


def simulated_gain(
    engine: Engine, policy: Policy, responder: Policy, stderr: float
) -> tuple[Gain, int]:
    """The responder's gain over the policy, summed over the seats, and the games that it took."""
    game, at_once = engine.game, engine.tables(None)
    assert isinstance(game, TwentyOne)
    own, other = (tabulate(each, game).argmax(1) for each in (policy, responder))
    actions = torch.stack([own, other, own.where(own == other, drivers.PAUSE)])
    team = _Players(game, as_lookups(game, actions.to(engine.device, torch.int8)))
    sums = torch.zeros(2, game.seats, dtype=torch.float64)  # of the gains, and of their squares
    for batches in count(1):
        for seat in range(game.seats):
            found = _gains(engine, team, seat, engine.numbers((batches - 1) * at_once, at_once))
            sums[:, seat] += torch.stack([found.sum(), found.square().sum()]).cpu()
        mean, square = sums / (deals := batches * at_once)
        error = math.sqrt((square - mean**2).sum() / deals)
        if batches >= _FEWEST_BATCHES and error <= stderr:
            break
    return Gain(float(mean.sum()), error), deals * game.seats


def check(network: Policy, device: str) -> bool:
    """Print each figure of the solver beside the simulated one. Returns whether all agree."""
    game = TwentyOne()
    engine, solver = open_engine(game, device), solver_for(game)
    rows = [["", "curve", "task=exact", "simulated", "games", ""]]

    def add(name: str, solved: list[str], found: Gain, games: int, is_met: bool) -> None:
        simulated = f"{found.gain:.4g} +- {found.stderr:.2g}"
        rows.append([name, *solved, simulated, f"{games:,}", "met" if is_met else "MISSED"])

    for name, policy in ("the run", network), ("threshold:17", load_policy("threshold:17", game)):
        grades = [each.grade(policy)["nash_conv"] for each in (solver.for_curves(), solver)]
        response = solver.best_response(policy)
        assert response
        found, games = simulated_gain(engine, policy, response, _STDERR * min(grades))
        is_met = all(abs(grade - found.gain) <= _TOLERANCE * found.gain for grade in grades)
        add(f"NashConv of {name}", [f"{grade:.4g}" for grade in grades], found, games, is_met)
    error = solver.for_curves().grade_error
    found, games = simulated_gain(engine, load_policy("optimal", game), network, error / 4)
    add("what the run gains on optimal", ["", ""], found, games, found.gain <= error)
    print(aligned(rows))
    return all(row[-1] == "met" for row in rows[1:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_deck", description=__doc__)
    parser.add_argument("--run", type=Path, help="the folder of a run of the default game")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    with TemporaryDirectory() as out:
        if not given.run:
            train(Path(out), f"device={given.device}")
        network = Run(given.run or out).policy
    sys.exit(not check(network, given.device))


if __name__ == "__main__":
    main()
