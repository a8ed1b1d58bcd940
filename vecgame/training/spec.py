"""From a `Job`, the values that a user gave, to the frozen `RunSpec` that a `Trainer` takes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from omegaconf import OmegaConf

from vecgame.checks import (
    Count,
    Range,
    Seed,
    VecgameError,
    Weight,
    checked,
    checked_arguments,
    parameters_of,
)
from vecgame.core import Game
from vecgame.engines import Backend
from vecgame.games.twenty_one.analysis.solver import TwentyOneSolver
from vecgame.games.twenty_one.rules import TwentyOneRules
from vecgame.grading.exact import find_solver
from vecgame.models import Learner
from vecgame.models.networks.precision import Precision
from vecgame.runs.building import build_game, check_settings, dotted_keys
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import CHECKPOINT, read_result, run_and_generation, user_path
from vecgame.runs.migrate import retuned_keys
from vecgame.runs.names import anchored, implied_game
from vecgame.runs.targets import named_class
from vecgame.runs.trust import load_trusted, require_trusted

T = TypeVar("T")

# What may change when a run resumes, and the keys that only say where and how to start it.
FREE_KEYS = (
    *("device", "backend", "graphs", "tables", "threads", "checkpoint_seconds", "grades"),
    *("games", "stop_at", "max_seconds"),
)
_COMMANDS_OWN = "trust", "together", "prune", "retest"  # a resumed run never takes its stored ones
LAUNCH_KEYS = "out", "resume", "if_exists", "launcher", "sweeper", *_COMMANDS_OWN


@dataclass(frozen=True)
class Job:
    """One config as Hydra has composed it, before any value is checked."""

    values: dict[str, Any]
    typed: list[str]  # the keys that the user gave; the other values are defaults or presets
    default_folder: Path  # for a job without `out`
    has_own_config: bool = False  # whether the user has replaced it all, with --config-name
    is_in_sweep: bool = False
    has_auto_learner: bool = False  # whether it has left the choice of a learner to the game
    rung: float | None = None  # the share of its budget at which it waits for its sweep to judge it

    @property
    def folder(self) -> Path:
        return user_path(self.values.get("resume") or self.values.get("out") or self.default_folder)

    def typed_settings(self, group: str) -> dict[str, Any]:
        """What the user gave as `game.KEY=`, `model.KEY=` or `learner.KEY=`."""
        keys = {key.split(".")[1] for key in self.typed if key.startswith(f"{group}.")}
        return {key: value for key, value in self.values[group].items() if key in keys}


@dataclass(frozen=True)
class Common:
    """See conf/common.yaml."""

    device: str
    backend: Backend
    seed: Seed
    games: Count | None
    tables: Count | None
    threads: Annotated[int, Range(1, 1024)] | None
    out: str | None
    trust: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class TrainConfig(Common):
    """See conf/train.yaml."""

    game: dict[str, Any]
    model: dict[str, Any]
    learner: dict[str, Any]
    resume: str | None
    init_from: str | None
    if_exists: Literal["fail", "resume"]
    checkpoint_seconds: Annotated[float, Range(0)]
    grades: Annotated[int, Range(1, 10_000)] | None
    graphs: bool = True
    opponents: Any = None
    stop_at: float | None = None
    max_seconds: Weight | None = None
    keep: Annotated[int, Range(0, 1000)] | None = None
    together: Literal["auto", True, False] = "auto"
    precision: Precision = "fp32"
    objective: str | None = None
    prune: bool = False
    retest: Annotated[int, Range(0, 100)] = 3


@dataclass(frozen=True)
class RunSpec:
    """All that decides one run. `name` is its folder, as the user knows it."""

    config: TrainConfig
    name: Path
    saved: Checkpoint | None  # if it continues from there
    typed: tuple[str, ...]  # the keys that the user gave
    is_in_sweep: bool
    rung: float | None = None  # as in `Job`

    @cached_property
    def game(self) -> Game:
        return build_game(self.config.game)

    @cached_property
    def learner_class(self) -> type[Learner]:
        return cast(type[Learner], named_class("learner", self.config.learner))

    @cached_property
    def solved_game(self) -> Game:
        """The game whose solver grades the run, and gives it such opponents as `optimal`.

        A run of twenty-one that began on the infinite deck's solver goes on with it.
        """
        lacks_deck = self.saved and not self.saved.is_graded_on_its_deck
        if lacks_deck and isinstance(find_solver(self.game), TwentyOneSolver):
            return replace(cast(TwentyOneRules, self.game), decks=0)
        return self.game

    @property
    def has_new_goal(self) -> bool:
        """Whether a resumed run has been given another `stop_at`."""
        return bool(
            self.saved and self.config.stop_at not in (None, self.saved.config.get("stop_at"))
        )

    def is_at_rung(self, games: int, budget: int) -> bool:
        """Whether so many games reach the rung, if there is one."""
        return self.rung is not None and games >= self.rung * budget

    def why_finished(self) -> str:
        """If a saved run is to be left as it is: why, and how to train on.

        A run that a callback has ended trains on with `resume=`, but not when a sweep is run again.
        One that `stop_at` or `max_seconds` has ended trains on once that key is changed.
        """
        saved, name, budget = self.saved, self.name, self.config.games
        if saved and self.is_at_rung(saved.games, budget or 0):
            return f"{name} has reached this rung"
        result = read_result(name)
        if not saved or result.get("status") != "done" or result.get("games") != saved.games:
            return ""
        if saved.games >= (budget or 0):
            return f"{name} has finished its {saved.games:,} games; raise `games` to train on"
        if (key := result.get("stopped_by")) in ("stop_at", "max_seconds"):
            if getattr(self.config, key) != saved.config[key]:
                return ""
            return f"{name} was ended by {key}={saved.config[key]:g}; change that to train on"
        if key and budget == saved.config["games"] and "resume" not in self.typed:
            return f"{name} was ended by a callback at {saved.games:,} games; resume= trains on"
        return ""


def run_spec(job: Job) -> RunSpec:
    """Check the job's values, and add what its checkpoint, `init_from` or an opponent brings."""
    name, saved = _find_folder(job)
    config = parse(TrainConfig, job.values)
    if config.prune and not job.is_in_sweep:
        raise VecgameError("prune=true compares the settings of a sweep, so it needs train.py -m")
    if names := [*map(anchored, policy_names("opponents", config.opponents))]:
        # With absolute paths, a run meets the same opponents wherever it is resumed from.
        config = replace(config, opponents=names if type(config.opponents) is list else names[0])
    model, learner = (_taken_settings(group, job) for group in ("model", "learner"))
    config = replace(config, model=model, learner=learner)
    if saved:
        require_trusted(saved, name, config.trust, asdict(config))
        config = _resumed(config, job.typed, saved)
    else:
        if not (job.has_own_config or "experiment" in job.typed):
            config = _with_what_runs_bring(config, job, names)
        if job.has_auto_learner and "learner._target_" not in job.typed and not names:
            config = _with_games_learner(config, job)
    check_settings(asdict(config))
    return RunSpec(config, name, saved, tuple(job.typed), job.is_in_sweep, job.rung)


@cache
def preset(group: str, name: str) -> dict[str, Any]:
    """The settings of one of our presets, such as `mirror_kuhn`. Do not edit them."""
    file = resources.files("vecgame.conf") / group / f"{name}.yaml"
    if not file.is_file():
        raise VecgameError(f"vecgame has no {group} called '{name}'")
    own: Any = OmegaConf.to_container(OmegaConf.create(file.read_text()))
    parent = own.pop("defaults", [None])[0]
    return (preset(group, parent) if parent else {}) | dict(own)


def policy_names(key: str, value: Any) -> list[str]:
    """The value of a key that takes no policy, one, or a list."""
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [checked(key, each, str) for each in values]


def parse(schema: type[T], values: Mapping[str, Any]) -> T:
    """Check `values`, refusing unknown keys even if they were added with `+`."""
    return schema(**checked_arguments(schema, values))


def _find_folder(job: Job) -> tuple[Path, Checkpoint | None]:
    """The run's folder, and its checkpoint if the job continues from there."""
    resume, out = (job.values.get(key) for key in ("resume", "out"))
    path = job.folder
    if resume and out and user_path(out).resolve() != path.resolve():
        raise VecgameError("resume= continues in its own folder; to branch off, use init_from=")
    if resume and run_and_generation(resume)[1]:
        raise VecgameError(f"resume= continues a whole run; to start from {path}, use init_from=")
    if resume and path.is_file():
        if path.name != CHECKPOINT:
            raise VecgameError(f"resume= takes a run folder; to start from {path}, use init_from=")
        path = path.parent
    continues = job.values.get("if_exists") == "resume" and (path / CHECKPOINT).exists()
    return path, Checkpoint.load(path) if resume or continues else None


def _taken_settings(group: str, job: Job) -> dict[str, Any]:
    """A user's class that has a preset's place gets only those of its keys that it takes."""
    settings = job.values[group]
    cls = named_class(group, settings)
    built_in = [base for base in cls.__mro__[1:] if base.__module__.startswith("vecgame.")]
    of_preset = (
        settings
        if f"{group}._target_" in job.typed
        else {key for base in built_in for key in parameters_of(base, 1) or ()}
    )
    taken = parameters_of(cls, 1)
    kept = {"_target_", *(settings if taken is None else taken), *job.typed_settings(group)}
    return {key: value for key, value in settings.items() if key in kept or key not in of_preset}


def _with_games_learner(config: TrainConfig, job: Job) -> TrainConfig:
    """Where cards are private, a greedy player gives them away, so it takes a mixed strategy."""
    game = named_class("game", config.game)
    if not (name := game.default_learner or ("mirror" if game.private_cards else "")):
        return config
    usual = preset("learner", "auto")
    changed = {key: x for key, x in config.learner.items() if key not in usual or x != usual[key]}
    return replace(
        config, learner=preset("learner", name) | changed | job.typed_settings("learner")
    )


def _with_what_runs_bring(config: TrainConfig, job: Job, opponents: list[str]) -> TrainConfig:
    brought: dict[str, Any] = {}
    if config.init_from:
        start = load_trusted(
            run_and_generation(config.init_from)[0], config.trust, asdict(config)
        ).config
        brought = {group: start[group] for group in ("game", "model") if not _is_chosen(group, job)}
    elif not _is_chosen("game", job) and (game := implied_game(opponents, config.trust)):
        brought = {"game": game}
    return replace(config, **{key: each | job.typed_settings(key) for key, each in brought.items()})


def _is_chosen(group: str, job: Job) -> bool:
    return group in job.typed or f"{group}._target_" in job.typed


def _resumed(given: TrainConfig, typed: list[str], saved: Checkpoint) -> TrainConfig:
    """The saved config, with what the user may change. The same command may be typed again."""
    newer_keys = dict.fromkeys(["opponents", "keep", "objective"])
    stored = parse(TrainConfig, asdict(given) | newer_keys | saved.config)
    stored = replace(stored, **{key: getattr(given, key) for key in _COMMANDS_OWN})
    new, old = (dotted_keys(asdict(each)) for each in (given, stored))
    # A rule that is newer than the run has its default there.
    old = dotted_keys(asdict(build_game(stored.game)), "game.") | old
    for key in set(typed) - {*FREE_KEYS, *LAUNCH_KEYS}:
        groups = ("game.", "model.", "learner.") if key == "experiment" else f"{key}."
        for name in (name for name in new if name == key or name.startswith(groups)):
            is_retuned = name != key and name in retuned_keys(saved.config)
            if not is_retuned and (name not in old or new[name] != old[name]):
                raise VecgameError(
                    f"resume cannot change {name} from {old.get(name)} to {new[name]}; start a new "
                    f"run with init_from=. It can change {', '.join(FREE_KEYS)}."
                )
    changes = {key: getattr(given, key) for key in FREE_KEYS if key in typed}
    games = changes.get("games") or stored.games
    if games != stored.games and (games or 0) < saved.games:
        raise VecgameError(f"games={games} is the whole budget, and {saved.games:,} are played")
    return replace(replace(stored, **changes), games=games)
