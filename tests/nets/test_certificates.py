"""No attack and no point of the region escapes a certificate, and every flag is a real flip."""

import itertools

import numpy as np
import pandas as pd
import pytest
from effect_worlds import SIX
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scmsim.attacks.relaxation import lower_bounds

from scmsim import ScmsimError
from scmsim.attacks import AverageEffect, Region, certify
from scmsim.effects.network import IDENTITY, Layer, outputs
from scmsim.nets import EffectEstimator, Patients

SEEDS = st.integers(0, 2**32)


def points_in(low, high, generator, count=400):
    """Half of the coordinates lie on a face, where extremes usually are."""
    shares = (2 * generator.random((count, *low.shape)) - 0.5).clip(0, 1)
    return low + shares * (high - low)


@given(
    SEEDS, st.lists(st.integers(1, 6), min_size=2, max_size=5), st.sampled_from([0, 1e-6, 0.1, 3])
)
def test_bounds_hold_on_any_network(seed, widths, radius):
    generator = np.random.default_rng(seed)
    network = [
        Layer(
            generator.normal(0, 1.5, (a, b)),
            generator.normal(size=b),
            generator.integers(4, size=b),
        )
        for a, b in itertools.pairwise([*widths, 2])
    ]
    centre, goal = generator.normal(size=(5, widths[0])), generator.normal(size=(5, 2))
    least, _ = lower_bounds(network, centre - radius, centre + radius, goal)
    points = points_in(centre - radius, centre + radius, generator)
    values = (outputs(network, points.reshape(-1, widths[0])).reshape(-1, 5, 2) * goal).sum(axis=-1)
    assert (least <= values.min(axis=0)).all()
    if not radius:
        assert least == approx(values[0], rel=1e-4, abs=1e-6)


@pytest.fixture(scope="module", params=["sparse", "paper"])
def sm1(request):
    x, treated, outcome, _ = SIX["SM1"](0, 2000)
    fitted = EffectEstimator(request.param, random_state=0).fit(
        x[:1500], outcome[:1500], treated[:1500]
    )
    return fitted, x[1500:]


@pytest.mark.parametrize("theta", [0.05, 0.2])
def test_nothing_escapes(sm1, theta):
    fitted, x = sm1[0], sm1[1][:60]
    effects = fitted.effect(x)
    # Thresholds near patients' own effects make certificates that only just hold.
    verdicts = {t: certify(fitted, x, theta, threshold=t) for t in np.quantile(effects, [0.3, 0.7])}
    attacked = [
        AverageEffect(Region(theta), direction=way, steps=30)(
            fitted.module(), Patients(x, *np.zeros((2, 60)))
        ).x
        for way in ("up", "down")
    ]

    @given(SEEDS, st.sampled_from(list(verdicts)))
    def holds(seed, threshold):
        safe = (verdicts[threshold]["status"] == "certified").to_numpy()
        points = [*attacked, *points_in(x - theta, x + theta, np.random.default_rng(seed), 20)]
        treats = fitted.effect(np.concatenate(points)).reshape(-1, 60) > threshold
        assert safe.any()
        assert (treats == (effects > threshold))[:, safe].all()

    holds()


def test_few_are_undecided_and_flags_are_real(sm1):
    fitted, x = sm1
    found = certify(fitted, x, 0.05)
    assert (found["status"] == "undecided").mean() <= {"paper": 0.03, "sparse": 0.1}[fitted.model]
    flagged = found[found["status"] == "flagged"]
    assert len(flagged)
    for row, verdict in flagged.iterrows():
        moved = x[row].copy()
        for name, (_, new) in verdict["change"].items():
            moved[int(name[1:]) - 1] = new
        assert abs(moved - x[row]).max() == approx(0.05 * verdict["size"])
        assert verdict["size"] <= 1
        assert fitted.effect([moved])[0] == approx(verdict["effect_after"])
        assert verdict["effect"] * verdict["effect_after"] < 0


def test_a_linear_model_has_the_closed_form():
    x = np.random.default_rng(0).normal(size=(200, 3))
    fitted = EffectEstimator().fit(x, x[:, 0], np.arange(200) % 2)
    slopes, errors = np.array([1.0, -2.0, 0.5]), {"X1": 0.3, "X2": 0.1}
    fitted._network = [Layer(np.outer(slopes, [0, 1]), np.zeros(2), np.full(2, IDENTITY))]
    found, needed = certify(fitted, x, errors, threshold=0.2), abs(x @ slopes - 0.2) / 0.5
    assert (found["status"] == np.where(needed > 1, "certified", "flagged")).all()
    assert found["size"].dropna().to_numpy() == approx(needed[needed < 1], abs=2e-3)


@pytest.fixture(scope="module")
def clinic():
    generator, n = np.random.default_rng(0), 1500
    X = pd.DataFrame(
        {
            "age": generator.integers(20, 40, n) + 0.0,
            "site": generator.choice(["a", "b", "c", None], n),
        }
    )
    X.loc[::9, "age"] += 0.4
    X.loc[::7, "age"] = np.nan
    treated, lift = (
        generator.integers(2, size=n),
        X["site"].map({"a": 0, "b": 0.5, "c": -1}).fillna(0),
    )
    y = generator.normal(treated * ((X["age"].fillna(31) - 30) / 4 + lift), 0.5)
    return EffectEstimator().fit(X, y, treated), X[:150]


def test_grids_labels_and_gaps_against_brute_force(clinic):
    fitted, X = clinic
    errors = pd.DataFrame(
        {"feature": ["Age", "site"], "error": [2, 1], "high": [31, None], "step": [1, None]}
    )
    found = certify(fitted, X, errors)
    for (_, (age, site)), status in zip(X.iterrows(), found["status"], strict=True):
        ages = [age, *(a for a in range(32) if abs(a - age) <= 2)]
        sites = [None] if pd.isna(site) else ["a", "b", "c"]
        treats = fitted.effect(pd.DataFrame(itertools.product(ages, sites), columns=list(X))) > 0
        assert status == ("certified" if len(set(treats)) == 1 else "flagged")
    assert any("site" in change for change in found["change"].dropna())


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"agee": 1}, "Did you mean 'age'"),
        ({"age": -1}, "0 or more"),
        ({"site": 0.1}, "has labels"),
        (pd.DataFrame({"feature": ["age", "AGE"], "error": 1}), "twice"),
        (pd.DataFrame({"feature": ["age"], "error": None}), "Write 0"),
        (pd.DataFrame({"feature": ["age"], "error": 0.4, "step": 1}), "never move"),
    ],
)
def test_mistakes(clinic, errors, message):
    with pytest.raises(ScmsimError, match=message):
        certify(*clinic, errors)
