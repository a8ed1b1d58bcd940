"""Finds the source files that a kernel stands on, so that an edit to any of them recompiles it.

Numba's own cache sees only edits to the file of the outermost function.
"""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def source_digest(*parts: Any) -> str:
    """A hash of the modules that `parts` come from, and of all that those import, at any depth.

    It leaves out installed libraries, apart from the packages of the parts themselves.
    """
    parts = tuple(part for part in parts if part is not None)
    waiting = [getattr(part, "__module__", None) or part.__name__ for part in parts]
    packages = {name.partition(".")[0] for name in [*waiting, __name__]}
    files = {Path(inspect.getfile(inspect.unwrap(part))) for part in parts}
    seen = set()
    while waiting:
        name = waiting.pop()
        if name not in seen and (file := _file_of(name)):
            seen.add(name)
            if name.partition(".")[0] in packages or not _is_installed(file):
                files.add(file)
                waiting += imports(file, sys.modules[name].__package__ or "")
    sources = sorted(file.read_bytes() for file in files if file.is_file())
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return Path(file) if file.endswith(".py") and Path(file).is_file() else None


def _is_installed(file: Path) -> bool:
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return in_packages or file.is_relative_to(_STANDARD_LIBRARY)


@cache
def imports(file: Path, package: str) -> list[str]:
    """The modules that a file of `package` takes anything from, in its functions too."""

    def named(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            for child in (f"{parent}.{alias.name}" for alias in node.names):
                yield child if child in sys.modules else parent
        for inner in ast.iter_child_nodes(node):
            if not isinstance(inner, ast.expr):  # which holds no import, and most of the nodes
                yield from named(inner)

    return list(named(ast.parse(file.read_bytes())))
