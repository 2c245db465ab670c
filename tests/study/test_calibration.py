"""`calibrate`, against the normal law."""

from itertools import pairwise

import numpy as np
import pytest
from checks import SIGMAS
from open_loop_bandits import amounts
from pytest import approx
from scipy import stats

from scmsim import ScmsimError, Study, calibrate
from scmsim.agents import Random
from scmsim.scenarios import dropping_arms


def fixed_test(z=1.96, n=100, effect=0.0, repetitions=4000):
    def rejects(run):
        return run.total.sum() / np.sqrt(run.trial) > z

    return Study(
        amounts([effect] * 2), {"a": Random()}, n, repetitions, measures={"rejects": rejects}
    )


def test_calibrate_finds_a_critical_value_and_checks_it_afresh(tmp_path):
    options = {"between": (0.5, 4), "measure": "rejects", "target": 0.05, "out": tmp_path}
    found = calibrate(fixed_test, "z", **options)
    assert abs(stats.norm.sf(found.value) - 0.05) < SIGMAS * found.stderr
    assert abs(found.rate - stats.norm.sf(found.value)) < SIGMAS * found.stderr
    tried = found.tried.sort_values("value")
    assert all(a >= b for a, b in pairwise(tried["rate"]))  # The random numbers are common.
    assert 0.049 <= tried.set_index("value")["rate"][found.value] <= 0.05
    assert not found.results.realized_regret.equals(fixed_test(found.value).run().realized_regret)
    assert calibrate(fixed_test, "z", **options).tried.equals(found.tried)


def test_calibrate_finds_a_size_for_a_power():
    found = calibrate(
        lambda n: fixed_test(n=n, effect=0.4), "n", between=(10, 200), measure="rejects", target=0.8
    )
    assert isinstance(found.value, int)
    assert abs(stats.norm.sf(1.96 - 0.4 * found.value**0.5) - 0.8) < SIGMAS * found.stderr


@pytest.mark.long
def test_calibrate_finds_a_threshold_for_a_reason():
    def study(superior):
        plan = dropping_arms.study(dropping_arms.NO_DIFFERENCE, superior)
        plan.repetitions = 2000
        return plan

    found = calibrate(study, "superior", between=(0.95, 0.999), measure="superior", target=0.05)
    assert abs(found.rate - 0.05) < SIGMAS * 2**0.5 * found.stderr
    assert found.value == approx(dropping_arms.CALIBRATED, abs=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": (3.0, 4.0)}, "outside what between= reaches"),
        ({"measure": "reject"}, "Did you mean 'rejects'"),
        ({"between": (0, 1)}, "with a point"),
        ({"parameter": "zz"}, "Did you mean 'z'"),
        ({"agent": "b"}, "agent"),
    ],
)
def test_calibrate_refuses(options, message):
    usual = {"parameter": "z", "between": (0.5, 4), "measure": "rejects", "target": 0.05}
    with pytest.raises(ScmsimError, match=message):
        calibrate(fixed_test, **usual | options)
