"""The actor of self-play: it plays frozen copies of networks, and hands out labelled batches."""

import copy
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import cached_property, partial
from typing import Any

import torch
from torch import nn

from vecgame.engines.devices import CPU, sync_is_slow
from vecgame.engines.listing import listing
from vecgame.engines.threads import in_background
from vecgame.models.networks.ensemble import ensemble_shape
from vecgame.models.rl.greedy_team import GreedyTeam
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.optimiser import copy_buffers
from vecgame.models.rl.rollouts import Batch, RolloutSampler
from vecgame.models.rl.value_trainer import SelfPlaySettings
from vecgame.policy import Lookup

_GAMES_AT_ONCE = 1 << 15  # enough to keep CPU threads, or a GPU, busy
# Games that a GPU plays step by step take hardly longer for so many than for one batch.
_STEPWISE_GAMES, _STEPWISE_LAG = 1 << 18, 8
_NEVER = -1  # as the update of the last sync


class Actor:
    """Collects a batch of `batch` games for each update, with a snapshot of the network `source`.

    If that is an ensemble, each run has an equal part of its members, and its own `settings`.

    In a large game, tabulating a snapshot takes as long as many updates, so they are synced at an
    interval. That grows to `interval` updates, by default two games for three observations. Between
    two syncs, batches are prefetched, on the CPU by other threads. Prefetching changes no result,
    because a batch depends only on the snapshots and on the number of its update.
    """

    _is_tabulated: bool
    _in_flight: Future[list[Batch]] | None = None

    def __init__(
        self,
        setup: Setup,
        source: nn.Module,
        batch: int,
        settings: Sequence[SelfPlaySettings],
        interval: int | None = None,
        benched: range = range(0),
    ) -> None:
        self._setup, self._batch, self._interval = setup, batch, interval
        self._source, self._snapshot = source, copy.deepcopy(source)
        players = math.prod(ensemble_shape(source)) // setup.runs
        of_player = [own for own in settings for _ in range(players)]
        focus, epsilons = [own.focus for own in of_player], [own.epsilon for own in of_player]
        self._team = GreedyTeam(setup, self._snapshot, focus)
        self._sampler = RolloutSampler(setup, self._team, settings[0].redraws, epsilons, benched)
        self._restart(_NEVER)
        schedule, self._saved_sync = nn.Module(), torch.full(setup.shape, _NEVER)
        schedule.register_buffer("renewed", self._saved_sync)
        self.state = {"snapshot": self._snapshot, "schedule": schedule}  # as checkpoints name it

    def collect(self, update: int) -> Batch:
        """This rank's batch for `update`. Updates are asked for in order."""
        self.sync_if_due(update)
        if not self._prefetched:
            in_flight, self._in_flight = self._in_flight, None
            batches = in_flight.result() if in_flight else self._play(update)
            self._prefetched.extend(batches[: self.next_sync - update])
            later = update + len(batches)
            if self._uses_other_threads and later < self.next_sync:
                threads = torch.get_num_threads() - self.learner_threads
                self._in_flight = in_background(partial(self._play, later), threads)
        return self._prefetched.popleft()

    def sync_if_due(self, update: int) -> None:
        """Have the snapshot, and its lookup, ready for the games of this update."""
        if update >= self.next_sync:
            self.sync(update)
        if not self._is_tabulated:
            if self._synced_at == _NEVER:
                self._team.tabulate_untrained()
            else:
                self._team.tabulate(self._synced_at * self._batch)
            self._is_tabulated = True

    @torch.no_grad()
    def sync(self, update: int) -> None:
        """Take a new snapshot, to play from this update on."""
        torch._foreach_copy_([*self._snapshot.parameters()], [*self._source.parameters()])
        copy_buffers(self._snapshot, self._source)
        self._saved_sync.fill_(update)
        self._restart(update)

    def after_loading(self) -> None:
        """Go on from `state`, which a checkpoint has overwritten."""
        self._restart(int(self._saved_sync.max()))

    def _restart(self, synced_at: int) -> None:
        """Drop the lookup and the batches of the last snapshot."""
        if self._in_flight:
            wait([self._in_flight])
        self._in_flight, self._prefetched = None, deque[Batch]()
        self._synced_at, self._is_tabulated = synced_at, False

    def is_fresh(self, update: int) -> bool:
        """Whether the lookups are those of a snapshot that was taken just before this update."""
        return self._is_tabulated and self._synced_at == update

    def lookup(self, player: int) -> Lookup:
        return self._team.policy(player)

    @property
    def synced_at(self) -> int:
        """The first update that the present snapshots play."""
        return max(self._synced_at, 0)

    @property
    def learner_threads(self) -> int:
        """The CPU threads that are left to learn with. More would hardly speed a small network."""
        threads = torch.get_num_threads()
        return threads // 2 if self._uses_other_threads else threads

    def __getstate__(self) -> dict[str, Any]:
        """A copy collects its own batches."""
        return vars(self) | {"_prefetched": deque(), "_in_flight": None}

    @property
    def _uses_other_threads(self) -> bool:
        return (
            self._setup.device.type == "cpu"
            and self._sampler.is_in_kernel
            and self._updates_at_once > 1
            and torch.get_num_threads() > 1
        )

    @cached_property
    def _longest_interval(self) -> int:
        """The most updates between two syncs."""
        game = self._setup.game
        observations = len(listing(game, CPU).places) if game.table_size else 0
        return self._interval or max(2 * observations // (3 * self._batch), 1)

    @cached_property
    def _is_bound_by_launches(self) -> bool:
        """Whether a GPU plays step by step. A snapshot then plays a share of the games so far."""
        is_stepwise = not self._sampler.is_in_kernel
        return is_stepwise and sync_is_slow(self._setup.device) and not self._interval

    @property
    def _updates_at_once(self) -> int:
        """How many updates' games are played together. A snapshot lasts a multiple of that."""
        if self._is_bound_by_launches:
            return max(min(self.synced_at // _STEPWISE_LAG, _STEPWISE_GAMES // self._batch), 1)
        return max(min(_GAMES_AT_ONCE // self._batch, self._longest_interval // 4), 1)

    @property
    def next_sync(self) -> int:
        """The interval is half the updates so far, but at least an eighth of the longest one."""
        synced_at, longest = self.synced_at, self._longest_interval
        interval = min(max(synced_at // 2, longest // 8, 1), longest)
        return synced_at + math.ceil(interval / self._updates_at_once) * self._updates_at_once

    def _play(self, first_update: int) -> list[Batch]:
        setup, batch, updates = self._setup, self._batch, self._updates_at_once
        ids = setup.engine.numbers(first_update * batch, updates * batch).view(updates, batch)
        mine = ids[:, setup.among_ranks.share(batch)]
        return self._sampler.sample(mine.flatten()).split(updates)

    def memory_needed(self) -> float:
        """The bytes of the prefetched batches, and of a lookup while it is being graded."""
        game = self._setup.game
        row = 8 * (game.words + len(game.observation_sizes) + 4 * len(game.actions))
        games = _STEPWISE_GAMES if self._is_bound_by_launches else _GAMES_AT_ONCE
        return games * row + 3 * game.table_size
