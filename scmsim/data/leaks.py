"""Find columns that give away the arm or the outcome, and so were not known at randomisation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from scmsim.errors import ScmsimError
from scmsim.io.columns import Column
from scmsim.io.tables import Sheet
from scmsim.model.domain import Array

#: Randomisation makes a p-value this small a one-in-a-million event for a baseline column.
LEAK = 1e-6
_BINS = 10


def refuse_leaks(
    sheet: Sheet, treatment: str, outcome: str, names: Sequence[str], argument: str
) -> None:
    """These columns are meant to have been known before randomisation."""
    sheet.require_distinct([treatment, outcome, *names])
    assigned, observed = sheet.column(treatment), sheet.column(outcome)
    for name in names:
        if reason := leak(sheet.column(name), assigned, observed):
            raise ScmsimError(f"{name!r}{reason.removeprefix('it')}. Leave it out of {argument}=.")


def leak(column: Column, assigned: Column, observed: Column) -> str | None:
    if unevenness(column, assigned.labels.codes) < LEAK:
        return "it gives the arm away, which nothing known before randomisation would"
    return "it restates the outcome" if _restates(column, observed) else None


def unevenness(column: Column, arm: Array) -> float:
    """The p-value of the column's being alike in all arms."""
    return association(arm, _binned(column))


def association(first: Array, second: Array) -> float:
    """The p-value of χ² for two columns of codes. Rare codes, which mislead it, are left out."""
    known = (first >= 0) & (second >= 0)
    if not known.any():
        return 1.0
    width = int(second.max()) + 1
    cells = first[known].astype(np.int64) * width + second[known]
    counts = np.bincount(cells, minlength=(int(first.max()) + 1) * width).reshape(-1, width)
    counts = counts[counts.sum(axis=1) >= 10][:, counts.sum(axis=0) >= 10]
    if min(counts.shape) < 2 or not counts.sum(axis=0).all() or not counts.sum(axis=1).all():
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(scipy.special.chdtrc(df, ((counts - expected) ** 2 / expected).sum()))


def _binned(column: Column) -> Array:
    """Codes of few values. Being missing is a value, since it can give the arm away too."""
    labels = column.labels
    if len(labels.keys) <= 5 * _BINS and not column.is_numeric:
        return labels.codes + 1
    numbers = pd.to_numeric(
        pd.Series([key.replace(",", ".") for key in labels.keys]), errors="coerce"
    )
    ranks = (numbers if numbers.notna().all() else pd.Series(labels.keys)).rank().to_numpy(int)
    counts = np.bincount(ranks[labels.codes[~column.missing]], minlength=len(ranks) + 1)
    bins = (np.cumsum(counts) - counts / 2) * _BINS // max(counts.sum(), 1) + 1
    return np.append(bins[ranks], 0).astype(np.int64)[labels.codes]


def _restates(column: Column, outcome: Column) -> bool:
    """Whether the column's value, or its being missing, all but settles the outcome."""
    known = ~outcome.missing
    shown, result = _binned(column)[known], _binned(outcome)[known]
    if association(shown, result) >= LEAK:
        return False
    counts = pd.crosstab(shown, result).to_numpy()
    unexplained = counts.sum() - counts.max(axis=1).sum()
    return bool(unexplained <= 0.02 * (counts.sum() - counts.sum(axis=0).max()))
