"""Locks on a file system without `flock`."""

import errno
import os
import socket
import sys
from pathlib import Path

import pytest

import vecgame
from vecgame.sweeps import launcher

KUHN = "game=kuhn", "learner.batch=500", "grades=1"
LEFT_BY_ANOTHER_NODE = f"1\nnot-{socket.gethostname()}\n"  # as filelock's soft lock writes it

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs abstract sockets")


@pytest.fixture(autouse=True, params=["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def _no_flock(request, monkeypatch):
    def flock(*_):
        number = getattr(errno, request.param)
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)


def test_a_job_that_was_killed_on_another_node_resumes(cli):
    cli.train(*KUHN, "games=500", "out=run")
    Path("run/.vecgame.lock").write_text(LEFT_BY_ANOTHER_NODE)
    assert cli.train("resume=run", "games=1000")["games"] == 1000


@on_linux
def test_a_folder_still_has_one_writer_on_a_machine(cli):
    with vecgame.Trainer(*KUHN, "games=500", "out=run"):
        assert "in use" in cli.refusal("train", "resume=run")
    assert cli.train("resume=run")["status"] == "done"


@on_linux
def test_the_workers_of_a_sweep_still_take_different_gpus(tmp_path):
    assert [launcher._place_in_sweep(tmp_path, process)[0] for process in range(3)] == [0, 1, 2]
