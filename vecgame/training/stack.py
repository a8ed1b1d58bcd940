"""Builds the learners of N >= 1 runs, and has one learner update them all."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import torch
from torch import Tensor

from vecgame.checks import VecgameError, describe
from vecgame.engines import Engine, fastest_device, open_engine
from vecgame.engines.devices import CPU, find_device, free_memory, require_memory
from vecgame.engines.selftest.device_check import check_network
from vecgame.models import MLP, Learner, NetworkLearner
from vecgame.models.networks.ensemble import Ensemble
from vecgame.models.networks.outputs import check_fusion
from vecgame.models.networks.precision import training_in
from vecgame.models.rl.overflow import OverflowGuard
from vecgame.models.rl.ranks import Ranks
from vecgame.models.rl.settings import per_run_keys
from vecgame.policy import Policy
from vecgame.runs.building import build_learner, learner_for
from vecgame.runs.names import load_policy
from vecgame.runs.run import Run
from vecgame.runs.targets import named_class
from vecgame.runs.trust import remember_as_own
from vecgame.training.spec import RunSpec, policy_names

State = dict[str, Tensor]

_CHECKED_UPDATES = 3
# Of the change that those updates make. Adam enlarges the rounding errors of tiny gradients.
_TOLERANCE = 0.05
_MEMORY_SHARE = 0.5  # of the free memory; the rest is for tabulating and grades


class LearnerFactory:
    """Opens the engine and the opponents that runs like `spec` share, and builds their learners."""

    def __init__(self, spec: RunSpec, ranks: Ranks) -> None:
        self._ranks, self._has_checked_network = ranks, False
        self._engine = _open_engine(spec, ranks)
        self._engine.tables(spec.config.tables)  # refuses more than fit
        self._opponents = _load_opponents(spec, self._engine)
        remember_as_own(asdict(spec.config))
        if ranks.count > 1 and not spec.learner_class.distributes:
            raise VecgameError(
                f"{spec.learner_class.__name__} runs in one process; use learner=selfplay, mirror, "
                "ppo, dqn or cfr"
            )

    def build(self, spec: RunSpec) -> Learner:
        """A lone learner: where its checkpoint left it, or as `init_from` has it, or untrained."""
        config, engine = spec.config, self._engine
        learner = build_learner(asdict(config), engine, spec.saved, self._ranks, self._opponents)
        if not self._has_checked_network:
            if isinstance(learner, NetworkLearner):
                check_network(learner.best_network(), engine.game, engine.device)
                with training_in(learner.setup.precision):
                    check_fusion(learner.best_network())
            if learner.games < learner.budget:
                require_memory(engine.device, _bytes_of(learner), "this model with this batch")
            self._has_checked_network = True
        if config.init_from and not spec.saved:
            learner.warm_start(Run(config.init_from, trust=config.trust).policy_for(engine.game))
        return learner


def _open_engine(spec: RunSpec, ranks: Ranks) -> Engine:
    """On the device that the config names, or that is fastest for its learner."""
    config = spec.config
    if ranks.count > 1:
        device = ranks.own_device(config.device)
    elif config.device == "auto":
        device = fastest_device(spec.game, config.backend, spec.learner_class.suits_gpu)
    else:
        device = find_device(config.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return open_engine(spec.game, device, config.backend)


def _load_opponents(spec: RunSpec, engine: Engine) -> list[Policy]:
    config, learner = spec.config, spec.learner_class
    if config.opponents is None:
        return []
    if not (names := policy_names("opponents", config.opponents)):
        raise VecgameError("opponents= is an empty list; leave it out for self-play")
    if engine.game.seats == 1:
        raise VecgameError(f"{engine.game.name} has one seat, so there are no opponents")
    if not learner.takes_opponents:
        raise VecgameError(
            f"{learner.__name__} takes no opponents; use learner=selfplay, mirror, ppo or dqn"
        )
    return [load_policy(n, spec.solved_game, engine.device, trust=config.trust) for n in names]


def _bytes_of(learner: Learner) -> float:
    """What training will take. Graphs keep a pool of memory beside that of the eager calls."""
    return learner.memory_needed() * (2 if learner.setup.graphs.enabled else 1)


class Stack:
    """`learner` updates the runs of the `lone` learners, which are all built from `spec`'s class.

    With one run it is that learner itself. Otherwise its state is theirs, stacked along a first
    axis, and they are brought up to date only when one is asked for.
    """

    def __init__(self, spec: RunSpec, lone: Sequence[Learner]) -> None:
        self._lone, first = lone, lone[0]
        self.learner = first if len(lone) == 1 else _stacked(spec, lone)
        self.overflows = OverflowGuard(self.learner)
        self._loaded_at = [first.updates] * len(lone)
        self._copies: dict[str, list[State]] = {}
        self._copied_at = first.updates

    def states(self, kind: str = "state_dict") -> list[State]:
        """Each run's `state_dict` or `policy_state` on the CPU, by one copy of each tensor."""
        if self._copied_at != self.learner.updates:
            self._copies, self._copied_at = {}, self.learner.updates
        if kind not in self._copies:
            tensors = getattr(self.learner, kind)()
            state = {name: t.detach().to(CPU, copy=True) for name, t in tensors.items()}
            runs = range(len(self._lone)) if self.learner.setup.shape else [...]
            self._copies[kind] = [{name: t[run] for name, t in state.items()} for run in runs]
        return self._copies[kind]

    def alone(self, run: int) -> Learner:
        """One run's own learner, as it is now."""
        lone, stacked = self._lone[run], self.learner
        if lone is not stacked and self._loaded_at[run] != stacked.updates:
            lone.games, lone.updates = stacked.games, stacked.updates
            lone.setup.growth.factors = stacked.setup.growth.factors
            lone.load_state_dict(self.states()[run])
            self._loaded_at[run] = stacked.updates
        return lone

    def policy(self, run: int) -> Policy:
        """`alone(run).policy()`, for which far less has to be copied."""
        lone = self._lone[run]
        if lone is not self.learner and self._loaded_at[run] != self.learner.updates:
            lone.load_policy_state(self.states("policy_state")[run])
        return lone.policy()

    def on_host(self, curves: Mapping[str, Tensor | float]) -> list[dict[str, float]]:
        """Each run's values of these curves. A stack's take one copy from the device."""
        if self.learner.setup.shape and curves:
            columns = [
                torch.as_tensor(x, device=self.learner.setup.device) for x in curves.values()
            ]
            rows = torch.stack([x.expand(len(self._lone)) for x in columns], 1).tolist()
            return [dict(zip(curves, row, strict=True)) for row in rows]
        try:
            return [{name: float(x) for name, x in dict(curves).items()} for _ in self._lone]
        except (TypeError, ValueError):
            name = type(self.learner).__name__
            raise VecgameError(f"{name}.update must return a dictionary of scalars") from None


def _stacked(spec: RunSpec, lone: Sequence[Learner]) -> Learner:
    first, keys = lone[0], per_run_keys(type(lone[0].settings))
    own_settings = [{key: getattr(each.settings, key) for key in keys} for each in lone]
    seeds = [each.setup.seed for each in lone]
    setup = replace(first.setup, seeds=seeds, own_settings=own_settings)
    rows, turns = zip(*(each.setup.growth.factors for each in lone), strict=True)
    setup.growth.factors = max(rows), max(turns)
    learner, states = learner_for(asdict(spec.config), setup), [each.state_dict() for each in lone]
    learner.games, learner.updates = first.games, first.updates
    learner.load_state_dict({key: torch.stack([own[key] for own in states]) for key in states[0]})
    return learner


def largest_stack(specs: Sequence[RunSpec]) -> tuple[int, str]:
    """How many of these runs may train as one, and why if that is not all of them."""
    config, ends = specs[0].config, [specs[0], specs[-1]]
    is_ours = specs[0].learner_class.__module__.startswith("vecgame.")
    is_ours &= named_class("model", config.model) is MLP
    is_ours &= config.learner.get("optimizer", "adam") == "adam"
    factory = LearnerFactory(specs[0], Ranks())
    try:
        with warnings.catch_warnings(action="ignore"):  # the real runs will say the same
            if not is_ours and (reason := _why_not_stackable(factory, ends)):
                return 1, reason
    except Exception as error:
        return 1, f"a trial of their stack fails with {describe(error).splitlines()[0][:200]}"
    learner = factory.build(specs[0])
    state = sum(tensor.nbytes for tensor in learner.state_dict().values())
    room = _MEMORY_SHARE * free_memory(learner.setup.device)
    most = max(int(room / (_bytes_of(learner) + 3 * state)), 1)
    return most, f"the memory has room for {most} at once"


def _why_not_stackable(factory: LearnerFactory, specs: Sequence[RunSpec]) -> str:
    """The check of a user's own code: a few updates of a stack have to equal those of lone runs."""
    alone, members = ([factory.build(spec) for spec in specs] for _ in range(2))
    if isinstance(alone[0], NetworkLearner) and (unnamed := alone[0].unnamed_state()):
        return f"{type(alone[0]).__name__} keeps state of its own, in {', '.join(unnamed)}"
    starts = [{key: t.clone() for key, t in learner.state_dict().items()} for learner in alone]
    stack = Stack(specs[0], members)
    for _ in range(_CHECKED_UPDATES):
        stack.on_host({**stack.learner.next_update(), **stack.learner.diagnostics()})
        for learner in alone:
            learner.next_update()
    stack.policy(0)
    if isinstance(learner := stack.learner, NetworkLearner):
        for part in learner.modules.modules():
            if isinstance(part, Ensemble) and part.vmap_fault:
                return f"torch.vmap cannot call {type(part.template).__name__}: {part.vmap_fault}"
    if isinstance(alone[0], NetworkLearner) and not _is_function_of_each_row(alone[0]):
        return ""  # a stack has other random numbers and other padding, so it cannot be compared
    for run, (start, lone) in enumerate(zip(starts, alone, strict=True)):
        expected, found = lone.state_dict(), stack.alone(run).state_dict()
        has_diverged = not all(tensor.float().norm().isfinite() for tensor in expected.values())
        if not (has_diverged or all(_agree(start[k], expected[k], found[k]) for k in start)):
            return f"{type(lone).__name__} learns otherwise in a stack than alone"
    return ""


@torch.no_grad()
def _is_function_of_each_row(learner: NetworkLearner) -> bool:
    """Whether its network is one in training, which it is not with dropout or with BatchNorm."""
    network, engine = copy.deepcopy(learner.best_network()).train(), learner.setup.engine
    _, state = engine.start(engine.numbers(0, 64))
    half, others = len(state.legal) // 2, state.observation.clone()
    others[half:] = 0
    first, second = (network(x.clone(), state.legal)[:half] for x in (state.observation, others))
    return torch.equal(first, second)


def _agree(start: Tensor, expected: Tensor, found: Tensor) -> bool:
    if start.shape != expected.shape:  # a record that grows, such as a league's rankings
        return True
    error, change = ((expected.float() - other.float()).norm() for other in (found, start))
    rounding = torch.finfo(torch.float32).eps * expected.float().norm()
    return bool(error <= _TOLERANCE * change + rounding)
