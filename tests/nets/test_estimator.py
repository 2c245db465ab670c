import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from checks import SIGMAS
from effect_worlds import OTHERS, SIX
from pytest import approx
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from scmsim import ScmsimError
from scmsim.effects.atoms import Atoms
from scmsim.effects.network import outputs
from scmsim.effects.products import Products
from scmsim.nets import EffectEstimator, Patients, fit_net
from scmsim.nets.paper_model import fit_paper


@pytest.mark.parametrize(
    ("name", "share"),
    [("SM1", 0.35), ("smooth", 0.35), ("interaction", 0.2), ("dense linear", 0.3)],
)
def test_it_explains_most_of_the_variation(name, share):
    x, treated, outcome, effect = (SIX | OTHERS)[name](0, 5000)
    found = (
        EffectEstimator().fit(x[:3000], outcome[:3000], treatment=treated[:3000]).effect(x[3000:])
    )
    assert np.mean((found - effect[3000:]) ** 2) < share * effect.var()


def test_a_constant_effect_costs_little_more_than_its_mean():
    x, treated, outcome, effect = SIX["constant"](0, 2000)
    found, stderr = EffectEstimator().fit(x, outcome, treated).effect(x), 1 / np.sqrt(2000)
    assert abs(found.mean() - effect.mean()) < SIGMAS * stderr
    assert found.std() < 1.5 * stderr


def test_products_equal_brute_force():
    generator = np.random.default_rng(0)
    atoms, (weights, noise) = Atoms(generator.normal(size=(300, 2))), generator.random((2, 300))
    products = Products(atoms, weights, noise)
    raw = (atoms.values + atoms.means).astype(float)
    factors = np.stack([raw, raw - 1, raw - atoms.means], axis=1)
    table = np.einsum("iua,ivb->iuavb", factors, factors)
    assert products.sums(noise) == approx(np.tensordot(noise, table, 1), abs=1e-3)
    spread = np.tensordot(weights, (table - np.average(table, 0, weights)) ** 2, 1)
    assert products.spread[products.prior > 0] == approx(spread[products.prior > 0], rel=1e-2)
    coefficients = generator.normal(size=table.shape[1:])
    quadratic, linear = products.expanded(coefficients)
    total = np.einsum("ia,ab,ib->i", atoms.values, quadratic, atoms.values) + atoms.values @ linear
    assert np.ptp(total - np.tensordot(table, coefficients, 4)) < 1e-3


@pytest.fixture(scope="module")
def ward():
    generator, n = np.random.default_rng(0), 2000
    X = pd.DataFrame(
        {
            "weight": np.where(generator.random(n) < 0.2, np.nan, generator.normal(3000, 500, n)),
            "site": pd.Categorical(generator.choice(["north", "south", "west", None], n)),
            "smokes": generator.random(n) < 0.3,
            "unit": "g",
        },
        index=np.arange(n) + 100,
    )
    arm = generator.choice(["drug", "placebo"], n)
    effect = 3.0 * (X["site"] == "south") - 2.0 * X["weight"].isna()
    y = generator.normal(X["weight"].fillna(3000) / 500 + effect * (arm == "drug"))
    return X, y, arm, effect, EffectEstimator(arms=("drug", "placebo")).fit(X, y, treatment=arm)


def test_labels_gaps_and_units(ward):
    X, y, arm, effect, fitted = ward
    found = fitted.effect(X[list(X)[::-1]])
    assert np.mean((found - effect) ** 2) < 0.05
    rescaled = X.assign(weight=X["weight"] / 1000 + 1e4)
    again = clone(fitted).fit(rescaled, 1e6 - y * 1e-3, treatment=arm)
    assert again.effect(rescaled) * -1e3 == approx(found, abs=0.01)
    with torch.no_grad():
        through_torch = fitted.module()(torch.tensor(fitted.encode(X))).numpy()
    assert through_torch == approx(fitted.predict_outcomes(X))


def test_scikit_learns_conventions(ward):
    X, y, arm, effect, fitted = ward
    assert (fitted.n_features_in_, list(fitted.feature_names_in_)) == (4, list(X))
    with pytest.raises(NotFittedError):
        clone(fitted).effect(X)

    with sklearn.config_context(enable_metadata_routing=True):
        routed = clone(fitted).set_fit_request(treatment=True).set_score_request(treatment=True)
        scores = cross_val_score(routed, X, y, params={"treatment": arm}, cv=2)
    assert scores.mean() == approx(effect.var(), rel=0.2)


@pytest.mark.parametrize("binary", [True, False])
def test_the_papers_net_is_converted_whole(binary):
    x, treated, outcome, _ = SIX["SM1"](0, 300)
    x, outcome = 50 + 7 * x, outcome if binary else 100 + 10 * outcome + x[:, 0]
    net = fit_net(*Patients(x, treated, outcome).split(0.75, 0.25, seed=3), seed=3)
    assert outputs(fit_paper(x, treated, outcome, binary, 3), x) == approx(net.predict(x), rel=1e-4)


def test_saving_and_loading(ward, tmp_path):
    X, fitted = ward[0], ward[-1]
    fitted.save(path := tmp_path / "model.npz")
    loaded = EffectEstimator.load(path)
    assert (loaded.effect(X) == fitted.effect(X)).all()
    assert list(loaded.arms) == ["drug", "placebo"]
    arrays = dict(np.load(path))
    later = json.dumps(json.loads(arrays["header"].item()) | {"version": 2})
    for change, message in (
        ({"header": later}, "Upgrade"),
        ({"bias0": np.array([print], object)}, "damaged"),
        ({"weight1": arrays["weight1"][1:]}, "damaged"),
    ):
        np.savez(path, **arrays | change)
        with pytest.raises(ScmsimError, match=message):
            EffectEstimator.load(path)
    path.write_text("age,sex")
    with pytest.raises(ScmsimError, match="damaged"):
        EffectEstimator.load(path)


def test_version_1_opens():
    loaded = EffectEstimator.load(Path(__file__).with_name("version_1.npz"))
    found = loaded.effect(pd.DataFrame({"dose": [0.5, 0.5], "sex": ["f", "m"]}))
    assert found == approx([0, 1], abs=0.05)


def test_mistakes(ward):
    X, y, arm, _, fitted = ward
    fresh = clone(fitted)
    for mistake, message in (
        (lambda: fresh.fit(X, y), "treatment="),
        (lambda: EffectEstimator().fit(X, y, arm), r"arms=\(treated, control\)"),
        (lambda: fresh.fit(X, arm, arm), "good="),
        (lambda: fresh.fit(X, y[1:], arm), "2,000 rows"),
        (lambda: fresh.fit(X, pd.Series(y, X.index[::-1]), arm), "another order"),
        (lambda: fresh.fit(X, np.where(y > 9, np.nan, y), arm), "missing at position"),
        (lambda: fresh.fit(X.assign(id=X.index.astype(str)), y, arm), "'id' has 2,000 labels"),
        (lambda: fresh.fit(X[:15], y[:15], arm[:15]), "at least 10"),
        (lambda: fitted.effect(X.drop(columns="site")), "lacks 'site'"),
        (lambda: fitted.effect(X.assign(site="east")), "Row 100, feature 'site'"),
        (lambda: fitted.effect(X.assign(weight=np.inf)), "not a finite number"),
        (lambda: fitted.effect(X.assign(smokes=None)), "never was in training"),
    ):
        with pytest.raises(ScmsimError, match=message):
            mistake()


@pytest.fixture(scope="module")
def with_its_arm():
    x, treated, outcome, _ = SIX["smooth"](0, 600)
    table = pd.DataFrame(x[:, :4], columns=list("abcd")).assign(rx=treated)[[*"ab", "rx", *"cd"]]
    features, by_hand = table.drop(columns="rx"), []
    for train, test in KFold(3).split(table):
        model = EffectEstimator().fit(features.iloc[train], outcome[train], treated[train])
        by_hand.append(model.score(features.iloc[test], outcome[test], treated[test]))
    return table, outcome, by_hand


@pytest.mark.parametrize("routing", [False, True])
def test_a_column_of_x_gives_the_arm_to_searches(with_its_arm, routing):
    table, y, by_hand = with_its_arm
    with sklearn.config_context(enable_metadata_routing=routing):
        for X, column in ((table, "rx"), (table.to_numpy(), 2), (sparse.csr_array(table), -3)):
            assert cross_val_score(EffectEstimator(treatment=column), X, y, cv=3) == approx(by_hand)
        piped = make_pipeline(FunctionTransformer(), EffectEstimator(treatment="rx"))
        search = GridSearchCV(piped, {"effectestimator__random_state": [0]}, cv=3).fit(table, y)
        assert search.best_score_ == approx(np.mean(by_hand))
        named = cross_val_score(EffectEstimator(), table, y, cv=3, params={"treatment": "rx"})
        assert named == approx(by_hand)


def test_routing_needs_no_request(with_its_arm):
    table, y, by_hand = with_its_arm
    X, arms = table.drop(columns="rx"), {"treatment": table["rx"]}
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(EffectEstimator(), X, y, cv=3, params=arms) == approx(by_hand)
        piped = make_pipeline(FunctionTransformer(), EffectEstimator()).fit(X, y, **arms)
        assert piped.score(X, y, **arms) == piped[-1].score(X, y, **arms)


@pytest.mark.parametrize("column", ["rx", 2])
def test_new_patients_need_no_arm_and_the_column_is_saved(with_its_arm, column, tmp_path):
    table, y, _ = with_its_arm
    model = EffectEstimator(treatment=column).fit(table, y)
    model.save(tmp_path / "model.npz")
    loaded = EffectEstimator.load(tmp_path / "model.npz")
    assert (loaded.effect(table.drop(columns="rx")) == model.effect(table)).all()
    assert loaded.score(table, y) == model.score(table, y)


def test_a_weight_of_two_counts_a_row_twice(with_its_arm):
    table, y, _ = with_its_arm
    model, weights = EffectEstimator(treatment="rx").fit(table, y), 1 + np.arange(600) % 2
    rows = np.arange(600).repeat(weights)
    twice = model.score(table.iloc[rows].reset_index(drop=True), y[rows])
    assert model.score(table, y, sample_weight=weights) == approx(twice)
