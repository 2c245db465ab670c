"""One column of a user's table, read as labels or as numbers."""

import datetime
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
from scmsim.tables.cells import Uncalculated, as_number, as_typed
from scmsim.tables.numerals import Numerals

# "None" is not among these: it is a common name for an arm.
MISSING = {"", "na", "n/a", "n.a.", "nan", "nat", "<na>", "#n/a", "null", ".", "?", "-", "–", "—"}
_FORMULA_ERRORS = {"#ref!", "#div/0!", "#value!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]|_x00[01][0-9A-F]_")
_NUMBERS = ("integer", "floating", "mixed-integer-float")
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
    encoding: str | None = None
    #: What was done with unusual cells, by the column's name.
    notes: dict[str, list[str]] = field(default_factory=dict)

    def note(self, column: str, text: str) -> None:
        if text not in self.notes.setdefault(column, []):
            self.notes[column].append(text)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that the first rows' texts show anywhere."""
        cells = self.frame.head(1000).select_dtypes(exclude="number").to_numpy(object).ravel()
        return Numerals([tidy(cell) for cell in cells if isinstance(cell, str)]).marks


@dataclass(frozen=True)
class Column:
    """`codes` index the `distinct` values, and are -1 where the cell is missing.

    If those are objects, each is a text, or a number that the table stored as one.
    """

    sheet: Grid
    name: str
    rows: pd.Index
    codes: Array
    distinct: Array
    #: Whether pandas had it as categories, which are labels even if they are numbers.
    is_categorical: bool = False
    #: The type that its numbers were stored in, if that is a float.
    precision: type = np.float64
    #: Its formulas that have no stored value. With any, it is empty, and has no labels or numbers.
    uncalculated: tuple[Uncalculated, ...] = ()

    @classmethod
    def of(cls, sheet: Grid, name: str, cells: pd.Series) -> "Column":
        codes, found = pd.factorize(cells)
        distinct = np.asarray(found)
        is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        column = cls(sheet, name, cells.index, codes.astype(np.int32), distinct, is_categorical)
        if distinct.dtype.kind == "f":
            return replace(column, distinct=as_typed(distinct), precision=distinct.dtype.type)
        if distinct.dtype.kind in "biu":
            return column
        if pd.api.types.infer_dtype(distinct) == "boolean":
            return replace(column, distinct=distinct.astype(bool))
        values = found.tolist()
        if formulas := tuple(value for value in values if isinstance(value, Uncalculated)):
            return replace(column._blanked(np.ones(len(values), bool)), uncalculated=formulas)
        values = list(map(_text_or_amount, values))
        column = replace(column, distinct=np.array(values, object))
        texts = [value if isinstance(value, str) else "0" for value in values]
        lowered = pd.Index(texts, dtype="string[pyarrow]").str.lower()
        if (broken := lowered.isin(_FORMULA_ERRORS)).any():
            reason = "is the error of a formula, and counts as missing"
            sheet.note(name, str(column.complaint(np.append(broken, False)[codes], reason)))
        blank = broken | lowered.isin(MISSING - {"-"} if "+" in texts else MISSING)
        return column._blanked(blank)._in_days()

    def _in_days(self) -> "Column":
        """Durations beside other values are text, since the others' unit is unknown."""
        if self.distinct.dtype != object or pd.api.types.infer_dtype(self.distinct) == "string":
            return self
        is_duration = np.array([isinstance(v, datetime.timedelta) for v in self.distinct], bool)
        if not is_duration.any():
            return self
        if not is_duration.all():
            texts = np.array(list(map(str, self.distinct)), object)
            return replace(self, distinct=np.where(is_duration, texts, self.distinct))
        self.sheet.note(self.name, f"The durations in {self.name!r} are counted in days.")
        day = datetime.timedelta(days=1)
        return replace(self, distinct=np.array([value / day for value in self.distinct]))

    def require_calculated(self) -> None:
        if self.uncalculated:
            raise ScmsimError(
                f"{self.sheet.name}, column {self.name!r}: {self.uncalculated[0]} has no stored "
                "value. Open the workbook in Excel or LibreOffice, recalculate it and save it, or "
                "write values in place of formulas."
            )

    def without(self, values: Iterable[Any]) -> "Column":
        """With these values missing."""
        if not (keys := list(map(key_of, values))):
            return self
        own = pd.Series(list(map(key_of, self.distinct.tolist())), dtype=object)
        codes = pd.to_numeric(pd.Series(keys), errors="coerce").dropna().to_numpy(float)
        with np.errstate(over="ignore"):
            stored = as_typed(codes.astype(self.precision))
            # A float32 that some program widened, as pandas does when it joins two types.
            widened = codes.astype(np.float32)
        codes = np.concatenate([codes, stored, widened[widened % 1 > 0]])
        if self._numerals is None:
            numbers = self.distinct.astype(float)
        else:
            try:
                read = self._numerals.values(self._decimal_mark(self._numerals))
                numbers = np.where(self._numerals.bounded, np.nan, read)
            except ScmsimError:  # The decimal mark is in doubt, which `numbers` will say.
                numbers = pd.to_numeric(own, errors="coerce").to_numpy(float)
        return self._blanked(own.isin(keys).to_numpy() | np.isin(numbers, codes))

    def labelled(self, labels: Mapping[Any, str]) -> "Column":
        """With each code replaced by its value label."""
        if not labels:
            return self
        texts = pd.Series([*map(labels.get, self.distinct.tolist()), None])
        return Column.of(self.sheet, self.name, texts.take(self.codes).set_axis(self.rows))

    def _blanked(self, blank: Array) -> "Column":
        codes = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[self.codes]
        distinct = self.distinct[~blank]
        if distinct.dtype == object and pd.api.types.infer_dtype(distinct) in _NUMBERS:
            distinct = pd.to_numeric(distinct)
        return replace(self, codes=codes.astype(np.int32), distinct=distinct)

    @property
    def missing(self) -> Array:
        return self.codes < 0

    @property
    def bounded(self) -> Array:
        """Whether each row's cell is written as beyond a limit, such as <2 or >100."""
        if self._numerals is None:
            return np.zeros(len(self.codes), bool)
        return np.append(self._numerals.bounded & self._numerals.valid, False)[self.codes]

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
        self.require_calculated()
        merged, keys = pd.factorize(np.array(list(map(key_of, self.distinct.tolist())), object))
        spellings = self.distinct
        if spellings.dtype == object:  # Labels are of one type, so that they can be sorted.
            spellings = np.array(list(map(str, spellings)), object)
        if len(keys) == len(merged):
            return ColumnLabels(
                self.codes.astype(np.int32, copy=False), keys.tolist(), spellings.tolist()
            )
        counts = np.bincount(self.codes + 1, minlength=len(merged) + 1)[1:]
        usual = np.empty(len(keys), np.int64)
        by_count = np.argsort(-counts, kind="stable")[::-1]
        usual[merged[by_count]] = by_count
        codes = np.append(merged, -1).astype(np.int32)[self.codes]
        return ColumnLabels(codes, keys.tolist(), spellings[usual].tolist())

    @property
    def is_numeric(self) -> bool:
        """Whether most of its cells hold numbers. Bands such as <65 and ≥65 are labels."""
        if self.distinct.dtype == object and not any(_DIGIT.search(str(v)) for v in self.distinct):
            return False
        if (numerals := self._numerals) is None:
            return True
        plain = numerals.valid & ~numerals.bounded
        counted = numerals.valid if plain.sum() > 2 else plain
        return bool(2 * counted[self.codes[~self.missing]].sum() > (~self.missing).sum())

    def numbers(self) -> Array:
        """NaN where the cell is missing."""
        self.require_calculated()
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
            self.sheet.note(self.name, str(self.complaint(self.bounded, reason)))
        return np.append(values, np.nan)[self.codes]

    def complaint(self, faulty: Array, reason: str) -> ScmsimError:
        """An error about the first of the faulty rows."""
        first, others = int(faulty.argmax()), int(faulty.sum()) - 1
        code = self.codes[first]
        value = "the cell" if code < 0 else repr(self.distinct.tolist()[code])
        more = f" {others:,} more {'row is' if others == 1 else 'rows are'} so." if others else ""
        return ScmsimError(
            f"{self.sheet.name}, row {self.rows[first]}, column {self.name!r}: "
            f"{value} {reason}.{more}"
        )

    @cached_property
    def _numerals(self) -> Numerals | None:
        return Numerals(self.distinct) if self.distinct.dtype == object else None

    def _decimal_mark(self, numerals: Numerals) -> str:
        if not numerals.ambiguous.any():
            return "."
        marks = {self.sheet.decimal} if self.sheet.decimal else numerals.marks
        has_comma = numerals.texts[numerals.ambiguous].str.contains(",").any()
        if not marks and (has_comma or self.sheet.separator == ";"):
            marks = self.sheet.decimal_marks
        elif not marks and self.sheet.decimal_marks != {","}:
            # A 1,5 elsewhere puts 1.200 in doubt. It settles nothing, since it may be a list.
            marks = {"."}
        if len(marks) != 1:
            raise self.complaint(
                np.append(numerals.ambiguous, False)[self.codes],
                "may have decimals or thousands. Name the decimal mark with decimal=',' or '.'",
            )
        return next(iter(marks))


def _text_or_amount(value: Any) -> Any:
    """Numbers and durations stay so. Dates, times and truths are labels."""
    if not isinstance(value, str):
        value = as_number(value)
        if type(value) in (int, float) or isinstance(value, datetime.timedelta):
            return value
    return tidy(value)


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
    """1 or 0 for each, if all are words for yes and no. F, T and N are three labels."""
    keys = list(keys)
    found, letters = [_TRUTHS.get(key, -1) for key in keys], set(keys) & set("yntf")
    return None if -1 in found or len(letters) == 3 else found
