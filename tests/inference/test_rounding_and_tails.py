"""Answers that depend on rounding, far tails, rare events or the meaning of a soft intervention."""

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_estimates, assert_mean
from pytest import approx
from scipy import stats

from scmsim import (
    SCM,
    Bernoulli,
    Between,
    Binomial,
    Categorical,
    Equation,
    Exponential,
    Linear,
    LogNormal,
    Normal,
    Poisson,
    ScmsimError,
    ScmsimWarning,
    Under,
)

COINS = SCM(
    {name: Bernoulli(0.5) for name in "ABC"} | {"S": Linear({"A": 0.1, "B": 0.2, "C": 0.3})}
)


@pytest.mark.parametrize("event", [0.3, 0.1 + 0.2, Between(0.3, 0.3), {0.3}])
def test_a_sum_that_rounds_is_still_its_value(event):
    assert COINS.probability({"S": event}) == approx(0.25)


def test_a_sum_that_rounds_is_still_its_value_in_a_row():
    assert_mean(COINS.counterfactual(pd.DataFrame({"S": [0.3]}), do={}, draws=50_000)["C"], 0.5)


def test_probabilities_may_miss_by_their_rounding_and_no_more():
    assert SCM({"K": Categorical([0.9, 0.1, 1 - 0.9 - 0.1])}).probability({"K": 1}) == approx(0.1)
    with pytest.warns(ScmsimWarning, match="within their rounding"):
        assert SCM({"K": Categorical([0.333] * 3)}).probability({"K": 1}) == approx(1 / 3)
    with pytest.raises(ScmsimError, match="'K'"):
        SCM({"K": Categorical([0.333, 0.333, 0.331])})


def test_a_count_in_the_upper_tail():
    counts = SCM({"Z": Bernoulli(0.5), "N": Poisson(lambda Z: 400 if Z else 100)})
    high, low = stats.poisson.pmf(200, [400, 100])
    answer = counts.probability({"Z": 1}, given={"N": 200})
    assert float(answer) == approx(high / (high + low), rel=0.02, abs=0)


def test_evidence_on_a_count_carries_to_a_large_one():
    tosses = SCM({"n": 10, "K": Binomial(lambda n: n, 0.5)})
    noise = np.linspace(*stats.binom.cdf([0, 1], 10, 0.5), 200_001)[1::2]
    answer = tosses.expectation("K", do={"n": 1001}, factual={"K": 1}, n=20_000)
    assert abs(answer - stats.binom.ppf(noise, 1001, 0.5).mean()) <= SIGMAS * answer.stderr + 1e-3


@pytest.mark.parametrize(
    ("variable", "low", "right"),
    [(Normal(0, 1), 9, stats.norm.sf(9)), (Exponential(1), 60, np.exp(-60.0))],
)
def test_a_far_upper_tail(variable, low, right):
    answer = SCM({"X": variable}).probability({"X": Between(low=low)}, n=1000)
    assert float(answer) == approx(right, rel=1e-9, abs=0)


def test_an_overflow_is_an_error():
    with pytest.raises(ScmsimError, match=r"'C'.*overflows"):
        SCM({"C": LogNormal(100, 40)}).expectation("C")


def test_a_rare_harm_is_measured():
    harm = Bernoulli(lambda Z, X: 1e-7 * (1 + X) * (1 + (Z > 0)))
    answer = SCM({"Z": Normal(0, 1), "X": Bernoulli(0.5), "H": harm}).effect("X", "H")
    assert_estimates(answer, 1.5e-7)
    assert answer.stderr < 1e-9


def test_a_rare_event_behind_an_equation_is_found():
    world = SCM({"X": Normal(0, 1), "Y": Normal(0, 1), "H": lambda X, Y: X + 0.1 * Y > 6})
    assert_estimates(world.probability({"H": 1}), stats.norm.sf(6 / 1.01**0.5))


def test_a_sampled_zero_does_not_claim_to_be_exact():
    world = SCM({"X": Normal(0, 1), "H": lambda X: 1.0 * (X > 20)})
    answer = world.expectation("H", n=10_000)
    assert (answer, answer.stderr > 0) == (0, True)


def test_soft_interventions_on_one_variable_share_their_noise():
    world = SCM({"X": Bernoulli(0.5), "Y": lambda X: X})
    both = {Under("Y", X=Bernoulli(0.5)): 1, Under("Y", X=Bernoulli(0.4)): 1}
    assert world.probability(both) == approx(0.4)
    assert_estimates(world.probability(both, method="sample"), 0.4)
    assert world.probability({"Y": 1, Under("Y", X=Bernoulli(0.5)): 1}) == approx(0.25)


def test_a_long_gaussian_chain_agrees_with_the_dense_formula():
    steps, seen = 150, np.arange(3, 150, 7)
    chain = {f"V{i}": Normal(Linear({f"V{i - 1}": 0.9}) if i else 0, 1) for i in range(steps)}
    mixing = np.linalg.inv(np.eye(steps) - 0.9 * np.eye(steps, k=-1))
    covariance, values = mixing @ mixing.T, np.sin(seen)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, 70])
    given = {f"V{i}": value for i, value in zip(seen, values, strict=True)}
    answer = SCM(chain).expectation("V70", given=given)
    assert (answer, answer.stderr) == (approx(gain @ values), 0)
    drawn = SCM(chain).counterfactual(pd.DataFrame([given]), do={}, draws=4000)["V70"]
    assert_mean(drawn, answer)
    assert_mean((drawn - answer) ** 2, covariance[70, 70] - gain @ covariance[seen, 70])


def test_a_table_given_thousands_of_states():
    states = Categorical(np.full(8000, 1 / 8000))
    world = SCM({"K": states, "Y": Bernoulli(Equation(["K"], lambda k: k / 8000))})
    assert world.table("Y", given="K")["mean"].tolist() == approx(np.arange(8000) / 8000)
