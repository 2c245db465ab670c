"""Samples given evidence, and soft evidence, against closed forms."""

import numpy as np
import pytest
from checks import assert_estimates, assert_mean
from pytest import approx
from scipy import special, stats

from scmsim import (
    SCM,
    Bernoulli,
    Between,
    Binomial,
    Categorical,
    Exponential,
    Gamma,
    Likelihood,
    Linear,
    Logistic,
    Normal,
    Poisson,
    ScmsimError,
    Under,
    Uniform,
    many,
)

SUM = SCM(many("X", 10, Normal(0, 1)) | {"S": Linear(many("X", 10, 10**-0.5))})


def assert_follows(values, law):
    assert stats.kstest(values, law.cdf).pvalue > 1e-4
    assert values.is_unique


def test_a_finite_model_however_rare_the_evidence():
    world = SCM(
        {
            "U": Bernoulli(0.3),
            "N": Binomial(3, 0.5),
            "E": Bernoulli(lambda U: 1e-30 * (1 + 2 * U)),
            "Y": Normal(lambda U: U, 1),
        }
    )
    rows = world.sample(
        20_000, 0, given={"E": 1, "N": {0, 1}}, counterfactuals={"Y0": Under("Y", U=0)}
    )
    assert (set(rows["E"]), set(rows["N"])) == ({1}, {0, 1})
    for name, mean in {"U": 0.9 / 1.6, "N": 0.75, "Y": 0.9 / 1.6}.items():
        assert_mean(rows[name], mean)
    assert (rows["Y"] - rows["U"]).tolist() == approx(rows["Y0"].tolist())
    assert rows.drop(columns="Y0").equals(world.sample(20_000, 0, given={"E": 1, "N": {0, 1}}))


def test_evidence_reaches_other_worlds():
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.2 + 0.6 * X)})
    assert_mean(
        world.sample(9000, 0, given={"X": 1, "Y": 1}, counterfactuals={"Y0": Under("Y", X=0)})[
            "Y0"
        ],
        0.25,
    )


def test_an_exact_value_in_a_gaussian_model():
    rows = SUM.sample(5000, 0, given={"S": 30.0})
    assert_follows(rows["X1"], stats.norm(30 / 10**0.5, 0.9**0.5))
    assert rows["S"].tolist() == approx([30] * 5000)


@pytest.mark.parametrize("low", [0, 3, 6])
@pytest.mark.parametrize("name", ["X1", "S"])
def test_a_range_however_rare(name, low):
    rows, law = SUM.sample(5000, 0, given={name: Between(low)}), stats.truncnorm(low, np.inf)
    assert_follows(rows[name], law)
    assert_mean(rows["X2"], law.mean() / 10**0.5 * (name == "S"))


def test_two_rare_explanations():
    rows = SUM.sample(5000, 0, given={"X1": lambda x: x > 4.5 or x < -4.7})
    assert_mean(rows["X1"] > 0, stats.norm.sf(4.5) / stats.norm.sf([4.5, 4.7]).sum())


def test_a_conjugate_posterior_and_a_censored_time():
    counts = SCM({"rate": Gamma(2, 1), **many("N", 5, Poisson(lambda rate: rate))})
    assert_follows(
        counts.sample(4000, 0, given=many("N", 5, 20))["rate"], stats.gamma(102, scale=1 / 6)
    )
    times = SCM(
        {
            "T": Exponential(0.2),
            "C": Exponential(0.3),
            "Y": lambda T, C: min(T, C),
            "died": lambda T, C: T <= C,
        }
    )
    assert_follows(times.sample(4000, 0, given={"Y": 2.0, "died": 0})["T"], stats.expon(2, 5))


def test_rows_are_never_repeated(monkeypatch):
    monkeypatch.setattr("scmsim.inference.sampling.conditioned._EFFORT", 2**19)
    world = SCM(many("X", 2, Normal(0, 1)) | {"Y": Normal(lambda X1, X2: X1 * X2, 1e-4)})
    with pytest.raises(ScmsimError, match="too narrow") as refusal:
        world.sample(500, 0, given={"Y": 0.1})
    fewer = int(str(refusal.value).split("ask for ")[1].split()[0])
    assert world.sample(fewer, 0, given={"Y": 0.1})["X1"].nunique() == fewer


def test_a_precise_measurement_as_scipys_density():
    rows = SCM({"bp": Normal(120, 15)}).sample(
        2000, 0, given={"bp": Likelihood(stats.norm(150, 3).pdf)}
    )
    assert_follows(rows["bp"], stats.norm((120 + 25 * 150) / 26, 15 / 26**0.5))


def test_soft_evidence_is_an_unnamed_observation():
    world = SCM(
        {
            "D": Categorical([0.7, 0.2, 0.1], ["none", "mild", "severe"]),
            "X": Normal(0, 1),
            "Y": Bernoulli(Logistic({"X": 1})),
        }
    )
    soft = {"D": Likelihood({"mild": 2, "severe": 6})}
    assert world.probability({"D": "severe"}, given=soft, method="exact") == approx(0.6)
    assert world.probability({"D": "severe"}, given={"D": Likelihood(lambda d: len(d))}) == approx(
        0.6 / 4.2
    )
    assert_mean(world.sample(9000, 0, given=soft)["D"] == "severe", 0.6)
    measured = {"X": Likelihood(lambda x: 50 * np.exp(-((x - 2) ** 2) / 2))}
    assert_estimates(
        world.expectation("Y", given=measured, n=10**5),
        stats.norm(1, 0.5**0.5).expect(special.expit),
    )
    assert_follows(world.sample(3000, 0, given=measured)["X"], stats.norm(1, 0.5**0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SCM({"X": Bernoulli(0)}).sample(5, given={"X": 1}), "probability zero"),
        (lambda: SCM({"X": Uniform(0, 1)}).sample(5, given={"X": Between(2)}), "probability zero"),
        (lambda: SUM.sample(5, given={"S": 1.0}, start=5), "no start="),
        (lambda: SUM.sample(10**12, given={"S": 1.0}), "GB"),
        (lambda: SUM.probability({"S": Likelihood(abs)}), "is evidence"),
        (lambda: SUM.expectation("X1", given={"S": Likelihood(lambda s: s)}), "not be negative"),
        (
            lambda: SCM({"X": Bernoulli(0.5)}).expectation("X", given={"X": Likelihood({2: 1})}),
            "no state 2",
        ),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ScmsimError, match=message):
        call()
