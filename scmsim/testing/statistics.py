"""Assertions on random results, which fail by chance at a stated rate."""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from scmsim.errors import ScmsimError

FALSE_ALARM = 1e-4


def assert_mean(
    values: ArrayLike,
    equals: float | None = None,
    *,
    at_least: float = -math.inf,
    at_most: float = math.inf,
    false_alarm: float = FALSE_ALARM,
) -> None:
    """Fail if independent `values` show that their true mean is not as stated.

    The test is exact for booleans. For numbers it is Student's, which needs a near-normal mean.

    >>> assert_mean([True] * 52 + [False] * 48, 0.5)
    """
    array, rate = np.asarray(values), checked_rate(false_alarm)
    if array.ndim != 1 or len(array) < 2 or array.dtype.kind not in "biuf":
        raise ScmsimError("assert_mean takes a list of two or more numbers or booleans.")
    if (equals is None) == (math.isinf(at_least) and math.isinf(at_most)):
        raise ScmsimError("Give either the mean, or at_least= and at_most= or one of them.")
    if equals is not None:
        at_least = at_most = equals
    low, high = _interval(array, rate / 2 if math.isfinite(at_least - at_most) else rate)
    if not (at_least <= high and low <= at_most):
        wanted = f"{equals:g}" if equals is not None else f"from {at_least:g} to {at_most:g}"
        raise AssertionError(
            f"The mean of {len(array):,} values is {array.mean():g}, and should be {wanted}. "
            f"At a false-alarm rate of {rate:g}, it lies from {low:g} to {high:g}."
        )


def checked_rate(false_alarm: float) -> float:
    if not 0 < false_alarm < 0.5:
        raise ScmsimError(f"false_alarm must lie above 0 and below 0.5, not {false_alarm!r}.")
    return false_alarm


def _interval(values: np.ndarray, tail: float) -> tuple[float, float]:
    n = len(values)
    if values.dtype == bool:
        return tuple(scipy.stats.binomtest(int(values.sum()), n).proportion_ci(1 - 2 * tail))
    reach = -scipy.special.stdtrit(n - 1, tail) * values.std(ddof=1) / math.sqrt(n)
    reach += 1e-12 * np.abs(values).max()  # Constant values have no spread, but do round.
    return values.mean() - reach, values.mean() + reach
