"""Code that came with a run is imported only on the user's word."""

import py_compile
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from places import FIXTURES

import vecgame
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import CHECKPOINT

CODE = "from pathlib import Path\nfrom vecgame import Blackjack\nPath('imported').touch()\n"


def edit_config(run, **changes):
    """Rewrite a run's checkpoint. A group such as `game` keeps the keys that are not changed."""
    saved = Checkpoint.load(Path(run))
    groups = {k: saved.config[k] | v for k, v in changes.items() if isinstance(v, dict)}
    edited = replace(saved, config=saved.config | changes | groups)
    Path(run, CHECKPOINT).write_bytes(edited.as_bytes())


@pytest.fixture
def saved_run(cli, monkeypatch):
    """Makes a run whose game is `target`, and writes the module `file`."""
    monkeypatch.syspath_prepend(Path.cwd())

    def make(folder, file, target):
        shutil.copytree(FIXTURES / "format1-selfplay", folder)
        edit_config(folder, game={"_target_": target}, trust=True)
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(CODE)

    yield make
    for name in [name for name in sys.modules if name.startswith(("download", "own_rules"))]:
        del sys.modules[name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "file", "target"),
    [
        ("download", "download/helper.py", "download.helper:Blackjack"),
        ("download/run", "download/helper.py", "download.helper.Blackjack"),
        ("download/runs/a", "download/src/helper.py", "download.src.helper:Blackjack"),
        ("download/run", "download/__init__.py", "download:Blackjack"),
        ("run", "download.py", "download:Blackjack"),
        ("run", "download/helper.py", "download.helper:Blackjack"),
    ],
)
def test_every_way_to_open_a_run_asks_first(cli, saved_run, folder, file, target):
    saved_run(folder, file, target)
    for line in (
        f"evaluate policy={folder}",
        f"evaluate policy={folder}/checkpoint.safetensors game=blackjack",
        f"evaluate task=crossplay policy={folder} game=blackjack",
        f"evaluate policy=rollout:2:{folder} game=blackjack",
        f"train resume={folder} games=1e4",
        f"train init_from={folder}",
        f"train init_from={folder} game=blackjack",
    ):
        assert "trust=true" in cli.refusal(*line.split()), line
    for call in (vecgame.Run, lambda run: vecgame.load_policy(run, vecgame.Blackjack())):
        with pytest.raises(vecgame.VecgameError, match="trust=True"):
            call(folder)
    assert not Path("imported").exists()
    assert cli.evaluate(f"policy={folder}", "trust=true", "games=10")["games"] == 10
    assert Path("imported").exists()


@pytest.mark.slow
@pytest.mark.parametrize("file", ["own_rules.py", "own_rules/__init__.py"])
@pytest.mark.parametrize("evidence", ["apart", "bytecode", "training"])
def test_the_users_own_classes_need_no_word(cli, saved_run, monkeypatch, file, evidence):
    folder = "runs/a" if evidence == "apart" else "run"
    saved_run(folder, file, "own_rules.Blackjack")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    if evidence == "bytecode":
        py_compile.compile(str(Path(file).absolute()))
    elif evidence == "training":
        cli.train("game=blackjack", "game.decks=0", "game._target_=own_rules.Blackjack", "games=1")
        del sys.modules["own_rules"]
    assert vecgame.Run(folder).game.name == "blackjack"


def test_a_checkpoint_cannot_vouch_for_its_opponent(cli, saved_run):
    saved_run("download/rival", "download/helper.py", "download.helper:Blackjack")
    cli.train("game=kuhn", "opponents=random", "games=1", "out=run")
    rival = str(Path("download/rival").resolve())
    edit_config("run", opponents=rival, trust=True)
    exploit = "task=exploit", "game=kuhn", f"policy={rival}", "responder.run=run"
    assert "trust=true" in cli.refusal("train", "resume=run", "games=1e4")
    assert "trust=true" in cli.refusal("evaluate", *exploit)
    assert not Path("imported").exists()
    cli.refusal("train", "resume=run", "games=1e4", "trust=true")  # as the rival plays blackjack
    assert Path("imported").exists()


@pytest.mark.parametrize("path", ["download.helper.SGD", "download.helper:SGD", "download:SGD"])
def test_a_stored_optimiser_needs_the_users_word_too(cli, saved_run, path):
    shutil.copytree(FIXTURES / "format3-ppo", "download/run")
    for file in ("download/__init__.py", "download/helper.py"):
        Path(file).write_text(f"{CODE}from torch.optim import SGD\n")
    edit_config("download/run", learner={"optimizer": path})
    for line in ("evaluate policy=", "train resume=", "train init_from="):
        assert f"needs optimizer {path!r}" in cli.refusal(*f"{line}download/run".split())
    assert not Path("imported").exists()
    assert cli.evaluate("policy=download/run", "trust=true", "games=10")["games"] == 10
    assert Path("imported").exists()
