"""Each feature's measurement error, in its own units."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scmsim.effects.encoding import Feature
from scmsim.errors import ScmsimError, require_known, suggestion
from scmsim.tables.headers import folded
from scmsim.tables.sheet import read_table

Errors: TypeAlias = float | Mapping[str, float] | pd.DataFrame | str | os.PathLike[str]

_DEFAULTS = {"error": 0.0, "low": -math.inf, "high": math.inf, "step": 0.0}
#: A first guess at an error, in the feature's standard deviations.
GUESS = 0.1
_FEW_VALUES = 8


def starting_errors(table: pd.DataFrame) -> pd.DataFrame:
    """A guess from the data alone. Labels, and numbers with few values, are taken to be right."""
    rows: list[tuple[Any, ...]] = []
    for name, column in table.items():
        known = column.dropna()
        if not pd.api.types.is_numeric_dtype(column):
            rows.append((name, 0, None, None, None, "labels: 1 lets it be any other"))
            continue
        step, few = _grid(known.to_numpy(float)), known.nunique() <= _FEW_VALUES
        guess = float(f"{GUESS * known.std():.2g}")
        guess = round(max(round(guess / step), 1) * step, 10) if step else guess
        note = f"{known.nunique()} values" if few else f"SD {known.std():.3g}"
        rows.append((name, 0 if few else guess, known.min(), known.max(), step or None, note))
    return pd.DataFrame(rows, columns=["feature", *_DEFAULTS, "note"])


def _grid(values: NDArray[Any]) -> float:
    """The coarsest round step that nearly all of them lie on, or 0."""
    for step in (1000, 100, 10, 5, 1, 0.5, 0.1, 0.01):
        on_it = abs(values / step - np.round(values / step)) < 1e-6
        if step <= np.ptp(values) and on_it.mean() >= 0.95 and np.ptp(values[on_it]):
            return step
    return 0


def error_table(
    errors: Errors, features: Sequence[Feature], unused: Collection[str] = ()
) -> pd.DataFrame:
    """A row a feature: `error`, `low`, `high` and `step`. Rows for the `unused` are skipped."""
    names = [feature.name for feature in features]
    table = pd.DataFrame(_DEFAULTS, pd.Index(names, name="feature"))
    if isinstance(errors, Real):
        errors = {feature.name: float(errors) for feature in features if feature.labels is None}
    if isinstance(errors, Mapping | pd.Series):
        for name, error in errors.items():
            require_known(name, [*names, *unused], "feature")
            if not isinstance(error, Real):
                raise ScmsimError(f"The error of {name!r} must be a number, not {error!r}.")
            if name in names:
                table.loc[name, "error"] = float(error)
    else:
        _read(errors, table, unused)
    for feature, row in zip(features, table.itertuples(), strict=True):
        if not (0 <= row.error < math.inf and row.step >= 0 and row.low <= row.high):
            raise ScmsimError(
                f"{feature.name!r} needs an error and a step of 0 or more, and low at most high."
            )
        if feature.labels is not None and all(map(_is_number, feature.labels)):
            table.loc[feature.name, ["error", "step"]] = float(row.error > 0), 0  # They are codes.
        elif feature.labels is not None and row.error not in (0, 1):
            raise ScmsimError(
                f"{feature.name!r} has labels, so its error is 0 (it is right) or 1 (it could be "
                f"any other), and not {row.error:g}."
            )
        elif 0 < row.error < row.step:
            raise ScmsimError(
                f"The error of {feature.name!r}, {row.error:g}, is less than its step of "
                f"{row.step:g}, so it could never move. Raise the error, or empty the step."
            )
    return table


def _is_number(label: str) -> bool:
    return label.lstrip("-").replace(".", "", 1).isdecimal()


def _read(source: Any, table: pd.DataFrame, unused: Collection[str]) -> None:
    sheet = read_table(source, ["feature", *_DEFAULTS])
    who, known = sheet.column("feature"), {folded(name): name for name in [*unused, *table.index]}
    given = {k: sheet.column(k).numbers() for k in _DEFAULTS if k == "error" or sheet.has(k)}
    if (blank := who.missing | np.isnan(given["error"])).any():
        raise who.complaint(blank, "needs both a feature and an error. Write 0 for no error")
    seen = set()
    for row, spelling in enumerate(map(str, who.distinct[who.codes])):
        name = spelling if spelling in table.index else known.get(folded(spelling))
        if name is None or name in seen:
            hint = suggestion(spelling, list(table.index))
            reason = f"is no feature. {hint[:-1]}" if name is None else "is there twice. Keep one"
            raise who.complaint(np.arange(len(sheet)) == row, reason)
        seen.add(name)
        for key, values in given.items():
            if name in table.index and not np.isnan(values[row]):
                table.loc[name, key] = values[row]


def checked_threshold(threshold: float) -> float:
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise ScmsimError(f"threshold must be a number, not {threshold!r}.")
    return float(threshold)
