"""CSV and its relatives, as columns of text. Rows are numbered as a spreadsheet shows them."""

import csv
import io
import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from scmsim.errors import ScmsimError
from scmsim.tables.decoding import NAME_THE_ENCODING
from scmsim.tables.headers import ROWS_SEARCHED, best_header

_SEPARATORS = ",;\t| "
_OPENING_CHARACTERS = 2**22


def read_delimited(text: str, wanted: Collection[str]) -> tuple[pd.DataFrame, str]:
    """The rows below the header, and the separator."""
    if "\0" in text:
        raise ScmsimError(
            f"It is not text, or holds a NUL character. {NAME_THE_ENCODING}, or save it as CSV "
            "(UTF-8), .xlsx or .parquet."
        )
    whole = text.replace("\r\n", "\n").replace("\r", "\n")
    openings = {mark: _opening(whole, mark) for mark in _SEPARATORS}
    headers = {mark: best_header(rows, wanted) for mark, (rows, _) in openings.items()}
    separator = max(headers, key=lambda mark: headers[mark][:2])
    (rows, ends), at = openings[separator], headers[separator].row
    if at < 0:
        raise ScmsimError("It is empty.")
    names, body = rows[at], "".join(whole.split("\n", ends[at])[ends[at] :])
    widths = [len(row) for row in rows[at + 1 :] if any(row)]
    if not widths and not body.strip():
        raise ScmsimError("It has a header and no rows.")
    if _has_row_names(names, rows[at + 1 :], separator != "," or body.startswith('"')):
        names = ["", *names]
    usual = max(len(names), int(np.median(widths or [0])))
    frame = _parsed(body, separator, usual, first_row=at + 2)
    while names and not names[-1].strip() and len(names) > 1:
        names = names[:-1]
    for column in frame.columns[len(rows[at]) + (len(names) > len(rows[at])) :]:
        if (beyond := frame[column].str.strip() != "").any():
            raise _too_long(beyond.idxmax(), separator)
    return frame.iloc[:, : len(names)].set_axis(names, axis=1), separator


def _opening(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    lines = io.StringIO(text[:_OPENING_CHARACTERS])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in itertools.islice(reader, ROWS_SEARCHED):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # An open quote, which is reported with its row if this is the separator.
        pass
    return rows, ends


def _has_row_names(names: list[str], rows: list[list[str]], plausible: bool) -> bool:
    """R's write.table gives each row one more cell than the header."""
    rows = [row for row in rows if any(row)]
    return (
        plausible
        and all(len(row) == len(names) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _parsed(body: str, separator: str, width: int, first_row: int) -> pd.DataFrame:
    # Arrow is many times faster, but takes only rows of one width with quotes at the separator.
    if separator != " " and f'{separator} "' not in body:
        names = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pyarrow.BufferReader(body.encode()),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
            )
        except pyarrow.ArrowInvalid:
            table = None
        if table is not None and len(table) == body.count("\n") + (not body.endswith("\n")):
            frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
            return frame.set_axis(frame.index + first_row)
    return _parsed_row_by_row(body, separator, width, first_row)


def _parsed_row_by_row(body: str, separator: str, width: int, first_row: int) -> pd.DataFrame:
    lines = (line.rstrip(" ") + "\n" for line in body.split("\n"))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number, parts = first_row, []
    rows: list[Any] = []
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                raise _too_long(number, separator)
            rows.append(row[:width] + [""] * (width - len(row)))
            number += 1
            if len(rows) == 2**16:
                parts.append(pd.DataFrame(rows, dtype="string[pyarrow]"))
                rows = []
    except csv.Error:
        raise ScmsimError(
            f"Row {number} has a quotation mark that does not close at the end of its cell. "
            "Close it, or remove it."
        ) from None
    parts.append(pd.DataFrame(rows, columns=range(width), dtype="string[pyarrow]"))
    return pd.concat(parts).set_axis(range(first_row, number))


def _too_long(row: int, separator: str) -> ScmsimError:
    return ScmsimError(
        f"Row {row} has more cells than the header. Put quotes around any value that holds "
        f"{separator!r}, or name the extra column."
    )
