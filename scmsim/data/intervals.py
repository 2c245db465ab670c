"""95% confidence intervals for means and their differences, elementwise."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from scmsim.model.domain import Array

Z = 1.959963984540054
_FEW_EVENTS, _MANY_ROWS = 6.5, 75


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Sums(NamedTuple):
    """Of the outcomes in each group."""

    n: Array
    mean: Array
    variance_of_mean: Array


def sums_by(group: Array, outcome: Array, groups: int) -> Sums:
    count = np.bincount(group, minlength=groups)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.bincount(group, outcome, groups) / count
        squares = np.bincount(group, (outcome - mean[group]) ** 2, groups)
        return Sums(count, mean, squares / (count * (count - 1)))


def wilson(rate: Array, count: Array) -> tuple[Array, Array]:
    centre = (rate * count + Z**2 / 2) / (count + Z**2)
    reach = Z * np.sqrt(rate * (1 - rate) * count + Z**2 / 4) / (count + Z**2)
    return np.where(rate == 0, 0, centre - reach), np.where(rate == 1, 1, centre + reach)


def rate_interval(rate: Any, count: Any) -> tuple[Array, Array]:
    """Wilson's interval, but Clopper and Pearson's limit where a few events make it too high."""
    low, high = wilson(rate, count)
    events, others = rate * count, (1 - rate) * count
    exact_low = scipy.special.betaincinv(events, others + 1, 0.025)
    exact_high = scipy.special.betaincinv(events + 1, others, 0.975)
    is_rare, is_common = ((k < _FEW_EVENTS) & (count >= _MANY_ROWS) for k in (events, others))
    return np.where(is_rare, np.fmin(low, exact_low), low), np.where(
        is_common, np.fmax(high, exact_high), high
    )


def mean_interval(sums: Sums, binary: bool) -> tuple[Array, Array]:
    """`rate_interval` for a rate, and Student's for a mean."""
    if binary:
        return rate_interval(sums.mean, sums.n)
    reach = student(sums.n - 1) * np.sqrt(sums.variance_of_mean)
    return sums.mean - reach, sums.mean + reach


def difference_interval(one: Sums, other: Sums, binary: bool) -> tuple[Array, Array]:
    """Newcombe's interval for rates, and Welch's for means."""
    difference = one.mean - other.mean
    if binary:
        (low, high), (other_low, other_high) = (wilson(s.mean, s.n) for s in (one, other))
        return (
            difference - np.hypot(one.mean - low, other_high - other.mean),
            difference + np.hypot(high - one.mean, other.mean - other_low),
        )
    variance = one.variance_of_mean + other.variance_of_mean
    with np.errstate(divide="ignore", invalid="ignore"):
        df = variance**2 / sum(s.variance_of_mean**2 / (s.n - 1) for s in (one, other))
    reach = student(df) * np.sqrt(variance)
    return difference - reach, difference + reach


def student(df: Any) -> Array:
    """How many standard errors a 95% interval reaches."""
    return np.asarray(scipy.special.stdtrit(np.where(df > 0, df, np.nan), 0.975))


def p_value_of(estimate: Any, stderr: Any, freedom: Any) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(2 * scipy.special.stdtr(freedom, -abs(estimate) / stderr))
