"""docs/interface.md lists the public names. Each is documented, and agents use no others."""

import ast
import importlib
import inspect
import re
from functools import cached_property

import pytest
from manual import ROOT

import scmsim

ROWS = re.findall(r"^\| (`scmsim.*) \| (.*) \|$", (ROOT / "docs/interface.md").read_text(), re.M)
LISTED = {
    module: set(re.findall(r"`(\w+)`", names))
    for modules, names in ROWS
    for module in re.findall(r"`(.+?)`", modules)
}


def exported(name):
    module = importlib.import_module(name)
    found = {key: getattr(module, key) for key in module.__all__}
    return {key: value for key, value in found.items() if not inspect.ismodule(value)}


def own_methods(kind):
    """Those that it inherits or overrides are documented by its base."""
    kinds = (classmethod, staticmethod, property, cached_property)
    return [
        name
        for name, member in vars(kind).items()
        if inspect.isfunction(member) or isinstance(member, kinds)
        if not name.startswith("_") and not any(hasattr(base, name) for base in kind.__bases__)
    ]


def test_every_scenario_is_listed():
    assert {f"scmsim.scenarios.{name}" for name in scmsim.scenarios.__all__} < LISTED.keys()


@pytest.mark.parametrize("module", LISTED)
def test_the_listed_names_are_the_exported_ones(module):
    assert LISTED[module] == exported(module).keys()


@pytest.mark.parametrize("module", LISTED)
def test_each_name_and_method_has_a_docstring(module):
    for name, value in exported(module).items():
        assert inspect.getdoc(value), name
        for method in own_methods(value) if inspect.isclass(value) else []:
            assert inspect.getdoc(getattr(value, method)), (name, method)


def test_built_in_agents_use_only_what_a_users_could():
    public = set().union(*LISTED.values())
    for path in ROOT.glob("agents/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and not node.level and "scmsim" in node.module:
                names = {alias.name for alias in node.names} - {
                    "draw",
                    "moments",
                    "sliding",
                    "toolkit",
                }
                assert node.module.endswith((".moments", ".rows")) or names <= public, path
            if isinstance(node, ast.Attribute) and re.match(r"_(?!_|replace)", node.attr):
                assert ast.unparse(node.value) == "self", (path, node.attr)
