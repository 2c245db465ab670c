"""A table of features as a matrix of numbers, in raw units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.reading import MOST_LEVELS
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.model.domain import Array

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


def as_frame(x: Any) -> pd.DataFrame:
    """An array's columns are called X1, X2 and so on."""
    if not isinstance(x, pd.DataFrame):
        if np.ndim(x) != 2:
            raise ScmsimError(f"X must be [patient, feature], but has the shape {np.shape(x)}.")
        x = pd.DataFrame(x, columns=[f"X{i + 1}" for i in range(np.shape(x)[1])])
    return x.set_axis(list(name_list(map(str, x.columns), "X")), axis=1).infer_objects()


def features_of(frame: pd.DataFrame) -> list[Feature]:
    features = []
    for name, column in frame.items():
        known, gaps = column.dropna(), bool(column.isna().any())
        if pd.api.types.is_numeric_dtype(column):
            middle = float(known.astype(float).median()) if len(known) else 0.0
            features.append(Feature(name, None, middle, gaps))
            continue
        labels = sorted(set(map(_label, known.unique())))
        if len(labels) > MOST_LEVELS:
            raise ScmsimError(
                f"{name!r} has {len(labels):,} labels, such as {labels[0]!r}, and {MOST_LEVELS} is "
                "the limit. Make it a number, group its labels, or leave it out."
            )
        features.append(Feature(name, labels, 0.0, gaps))
    width = sum(feature.width for feature in features)
    if not 0 < width <= MOST_COLUMNS or width * len(frame) > MOST_VALUES:
        raise ScmsimError(
            f"An effect model takes 1 to {MOST_COLUMNS} columns, counting one for each label, and "
            f"{MOST_VALUES:,} values. These are {width:,} columns of {len(frame):,} rows. "
            "Choose fewer features, or group their labels."
        )
    return features


def spans(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    start = 0
    for feature in features:
        yield feature, slice(start, start + feature.width)
        start += feature.width


def encoded(features: Sequence[Feature], x: Any) -> Array:
    """A DataFrame's columns are found by name, and an array's by position."""
    frame, names = as_frame(x), [feature.name for feature in features]
    if not isinstance(x, pd.DataFrame) and frame.shape[1] == len(names):
        frame = frame.set_axis(names, axis=1)
    if lacking := [name for name in names if name not in frame]:
        raise ScmsimError(
            f"X lacks {listing(lacking)}, of the {len(names)} features it was fitted on."
        )
    matrix = np.zeros((len(frame), sum(feature.width for feature in features)))
    for feature, span in spans(features):
        column = frame[feature.name]
        gaps = column.isna().to_numpy()
        if gaps.any() and not feature.has_gaps:
            raise _fault(column, gaps, "is missing, which it never was in training. Fill it in")
        matrix[gaps, span.stop - 1] = 1
        if feature.labels is None:
            numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
            if (faulty := ~np.isfinite(numbers) & ~gaps).any():
                raise _fault(column, faulty, "is not a finite number")
            matrix[:, span.start] = np.where(gaps, feature.middle, numbers)
        else:
            places, distinct = pd.factorize(column[~gaps])
            codes = np.zeros(len(column), int)
            codes[~gaps] = pd.Index(feature.labels).get_indexer(list(map(_label, distinct)))[places]
            if (codes < 0).any():
                raise _fault(column, codes < 0, f"is none of its labels {listing(feature.labels)}")
            matrix[~gaps, span.start + codes[~gaps]] = 1
    return matrix


def _label(value: Any) -> str:
    """A column of whole numbers turns to floats when it has a gap, but its labels stay."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _fault(column: pd.Series, rows: Array, reason: str) -> ScmsimError:
    first = int(rows.argmax())
    value = column.iloc[[first]].tolist()[0]
    return ScmsimError(f"Row {column.index[first]}, feature {column.name!r}: {value!r} {reason}.")
