"""Rewrites settings as people type them into the overrides that Hydra needs."""

import re
from collections.abc import Collection, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from vecgame.aliases import ADDED_KEYS, NEW_NAMES
from vecgame.checks import VecgameError
from vecgame.runs.folder import user_path
from vecgame.training.config import preset

TRAINING_PATH_KEYS = "out", "resume", "init_from", "opponents"
_GROUPS = "game", "model", "learner", "experiment", "launcher", "sweeper", "responder"
_RENAMED_KEYS = {f"learner.{name}" for pair in NEW_NAMES.items() for name in pair}
# Before a preset had such a key, a user's own class could be given it as `+KEY=`.
_APPENDED_KEYS = {
    f"+{group}.{key}"
    for group, presets in ADDED_KEYS.items()
    for keys in presets.values()
    for key in keys
}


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
        is_open = (dot and group in open_groups) or key in _RENAMED_KEYS | _APPENDED_KEYS
        is_open |= is_auto and bool(dot) and group == "learner" and key not in default_keys
        overrides.append(f"++{setting.lstrip('+')}" if is_open else setting)
    return overrides
