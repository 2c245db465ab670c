"""Whether a column of weights holds counts, a distribution or a survey's weights."""

import math
from collections.abc import Sequence

import numpy as np

from scmsim.data.covariates import MOST_LEVELS, joint_codes
from scmsim.data.doubts.counts import COUNTING_WORDS
from scmsim.data.names import words_of
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.tables.sheet import Sheet

_MOST_COUNTED = 1e15
_SURVEY_WORDS = {"weight", "weights", "wt", "wgt", "pweight", "pw", "w", "survey", "sampling"}


def weights_of(
    sheet: Sheet, weights: str | None, names: Sequence[str], survey: bool | None
) -> tuple[Array, Array, bool]:
    """Each row's weight, the individuals that it holds, and whether there is no sampling error."""
    if weights is None:
        return np.ones(len(sheet)), np.ones(len(sheet)), False
    weight = sheet.column(weights).numbers()
    if not (weight >= 0).all():
        raise sheet.column(weights).complaint(~(weight >= 0), "must be a count or a weight, from 0")
    is_whole, one_each = not (weight % 1).any(), 1.0 * (weight > 0)
    if survey:
        return weight, one_each, False
    columns = [sheet.column(name) for name in names]
    is_measured = any(len(column.distinct) > MOST_LEVELS for column in columns)
    repeats = joint_codes([column.codes for column in columns]).max() + 1 < len(sheet)
    if not is_whole:
        is_exact = abs(weight.sum() - 1) < 1e-6 and not (is_measured or repeats)
        if survey is False and not is_exact:
            raise sheet.column(weights).complaint(weight % 1 > 0, "is no count. Pass survey=True")
        return weight, one_each, bool(is_exact)
    if survey is None and weight.max() > 1 and not _are_counts(sheet, weights, names):
        raise ScmsimError(
            f"{weights!r} may count {weight.sum():,.0f} individuals, or may weight the "
            f"{len(sheet):,} of a survey, whose sampling error is larger. For a survey's weights, "
            "pass survey=True. For counts, pass survey=False."
        )
    if weight.sum() > _MOST_COUNTED:
        raise ScmsimError(
            f"{weights!r} counts over {_MOST_COUNTED:g} rows. Divide it by its sum, to give a "
            "distribution."
        )
    return weight, weight, False


def _are_counts(sheet: Sheet, weights: str, names: Sequence[str]) -> bool:
    """By their name, or because the rows are the cells of a table. A survey's repeat or scatter."""
    words = set(words_of(weights))
    if words and words <= COUNTING_WORDS:
        return True
    named, own = set(map(sheet.position, names)), sheet.position(weights)
    columns = {p: sheet.column(name, p) for p, name in enumerate(sheet.names) if name and p != own}
    cells = [c for p, c in columns.items() if p in named or len(c.distinct) <= len(sheet) / 2]
    if joint_codes([column.codes for column in cells]).max() + 1 < len(sheet):
        return False
    is_tabled = all(len(column.distinct) <= max(0.75 * len(sheet), 3) for column in cells)
    room = 2 if words & _SURVEY_WORDS else 10
    return is_tabled and math.prod(len(c.distinct) for c in cells) <= room * len(sheet)
