"""Find the table in an Excel workbook. Rows are numbered as Excel shows them."""

from bisect import bisect_left
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError, listing
from scmsim.tables.excel_cells import Tab, xls_tabs, xlsx_tabs
from scmsim.tables.headers import ROWS_SEARCHED, Header, best_header

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
#: A table of more cells than this must have one in a hundred filled.
MOST_SCATTERED = 10**6


def read_workbook(
    path: Path, wanted_tab: str | None, wanted: Collection[str], encoding: str | None
) -> pd.DataFrame:
    is_old = path.suffix.lower() == ".xls"
    tabs = xls_tabs(path, wanted_tab, encoding) if is_old else xlsx_tabs(path, wanted_tab)
    found = []
    for tab in tabs:
        _fill_merged(tab)
        if (header := _header(tab, wanted)).row >= 0:
            found.append((header, tab))
    if not found:
        raise ScmsimError("It is empty.")
    header, tab = max(found, key=lambda pair: pair[0][:2])
    fitting = [other.name for its, other in found if its[:2] == header[:2]]
    if len(fitting) > 1:
        raise ScmsimError(
            f"Its sheets {listing(fitting)} fit alike. Name one, as in {path.name}#{fitting[0]}."
        )
    return _table(tab, top=sorted(tab.rows)[header.row])


def _fill_merged(tab: Tab) -> None:
    """A value that is merged down a column belongs to each of its rows that holds anything."""
    numbers = sorted(tab.rows)
    for first, end, column in tab.merged:
        if column in tab.rows.get(first, ()):
            for row in numbers[bisect_left(numbers, first) : bisect_left(numbers, end)]:
                tab.rows[row][column] = tab.rows[first][column]


def _header(tab: Tab, wanted: Collection[str]) -> Header:
    opening = sorted(tab.rows)[:ROWS_SEARCHED]
    return best_header([list(map(str, tab.rows[row].values())) for row in opening], wanted)


def _table(tab: Tab, top: int) -> pd.DataFrame:
    """The rows and columns that hold anything, from the header in row `top` down."""
    # A header may take several rows, and then a column's name is in the lowest that has one.
    end = max((end for first, end, _ in tab.merged if first == top), default=top + 1)
    numbers = sorted(tab.rows)
    names = {c: name for row in numbers if top <= row < end for c, name in tab.rows[row].items()}
    body = {row: tab.rows[row] for row in numbers if row >= end}
    columns = sorted(set(names).union(*body.values()))
    if len(body) * len(columns) > max(MOST_SCATTERED, 100 * sum(map(len, body.values()))):
        raise ScmsimError(
            f"The cells of its sheet {tab.name!r} are scattered over {len(body):,} rows and "
            f"{len(columns):,} columns. Past {MOST_SCATTERED:,} cells, one in a hundred must be "
            "filled. Copy the table alone to a new sheet."
        )
    places = {column: place for place, column in enumerate(columns)}
    cells = np.full((len(body), len(columns)), None, object)
    for line, filled in zip(cells, body.values(), strict=True):
        for column, value in filled.items():
            line[places[column]] = value
    return pd.DataFrame(cells, list(body), [names.get(c, "") for c in columns], dtype=object)
