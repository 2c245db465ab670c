"""Excel workbooks, old and new. Rows are numbered as Excel shows them."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from scmsim.errors import ScmsimError, listing, suggestion
from scmsim.tables.headers import ROWS_SEARCHED, best_header

WORKBOOKS = (".xlsx", ".xlsm", ".xls")


class _Tab(NamedTuple):
    """Each merged range is (first row, row after the last, first column), counted from 0."""

    name: str
    rows: list[Any]
    merged: list[tuple[int, int, int]]

    @property
    def grid(self) -> pd.DataFrame:
        """A value that is merged down a column belongs to each of its rows."""
        cells = pd.DataFrame(self.rows, dtype=object).to_numpy(copy=True)
        for first, end, column in self.merged:
            if first < len(cells) and column < cells.shape[1]:
                cells[first:end, column] = cells[first, column]
        return pd.DataFrame(cells, dtype=object).map(_plain).astype(object)


def read_workbook(path: Path, wanted_tab: str | None, wanted: Collection[str]) -> pd.DataFrame:
    tabs = {tab.name: tab for tab in (_old if path.suffix.lower() == ".xls" else _new)(path)}
    if wanted_tab is not None:
        if wanted_tab not in tabs:
            raise ScmsimError(f"It has no sheet {wanted_tab!r}. {suggestion(wanted_tab, tabs)}")
        tabs = {wanted_tab: tabs[wanted_tab]}
    grids = {name: tab.grid for name, tab in tabs.items()}
    headers = {
        name: best_header(grid.head(ROWS_SEARCHED).map(str).to_numpy().tolist(), wanted)
        for name, grid in grids.items()
    }
    best = max(header[:2] for header in headers.values())
    fitting = [name for name, header in headers.items() if header[:2] == best and header.row >= 0]
    if not fitting:
        raise ScmsimError("It is empty.")
    if len(fitting) > 1:
        raise ScmsimError(
            f"Its sheets {listing(fitting)} fit alike. Name one, as in {path.name}#{fitting[0]}."
        )
    grid, top = grids[fitting[0]], headers[fitting[0]].row
    # A header may take several rows, and then a column's name is in the lowest that has one.
    end = max((end for first, end, _ in tabs[fitting[0]].merged if first == top), default=top + 1)
    names = [next((name for name in grid[c].iloc[top:end][::-1] if name != ""), "") for c in grid]
    frame = grid.iloc[end:].set_axis(names, axis=1)
    return frame.where(frame != "", None).set_axis(frame.index + 1)


def _plain(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return "" if value is None else value


def _new(path: Path) -> Iterator[_Tab]:
    import openpyxl

    for tab in openpyxl.load_workbook(path, data_only=True, keep_links=False).worksheets:
        merged = [(r.min_row - 1, r.max_row, r.min_col - 1) for r in tab.merged_cells.ranges]
        yield _Tab(tab.title, list(tab.values), merged)


def _old(path: Path) -> Iterator[_Tab]:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        is_error = cell.ctype == xlrd.XL_CELL_ERROR
        return xlrd.error_text_from_code[cell.value] if is_error else cell.value

    with open(os.devnull, "w", encoding="utf-8") as quiet:
        book = xlrd.open_workbook(path, formatting_info=True, logfile=quiet)
    for tab in book.sheets():
        rows = [list(map(value, row)) for row in tab.get_rows()]
        yield _Tab(tab.name, rows, [cells[:3] for cells in tab.merged_cells])
