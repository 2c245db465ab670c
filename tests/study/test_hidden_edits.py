"""An edit is refused wherever it hides, and an unchanged script resumes."""

import sys

import pytest

from scmsim import ScmsimError

HEAD = """
import contextlib, functools, pathlib, numba
from scmsim import *
class First(PythonAgent):
    def choose(self, seen): return 0
world, first = SCM({'Y': Normal(0, 1)}), {'a': First()}
def bandit(chance=0.5):
    return Bandit(SCM({'X': Bernoulli(0.5), 'Y': Bernoulli(chance)}), treatment='X', outcome='Y')
"""
USES = {
    "estimator": "study = EstimatorStudy(world, {'e': lambda rows: level()}, 0, 5, N)",
    "measure": "study = Study(bandit(), first, 2, N, measures={'m': lambda run: level()})",
    "rule": "study = Study(bandit(), first, 2, N, looks=[1], stop=lambda run: level() > 0.5)",
}
IMPORTED = "def level():\n    from edited_package.config import LEVEL\n    return LEVEL"
CACHED = "@functools.cache\ndef level(): return @@"
SEEN_BY_THE_FINGERPRINT = [
    CACHED,
    IMPORTED,
    "@numba.njit\ndef level(): return @@",
    "@functools.singledispatch\ndef of(x): return @@\ndef level(): return of(0)",
    "import edited_package.config\ndef level(): return edited_package.config.LEVEL",
    "class C:\n    @functools.cached_property\n    def x(self): return @@\nlevel = lambda: C().x",
]
FROM_A_FILE = "def level(): return float(pathlib.Path('level.txt').read_text())"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited_package").mkdir()

    def run(script, level, repetitions):
        files = {"level.txt": "@@", "edited_package/__init__.py": ""}
        for name, text in (files | {"edited_package/config.py": "LEVEL = @@"}).items():
            (tmp_path / name).write_text(text.replace("@@", str(level)))
        scope = {"N": repetitions, "__name__": "script"}
        try:
            exec(HEAD + script.replace("@@", str(level)), scope)
            return scope["study"].run(out="out")
        finally:
            for name in ("edited_package", "edited_package.config"):
                sys.modules.pop(name, None)

    return run


@pytest.mark.parametrize("helper", SEEN_BY_THE_FINGERPRINT)
def test_the_fingerprint_sees_it(run, helper):
    script = f"{helper}\n{USES['estimator']}"
    run(script, 0.1, 8)
    assert len(run(script, 0.1, 16).estimates) == 16
    with pytest.raises(ScmsimError, match="the estimator 'e' differs"):
        run(script, 0.9, 24)


@pytest.mark.parametrize("helper", [CACHED, IMPORTED])
def test_the_fingerprint_sees_it_in_an_equation(run, helper):
    script = f"{helper}\nstudy = Study(bandit(lambda X: X * level()), dict(a=First()), 2, N)"
    run(script, 0.1, 8)
    with pytest.raises(ScmsimError, match="the variable 'Y' differs"):
        run(script, 0.9, 24)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("repetitions", [8, 16])
def test_a_replay_sees_what_no_fingerprint_can(run, use, repetitions):
    script = f"{FROM_A_FILE}\n{USES[use]}"
    run(script, 0.1, 8)
    with pytest.raises(ScmsimError, match="other results when they are played again"):
        run(script, 0.9, repetitions)


def test_an_estimator_with_a_generator_of_its_own_resumes(run):
    script = f"import random\ndef level(): return random.random()\n{USES['estimator']}"
    run(script, 0, 8)
    assert len(run(script, 0, 16).estimates) == 16
