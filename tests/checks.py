"""Statistical tolerances, counted in standard errors."""

import numpy as np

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
