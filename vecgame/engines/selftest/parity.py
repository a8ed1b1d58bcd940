"""The parity test: plays a few games through every driver, to compare two engines bit for bit."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

import torch
from torch import Tensor

from vecgame.chance import Stream, below
from vecgame.core import Game, State
from vecgame.engines import drivers
from vecgame.engines.devices import CPU
from vecgame.engines.engine import Engine, Program, Redraws, Team, View
from vecgame.engines.listing import as_lookups, listing

Results: TypeAlias = Iterable[tuple[str, Tensor]]
"""The tensors that an engine computed, each with a label for error messages."""

_PLAYERS = 2


def _nth_legal_action(legal: Tensor, n: Tensor) -> Tensor:
    return (legal.cumsum(1) <= n[:, None]).sum(1)


def random_legal_action(legal: Tensor, counters: Tensor) -> Tensor:
    """A random legal action for each table. It uses only integers, so all devices agree."""
    return _nth_legal_action(legal, below(counters, legal.sum(1)))


class _RandomPlayers:
    """Random players for a game that is too large for a lookup.

    Player 0 is uniform. Player 1 differs by giving the first legal action twice the weight.
    """

    def __init__(self, engine: Engine) -> None:
        player = torch.arange(_PLAYERS).view(-1, 1, 1)
        weights = torch.arange(1, len(engine.game.actions) + 1) + player  # cumulative
        limits = drivers.SAMPLE_RANGE * weights[..., :-1] // weights.mT
        self.program = Program(drivers.sampled_among_legal, limits.int().to(engine.device))

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        limits = self.program.parameters[player, view.legal.sum(1) - 1]
        return _nth_legal_action(view.legal, drivers.draw_action(limits, counters))


@lru_cache(maxsize=2)
def _random_actions(game: Game, side: int) -> Tensor:
    """One side of the coin `[player, row of the listing]`. Both engines of a check need it."""
    views, index = listing(game, CPU)
    salts = (side * _PLAYERS + torch.arange(_PLAYERS)) * 2**40  # far beyond any index
    return torch.stack([random_legal_action(views.legal, index + salt).byte() for salt in salts])


class _LookupPlayers:
    """Players with a lookup of random actions. With `mixes`, each entry is a coin toss of two."""

    def __init__(self, engine: Engine, mixes: bool) -> None:
        self._game = game = engine.game
        heads = _random_actions(game, 0)
        if mixes:
            actions, tails = torch.arange(len(game.actions) - 1), _random_actions(game, 1)
            halves = (heads[..., None] <= actions).int() + (tails[..., None] <= actions).int()
            decider, entries = drivers.sampled, halves * (drivers.SAMPLE_RANGE // 2)
        else:
            decider, entries = drivers.greedy, heads
        self.program = Program(decider, as_lookups(game, entries).to(engine.device))

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        entry = self.program.parameters[player, self._game.index(view.observation, view.legal)]
        return drivers.draw_action(entry, counters) if entry.dim() > 1 else entry.long()


def team(engine: Engine, mixes: bool = False) -> Team:
    """Two arbitrary players, who take the same actions on every device."""
    return _LookupPlayers(engine, mixes) if engine.game.table_size else _RandomPlayers(engine)


def random_play(engine: Engine, tables: int, steps: int) -> Iterator[tuple[str, Tensor, State]]:
    """Yield a label, the words and the state after each deal and each of `steps` random steps.

    The first third of the steps leaves finished tables alone, and the rest use autoreset.
    """
    s, shoes = engine.empty(tables), engine.counters(0, Stream.CARDS, 0, tables)
    counters = engine.counters(0, Stream.ACTIONS, 0, tables)
    state = engine.deal(s, shoes >= 0, shoes)
    yield "the first deal", s, state
    for step in range(steps):
        if step == steps // 3:
            state = engine.deal(s, state.done | (counters % 4 == 0), shoes)
            yield "a deal to some tables", s, state
        action = random_legal_action(state.legal, counters + step)
        state = engine.step(s, action, shoes if step >= steps // 3 else None)
        yield f"step {step + 1}", s, state


def step_results(engine: Engine, tables: int, steps: int) -> Results:
    """Every tensor that `random_play` produces."""
    for when, s, state in random_play(engine, tables, steps):
        yield f"the words after {when}", s.clone()
        for name, value in vars(state).items():
            if isinstance(value, Tensor):
                yield f"`{name}` after {when}", value


def whole_game_results(engine: Engine, tables: int) -> Results:
    """The results of each driver that plays whole games."""
    game, greedy, mixed = engine.game, team(engine), team(engine, mixes=True)
    dealt = engine.first_games(1, engine.numbers(0, tables))
    lineups = below(engine.numbers(0, tables * game.seats), _PLAYERS).view(tables, game.seats)

    seats, candidates = engine.numbers(0, tables) % game.seats, engine.numbers(0, _PLAYERS)
    payoffs = engine.try_candidates(dealt, greedy, lineups, seats, candidates)
    yield "the payoffs of candidates", payoffs

    for redraws in (Redraws(0), Redraws(2), Redraws(2, stratified=True)):
        sums = engine.roll_out_actions(dealt, greedy, lineups, redraws)
        yield f"the payoffs of each action with {redraws}", sums

    one_against_all = 1 - torch.eye(game.seats).long().to(engine.device)
    for players in (greedy, mixed):
        sums = engine.play_shoes(players, one_against_all, 0, range(tables), tables)
        yield "the scores of whole shoes", sums if game.seats > 1 else sums[: drivers.SUMS]

    yield "the payoffs of games played out", engine.finish(dealt, mixed, lineups).payoff
    yield "the words of games played out", dealt.words


def first_difference(expected: Results, found: Results) -> str | None:
    """The label of the first result that differs, or None if all agree."""
    for (name, ours), (_, theirs) in zip(expected, found, strict=True):
        if ours.dtype != theirs.dtype or not torch.equal(ours.cpu(), theirs.cpu()):
            return name
    return None
