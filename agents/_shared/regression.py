"""Least squares, a row at a time, by Givens rotations (Gentleman 1973).

The state is the triangular factor R of the rows [1, features, outcome], flattened. Unlike sums of
squares it loses no digits to features of any size, and shows exactly which are redundant so far.
"""

import math
from typing import Any

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Problem, Rule

MOST_FEATURES = 200

# A part of a column that is this much smaller than the column is rounding error.
_ROUNDING = 1e-10


def regressors(rule: Rule, problem: Problem) -> Any:
    """The places among the problem's features of those in the rule's context."""
    wanted = problem.features if rule.context is None else rule.context
    columns = np.flatnonzero([name in wanted for name in problem.features])
    if not 0 < len(columns) <= MOST_FEATURES:
        raise ScmsimError(
            f"{type(rule).__name__} needs 1 to {MOST_FEATURES} numeric variables in its context, "
            f"and has {len(columns)}. For a context of labels, use Thompson."
        )
    return columns


def rotate_in(factor: Any, row: Any) -> None:
    """Uses up `row`."""
    size = np.uint64(len(row))
    j: Any
    for j in range(size):
        start, part = j * size, row[j]
        diagonal = factor[start + j]
        if part != 0 and (diagonal != 0 or _is_new(factor, size, j, part)):
            length = math.sqrt(diagonal * diagonal + part * part)
            if not 1e-150 < length < 1e150:  # It is slower, but cannot overflow.
                length = math.hypot(diagonal, part)
            cosine, sine = diagonal / length, part / length
            for k in range(j, size):
                above, below = factor[start + k], row[k]
                factor[start + k] = cosine * above + sine * below
                row[k] = cosine * below - sine * above


def predict(factor: Any, row: Any) -> tuple[float, float, float, int]:
    """The fitted outcome at `row`, its leverage, the residual sum of squares, and the rank.

    The leverage is infinite if the rows so far say nothing of this one. Uses up `row`.
    """
    size, last = np.uint64(len(row)), np.uint64(len(row) - 1)
    fitted, leverage, rank = 0.0, 0.0, 0
    j: Any
    for j in range(last):
        part, diagonal = row[j], factor[j * size + j]
        for i in range(j):
            part -= row[i] * factor[i * size + j]
        row[j] = weight = part / diagonal if diagonal != 0 else 0.0
        if diagonal != 0:
            fitted += weight * factor[j * size + last]
            leverage += weight * weight
            rank += 1
        elif _is_new(factor, size, j, part):
            leverage = math.inf
    return fitted, leverage, factor[last * size + last] ** 2, rank


def _is_new(factor: Any, size: Any, column: Any, part: float) -> bool:
    largest = 0.0
    for j in range(column):
        largest = max(largest, abs(factor[j * size + column]))
    return abs(part) > _ROUNDING * largest
