"""The evaluation command."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from vecgame.checks import VecgameError
from vecgame.cli import command
from vecgame.cli.config import EvaluateConfig
from vecgame.cli.tasks import TASKS, blackjack, hand
from vecgame.cli.tasks.evaluation import BLACKJACK, SHOE_KEYS, TWENTY_ONE, Evaluation, Task
from vecgame.engines.threads import threads
from vecgame.grading.solver import Metric
from vecgame.progress import heartbeat
from vecgame.runs import folder
from vecgame.signals import caught_signals
from vecgame.training.spec import Job, parse

_OPTIONAL_KEYS = dict.fromkeys(key for task in TASKS.values() for key in task.reads)
_PATH_KEYS = {"out", "policy", "opponents", *(key for task in TASKS.values() for key in task.paths)}


def main() -> None:
    """Evaluate as the command line says."""
    command.run(command.Command("evaluate", _evaluate, _metric_of, _PATH_KEYS))


def _metric_of(job: Job) -> Metric | None:
    """What the job will return."""
    config = parse(EvaluateConfig, job.values)
    task = TASKS.get(config.task)
    if not (task and task.metric):
        return None
    return task.metric(_prepared(task, config, job.default_folder, job.typed))


def _evaluate(job: Job) -> float | None:
    """Run one task, and return its grade or its mean reward, if it has one."""
    path = folder.user_path(job.values.get("out") or job.default_folder)
    task, result = TASKS.get(str(job.values.get("task"))), dict[str, Any]()
    with caught_signals() as signals, folder.claim(path):
        folder.require_unused(path, writes := task.writes if task else ())
        with folder.failures_recorded(path, result.copy), folder.removed_on_failure(path, writes):
            signals.before_abort = lambda: folder.write_result(path, "interrupted", result)
            if job.is_in_sweep:  # for task=sweep
                folder.write_config(path, job.values)
            config = parse(EvaluateConfig, job.values)
            if not task:
                raise VecgameError(f"task must be one of {', '.join(TASKS)}, not {config.task!r}")
            evaluation = _prepared(task, config, path, job.typed)
            result["task"] = config.task
            alive = nullcontext() if task.is_interactive else heartbeat(f"task={config.task}")
            with threads(config.threads), alive:
                if task.usual_game:
                    engine = evaluation.engine
                    result |= {"game": engine.game.id, "rules": asdict(engine.game)}
                    result |= {"device": engine.device.type, "backend": engine.backend}
                fields, summary = task.run(evaluation)
            if task.metric:
                fields["metric"] = asdict(task.metric(evaluation))
            result |= {"seed": config.seed, **fields}
            folder.write_result(path, "done", result)
            evaluation.write_figures()
    print(f"{summary}\nwritten to {path}")
    return cast(float | None, fields.get("objective"))


def _prepared(task: Task, config: EvaluateConfig, path: Path, typed: list[str]) -> Evaluation:
    """The job with its game settled, once no key is given that its task would ignore."""
    counter_keys = [key for key in typed if key.partition(".")[0] == "counter"]  # it is never null
    given = [key for key in _OPTIONAL_KEYS if key != "counter" and getattr(config, key) is not None]
    for key in given + counter_keys:
        if key.partition(".")[0] not in task.reads:
            raise VecgameError(f"task={config.task} has no use for {key}=")
    has_shoe = any(key in SHOE_KEYS for key in given)
    usual_game = BLACKJACK if has_shoe or counter_keys else task.usual_game
    evaluation = Evaluation(config, path, usual_game if config.hands is None else TWENTY_ONE, typed)
    if config.hands is not None:
        hand.seat_the_hands(evaluation)
    if has_shoe:
        blackjack.deplete(evaluation)
    if counter_keys and task.with_counter:
        task.with_counter(evaluation)
    return evaluation
