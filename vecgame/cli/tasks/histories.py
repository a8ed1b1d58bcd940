"""task=histories: games written out, card by card."""

import math
from collections.abc import Iterator

import torch

from vecgame.cli.tasks.evaluation import Evaluation, Report, Task
from vecgame.engines import Engine, Team
from vecgame.models.rl.recorder import record
from vecgame.narrator import NO_ACTION, Played, narrator_for

_MOST_SHOES, _MOST_GAMES = 1 << 15, 1 << 17  # in memory at once


def histories(job: Evaluation) -> Report:
    """Record whole shoes, in order. The policy moves one seat on with each shoe."""
    engine, seated, longest = job.engine, job.seated(), job.game.longest_shoe
    wanted, games = job.config.games or 100, 0
    at_once = min(engine.tables(job.config.tables), _MOST_SHOES, _MOST_GAMES // longest + 1)

    def batches() -> Iterator[Played]:
        nonlocal games
        shoes, usual_shoe = range(0), math.ceil(longest / 2)
        while games < wanted:
            count = min(math.ceil((wanted - games) / usual_shoe), at_once)
            shoes = range(shoes.stop, shoes.stop + count)
            played = _play(engine, *seated, job.config.seed, shoes)
            kept = int((played.shoe <= played.shoe[: wanted - games][-1]).sum())
            games += kept
            yield Played(*(column[:kept] for column in played))

    path = narrator_for(job.game).write_played(batches(), job.folder)
    fields, heading = job.heading()
    fields |= {"games": games, "file": path.name}
    return fields, f"{heading}\n{games:,} games in {path.name}"


def _play(engine: Engine, team: Team, seating: list[int], seed: int, shoes: range) -> Played:
    """Every game of these shoes, shoe by shoe."""
    order, seats = torch.tensor(seating, device=engine.device), engine.numbers(0, len(seating))
    parts, games = [], 0
    for playing, undealt, tables in engine.rounds(seed, shoes.start, len(shoes)):
        numbers = shoes.start + playing
        moves, _ = record(tables, team, order[(seats - numbers[:, None]) % len(seats)])
        parts.append((numbers, undealt.T, tables.words.T.clone(), games + moves.game, moves.action))
        games += len(playing)
    shoe, before, after, game, action = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
    lengths = game.bincount()
    actions = torch.full((games, int(lengths.max())), NO_ACTION)
    actions[torch.arange(actions.shape[1]) < lengths[:, None]] = action[game.argsort(stable=True)]
    rows, columns = shoe.argsort(stable=True), (shoe, shoe % len(seats), before, after, actions)
    return Played(*(column.index_select(0, rows) for column in columns))


HISTORIES = Task(histories, reads=("policy", "opponents"), writes=("histories.jsonl", "*.phhs"))
