"""Every example in the docs and in a docstring runs, and prints what it says."""

import doctest
import importlib
import linecache
import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = [
    path
    for folder in ("scmsim", "agents", "attacks", "scenarios")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if ">>>" in path.read_text()
]
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, command):
    """A page is one program. A block whose first line is `# NAME.py` is saved under that name."""
    scope, text = {"__name__": "__main__"}, page.read_text()
    for index, (language, block) in enumerate(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)):
        name = f"{page.name}, block {index}"
        if file := re.match(r"# (\w+\.\w+)\n", block):
            Path(file[1]).write_text(block if language == "python" else block[file.end() :])
        elif language == "python":
            linecache.cache[name] = (len(block), None, block.splitlines(True), name)
            exec(compile(block, name, "exec"), scope)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, scope, name, name, 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            scope = test.globs
        elif language == "console":
            for line, shown in re.findall(r"^\$ scmsim (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
                status, printed, errors = command(*shlex.split(line))
                assert status == 0, errors
                assert not shown or doctest.OutputChecker().check_output(shown, printed, FLAGS), (
                    printed
                )
    for target in re.findall(r"\]\(([^):#]+)[#)]", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_docstrings(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(source.relative_to(ROOT).with_suffix("").parts)
    module = importlib.import_module(f"scmsim.{name.removeprefix('scmsim.')}")
    outcome = doctest.testmod(module, optionflags=FLAGS)
    assert outcome.attempted
    assert not outcome.failed
