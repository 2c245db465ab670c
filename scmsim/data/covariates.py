"""Tell measurements from labels and identifiers, and parse a column as one of them."""

from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.names import names_a_patient, names_a_place
from scmsim.data.trial import Covariate
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, tidy, truths

MOST_LEVELS = 200
_FEWEST_UNNAMED_IDENTIFIERS, _MOST_RESPELT_LETTERS = 50, 8


def is_measurement(column: Column) -> bool:
    """Categories and the numbers of sites are labels, unless there are too many to be."""
    is_coded = column.is_categorical or names_a_place(column.name)
    return column.is_numeric and not (is_coded and len(column.distinct) <= MOST_LEVELS)


def is_identifier(column: Column) -> bool:
    """By its name, or because it is text or whole numbers in a run that never repeat."""
    known = column.codes[~column.missing]
    if names_a_patient(column.name) and 2 * len(column.distinct) > len(known):
        return True
    if len(column.distinct) < max(len(known), _FEWEST_UNNAMED_IDENTIFIERS):
        return False
    if not column.is_numeric:
        return True
    numbers = pd.to_numeric(pd.Series(column.distinct[known]), errors="coerce")
    in_a_run = numbers.is_monotonic_increasing or numbers.max() - numbers.min() < 10 * len(known)
    return bool((numbers % 1 == 0).all() and in_a_run)


def numbers_or_none(column: Column) -> Array | None:
    """For a column that nobody asked for, and whose faults are therefore no error."""
    try:
        return column.numbers() if column.is_numeric else None
    except ScmsimError:
        return None


def covariate_of(column: Column, *, codes_are_labels: bool = True) -> Covariate:
    if is_measurement(column) if codes_are_labels else column.is_numeric:
        return Covariate(column.numbers(), False)
    if len(column.labels.keys) > MOST_LEVELS:
        raise ScmsimError(
            f"The covariate {column.name!r} has {len(column.labels.keys):,} different labels, and "
            f"{MOST_LEVELS} is the limit. Group them, or give it as a number."
        )
    codes, _, labels = merged_truths(column)
    return Covariate(codes, True, labels)


def merged_truths(column: Column) -> tuple[Array, list[str], list[Any]]:
    """The column's codes, keys and values, with yes, TRUE and 1 as one label."""
    labels = column.labels
    keys, values = labels.keys, labels.values
    if len(keys) < len(column.distinct) and _has_meaningful_case(column):
        merged, spellings = pd.factorize(np.array(list(map(tidy, column.distinct)), object))
        return np.append(merged, -1)[column.codes], list(spellings), list(spellings)
    meanings = truths(keys)
    if not meanings or len(set(meanings)) == len(keys):
        return labels.codes, keys, values
    merged, present = pd.factorize(np.array(meanings))
    words = [("no", "yes")[meaning] for meaning in present]
    return np.append(merged, -1)[labels.codes], words, list(words)


def _has_meaningful_case(column: Column) -> bool:
    """As genotypes such as AA, Aa and aa have, and an alphabet in both cases."""
    spellings = set(map(tidy, column.distinct))
    small = {each for each in spellings if each.islower() and each.upper() in spellings}
    are_genotypes = any(
        len(each) == 2 == each.count(each[0]) and each.title() in spellings for each in small
    )
    return are_genotypes or sum(len(each) == 1 for each in small) > _MOST_RESPELT_LETTERS


def joint_codes(columns: list[Array]) -> Array:
    """A number from 0 for each combination of these columns' codes, which run from -1."""
    joint = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        joint = pd.factorize(joint * (int(codes.max()) + 2) + codes + 1)[0]
    return joint
