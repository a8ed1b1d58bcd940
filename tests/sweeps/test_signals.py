"""Ctrl-C, SIGTERM and `kill -9` in a sweep."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from places import ROOT

from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import read_result

SMALL = "game=kuhn", "learner=selfplay", "learner.batch=64", "backend=torch"
ENDLESS = *SMALL, "games=1e12", "checkpoint_seconds=1e6"
JOBLIB = "-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "out=sweep"

# Each job says when it has trained. The one with seed 1 is slow to save.
MINE = """
import pathlib, time
from vecgame.models import SelfPlay
class Telling(SelfPlay):
    def update(self):
        if self.updates == 2:
            pathlib.Path("trained" + str(self.setup.seed)).touch()
        return super().update()
    def state_dict(self):
        time.sleep({seconds} * (self.updates > 1 and self.setup.seed == 1))
        return super().state_dict()
"""


@contextmanager
def running(command, *arguments, until):
    """The command in a process group of its own, as in a terminal, once `until()` holds."""
    pytest.importorskip("joblib")
    line = [sys.executable, ROOT / f"{command}.py", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(line, text=True, start_new_session=True, **pipes) as process:
        try:
            while not until():
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.02)
            yield process
        finally:
            if not process.stdout.closed:  # the test has failed before all had ended
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def ending(process):
    """The exit status and the output. The pipe closes only when no worker is left."""
    said = process.communicate(timeout=120)[0]
    assert "Traceback" not in said, said
    return process.returncode, said


def jobs():
    return sorted(Path("sweep").glob("[0-9]*"))


def both_have_trained():
    return len([*Path().glob("trained*")]) == 2


def assert_saved(count):
    assert [read_result(job).get("status") for job in jobs()] == ["interrupted"] * count
    assert all(Checkpoint.load(job).games == read_result(job)["games"] > 0 for job in jobs())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "status", "keys"),
    [
        # One worker is idle, and must not take the others down.
        (os.killpg, signal.SIGINT, 130, ["seed=0,1", "hydra.launcher.n_jobs=3"]),
        (os.kill, signal.SIGKILL, -signal.SIGKILL, ["seed=range(6)"]),
    ],
)
def test_joblibs_jobs_all_save_and_no_more_start(cli, send, number, status, keys):
    Path("mine.py").write_text(MINE.format(seconds=1))
    line = *JOBLIB, *ENDLESS, "learner._target_=mine.Telling", *keys
    with running("train", *line, until=both_have_trained) as process:
        send(process.pid, number)
        assert ending(process)[0] == status
    assert_saved(2)


@pytest.mark.slow
def test_a_second_ctrl_c_does_not_wait_for_a_slow_save(cli):
    Path("mine.py").write_text(MINE.format(seconds=1000))
    line = *JOBLIB, *ENDLESS, "learner._target_=mine.Telling", "seed=0,1"
    with running("train", *line, until=both_have_trained) as process:
        os.killpg(process.pid, signal.SIGINT)
        while not read_result(Path("sweep/0")):
            time.sleep(0.02)
        time.sleep(2)  # sooner, it could pass for an echo of the first
        os.killpg(process.pid, signal.SIGINT)
        assert ending(process)[0] == 130
    assert [Checkpoint.load(job).games > 0 for job in jobs()] == [True, False]


@pytest.mark.slow
def test_joblibs_stacks_all_save_at_sigterm_to_the_parent(cli):
    def have_trained():
        return sum(bool(read_metrics(job)) for job in jobs()) == 4

    keys = "games=2e7", "grades=1e4", "together=true", "seed=0,1", "model.hidden=[4],[5],[6]"
    with running("train", *JOBLIB, *ENDLESS, *keys, until=have_trained) as process:
        process.terminate()
        status, said = ending(process)
    assert status == 143 and "continue the sweep with" in said and said.count("saved 2 runs") == 2
    assert_saved(4)


@pytest.mark.slow
def test_ctrl_c_to_the_parent_of_evaluations_leaves_no_worker(cli):
    def have_begun():
        return len([*Path("sweep").glob("*/config.yaml")]) == 2

    keys = "game=kuhn", "policy=random", "backend=torch", "games=1e11", "seed=range(6)"
    with running("evaluate", *JOBLIB, *keys, until=have_begun) as process:
        process.send_signal(signal.SIGINT)
        assert ending(process)[0] == 130
    assert [read_result(job).get("status") for job in jobs()] == ["interrupted"] * 2


def test_ctrl_c_while_a_run_writes_its_result_still_ends_the_sweep(cli, monkeypatch):
    replace = Path.replace

    def interrupting(partial, path):
        replace(partial, path)
        if read_result(Path(path).parent).get("status") == "done":
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Path, "replace", interrupting)
    with pytest.raises(SystemExit) as stop:
        cli.train("-m", *SMALL, "games=64", "seed=0,1", "together=false", "out=sweep")
    assert stop.value.code == 130
    assert [read_result(job)["status"] for job in jobs()] == ["done"]
