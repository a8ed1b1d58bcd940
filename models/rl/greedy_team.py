"""Networks that play greedily, in a form that a kernel can run.

What a network does at an observation is packed into one byte, its entry: the greedy action, and the
priority with which that state is sampled for training. Near ties have the highest priority, since
the other states are soon learned. Where a game can list its observations, the network runs once
for each, and a kernel plays from that lookup of entries.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.arithmetic import Integers
from vecgame.chance import bits
from vecgame.checks import VecgameError
from vecgame.core import LEGAL, Row, allows, jitable
from vecgame.engines import Program, drivers
from vecgame.engines.listing import Listing, listing
from vecgame.models.networks.ensemble import Ensemble, ask_owners, ensemble_shape, template_of
from vecgame.models.networks.mlp import MLP, is_plain_mlp
from vecgame.models.networks.outputs import is_built_in, map_values
from vecgame.models.networks.precision import training_in
from vecgame.models.rl.learner import Setup
from vecgame.policy import Lookup, View, one_hot

# An entry is an action plus _ACTIONS times a priority. A state is sampled with the probability
# (priority - 1/2) / _PRIORITIES, and at priority 0 never.
_ACTION_BITS, _PRIORITY_BITS = 3, 5
_ACTIONS, _PRIORITIES = 1 << _ACTION_BITS, 1 << _PRIORITY_BITS
_ENTRY_MASK = _ACTIONS * _PRIORITIES - 1
# The priority of a state that is far from a tie. Early in training it is higher, since a network
# can then be sure of a wrong action.
_CLEAR_PRIORITY, _EARLY_PRIORITY, _EARLY_GAMES = 2, 3, 2_000_000
# One random number serves a decision. Its lowest bits say whether to sample the state. The next
# ones are the coarse digits of a lottery ticket for exploring, and then come its fine digits.
_SAMPLING_BITS = _PRIORITY_BITS + 1  # one more than a priority has, to count in halves
_COARSE_BITS, _FINE_BITS = 7, 16
_TICKETS = 1 << (_COARSE_BITS + _FINE_BITS)
_USUAL_TICKETS_PER_ACTION = _TICKETS // 128
_MOST_ENTRIES_FOR_A_GRAPH = 1 << 22  # more keep a GPU busy, and checking a graph would repeat them


@jitable
def _greedy_action(entry: Integers) -> Integers:
    return entry & (_ACTIONS - 1)


@jitable
def _is_sampled(entry: Integers, random_bits: Integers) -> Integers:
    priority, halves = entry >> _ACTION_BITS, random_bits & ((1 << _SAMPLING_BITS) - 1)
    return halves < 2 * priority - 1


@jitable
def _ticket(random_bits: Integers) -> Integers:
    """A number below _TICKETS. The first few explore action 0, the next action 1, and so on."""
    coarse = (random_bits >> _SAMPLING_BITS) & ((1 << _COARSE_BITS) - 1)
    fine = (random_bits >> (_SAMPLING_BITS + _COARSE_BITS)) & ((1 << _FINE_BITS) - 1)
    return (coarse << _FINE_BITS) | fine


@jitable
def _action_of_ticket(ticket: int, tickets_per_action: int) -> int:
    """Their quotient, found by comparing, since a GPU has no instruction for 64-bit division."""
    action = 0
    for later in range(1, _ACTIONS):
        action += ticket >= later * tickets_per_action
    return action


def _greedy(kernel: Any) -> drivers.Decide:
    @jitable
    def decide(r: Any, s: Row, lookups: Row, player: int, counter: int) -> int:
        action: int = _greedy_action(lookups[player, kernel.index(r, s)])
        return action

    return decide


def _epsilon_greedy(kernel: Any) -> drivers.Decide:
    @jitable
    def decide(r: Any, s: Row, parameters: Any, player: int, counter: int) -> int:
        lookups, tickets = parameters
        # The mask makes it signed. Numba compares signed with unsigned integers in float64.
        entry: int = lookups[player, kernel.index(r, s)] & _ENTRY_MASK
        random_bits = bits(counter)
        if _is_sampled(entry, random_bits):
            return drivers.PAUSE
        tickets_per_action: int = tickets[player]
        if _ticket(random_bits) < _ACTIONS * tickets_per_action:
            random_action: int = _action_of_ticket(_ticket(random_bits), tickets_per_action)
            if allows(s[LEGAL], random_action):
                return random_action
        return _greedy_action(entry)

    return decide


class GreedyTeam:
    """A team whose players each take the action that their network values most.

    Two actions count as a near tie if their values are within about `focus[player]` stakes of each
    other. The players are the members of an ensemble, or one ordinary network.
    """

    def __init__(self, setup: Setup, network: nn.Module, focus: Sequence[float]) -> None:
        game, device = setup.game, setup.device
        if len(game.actions) > _ACTIONS:
            raise VecgameError(f"this learner takes games of at most {_ACTIONS} actions")
        self._setup, self._network = setup, network
        self.players, self._shape = len(focus), ensemble_shape(network)
        self._tie_gaps = torch.tensor(focus, device=device).view(*self._shape, 1) * game.stake
        self.lookups = torch.zeros(
            (self.players, game.table_size), dtype=torch.uint8, device=device
        )
        self.program = Program(_greedy, self.lookups) if game.table_size else None
        self._least_priority = torch.full((), float(_EARLY_PRIORITY), device=device)
        self._fill_lookups: Callable[[], None] = self._tabulate
        if self.lookups.numel() <= _MOST_ENTRIES_FOR_A_GRAPH:
            recheck = not is_built_in(network)
            self._fill_lookups = setup.graphs.wrap(self._tabulate, [self.lookups, network], recheck)
        self._known_lookups: dict[bytes, Tensor] = {}

    @cached_property
    def _listing(self) -> Listing:
        return listing(self._setup.game, self._setup.device)

    def _pack_entries(self, tie_gap: Tensor, values: Tensor, legal: Tensor) -> Tensor:
        """The entries for `values[..., table, action]`."""
        # Column by column, since reductions over a few values are slow on a CPU.
        columns = values.movedim(-1, 0).contiguous().nan_to_num(0, 1e30, -1e30)
        columns.masked_fill_(~legal.movedim(-1, 0).contiguous(), -torch.inf)
        best, second = columns[0], torch.full_like(columns[0], -torch.inf)
        action = torch.zeros_like(best)
        for number in range(1, len(columns)):
            action = action.maximum((columns[number] > best) * number)
            second = second.maximum(best.minimum(columns[number]))
            best = best.maximum(columns[number])
        closeness = 1 / (1 + ((best - second) / tie_gap) ** 4)
        priority = self._least_priority + (_PRIORITIES - 0.5 - self._least_priority) * closeness
        priority = priority.floor() * (second > -torch.inf)  # a forced action is never sampled
        return (action + _ACTIONS * priority).byte()

    def tabulate(self, games: int) -> None:
        """Bring the team up to date with the networks, which have learned from `games` games."""
        self._least_priority.fill_(_EARLY_PRIORITY if games < _EARLY_GAMES else _CLEAR_PRIORITY)
        if not self.program:
            return
        network = template_of(self._network)
        with training_in("fp32"):  # a lookup is graded, so it has to play as a checkpoint does
            if is_plain_mlp(network) and network.is_fused():
                self._tabulate_in_kernel(network)
            elif isinstance(self._network, Ensemble) and self.lookups.is_cpu:
                self._tabulate_new_members(self._network)
            else:
                self._fill_lookups()

    def _tabulate_in_kernel(self, network: MLP) -> None:
        from vecgame.models.rl.update_kernels import tabulate

        priority = self._tie_gaps, self._least_priority
        tabulate(self.lookups, network, self._listing, *priority, _ACTIONS, _PRIORITIES)

    def _tabulate(self) -> None:
        views, places = self._listing
        seen = (x.expand(*self._shape, -1, -1) for x in (views.observation, views.legal))
        self.lookups[:, places] = self._entries_of(View(next(seen), next(seen)))

    def _tabulate_new_members(self, ensemble: Ensemble) -> None:
        """Most players of a league are as they were, or copies. A CPU gains by looking for that."""
        (views, places), known, self._known_lookups = self._listing, self._known_lookups, {}
        for player, (lookup, tie_gap) in enumerate(zip(self.lookups, self._tie_gaps, strict=True)):
            member = ensemble.select(player)
            inputs = self._least_priority, tie_gap, *member.state_dict().values()
            key = b"".join(each.flatten().view(torch.uint8).numpy().tobytes() for each in inputs)
            if key not in known:
                lookup[places] = map_values(partial(self._pack_entries, tie_gap), member, views)
                known[key] = lookup.clone()
            self._known_lookups[key] = known[key]
            lookup.copy_(known[key])

    def _entries_of(self, views: View) -> Tensor:
        return map_values(partial(self._pack_entries, self._tie_gaps), self._network, views)

    def tabulate_untrained(self) -> None:
        """Take the first legal action, which is as good as an untrained network and far cheaper."""
        if self.program:
            views, places = self._listing
            first_legal = views.legal.byte().argmax(1).byte()
            self.lookups[:, places] = first_legal + _ACTIONS * (_PRIORITIES // 4)

    def policy(self, player: int) -> Lookup:
        """One player's greedy actions, as they were last tabulated."""
        views, places = self._listing
        action = _greedy_action(self.lookups[player].index_select(0, places))
        return Lookup(self._setup.game, one_hot(action, views))

    def entries(self, view: View, player: Tensor) -> Tensor:
        """The entry of `player[table]` for each table."""
        if self.program:
            return self.lookups[player, self._setup.game.index(view.observation, view.legal)].long()
        if self._shape:
            return ask_owners(self._entries_of, view, player, self.players).long()
        return self._entries_of(view).long()

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return _greedy_action(self.entries(view, player))


class EpsilonGreedyTeam:
    """The same players, who now and then explore, and who pause a game at a sampled state.

    With the probability `epsilons[player]` a player draws one of the game's actions, and takes it
    if it is legal. If that is None, each action is drawn once in 128 decisions.
    """

    def __init__(self, greedy: GreedyTeam, actions: int, epsilons: Sequence[float | None]) -> None:
        tickets = [
            _USUAL_TICKETS_PER_ACTION if epsilon is None else round(_TICKETS * epsilon / actions)
            for epsilon in epsilons
        ]
        self._greedy, self._tickets_per_action = (
            greedy,
            greedy.lookups.new_tensor(tickets, dtype=torch.int64),
        )
        parameters = greedy.lookups, self._tickets_per_action
        self.program = greedy.program and Program(_epsilon_greedy, parameters)

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        entry, random_bits = self._greedy.entries(view, player), bits(counters)
        tickets = self._tickets_per_action[player]
        random_action = _ticket(random_bits) // tickets.clamp(min=1)
        explores = (one_hot(random_action, view) * view.legal).any(1) & (tickets > 0)
        action = random_action.where(explores, _greedy_action(entry))
        return action.masked_fill(_is_sampled(entry, random_bits), drivers.PAUSE)
