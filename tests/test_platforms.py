"""Other installations, Pythons and systems, each simulated here."""

import os
import shutil
import stat
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scmsim import SCM, Bernoulli, Categorical, Normal, ScmsimError
from scmsim.compiler import bytecode
from scmsim.engine import threads
from scmsim.io.files import writing

unix = pytest.mark.skipif(os.name != "posix", reason="it needs links and Unix permissions")


def run(script, folder, python=sys.executable, **settings):
    (folder / "script.py").write_text(script, "utf-8")
    done = subprocess.run(
        [python, "script.py"], cwd=folder, env=os.environ | settings, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


SHIPPED = """
import math, pickle, statistics, sys
import joblib, own
from scmsim import SCM, Bandit, Bernoulli, Normal, PythonAgent
from scmsim.compiler.fingerprint import fingerprint
from scmsim.compiler.pickling import _users_modules
from scmsim.compiler.snapshot import Snapshot
from scmsim.compiler.values import from_library

assert from_library(math) and from_library(statistics) and not from_library(own)
assert fingerprint(Snapshot().of(lambda x: math.exp(x)))
print(*(module.__name__ for module in _users_modules()))
"""


@unix
def test_under_a_linked_prefix_and_with_libraries_on_the_path_only_own_code_is_shipped(tmp_path):
    import joblib

    (tmp_path / "own.py").write_text("")
    (tmp_path / "prefix").symlink_to(sys.base_prefix)
    installed = Path(joblib.__file__).parent.parent
    for part in installed.glob("joblib*"):
        shutil.copytree(part, tmp_path / "target" / part.name)
    path = os.pathsep.join([str(tmp_path / "target"), os.environ.get("PYTHONPATH", "")])
    # Homebrew reports one spelling as the prefix, and loads modules by the other.
    homebrew = f"import sys; sys.base_prefix = sys.base_exec_prefix = {str(tmp_path / 'prefix')!r}"
    assert run(homebrew + SHIPPED, tmp_path, PYTHONPATH=path).split() == ["own"]


@pytest.mark.parametrize(
    "equation",
    [
        lambda dose, drug: dose * (drug == "warfrin"),
        lambda dose, drug: 0 if dose < 99 else dose + ("warfrin" != drug),
        lambda dose, drug: 1 if dose > 99 and drug in ("aspirin", "warfrin") else 0,
        lambda dose, drug: dose if dose < 99 else max(dose, drug == 0),
    ],
)
def test_a_wrong_label_is_found_in_any_pythons_bytecode(equation):
    drug = Categorical([0.5, 0.5], labels=["aspirin", "warfarin"])
    assert bytecode.compared_constants(equation.__code__)
    with pytest.raises(ScmsimError, match="not one of its labels"):
        SCM({"dose": Normal(0, 1), "drug": drug, "Y": equation}).sample(1)


def test_a_name_that_is_assigned_again_is_not_checked():
    def equation(drug, other):
        drug, other = other, drug
        return drug == "x"

    assert bytecode.compared_constants(equation.__code__) == ()


def test_a_warning_points_to_the_users_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        line = sys._getframe().f_lineno + 1
        SCM({"X": Categorical([0.33, 0.33, 0.33]), "Y": Bernoulli(0.5)})
    assert [(warning.filename, warning.lineno) for warning in caught] == [(__file__, line)]


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path):
    generator, arms = np.random.default_rng(0), np.arange(400) % 2
    age = generator.integers(30, 90, 400)
    score = generator.normal(3 * arms * (age < 60))
    table = pd.DataFrame({"rx": arms, "ηλικία": age, "score": score})
    table.to_csv(tmp_path / "trial.csv", index=False)
    words = ["scmsim", "audit", "trial.csv", "--treatment", "rx", "--outcome", "score"]
    words += ["--features", "ηλικία", "--good", "higher"]
    script = f"import sys; from scmsim.cli import main; sys.argv = {words}; main()"
    assert "ηλικία ≤" in run(script, tmp_path, PYTHONIOENCODING="cp1252")


@unix
def test_a_draft_has_the_permissions_of_a_plain_file_or_of_the_one_that_it_replaces(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "private").touch(0o600)
    with writing(tmp_path / "private") as draft:
        # On Windows it is the folder's permissions that a new file takes.
        assert draft.parent.stat().st_mode == (tmp_path / "plain").stat().st_mode
        draft.touch()
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


def test_a_containers_quota_sets_the_default_threads(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 1)
    monkeypatch.setattr(threads, "_cores", threads._cores.__wrapped__)
    assert threads.thread_count(None) == 1


PLAYED = """
from scmsim import SCM, Agent, Bandit, Bernoulli, Categorical, Normal, Study
from scmsim.agents import KLUCB, Thompson
from scmsim.scenarios import confounded_physicians as physicians

paper = physicians.study()
print(Study(paper.bandit, paper.agents, 30, 3).run().regret.sum().round(9).tolist())
world = SCM({"X": Categorical([1, 0, 0]), "Y": Bernoulli(lambda X: 0.2 + 0.2 * X)})
bandit = Bandit(world, treatment="X", outcome="Y")
print(Study(bandit, {"a": Thompson(), "b": KLUCB()}, 200, 3).run().regret.sum().round(9).tolist())
"""
DEBUGGED = """
import traceback

class Faulty(Agent):
    @staticmethod
    def choose(state, seen, rng):
        clue = {"only Python": f"context {seen.context!r:.1}"}
        return clue["arm"], None

try:
    Study(bandit, {"a": Faulty()}, 10, 2, delay=1).run()
except KeyError as fault:
    *_, (frame, _) = traceback.walk_tb(fault.__traceback__)
    print(frame.f_code.co_name, list(frame.f_locals["clue"]))
"""


def test_without_the_compiler_agents_play_alike_and_can_be_debugged(tmp_path, capsys):
    exec(PLAYED, {})
    expected = capsys.readouterr().out + "choose ['only Python']\n"
    found = run(
        PLAYED + DEBUGGED, tmp_path, NUMBA_DISABLE_JIT="1", PYTHONWARNINGS="error::RuntimeWarning"
    )
    assert found.splitlines() == expected.splitlines()
