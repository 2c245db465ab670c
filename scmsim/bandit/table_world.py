"""A classification table as a world, in which each unit is one of its rows."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from scmsim.bandit.arms import MOST_ARMS
from scmsim.data.covariates import covariate_of, is_identifier, merged_truths
from scmsim.errors import ScmsimError, name_list, warn
from scmsim.learning.losses import codes_by_column, with_codes_missing
from scmsim.model.distributions import Bernoulli, Categorical
from scmsim.model.domain import Array
from scmsim.model.equations import OnColumns
from scmsim.scm import SCM
from scmsim.tables.columns import Column
from scmsim.tables.sheet import Data, read_table

_FEW_CLASSES, _ROWS_TO_TELL_CODES = 20, 100
_ROW, _IS_RIGHT = "the row", "is right"


def world_of_table(
    data: Data,
    label: str,
    features: Iterable[str] | None,
    standardise: bool,
    missing: Any,
    decimal: str | None,
    encoding: str | None,
) -> tuple[SCM, dict[str, Any]]:
    """Also the bandit's roles. The treatment has the label's name."""
    label = str(label)  # A table without a header numbers its columns.
    chosen = None if features is None else name_list(features, "features")
    sheet = read_table(data, [label, *(chosen or ())], decimal, encoding)
    names = [name for name in sheet.names if name] if chosen is None else chosen
    if len(sheet) >= _ROWS_TO_TELL_CODES:
        sheet = with_codes_missing(sheet, missing, names, None)
    else:
        sheet = sheet.with_missing(codes_by_column(missing, names))
    target = _complete(sheet.column(label))
    codes, _, arms = merged_truths(target)
    is_an_amount = target.is_numeric and len(arms) > max(_FEW_CLASSES, len(codes) / 4)
    if is_an_amount or not 2 <= len(arms) <= MOST_ARMS:
        raise ScmsimError(
            f"The label {target.name!r} has {len(arms):,} different values in {len(codes):,} rows. "
            f"Choose a column of 2 to {MOST_ARMS:,} classes, or group its values."
        )
    _require_distinct(target, codes, arms)
    columns = list(map(sheet.column, names))
    if chosen is None:
        columns = [c for c in columns if sheet.position(c.name) != sheet.position(label)]
        columns = [column for column in columns if not column.missing.all()]
    numbers: dict[str, Array] = {}
    for column in columns:
        if sheet.position(column.name) == sheet.position(label) or (
            chosen is None and is_identifier(column)
        ):
            raise ScmsimError(
                f"{column.name!r} is the label or identifies the rows, and so may give the answer "
                "away. List the columns to learn from with features=."
            )
        numbers |= _as_numbers(_complete(column), standardise)
    for note in (note for column in columns for note in sheet.notes.get(column.name, ())):
        warn(note)
    equations: dict[str, Any] = {_ROW: Categorical(np.full(len(codes), 1 / len(codes)))}
    equations |= {name: OnColumns([_ROW], values.take) for name, values in numbers.items()}
    equations[target.name] = Categorical([1 / len(arms)] * len(arms), arms)
    # A label comes to the function as its place, and a number as itself.
    right = np.array(arms if not isinstance(arms[0], str) else range(len(arms)), float)[codes]
    equations[_IS_RIGHT] = Bernoulli(OnColumns([target.name, _ROW], partial(_is_right, right)))
    roles = {"treatment": target.name, "outcome": _IS_RIGHT, "context": list(numbers)}
    return SCM(equations, latent=[_ROW]), roles


def _require_distinct(target: Column, codes: Array, arms: Sequence[Any]) -> None:
    """A stray full stop, or letters of another width, would make one more arm."""
    first_of: dict[str, int] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        key = unicodedata.normalize("NFKC", str(arms[code])).rstrip(".")
        if (first := first_of.setdefault(key, code)) != code:
            remedy = "Spell them alike, or rename one if they are two classes"
            raise target.complaint(codes == code, f"is nearly {arms[first]!r}. {remedy}")


def _complete(column: Column) -> Column:
    if column.missing.any():
        raise column.complaint(
            column.missing, "is missing. Fill it in, or leave its row or column out"
        )
    return column


def _as_numbers(column: Column, standardise: bool) -> dict[str, Array]:
    values = (found := covariate_of(column)).values
    if found.labelled:
        return {f"{column.name}={each}": 1.0 * (values == i) for i, each in enumerate(found.labels)}
    return {column.name: (values - values.mean()) / (values.std() or 1) if standardise else values}


def _is_right(right: Array, arm: Array, row: Array) -> Array:
    return np.asarray(arm == right[row], float)
