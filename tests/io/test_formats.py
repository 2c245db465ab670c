"""The same trial in each format gives the same result, and a damaged file a message."""

import design_worlds as worlds
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from design_worlds import ROLES
from pytest import approx

from scmsim import SCM, Graph, ScmsimError
from scmsim.attacks import audit
from scmsim.nets import EffectEstimator
from scmsim.tables.sheet import read_table

TABLE = worlds.strata(np.random.default_rng(0), 60)[0].sort_values("site", ignore_index=True)
TABLE["y"] = TABLE["y"].round(2).mask(TABLE.index == 5)
CODED = TABLE.assign(rx=np.where(TABLE["rx"] == "drug", 1.0, 2.0))
LABELS = {"variable_value_labels": {"rx": {1: "drug", 2: "placebo"}, "age": {30: "youngest"}}}
NORTH = int((TABLE["site"] == "north").sum())


def result(data, **options):
    return audit(data, **ROLES, strata="site", **options)


def old_workbook(path):
    book = xlwt.Workbook()
    tab = book.add_sheet("trial", cell_overwrite_ok=True)
    for row, cells in enumerate([list(TABLE), *TABLE.astype(object).fillna("").to_numpy()]):
        for column, cell in enumerate(cells):
            tab.write(row, column, cell)
    tab.write_merge(1, NORTH, 5, 5, "north")
    book.save(path)


def merged_workbook(path):
    """With a title, a header of two rows, each site written once, and a broken formula."""
    TABLE.to_excel(path, index=False, startrow=1)
    book = openpyxl.load_workbook(path)
    tab = book.active
    tab.insert_rows(3)
    tab["A1"], tab["B2"], tab["B3"], tab["C2"], tab["C3"] = (
        "A trial",
        "Baseline",
        "age",
        None,
        "weight",
    )
    tab["E9"] = "#REF!"
    for cells in ("A1:F1", "A2:A3", "B2:C2", "D2:D3", "E2:E3", "F2:F3", f"F4:F{NORTH + 3}"):
        tab.merge_cells(cells)
    book.save(path)


WRITERS = {
    "a.csv.gz": lambda path: TABLE.to_csv(path, sep=";", decimal=",", index=False),
    "a.dta": lambda path: pyreadstat.write_dta(CODED, path, **LABELS),
    "a.sav": lambda path: pyreadstat.write_sav(CODED, path, **LABELS),
    "a.xpt": lambda path: pyreadstat.write_xport(TABLE, path),
    "a.xls": old_workbook,
    "a.xlsx": merged_workbook,
    "a.parquet": lambda path: TABLE.assign(
        rx=TABLE["rx"].map(str.encode), scan=b"\xff\x00", visits=[[1, 2]] * 60
    ).to_parquet(path),
    "a.csv": lambda path: TABLE.assign(rx=TABLE["rx"] + ["", "\x01", "\x7f"] * 20).to_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format(name, tmp_path):
    WRITERS[name](str(tmp_path / name))
    found, clean = result(tmp_path / name), result(TABLE)
    assert list(found.arms.index) == ["placebo", "drug"]
    assert found.arms.to_numpy() == approx(clean.arms.to_numpy())
    assert (
        read_table(tmp_path / name, ["rx"]).column("age").numbers().tolist()
        == TABLE["age"].tolist()
    )
    assert any("row 9, column 'y': '#REF!'" in note for note in found.notes) == (name == "a.xlsx")


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.csv", "a.xpt")])
def test_a_damaged_file_gets_a_message(name, tmp_path):
    WRITERS[name](str(path := tmp_path / name))
    content = path.read_bytes()
    for damaged in (
        content[:200],
        b"rx,y\n1,2\n",
        content[:100] + bytes(len(content) - 200) + content[-100:],
    ):
        path.write_bytes(damaged)
        with pytest.raises(ScmsimError, match=name):
            result(path)


def test_codes_stand_for_their_value_labels(tmp_path):
    words = dict(enumerate(["none", "slight", "moderate", "severe"]))
    table = CODED.assign(y=1.0 * (CODED["id"] % 4))
    labels = LABELS["variable_value_labels"] | {"y": words}
    pyreadstat.write_sav(table, str(path := tmp_path / "a.sav"), variable_value_labels=labels)
    right = result(table, good=[0, 1], reference=2).average_effect
    for good in ("0,1", ["None", "slight"]):
        assert result(path, good=good, arms=(1, "placebo")).average_effect == approx(right)
    assert result(path, good="lower").average_effect == approx(
        result(table, good="lower", reference=2).average_effect
    )
    with pytest.raises(ScmsimError, match="never 'slihgt'"):
        result(path, good="none,slihgt")


def test_a_laboratorys_limits():
    sheet = read_table(
        pd.DataFrame({"crp": ["<2", "3.5", "< 2", "≥100", "7", "9"], "band": ["<65", "≥65"] * 3})
    )
    assert sheet.column("crp").numbers().tolist() == [1, 3.5, 1, 100, 7, 9]
    assert not sheet.column("band").is_numeric
    table = TABLE.assign(y=TABLE["y"].astype(object).mask(TABLE["y"] < 10, "<10"))
    assert any("'<10' lies beyond a limit" in note for note in result(table).notes)


def test_control_characters_can_be_written_back(tmp_path):
    found = result(TABLE.assign(id=[f"P\x02{number}" for number in range(60)]), patient="id")
    found.write_patients(tmp_path / "patients.xlsx")
    assert pd.read_excel(tmp_path / "patients.xlsx")["id"][0] == "P 0"


def test_an_estimator_reads_labels_as_an_audit_does():
    rng = np.random.default_rng(0)
    X, treated = pd.DataFrame({"sex": rng.choice(["f", "F", " f", "m"], 400)}), np.arange(400) % 2
    model = EffectEstimator().fit(X, rng.normal(4 * treated * (X["sex"] == "m")), treatment=treated)
    effects = model.effect(pd.DataFrame({"sex": ["f", "F", "M"]}))
    assert model.encode(X).shape[1] == 2
    assert effects[0] == effects[1] < effects[2] - 2
    with pytest.raises(ScmsimError, match="Pass the column itself"):
        model.fit(X.assign(rx=treated), treated, treatment=["rx"])


XMLBIF = """<?xml version="1.0" encoding="{encoding}"?>
<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*> <!ATTLIST BIF VERSION CDATA #REQUIRED>]>
<BIF VERSION="0.3"><NETWORK><NAME>ward</NAME>
<VARIABLE TYPE="nature"><NAME>âge</NAME><OUTCOME>young</OUTCOME><OUTCOME> 60 &amp; over </OUTCOME>
  <PROPERTY>position = (1, 2)</PROPERTY></VARIABLE>
<VARIABLE><NAME>dose</NAME><OUTCOME>0</OUTCOME><OUTCOME>1</OUTCOME><OUTCOME>2</OUTCOME></VARIABLE>
<VARIABLE><NAME>well</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<DEFINITION><FOR>âge</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>dose</FOR><TABLE>0.2 0.3 0.5</TABLE></DEFINITION>
<DEFINITION><FOR>well</FOR><GIVEN>âge</GIVEN><GIVEN>dose</GIVEN>
  <TABLE>0.9 0.1  0.8 0.2  0.7 0.3 <!-- the old -->
         0.6 0.4  0.5 0.5  0.4 0.6</TABLE></DEFINITION>
</NETWORK></BIF>
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_xmlbif_runs_through_the_last_parent_fastest(tmp_path, encoding):
    (tmp_path / "ward.xml").write_text(XMLBIF.format(encoding=encoding), encoding)
    world = SCM.from_bif(tmp_path / "ward.xml")
    found = [
        world.probability({"well": "yes"}, given={"âge": age, "dose": dose})
        for age in ("young", "60 & over")
        for dose in "012"
    ]
    assert found == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.2 0.3 0.5", "0.2 0.8", "line 9: 'dose' needs 3 probabilities"),
        ("0.2 0.3 0.5", "0,2 0,3 0,5", "line 9: expected probabilities"),
        ("<GIVEN>dose", "<GIVEN>Dose", "line 10: 'Dose' is not declared. Did you mean 'dose'"),
        ('"nature"', '"decision"', "line 4: 'âge' is a decision node"),
        ("</NETWORK>", "", "line 13: the XML cannot be read"),
        ("BIF", "smile", "not one network in XMLBIF"),
    ],
)
def test_a_fault_in_xmlbif_is_named_with_its_line(tmp_path, old, new, message):
    (tmp_path / "ward.xml").write_text(XMLBIF.format(encoding="utf-8").replace(old, new), "utf-8")
    with pytest.raises(ScmsimError, match=message):
        SCM.from_bif(tmp_path / "ward.xml")


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("bmi.2", "bmi.2"),
        ("2nd_dose", "2nd_dose"),
        (".5", ".5"),
        ("my.graph", "my.graph"),
        ('"BP (mmHg) >= 140"', "BP (mmHg) >= 140"),
        (r'"a \"b\" [latent] -> {c}"', 'a "b" [latent] -> {c}'),
        (r'"mg\day"', r"mg\day"),
        ('"long " + "name"', "long name"),
        ('"two\\\nlines"', "twolines"),
    ],
)
def test_every_kind_of_dagitty_name(written, name):
    graph = Graph(
        f'strict dag "my study" {{ bb="0,0,1,1" graph [a=b]\n{written} [pos="0,1",label=u]\n'
        f'U ["u"] {written} -> Y; U -> {{ {written} Y }} }}'
    )
    for read in (graph, Graph(graph.to_dagitty())):
        assert set(read.variables) == {name, "Y"}
        with pytest.raises(ScmsimError, match="bounds"):
            read.identify("Y", do=name)
