"""A table of features as a matrix of numbers, in raw units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.covariates import MOST_LEVELS, merged_truths
from scmsim.data.encoding import Curve
from scmsim.data.trial import Arms, Covariate
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, Grid, key_of

MOST_COLUMNS = 500
MOST_VALUES = 25 * 10**6


@dataclass(frozen=True)
class Feature:
    """A number takes one column, and `labels` one each. If it `has_gaps`, a last one marks them.

    A missing number stands at `middle`, the median.
    """

    name: str
    labels: list[str] | None
    middle: float
    has_gaps: bool

    @property
    def width(self) -> int:
        return (1 if self.labels is None else len(self.labels)) + self.has_gaps

    @property
    def curve(self) -> Curve:
        labels = len(self.labels or ())
        return Curve(self.name, labels, every_label=True, has_gaps=self.has_gaps, fill=self.middle)


def _as_frame(x: Any) -> pd.DataFrame:
    """An array's columns are called X1, X2 and so on."""
    if not isinstance(x, pd.DataFrame):
        if np.ndim(x) != 2:
            raise ScmsimError(f"X must be [patient, feature], but has the shape {np.shape(x)}.")
        x = pd.DataFrame(x, columns=[f"X{i + 1}" for i in range(np.shape(x)[1])])
    return x.set_axis(list(name_list(map(str, x.columns), "X")), axis=1).infer_objects()


def covariates_of(x: Any, fitted: Sequence[Feature] | None = None) -> dict[str, Covariate]:
    """Parse an array or a DataFrame. For `fitted` features, by name or else by position."""
    frame = _as_frame(x)
    if fitted is None:
        return {name: _parsed(column, None) for name, column in frame.items()}
    names = [feature.name for feature in fitted]
    if not isinstance(x, pd.DataFrame) and frame.shape[1] == len(names):
        frame = frame.set_axis(names, axis=1)
    if lacking := [name for name in names if name not in frame]:
        raise ScmsimError(
            f"X lacks {listing(lacking)}, of the {len(names)} features it was fitted on."
        )
    return {feature.name: _parsed(frame[feature.name], feature) for feature in fitted}


def features_of(covariates: Mapping[str, Covariate]) -> list[Feature]:
    features, rows = [], 0
    for name, covariate in covariates.items():
        rows, known = len(covariate.values), covariate.values[~covariate.missing]
        if not covariate.labelled:
            middle = float(np.median(known)) if len(known) else 0.0
            features.append(Feature(name, None, middle, len(known) < rows))
            continue
        labels = sorted(set(map(str, covariate.labels)))
        if len(labels) > MOST_LEVELS:
            raise ScmsimError(
                f"{name!r} has {len(labels):,} labels, such as {labels[0]!r}, and {MOST_LEVELS} is "
                "the limit. Make it a number, group its labels, or leave it out."
            )
        features.append(Feature(name, labels, 0.0, len(known) < rows))
    width = sum(feature.width for feature in features)
    if not 0 < width <= MOST_COLUMNS or width * rows > MOST_VALUES:
        raise ScmsimError(
            f"An effect model takes 1 to {MOST_COLUMNS} columns, counting one for each label, and "
            f"{MOST_VALUES:,} values. These are {width:,} columns of {rows:,} rows. "
            "Choose fewer features, or group their labels."
        )
    return features


def spans(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    start = 0
    for feature in features:
        yield feature, slice(start, start + feature.width)
        start += feature.width


def encoded(features: Sequence[Feature], covariates: Mapping[str, Covariate]) -> Array:
    rows = len(covariates[features[0].name].values)
    matrix = np.zeros((rows, sum(feature.width for feature in features)))
    for feature, span in spans(features):
        covariate = covariates[feature.name]
        values = covariate.values
        if feature.labels is not None:
            places = pd.Index(feature.labels).get_indexer(list(map(str, covariate.labels)))
            values = np.append(places, -1)[values]
        matrix[:, span] = np.column_stack(feature.curve.terms(values))
    return matrix


def _parsed(column: pd.Series, fitted: Feature | None) -> Covariate:
    gaps = column.isna().to_numpy()
    if fitted and gaps.any() and not fitted.has_gaps:
        raise _fault(column, gaps, "is missing, which it never was in training. Fill it in")
    if fitted.labels is None if fitted else pd.api.types.is_numeric_dtype(column):
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        if (faulty := ~np.isfinite(numbers) & ~gaps).any():
            raise _fault(column, faulty, "is not a finite number")
        return Covariate(numbers, False)
    codes, distinct = pd.factorize(column)
    labels = list(map(_label, distinct))
    if fitted is None:  # As in a table's file, f and F are one label.
        spelt = Column(
            Grid(pd.DataFrame(), "X", None, None), "", column.index, codes, np.array(labels, object)
        )
        merged, _, spellings = merged_truths(spelt)
        return Covariate(merged, True, spellings)
    known = fitted.labels or []
    alike = Arms.of(known)
    places = [
        known.index(label) if label in known else alike.find(key_of(label)) for label in labels
    ]
    if None in places:
        raise _fault(column, codes == places.index(None), f"is none of its labels {listing(known)}")
    return Covariate(np.array([*places, -1])[codes], True, known)


def _label(value: Any) -> str:
    """A column of whole numbers turns to floats when it has a gap, but its labels stay."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _fault(column: pd.Series, rows: Array, reason: str) -> ScmsimError:
    first = int(rows.argmax())
    value = column.iloc[[first]].tolist()[0]
    return ScmsimError(f"Row {column.index[first]}, feature {column.name!r}: {value!r} {reason}.")
