"""Text reads as it was written, or the error names encoding=."""

import pandas as pd
import pyreadstat
import pytest
from typer.testing import CliRunner

from scmsim import SCM, Graph, ScmsimError
from scmsim.cli.trials import app
from scmsim.scenarios import greedy_casino
from scmsim.tables.sheet import read_table
from scmsim.trial import Records


def saved(tmp_path, label, encoding):
    (path := tmp_path / "a.csv").write_text("rx,y\n" + f"{label},1\nb,0\n" * 50, encoding)
    return path


def labels(path, **options):
    return read_table(path, ["rx"], **options).column("rx").labels.values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("label", ["≥65", "−1.5", "€", "✓", "™", "№", "薬", "é"])
def test_unicode_needs_no_argument(label, encoding, tmp_path):
    path = saved(tmp_path, label, encoding)
    assert labels(path) == labels(path, encoding=encoding) == [label, "b"]


@pytest.mark.parametrize(
    ("label", "encoding"), [("Ťažký", "cp1250"), ("薬、", "shift_jis"), ("é", "utf-16-le")]
)
def test_another_encoding_is_asked_for_and_never_guessed(label, encoding, tmp_path):
    path = saved(tmp_path, label, encoding)
    for wrong in (None, "utf-8", "no such", "base64", 8):
        with pytest.raises(ScmsimError, match="encoding="):
            labels(path, encoding=wrong)
    assert labels(path, encoding=encoding) == [label, "b"]


def test_a_file_marked_as_utf8_is_never_windows_1252(tmp_path):
    path = saved(tmp_path, "≥65", "utf-8-sig")
    path.write_bytes(path.read_bytes() + b"\xe9,1\n")
    with pytest.raises(ScmsimError, match="not text in utf-8"):
        labels(path)


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("latin-1", "éa"),
        ("cp1251", "да"),
        ("shift_jis", "薬"),
        ("euc_kr", "약"),
        ("macroman", "éa"),
    ],
)
@pytest.mark.parametrize("ending", ["xpt", "sav", "dta"])
def test_statistical_files(ending, encoding, label, tmp_path):
    path, table = tmp_path / f"a.{ending}", pd.DataFrame({"rx": ["QQ", "b"], "y": [0.0, 1.0]})
    getattr(pyreadstat, f"write_{ending.replace('xpt', 'xport')}")(table, str(path))
    path.write_bytes(path.read_bytes().replace(b"QQ", label.encode(encoding)))
    with pytest.raises(ScmsimError, match="encoding="):
        labels(path)
    assert labels(path, encoding=encoding) == [label, "b"]


def test_every_reader_takes_it(tmp_path):
    table = pd.DataFrame({"X": [0, 0, 1, 1] * 10, "Y": [0, 1, 1, 1] * 10})
    table.to_csv(path := tmp_path / "a.csv", index=False, encoding="utf-16-le")
    graph, told = Graph("X -> Y"), {"encoding": "utf-16-le"}
    assert graph.effect(path, "X", "Y", **told).estimate == pytest.approx(0.5)
    assert SCM.fit(graph, path, **told).effect("X", "Y") == pytest.approx(0.5, abs=0.05)
    graph.bounds(path, "X", "Y", **told)
    graph.identify("Y", do="X").probability(path, {"Y": 1}, do={"X": 0}, **told)
    assert len(Graph("X, Y").test(path, **told)) == 1
    assert Records.from_table(path, greedy_casino.study().bandit, **told).observational == 40
    ran = CliRunner().invoke(app, ["classes", str(path), "--encoding", "utf-16-le"])
    assert "40 patients" in ran.output
