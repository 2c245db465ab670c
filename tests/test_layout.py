"""Rules on single files' imports. import-linter checks those between packages."""

import ast
import re
import tomllib
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx

ROOT = Path(__file__).parent.parent
FILES = {
    ".".join(["scmsim", *path.relative_to(ROOT).with_suffix("").parts[folder == "scmsim" :]]): path
    for folder in ("scmsim", "agents", "attacks", "scenarios")
    for path in (ROOT / folder).rglob("*.py")
}


def imported_by(module):
    """Imports within functions count, and so do those for type checkers."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for name in (f"{base}.{alias.name}" for alias in node.names):
                yield name if name in FILES or not base.startswith("scmsim") else base


def test_no_files_import_each_other_in_a_circle():
    graph = nx.DiGraph(
        (module.removesuffix(".__init__"), other)
        for module in FILES
        for other in imported_by(module)
    )
    assert graph.has_edge("scmsim.agents.oracle", "scmsim.agents.thompson")
    assert [group for group in nx.strongly_connected_components(graph) if len(group) > 1] == []


def test_only_the_compiler_knows_the_internals_of_numba_and_of_bytecode():
    outside = {
        (module, other)
        for module in FILES
        for other in imported_by(module)
        if other.partition(".")[0] in ("numba", "llvmlite", "dis")
        and not module.startswith("scmsim.compiler.")
    }
    assert {other for _, other in outside} == {"numba.typed.List"}  # That is public.


def test_no_folder_but_agents_has_over_20_files():
    sizes = Counter(module.rpartition(".")[0] for module in FILES)
    assert [folder for folder, size in sizes.items() if size > 20] == ["scmsim.agents"]


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {module.rpartition(".")[0] for module in FILES}


def test_the_picture_shows_the_checked_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = re.findall(r"scmsim\.(\w+)", " ".join(contracts["contracts"][0]["layers"]))
    drawn = re.findall(r">(\w+)</text>", (ROOT / "docs/pictures/packages.svg").read_text())
    assert drawn == [*layers, "scenarios", "attacks", "agents"]
