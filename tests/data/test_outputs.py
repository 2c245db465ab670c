"""An audit's files lose nothing of the user's, and leak nothing of the patients'."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scmsim import ScmsimError
from scmsim.attacks import audit

ROLES = {"treatment": "rx", "outcome": "y", "good": "higher"}
WORDS = "--treatment", "rx", "--outcome", "y"


def named_patients(n=300):
    rng = np.random.default_rng(0)
    age, treated = rng.integers(30, 90, n), rng.integers(2, size=n)
    columns = {"name": [f"Surname{i}" for i in range(n)], "mrn": 7_000_000 + rng.permutation(n)}
    columns |= {"email": [f"p{i % 40}@example.org" for i in range(n)], "age": age, "rx": treated}
    return pd.DataFrame(columns | {"y": rng.normal(treated * (age - 60) / 5, 2)})


@pytest.mark.parametrize("index", [None, "name", "mrn"])
def test_only_the_named_identifier_is_written_and_only_with_the_patients(index, tmp_path):
    table = named_patients()
    table = table.set_index(index, drop=False).rename_axis(None) if index else table
    found = audit(table, **ROLES, exclude=[], patient="mrn", errors={"age": 5})
    assert (found.patients["status"] == "flagged").any()
    found.report(tmp_path / "report.html")
    found.write_patients(tmp_path / "patients.csv")
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in (repr(found), page, (tmp_path / "patients.csv").read_text("utf-8")):
        assert "Surname" not in text
        assert "@example" not in text
    assert "70000" not in repr(found)
    assert pd.read_csv(tmp_path / "patients.csv")["mrn"].tolist() == table["mrn"].tolist()
    if os.name == "posix":
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_a_report_holds_no_folder(tmp_path):
    table = named_patients().astype({"y": object})
    table.loc[0, "y"] = "#REF!"
    table.to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "errors.csv").write_text("feature,error\nage,1\n")
    found = audit(tmp_path / "trial.csv", **ROLES, features="age", errors=tmp_path / "errors.csv")
    assert "trial.csv, row 2" in repr(found)
    assert tmp_path.name not in repr(found)


def test_the_command_replaces_only_what_this_table_made(command):
    named_patients(60).to_csv("first.csv", index=False)
    named_patients(70).to_csv("second.csv", index=False)
    for options in ((), ("--good", "lower")):
        assert command("audit", "first.csv", *WORDS, *options, "--out", "out")[0] == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert command("audit", "second.csv", *WORDS, "--out", "out")[0] == 2
    Path("out/report.html").write_text("edited")
    assert command("audit", "first.csv", *WORDS, "--seed", 1, "--out", "out")[0] == 2
    assert {p: p.read_bytes() for p in before} == before | {Path("out/report.html"): b"edited"}
    Path("patients.csv").write_text("a roster")
    status, _, errors = command("audit", "first.csv", *WORDS, "--out", ".")
    assert (status, Path("patients.csv").read_text()) == (2, "a roster"), errors
    assert not Path("report.html").exists()


def test_corrected_errors_are_kept(tmp_path):
    found, path = audit(named_patients(60), **ROLES, features="age"), tmp_path / "errors.csv"
    found.write_starting_errors(path)
    found.write_starting_errors(path)
    path.write_text("feature,error\nage,7.25\n")
    with pytest.raises(ScmsimError, match="was edited"):
        found.write_starting_errors(path)
    assert "7.25" in path.read_text()
