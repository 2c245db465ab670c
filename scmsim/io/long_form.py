"""A sample with visits, as a row for each unit and visit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError


def long_form(wide: pd.DataFrame, repeated: Mapping[str, Mapping[int, str]]) -> pd.DataFrame:
    """`repeated` has the columns of each repeated variable by visit. The others are copied."""
    shown = {stem: names for stem, names in repeated.items() if names[1] in wide}
    if not shown:
        raise ScmsimError("A long sample needs observed variables that were declared by visits().")
    visits, units = max(map(len, shown.values())), np.arange(len(wide))
    columns = {
        "unit": wide.index.repeat(visits),
        "visit": np.tile(np.arange(1, visits + 1), len(wide)),
    }
    varying = {name for names in shown.values() for name in names.values()}
    for name in (each for each in wide if each not in varying):
        heading = f"{name} (once)" if name in (*columns, *shown) else name
        columns[heading] = wide[name].array.repeat(visits)
    for stem, names in shown.items():
        parts: list[Any] = [wide.get(name) for name in names.values()]
        has_gaps = len(parts) < visits or any(part is None for part in parts)
        if has_gaps:
            parts = [None if part is None else _nullable(part) for part in parts]
            parts = [parts[0].where(units < 0) if part is None else part for part in parts]
        stacked = pd.concat(parts, ignore_index=True)
        if isinstance(parts[0].dtype, pd.CategoricalDtype):
            stacked = pd.Series(pd.api.types.union_categoricals(parts))
        places = (units[:, None] + len(wide) * np.arange(visits)).ravel()
        columns[f"{stem} (repeated)" if stem in columns else stem] = stacked.reindex(places).array
    return pd.DataFrame(columns, copy=False)


def _nullable(column: pd.Series) -> pd.Series:
    """pandas would turn integers with gaps into floats."""
    return column.astype("Int64") if column.dtype == np.int64 else column
