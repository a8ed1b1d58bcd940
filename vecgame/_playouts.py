"""Plays games in progress to their end: in one kernel launch if possible, else step by step.

`lineups[table, seat]` names the player of a team who has that seat. Both ways give the same games.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from vecgame._backends import Engine, KernelEngine, drivers
from vecgame.chance import STRIDE, Stream, branch
from vecgame.core import COUNTER, CUT, LEGAL, SEAT, State, legal_mask
from vecgame.policy import Tables, Team, View

_MOST_COPIES = 1 << 17  # tables that the step-by-step playouts hold at once


def _fused(
    driver: drivers.Driver, tables: Tables, team: Team, lineups: Tensor, *more: Tensor | int
) -> bool:
    """Launch `driver` if the engine and the team allow it, and say whether they did."""
    engine = tables.engine
    if not isinstance(engine, KernelEngine) or (program := team.program) is None:
        return False
    arguments = program.parameters, tables.words.T, lineups.contiguous(), tables.counters, *more
    engine.launch(driver, len(lineups), *arguments, decider=program.decider)
    return True


def deal(engine: Engine, seed: int, first: int | Tensor, count: int) -> Tables:
    """The first game of each of `count` shoes, numbered from `first`."""
    s, _ = engine.start(engine.counters(seed, Stream.CARDS, first, count))
    return Tables(engine, s, engine.counters(seed, Stream.ACTIONS, first, count))


def rounds(
    engine: Engine, seed: int, first: int, count: int
) -> Iterator[tuple[Tensor, Tensor, Tables]]:
    """Deal whole shoes, a game at a time. The caller finishes each batch before taking the next.

    Yields which of the shoes are still in play, their words before the deal, and their tables.
    """
    shoes, tables = torch.arange(count, device=engine.device), deal(engine, seed, first, count)
    undealt = engine.shuffled(engine.counters(seed, Stream.CARDS, first, count))
    while len(shoes):
        yield shoes, undealt, tables
        more = tables.words[COUNTER] < tables.words[CUT]
        shoes, tables = shoes[more], tables[more]
        undealt = tables.words.clone()
        engine.deal(tables.words, more[more], torch.zeros_like(shoes))


def finish(tables: Tables, team: Team, lineups: Tensor) -> State:
    """Play on, in place, until each game has ended or its player has paused it."""
    engine, s, counters = tables.engine, tables.words, tables.counters
    if _fused(drivers.finish, tables, team, lineups):
        return engine.look(s)
    observation, legal = engine.game.observe(s).short(), legal_mask(engine.game, s[LEGAL])
    live = legal.any(1).nonzero()[:, 0]
    view = View(observation, legal, tables)[live]
    while len(live):
        assert view._tables is not None
        words = view._tables.words
        action = team.act(view, lineups[live, words[SEAT]], counters[live])
        if (acts := action != drivers.PAUSE).logical_not().any():
            live, action, words = live[acts], action[acts], engine.select(words, acts)
        state = engine.step(words, action, settle=False)
        engine.check()
        s[:, live] = words
        counters[live] += 1
        going = (~state.done).nonzero()[:, 0]
        view = View(state.observation, state.legal, Tables(engine, words, counters[live]))[going]
        live = live[going]
    return engine.look(s)


def redrawn(tables: Tables, redraws: int) -> Tables:
    """`redraws` copies in a row of each table, each with its own unseen cards and future.

    With 0, one copy that keeps the cards as they were dealt.
    """
    samples = torch.arange(max(redraws, 1), device=tables.engine.device)
    starts = (branch(tables.counters)[:, None] + samples * STRIDE).flatten()
    rows = torch.arange(len(starts), device=starts.device) // len(samples)
    s = tables.engine.select(tables.words, rows)
    if redraws:
        s[COUNTER] = starts
        tables.engine.game.redraw(s)
    return Tables(tables.engine, s, starts + STRIDE // 2)


def try_actions(tables: Tables, team: Team, lineups: Tensor, redraws: int) -> tuple[Tensor, Tensor]:
    """The actor's mean reward and win rate `[table, action]`, every action on the same redraws.

    Illegal actions and finished tables get 0.
    """
    engine, game, samples = tables.engine, tables.engine.game, max(redraws, 1)
    payoffs = lineups.new_zeros((len(lineups), len(game.actions)))
    wins = torch.zeros_like(payoffs)
    if not _fused(drivers.try_actions, tables, team, lineups, redraws, payoffs, wins):
        choices = legal_mask(game, tables.words[LEGAL]).nonzero()
        for rows, action in (part.T for part in choices.split(-(-_MOST_COPIES // samples))):
            copies = redrawn(tables[rows], redraws)
            seat = copies.words[SEAT, :, None].clone()
            engine.step(copies.words, action.repeat_interleave(samples), settle=False)
            state = finish(copies, team, lineups[rows].repeat_interleave(samples, 0))
            results = state.payoff.gather(1, seat).view(len(rows), samples)
            payoffs[rows, action], wins[rows, action] = results.sum(1), (results > 0).sum(1)
    return payoffs / (samples * game.scale), wins / samples


def audition(
    tables: Tables, team: Team, lineups: Tensor, seats: Tensor, candidates: Tensor
) -> Tensor:
    """The payoffs `[table, candidate]` of each candidate in `seats[table]`, on the same cards."""
    payoffs = lineups.new_empty((len(lineups), len(candidates)), dtype=torch.int32)
    scratch = Tables(tables.engine, tables.words.clone(), tables.counters.clone())
    if not _fused(drivers.audition, scratch, team, lineups, seats, candidates, payoffs):
        everyone = torch.arange(len(lineups), device=lineups.device)
        for rows in everyone.split(-(-_MOST_COPIES // len(candidates))):
            copies = rows.repeat_interleave(len(candidates))
            seat, candidate = seats[copies, None], candidates.repeat(len(rows))[:, None]
            state = finish(tables[copies], team, lineups[copies].scatter(1, seat, candidate))
            payoffs[rows] = state.payoff.gather(1, seat).view(len(rows), -1)
    return payoffs
