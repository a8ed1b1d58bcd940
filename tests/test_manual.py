"""The manual's programs run and do what it says, and its tables and links fit the code."""

import inspect
import json
import re
import runpy
import shlex
from dataclasses import asdict
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from places import ROOT

import vecgame
from vecgame import models
from vecgame.models.rl.settings import per_run_keys

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# A reader follows these from top to bottom, so their commands run too.
WALKTHROUGHS = "README.md", "tutorial.md", "learners.md", "extending.md"
# These replace a command's own keys. Twenty-one is solved far faster on the infinite deck.
SMALL_TRAINING = {"games": "4e4", "grades": "1", "device": "cpu"}
SMALL_TWENTY_ONE = {"game.decks": "0", "games": "2e4", "model.hidden": "[16]"}
SMALL_TASKS = {"task=count": {"games": "1e5"}, "opponents=threshold:17": {"games": "1e4"}}


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def with_keys(arguments, keys):
    kept = [each for each in arguments if each.partition("=")[0] not in keys]
    return [*kept, *(f"{key}={value}" for key, value in keys.items())]


class Reader:
    """Follows a page. A block that starts with `# NAME.py` or `# NAME.yaml` is a file to save."""

    def __init__(self, cli):
        self._cli = cli
        self.names = {}  # that the page's Python has defined
        self.results = {}  # of its commands, by their arguments

    def follow(self, page):
        for language, text in blocks(page):
            saved = re.match(r"# (\S+\.(?:py|yaml))\n", text)
            file = Path(saved[1] if saved else "example.py")
            if saved or language == "python":
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
            if language == "python":
                self.names = runpy.run_path(str(file), self.names)
            elif language == "sh" and page.name in WALKTHROUGHS:
                for line in text.splitlines():
                    self._run(shlex.split(line, comments=True))

    def _run(self, words):
        command, arguments = words[:2], words[2:]
        if command == ["python", "train.py"]:
            names_a_game = any(each.startswith(("game=", "experiment=")) for each in arguments)
            small = SMALL_TRAINING | ({} if names_a_game else SMALL_TWENTY_ONE)
            self.results[" ".join(arguments)] = self._cli.train(*with_keys(arguments, small))
        elif command == ["python", "evaluate.py"]:
            small = next((SMALL_TASKS[each] for each in arguments if each in SMALL_TASKS), {})
            self.results[" ".join(arguments)] = self._cli.evaluate(*with_keys(arguments, small))
        elif command == ["tensorboard", "--logdir"]:
            assert any(Path(words[2]).rglob("events.out.tfevents.*"))

    def result(self, part):
        """That of the one command that has this text."""
        (found,) = (result for command, result in self.results.items() if part in command)
        return found


def stacked_runs(sweep, count):
    """The runs of a sweep, which must all have trained as one stack."""
    folders = sorted(Path(sweep).glob("[0-9]*"))
    results = [json.loads((folder / "result.json").read_text()) for folder in folders]
    assert [(each["status"], each["together"]) for each in results] == [("done", count)] * count
    return [vecgame.Run(folder, trust=True) for folder in folders]


def check_readme(reader):
    assert len({run.metrics[-1]["loss/value"] for run in stacked_runs("sweeps/lr", 4)}) == 4
    ranking = reader.result("task=sweep")["ranking"]
    assert [len(setting["jobs"]) for setting in ranking] == [2, 2]
    assert reader.names["state"].reward.sum(1).max() == pytest.approx(1)
    trained, graded = reader.result("experiment=leduc"), reader.result("runs/leduc task=exact")
    assert graded["nash_conv"] == pytest.approx(trained["nash_conv"])
    assert graded["nash_conv"] < 4.7  # that of random play
    assert -0.005 < reader.result("game.decks=2")["value"][0] < 0
    assert reader.result("task=count")["ramp"][-1] <= 12


def check_tutorial(reader):
    stacked_runs("sweeps/first", 6)
    assert [len(setting["jobs"]) for setting in reader.result("task=sweep")["ranking"]] == [3, 3]
    names, hand = reader.names, reader.result("task=hand")
    assert hand["best"] == "hit" and hand["values"]["hold"] == 0
    explained = names["run"].explain(hands=names["hands"], seat=1)
    assert hand["network"]["values"] == pytest.approx(explained["values"])
    assert names["score"].mean > 0.25  # the network has hardly trained here


def check_learners(reader):
    assert reader.result("learner.optimizer=RMSprop")["nash_conv"] < 11 / 12  # that of random play
    free, penalised = (run.metrics[-1]["loss/size"] for run in stacked_runs("sweeps/penalty", 2))
    assert penalised < free / 2
    assert reader.result("learner=reinforce")["objective"] > 0.1


def check_extending(reader):
    names, six_seats = reader.names, vecgame.TwentyOne(players=6)
    holds, hits = names["Always"](0), names["Always"](1)
    assert vecgame.match(six_seats, holds, hits, games=600).win_rate == 1
    assert {type(run.network).__name__ for run in stacked_runs("sweeps/residual", 2)} == {
        "Residual"
    }
    assert reader.result("BustPenalty")["backend"] == "numba"
    assert vecgame.Run("runs/careful", trust=True).game.reward_range == (-0.25, 1)
    assert reader.result("search.Search")["regret"] < 0.1
    assert vecgame.Run("runs/swap", trust=True).metrics[-1]["baseline/random"] > 0.1
    assert reader.result("SmallSwap")["nash_conv"] == pytest.approx(42 / 169)
    assert reader.result("SolvedSwap")["regret"] == pytest.approx(12 / 169)


def check_python(reader):
    names = reader.names
    assert names["trainer"].done and names["run"].metrics[-1]["regret"] < 0.005
    assert names["mine"].network.first.out_features == 64
    assert names["advantage"].shape == (256, 16, 1)


def check_gpu(reader):
    assert reader.names["loss"].isfinite()


def check_games(reader):
    assert reader.names["fold"] == 0


def check_blackjack_analysis(reader):
    assert 0 < vecgame.grade(reader.names["one_deck"], reader.names["chart"])["regret"] < 0.001


def check_counting(reader):
    low, high = reader.names["result"].intervals["score"]
    assert 0 < low < reader.names["result"].score < high


CHECKS = {
    "README.md": check_readme,
    "tutorial.md": check_tutorial,
    "learners.md": check_learners,
    "extending.md": check_extending,
    "python.md": check_python,
    "gpu.md": check_gpu,
    "games.md": check_games,
    "blackjack-analysis.md": check_blackjack_analysis,
    "counting.md": check_counting,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_programs_of_a_page_do_what_it_says(page, cli, short_pilot, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("sys.stdin", None)  # `task=play` then ends at its first question
    reader = Reader(cli)
    reader.follow(page)
    CHECKS[page.name](reader)


def table(page, heading):
    """The cells of the first table after this heading, without its header."""
    text = (DOCS / page).read_text().partition(f"# {heading}\n")[2]
    lines = re.search(r"(?:^\|.*\n)+", text, re.M)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def code_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def learner_class(preset):
    target = OmegaConf.load(ROOT / "conf" / "learner" / f"{preset}.yaml")["_target_"]
    return getattr(models, target.rpartition(".")[2])


def test_the_keys_that_may_differ_in_a_stack_are_those_of_the_code():
    for presets, keys in table("sweeps.md", "Training together"):
        for preset in code_in(presets):
            assert set(code_in(keys)) == set(per_run_keys(learner_class(preset).Settings)), preset


def test_the_arguments_of_each_loss_are_those_of_the_code():
    for classes, arguments, columns in table("learners.md", "Your own loss"):
        for name in code_in(classes):
            _, *parameters = inspect.signature(getattr(models, name).loss).parameters.values()
            assert code_in(arguments) == [", ".join(each.name for each in parameters)]
            assert parameters[0].annotation._fields == ("observation", "legal", *code_in(columns))


@pytest.mark.parametrize(
    ("page", "heading", "preset"),
    [
        ("training.md", "Self-play", "selfplay"),
        ("training.md", "League", "league"),
        ("learners.md", "Mirror", "mirror"),
        ("learners.md", "PPO", "ppo"),
        ("learners.md", "DQN", "dqn"),
    ],
)
def test_a_learners_defaults_are_those_of_the_code(page, heading, preset):
    defaults = asdict(learner_class(preset).Settings())
    for keys, values, _ in table(page, heading):
        for key, text in zip(code_in(keys), values.split(", "), strict=True):
            if isinstance(defaults[key], int | float):
                assert float(text.replace(",", "")) == defaults[key], key


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
