"""Jobs side by side, on a cluster's launcher, and one job on several ranks."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest
import torch

import vecgame
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import read_result

SMALL = "game.players=2", "games=4e4", "grades=1"


def finished(process):
    said = process.communicate()[0]
    assert "Traceback" not in said, said
    return process.returncode


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.mark.slow
def test_joblibs_workers_share_the_cores_take_a_stack_each_and_survive_a_failed_job(
    cli, monkeypatch
):
    joblib = pytest.importorskip("joblib")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    jobs = "launcher=joblib", "hydra.launcher.n_jobs=2", "seed=0,-1,1,2,3", "together=true"
    assert finished(cli.start("-m", *SMALL, *jobs, "out=sweep")) == 1
    results = [read_result(Path("sweep", str(job))) for job in range(5)]
    assert results.pop(1)["status"] == "failed"
    assert [(result["status"], result["together"]) for result in results] == [("done", 2)] * 4
    assert results[0]["threads"] <= max(joblib.cpu_count() // 2, 1)


@pytest.mark.slow
def test_the_slurm_config_asks_for_a_gpu_and_resumes_when_requeued(cli):
    """Stand-ins for Slurm's commands run the script that Submitit writes, then run it again."""
    pytest.importorskip("submitit")
    scripts = {
        "sbatch": "export SLURM_JOB_ID=7; echo Submitted batch job 7\n"
        '(bash "$1"; bash "$1"; touch over) &>/dev/null &',
        "srun": "while [[ $1 == --* ]]; do [[ $1 == --unbuffered ]] || shift; shift; done\n"
        '"$@" >>srun.log 2>&1',
        "sacct": "echo 'JobID|State|NodeList'; echo '7|RUNNING|here'",
        "scontrol": "",
    }
    Path("bin").mkdir()
    for name, script in scripts.items():
        Path("bin", name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        Path("bin", name).chmod(0o755)
    env = os.environ | {"PATH": f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"}
    jobs = "launcher=slurm", "seed=0,1"
    assert finished(cli.start("-m", *SMALL, *jobs, "out=sweep", env=env)) == 0
    while not Path("over").exists():
        time.sleep(0.1)
    assert "#SBATCH --gpus-per-node=1" in next(Path("sweep").rglob("*submission.sh")).read_text()
    assert [read_result(Path("sweep/1"))[key] for key in ("status", "together")] == ["done", 2]
    assert "has finished its 43,008 games" in Path("srun.log").read_text()


def test_slurm_without_a_multirun_never_trains_here(cli):
    pytest.importorskip("submitit")
    assert "only with -m" in cli.refusal("train", "launcher=slurm", "out=run")
    assert not Path("run").exists()


@pytest.mark.slow
def test_joblibs_workers_train_a_pruned_search_from_rung_to_rung(cli):
    pytest.importorskip("optuna", "5")
    keys = "launcher=joblib", "hydra.launcher.n_jobs=2", "game=kuhn", "games=4096", "grades=1"
    search = "sweeper=optuna", "hydra.sweeper.n_trials=2", "learner.lr=interval(1e-3,1e-2)"
    line = "-m", *keys, *search, "learner.batch=512", "prune=true", "retest=0", "out=study"
    assert finished(cli.start(*line)) == 0
    for job in "01":
        rows = vecgame.Run(f"study/{job}").metrics
        assert [row["step"] for row in rows if "nash_conv" in row] == [512, 1024, 2048, 4096]


@pytest.mark.slow
def test_a_rank_that_fails_ends_the_others(cli):
    """They are started by hand, because torchrun would kill the survivor."""
    Path("mine.py").write_text(
        "from vecgame.models import SelfPlay\n"
        "class Failing(SelfPlay):\n"
        "    def update(self):\n"
        "        if self.setup.rank == 1 and self.updates == 3:\n"
        "            raise OSError(5, 'a broken disk')\n"
        "        return super().update()\n"
    )
    place = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    line = "game.players=2", "games=1e9", "learner._target_=mine.Failing", "out=run"
    ranks = [
        cli.start(*line, env=os.environ | place | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    survivor, failed = (rank.communicate(timeout=300)[0] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [1, 1] and "Traceback" not in survivor + failed
    assert "a broken disk" in failed and "another rank has stopped" in survivor
    assert read_result(Path("run"))["status"] == "failed"


@pytest.mark.slow
def test_two_ranks_resume_a_run_and_learn_what_one_process_does(cli):
    cli.train("game.players=2", "grades=1", "learner.lr=1e-4", "games=4096", "out=one")
    shutil.copytree("one", "two")
    place = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", *place
    assert finished(cli.start("resume=two", "games=20480", python=torchrun)) == 0
    cli.train("resume=one", "games=20480")
    one, two = Checkpoint.load(Path("one")), Checkpoint.load(Path("two"))
    assert two.games == one.games and read_result(Path("two"))["ranks"] == 2
    # Adam's moments are averages of the gradients, so they show that the games were the same.
    torch.testing.assert_close(two.state, one.state, rtol=1e-3, atol=1e-6)
    assert sorted(path.name for path in Path().iterdir()) == ["one", "two"]
