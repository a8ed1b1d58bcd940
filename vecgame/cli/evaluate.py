"""The evaluation command."""

from contextlib import nullcontext
from dataclasses import asdict
from typing import NamedTuple, cast

from vecgame.checks import VecgameError
from vecgame.cli import command
from vecgame.cli.config import EvaluateConfig, parse
from vecgame.cli.faults import caught_signals
from vecgame.cli.progress import heartbeat
from vecgame.cli.tasks import blackjack, measures
from vecgame.cli.tasks.crossplay import crossplay
from vecgame.cli.tasks.evaluation import Evaluation, Task
from vecgame.cli.tasks.exploit import exploit
from vecgame.cli.tasks.histories import histories
from vecgame.cli.tasks.play import play
from vecgame.cli.tasks.sweep import sweep
from vecgame.engines.threads import threads
from vecgame.runs import folder


class _Entry(NamedTuple):
    """A task, those of the optional keys that it reads, and its game if nothing names one."""

    task: Task
    reads: tuple[str, ...]
    usual_game: str = "vecgame.TwentyOne"


_TASKS = {
    "match": _Entry(measures.match, ("policy", "opponents")),
    "exact": _Entry(measures.exact, ("policy", "opponents")),
    "exploit": _Entry(exploit, ("policy", "responder")),
    "strategy": _Entry(measures.strategy, ("policy",)),
    "hand": _Entry(blackjack.hand, ("policy", "hand", "upcard"), "vecgame.Blackjack"),
    "crossplay": _Entry(crossplay, ("policy", "opponents")),
    "histories": _Entry(histories, ("policy", "opponents")),
    "sweep": _Entry(sweep, ("path",)),
    "play": _Entry(play, ("policy", "opponents")),
}
_OPTIONAL = "policy", "opponents", "hand", "upcard", "path", "responder"


def main() -> None:
    """Evaluate as the command line says."""
    command.run("evaluate", evaluate)


def evaluate(job: command.Job) -> float | None:
    """Run one task, and return its grade or its mean reward, if it has one."""
    path = folder.user_path(job.values.get("out") or job.folder)
    with caught_signals() as signals, folder.claim(path):
        folder.require_unused(path)
        with folder.failures_recorded(path) as result:
            signals.before_abort = lambda: folder.write_result(path, "interrupted", result)
            config = parse(EvaluateConfig, job.values)
            task, reads, usual_game = _TASKS[config.task]
            for key in _OPTIONAL:
                if key not in reads and getattr(config, key) is not None:
                    raise VecgameError(f"task={config.task} has no use for {key}=")
            evaluation = Evaluation(config, path, usual_game)
            result["task"] = config.task
            alive = nullcontext() if task is play else heartbeat(f"task={config.task}")
            with threads(config.threads), alive:
                if task is not sweep:
                    engine = evaluation.engine
                    result |= {"game": engine.game.id, "rules": asdict(engine.game)}
                    result |= {"device": engine.device.type, "backend": engine.backend}
                fields, summary = task(evaluation)
            folder.write_result(path, "done", {**result, "seed": config.seed, **fields})
    print(f"{summary}\nwritten to {path}")
    return cast(float | None, fields.get("objective"))
