"""Plays whole games and keeps every decision, with what the seat that made it went on to win."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from vecgame.checks import VecgameError, checked
from vecgame.core import Game
from vecgame.engines import Redraws, Tables, Team, View
from vecgame.engines.devices import CPU
from vecgame.engines.joining import AlwaysPause
from vecgame.engines.listing import listing
from vecgame.models.networks.ensemble import ask_owners
from vecgame.models.policies.baselines import Random
from vecgame.models.rl.capacity import Capacity, Headroom, lengths_of_random_games
from vecgame.models.rl.decisions import BatchInfo, Decisions
from vecgame.models.rl.layout import Layout, Steps
from vecgame.models.rl.learner import Setup
from vecgame.models.rl.opponents import Opponents, numbered_by_run
from vecgame.models.rl.recording import Recording
from vecgame.models.rl.tabular_team import TabularTeam
from vecgame.models.rl.turns import Kept, Players, Turns
from vecgame.policy import Policy
from vecgame.teams import Policies

Probabilities: TypeAlias = Callable[[View], Tensor]

# Tabulating so many for each game of a batch takes less time there than playing turn by turn.
_OBSERVATIONS_A_GAME_ON_CUDA = 8


def _has_fewer_observations(game: Game, than: int) -> bool:
    """A lookup is at most a few dozen times too large, so a huge one is not even listed."""
    return 0 < game.table_size < 64 * than and len(listing(game, CPU).places) <= than


def _kept(rollouts: object) -> Kept:
    return "steps" if rollouts is None else "words"


class Collector:
    """Plays `batch` games at a time, with `policy` in every seat or against fixed opponents.

    Without `opponents` it takes those of the setup. Only the decisions of `policy` are kept. The
    policy is asked afresh in each batch, so it may follow a network that learns. A batch of fixed
    shape starts with room for games that are `headroom` times as long as those of random play.
    """

    def __init__(
        self,
        setup: Setup,
        policy: Probabilities,
        batch: int,
        opponents: Sequence[Policy] | Opponents | None = None,
        *,
        headroom: float = 2,
    ) -> None:
        self._setup, self._policy, self._batch = setup, policy, batch
        self._headroom = checked("headroom", headroom, Headroom)
        self._runs = setup.runs
        pool = setup.opponents if opponents is None else opponents
        self._opponents: Opponents | None = None
        if pool and setup.game.seats > 1:
            self._opponents = pool if isinstance(pool, Opponents) else Opponents(setup.engine, pool)
        self.has_few_observations = _has_fewer_observations(setup.game, than=batch)
        worth = batch * (_OBSERVATIONS_A_GAME_ON_CUDA if setup.device.type == "cuda" else 1)
        self._tabulates = _has_fewer_observations(setup.game, than=worth)

    def memory_needed(self) -> float:
        """About how many bytes `collect` takes, for the steps of its turns and for its batch."""
        game = self._setup.game
        decision = 8 * game.words + 2 * len(game.observation_sizes) + 64
        capacity = self.capacity
        return 2 * decision * (capacity.rows + capacity.tables * capacity.turns)

    @property
    def stays_on_the_device(self) -> bool:
        """Whether `collect` never reads from a GPU, so that a graph can replay it."""
        opponents = self._opponents
        return not self._setup.game.observes_shoe and (not opponents or opponents.never_synchronise)

    @torch.no_grad()
    def play(self, first_game: int, rollouts: Policy | None = None) -> Decisions:
        """Play the run's games from this number on, and return their decisions without padding.

        With `rollouts`, every legal action of each decision is also rolled out once on the same
        cards, with that policy in the place of the collector's own.
        """
        engine = self._setup.engine
        dealt, lineups = self._deal(engine.numbers(first_game, self._batch))
        turns = Turns(dealt, lineups, self._players(self._acting(), False), _kept(rollouts))
        turns.play_to_the_end()
        engine.check()
        steps = turns.steps_by_turn()
        if steps.probability.isnan().any():
            raise VecgameError("the policy gave probabilities that are NaN; try a lower learner.lr")
        values = None
        if rollouts is not None:
            values = self._roll_out(steps, lineups, Policies(engine, [rollouts]))
        mask = torch.ones_like(steps.action, dtype=torch.bool)
        return self._decisions(steps, turns.payoffs, values, mask, len(turns))

    @torch.no_grad()
    def collect(
        self, first_game: int | Tensor, rollouts: Probabilities | None = None, *, trim: bool = False
    ) -> Decisions:
        """Like `play`, but the batch has a fixed shape, and nothing is read from a GPU.

        Each rank plays its share of the games. With `trim`, a batch on the CPU has no padding.
        """
        setup, mine = self._setup, self._setup.among_ranks.share(self._batch)
        games = first_game + setup.engine.numbers(mine.start, mine.stop - mine.start)
        (dealt, lineups), acting = self._deal(games), self._acting()
        is_fixed = not games.is_cpu and self.stays_on_the_device

        played: Recording | Turns
        if isinstance(acting, TabularTeam) and setup.engine.plays_in_kernel(self._beside(acting)):
            played = Recording(dealt, self._by_run(lineups), acting, self._beside(acting))
            longest = self.capacity.turns_of_a_game if is_fixed else int(played.lengths.max())
            ended = played.lengths <= longest
        else:
            played = Turns(dealt, lineups, self._players(acting, is_fixed), _kept(rollouts))
            self._play_turns(played, self.capacity if is_fixed else None)
            longest, ended = len(played), played.ended

        rows = None if trim and games.is_cpu else self.capacity.rows
        if rows and not is_fixed:  # a graph that learns from the batch would freeze this bound
            longest = rows
        layout = Layout(played.lengths.view(self._runs, -1), ended.view(self._runs, -1), rows)
        if rows:
            setup.growth.note(layout.lacks_rows, lacks_turns=~ended.all())
        steps, values = played.steps_in(layout), None
        if rollouts is not None and not self._tabulates:
            # Without lookups a rollout is costly, and the game itself is one of the action taken.
            is_reused = rollouts == self._policy and not setup.game.table_size
            known = played.payoffs if is_reused else None
            values = self._roll_out_in_turns(steps, lineups, rollouts, is_fixed, known)
        elif rollouts is not None:
            is_acting = isinstance(acting, TabularTeam) and rollouts == self._policy
            lookups = self._tabulated(acting if is_acting else rollouts)
            if is_fixed and not setup.engine.plays_in_kernel(self._beside(lookups)):
                values = self._roll_out_in_turns(steps, lineups, lookups, is_fixed)
            else:
                values = self._roll_out(steps, lineups, lookups)
        return self._decisions(steps, played.payoffs, values, layout.mask, longest)

    @cached_property
    def capacity(self) -> Capacity:
        """The shapes that `collect` works with."""
        game, opponents = self._setup.game, self._opponents
        games = math.ceil(self._batch / self._setup.ranks)
        lengths = opponents.decisions_of_random_play if opponents else lengths_of_random_games(game)
        turns = game.seats if opponents and not opponents.play_in_kernel else 1
        return Capacity(game, games, self._headroom, self._setup.growth, lengths, turns)

    def _deal(self, games: Tensor) -> tuple[Tables, Tensor]:
        """Each run's tables for these games, and their lineups, in which the policy is 0.

        If the shoe is observed, the games come from all depths of a few shoes.
        """
        engine = self._setup.engine
        lineups = games.new_zeros((self._runs, len(games), engine.game.seats))
        if self._opponents:
            lineups = self._opponents.lineups(games.expand(self._runs, -1))
        if not engine.game.observes_shoe:
            return self._setup.first_games(games), lineups.flatten(0, 1)
        shoes = min(math.ceil(2 * len(games) / engine.game.longest_shoe), len(games))
        dealer, runs = Policies(engine, [Random()]), []
        for seed in self._setup.training_seeds:
            tables, _ = engine.all_games(dealer, seed, int(games[0]), shoes)
            runs.append(tables[(games - games[0]) * len(tables.counters) // len(games)])
        words = engine.select(torch.cat([each.words.T for each in runs]).T, slice(None))
        counters = torch.cat([each.counters for each in runs])
        return Tables(engine, words, counters), lineups.flatten(0, 1)

    def _acting(self) -> Probabilities:
        """The policy, or its lookups if those are quicker."""
        if self._tabulates and not getattr(self._policy, "plans", False):
            return self._tabulated(self._policy)
        return self._policy

    def _ask(self, policy: Probabilities, run_of_game: Tensor, view: View, games: Tensor) -> Tensor:
        """Call the policy with a copy of the view, which in a stack has an axis of runs."""
        if not (shape := self._setup.shape):
            return policy(view.copy())
        if games.is_cpu:  # the finished games have been dropped, so the runs' parts differ
            return ask_owners(policy, view, run_of_game[games], self._runs)
        seen = (part.unflatten(0, (*shape, -1)).clone() for part in (view.observation, view.legal))
        return policy(View(next(seen), next(seen), game=view.game)).flatten(0, 1)

    def _tabulated(self, policy: Probabilities) -> TabularTeam:
        if isinstance(policy, TabularTeam):
            return policy
        setup, views = self._setup, self._setup.every_view()
        is_illegal = ~views.legal
        p = policy(views).float()
        setup.engine.illegal |= ((p > 0) & is_illegal).any()  # a kernel would not notice
        return TabularTeam(setup.game, p)

    def _players(
        self, acting: Probabilities, is_fixed: bool, games: Tensor | None = None
    ) -> Players:
        """For the games of a batch, or for copies of these `games` of it."""
        if games is None:
            games = self._setup.engine.numbers(0, self._runs * self._batch)
        policy = partial(self._ask, acting, games // self._batch)
        if not self._opponents:
            return Players(policy)
        if is_fixed and not self._opponents.play_in_kernel:
            return Players(policy, in_their_turns=self._opponents.act_unchecked)
        return Players(policy, self._opponents.beside(AlwaysPause(self._setup.device)))

    def _play_turns(self, turns: Turns, capacity: Capacity | None) -> None:
        """With a `capacity`, so many turns that nothing has to be read from the device."""
        if not capacity:
            turns.play_to_the_end()
        elif self._runs * capacity.tables < len(turns.lengths):
            turns.play_at_fewer_tables(capacity.turns, capacity.tables, self._runs)
        else:
            turns.play(capacity.turns)

    def _decisions(
        self, steps: Steps, payoffs: Tensor, rollouts: Tensor | None, mask: Tensor, longest: int
    ) -> Decisions:
        setup, game = self._setup, self._setup.game
        payoff = payoffs.flatten().index_select(0, steps.game * game.seats + steps.seat)
        seen = steps.observation, steps.legal, steps.seat
        chosen = steps.action, steps.probability.where(mask, 1)
        columns: Any = *seen, *chosen, payoff / game.scale, rollouts, mask, steps.game
        if setup.shape:
            columns = [c if c is None else c.unflatten(0, (self._runs, -1)) for c in columns]
        usual_rows = self._batch * self.capacity.decisions.mean
        columns = *columns, BatchInfo(game, longest, usual_rows, setup.among_ranks)
        return Decisions(*columns)

    def _by_run(self, lineups: Tensor) -> Tensor:
        """The same lineups for the team that `_beside` gives."""
        return numbered_by_run(lineups.unflatten(0, (self._runs, -1))).flatten(0, 1)

    def _beside(self, team: Team) -> Team:
        return self._opponents.beside(team, self._runs) if self._opponents else team

    def _tables_of(self, steps: Steps) -> Tables:
        engine = self._setup.engine
        return Tables(engine, engine.select(steps.words.T, slice(None)), steps.counters)

    def _roll_out(self, steps: Steps, lineups: Tensor, team: Team) -> Tensor:
        """What each action won `[row, action]`. `team` has a player for each run."""
        tables = self._tables_of(steps)
        lineups = self._by_run(lineups).index_select(0, steps.game)
        return self._setup.engine.action_values(tables, self._beside(team), lineups, Redraws(0))[0]

    def _roll_out_in_turns(
        self,
        steps: Steps,
        lineups: Tensor,
        policy: Probabilities,
        is_fixed: bool,
        payoffs: Tensor | None = None,
    ) -> Tensor:
        """The same for any policy. The games' own `payoffs` may stand for the actions taken.

        On a GPU all runs need as many tables, so an illegal action is rolled out as the one taken.
        """
        setup, actions = self._setup, steps.legal.shape[1]
        results = torch.zeros_like(steps.legal, dtype=torch.int32)
        shifts = setup.engine.numbers(0, actions)
        if payoffs is not None:
            results, shifts = results + payoffs[steps.game, steps.seat, None], shifts[1:]
        choices = (steps.action[:, None] + shifts) % actions
        is_legal = steps.legal.gather(1, choices).flatten()
        places = (
            is_legal.nonzero()[:, 0] if is_legal.is_cpu else setup.engine.numbers(0, len(is_legal))
        )
        rows, action = places // max(len(shifts), 1), choices.flatten()[places]
        if len(rows):
            copies, games = self._tables_of(steps)[rows].redrawn(Redraws(0)), steps.game[rows]
            first = action.where(is_legal[places], steps.action[rows])
            setup.engine.step(copies.words, first, settle=False)
            turns = Turns(copies, lineups[games], self._players(policy, is_fixed, games), "nothing")
            capacity = replace(self.capacity, games=len(rows) // self._runs)
            self._play_turns(turns, capacity if is_fixed else None)
            if is_fixed:
                setup.growth.note(lacks_rows=False, lacks_turns=~turns.ended.all())
            results[rows, action] = turns.payoffs.gather(1, steps.seat[rows, None])[:, 0]
        return results * steps.legal / setup.game.scale
