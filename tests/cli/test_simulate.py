import io
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

SCENARIO = """
from scmsim import SCM, Bandit, Bernoulli, Categorical, Study
from scmsim.agents import Random

print("a stray print")

def world(gap=0.5):
    return SCM({"X": Categorical([0.5, 0.5], ["=1+1", "b"]), "Y": lambda X: gap * (X == "b")})

def study(gap=0.5):
    return Study(Bandit(world(gap), treatment="X", outcome="Y"), {"random": Random()}, 100, 10)
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(SCENARIO)
    return "mine.py"


def test_help_imports_nothing_heavy():
    script = "import sys, scmsim.cli; print({'numpy', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_list(command):
    listed = json.loads(command("list", "--json")[1])["scenarios"]
    assert listed["confounded-physicians"]["parameters"]["tolerance"] == 0.1
    assert "confounded-physicians" in command("list")[1]


def test_run_prints_and_writes(command):
    status, printed, _ = command(
        "run", "confounded-physicians", "--horizon", 300, "--repetitions", 5
    )
    summary = pd.read_csv("results/confounded-physicians/summary.csv", index_col="agent")
    assert (status, len(summary)) == (0, 6)
    assert f"{summary['regret']['HI-RDC-A']:.2f}" in printed
    assert "0.725" in printed
    assert Path("results/confounded-physicians/regret.png").exists()


def test_a_users_file_with_settings(command, mine):
    def summary(*more):
        return json.loads(command("run", mine, "--json", *more)[1])["summary"]["random"]

    assert summary("--set", "gap=2.0")["regret"] == approx(4 * summary()["regret"])
    assert summary("--repetitions", 1)["stderr"] is None


def test_sample_is_the_same_in_every_format(command, physicians, monkeypatch):
    monkeypatch.setattr("scmsim.cli.sampling._CELLS_A_CHUNK", 100)
    words = ("sample", "confounded-physicians", "-n", 50, "--seed", 3, "--do", "X=1")
    printed = pd.read_csv(io.StringIO(command(*words)[1]))
    as_json = pd.DataFrame(json.loads(command(*words, "--json")[1])["data"])
    command(*words, "--out", "a.csv")
    command(*words, "--out", "a.parquet")
    for table in (printed, as_json, pd.read_csv("a.csv"), pd.read_parquet("a.parquet")):
        pd.testing.assert_frame_equal(table, physicians.do(X=1).sample(50, 3), check_dtype=False)


def test_a_label_is_not_written_as_a_formula(command, mine):
    assert command("sample", mine, "-n", 1, "--do", "X==1+1")[1] == "X,Y\n'=1+1,0.0\n"


def test_a_network_is_a_scenario(command, tmp_path):
    text = "variable a { type discrete [2] { None, 1 }; } probability (a) { table 1, 0; }"
    (tmp_path / "one.bif").write_text(text)
    assert command("sample", "one.bif", "-n", 2)[1] == "a\nNone\nNone\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run confounded-physician", "Did you mean 'confounded-physicians'"),
        ("run absent.py", "no file absent.py"),
        ("run mine.py --horizon 0", "horizon must be at least 1"),
        ("run mine.py --horizon many", "--horizon"),
        ("run mine.py --set gpa=1", "Did you mean 'gap'"),
        ("run mine.py --set gap=0,5", "a number"),
        ("run mine.py --set gap=None", "mine.py, line 8"),
        ("run mine.py --out mine.py", "cannot be written"),
        ("replicate mine.py", "no replicate()"),
        ("sample absent.bif", "cannot be read"),
        ("sample mine.py --out rows.txt", ".csv or .parquet"),
    ],
)
def test_a_mistake_is_a_message_and_status_2(command, mine, words, message):
    status, printed, errors = command(*words.split())
    assert (status, printed) == (2, "")
    assert message in errors


def test_the_version(command):
    assert command("--version")[:2] == (0, f"{version('scmsim')}\n")


def test_a_report_is_html(command):
    roles = "--treatment", "X", "--outcome", "Y", "--intents", "P"
    status, _, errors = command("analyze", "trial.csv", *roles, "--report", "report.pdf")
    assert (status, "must end in .html" in errors) == (2, True)
