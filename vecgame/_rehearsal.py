"""Plays a few games through every driver, so that two engines can be compared bit for bit."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import torch
from torch import Tensor

from vecgame import _playouts
from vecgame._backends import Engine, drivers
from vecgame.arena import Arena
from vecgame.chance import Stream, below
from vecgame.core import LEGAL, Row, State, jitable
from vecgame.policy import Policies, Policy, Program, Team, View, certainly

Results: TypeAlias = Iterable[tuple[str, Tensor]]
"""What an engine computed, each with words that tell a person which result it is."""

_PLAYERS = 2


def any_legal(legal: Tensor, counters: Tensor) -> Tensor:
    """A legal action for each table, chosen by its counter with integers alone."""
    skipped = below(counters, legal.sum(1))
    return (legal.cumsum(1) <= skipped[:, None]).sum(1)


def _any_legal(kernel: Any) -> drivers.Decide:
    """`any_legal` as a decider."""

    @jitable
    def decide(r: Any, s: Row, offsets: Row, player: int, counter: int) -> int:
        choices, rest = 0, s[LEGAL]
        while rest:
            choices, rest = choices + (rest & 1), rest >> 1
        action, skipped = -1, below(counter + offsets[player], choices)
        while skipped >= 0:
            action += 1
            skipped -= s[LEGAL] >> action & 1
        return action

    return decide


class _Anyone:
    """Random players that a kernel can run in a game too large for a policy table."""

    def __init__(self, device: torch.device) -> None:
        self.program = Program(_any_legal, torch.arange(_PLAYERS, device=device) << 40)

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return any_legal(view.legal, counters + self.program.parameters[player])


class _Whim(Policy):
    """Plays by a hash of the observation: always, or else half of the time."""

    def __init__(self, salt: int, mixes: bool) -> None:
        self._salt, self._mixes = salt, mixes

    def __call__(self, view: View) -> Tensor:
        weights = torch.arange(view.observation.shape[1], device=view.legal.device) + self._salt
        key = (view.observation * weights).sum(1)
        p = certainly(any_legal(view.legal, key), view)
        return (p + certainly(any_legal(view.legal, ~key), view)) / 2 if self._mixes else p


def team(engine: Engine, mixes: bool = False) -> Team:
    """Two arbitrary players, who do the same on every device."""
    if not engine.game.table_size:
        return _Anyone(engine.device)
    return Policies(engine, [_Whim(salt + 1, mixes) for salt in range(_PLAYERS)])


def random_play(engine: Engine, tables: int, steps: int) -> Iterator[tuple[str, Tensor, State]]:
    """The words and state after each of `steps` random steps, and each deal between them.

    The first third leaves finished tables alone, and the rest resets them automatically.
    """
    s, shoes = engine.empty(tables), engine.counters(0, Stream.CARDS, 0, tables)
    counters = engine.counters(0, Stream.ACTIONS, 0, tables)
    state = engine.deal(s, shoes >= 0, shoes)
    yield "the first deal", s, state
    for step in range(steps):
        if step == steps // 3:
            state = engine.deal(s, state.done | (counters % 4 == 0), shoes)
            yield "a deal to some tables", s, state
        action = any_legal(state.legal, counters + step)
        state = engine.step(s, action, shoes if step >= steps // 3 else None)
        yield f"step {step + 1}", s, state


def steps(engine: Engine, tables: int, steps: int) -> Results:
    """Everything that `random_play` gives."""
    for when, s, state in random_play(engine, tables, steps):
        yield f"the words after {when}", s.clone()
        for name, value in vars(state).items():
            yield f"`{name}` after {when}", torch.as_tensor(value)


def playouts(engine: Engine, tables: int) -> Results:
    """The results of each driver that plays whole games."""
    game, sure, mixed = engine.game, team(engine), team(engine, mixes=True)
    seating = [int(seat > 0) for seat in range(game.seats)]
    match = Arena(engine, sure, seating).play(tables * game.seats)
    scores = [(score.games, score.mean, score.win_rate) for score in (match, *match.seats)]
    yield "the scores of whole shoes", torch.tensor(scores, dtype=torch.float64)

    dealt = _playouts.deal(engine, 1, 0, tables)
    numbers = torch.arange(tables * game.seats, device=engine.device)
    lineups = below(numbers, _PLAYERS).view(tables, game.seats)
    seats, candidates = numbers[:tables] % game.seats, torch.arange(_PLAYERS, device=engine.device)
    yield "the payoffs of candidates", _playouts.audition(dealt, sure, lineups, seats, candidates)
    for redraws in (0, 2):
        rewards, wins = _playouts.try_actions(dealt, sure, lineups, redraws)
        sums = torch.stack([rewards * game.scale, wins]) * max(redraws, 1)
        yield f"the payoffs of each action on {redraws} redraws", sums.round()
    yield "the payoffs of games played out", _playouts.finish(dealt, mixed, lineups).payoff
    yield "the words of games played out", dealt.words


def rehearse(engine: Engine, tables: int) -> Results:
    """A short run of every driver."""
    yield from steps(engine, tables, 12)
    yield from playouts(engine, tables)


def difference(expected: Results, found: Results) -> str | None:
    """Which result is the first to differ, if any does."""
    for (name, ours), (_, theirs) in zip(expected, found, strict=True):
        if ours.dtype != theirs.dtype or not torch.equal(ours.cpu(), theirs.cpu()):
            return name
    return None
