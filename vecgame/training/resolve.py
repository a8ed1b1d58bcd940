"""Settles a job's folder and config. An earlier run may decide a part of both."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vecgame.aliases import spelled_for, with_new_names, without_added_keys
from vecgame.checks import VecgameError
from vecgame.runs.building import build_game, dotted_keys
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import CHECKPOINT, read_result, run_and_generation, user_path
from vecgame.runs.names import anchored, implied_game
from vecgame.runs.targets import named_class
from vecgame.runs.trust import load_trusted
from vecgame.training.config import Job, TrainConfig, parse, policy_names, preset

# What may change when a run resumes, and the keys that only say where and how to start it.
FREE_KEYS = (
    *("device", "backend", "graphs", "tables", "threads", "checkpoint_seconds", "grades"),
    *("games", "stop_at", "max_seconds"),
)
LAUNCH_KEYS = "out", "resume", "if_exists", "launcher", "sweeper", "trust", "together"


def find_folder(job: Job) -> tuple[Path, Checkpoint | None]:
    """The run's folder, and its checkpoint if the job continues from there."""
    resume, out = (job.values.get(key) for key in ("resume", "out"))
    path = user_path(resume or out or job.default_folder)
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


def why_finished(job: Job, folder: Path, saved: Checkpoint | None, budget: int) -> str:
    """If a saved run is to be left as it is: why, and how to train on.

    A run that a callback has ended trains on with `resume=`, but not when a sweep is run again. One
    that `stop_at` or `max_seconds` has ended trains on once that key is changed.
    """
    result = read_result(folder)
    if not saved or result.get("status") != "done" or result.get("games") != saved.games:
        return ""
    if saved.games >= budget:
        return f"{folder} has finished its {saved.games:,} games; raise `games` to train on"
    if (key := result.get("stopped_by")) in ("stop_at", "max_seconds"):
        if key in job.typed and job.values[key] != saved.config[key]:
            return ""
        return f"{folder} was ended by {key}={saved.config[key]:g}; change that to train on"
    if key and budget == saved.config["games"] and not job.values["resume"]:
        return f"{folder} was ended by a callback at {saved.games:,} games; resume= trains on"
    return ""


def resolve_config(job: Job, path: Path, saved: Checkpoint | None) -> TrainConfig:
    """The checked config, with what a resumed run, `init_from` or an opponent's run brings."""
    config = _without_added_keys(parse(TrainConfig, job.values), job.typed)
    config = _with_current_keys(config, job.typed)
    if names := [*map(anchored, policy_names("opponents", config.opponents))]:
        # With absolute paths, a run meets the same opponents wherever it is resumed from.
        config = replace(config, opponents=names if type(config.opponents) is list else names[0])
    if saved:
        load_trusted(path, config.trust, asdict(config))
        return _resumed(config, job.typed, saved)
    if not (job.has_own_config or "experiment" in job.typed):
        config = _with_what_runs_bring(config, job, names)
    is_left_to_game = job.has_auto_learner and "learner._target_" not in job.typed
    return _with_games_learner(config, job) if is_left_to_game and not names else config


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


def _without_added_keys(config: TrainConfig, typed: list[str]) -> TrainConfig:
    model, learner = (
        without_added_keys(group, named_class(group, settings), settings, typed)
        for group, settings in (("model", config.model), ("learner", config.learner))
    )
    return replace(config, model=model, learner=learner)


def _with_current_keys(config: TrainConfig, typed: list[str]) -> TrainConfig:
    learner = named_class("learner", config.learner)
    return replace(config, learner=spelled_for(learner, config.learner, typed))


def _resumed(given: TrainConfig, typed: list[str], saved: Checkpoint) -> TrainConfig:
    """The saved config, with what the user may change. The same command may be typed again."""
    stored = parse(TrainConfig, {**asdict(given), "opponents": None, "keep": None, **saved.config})
    stored = _with_current_keys(replace(stored, trust=given.trust, together=given.together), [])
    new, old = (with_new_names(dotted_keys(asdict(each)), "learner.") for each in (given, stored))
    # A rule that is newer than the run has its default there.
    old = dotted_keys(asdict(build_game(stored.game)), "game.") | old
    for key in with_new_names(dict.fromkeys(typed), "learner.").keys() - {*FREE_KEYS, *LAUNCH_KEYS}:
        groups = ("game.", "model.", "learner.") if key == "experiment" else f"{key}."
        for name in (name for name in new if name == key or name.startswith(groups)):
            if name not in old or new[name] != old[name]:
                raise VecgameError(
                    f"resume cannot change {name} from {old.get(name)} to {new[name]}; start a new "
                    f"run with init_from=. It can change {', '.join(FREE_KEYS)}."
                )
    changes = {key: getattr(given, key) for key in FREE_KEYS if key in typed}
    games = changes.get("games") or stored.games
    if games != stored.games and (games or 0) < saved.games:
        raise VecgameError(f"games={games} is the whole budget, and {saved.games:,} are played")
    return replace(replace(stored, **changes), games=games)
