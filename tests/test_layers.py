"""Imports run one way, and stay light."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"checks", "openmp", "core", "chance"},
    {"engines", "policy", "solver", "narrator"},
    {"games"},
    {"arena", "env"},
    {"models", "adapters", "testing"},
    {"runs", "cli", "__init__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported(node):
    """The parts of vecgame that a module imports when it runs."""
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and node.module == "vecgame":
        yield from (name.name if name.name in LEVEL else "__init__" for name in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module.startswith("vecgame."):
        yield node.module.split(".")[1]
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


def test_no_module_imports_a_higher_layer():
    files = dict.fromkeys((ROOT / "models").glob("*.py"), "models")
    for file in (ROOT / "vecgame").rglob("*.py"):
        files[file] = Path(file.relative_to(ROOT).parts[1]).stem
    upward = [
        (str(file), other)
        for file, part in files.items()
        for other in imported(ast.parse(file.read_text()))
        if LEVEL[other] > LEVEL[part]
    ]
    assert upward == []


def test_importing_vecgame_leaves_out_the_heavy_libraries():
    heavy = {"hydra", "tensorboard", "matplotlib", "rich", "torch._dynamo"}
    code = f"import sys, vecgame; print({heavy} & set(sys.modules))"
    said = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert said.stdout == "set()\n", said.stderr
