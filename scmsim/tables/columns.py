"""One column of a user's table, read as labels or as numbers."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.tables.numerals import Numerals

# "None" is not among these: it is a common name for an arm.
MISSING = {"", "na", "n/a", "n.a.", "nan", "nat", "<na>", "#n/a", "null", ".", "?", "-", "–", "—"}
_FORMULA_ERRORS = {"#ref!", "#div/0!", "#value!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]|_x00[01][0-9A-F]_")
_DIGIT = re.compile(r"\d")
_SHORT_NUMBER = re.compile(r"(-?)0*(\d+)(?:[.,](\d\d?))?")
_TRUTHS = dict.fromkeys(["1", "yes", "y", "true", "t"], 1) | dict.fromkeys(
    ["0", "no", "n", "false", "f"], 0
)


class ColumnLabels(NamedTuple):
    """`codes` index the other two, and are -1 where the cell is missing."""

    codes: Array
    keys: list[str]
    spellings: list[Any]

    @property
    def values(self) -> list[Any]:
        """As the table mostly spells them. Whole numbers are ints."""
        whole = all(re.fullmatch(r"-?\d{1,18}", key) for key in self.keys)
        return list(map(int, self.keys)) if whole else self.spellings


@dataclass(eq=False)
class Grid:
    """A table's raw cells, and what is known of how its numbers are written."""

    frame: pd.DataFrame
    name: str
    decimal: str | None
    separator: str | None
    #: What was done with unusual cells, by the column's name.
    notes: dict[str, list[str]] = field(default_factory=dict)

    def note(self, column: str, text: str) -> None:
        if text not in self.notes.setdefault(column, []):
            self.notes[column].append(text)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that the first rows show anywhere."""
        texts = self.frame.head(1000).select_dtypes(exclude="number").to_numpy(object).ravel()
        return Numerals(list(map(tidy, texts))).marks


@dataclass(frozen=True)
class Column:
    """`codes` index the `distinct` values, and are -1 where the cell is missing."""

    sheet: Grid
    name: str
    rows: pd.Index
    codes: Array
    distinct: Array
    #: Whether pandas had it as categories, which are labels even if they are numbers.
    is_categorical: bool = False

    @classmethod
    def of(cls, sheet: Grid, name: str, cells: pd.Series) -> "Column":
        if cells.dtype.kind == "m":
            sheet.note(name, f"The durations in {name!r} are counted in days.")
            cells = cells / pd.Timedelta(days=1)
        codes, found = pd.factorize(cells)
        distinct = np.asarray(found)
        if distinct.dtype == object:
            distinct = pd.Series(distinct, dtype=object).infer_objects().to_numpy()
        is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        column = cls(sheet, name, cells.index, codes.astype(np.int32), distinct, is_categorical)
        if distinct.dtype.kind in "biuf":
            return column
        texts = list(map(tidy, found.tolist()))
        column = replace(column, distinct=np.array(texts, object))
        lowered = pd.Index(texts, dtype="string[pyarrow]").str.lower()
        if (broken := lowered.isin(_FORMULA_ERRORS)).any():
            reason = "is the error of a formula, and counts as missing"
            sheet.note(name, str(column.complaint(np.append(broken, False)[codes], reason)))
        return column._blanked(broken | lowered.isin(MISSING - {"-"} if "+" in texts else MISSING))

    def without(self, values: Iterable[Any]) -> "Column":
        """With these values missing."""
        if not (keys := list(map(key_of, values))):
            return self
        own = pd.Series(list(map(key_of, self.distinct.tolist())), dtype=object)
        numbers, codes = (pd.to_numeric(each, errors="coerce") for each in (own, pd.Series(keys)))
        return self._blanked((own.isin(keys) | numbers.isin(codes.dropna())).to_numpy())

    def labelled(self, labels: Mapping[Any, str]) -> "Column":
        """With each code replaced by its value label."""
        if not labels:
            return self
        texts = pd.Series([*map(labels.get, self.distinct.tolist()), None])
        return Column.of(self.sheet, self.name, texts.take(self.codes).set_axis(self.rows))

    def _blanked(self, blank: Array) -> "Column":
        codes = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[self.codes]
        return replace(self, codes=codes.astype(np.int32), distinct=self.distinct[~blank])

    @property
    def missing(self) -> Array:
        return self.codes < 0

    def only(self, kept: Array) -> "Column":
        """These rows, and only the values that they hold."""
        if kept.all():
            return self
        codes = self.codes[kept]
        used = np.bincount(codes + 1, minlength=len(self.distinct) + 1)[1:] > 0
        codes = np.append(np.cumsum(used) - 1, -1)[codes]
        distinct = self.distinct[used]
        return replace(self, rows=self.rows[kept], codes=codes, distinct=distinct)

    @cached_property
    def labels(self) -> ColumnLabels:
        """Values that differ only in case, spaces or a needless .0 are one label."""
        merged, keys = pd.factorize(np.array(list(map(key_of, self.distinct.tolist())), object))
        if len(keys) == len(merged):
            return ColumnLabels(
                self.codes.astype(np.int32, copy=False), keys.tolist(), self.distinct.tolist()
            )
        counts = np.bincount(self.codes + 1, minlength=len(merged) + 1)[1:]
        usual = np.empty(len(keys), np.int64)
        by_count = np.argsort(-counts, kind="stable")[::-1]
        usual[merged[by_count]] = by_count
        codes = np.append(merged, -1).astype(np.int32)[self.codes]
        return ColumnLabels(codes, keys.tolist(), self.distinct[usual].tolist())

    @property
    def is_numeric(self) -> bool:
        """Whether most of its cells hold numbers. Bands such as <65 and ≥65 are labels."""
        if self.distinct.dtype == object and not any(map(_DIGIT.search, self.distinct)):
            return False
        if (numerals := self._numerals) is None:
            return True
        plain = numerals.valid & ~numerals.bounded
        counted = numerals.valid if plain.sum() > 2 else plain
        return bool(2 * counted[self.codes[~self.missing]].sum() > (~self.missing).sum())

    def numbers(self) -> Array:
        """NaN where the cell is missing."""
        if self._numerals is None:
            values = self.distinct.astype(float)
        else:
            values = self._numerals.values(self._decimal_mark(self._numerals))
        if not np.isfinite(values).all():
            raise self.complaint(
                np.isin(self.codes, np.flatnonzero(~np.isfinite(values))),
                "is not a number. Correct it, or empty the cell if it is unknown",
            )
        if self._numerals is not None and self._numerals.bounded.any():
            reason = "lies beyond a limit. <x counts as half of a positive x, and >x as x"
            rows = np.append(self._numerals.bounded, False)[self.codes]
            self.sheet.note(self.name, str(self.complaint(rows, reason)))
        return np.append(values, np.nan)[self.codes]

    def complaint(self, faulty: Array, reason: str) -> ScmsimError:
        """An error about the first of the faulty rows."""
        first, others = int(faulty.argmax()), int(faulty.sum()) - 1
        value = "" if self.codes[first] < 0 else self.distinct.tolist()[self.codes[first]]
        more = f" {others:,} more {'row is' if others == 1 else 'rows are'} so." if others else ""
        return ScmsimError(
            f"{self.sheet.name}, row {self.rows[first]}, column {self.name!r}: "
            f"{value!r} {reason}.{more}"
        )

    @cached_property
    def _numerals(self) -> Numerals | None:
        return Numerals(self.distinct) if self.distinct.dtype == object else None

    def _decimal_mark(self, numerals: Numerals) -> str:
        if not numerals.ambiguous.any():
            return "."
        marks = {self.sheet.decimal} if self.sheet.decimal else numerals.marks
        has_comma = numerals.texts[numerals.ambiguous].str.contains(",").any()
        if not marks:
            marks = self.sheet.decimal_marks if has_comma or self.sheet.separator == ";" else {"."}
        if len(marks) != 1:
            raise self.complaint(
                np.append(numerals.ambiguous, False)[self.codes],
                "may have decimals or thousands. Name the decimal mark with decimal=',' or '.'",
            )
        return next(iter(marks))


def tidy(value: object) -> str:
    """Text without stray spaces, control characters, or an apostrophe before a formula."""
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    if not text.isprintable() or "_x00" in text:
        text = _CONTROLS.sub("", text.replace("_x000D_", " "))
    text = " ".join(text.split())
    return text[1:] if text[:2] in ("'=", "'@", "'+", "'-") else text


def key_of(value: object) -> str:
    """The form in which two labels are compared."""
    if type(value) is int:
        return str(value)
    key = tidy(value).casefold()
    if number := _SHORT_NUMBER.fullmatch(key):
        sign, whole, fraction = number.groups("")
        return sign + whole + (f".{fraction}" if fraction.strip("0") else "")
    return key


def truths(keys: Iterable[str]) -> list[int] | None:
    """1 or 0 for each, if all are words for yes and no."""
    found = [_TRUTHS.get(key, -1) for key in keys]
    return None if -1 in found else found
