import math

import numpy as np
import pandas as pd
import pytest
from checks import assert_estimates, assert_mean
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, stats

import scmsim as s
from scmsim import SCM, Bernoulli, Between, Linear, Normal, ScmsimError
from scmsim.scm import world_of
from scmsim.testing import evidence, linear_models

GAUSS = Normal(0, 1)
N = 100_000
MEASURED = SCM({"U": GAUSS, "X": Normal(Linear({"U": 1}), 1), "Y": Linear({"X": 1, "U": 2}, 3)})


def test_linear_means_are_exact():
    answer = MEASURED.expectation("Y", do={"X": 2})
    assert (answer, answer.stderr) == (5, 0)


def test_ranges_and_predicates():
    assert_estimates(MEASURED.probability({"U": Between(0, 1)}, n=N), stats.norm.cdf(1) - 0.5)
    half_normal = math.sqrt(2 / math.pi)
    for positive in ({"U": Between(0)}, {"U": lambda u: u > 0}, lambda U: U > 0):
        assert_estimates(MEASURED.expectation("U", given=positive, n=N), half_normal)


def test_standard_errors_are_calibrated():
    settings = {"given": {"X": 3}, "method": "sample", "n": 4000}
    answers = [MEASURED.expectation("U", **settings, seed=seed) for seed in range(300)]
    assert_mean([((answer - 1.5) / answer.stderr) ** 2 for answer in answers], 1)


def test_an_unseen_event_is_not_called_exact():
    answer = MEASURED.probability({"U": Between(20)}, n=1000, method="sample")
    assert (answer, answer.stderr) == (0, 0.001)


@pytest.mark.parametrize(
    ("declare", "likelihood", "value"),
    [
        (lambda p: s.Normal(p, p), lambda p: stats.norm(p, p).pdf, 2.5),
        (lambda p: s.LogNormal(0, p), lambda p: stats.lognorm(p).pdf, 2.5),
        (lambda p: s.Uniform(0, p), lambda p: stats.uniform(0, p).pdf, 0.5),
        (lambda p: s.Exponential(p), lambda p: stats.expon(scale=1 / p).pdf, 2.5),
        (lambda p: s.Gamma(3, p), lambda p: stats.gamma(3, scale=1 / p).pdf, 2.5),
        (lambda p: s.Beta(p, 2), lambda p: stats.beta(p, 2).pdf, 0.8),
        (lambda p: s.Poisson(p), lambda p: stats.poisson(p).pmf, 4),
    ],
)
def test_point_evidence_follows_bayes_rule(declare, likelihood, value):
    world = SCM({"B": Bernoulli(0.5), "X": declare(lambda B: 1 + B)})
    one, two = (likelihood(p)(value) for p in (1, 2))
    assert_estimates(world.probability({"B": 1}, given={"X": value}, n=N), two / (one + two))


def test_a_solved_equation_is_weighted_by_its_slope():
    world = SCM({"B": Bernoulli(0.5), "E": s.Exponential(1), "X": lambda B, E: (1 + B) * E**2})
    one, two = (stats.weibull_min(0.5, scale=k).pdf(0.3) for k in (1, 2))
    assert_estimates(world.probability({"B": 1}, given={"X": 0.3}, n=20_000), two / (one + two))


def test_evidence_on_a_sum_and_on_one_of_its_causes():
    # Y = 3 + 3U + e and X = U + e pin down U = (Y - 3 - X) / 2.
    assert MEASURED.expectation("U", given={"Y": 6, "X": 1}, n=100, method="sample") == approx(1)
    assert_estimates(MEASURED.expectation("U", given={"Y": 6}, n=N, method="sample"), 3 * 3 / 10)


def test_a_discrete_child_of_a_continuous_parent():
    world = SCM({"P": s.Beta(2, 2), "K": s.Binomial(10, Linear({"P": 1}))})
    assert_estimates(world.expectation("P", given={"K": 9}, n=20_000), 11 / 14)


def test_a_counterfactual_through_a_logistic_outcome():
    def chance(X, U):
        return 1 / (1 + math.exp(-X - U))

    def mass(x):
        return integrate.quad(lambda u: chance(x, u) * stats.norm.pdf(u), -9, 9)[0]

    world = SCM({"U": GAUSS, "X": Bernoulli(0.5), "Y": Bernoulli(chance)})
    necessity = world.causation("X", "Y", n=N).loc["PN"]
    assert abs(necessity["probability"] - (1 - mass(0) / mass(1))) < 4.5 * necessity["stderr"]


def test_a_value_out_of_an_equations_range_is_refused():
    with pytest.raises(ScmsimError, match="probability zero"):
        SCM({"U": GAUSS, "X": lambda U: math.exp(U)}).expectation("U", given={"X": -1.0}, n=1000)


def test_a_tiny_effective_sample_is_refused_with_a_size_that_works():
    sharp = SCM({"U": GAUSS, "X": Normal(lambda U: max(U, 0), 1e-3)})
    with pytest.raises(ScmsimError, match="effective sample size") as refusal:
        sharp.expectation("U", given={"X": 1}, n=10_000)
    enough = int(str(refusal.value).split("Raise n to ")[1].split()[0].replace(",", ""))
    assert_estimates(sharp.expectation("U", given={"X": 1}, n=enough), 1 / (1 + 1e-6))


def test_exact_is_refused_where_it_does_not_exist():
    with pytest.raises(ScmsimError, match=r"'U' is not a table.*method='sample'"):
        MEASURED.probability({"U": Between(0)}, method="exact")


def test_units_recover_their_true_counterfactuals():
    world = SCM(
        {
            "X": s.Gamma(2, 1),
            "M": s.Exponential(Linear({"X": 1}, 0.1)),
            "E": GAUSS,
            "Y": lambda M, E: math.exp(E / 2) * (1 + M),
            "Z": s.LogNormal(Linear({"M": 0.1}), 1),
        },
        latent=["E"],
    )
    found = world.counterfactual(world.sample(500, 4), do={"X": 1})
    np.testing.assert_allclose(found, world.do(X=1).sample(500, 4), rtol=1e-6)


def test_a_unit_far_in_a_normal_tail_is_exact():
    world = SCM({"X": GAUSS, "Y": Normal(Linear({"X": 2}), 1)})
    found = world.counterfactual(pd.DataFrame({"X": [0.0], "Y": [50.0]}, ["p7"]), do={"X": 1})
    assert found["Y"].to_dict() == {"p7": approx(52)}


def test_finite_units_are_drawn_from_the_exact_posterior(physicians):
    rows = pd.DataFrame({"X": [0, 1, 0], "P2": [None, 0, 1], "Y": [0, 1, None]})
    draws = physicians.counterfactual(rows, do={"X": 1}, draws=20_000, include_latent=True)
    for index, row in rows.iterrows():
        for name in ("S", "Y"):
            exact = physicians.expectation(name, do={"X": 1}, factual=row.dropna().to_dict())
            assert_mean(draws.loc[index, name], exact)


def test_a_continuous_latent_cause_is_drawn_from_its_posterior():
    rows = pd.DataFrame({"X": [2.0]})
    draws = MEASURED.counterfactual(rows, do={"X": 0}, draws=2000)["Y"]
    assert_mean(draws, 3 + 2 * 1)
    assert_mean((draws - 5) ** 2, 4 * 0.5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"P1": [1, 1], "X": [1, 0]}, "Row 1 has probability zero"),
        ({"X": [0, 2]}, "row 1, 'X' is 2.*states, 0, 1"),
        ({"patient": [1]}, "'patient' is not a variable"),
    ],
)
def test_bad_rows(physicians, rows, message):
    with pytest.raises(ScmsimError, match=message):
        physicians.counterfactual(pd.DataFrame(rows), do={"X": 1})


@given(linear_models(positive=True), st.data())
def test_linear_gaussian_means_against_the_covariance_matrix(world, data):
    seen = data.draw(evidence(world, exclude="Y"))
    names, weights = list(world.graph), np.zeros((len(world.graph),) * 2)
    intercepts, spreads = np.zeros((2, len(names)))
    for i, mechanism in enumerate(world_of(world).mechanisms.values()):
        mean, spreads[i] = mechanism.terms[0], mechanism.terms[1].value
        intercepts[i] = mean.intercept if mean.parents else mean.value
        weights[i, list(map(names.index, mean.parents))] = getattr(mean, "weights", ())
    total = np.linalg.inv(np.eye(len(names)) - weights)
    means, covariance = total @ intercepts, total * spreads**2 @ total.T
    y, z = names.index("Y"), list(map(names.index, seen))
    gaps = np.linalg.solve(covariance[np.ix_(z, z)], list(seen.values()) - means[z])
    answer = world.expectation("Y", given=seen)
    assert answer.stderr == 0
    assert answer == pytest.approx(means[y] + covariance[y, z] @ gaps, rel=1e-5, abs=1e-6)


def test_linear_evidence_that_determines_itself():
    sums = {"S": Linear({"A": 0.1, "B": 0.2}), "T": Linear({"S": 3, "A": -0.3, "B": -0.6}, 1)}
    world = SCM({"A": Normal(0, 1), "B": Normal(0, 1), **sums})
    assert world.expectation("B", given={"A": 1, "S": 0.3, "T": 1}) == pytest.approx(1)
    assert world.expectation("A", do={"B": 5}, factual={"S": 1}) == pytest.approx(2)
    for contradiction in ({"A": 1, "B": 1, "S": 0.31}, {"T": 1.01}):
        with pytest.raises(ScmsimError, match="probability zero"):
            world.expectation("B", given=contradiction)
