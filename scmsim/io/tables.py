"""The one reader of users' tables: CSV, TSV, Excel, Parquet and DataFrames."""

import os
import re
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError, listing, require_one_name, suggestion
from scmsim.io.columns import Column, Grid, tidy
from scmsim.io.delimited import read_delimited
from scmsim.io.headers import ROWS_SEARCHED, best_header, folded

Data: TypeAlias = pd.DataFrame | str | os.PathLike[str]

MOST_BYTES = 2**31 - 1
WORKBOOKS = (".xlsx", ".xlsm")
_SUMMARIES = r"(grand )?(totals?|sum|mean|average):?"


class Sheet(Grid):
    """A table's rows, without the empty ones. The frame's index says what each row is called."""

    def __init__(
        self, frame: pd.DataFrame, name: str, decimal: str | None, separator: str | None = None
    ) -> None:
        super().__init__(frame[~_is_filler(frame)], name, decimal, separator)
        self.names = list(map(tidy, frame.columns))
        self._parsed: dict[tuple[int, str], Column] = {}
        #: The number of rows that were left out, by reason.
        self.left_out: dict[str, int] = {}
        if len(self.frame) and _ends_in_a_total(self.frame):
            self.left_out[f"row {self.frame.index[-1]} is a total"] = 1
            self.frame = self.frame.iloc[:-1]
        if self.frame.empty:
            raise ScmsimError(f"{name} has no rows.")

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def stem(self) -> str:
        return Path(self.name).stem

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def position(self, name: str) -> int:
        require_one_name(name, "column")
        exact = [i for i, known in enumerate(self.names) if known == name]
        found = exact or [i for i, known in enumerate(self.names) if folded(known) == folded(name)]
        if not found:
            known = list(filter(None, self.names))
            raise ScmsimError(f"{self.name} has no column {name!r}. {suggestion(name, known)}")
        if len(found) > 1:
            raise ScmsimError(
                f"{self.name} has {len(found)} columns called {name!r}. Rename all but one."
            )
        return found[0]

    def column(self, name: str, place: int | None = None) -> Column:
        """`place` picks a column that has no name of its own. Each is parsed once."""
        key = self.position(name) if place is None else place, name
        if key not in self._parsed:
            self._parsed[key] = Column.of(self, name, self.frame.iloc[:, key[0]])
        return self._parsed[key]

    def require_distinct(self, names: Sequence[str]) -> None:
        places = list(map(self.position, names))
        for name, place in zip(names, places, strict=True):
            if places.count(place) > 1:
                raise ScmsimError(f"The column {name!r} is named twice. Give each column one role.")


def read_table(data: Data, wanted: Collection[str] = (), decimal: str | None = None) -> Sheet:
    """The `wanted` names, which need not all be there, show the header, separator and sheet."""
    if decimal not in (None, ".", ","):
        raise ScmsimError(f"decimal must be '.' or ',', not {decimal!r}.")
    if isinstance(data, pd.DataFrame):
        return Sheet(_with_named_index(data), "The table", decimal)
    if not isinstance(data, str | os.PathLike):
        raise ScmsimError(f"A table is a DataFrame or a file's path, not a {type(data).__name__}.")
    path, tab, separator = Path(data), None, None
    if not path.exists() and "#" in str(path):
        book, _, tab = str(path).rpartition("#")
        path = Path(book)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ScmsimError("It is larger than 2 GB. Leave out the columns that are not needed.")
        if path.suffix.lower() in WORKBOOKS:
            frame = _read_workbook(path, tab, wanted)
        elif path.suffix.lower() in (".parquet", ".pq"):
            frame = _with_named_index(pd.read_parquet(path))
            frame = frame.set_axis(range(1, len(frame) + 1))
        else:
            frame, separator = read_delimited(path.read_bytes(), wanted)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile, ScmsimError) as problem:
        reason = str(getattr(problem, "strerror", None) or problem).rstrip(".")
        raise ScmsimError(f"{data} cannot be read. {reason}.") from None
    return Sheet(frame, str(data), decimal, separator)


def _with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index, such as the patients' numbers, is a column too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(levels).set_axis(frame.index) if levels else frame


def _read_workbook(path: Path, tab: str | None, wanted: Collection[str]) -> pd.DataFrame:
    grids = pd.read_excel(
        path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
    )
    if tab is not None:
        if tab not in grids:
            raise ScmsimError(f"It has no sheet {tab!r}. {suggestion(tab, grids)}")
        grids = {tab: grids[tab]}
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
    grid, at = grids[fitting[0]], headers[fitting[0]].row
    frame = grid.iloc[at + 1 :].set_axis(list(grid.iloc[at]), axis=1)
    return frame.where(frame != "", None).set_axis(frame.index + 1)


def _is_filler(frame: pd.DataFrame) -> np.ndarray:
    """Empty rows, and the header again where files were joined."""
    empty, repeated = np.arange(len(frame)), np.arange(len(frame))
    for place, name in enumerate(frame.columns):
        if not len(empty) and not len(repeated):
            break
        cells = frame.iloc[:, place]
        if pd.api.types.is_numeric_dtype(cells):
            empty, repeated = empty[cells.iloc[empty].isna().to_numpy()], repeated[:0]
        else:
            empty = empty[_equals(cells.iloc[empty], "")]
            repeated = repeated[_equals(cells.iloc[repeated], str(name).strip())]
    filler = np.zeros(len(frame), bool)
    filler[empty] = True
    filler[repeated] |= frame.shape[1] > 1
    return filler


def _equals(cells: pd.Series, text: str) -> np.ndarray:
    texts = cells.astype("string[pyarrow]").str.strip(" \t\u00a0\ufeff").fillna("")
    return (texts == text).to_numpy(bool)  # type: ignore[no-any-return]


def _ends_in_a_total(frame: pd.DataFrame) -> bool:
    """A word that its column holds elsewhere too is data: "total" can be an operation."""
    for place in range(frame.shape[1]):
        cell = frame.iat[-1, place]
        if pd.isna(cell) is not True and (text := tidy(cell).lower()):
            others = (tidy(other).lower() for other in frame.iloc[:-1, place])
            return bool(re.fullmatch(_SUMMARIES, text)) and text not in others
    return False
