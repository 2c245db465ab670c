"""Intervals by the identified formula, in small tables and for rare events."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_rate, long_if
from pytest import approx
from scipy import stats

from scmsim import Graph, ScmsimError

PLAIN, ADJUSTED = Graph("X -> Y"), Graph("Z -> X -> Y, Z -> Y")
FRONT_DOOR = Graph("X -> M -> Y, X <-> Y")


def even(generator, n):
    x = np.arange(n) % 2
    return PLAIN, {"X": x, "Y": generator.normal(x)}, 1


def uneven(generator, n):
    x = 1 * (np.arange(n) < 0.3 * n)
    return PLAIN, {"X": x, "Y": generator.normal(x, 1 + 2 * x)}, 1


def confounded(generator, n):
    z = generator.integers(2, size=n)
    x = 1 * (generator.random(n) < 0.35 + 0.3 * z)
    return ADJUSTED, {"Z": z, "X": x, "Y": generator.normal(x + 2 * z, 1 + x)}, 1


def mediated(generator, n):
    u = generator.integers(2, size=n)
    x = 1 * (generator.random(n) < 0.3 + 0.4 * u)
    m = 1 * (generator.random(n) < 0.3 + 0.4 * x)
    return FRONT_DOOR, {"X": x, "M": m, "Y": generator.normal(2 * m + u)}, 0.8


def rare(control, treated, share=0.5):
    def draw(generator, n):
        x = 1 * (np.arange(n) < share * n)
        y = 1 * (generator.random(n) < np.where(x, treated, control))
        return PLAIN, {"X": x, "Y": y}, treated - control

    return draw


def covered(world, n, tables):
    """Of the tables that are not refused for an empty stratum."""
    generator, hits = np.random.default_rng(0), []
    while len(hits) < tables:
        graph, columns, truth = world(generator, n)
        with contextlib.suppress(ScmsimError), warnings.catch_warnings(action="ignore"):
            found = graph.effect(pd.DataFrame(columns), "X", "Y")
            hits.append(found.low <= truth <= found.high)
    return hits


@pytest.mark.parametrize("n", [10, 20, 40])
def test_two_arms_get_about_welchs_interval(n):
    table = pd.DataFrame(even(np.random.default_rng(n), n)[1])
    arms = (table["Y"][table["X"] == arm] for arm in (1, 0))
    welch = stats.ttest_ind(*arms, equal_var=False).confidence_interval()
    found = PLAIN.effect(table, "X", "Y")
    # The variance of 1,000 resamples has a standard error of 4.5%, and so the reach one of 2%.
    reach = min(found.high - found.estimate, found.estimate - found.low)
    assert reach == approx((welch.high - welch.low) / 2, rel=SIGMAS * 0.02)


@pytest.mark.parametrize("world", [even, uneven, confounded, mediated])
@pytest.mark.parametrize(("n", "tables"), [long_if(n > 10, n, 20 * n) for n in (10, 20, 40)])
def test_a_real_outcome_in_few_rows(world, n, tables):
    assert_rate(covered(world, n, tables), at_least=0.93, at_most=0.99)


@pytest.mark.long
@pytest.mark.parametrize("n", [300, 2000])
@pytest.mark.parametrize("rates", [(0.005, 0.005), (0.005, 0.02), (0.01, 0.02, 0.2)])
def test_a_rare_event(rates, n):
    assert_rate(covered(rare(*rates), n, 1000), at_least=0.93, at_most=1)


@pytest.mark.parametrize(("n", "rate"), [(10, 0.5), (20, 0.1), (300, 0.005), (300, 0.012)])
def test_the_standard_error_of_a_probability_covers(n, rate):
    """Summed exactly over the number of events."""
    formula, coverage = PLAIN.identify("Y", "X"), 0
    for events in range(min(n, 20) + 1):
        counts = {"X": [1, 1, 0], "Y": [1, 0, 0], "n": [events, n - events, n]}
        found = formula.probability(pd.DataFrame(counts), {"Y": 1}, do={"X": 1}, weights="n")
        coverage += stats.binom.pmf(events, n, rate) * (abs(found - rate) <= 1.96 * found.stderr)
    assert coverage >= 0.93
