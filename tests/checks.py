"""Statistical tolerances, counted in standard errors."""

import numpy as np
import pytest

from scmsim import testing

# About one false alarm in 100,000 checks, were the tests not seeded.
SIGMAS = 4.5


def assert_mean(values, expected):
    values = np.asarray(values, float)
    assert abs(values.mean() - expected) <= SIGMAS * values.std(ddof=1) / np.sqrt(len(values))


def assert_same_mean(first, second):
    first, second = np.asarray(first, float), np.asarray(second, float)
    stderr = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    assert abs(first.mean() - second.mean()) <= SIGMAS * stderr


def assert_estimates(estimate, expected):
    assert estimate.stderr > 0
    assert abs(estimate - expected) <= SIGMAS * estimate.stderr


def assert_rate(events, at_most, at_least=0.0):
    """An exact binomial test. With 2,000 events it tells 5% from 7%."""
    testing.assert_mean(
        np.asarray(events, bool), at_least=at_least, at_most=at_most, false_alarm=2e-3
    )


def long_if(is_slow, *values, **settings):
    """A case that `make test-long` runs if it is slow, mostly for the kernels that it compiles."""
    return pytest.param(*values, marks=[pytest.mark.long] * is_slow, **settings)
