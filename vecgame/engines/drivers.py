"""The loops that run a game's kernel. The same source serves CPU threads and CUDA.

A *driver* takes a game's kernel module and a `decide` function, and returns the loop body of one
worker. The body visits tables `i, i + stride, ...` below `stop`, under the rules `r`. It copies
each table into the local array `s`, which stays in registers because all its indices are constant.

A *decider* takes a kernel module and returns a `decide` function. A *lookup* is a tabular policy,
indexed by the kernel's `index` of an observation.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from torch import Tensor

from vecgame.arithmetic import Integers
from vecgame.chance import STRIDE, bits, branch, low_bits, rollout_start
from vecgame.core import COUNTER, CUT, LEGAL, SEAT, Row, allows, jitable

Decide: TypeAlias = Callable[[Any, Row, Row, int, int], int]
"""Maps (rules, words, parameters, player, counter) to an action, or to PAUSE."""
Decider: TypeAlias = Callable[[Any], Decide]
Body: TypeAlias = Callable[[int, int, int, int, Row, Any, Any], None]
Driver: TypeAlias = Callable[[Any, Any], Body]

PAUSE = -1
LOOK, DEAL, STEP, STEP_AND_DEAL = range(4)  # the modes of `step_tables`
_SAMPLE_BITS = 24
SAMPLE_RANGE = 1 << _SAMPLE_BITS  # a probability is stored as an integer, multiplied by this
_MAX_INDEX = 2**47 - 1

# `play` sums n, x, x*x, x*n, n*n and the wins over shoes of n games with a total payoff of x.
N, X, XX, XN, NN, WINS, SUMS = range(7)


def greedy(kernel: Any) -> Decide:
    """Take the action that is stored in `lookups[player, index]`."""

    @jitable
    def decide(r: Any, s: Row, lookups: Row, player: int, counter: int) -> int:
        action: int = lookups[player, not_negative(kernel.index(r, s))]
        return action

    return decide


def sampled(kernel: Any) -> Decide:
    """Sample an action from the cumulative probabilities in `lookups[player, index, action]`."""

    @jitable
    def decide(r: Any, s: Row, lookups: Row, player: int, counter: int) -> int:
        key, action = kernel.index(r, s), 0
        chance = sampling_number(counter)
        for column in range(lookups.shape[2]):
            action += chance >= lookups[player, key, column]
        return action

    return decide


def sampled_among_legal(kernel: Any) -> Decide:
    """Take the n-th legal action, sampling n from the cumulative `limits[player, choices - 1]`."""

    @jitable
    def decide(r: Any, s: Row, limits: Row, player: int, counter: int) -> int:
        actions, chance = limits.shape[1], sampling_number(counter)
        choices = skipped = met = action = 0
        for each in range(actions):
            choices += allows(s[LEGAL], each)
        for each in range(choices - 1):
            skipped += chance >= limits[player, choices - 1, each]
        for each in range(actions):
            met += allows(s[LEGAL], each)
            action += met <= skipped
        return action

    return decide


def draw_action(thresholds: Tensor, counters: Tensor) -> Tensor:
    """The tensor version of `sampled`, given each table's entry `thresholds[table, action]`."""
    return (sampling_number(counters)[:, None] >= thresholds).sum(1)


@jitable
def sampling_number(counter: Integers) -> Integers:
    """A uniform random integer below SAMPLE_RANGE."""
    return low_bits(bits(counter), _SAMPLE_BITS)


@jitable
def not_negative(index: int) -> int:
    """Tell the compiler that an index is not negative, so that it adds no wrap-around."""
    return index & _MAX_INDEX


def _load(kernel: Any) -> Callable[[Row, Row, int], None]:
    @jitable
    def load(s: Row, words: Row, i: int) -> None:
        for word in range(kernel.WORDS):
            s[word] = words[i, word]

    return load


def _store(kernel: Any) -> Callable[[Row, Row, int], None]:
    @jitable
    def store(s: Row, words: Row, i: int) -> None:
        for word in range(kernel.WORDS):
            words[i, word] = s[word]

    return store


def shoe_opener(kernel: Any) -> Callable[[Any, Row, int], None]:
    """Build the function that shuffles a new shoe, whose draws start at a given counter."""

    @jitable
    def open_shoe(r: Any, s: Row, counter: int) -> None:
        for word in range(kernel.WORDS):
            s[word] = 0
        s[COUNTER] = counter
        kernel.shuffle(r, s)

    return open_shoe


def step_tables(kernel: Any, _: None) -> Body:
    """Step or deal once at each table, as `mode` says, and write out all fields of a `State`."""
    load, store, open_shoe = _load(kernel), _store(kernel), shoe_opener(kernel)

    def body(worker: int, i: int, stop: int, stride: int, s: Row, r: Any, arguments: Any) -> None:
        mode, words, given, shoes, illegal, seat, seen, final, legal, done, payoff = arguments
        # `given[i]` is an action or, in the mode DEAL, whether to deal.
        while i < stop:
            i = not_negative(i)
            load(s, words, i)
            deals = mode == DEAL and given[i] != 0
            if mode >= STEP and s[LEGAL]:  # STEP or STEP_AND_DEAL
                action = given[i]
                if action >= 0 and action < legal.shape[1] and allows(s[LEGAL], action):
                    kernel.step(r, s, action)
                else:
                    illegal[0] = 1
            over = s[LEGAL] == 0 and not deals
            done[i] = over
            if over:
                kernel.settle(r, s)
            for player in range(min(kernel.SEATS, payoff.shape[1])):
                payoff[i, player] = kernel.payoff(r, s, player) if over else 0
            if mode == STEP_AND_DEAL:
                kernel.observe(r, s, final[i])
                deals = over
            if deals:
                if s[COUNTER] >= s[CUT]:
                    open_shoe(r, s, shoes[i])
                    shoes[i] += len(shoes) * STRIDE
                kernel.deal(r, s)
            seat[i] = s[SEAT]
            kernel.observe(r, s, seen[i])
            for action in range(legal.shape[1]):
                legal[i, action] = allows(s[LEGAL], action)
            store(s, words, i)
            i += stride

    return body


def play(kernel: Any, decide: Decide) -> Body:
    """Play whole shoes, once for each seat of the scored player, adding to `sums[worker, :]`.

    The first SUMS entries cover all seats. If there are several seats, each one's own sums follow.
    """
    open_shoe = shoe_opener(kernel)

    def body(worker: int, i: int, stop: int, stride: int, s: Row, r: Any, arguments: Any) -> None:
        parameters, lineups, cards, actions, sums = arguments
        totals, scored = (0, 0, 0, 0, 0, 0), not_negative(lineups[0, 0])
        while i < stop:
            shoe_games = shoe_payoff = shoe_wins = 0
            for seat in range(len(lineups) if kernel.SEATS > 1 else 1):
                open_shoe(r, s, cards + i * STRIDE)
                counter = actions + i * STRIDE
                games = payoff = wins = 0
                while games == 0 or s[COUNTER] < s[CUT]:
                    kernel.deal(r, s)
                    while s[LEGAL]:
                        player = scored
                        if kernel.SEATS > 1:
                            player = not_negative(lineups[seat, s[SEAT]])
                        kernel.step(r, s, decide(r, s, parameters, player, counter))
                        counter += 1
                    kernel.settle(r, s)
                    result = kernel.payoff(r, s, seat)
                    games, payoff, wins = games + 1, payoff + result, wins + (result > 0)
                if kernel.SEATS > 1:
                    own = _plus_shoe((0, 0, 0, 0, 0, 0), games, payoff, wins)
                    _add(sums, worker, (seat + 1) * SUMS, own)
                shoe_games += games
                shoe_payoff += payoff
                shoe_wins += wins
            totals = _plus_shoe(totals, shoe_games, shoe_payoff, shoe_wins)
            i += stride
        _add(sums, worker, 0, totals)

    return body


_Sums: TypeAlias = tuple[int, int, int, int, int, int]


@jitable
def _plus_shoe(t: _Sums, n: int, x: int, wins: int) -> _Sums:
    return t[N] + n, t[X] + x, t[XX] + x * x, t[XN] + x * n, t[NN] + n * n, t[WINS] + wins


@jitable
def _add(sums: Row, worker: int, at: int, terms: _Sums) -> None:
    for term in range(SUMS):
        sums[worker, at + term] += terms[term]


def finish(kernel: Any, decide: Decide) -> Body:
    """Continue each table's game in place, until it ends or a player pauses it."""
    load, store = _load(kernel), _store(kernel)

    def body(worker: int, i: int, stop: int, stride: int, s: Row, r: Any, arguments: Any) -> None:
        parameters, words, lineups, counters = arguments
        while i < stop:
            load(s, words, i)
            counter = counters[i]
            while s[LEGAL]:
                action = decide(r, s, parameters, lineups[i, s[SEAT]], counter)
                if action == PAUSE:
                    break
                kernel.step(r, s, action)
                counter += 1
            counters[i] = counter
            store(s, words, i)
            i += stride

    return body


def roll_out_actions(kernel: Any, decide: Decide) -> Body:
    """Roll out each legal action on the same redraws, and sum its seat's payoffs and wins."""
    load = _load(kernel)

    def body(worker: int, i: int, stop: int, stride: int, s: Row, r: Any, arguments: Any) -> None:
        parameters, words, lineups, counters, redraws, spacing, payoffs, wins = arguments
        while i < stop:
            seat = words[i, SEAT] if kernel.SEATS > 1 else 0
            base = branch(counters[i])
            for first in range(payoffs.shape[1]):
                payoff = won = 0
                for sample in range(max(redraws, 1) * allows(words[i, LEGAL], first)):
                    load(s, words, i)
                    start = rollout_start(base, sample, spacing)
                    if redraws:
                        s[COUNTER] = start
                        kernel.redraw(r, s)
                    # Cards use the first half of a rollout's random stream, and actions the rest.
                    action, counter = first, start + STRIDE // 2
                    while True:
                        kernel.step(r, s, action)
                        if s[LEGAL] == 0:
                            break
                        action = decide(r, s, parameters, lineups[i, s[SEAT]], counter)
                        counter += 1
                    kernel.settle(r, s)
                    result = kernel.payoff(r, s, seat)
                    payoff, won = payoff + result, won + (result > 0)
                payoffs[i, first], wins[i, first] = payoff, won
            i += stride

    return body


def try_candidates(kernel: Any, decide: Decide) -> Body:
    """Play each dealt table once for every candidate, who takes over one seat.

    Work that the candidates share is done once. `words` and `counters` are moved on to the seat's
    first turn. If a first action was also the seat's last, such as a fold, its payoff is reused.
    """
    load, store = _load(kernel), _store(kernel)

    def body(worker: int, i: int, stop: int, stride: int, s: Row, r: Any, arguments: Any) -> None:
        parameters, words, lineups, counters, seats, candidates, payoffs = arguments
        while i < stop:
            i = not_negative(i)
            seat = seats[i]
            known, known_payoff = PAUSE, 0  # a first action that was also the last; none so far
            for candidate in range(len(candidates)):
                load(s, words, i)
                counter, first, turns = counters[i], PAUSE, 0
                while s[LEGAL]:
                    mine = s[SEAT] == seat
                    player = candidates[candidate] if mine else lineups[i, not_negative(s[SEAT])]
                    action = decide(r, s, parameters, not_negative(player), counter)
                    turns += mine
                    if mine and turns == 1:
                        first = action
                        if first == known:
                            break
                        if candidate == 0:
                            store(s, words, i)
                            counters[i] = counter
                    kernel.step(r, s, action)
                    counter += 1
                if s[LEGAL]:
                    payoffs[i, candidate] = known_payoff
                else:
                    kernel.settle(r, s)
                    payoffs[i, candidate] = kernel.payoff(r, s, seat)
                    if turns == 1:
                        known, known_payoff = first, payoffs[i, candidate]
            i += stride

    return body


WORTH_A_THREAD: dict[Driver, int] = {step_tables: 4096, finish: 4096}
"""The fewest tables that justify waking a CPU thread, for drivers that do little at each."""
