"""The files of finished runs, written by hand."""

import json
from dataclasses import asdict

import torch
import yaml

from vecgame.grading.solver import NASH_CONV
from vecgame.runs.checkpoint import Checkpoint


def write_run(folder, grades, metric=NASH_CONV, seed=0, learner=None, **keys):
    """A finished run with these grades by games, of classes that cannot be imported."""
    folder.mkdir(parents=True)
    games = max(grades)
    config = {"seed": seed, "games": games, **keys, "game": {"_target_": "absent.Game"}}
    config |= {"model": {"_target_": "absent.Model"}}
    config |= {"learner": {"_target_": "absent.Learner", "lr": 0.125, **(learner or {})}}
    config |= {"init_from": None, "if_exists": "fail"}
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    saved = Checkpoint(config, "game-v1", games, 1, 1.0, {"weights": torch.zeros(2)})
    (folder / "checkpoint.safetensors").write_bytes(saved.as_bytes())
    rows = [{"step": n, "seconds": n / 100, metric.name: grade} for n, grade in grades.items()]
    (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    result = {"status": "done", "games": games, "seconds": 4.0, "metric": asdict(metric)}
    exact = {metric.name: grades[games]} if metric.lower_is_better else {}
    (folder / "result.json").write_text(json.dumps(result | exact | {"vecgame": 1}))
