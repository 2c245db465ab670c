"""What the Bayesian bootstrap misses when a real outcome's mean is taken over few rows.

In a cell of n rows it gives the mean (n - 1) / (n + 1) of its variance, and it takes that variance
as known. Welch's interval has neither fault, and this extends it to any formula.
"""

from collections.abc import Callable

import numpy as np

from scmsim.data.intervals import student
from scmsim.learning.rows import Rows
from scmsim.model.domain import Array

#: In a larger cell the correction is below the resamples' own noise.
_MOST_ROWS = 100


def widened(
    estimate: float,
    resamples: Array,
    rows: Rows,
    cell: Array,
    outcome: Array,
    slopes: Callable[[Array], Array],
) -> Array:
    """The resamples, stretched so that their middle 95% reaches as far as Student's interval.

    `slopes` says how the estimate moves with the mean outcome of each of some cells.
    """
    has_weight = rows.weights > 0
    weight, outcome = rows.weights[has_weight], outcome[has_weight]
    cells, cell = np.unique(cell[has_weight], return_inverse=True)
    total = np.bincount(cell, weight)
    n = total**2 / np.bincount(cell, weight**2 / rows.sizes[has_weight])
    small, drawn = n <= _MOST_ROWS, resamples.var(ddof=1)
    if not small.any() or np.ptp(resamples) <= 1e-13:
        return resamples
    mean = np.bincount(cell, weight * outcome) / total
    spread = np.bincount(cell, weight * (outcome - mean[cell]) ** 2) / total
    # A lone row shows no spread. The variance of all rows stands in, which errs on the wide side.
    overall = np.average((outcome - np.average(outcome, weights=weight)) ** 2, weights=weight)
    is_lone = n < 1.5
    freedom = np.where(is_lone, max(n.sum() - len(n), 1), n - 1)
    of_mean = np.where(is_lone, overall * n.sum() / (n.sum() - 1), spread / freedom)
    squares = slopes(cells[small]) ** 2
    parts = squares * of_mean[small]
    # The rest is owed to the cells' shares, which the bootstrap understates in the same way.
    rest = max(drawn - squares @ (spread / (n + 1))[small], 0)
    variance = parts.sum() + rest * (n.sum() + 2) / max(n.sum() - 2, 1)
    if not parts.any():
        return resamples
    # Satterthwaite's degrees of freedom are too many if a small cell's spread is low by luck, so
    # they are also worked out as if all cells had one variance, as Bell and McCaffrey do.
    alike = squares / n[small]
    alike *= parts.sum() / alike.sum()
    df = variance**2 / max((each**2 / freedom[small]).sum() for each in (parts, alike))
    # The skew of a few rows is mostly noise, so it may lengthen one side but not cut the other.
    low, high = np.quantile(resamples, [0.025, 0.975])
    reach = max(min(estimate - low, high - estimate), 0.4 * (high - low))
    stretch = max(student(df) * np.sqrt(variance) / reach, 1)
    return np.asarray(estimate + (resamples - estimate) * stretch)
