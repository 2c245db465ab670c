"""A table as people really save it reads as the clean one does, or says why it cannot."""

import csv

import openpyxl
import pandas as pd
import pytest

from scmsim import ScmsimError
from scmsim.data.reading import read_trial
from scmsim.data.request import Request
from scmsim.io.files import write_table
from scmsim.tables.sheet import read_table

NAMES = ["drug", "well", "dose"]
ROWS = [
    ["None", "yes", 1.5],
    ["Héparine", "no", 1234.25],
    ["None", "no", 20],
    ["Héparine", "yes", 3],
]
CLEAN = "drug,well,dose\nNone,yes,1.5\nHéparine,no,1234.25\nNone,no,20\nHéparine,yes,3\n"
BODY = CLEAN.partition("\n")[2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1234", "1.234"),
    "spaced thousands": EUROPEAN.replace("1234", "1\u00a0234"),
    "quoted thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "separator hint": "sep=;\n" + EUROPEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "title": "Trial of a drug, dose by dose\n\n" + CLEAN,
    "padded title": "drug,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",yes", ', "yes"'),
    "case": CLEAN.replace("drug,well", "DRUG,Well").replace("None,no", "NONE,NO"),
    "words for yes": CLEAN.replace("None,yes", "None,TRUE").replace("None,no", "None,0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": "drug,well,dose\n" + BODY.replace("\n", ",\n"),
    "no last newline": CLEAN.strip(),
    "joined files": CLEAN.replace("None,no", "drug,well,dose\nNone,no"),
    "total": CLEAN + "Total,2,1258.75\n",
    "footer": CLEAN + "\nExported on Monday\n",
    "write.csv": '"",'
    + "\n".join(f'"{i}",' * bool(i) + row for i, row in enumerate(CLEAN.split())),
    "write.table": "\n".join(
        f'"{i}" ' * bool(i) + row.replace(",", " ") for i, row in enumerate(CLEAN.split())
    ),
}


def saved(tmp_path, content):
    path = tmp_path / "trial.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(data, good=None, decimal=None):
    return read_trial(read_table(data, NAMES, decimal), Request("drug", "well", good))


def assert_clean(table):
    assert table.arms == ["None", "Héparine"]
    assert table.arm.tolist() == [0, 1, 0, 1]
    assert table.outcomes.values.tolist() == [1, 0, 0, 1]
    assert table.origin.column("dose").numbers().tolist() == [1.5, 1234.25, 20, 3]


@pytest.mark.parametrize("form", FORMS)
def test_text_files(form, tmp_path):
    assert_clean(read(saved(tmp_path, FORMS[form])))


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    frame.to_parquet(tmp_path / "trial.parquet")
    typed = frame.assign(well=frame["well"] == "yes").astype({"drug": "category"})
    for data in (
        frame,
        typed,
        typed.convert_dtypes(),
        frame.set_index("drug"),
        tmp_path / "trial.parquet",
    ):
        assert_clean(read(data))


def test_a_workbook_with_a_cover_sheet_a_title_and_a_copy(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "trial.xlsx"
    book.active.append(["Notes", "on the trial"])
    data = book.create_sheet("data")
    for row in [["Results"], [], [None, *NAMES], *([None, *row] for row in ROWS), [], [" "]]:
        data.append(row)
    book.save(path)
    assert_clean(read(path))
    book.copy_worksheet(data)
    book.save(path)
    with pytest.raises(ScmsimError, match=r"fit alike.*trial.xlsx#data"):
        read(path)
    assert_clean(read(f"{path}#data"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("well", "cured"), "no column 'well'.*'drug', 'cured', 'dose'"),
        (CLEAN.replace("dose", "well"), "2 columns called 'well'"),
        ("\n" + CLEAN.replace("1234.25", "5ish"), "row 4, column 'dose': '5ish' is not a number"),
        (CLEAN.replace("1.5", "1,5"), "Row 2 has more cells"),
        (CLEAN.replace(",20", ',"20'), "Row 4 has a quotation mark"),
        (CLEAN.replace("yes", "cured"), "holds 'cured', 'no'. Name the good one"),
        (CLEAN.replace("yes", "1").replace(",no", ",2"), "holds 1, 2. Name the good one"),
        (CLEAN.replace("None,no", "None,maybe"), "'maybe'. Name the good one"),
        (CLEAN.replace("yes", "1").replace("ne,no,1", "ne,0,1").replace(",no", ",99"), "good one"),
        (CLEAN.replace(",no", ",yes"), "Every patient has well = 'yes'"),
        (CLEAN.replace("Héparine", "None"), "2 to 100 arms"),
        ("drug;well;dose\na;1;1,500\nb;0;20\n", "row 2.*'1,500' may have decimals or thousands"),
        ("drug,well,dose\n", "no rows"),
        ("", "empty"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "not text"),
    ],
)
def test_faults_are_named(content, message, tmp_path):
    with pytest.raises(ScmsimError, match=message):
        read(saved(tmp_path, content)).origin.column("dose").numbers()


def test_the_decimal_mark_comes_from_the_option_or_from_other_columns(tmp_path):
    path = saved(tmp_path, "drug;well;dose\na;1;1,500\nb;0;20\n")
    assert read(path, decimal=",").origin.column("dose").numbers()[0] == 1.5
    assert read(path, decimal=".").origin.column("dose").numbers()[0] == 1500
    path = saved(tmp_path, "drug;well;dose;age\na;1;1.500;60,5\nb;0;20;70\n")
    assert read(path).origin.column("dose").numbers()[0] == 1500


@pytest.mark.parametrize(
    ("cells", "good", "values", "sign"),
    [
        ([1, 0, 0, 1], 0, [0, 1, 1, 0], 1),
        ([1, 0, 0, 1], "lower", [0, 1, 1, 0], 1),
        ([True, False, False, True], "no", [0, 1, 1, 0], 1),
        ([1.0, 2.0, 2.0, 1.0], "2", [0, 1, 1, 0], 1),
        (["+", "-", "-", "+"], "+", [1, 0, 0, 1], 1),
        (["Cured", "dead", "ill", "cured"], "CURED", [1, 0, 0, 1], 1),
        ([3.5, 1, 0, 7], None, [3.5, 1, 0, 7], 1),
        ([3.5, 1, 0, 7], "lower", [3.5, 1, 0, 7], -1),
    ],
)
def test_the_good_outcome(cells, good, values, sign):
    outcomes = read(pd.DataFrame({"drug": list("abab"), "well": cells}), good).outcomes
    assert (outcomes.values.tolist(), outcomes.sign) == (values, sign)


def test_rows_left_out_are_counted_by_reason(tmp_path):
    table = read(saved(tmp_path, CLEAN + ",yes,1\nNone,NA,2\nrare,,3\n"))
    assert_clean(table)
    assert table.left_out == {"no value for 'drug'": 1, "no value for 'well'": 2}


def test_an_operation_called_total_is_no_total():
    frame = pd.DataFrame({"drug": ["partial", "total"] * 2, "well": [0, 1, 1, 0]})
    assert read(frame).arm.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_formulas_stay_text_and_read_back(ending, tmp_path):
    path, texts = tmp_path / f"out.{ending}", ["=1+1", "@x", "-é"]
    write_table(pd.DataFrame({"=name": texts, "n": [-1, 2, 3]}), path)
    if ending == "csv":
        assert path.read_text("utf-8-sig").split() == ["'=name,n", "'=1+1,-1", "'@x,2", "'-é,3"]
    else:
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}
    assert read_table(path).column("=name").labels.values == texts


def test_a_carriage_return_in_a_label_stays_in_its_cell(tmp_path):
    labels = ["a\r=1+1", "\r=2", "plain"]
    write_table(pd.DataFrame({"label": pd.Categorical(labels), "n": 1}), tmp_path / "a.csv")
    with open(tmp_path / "a.csv", newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["label", "a\r=1+1", "'\r=2", "plain"]
