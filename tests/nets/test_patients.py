"""Worlds against their formulas, and metrics against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_mean
from scipy.special import expit, ndtr
from scmsim.scenarios._patients.simulated import PREDICTIVE
from sklearn import metrics
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from scmsim import SCM, Bernoulli, Categorical, Normal, ScmsimError
from scmsim.nets import (
    Patients,
    decisions,
    evaluate,
    predictive_strength,
    simulate_patients,
    subgroup_curve,
)
from scmsim.scenarios import adversarial_patients


@pytest.mark.parametrize("coupling", ["independent", "monotone"])
@pytest.mark.parametrize(("model", "first"), [("SM1", 0), ("SM2", 2)])
def test_the_simulation_models(model, first, coupling):
    patients = adversarial_patients.patients(20_000, model=model, coupling=coupling)
    x, y = patients.x.T, patients.potential
    inside = (x[first] < 0.545) & (x[first + 1] > -0.545)
    baseline = -1 + 0.5 * (x[0] + x[1] - x[6] + x[1] * x[6])
    means = expit(np.column_stack([baseline, baseline + 2 * inside]))
    assert (patients.subgroup == inside).all()
    assert_mean(inside, ndtr(0.545) ** 2)
    np.testing.assert_allclose(patients.means, means, atol=1e-12)
    assert (patients.outcome == np.where(patients.treatment, y[:, 1], y[:, 0])).all()
    for arm in (0, 1):
        assert_mean(y[:, arm] - means[:, arm], 0)
    both = means.prod(axis=1) if coupling == "independent" else means[:, 0]
    assert_mean(y.prod(axis=1) - both, 0)
    strongest = predictive_strength(patients).iloc[0].nlargest(2).index
    assert sorted(strongest) == PREDICTIVE[model]


def test_a_users_world_with_labels():
    world = SCM(
        {
            "site": Categorical([0.3, 0.7], ["north", "south"]),
            "age": Normal(60, 10),
            "frailty": Normal(0, 1),
            "drug": Categorical([0.5, 0.5], ["placebo", "new"]),
            "dose": lambda drug: 2.0 if drug == "new" else 0.0,
            "score": Normal(lambda age, dose, site: age / 10 + dose * (site == "north"), 1),
        },
        latent=["frailty"],
    )
    roles = {"treatment": "drug", "outcome": "score", "arms": ["new", "placebo"]}
    patients = simulate_patients(world, **roles, n=4000, realisations=2)
    assert sorted(patients.features) == ["age", "site=north", "site=south"]
    assert not patients.binary
    table = patients.to_frame()
    np.testing.assert_allclose(table["effect"], 2 * table["site=north"], atol=1e-12)
    assert_mean(table.query("treatment == 1").eval("outcome - age / 10"), 0.6)
    assert (simulate_patients(world, **roles, n=4000).x == patients.x[0]).all()
    assert (patients[0].outcome != patients[1].outcome).all()


def test_the_true_effect_averages_over_what_is_hidden():
    world = SCM(
        {
            "A": Bernoulli(0.5),
            "U": Bernoulli(lambda A: 0.2 + 0.6 * A),
            "T": Bernoulli(0.5),
            "Y": Bernoulli(lambda U, T: 0.3 + 0.5 * U * T),
        },
        latent=["U"],
    )
    patients = simulate_patients(world, treatment="T", outcome="Y", n=50)
    np.testing.assert_allclose(patients.effect, 0.1 + 0.3 * patients.x[:, 0])


def test_ihdp_follows_surface_b(public_data):
    path = public_data / "ihdp" / "ihdp_985.csv"
    table, scores = pd.read_csv(path), adversarial_patients.ihdp(path, 5, binary=False)
    assert (scores.treatment == table["treat"].to_numpy()).all()
    assert (scores.x[..., 0] == table["bw"].to_numpy()).all()
    np.testing.assert_allclose(scores.effect[:, table["treat"] == 1].mean(axis=1), 4)
    noise = scores.potential - scores.means
    assert_mean(noise.ravel() ** 2, 1)
    assert_mean(noise.prod(axis=-1).ravel(), 0)
    x = scores.x[0] / np.r_[scores.x[0, :, :6].std(axis=0, ddof=1), np.ones(19)]
    for means in scores.means:
        logs = np.column_stack([np.log(means[:, 0]), means[:, 1]])
        slopes = np.linalg.lstsq(np.column_stack([x, np.ones(985)]), logs)[0][:-1]
        np.testing.assert_allclose(10 * slopes, np.rint(10 * slopes[:, ::-1]).clip(0, 4), atol=1e-6)
    np.testing.assert_allclose(adversarial_patients.ihdp(path, 5).means.mean(axis=1), 0.5)


def test_metrics_against_scikit_learn():
    train, _, test = adversarial_patients.patients(600, realisations=2).split()
    noise = np.random.default_rng(0).normal(0, 0.15, test.means.shape)
    predictions = (test.means + noise).clip(0.1, 0.9).round(1)  # Rounded, to have ties.
    table = evaluate(predictions, test)
    for i in range(2):
        fitted, one, effect = train[i], test[i], np.diff(predictions[i])[:, 0]
        factual = predictions[i, np.arange(150), one.treatment.astype(int)]
        scaler, guessed = StandardScaler().fit(fitted.x), np.empty((150, 2))
        for arm in (0, 1):
            rows = fitted.treatment == arm
            model = KNeighborsRegressor(1).fit(
                scaler.transform(fitted.x[rows]), fitted.outcome[rows]
            )
            near = model.predict(scaler.transform(one.x))
            guessed[:, arm] = np.where(one.treatment == arm, one.outcome, near)
        expected = {
            "factual_loss": metrics.log_loss(one.outcome, factual),
            "accuracy": metrics.accuracy_score(one.outcome, factual > 0.5),
            "pehe": metrics.mean_squared_error(np.diff(one.means), effect),
            "pehe_outcomes": metrics.mean_squared_error(np.diff(one.potential), effect),
            "pehe_neighbours": metrics.mean_squared_error(np.diff(guessed), effect),
            "average_effect": effect.mean(),
            "subgroup_auc": metrics.roc_auc_score(one.subgroup, effect),
        }
        assert table.loc[i].to_dict() == pytest.approx(expected)
        rates = metrics.confusion_matrix(one.subgroup, effect > 0.15, normalize="true")[:, 1]
        curve = subgroup_curve(predictions[i], one, [0.15])
        assert curve.loc[0.15, ["fpr", "tpr"]].tolist() == pytest.approx(rates)
    assert (test.moved(test.x + 5).neighbour_outcome == test.neighbour_outcome).all()


def test_table_1():
    assert decisions([[0.2, 0.9], [0.6, 0.7], [0, 0], [1, 0.4]]).tolist() == list("ABCD")


def test_a_split_is_a_partition_with_the_arms_in_proportion():
    parts = Patients(np.arange(200)[:, None], np.arange(200) < 40, np.zeros(200)).split()
    assert sorted(np.concatenate([part.x[:, 0] for part in parts])) == list(range(200))
    assert [(len(part), part.treatment.sum()) for part in parts] == [(100, 20), (50, 10), (50, 10)]


@pytest.mark.parametrize(
    ("x", "treatment", "outcome", "message"),
    [
        (pd.DataFrame({"age": [1, None]}), [0, 1], [0, 1], "'age' is nan in row 1"),
        ([[1], [2]], [0, 1], [np.nan, 1], "outcome is nan in row 0"),
        ([[1], [2]], [1, 2], [0, 1], "must be 0 or 1, but holds"),
        ([[1], [2]], ["a", "b"], [0, 1], "Code labels"),
        ([[1], [2]], [0, 1, 1], [0, 1], "treatment must have the shape"),
    ],
)
def test_bad_patients(x, treatment, outcome, message):
    with pytest.raises(ScmsimError, match=message):
        Patients(x, treatment, outcome)


def test_three_arms_are_refused():
    world = SCM({"A": Normal(0, 1), "T": Categorical([0.3, 0.3, 0.4]), "Y": lambda A, T: A + T})
    with pytest.raises(ScmsimError, match="'T'"):
        simulate_patients(world, treatment="T", outcome="Y", n=50, arms=[1, 0])
