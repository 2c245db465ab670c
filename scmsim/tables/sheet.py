"""The one reader of users' tables, whatever their format."""

import copy
import gzip
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError, error_text, require_one_name, suggestion
from scmsim.tables.cells import with_plain_cells
from scmsim.tables.columns import MISSING, Column, Grid, key_of, tidy
from scmsim.tables.decoding import NAME_THE_ENCODING, decoded, require_encoding
from scmsim.tables.delimited import read_delimited
from scmsim.tables.headers import folded
from scmsim.tables.statistical_files import READERS, read_statistical
from scmsim.tables.workbooks import WORKBOOKS, read_workbook

Data: TypeAlias = pd.DataFrame | str | os.PathLike[str]

MOST_BYTES = 2**31 - 1
_SUMMARIES = r"(grand )?(totals?|sum|mean|average):?"


class Sheet(Grid):
    """A table's rows, without the empty ones. The frame's index says what each row is called."""

    is_repeated = False

    def __init__(
        self,
        frame: pd.DataFrame,
        name: str,
        decimal: str | None,
        separator: str | None = None,
        encoding: str | None = None,
    ) -> None:
        frame = with_plain_cells(frame, encoding)
        super().__init__(frame[~_is_filler(frame)], name, decimal, separator, encoding)
        #: For the columns of a Stata, SPSS or SAS file that have them, the label of each code.
        self.value_labels: dict[str, dict[Any, str]] = {}
        self._missing_codes: dict[int, Iterable[Any]] = {}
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
        """`place` picks a column that nobody named, in a scan of them all. Each is parsed once.

        One with an uncalculated formula is refused by name, and is empty by place.
        """
        key = self.position(name) if place is None else place, name
        if key not in self._parsed:
            self._parsed[key] = self.coded(name, key[0]).labelled(self._labels_at(key[0]))
        if place is None:
            self._parsed[key].require_calculated()
        return self._parsed[key]

    def coded(self, name: str, place: int | None = None) -> Column:
        """With its codes in place of any value labels."""
        place = self.position(name) if place is None else place
        return Column.of(self, name, self.frame.iloc[:, place]).without(self._missing_at(place))

    def _missing_at(self, place: int) -> list[Any]:
        """The values that were named as missing, and the codes whose value labels say so."""
        given, name = list(self._missing_codes.get(place, ())), self.names[place]
        labels = {key_of(c): key_of(text) for c, text in self.value_labels.get(name, {}).items()}
        for key in map(key_of, given):
            if labels.get(key, key) != key and key in labels.values():
                raise ScmsimError(
                    f"In {name!r}, missing= (--missing) {key} is both the code for {labels[key]!r} "
                    "and the label of another code. Empty the cells that are unknown instead."
                )
        # A dash may be the opposite of +, and an empty label says nothing.
        meant = {*map(key_of, given), *(MISSING - {"", "-", "–", "—"})}
        return [*given, *(code for code, label in labels.items() if label in meant)]

    def labels_of(self, name: str) -> dict[str, str]:
        """The value label for each code, by the code's key."""
        return {key_of(code): text for code, text in self._labels_at(self.position(name)).items()}

    def with_missing(self, codes: Mapping[str, Iterable[Any]]) -> "Sheet":
        """A copy in which these values of these columns are missing."""
        sheet, by_place = copy.copy(self), {self.position(n): given for n, given in codes.items()}
        sheet._missing_codes = self._missing_codes | by_place
        sheet._parsed = {key: c for key, c in self._parsed.items() if key[0] not in by_place}
        return sheet

    def repeated(self, counts: np.ndarray) -> "Sheet":
        """A copy with each row so many times."""
        sheet = copy.copy(self)
        sheet.frame = self.frame.iloc[np.arange(len(self)).repeat(counts)]
        sheet._parsed, sheet.is_repeated = {}, True
        return sheet

    def _labels_at(self, place: int) -> dict[Any, str]:
        """A column with labels for only some codes, as on the ends of a scale, holds amounts."""
        labels = self.value_labels.get(self.names[place], {})
        if labels and self.frame.iloc[:, place].dropna().isin(list(labels)).all():
            return labels
        return {}

    def require_distinct(self, names: Sequence[str]) -> None:
        places = list(map(self.position, names))
        for name, place in zip(names, places, strict=True):
            if places.count(place) > 1:
                raise ScmsimError(f"The column {name!r} is named twice. Give each column one role.")


def read_table(
    data: Data,
    wanted: Collection[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
) -> Sheet:
    """The `wanted` names, which need not all be there, show the header, separator and sheet."""
    if decimal not in (None, ".", ","):
        raise ScmsimError(f"decimal must be '.' or ',', not {decimal!r}.")
    if encoding is not None:
        require_encoding(encoding)
    if isinstance(data, pd.DataFrame):
        return Sheet(_with_named_index(data), "The table", decimal, encoding=encoding)
    if not isinstance(data, str | os.PathLike):
        raise ScmsimError(f"A table is a DataFrame or a file's path, not a {type(data).__name__}.")
    path, tab, separator = Path(data), None, None
    if not path.exists() and "#" in str(path):
        book, _, tab = str(path).rpartition("#")
        path = Path(book)
    ending, labels = path.suffix.lower(), dict[str, dict[Any, str]]()
    try:
        _require_small(path.stat().st_size)
        if ending in WORKBOOKS:
            frame = read_workbook(path, tab, wanted, encoding)
        elif ending in (".parquet", ".pq", *READERS):
            frame, labels = (
                read_statistical(path, encoding)
                if ending in READERS
                else (pd.read_parquet(path), {})
            )
            frame = _with_named_index(frame).set_axis(range(1, len(frame) + 1))
        else:
            with gzip.open(path) if ending == ".gz" else path.open("rb") as file:
                content = file.read(MOST_BYTES + 1 if ending == ".gz" else -1)
            _require_small(len(content))
            frame, separator = read_delimited(decoded(content, encoding), wanted)
    except Exception as problem:  # Each library has errors of its own for a damaged file.
        raise ScmsimError(f"{data} cannot be read. {_reason(problem, ending)}") from None
    sheet = Sheet(frame, str(data), decimal, separator, encoding)
    sheet.value_labels = labels
    return sheet


def _require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise ScmsimError("It is larger than 2 GB. Leave out the columns that are not needed.")


def _reason(problem: Exception, ending: str) -> str:
    if isinstance(problem, UnicodeDecodeError):
        byte = problem.object[problem.start : problem.end]
        return f"It holds {byte!r}, which cannot be decoded. {NAME_THE_ENCODING}."
    if isinstance(problem, ScmsimError) or getattr(problem, "strerror", None):
        return f"{str(getattr(problem, 'strerror', problem)).rstrip('.')}."
    return (
        f"It is damaged, or is not a {ending} file ({tidy(error_text(problem))[:200]}). Save it "
        "again, or save it as CSV."
    )


def _with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index, such as the patients' numbers, is a column too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(levels).set_axis(frame.index) if levels else frame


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
