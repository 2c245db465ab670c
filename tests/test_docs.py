"""Every example in the docs and in a docstring runs, and prints what it says."""

import doctest
import importlib
import re
import runpy

import pytest
from manual import FLAGS, ROOT, run_page

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = [
    path
    for folder in ("scmsim", "agents", "attacks", "scenarios")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if ">>>" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, command):
    run_page(page, command)
    for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text()):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed, expected = capsys.readouterr().out, ROOT / "tests/examples" / f"{script.stem}.txt"
    assert doctest.OutputChecker().check_output(expected.read_text("utf-8"), printed, FLAGS), (
        printed
    )


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_docstrings(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(source.relative_to(ROOT).with_suffix("").parts)
    module = importlib.import_module(f"scmsim.{name.removeprefix('scmsim.')}")
    outcome = doctest.testmod(module, optionflags=FLAGS)
    assert outcome.attempted
    assert not outcome.failed
