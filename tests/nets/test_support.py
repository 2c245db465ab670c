"""A supported decision holds for patients like this one."""

import numpy as np
import pytest
from checks import SIGMAS, long_if
from effect_worlds import DECISIONS, supported_shares
from pytest import approx

from scmsim.effects.windows import Windows, bins_of

QUICK = ("a step at the median", "a harmed label, 10%", "a constant amount")


@pytest.mark.parametrize("name", [long_if(name not in QUICK, name) for name in DECISIONS])
def test_few_are_supported_wrongly_and_many_rightly(name):
    wrong, right = np.transpose([supported_shares(name, seed, 1600) for seed in range(100, 103)])
    assert wrong.mean() <= 0.025
    least = 0.9 if "constant" in name else 0.5
    assert right.mean() >= least - SIGMAS * right.std(ddof=1) / np.sqrt(3)


def test_a_window_equals_its_rows_weighted_means():
    generator, n = np.random.default_rng(0), 500
    treated, (residual, weight, a, b) = generator.integers(2, size=n), generator.random((4, n))
    bins = [bins_of(a, 10), bins_of(b, 10)]
    windows = Windows(treated, residual, weight, np.arange(n))
    found = windows.within(bins, np.array([[2], [0]]), np.array([[7], [4]]))
    inside = (bins[0] >= 2) & (bins[0] < 7) & (bins[1] < 4)
    arms = [inside & (treated == arm) for arm in (0, 1)]
    control, drug = (np.average(residual[rows], weights=weight[rows]) for rows in arms)
    assert (found.effect[0], found.share[0]) == approx((drug - control, inside.mean()))


def test_copies_within_a_cluster_add_no_precision():
    treated, residual = np.arange(200) % 2, np.random.default_rng(0).normal(size=200)
    once = Windows(treated, residual, np.ones(200), np.arange(200))
    copied = Windows(treated.repeat(5), residual.repeat(5), np.ones(1000), np.arange(200).repeat(5))
    assert copied.error == approx(once.error)
