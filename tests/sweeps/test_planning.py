"""Before a sweep trains: composing its jobs, resolving them, and its manifest."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from hydra import initialize_config_module
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from places import FIXTURES

import vecgame
from vecgame.cli import train
from vecgame.runs.folder import read_result
from vecgame.sweeps import planning
from vecgame.sweeps.composer import Composer
from vecgame.sweeps.planning import PlannedJob

GET_MODE = Hydra.get_mode  # which `cli` skips
TINY = "game=kuhn", "learner=selfplay", "learner.batch=64", "games=64", "grades=1"


@pytest.fixture(scope="module")
def composing():
    """Hydra's loader, a sweep's config, and its composer."""
    with initialize_config_module("vecgame.conf", version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        sweep = loader.load_configuration("train", ["learner=ppo,dqn"], RunMode.MULTIRUN)
    return loader, sweep, Composer(loader, sweep, "train")


def manifest(folder):
    return json.loads(Path(folder, "jobs.json").read_text())["jobs"]


@pytest.mark.parametrize(
    "line",
    [
        "seed=3 learner=ppo learner.lr=${learner.clip} model.hidden=[4,4]",
        "learner=ppo +model.width=7 ++game.players=3 ~learner.clip learner={epochs:2}",
        "experiment=kuhn games=5 +extra=1",
        "learner=ppo learner.tau=1",
        "learner=ppo +seed=1",
        "learner=ppo ~learner.absent",
    ],
)
def test_a_job_is_composed_or_refused_as_by_hydra(composing, line):
    def composed(by):
        try:
            return OmegaConf.to_container(by.load_sweep_config(sweep, line.split()))
        except HydraException as error:
            return str(error)

    loader, sweep, composer = composing
    assert composed(composer) == composed(loader)


def test_each_choice_of_groups_is_composed_once_and_each_job_resolved_once(cli, monkeypatch):
    composed, load = [], ConfigLoaderImpl.load_sweep_config
    resolved, resolve = [], planning.run_spec
    monkeypatch.setattr(
        ConfigLoaderImpl, "load_sweep_config", lambda *a: composed.append(a[2]) or load(*a)
    )
    monkeypatch.setattr(planning, "run_spec", lambda job: resolved.append(job) or resolve(job))
    cli.train("-m", *TINY, "learner=selfplay,ppo", "seed=0,1,2", "out=sweep")
    assert [lines[-1] for lines in composed] == ["learner=selfplay", "learner=ppo"]
    assert [job.default_folder.name for job in resolved] == [*"012345"]


def test_a_job_is_resolved_afresh_by_a_worker_and_after_another_command(cli, composing):
    job = composing[2].job([*TINY, "out=run", "if_exists=resume"])
    planned = PlannedJob(job)
    assert planned.current_spec() is planned.spec
    assert pickle.loads(pickle.dumps(planned)).spec is None
    cli.train(*TINY, "out=run")
    assert planned.current_spec().saved.games == 64


def test_a_config_can_ask_for_a_sweep_and_name_its_folders(cli, monkeypatch):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/seeds.yaml").write_text(
        "# @package _global_\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '3,4'}}, sweep: {subdir: 's${seed}'}}\n"
    )
    monkeypatch.setattr("hydra._internal.hydra.Hydra.get_mode", GET_MODE)
    monkeypatch.setattr(
        "sys.argv", line := ["train.py", *TINY, "-cd", "own", "experiment=seeds", "out=a b"]
    )
    typed = line.copy()
    train.main()
    assert line == typed
    assert {name: job["seed"] for name, job in manifest("a b").items()} == {"s3": 3, "s4": 4}
    assert read_result(Path("a b/s4"))["together"] == 2


def test_the_manifest_knows_a_job_whose_folder_is_gone_and_may_itself_be_lost(cli):
    line = "-m", *TINY, "out=sweep", "if_exists=resume"
    cli.train(*line, "seed=0,1")
    shutil.rmtree("sweep/1")
    assert [run["status"] for run in vecgame.Sweep("sweep").runs] == ["done", "unfinished"]
    Path("sweep/jobs.json").write_text('{"jobs": [')
    cli.train(*line, "seed=2,0")
    assert {name: job["seed"] for name, job in manifest("sweep").items()} == {"0": 0, "1": 2}


def test_an_older_sweep_opens_unchanged_and_gets_a_manifest_when_it_trains_on(cli):
    shutil.copytree(FIXTURES / "format3-sweep", "old")
    files = sorted(Path("old").rglob("*"))
    (row,) = vecgame.Sweep("old").ranking
    assert row["jobs"] == ["0", "1"] and sorted(Path("old").rglob("*")) == files
    same = "game.players=2", "game.decks=0", "model.hidden=[2]", "learner.batch=500", "grades=1"
    cli.train("-m", *same, "games=3000", "seed=2,1,0", "out=old", "if_exists=resume")
    assert "a stack of 2 and 1 alone" in cli.printed
    found = [(job["seed"], job["earlier_budgets"]) for job in manifest("old").values()]
    assert found == [(0, [2000]), (1, [2000]), (2, [])]
    assert [read_result(Path("old", name))["games"] for name in "012"] == [3000] * 3
