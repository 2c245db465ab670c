"""The filled cells of Excel's sheets, old and new. Empty space between them costs nothing."""

import contextlib
import datetime
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from scmsim.errors import ScmsimError, suggestion
from scmsim.tables.cells import Uncalculated

_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


class Tab(NamedTuple):
    """`rows[row][column]` is a filled cell, and both count from 1.

    Each merged range is (first row, row after the last, first column).
    """

    name: str
    rows: dict[int, dict[int, Any]]
    merged: list[tuple[int, int, int]]


def xlsx_tabs(path: Path, wanted_tab: str | None) -> Iterator[Tab]:
    import openpyxl

    book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
    with contextlib.closing(book):
        tabs = {tab.title: tab for tab in book.worksheets}
        # A program that cannot calculate may store 0 for each formula, and leave this request.
        settings = b"".join(
            book._archive.read(part)
            for part in book._archive.namelist()
            if part.endswith("workbook.xml")
        )
        awaits_calculation = bool(re.search(rb"fullCalcOnLoad=.(1|true)", settings))
        for name in _chosen(list(tabs), wanted_tab):
            yield _xlsx_tab(tabs[name], awaits_calculation)


def _xlsx_tab(tab: Any, awaits_calculation: bool) -> Tab:
    # openpyxl's public rows hold every empty cell, and give a formula or its value but not both.
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet._reader import WorkSheetParser

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> Any:
            cell = super().parse_cell(element)
            if element.find(f"{_XML}f") is not None and _lacks_value(element, awaits_calculation):
                cell["value"] = Uncalculated(f"{get_column_letter(cell['column'])}{cell['row']}")
            return cell

    book, rows = tab.parent, {}
    with tab._get_source() as source:
        parser = Parser(
            source,
            tab._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for row, cells in parser.parse():
            if filled := _filled({cell["column"]: cell["value"] for cell in cells}):
                rows[row] = filled
    ranges = parser.merged_cells.mergeCell if parser.merged_cells else ()
    return Tab(tab.title, rows, [(r.min_row, r.max_row + 1, r.min_col) for r in ranges])


def _lacks_value(formula: Any, awaits_calculation: bool) -> bool:
    stored, kind = formula.findtext(f"{_XML}v"), formula.get("t")
    if kind == "inlineStr":
        return False
    if awaits_calculation and stored in ("0", ""):
        return True
    # A formula may well give an empty text, as IF(A2="", "", A2) does.
    return stored is None or (stored == "" and kind != "str")


def xls_tabs(path: Path, wanted_tab: str | None, encoding: str | None) -> Iterator[Tab]:
    import xlrd

    with (
        open(os.devnull, "w", encoding="utf-8") as quiet,
        xlrd.open_workbook(
            path,
            logfile=quiet,
            encoding_override=encoding,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
        ) as book,
    ):
        for name in _chosen(book.sheet_names(), wanted_tab):
            tab, rows = book.sheet_by_name(name), {}
            for row in range(tab.nrows):
                cells = {c + 1: _xls_value(tab, row, c) for c in range(tab.row_len(row))}
                if filled := _filled(cells):
                    rows[row + 1] = filled
            merged = [(top + 1, end + 1, left + 1) for top, end, left, _ in tab.merged_cells]
            yield Tab(name, rows, merged)


def _xls_value(tab: Any, row: int, column: int) -> Any:
    import xlrd
    from openpyxl.styles.numbers import is_timedelta_format

    book, cell = tab.book, tab.cell(row, column)
    if cell.ctype == xlrd.XL_CELL_DATE:
        shown = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
        if is_timedelta_format(shown):
            return datetime.timedelta(days=cell.value)
        return xlrd.xldate_as_datetime(cell.value, book.datemode)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code[cell.value]
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    # xlwt, which unlike Excel names no author, stores an empty text for each formula.
    if cell.ctype == xlrd.XL_CELL_TEXT and not cell.value and not book.user_name:
        return Uncalculated(xlrd.cellname(row, column))
    return cell.value


def _chosen(names: list[str], wanted_tab: str | None) -> list[str]:
    if wanted_tab is None:
        return names
    if wanted_tab not in names:
        raise ScmsimError(f"It has no sheet {wanted_tab!r}. {suggestion(wanted_tab, names)}")
    return [wanted_tab]


def _filled(cells: dict[int, Any]) -> dict[int, Any]:
    """Excel has one type of number, so a whole one is an int."""
    return {
        column: int(value) if isinstance(value, float) and value.is_integer() else value
        for column, value in cells.items()
        if value is not None and value != ""
    }
