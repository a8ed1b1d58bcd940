"""All that training needs of Hydra: from settings as people type them to a `Job`."""

import inspect
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vecgame.checks import VecgameError, as_vecgame_errors, parameters_of
from vecgame.core import Game
from vecgame.runs.folder import user_path
from vecgame.runs.targets import BASES, named_class, target_name
from vecgame.training.spec import Job, RunSpec, preset, run_spec

TRAINING_PATH_KEYS = "out", "resume", "init_from", "opponents"
_GROUPS = "game", "model", "learner", "experiment", "launcher", "sweeper", "responder"


def compose(settings: Sequence[Any], **groups: Any) -> RunSpec:
    """The run for these settings, with the caller's own `game`, `model` and `learner`, if any."""
    for setting in settings:
        if not isinstance(setting, str) or setting.startswith("-"):
            raise VecgameError(
                f"each setting is one string such as 'game=kuhn', not {setting!r}. For a sweep, "
                "write a loop; for --config-dir, give 'hydra.searchpath=[file://FOLDER]'"
            )
    own = {group: given for group, given in groups.items() if given is not None}
    with hydra_errors_reported(), _hydra_of_our_own():
        overrides = as_overrides(settings, TRAINING_PATH_KEYS, own)
        config = hydra.compose("train", overrides, return_hydra_config=True)
        job = job_from_hydra(config, config.hydra, Path(config.hydra.run.dir))
    if "launcher" in job.typed or "sweeper" in job.typed:
        raise VecgameError("launcher= and sweeper= are for the command's sweeps: train.py -m")
    for group, given in own.items():
        values = _own_config(group, given, job) | job.typed_settings(group)
        chosen = group if group == "game" else f"{group}._target_"
        job = replace(job, values=job.values | {group: values}, typed=[*job.typed, chosen])
    return run_spec(job)


def is_sweep(hydra: Any) -> bool:
    """Whether the job is one of a multirun. `hydra` is Hydra's own part of its config."""
    return bool(hydra.mode == RunMode.MULTIRUN)


def job_from_hydra(config: DictConfig, hydra: Any, folder: Path, own_config: bool = False) -> Job:
    """The job for a composed `config`. `hydra` is Hydra's own part of it."""
    typed = [override.lstrip("+~").partition("=")[0] for override in hydra.overrides.task]
    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    has_auto_learner = hydra.runtime.choices.get("learner") == "auto"
    return Job(values, typed, folder, own_config, is_sweep(hydra), has_auto_learner)


@contextmanager
def hydra_errors_reported() -> Iterator[None]:
    """Raise what Hydra refuses as a `VecgameError`, without its advice to add a mistyped key."""
    try:
        with as_vecgame_errors():
            yield
    except (HydraException, OmegaConfBaseException) as error:
        message = str(error).partition("Config search path")[0].strip()
        if unknown := re.match(r"Could not override '([^']*)'\.\s+To append", message):
            message = f"unknown key '{unknown[1]}'; the command's --help lists the keys"
        raise VecgameError(message) from None


@contextmanager
def _hydra_of_our_own() -> Iterator[None]:
    """Hydra keeps its state in singletons, and the caller may be a Hydra job that needs its own."""
    singletons, kinds = Singleton._instances, (GlobalHydra, JobRuntime, VersionBase)
    callers: dict[type, Singleton] = {
        kind: singletons.pop(kind) for kind in kinds if kind in singletons
    }
    try:
        hydra.initialize_config_module("vecgame.conf", version_base="1.3")
        yield
    finally:
        for kind in kinds:
            singletons.pop(kind, None)
        singletons.update(callers)


def _own_config(group: str, given: Any, job: Job) -> dict[str, Any]:
    """The config of a game, of a class of network or learner, or of a mapping with a `_target_`."""
    if isinstance(given, Mapping):
        return dict(given)
    base = BASES[group]
    if group == "game" and not isinstance(given, Game):
        raise VecgameError(f"game= takes a Game such as vecgame.Kuhn(), not {given!r}")
    if group != "game" and not (isinstance(given, type) and issubclass(given, base)):
        raise VecgameError(
            f"{group}= takes a subclass of {base.__name__}, not {given!r}. Pass the class itself, "
            f"and its settings as '{group}.KEY=VALUE'. A preset is chosen by '{group}=NAME'"
        )
    chosen = named_class(group, job.values[group])
    extends_chosen = group != "game" and issubclass(given, chosen)
    if f"{group}._target_" in job.typed or (group in job.typed and not extends_chosen):
        raise VecgameError(f"the {group} is chosen twice: by a setting, and by the keyword")
    if group == "game":
        return _game_config(given)
    inherited = _inherited_settings(given, chosen, job.values[group]) if extends_chosen else {}
    return {"_target_": target_name(given), **inherited}


def _game_config(game: Game) -> dict[str, Any]:
    """A run stores its game as a class and rules, so those have to build the same game again."""
    with suppress(TypeError):  # a rule that JSON cannot hold
        if set(inspect.signature(type(game)).parameters) == {rule.name for rule in fields(game)}:
            return {"_target_": target_name(type(game)), **json.loads(json.dumps(asdict(game)))}
    raise VecgameError(
        f"a run cannot store this {type(game).__name__}: a game is built from its dataclass fields "
        "alone, and they hold numbers, text or lists of those"
    )


def _inherited_settings(cls: type, parent: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of its parent's preset, except those whose defaults a subclass has changed."""
    own, parents = (parameters_of(each, 1) or {} for each in (cls, parent))
    defaults = {key: each.default for key, each in parents.items()}
    changed = {k for k, each in own.items() if each.default not in (each.empty, defaults.get(k))}
    return {key: value for key, value in settings.items() if key not in {"_target_", *changed}}


def quoted(path: object) -> str:
    """A path as one value in Hydra's grammar, where backslashes escape only before a quote."""
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), str(path)) + "'"


def single_path(key: str, text: str) -> str | None:
    """The one path that `text` is, such as `my runs/café (1)`; None for a list, sweep or null."""
    if not text.strip("'\""):
        raise VecgameError(f"{key}= is empty")
    if text == "null" or text[0] == "[" or "${" in text:
        return None
    try:
        override = OverridesParser.create().parse_override(f"{key}={text}")
    except HydraException:
        return text
    if override.is_sweep_override():
        return text if user_path(text).exists() else None
    return str(override.value()) if text[0] in "'\"" else text


def given_values(settings: Sequence[str]) -> dict[str, str]:
    """The text that each key is given."""
    pairs = (setting.partition("=") for setting in settings)
    return {key.lstrip("+"): text for key, equals, text in pairs if equals and key[:1] != "-"}


def as_overrides(
    settings: Sequence[str], path_keys: Collection[str], own_groups: Collection[str] = ()
) -> list[str]:
    """Quote the values of `path_keys`, and let keys pass that Hydra cannot know.

    Those belong to a class that is swept, or comes from a run folder, or from the caller as one of
    `own_groups`. They are checked later, against its constructor.
    """
    open_groups = {"game", "responder", *own_groups}
    if "resume" in given_values(settings):
        open_groups |= {"model", "learner"}
    if "init_from" in given_values(settings):
        open_groups.add("model")
    for group in ("model", "learner"):  # Hydra would look for the key in the default one, too
        if "," in given_values(settings).get(group, ""):
            open_groups.add(group)
    # If the game is to choose the learner, that may have other keys than Hydra's default has.
    is_auto = given_values(settings).get("learner", "auto") == "auto"
    default_keys = {f"learner.{key}" for key in preset("learner", "auto")} if is_auto else set()
    overrides = []
    for setting in settings:
        key, equals, text = setting.partition("=")
        name, (group, dot, _) = key.lstrip("+"), key.partition(".")
        if name in _GROUPS and text == "null":
            continue  # leaves the group at its default
        if name in _GROUPS and re.fullmatch(r"[\d.+-]+|true|false", text):
            setting = f"{key}={quoted(text)}"  # Hydra can look only for a name that is text
        if equals and name in path_keys and (path := single_path(name, text)):
            setting = f"{key}={quoted(path)}"
        is_open = bool(dot) and group in open_groups
        is_open |= is_auto and bool(dot) and group == "learner" and key not in default_keys
        is_open |= key.startswith(("hydra.sweeper.sampler.", "hydra.sweeper.pruner."))
        overrides.append(f"++{setting.lstrip('+')}" if is_open else setting)
    return overrides
