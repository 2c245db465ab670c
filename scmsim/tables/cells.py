"""The types that a file or a DataFrame gives its cells."""

from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from scmsim.model.domain import Array


@dataclass(frozen=True)
class Uncalculated:
    """A workbook's formula whose value was never stored."""

    address: str

    def __str__(self) -> str:
        return f"the formula in {self.address}"


def as_typed(numbers: Array) -> Array:
    """Short floats as the decimals that they print as: 99.9, and not 99.90000153."""
    if numbers.dtype == np.float32:  # Arrow is several times faster than NumPy.
        return np.asarray(pyarrow.array(numbers).cast("string").cast("float64"))
    if numbers.dtype == np.float16:
        return numbers.astype(str).astype(float)
    return numbers


def with_plain_cells(frame: pd.DataFrame, encoding: str | None) -> pd.DataFrame:
    """In columns of objects, numbers become ints and floats, and bytes and lists become text."""
    frame = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_object_dtype(dtype):
            cells = frame.iloc[:, place]
            kind = pd.api.types.infer_dtype(cells)
            if kind not in ("string", "boolean", "empty"):
                plain = [_plain(cell, encoding) for cell in cells.to_numpy()]
                frame.isetitem(place, pd.Series(plain, frame.index, dtype=object))
    return frame


def _plain(cell: Any, encoding: str | None) -> Any:
    if cell is None or type(cell) in (str, int, float, Uncalculated):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(encoding or "utf-8", errors="backslashreplace")
    # Beside numbers, True would be taken for the 1 that it equals.
    if isinstance(cell, bool | np.bool_) or not pd.api.types.is_scalar(cell):
        return str(cell)
    return as_number(cell)


def as_number(cell: Any) -> Any:
    """An int or a float for a number of any type. Other cells stay as they are."""
    if isinstance(cell, np.timedelta64):  # NumPy counts it among the integers.
        return pd.Timedelta(cell)
    if isinstance(cell, bool) or not isinstance(cell, Real | Decimal):
        return cell
    if isinstance(cell, np.floating):
        return float(str(cell))
    if isinstance(cell, Integral) or (isinstance(cell, Decimal) and cell == cell.to_integral()):
        return int(cell) if np.isfinite(float(cell)) else float(cell)
    return float(cell)
