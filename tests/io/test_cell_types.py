"""A file's own numbers, durations and formulas are not read by way of text."""

import datetime
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from pytest import approx

from scmsim import Graph, ScmsimError
from scmsim.attacks import audit
from scmsim.tables.sheet import read_table

RNG = np.random.default_rng(0)
TRIAL = pd.DataFrame({"rx": np.arange(80) % 2, "y": RNG.normal(37, 1, 80).round(1)})
ROLES = {"treatment": "rx", "outcome": "y", "good": "higher"}


def workbook(path, table):
    book = openpyxl.Workbook()
    for row in [list(table), *table.astype(object).to_numpy().tolist()]:
        book.active.append(row)
    book.save(path)
    return book


def old_workbook(path, cells, shown="General"):
    tab = (book := xlwt.Workbook()).add_sheet("trial")
    for row, cell in enumerate(["y", *cells]):
        tab.write(row, 0, row or "id")
        tab.write(row, 1, cell, xlwt.easyxf(num_format_str=shown))
    book.save(path)
    return path


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).replace(b" />", b"/>") for name in book.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as book:
        for name, part in parts.items():
            book.writestr(name, part.replace(old, new))


@pytest.fixture(params=["frame", "xlsx"])
def column_of(request, tmp_path):
    def read(cells, decimal=None):
        data = pd.DataFrame({"id": range(len(cells)), "y": pd.Series(cells, dtype=object)})
        if request.param == "xlsx":
            workbook(tmp_path / "a.xlsx", data)
            data = tmp_path / "a.xlsx"
        return read_table(data, ["y"], decimal).column("y")

    return read


@pytest.mark.parametrize("decimal", [None, ",", "."])
@pytest.mark.parametrize(("text", "value"), [("n/a", np.nan), ("<0,5", 0.25), ("3,5", 3.5)])
def test_a_number_stays_one_beside_text(column_of, text, value, decimal):
    column = column_of([2.199, text, 1.5, 1000, 1e-7], decimal)
    assert column.numbers() == approx([2.199, value, 1.5, 1000, 1e-7], nan_ok=True)
    assert column.bounded.tolist() == [False, "<" in text, False, False, False]


@pytest.mark.parametrize(
    "odd",
    ["2,199", "5%", True, datetime.date(2020, 5, 1), datetime.time(1), datetime.timedelta(2)],
    ids=str,
)
def test_a_cell_that_is_not_plainly_a_number_is_refused(column_of, odd):
    with pytest.raises(ScmsimError, match="column 'y'"):
        column_of([1, 0.05, odd, 2.5]).numbers()


def test_a_decimal_comma_elsewhere_puts_a_point_in_doubt():
    table = pd.DataFrame({"n": ["1.200", "35"], "dose": ["1,5", "2"]})
    with pytest.raises(ScmsimError, match="decimal="):
        read_table(table).column("n").numbers()
    assert read_table(table, decimal=",").column("n").numbers().tolist() == [1200, 35]
    assert read_table(table[["n"]]).column("n").numbers().tolist() == [1.2, 35]


def test_durations_are_days(column_of, tmp_path):
    hours = [datetime.timedelta(hours=6), "n/a", datetime.timedelta(hours=36)]
    assert column_of(hours).numbers() == approx([0.25, np.nan, 1.5], nan_ok=True)
    path = old_workbook(tmp_path / "a.xls", [0.25, 1.5], "[h]:mm:ss")
    typed = pd.DataFrame({"y": pd.to_timedelta([6, 36], "h")})
    for data in (path, typed, typed.convert_dtypes(dtype_backend="pyarrow")):
        assert read_table(data).column("y").numbers().tolist() == [0.25, 1.5]


def test_parquets_decimals(tmp_path):
    table = pd.DataFrame({"y": [Decimal("2.199"), None, Decimal("3.000")], "id": 1})
    table.to_parquet(path := tmp_path / "a.parquet")
    for data in (path, pd.read_parquet(path, dtype_backend="pyarrow")):
        found = read_table(data, decimal=",").column("y").numbers()
        assert found == approx([2.199, np.nan, 3], nan_ok=True)


@pytest.mark.parametrize("name", ["z", "site"])
def test_an_uncalculated_formula_stops_only_what_uses_it(name, tmp_path):
    workbook(path := tmp_path / "a.xlsx", TRIAL.assign(**{name: [1, 2, "=1+1", 1] * 20}))
    assert audit(path, **ROLES).average_effect == approx(audit(TRIAL, **ROLES).average_effect)
    for use in ("confounders", "strata", "features"):
        with pytest.raises(ScmsimError, match=r"formula in C4 has no stored value.*Excel"):
            audit(path, **ROLES, **{use: [name]})
    with pytest.raises(ScmsimError, match="formula in C4"):
        Graph(f"{name} -> rx -> y, {name} -> y").effect(path, "rx", "y")


def test_what_a_formula_has_stored(tmp_path):
    workbook(path := tmp_path / "a.xlsx", pd.DataFrame({"id": [1, 2], "y": ["=1-1", 5]}))
    rewrite(path, b"<v/>", b"<v>0</v>")  # As XlsxWriter leaves it.
    for data in (path, old_workbook(tmp_path / "a.xls", [xlwt.Formula("1-1"), 5])):
        with pytest.raises(ScmsimError, match="formula in B2"):
            read_table(data).column("y")
    rewrite(path, b' fullCalcOnLoad="1"', b"")
    assert read_table(path).column("y").numbers().tolist() == [0, 5]
    rewrite(path, b"><f>1-1</f><v>0</v>", b' t="str"><f>""</f><v/>')
    assert read_table(path).column("y").missing.tolist() == [True, False]


@pytest.mark.parametrize("code", [99.9, -9.99, 99999999])
@pytest.mark.parametrize(
    "kind", ["float32", "Float32", "float32[pyarrow]", "category", "object", "dta", "parquet"]
)
def test_short_floats_are_the_decimals_that_were_typed(kind, code, tmp_path):
    data = pd.DataFrame({"y": [0.1, code, 37.3]}, dtype="float32")
    if kind in ("dta", "parquet"):
        path = tmp_path / f"a.{kind}"
        (data.to_stata if kind == "dta" else data.to_parquet)(path)
        data = path
    elif kind == "object":
        code = 99.9
        data = pd.DataFrame({"y": [np.float32(0.1), np.float32(code), "37,3"]}, dtype=object)
    else:
        data = data.astype(kind)
    column = read_table(data).with_missing({"y": [code]}).column("y")
    np.testing.assert_array_equal(column.numbers(), [0.1, np.nan, 37.3])


def test_a_short_float_names_an_arm():
    short = TRIAL.assign(rx=TRIAL["rx"] / 10).astype("float32")
    found = audit(short, **ROLES, arms=(0.1, 0)).average_effect
    assert found == approx(audit(TRIAL, **ROLES).average_effect, rel=1e-12)


@pytest.mark.parametrize(
    ("cells", "code"), [(["1.5", "9,999"], 9999), ([1.5, float(np.float32(99.9))], 99.9)]
)
def test_a_code_matches_however_it_is_written(cells, code):
    sheet = read_table(pd.DataFrame({"y": cells})).with_missing({"y": [code]})
    assert sheet.column("y").missing.tolist() == [False, True]


def test_missing_matches_value_labels(tmp_path):
    labels = {
        "all": {0: "No", 1: "Yes", 9: "Unknown"},
        "some": {9: "Unknown"},
        "said": {9: "N/A"},
        "shifted": {0: "1", 1: "2", 9: "10"},
    }
    table = pd.DataFrame(dict.fromkeys(labels, (0.0, 1.0, 9.0)))
    pyreadstat.write_sav(table, str(path := tmp_path / "a.sav"), variable_value_labels=labels)
    for code in (9, "9", "unknown"):
        sheet = read_table(path).with_missing({"all": [code], "some": [code]})
        for name in ("all", "some", "said"):
            assert sheet.column(name).missing.tolist() == [False, False, True]
    with pytest.raises(ScmsimError, match="both the code"):
        sheet.with_missing({"shifted": [1]}).column("shifted")


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("kind", ["formatted", "filled", "merged"])
def test_a_far_cell_costs_nothing(kind, elsewhere, tmp_path):
    book = workbook(path := tmp_path / "a.xlsx", TRIAL)
    tab = book.create_sheet("notes") if elsewhere else book.active
    tab["XFD1048576"].number_format = "0.00"
    if kind != "formatted":
        tab["D90" if kind == "merged" else "XFD1048576"] = "checked"
    if kind == "merged":
        tab.merged_cells.add("D90:XFD1048576")
    book.save(path)
    tracemalloc.start()
    column = read_table(path, ["rx", "y"]).column("y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert column.numbers()[~column.missing].tolist() == TRIAL["y"].tolist()
    assert peak < 2**23


def test_scattered_cells_are_refused(tmp_path):
    book = workbook(path := tmp_path / "a.xlsx", TRIAL)
    for place in range(100, 1200):
        book.active.cell(place, place, 1)
    book.save(path)
    with pytest.raises(ScmsimError, match="1,000,000 cells"):
        read_table(path, ["rx", "y"])
