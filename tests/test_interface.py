"""docs/interface.md lists the public names, and each has a docstring and an example."""

import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest
from released.interface import LISTED

import scmsim

ROOT = Path(__file__).parent.parent
EXAMPLES = "".join(
    line
    for folder in ("scmsim", "agents", "attacks", "scenarios")
    for path in (ROOT / folder).rglob("*.py")
    for line in path.read_text().splitlines(True)
    if line.lstrip().startswith((">>> ", "... "))
)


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
def test_each_name_has_a_docstring_and_is_in_an_example(module):
    lacking = []
    for name, value in exported(module).items():
        methods = own_methods(value) if inspect.isclass(value) else []
        for used, part in {
            rf"\b{name}\b": value,
            **{rf"(\.|def ){m}\b": getattr(value, m) for m in methods},
        }.items():
            if not inspect.getdoc(part) or not re.search(used, EXAMPLES):
                lacking.append((name, used))
    assert not lacking
