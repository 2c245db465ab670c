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
    size = len(row)
    for j in range(size):
        diagonal = factor[j * size + j]
        if row[j] != 0 and (diagonal != 0 or _is_new(factor, size, j, row[j])):
            length = math.sqrt(diagonal * diagonal + row[j] * row[j])
            if not 1e-150 < length < 1e150:  # It is slower, but cannot overflow.
                length = math.hypot(diagonal, row[j])
            cosine, sine = diagonal / length, row[j] / length
            for k in range(j, size):
                above = factor[j * size + k]
                factor[j * size + k] = cosine * above + sine * row[k]
                row[k] = cosine * row[k] - sine * above


def predict(factor: Any, row: Any) -> tuple[float, float, float, int]:
    """The fitted outcome at `row`, its leverage, the residual sum of squares, and the rank.

    The leverage is infinite if the rows so far say nothing of this one. Uses up `row`.
    """
    size, fitted, leverage, rank = len(row), 0.0, 0.0, 0
    for j in range(size - 1):
        diagonal = factor[j * size + j]
        if diagonal != 0:
            weight = row[j] / diagonal
            for k in range(j + 1, size - 1):
                row[k] -= weight * factor[j * size + k]
            fitted += weight * factor[j * size + size - 1]
            leverage += weight * weight
            rank += 1
        elif _is_new(factor, size, j, row[j]):
            leverage = math.inf
    return fitted, leverage, factor[size * size - 1] ** 2, rank


def _is_new(factor: Any, size: int, column: int, part: float) -> bool:
    largest = 0.0
    for j in range(column):
        largest = max(largest, abs(factor[j * size + column]))
    return abs(part) > _ROUNDING * largest
