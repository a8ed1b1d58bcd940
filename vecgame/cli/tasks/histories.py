"""task=histories: games written out, card by card."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from vecgame.cli.tasks.evaluation import Evaluation, Report
from vecgame.models.learners.recorder import record
from vecgame.narrator import narrator_for


def histories(job: Evaluation) -> Report:
    """Record whole shoes, in order. The policy moves one seat on with each shoe."""
    engine, narrator, (team, seating) = job.engine, narrator_for(job.game), job.seated()
    wanted, games = job.config.games or 100, 0
    order = torch.tensor(seating, device=engine.device)
    seats = torch.arange(len(seating), device=engine.device)
    at_once = min(engine.tables(job.config.tables), 1 << 12)

    def records() -> Iterator[dict[str, Any]]:
        nonlocal games
        first = 0
        while games < wanted:
            count, told = min(math.ceil((wanted - games) / job.game.longest_shoe), at_once), []
            for shoes, undealt, tables in engine.rounds(job.config.seed, first, count):
                lineups = order[(seats - (first + shoes)[:, None]) % len(seats)]
                moves, _ = record(tables, team, lineups)
                actions: list[list[int]] = [[] for _ in shoes]
                for game, action in zip(moves.game.tolist(), moves.action.tolist(), strict=True):
                    actions[game].append(action)
                for shoe, *story in zip(shoes.tolist(), undealt.T.tolist(), actions, strict=True):
                    where = {"shoe": first + shoe, "policy_seat": (first + shoe) % len(seats)}
                    told.append(where | narrator.record(*story))
            first, games = first + count, games + len(told)
            yield from sorted(told, key=lambda each: each["shoe"])

    path = narrator.write(records(), job.folder)
    fields, heading = job.heading()
    fields |= {"games": games, "file": path.name}
    return fields, f"{heading}\n{games:,} games in {path.name}"
