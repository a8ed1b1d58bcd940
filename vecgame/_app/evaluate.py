"""The evaluation command."""

from dataclasses import asdict

from vecgame._app import command, folder, tasks
from vecgame._app.config import EvaluateConfig, parse
from vecgame._app.crossplay import crossplay
from vecgame._app.evaluation import Evaluation, Task
from vecgame._app.faults import caught_signals
from vecgame._app.histories import histories
from vecgame._app.play import play
from vecgame._app.sweep import sweep
from vecgame._checks import VecgameError
from vecgame.engines.threads import threads

# Each task, and those of the optional keys that it reads.
_TASKS: dict[str, tuple[Task, tuple[str, ...]]] = {
    "match": (tasks.match, ("policy", "opponents")),
    "exact": (tasks.exact, ("policy",)),
    "strategy": (tasks.strategy, ("policy",)),
    "hand": (tasks.hand, ("policy", "hand", "upcard")),
    "crossplay": (crossplay, ("policy", "opponents")),
    "histories": (histories, ("policy", "opponents")),
    "sweep": (sweep, ("path",)),
    "play": (play, ("policy", "opponents")),
}
_OPTIONAL = "policy", "opponents", "hand", "upcard", "path"


def main() -> None:
    """Evaluate as the command line says."""
    command.run("evaluate", evaluate)


def evaluate(job: command.Job) -> None:
    """Run one task."""
    path = folder.user_path(job.values.get("out") or job.folder)
    with caught_signals(), folder.claim(path):
        folder.require_unused(path)
        with folder.failures_recorded(path) as result:
            config = parse(EvaluateConfig, job.values)
            task, reads = _TASKS[config.task]
            for key in _OPTIONAL:
                if key not in reads and getattr(config, key) is not None:
                    raise VecgameError(f"task={config.task} has no use for {key}=")
            evaluation = Evaluation(config, path)
            result["task"] = config.task
            with threads(config.threads):
                if task is not sweep:
                    engine = evaluation.engine
                    result |= {"game": engine.game.id, "rules": asdict(engine.game)}
                    result |= {"device": engine.device.type, "backend": engine.backend}
                fields, summary = task(evaluation)
            folder.write_result(path, "done", {**result, "seed": config.seed, **fields})
    print(f"{summary}\nwritten to {path}")
