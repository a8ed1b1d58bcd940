"""The contract that every game keeps, as a check to call from your own tests."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vecgame.arena import Arena
from vecgame.chance import STRIDE, Stream, branch, global_rng_state
from vecgame.checks import Count, VecgameError, checked
from vecgame.core import COUNTER, CUT, LEGAL, OWN, SEAT, Game, State, require_game
from vecgame.engines import Engine, KernelEngine, TensorEngine
from vecgame.engines.devices import CPU, find_device
from vecgame.engines.jit import cuda
from vecgame.engines.selftest import parity
from vecgame.engines.selftest.parity import first_difference, random_legal_action, random_play
from vecgame.grading.exact import find_solver
from vecgame.narrator import narrator_for

__all__ = ["check_game"]

_KERNEL_FUNCTIONS = "shuffle", "deal", "step", "settle", "payoff", "observe", "redraw"
_USES_GLOBAL_RNG = "it uses a global generator instead of vecgame.chance"


class _ContractError(Exception):
    """A game has broken the contract."""


def check_game(game: Game, device: str | torch.device = "auto", *, tables: int = 512) -> None:
    """Play `game` at random on `device`, and raise VecgameError at the first rule that it breaks.

    The tensor methods on the CPU are the reference for the device and for the kernel, if there is
    one. More `tables` reach rarer states. docs/extending.md lists the rules.
    """
    require_game(game)
    found, tables = find_device(device), max(64, checked("tables", tables, Count))
    if game.kernel is not None and (missing := cuda.missing(found)):
        raise VecgameError(missing)
    try:
        _check_declarations(game)
        find_solver(game)  # these two raise if a hook gives the wrong thing
        narrator_for(game)
        before, reference = global_rng_state(), TensorEngine(game, CPU)
        s, state = _sample_states(reference, tables)
        _require(global_rng_state() == before, _USES_GLOBAL_RNG)
        _check_states(game, s, state)
        _check_redraw(game, s[:, ~state.done])
        _warn_of_hidden_cards(reference, s[:, ~state.done])
        _check_listing(game, state)
        _check_randomness(reference, tables)
        _check_shoes(reference)
        _check_portability(game)
        engines: list[Engine] = [TensorEngine(game, found)]
        if game.kernel is not None and found.type != "mps":
            engines.append(KernelEngine(game, found))
        _check_parity(reference, engines, tables)
        for engine in engines:
            _check_finished_tables(engine, tables)
            _check_illegal_actions(engine, s.to(found), state.legal.to(found))
        _check_batch_sizes(engines[-1])
        _require(global_rng_state() == before, _USES_GLOBAL_RNG)
    except _ContractError as error:
        raise VecgameError(f"{type(game).__name__} breaks the contract: {error}") from None


def _require(condition: Any, message: str) -> None:
    if not (condition.all() if isinstance(condition, Tensor) else condition):
        raise _ContractError(message)


def _random_steps(game: Game) -> int:
    """Enough random steps to finish most games and to reach the end of a shoe."""
    return 12 * min(game.seats + 1, 4) + 2 * game.longest_shoe


def _inherits_stale_names(game: Game) -> bool:
    """Whether a subclass has changed the observation and left `fields` to its parent."""
    for cls in type(game).__mro__:
        if "fields" in vars(cls) or "observation_sizes" in vars(cls):
            return "fields" not in vars(cls)
    return False


def _check_declarations(game: Game) -> None:
    for name in ("name", "version", "actions", "words"):
        _require(hasattr(game, name), f"it does not declare `{name}`")
    _require(game.words >= OWN, f"`words` must count the {OWN} that every game has")
    _require(0 < len(game.actions) < 64, "it must have 1 to 63 `actions`")
    _require(game.seats >= 1 and game.scale >= 1, "`seats` and `scale` must be at least 1")
    _require(max(game.observation_sizes) <= 2**15, "`observation_sizes` must fit int16")
    if not _inherits_stale_names(game) and (names := game.fields):
        count = len(game.observation_sizes)
        fit = isinstance(names, tuple) and len({*names}) == len(names) == count
        _require(fit, "`fields` must be a tuple with one name for each field, and no name twice")
    _require(not isinstance(game.baselines, str), "`baselines` must be a tuple of names")
    if (kernel := game.kernel) is not None:
        for name in ("WORDS", "SEATS", *_KERNEL_FUNCTIONS, *["index"] * bool(game.table_size)):
            _require(hasattr(kernel, name), f"its kernel has no `{name}`")
        _require(game.words == kernel.WORDS, "its kernel's WORDS is not `words`")
        _require(game.seats <= kernel.SEATS, "its kernel's SEATS is below `seats`")


def _sample_states(engine: Engine, tables: int) -> tuple[Tensor, State]:
    """All the states that random play passes through, as one batch."""
    game = engine.game
    s = engine.shuffled(engine.counters(0, Stream.CARDS, 0, tables))
    game.deal(s)
    _require(s[LEGAL] != 0, "a game ends at the deal; give it one legal action instead")
    for name, width in {"observe": len(game.observation_sizes), "payoffs": game.seats}.items():
        before, shape = s.clone(), [tables, width]
        result = getattr(game, name)(s)
        _require(list(result.shape) == shape, f"`{name}` gave {list(result.shape)}, not {shape}")
        _require(not result.is_floating_point(), f"`{name}` gave {result.dtype}, not integers")
        _require(s == before, f"`{name}` changes the words")
    s = torch.cat([s.clone() for _, s, _ in random_play(engine, tables, _random_steps(game))], 1)
    return s, engine.look(s)


def _check_states(game: Game, s: Tensor, state: State) -> None:
    extra_bits = s[LEGAL] >> len(game.actions)
    _require(extra_bits == 0, "LEGAL marks an action that it does not have")
    _require((s[SEAT] >= 0) & (s[SEAT] < game.seats), "SEAT is not one of its `seats`")
    waiting = s.clone()  # a seat may also look while it waits, as PettingZoo's agents do
    waiting[SEAT] = torch.arange(s.shape[1]) % game.seats
    observation = torch.cat([game.observe(s), game.observe(waiting)])
    for field, size in enumerate(game.observation_sizes):
        low, high = (int(bound) for bound in observation[:, field].long().aminmax())
        fault = f"observation field {field} runs from {low} to {high}, but its size is {size}"
        _require(low >= 0 and high < size, fault)
    _require(game.payoffs(s)[state.done] == state.payoff[state.done], "payoffs do not fit int32")
    rewards, (lowest, highest) = state.payoff[state.done].double() / game.scale, game.reward_range
    _require((rewards >= lowest) & (rewards <= highest), "a reward is outside its `reward_range`")


def _redrawn(game: Game, live: Tensor) -> Tensor:
    s = live.clone()
    s[COUNTER] = branch(live[COUNTER])
    game.redraw(s)
    return s


def _check_redraw(game: Game, live: Tensor) -> None:
    again = _redrawn(game, live)
    _require(game.observe(again) == game.observe(live), "`redraw` changes the observation")
    _require(again[[SEAT, LEGAL]] == live[[SEAT, LEGAL]], "`redraw` changes SEAT or LEGAL")


def _warn_of_hidden_cards(engine: Engine, live: Tensor) -> None:
    """Warn of cards that a seat cannot see, if the game has not said how to keep them hidden."""
    game, name = engine.game, type(engine.game).__name__
    if type(game).redraw is Game.redraw and _has_hidden_state(engine, live):
        warnings.warn(
            f"{name} has hidden cards but no `redraw`: tables that look the same to the seat to "
            "act end differently. Learners and policies that look ahead would see those cards.",
            stacklevel=3,
        )
    elif game.seats > 1 and not game.private_cards and _redraw_changes_others_views(game, live):
        warnings.warn(
            f"seats of {name} see cards that others cannot, so set `private_cards = True`. "
            "Learners would otherwise ignore what their actions reveal.",
            stacklevel=3,
        )


def _has_hidden_state(engine: Engine, live: Tensor) -> bool:
    """Whether two tables with one observation can end apart, on the same draws and actions."""
    seen = torch.cat([engine.game.observe(live).long(), live[[SEAT, LEGAL]].T], 1)
    _, kind = seen.unique(dim=0, return_inverse=True)
    s, futures = live.clone(), branch(kind)
    s[COUNTER] = futures
    payoffs = _random_rollout(engine, s, branch(futures)).payoff.gather(1, live[SEAT, :, None])
    return len(torch.cat([kind[:, None], payoffs], 1).unique(dim=0)) > len(kind.unique())


def _redraw_changes_others_views(game: Game, live: Tensor) -> bool:
    before, after = live.clone(), _redrawn(game, live)
    before[SEAT] = after[SEAT] = (live[SEAT] + 1) % game.seats
    return not torch.equal(game.observe(before), game.observe(after))


def _check_listing(game: Game, state: State) -> None:
    if not game.table_size:
        return
    observation, legal = game.observations()
    _require(
        (observation.dtype, legal.dtype) == (torch.int16, torch.bool),
        "`observations` must give int16 observations and bool masks",
    )
    _require(legal.any(1), "`observations` lists a mask with no legal action")
    index = game.index(observation, legal)
    _require((index >= 0) & (index < game.table_size), "`index` runs outside `table_size`")
    row = torch.full((game.table_size,), -1)
    row[index] = torch.arange(len(index))
    _require((row >= 0).sum() == len(index), "`index` gives two listed observations one place")
    seen, masks = state.observation[~state.done], state.legal[~state.done]
    rows = row[game.index(seen, masks).clamp(0, game.table_size - 1)]
    listed = (observation[rows] == seen).all(1) & (legal[rows] == masks).all(1)
    first = int(listed.byte().argmin())
    _require(listed, f"`observations` lacks {seen[first].tolist()} with {masks[first].tolist()}")


def _random_rollout(engine: Engine, s: Tensor, counters: Tensor) -> State:
    """Play dealt games to their end, in place."""
    state = engine.look(s)
    for step in range(STRIDE // 2):
        if state.done.all():
            return state
        state = engine.step(s, random_legal_action(state.legal, counters + step))
    raise _ContractError(f"a game of random play has not ended after {STRIDE // 2} steps")


def _check_randomness(engine: Engine, tables: int) -> None:
    """A game depends on its own shoe and actions, and on nothing else."""

    def played(shoes: Tensor, counters: Tensor) -> Tensor:
        s, _ = engine.start(shoes)
        _random_rollout(engine, s, counters)
        s[COUNTER] -= shoes
        return s[[COUNTER, *range(SEAT, len(s))]]

    shoes, others = (engine.counters(seed, Stream.CARDS, 0, tables) for seed in (0, 1))
    counters = engine.counters(0, Stream.ACTIONS, 0, tables)
    s, some = played(shoes, counters), torch.arange(tables - 1, 0, -3)
    _require(played(shoes[some], counters[some]) == s[:, some], "a table depends on the others")
    draws, differs = s[COUNTER].any(), (played(others, counters) != s).any()
    _require(draws or not differs, "it draws without moving COUNTER on")
    _require(differs or not draws, "every seed and table gets the same cards")


def _check_shoes(engine: Engine) -> None:
    """Shoes end within `longest_shoe` games, and stay within their own part of the stream."""
    game, shoes = engine.game, engine.counters(2, Stream.CARDS, 0, 32)
    s, _ = engine.start(shoes)
    for number in range(game.longest_shoe):
        _random_rollout(engine, s, branch(shoes + number))
        drawn = s[COUNTER] - shoes
        _require((drawn >= 0) & (drawn < STRIDE), f"a shoe must take under {STRIDE} draws")
        more = s[COUNTER] < s[CUT]
        if not more.any():
            return
        engine.deal(s, more, shoes.clone())
    raise _ContractError("a shoe holds more games than `longest_shoe`")


class _PortableOperationsOnly(TorchFunctionMode):
    """Refuses what the CPU can do and some GPU cannot."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and not result.is_cpu:
            _require(result.dtype != torch.float64, "it uses float64, which MPS lacks")
            if func.__name__.strip("_") in ("matmul", "mm", "bmm", "mv", "dot"):
                _require(result.is_floating_point(), "it multiplies integer matrices; CUDA cannot")
        return result


def _check_portability(game: Game) -> None:
    """Run on the `meta` device, which has no values, so that anything that synchronises fails."""
    engine = TensorEngine(game, torch.device("meta"))
    shoes = engine.counters(0, Stream.CARDS, 0, 3)
    try:
        with _PortableOperationsOnly():
            s, state = engine.start(shoes)
            engine.step(s, state.seat)
            game.redraw(s)
    except (RuntimeError, NotImplementedError) as error:
        cause = str(error).splitlines()[0]
        raise _ContractError(f"it reads values on the host, or mixes devices ({cause})") from None


def _check_parity(reference: Engine, engines: list[Engine], tables: int) -> None:
    def results(engine: Engine) -> parity.Results:
        yield from parity.step_results(engine, tables, _random_steps(engine.game))
        yield from parity.whole_game_results(engine, tables // 4)

    expected = list(results(reference))
    for engine in engines:
        name = first_difference(expected, results(engine))
        where = f"backend={engine.backend} on {engine.device}"
        _require(name is None, f"{where} differs from the tensors on the CPU in {name}")


def _check_finished_tables(engine: Engine, tables: int) -> None:
    s, _ = engine.start(engine.counters(3, Stream.CARDS, 0, tables))
    last = _random_rollout(engine, s, engine.counters(3, Stream.ACTIONS, 0, tables))
    before = s.clone()
    state = engine.step(s, torch.arange(tables, device=engine.device) % 9 - 1)
    engine.check()
    _require(s == before, "a finished table changes; settling twice must change nothing")
    _require(state.payoff == last.payoff, "a finished table's payoff changes")


def _check_illegal_actions(engine: Engine, s: Tensor, legal: Tensor) -> None:
    """Each illegal action leaves its table alone and is reported."""
    actions = legal.shape[1]
    for action in range(-1, actions + 1):
        refuses = legal.any(1) & ~legal[:, action] if 0 <= action < actions else legal.any(1)
        before = engine.select(s, refuses.nonzero()[:256, 0])
        if not before.shape[1]:
            continue
        after = before.clone()
        engine.step(after, torch.full_like(after[SEAT], action))
        _require(after == before, f"the illegal action {action} changes its table")
        try:
            engine.check()
        except VecgameError:
            continue
        raise _ContractError(f"the illegal action {action} is not reported")


def _check_batch_sizes(engine: Engine) -> None:
    team, seating = parity.team(engine), [0] * engine.game.seats
    games = 24 * len(seating) * engine.game.longest_shoe
    few, many = (Arena(engine, team, seating, tables).play(games) for tables in (7, 64))
    _require(few.seats == many.seats, "the result of a match depends on `tables`")
