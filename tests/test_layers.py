"""Imports run one way and stay light, and a name with an underscore stays in its file."""

import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter

import pytest
from places import ROOT

LAYERS = [
    {"links", "openmp", "checks", "signals", "display", "progress"}
    | {"core", "subclasses", "arithmetic", "chance"},
    {"engines"},
    {"policy", "teams", "solver", "narrator", "grading"},
    {"games", "arena", "env"},
    {"models", "adapters", "testing"},
    {"runs"},
    {"training"},
    {"sweeps"},
    {"cli", ""},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}

# What other libraries make us use.
FOREIGN = {"_C", "_foreach_add", "_foreach_copy_", "_buffers", "_getvalue", "_target_", "_exit"}
FOREIGN |= {"_forward_hooks", "_forward_pre_hooks", "_was_dead_step", "_accumulate_rewards"}
FOREIGN |= {"_fields", "_asdict", "_replace", "_instances"}
FOREIGN |= {"_run_hydra", "_apply_overrides_to_config", "_trial_id"}


def _sources():
    for folder, package in (("vecgame", ()), ("models", ("vecgame",))):
        for file in (ROOT / folder).rglob("*.py"):
            parts = file.relative_to(ROOT).with_suffix("").parts
            if parts[:2] not in (("vecgame", "models"), ("vecgame", "conf")):  # the two links
                yield ".".join([*package, *parts]).removesuffix(".__init__"), file.read_text()


MODULES = {name: ast.parse(source) for name, source in _sources()}


def imported(tree, modules):
    """The modules that `tree` names: at its top, in functions, for type checkers, or in strings."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            children = (f"{node.module}.{alias.name}" for alias in node.names)
            names = [child if child in modules else node.module for child in children]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names = re.findall(r"(?:^|from |import )(vecgame\.[a-z_.]+)(?:$|[ :;])", node.value)
        else:
            continue
        yield from (name for name in names if name in modules)


def circle(modules):
    graph = {name: set(imported(tree, modules)) for name, tree in modules.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_imports_have_no_circle():
    assert len(MODULES) > 100 and circle(MODULES) is None


@pytest.mark.parametrize(
    "back",
    [
        "import vecgame.a",
        "def f():\n    from vecgame import a",
        "if TYPE_CHECKING:\n    from vecgame.a import A",
        "import_module('vecgame.a')",
        "run('from vecgame.a import f; f()')",
    ],
)
def test_a_hidden_circle_would_be_found(back):
    sources = {"vecgame.a": "from vecgame.b import B", "vecgame.b": back}
    assert circle({name: ast.parse(source) for name, source in sources.items()})


def part_of(module):
    return [*module.split("."), ""][1]


def test_no_module_imports_a_higher_layer():
    upward = [
        (name, other)
        for name, tree in MODULES.items()
        for other in imported(tree, MODULES)
        if LEVEL[part_of(other)] > LEVEL[part_of(name)]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("room", "users"),
    [
        ("games.blackjack.charts.reader", {"games.blackjack.charts.reader"}),
        ("training.evaluator", {"training", "sweeps", "cli.train"}),
        ("training.logger", {"training"}),
        ("training.member", {"training"}),
    ],
)
def test_the_inside_of_a_room_is_used_only_there(room, users):
    """A package is entered by its `__init__`, and the loop's parts only by the loop."""
    inside = f"vecgame.{room}" + "." * room.endswith("reader")
    importers = {
        name.removeprefix("vecgame.")
        for name, tree in MODULES.items()
        if any(other.startswith(inside) for other in imported(tree, MODULES))
    }
    assert importers and all(name.startswith(tuple(users)) for name in importers), importers


def test_only_the_training_loop_updates_a_learner():
    sources = dict(_sources()) | {f.name: f.read_text() for f in ROOT.glob("benchmarks/*.py")}
    callers = [name for name, source in sources.items() if ".next_update(" in source]
    assert sorted(callers) == [
        "vecgame.models.rl.overflow",  # repeats the updates that have overflowed
        "vecgame.training.stack",  # tries out a user's classes
        "vecgame.training.trainer",
    ]


def test_hydra_ends_at_compose():
    sources = {name: text for name, text in _sources() if part_of(name) == "training"}
    users = [name for name, text in sources.items() if re.search(r"(from|import) hydra\b", text)]
    assert users == ["vecgame.training.compose"]


def test_only_code_that_is_about_a_game_imports_one():
    importers = {
        name.removeprefix("vecgame.")
        for name, tree in MODULES.items()
        if any(part_of(other) == "games" for other in imported(tree, MODULES))
        and not name.startswith(("vecgame.games", "vecgame.models.evolution"))
        and not name.startswith(("vecgame.models.classic", "vecgame.models.counting"))
    }
    assert importers == {
        "vecgame",
        "adapters.agents",  # has the spaces of Blackjack-v1
        "adapters.gymnasium",  # stands in for Blackjack-v1
        "cli.tasks.blackjack",
        "cli.tasks.coach",
        "cli.tasks.counting",
        "cli.tasks.hand",
        "models.policies.planners",  # draw_count
        "runs.names",  # charts
        "training.spec",  # older runs of twenty-one are graded on the infinite deck
    }


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def borrowed_private_names(module):
    defined, used = set(), set(module.split("."))
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            is_own = isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self"
            (defined if is_own else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            used |= {alias.name for alias in node.names}
    return set(filter(is_private, used)) - defined - FOREIGN


def test_a_name_with_an_underscore_is_used_only_in_its_own_file():
    assert [(module, name) for module in MODULES for name in borrowed_private_names(module)] == []


@pytest.mark.slow
def test_importing_vecgame_leaves_out_the_heavy_libraries():
    heavy = {"hydra", "tensorboard", "matplotlib", "rich", "torch._dynamo"}
    heavy |= {"markdown_it", "openpyxl"}
    code = f"import sys, vecgame; print({heavy} & set(sys.modules))"
    said = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert said.stdout == "set()\n", said.stderr
