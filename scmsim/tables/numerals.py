"""Numbers as people write them: with a decimal point or comma, and marks between thousands."""

import numpy as np
import pandas as pd

from scmsim.model.domain import Array

_WHOLE = r"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+"
_SHAPE = r"[+-]?((" + _WHOLE + r")({point}[0-9]*)?|{point}[0-9]+)([eE][+-]?[0-9]+)?"
_WITH_POINT = _SHAPE.format(group="[, ']", point=r"\.")
_WITH_COMMA = _SHAPE.format(group="[. ']", point=",")
_UNITS = "%$€£"


class Numerals:
    """Texts, each of which may be a number with a decimal point, with a comma, or either way.

    A cell that is a number already keeps its value, and shows no decimal mark.
    """

    def __init__(self, cells: Array | list[str]) -> None:
        cells = np.asarray(cells, object)
        self._is_stored = np.array([not isinstance(cell, str) for cell in cells], bool)
        self._stored = cells[self._is_stored].astype(float)
        # The stand-in has no unit, so "5%" is no number beside a stored 0.05.
        texts = pd.Series(np.where(self._is_stored, "0", cells), dtype="string[pyarrow]")
        texts = texts.str.replace("−", "-", regex=False)
        for unit in _UNITS:
            if unit in "".join(texts[:1]) and texts.str.contains(unit, regex=False).all():
                texts = texts.str.replace(unit, "", regex=False).str.strip()
        #: Those such as <2, which a laboratory writes for a value beyond what it can measure.
        self.bounded: Array = texts.str.contains("^[<>≤≥]").to_numpy(bool)
        self._below: Array = texts.str.contains("^[<≤]").to_numpy(bool)
        self.texts = texts = texts.str.replace("^[<>≤≥]=? ?", "", regex=True)
        self._point = texts.str.fullmatch(_WITH_POINT).to_numpy(bool)
        self._comma = texts.str.fullmatch(_WITH_COMMA).to_numpy(bool)
        self.valid: Array = self._point | self._comma
        #: Those such as 1,234, whose value depends on the decimal mark.
        self.ambiguous: Array = (
            self._point & self._comma & texts.str.contains("[.,]").to_numpy(bool)
        )

    @property
    def marks(self) -> set[str]:
        """The decimal marks that the unambiguous texts show."""
        shown = {".": self._point & ~self._comma, ",": self._comma & ~self._point}
        return {mark for mark, shows in shown.items() if shows.any()}

    def values(self, decimal: str) -> Array:
        """NaN for what is no number. `decimal` settles the ambiguous ones."""
        by_comma = self._comma & (~self._point | (decimal == ","))
        found = np.full(len(self.texts), np.nan)
        for chosen, groups in ((by_comma, "[. ']"), (self.valid & ~by_comma, "[, ']")):
            plain = self.texts[chosen].str.replace(groups, "", regex=True).str.replace(",", ".")
            found[chosen] = plain.astype("float64[pyarrow]").to_numpy(float)
        found[self._below & (found > 0)] /= 2
        found[self._is_stored] = self._stored
        return found
